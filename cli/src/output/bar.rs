//! A progress bar, on standard error if that is a terminal.

use std::io::{IsTerminal, stderr};

const BAR_CHARS: usize = 30;
const ERASE_LINE: &str = "\r\x1b[K";

/// Such as `[###------]`. With nothing to do it is full.
pub(crate) fn bar(done: u64, total: u64) -> String {
    let filled = (done * BAR_CHARS as u64).checked_div(total).map_or(BAR_CHARS, |chars| chars as usize);
    format!("[{:-<BAR_CHARS$}]", "#".repeat(filled))
}

/// Takes the place of what was drawn before, so empty text clears the line.
pub(crate) fn redraw(text: &str) {
    if stderr().is_terminal() {
        eprint!("{ERASE_LINE}{text}");
    }
}
