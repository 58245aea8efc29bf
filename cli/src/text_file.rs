//! Reads the files that people name on the command line, whole and within a limit. Jobs and settings must be text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const BYTES_MAX: usize = 1 << 20;

/// `bytes_max` is a whole number of MiB.
pub(crate) fn read_bytes(path: &Path, bytes_max: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(bytes_max as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= bytes_max, "{} is larger than {} MiB", path.display(), bytes_max >> 20);
    Ok(bytes)
}

/// The text, without a byte order mark.
pub(crate) fn read(path: &Path) -> Result<String> {
    let bytes = read_bytes(path, BYTES_MAX)?;
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
