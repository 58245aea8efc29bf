//! `logmill sql`: queries whose rows are printed as they come.
//!
//! A node remembers nothing between queries, so each is sent with the declarations that came before it.

mod rows;
mod shell;

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use logmill_admin::QueryRequest;

use crate::api::Api;
use crate::output::{self, Format};
use crate::target::{Target, key_value};
use crate::{job, text_file};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Statements to run [default: a shell, or those on standard input]
    sql: Option<String>,
    /// Run the statements of a file first
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Declare a table for this topic, as --propose would; may be repeated
    #[arg(short, long, value_delimiter = ',')]
    topic: Vec<String>,
    /// Print a CREATE TABLE that fits a topic's latest records
    #[arg(long, value_name = "TOPIC", conflicts_with_all = ["sql", "file", "topic", "params"])]
    propose: Option<String>,
    /// The value of ${KEY} in the statements; may be repeated
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_value)]
    params: Vec<(String, String)>,
    #[command(flatten)]
    target: Target,
}

struct Session {
    api: Api,
    format: Format,
    /// Its SQL is the declarations so far.
    request: QueryRequest,
}

pub(crate) fn run(Flags { sql, file, topic, propose, params, target }: Flags) -> Result<()> {
    let request = QueryRequest { sql: String::new(), params: params.into_iter().collect() };
    let mut session = Session { api: target.api()?, format: target.format(), request };
    if let Some(topic) = propose {
        let proposal = session.api.propose(&topic)?;
        return match session.format {
            Format::Json => output::json(&proposal),
            Format::Table => proposal.sql.lines().try_for_each(output::line),
        };
    }
    for topic in topic {
        session.run(Path::new(&topic), &session.api.propose(&topic)?.sql)?;
    }
    let has_query = |text: &str| logmill_sql::split(text).iter().any(|piece| piece.is_query);
    let script = file.as_deref().map(|path| text_file::read(path).map(|text| (path, text))).transpose()?;
    script.iter().try_for_each(|(path, text)| session.run(path, text))?;
    match sql {
        Some(sql) => session.run(Path::new("SQL"), &sql),
        None if script.is_some_and(|(_, text)| has_query(&text)) => Ok(()),
        None if stdin().is_terminal() => shell::run(&mut session),
        None => session.run(
            Path::new("stdin"),
            &std::io::read_to_string(stdin()).context("cannot read standard input")?,
        ),
    }
}

impl Session {
    /// A fault is told with its place in `text`, under the name `source`.
    fn run(&mut self, source: &Path, text: &str) -> Result<()> {
        let mut passed = 0;
        for piece in logmill_sql::split(text) {
            let (known, before) = (self.request.sql.len(), &text[..passed]);
            passed += piece.text.len();
            // Space in the place of what came before keeps lines and columns as they were typed.
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
            let (lines, lines_sent) = (before.matches('\n').count(), self.request.sql.matches('\n').count());
            self.request.sql += &format!("{:column$}{}", "", piece.text);
            let outcome = self.api.query(&self.request).and_then(|events| rows::print(events, self.format));
            self.request.sql.truncate(known);
            outcome.map_err(|error| {
                job::in_source(error, source, text, |line| (line + lines).checked_sub(lines_sent))
            })?;
            if !piece.is_query {
                self.request.sql +=
                    &format!("{}{}\n", piece.text.trim(), if piece.is_ended { "" } else { "\n;" });
            }
        }
        Ok(())
    }
}
