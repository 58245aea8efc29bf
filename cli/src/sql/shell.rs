//! The shell of `logmill sql`.

use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::Session;
use super::rows::IS_INTERRUPTED;
use crate::output;

const HELP: &str = r"End a statement with `;`. Ctrl-C stops a query, and Ctrl-D leaves.
  \propose TOPIC  put a CREATE TABLE for a topic on the line, to edit and run
  \show           print the declarations so far
  \reset          forget them";

extern "C" fn interrupt(_: libc::c_int) {
    IS_INTERRUPTED.store(true, Ordering::Relaxed);
}

pub(super) fn run(session: &mut Session) -> Result<()> {
    // A wrong address or password shows before anything is typed.
    session.api.query(&session.request)?.try_for_each(|event| event.map(drop))?;
    HELP.lines().for_each(output::aside);
    let (mut editor, mut typed, mut offered) = (DefaultEditor::new()?, String::new(), String::new());
    loop {
        let prompt = if typed.is_empty() { "sql> " } else { "...> " };
        match editor.readline_with_initial(prompt, (&std::mem::take(&mut offered), "")) {
            Ok(line) => typed += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        let words = Vec::from_iter(typed.trim().trim_end_matches(';').split_whitespace());
        let outcome = match words[..] {
            [word] if ["quit", "exit", r"\q"].contains(&&*word.to_lowercase()) => return Ok(()),
            [first, ..] if first.starts_with('\\') || first.eq_ignore_ascii_case("help") => {
                command(session, &words).map(|text| offered = text)
            }
            _ if logmill_sql::split(&typed).last().is_some_and(|last| !last.is_ended) => continue,
            _ => {
                IS_INTERRUPTED.store(false, Ordering::Relaxed);
                // SAFETY: the handler only stores to an atomic.
                unsafe { libc::signal(libc::SIGINT, interrupt as *const () as libc::sighandler_t) };
                session.run(Path::new("SQL"), &typed)
            }
        };
        editor.add_history_entry(std::mem::take(&mut typed).trim_end())?;
        match outcome {
            Err(error) if error.is::<output::Closed>() => return Err(error),
            outcome => outcome.unwrap_or_else(|error| crate::complain(&error)),
        }
    }
}

/// Gives what is to stand on the next line.
fn command(session: &mut Session, words: &[&str]) -> Result<String> {
    match words {
        [r"\propose", topic] => {
            return Ok(Vec::from_iter(session.api.propose(topic)?.sql.lines().map(output::escape)).join("\n"));
        }
        [r"\show"] => session.request.sql.lines().try_for_each(output::line)?,
        [r"\reset"] => session.request.sql.clear(),
        [word] if word.to_lowercase().ends_with("help") || *word == r"\?" => {
            HELP.lines().for_each(output::aside)
        }
        _ => bail!(r"the commands are \propose TOPIC, \show and \reset"),
    }
    Ok(String::new())
}
