//! Runs the simulator on a seed, or on a range of them with a thread for each core.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;

use clap::Parser;
use logmill_tests::simulation::{Fault, Plan, describe, now_ms, simulate};
use tracing_subscriber::fmt::format::Writer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Flags {
    /// One seed, or a range such as 0..10000
    #[arg(value_parser = seeds)]
    seeds: Range<u64>,
    /// 1, 3 or 4 [default: the seed chooses]
    #[arg(long)]
    nodes: Option<usize>,
    /// Only this fault, and often; may be repeated
    #[arg(long, value_parser = fault)]
    fault: Vec<Fault>,
    /// Print the faults and the nodes' logs; twice, also the history
    #[arg(long, action = clap::ArgAction::Count)]
    trace: u8,
}

fn seeds(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    Ok(match text.split_once("..") {
        Some((start, end)) => start.parse()?..end.parse()?,
        None => text.parse()?..text.parse::<u64>()? + 1,
    })
}

fn fault(name: &str) -> Result<Fault, String> {
    let found = Fault::ALL.into_iter().find(|fault| format!("{fault:?}").eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("the faults are {:?}", Fault::ALL))
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    if flags.trace > 0 {
        let time: fn(&mut Writer<'_>) -> std::fmt::Result = |out| write!(out, "{:>7}", now_ms());
        let level = if flags.trace > 1 { tracing::Level::DEBUG } else { tracing::Level::INFO };
        tracing_subscriber::fmt()
            .with_timer(time)
            .with_target(false)
            .with_ansi(false)
            .with_max_level(level)
            .init();
    }
    let (seeds, totals) = (Mutex::new(flags.seeds.clone()), Mutex::new((0, BTreeMap::<_, u64>::new())));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let plan = Plan::of(seed, flags.nodes, &flags.fault);
            tracing::info!("{plan:?}");
            let report = simulate(&plan);
            let mut totals = totals.lock().unwrap();
            if !report.complaints.is_empty() {
                println!("{}", describe(&plan, &report));
                totals.0 += 1;
            }
            report.counts.into_iter().for_each(|(what, count)| *totals.1.entry(what).or_default() += count);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let (failures, counts) = totals.into_inner().unwrap();
    counts.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    println!("{failures} of {} seeds have failed", flags.seeds.count());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
