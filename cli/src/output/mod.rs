//! What commands print, on standard output and standard error.
//!
//! Names, records and messages come from other people, so no character that a terminal acts on gets
//! through here unescaped.

mod bar;
mod table;

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::{Result, bail};
use serde::Serialize;

pub(crate) use bar::{bar, redraw};
pub(crate) use table::{Report, Table, for_each_name, row};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
}

/// Whoever read standard output has gone, which ends a command without complaint.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct Closed;

pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Ok(()) => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        Err(cause) => bail!("cannot write to standard output: {cause}"),
    }
}

/// Notices a closed pipe while there is nothing to write to it.
pub(crate) fn ensure_open() -> Result<(), Closed> {
    let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    unsafe { libc::poll(&mut stdout, 1, 0) };
    if stdout.revents & (libc::POLLERR | libc::POLLHUP) == 0 { Ok(()) } else { Err(Closed) }
}

pub(crate) fn line(text: &str) -> Result<()> {
    write(format!("{}\n", escape(text)).as_bytes())
}

/// One line on standard error. If that is closed there is nobody left to tell.
pub(crate) fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "{}", escape(text));
}

pub(crate) fn notice(text: &str) {
    aside(&format!("notice: {text}"));
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    write(format!("{}\n", json_text(value)).as_bytes())
}

/// JSON on one line. JSON itself requires escapes only for the controls below the space.
pub(crate) fn json_text(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("every key is a string");
    match escape_json(&text) {
        Cow::Owned(escaped) => escaped,
        Cow::Borrowed(_) => text,
    }
}

/// For JSON that is already on one line.
pub(crate) fn escape_json(text: &str) -> Cow<'_, str> {
    replace_active(text, |c| format!("\\u{:04x}", c as u32))
}

pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    replace_active(text, |c| c.escape_default().to_string())
}

/// As [`escape`], with `\xNN` for bytes that are not UTF-8.
pub(crate) fn escape_bytes(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", escape(chunk.valid()), chunk.invalid().escape_ascii()))
        .collect()
}

/// Controls, line separators, and the marks that reorder text.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_active(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_active(c) { spell(c) } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) const HOSTILE: &str = "a\x1b[2J\u{9b}\u{202e}\x7f\né";

    #[test]
    fn json_escapes_controls_and_keeps_its_meaning() {
        let text = json_text(&HOSTILE);
        assert!(!text.contains(is_active), "{text}");
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), HOSTILE);
    }

    #[test]
    fn bytes_that_are_not_text_are_spelled_out() {
        assert_eq!(escape_bytes(b"ok\xff\x9b\t"), "ok\\xff\\x9b\\t");
    }
}
