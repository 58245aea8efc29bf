//! Measures what this machine charges for the steps that no broker or job can leave out.
//!
//! ```sh
//! cargo run --release -p logmill-benches --bin floors
//! ```
//!
//! CPU is that of the thread that a server would spend, and a figure is the best of several rounds.

use std::hint::black_box;
use std::io::{IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use logmill_benches::Result;
use logmill_benches::process::{percentile, thread_cpu_seconds};
use logmill_storage::disk::{Access, Disk, RealDisk};
use memmap2::MmapMut;

const ROUNDS: usize = 4;
const PIECE_BYTES: usize = 1 << 20;
const PIECES_A_GB: usize = 1_000_000_000 / PIECE_BYTES;
/// More than a processor's cache holds.
const MEMORY_PIECES: usize = 256;
const BLOCK_BYTES: usize = 4096;
/// Small requests and syncs come this far apart, as those of steady traffic do.
const PERIOD: Duration = Duration::from_micros(500);
const SMALL_STEPS: usize = 4000;
const RECORD: &str = r#"{"deviceId":"sensor-12345","region":"region-5","temperature":21.57,"humidity":40,"eventTs":"2026-06-01T00:00:01.234Z"}"#;

/// Of a piece in the memory.
fn place(turn: usize) -> Range<usize> {
    turn % MEMORY_PIECES * PIECE_BYTES..(turn % MEMORY_PIECES + 1) * PIECE_BYTES
}

/// Seconds, and CPU seconds.
fn cost(work: impl FnOnce() -> Result<()>) -> Result<[f64; 2]> {
    let (start, before) = (Instant::now(), thread_cpu_seconds()?);
    work()?;
    Ok([start.elapsed().as_secs_f64(), thread_cpu_seconds()? - before])
}

/// Of a step for each piece of a GB.
fn report_gb(name: &str, mut step: impl FnMut(usize) -> Result<()>) -> Result<()> {
    report_rounds(name, |_| (0..PIECES_A_GB).try_for_each(&mut step))
}

/// Each round does a GB.
fn report_rounds(name: &str, mut work: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let mut best = [f64::MAX; 2];
    for round in 0..ROUNDS {
        let spent = cost(|| work(round))?;
        best = [0, 1].map(|figure| best[figure].min(spent[figure]));
    }
    println!("{name}: {:.3} s and {:.3} CPU-s a GB", best[0], best[1]);
    Ok(())
}

fn report_small(name: &str, mut step: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let mut delays_ms = Vec::new();
    let mut timed = |turn| {
        std::thread::sleep(PERIOD);
        let start = Instant::now();
        step(turn).map(|()| delays_ms.push(start.elapsed().as_secs_f64() * 1e3))
    };
    let [_, cpu] = cost(|| (0..SMALL_STEPS).try_for_each(&mut timed))?;
    let [median, slow] = [50, 99].map(|rank| percentile(&mut delays_ms, rank));
    println!("{name}: p50 {median:.3} ms, p99 {slow:.3} ms, {:.1} CPU-us", cpu * 1e6 / SMALL_STEPS as f64);
    Ok(())
}

/// With one sync, at the end.
fn write_gb(path: &Path, memory: &[u8]) -> Result<()> {
    let file = RealDisk.open(path, Access::WriteDirect)?;
    for turn in 0..PIECES_A_GB {
        file.write_at(&mut [IoSlice::new(&memory[place(turn)])], (turn * PIECE_BYTES) as u64)?;
    }
    Ok(file.sync()?)
}

/// As the journal and the segments do: each writes all of a GB.
fn report_two_writers(folder: &Path, memory: &[u8]) -> Result<()> {
    let write_all = |name: &str| write_gb(&folder.join(name), memory);
    let both = || {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| write_all("second"));
            write_all("file").and(other.join().unwrap())
        })
    };
    let best = (0..ROUNDS).try_fold(f64::MAX, |best, _| cost(both).map(|[seconds, _]| best.min(seconds)))?;
    println!("overwrite two files at once: {best:.3} s for a GB in each");
    Ok(())
}

/// One end of a connection over loopback. A thread does `other` with the other end until that fails.
fn connected(
    mut other: impl FnMut(&mut TcpStream) -> std::io::Result<()> + Send + 'static,
) -> Result<TcpStream> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (near, (mut far, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    near.set_nodelay(true).and_then(|()| far.set_nodelay(true))?;
    std::thread::spawn(move || while other(&mut far).is_ok() {});
    Ok(near)
}

fn main() -> Result<()> {
    let mut memory = MmapMut::map_anon(MEMORY_PIECES * PIECE_BYTES)?;
    memory.advise(memmap2::Advice::HugePage)?;
    rand::fill(&mut memory[..]);

    let mut piece = vec![1; PIECE_BYTES];
    let mut socket = connected(move |far| far.read_exact(&mut piece))?;
    report_gb("send to a socket", |turn| Ok(socket.write_all(&memory[place(turn)])?))?;
    let piece = vec![1; PIECE_BYTES];
    socket = connected(move |far| far.write_all(&piece))?;
    report_gb("receive from a socket", |turn| Ok(socket.read_exact(&mut memory[place(turn)])?))?;
    socket = connected(|far| far.read_exact(&mut [0; 200]).and_then(|()| far.write_all(&[0; 200])))?;
    report_small("a request and its answer", |_| {
        Ok(socket.write_all(&[0; 200]).and_then(|()| socket.read_exact(&mut [0; 200]))?)
    })?;

    rand::fill(&mut memory[..]);
    report_gb("CRC-32C", |turn| Ok(_ = black_box(crc_fast::crc32_iscsi(&memory[place(turn)]))))?;
    report_gb("copy in memory", |turn| {
        memory.copy_within(place(turn), place(turn + MEMORY_PIECES / 2).start);
        Ok(())
    })?;

    let folder = tempfile::tempdir()?;
    let file = RealDisk.open(&folder.path().join("file"), Access::WriteDirect)?;
    let write = |bytes: &[u8], position: usize| {
        Ok(file.write_at(&mut [IoSlice::new(bytes)], position as u64).and_then(|()| file.sync())?)
    };
    // A virtual disk may be far slower at blocks that it has yet to provide.
    report_rounds("write directly to a new file", |round| {
        write_gb(&folder.path().join(round.to_string()), &memory)
    })?;
    report_gb("overwrite directly and sync", |turn| write(&memory[place(turn)], turn * PIECE_BYTES))?;
    report_two_writers(folder.path(), &memory)?;
    report_small("write a block and sync", |turn| write(&memory[..BLOCK_BYTES], turn * BLOCK_BYTES))?;
    report_gb("read directly", |turn| {
        Ok(_ = file.read_at(&mut memory[place(turn)], (turn * PIECE_BYTES) as u64)?)
    })?;

    memory.iter_mut().zip(RECORD.bytes().cycle()).for_each(|(byte, text)| *byte = text);
    report_gb(&format!("count the quotes in JSON records of {} bytes", RECORD.len()), |turn| {
        let records = memory[place(turn)].chunks(RECORD.len());
        Ok(_ = black_box(records.map(|record| memchr::memchr_iter(b'"', record).count()).sum::<usize>()))
    })
}
