//! The node's log, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::Level;

#[derive(clap::Args)]
#[group(id = "log")]
pub(super) struct Flags {
    /// How to write the log
    #[arg(
        long,
        env = "LOGMILL_LOG_FORMAT",
        value_name = "FORMAT",
        ignore_case = true,
        default_value = "text"
    )]
    log_format: Format,
    /// The least that is logged: error, warn, info or debug
    #[arg(long, env = "LOGMILL_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    /// An object a line, with timestamp, level, message and further fields
    Json,
}

impl Flags {
    pub(super) fn start(&self) {
        let log = tracing_subscriber::fmt().with_writer(stderr).with_max_level(self.log_level);
        let log = log.with_target(false).log_internal_errors(false);
        match self.log_format {
            Format::Text => log.with_ansi(stderr().is_terminal()).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
    }
}
