//! Postgres, as a sink and for lookups.
//!
//! No text of a job becomes SQL. Values go as `COPY` data or as parameters. A table's name is a parameter of a
//! query on the catalog, and every identifier in a statement is one that the server gave and quoted.

mod connect;
mod find;
mod session;
mod table;
mod write;

pub(crate) use find::Finder;
use tokio_postgres::Error;
pub(super) use write::Writer;

use super::io::describe;

/// The server's words, if it refused a statement because of the values in it.
fn refusal(error: &Error) -> Option<String> {
    const CLASSES: [&str; 6] = ["21", "22", "23", "44", "54", "P0"];
    let error = error
        .as_db_error()
        .filter(|error| CLASSES.iter().any(|class| error.code().code().starts_with(class)))?;
    Some(format!("Postgres refuses it: {}", error.message()))
}

fn explain(error: Error) -> String {
    format!(
        "Postgres: {}",
        error.as_db_error().map_or_else(|| describe(&error), |error| error.message().to_owned())
    )
}
