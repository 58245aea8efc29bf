//! Checks a history that comes as JSON lines on standard input.

use std::process::ExitCode;

use logmill_tests::history::{Event, check};

const SHOWN_MAX: usize = 20;

fn main() -> Result<ExitCode, serde_json::Error> {
    let events = serde_json::Deserializer::from_reader(std::io::stdin().lock()).into_iter::<Event>();
    let history = events.collect::<Result<Vec<_>, _>>()?;
    let violations = check(&history);
    violations.iter().take(SHOWN_MAX).for_each(|violation| eprintln!("{violation}"));
    println!("{} violations in {} events", violations.len(), history.len());
    Ok(if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
