//! Carries an outbox to a table.
//!
//! One transaction of Postgres holds some rows and the outbox's position after them, in the table
//! `logmill_positions`. Rows that Postgres refuses are found by halving, and become dead letters before that
//! transaction commits. The ledger lists their offsets, so that another try does not report them again.

use std::path::PathBuf;

use logmill_protocol::ids::Offset;
use logmill_sql::plan::{Database, Sink};
use tokio_postgres::Error;

use super::explain;
use super::session::{Row, Session};
use crate::log::for_each_record;
use crate::operator::{Rejection, Verdict};
use crate::outside::{Carrier, Folders, Io, Ledger, Outbox, Stall};
use crate::state::wire::fingerprint;

pub(in crate::outside) struct Writer {
    database: Database,
    sink: Sink,
    io: Io,
    secrets: PathBuf,
    /// With the position as Postgres has it. Any failure drops it.
    session: Option<(Session, Offset)>,
}

/// Each session of an outbox holds an advisory lock as its mark, and ends the others that have it. One of a node that
/// is paused or cut off would keep its locks on rows for as long as its connection lasted.
fn take_over([high, low]: [i32; 2]) -> String {
    format!(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
         WHERE locktype = 'advisory' AND classid = {high} AND objid = {low} AND objsubid = 2
           AND datname = current_database() AND usename = session_user AND pid <> pg_backend_pid();
         SELECT pg_try_advisory_lock_shared({high}, {low})"
    )
}

impl Writer {
    pub(in crate::outside) fn new(database: &Database, sink: &Sink, io: &Io, folders: &Folders) -> Self {
        Self {
            database: database.clone(),
            sink: sink.clone(),
            io: io.clone(),
            secrets: folders.secrets.clone(),
            session: None,
        }
    }

    /// The transaction ends with the connection, and leaves nothing.
    pub(in crate::outside) fn check(&self) -> Result<(), String> {
        self.begin_session().map(drop)
    }

    fn begin_session(&self) -> Result<Session, String> {
        Session::begin(&self.database, &self.sink, &self.io, &self.secrets)
    }

    fn open(&self, outbox: &Outbox) -> Result<(Session, Offset), Stall> {
        let (session, start) = (self.begin_session().map_err(Stall::Target)?, outbox.start()?);
        let [a, b, c, d, e, f, g, h] = fingerprint(outbox.partition.topic.0.as_bytes()).to_be_bytes();
        let mark = [[a, b, c, d], [e, f, g, h]].map(|half| i32::from_be_bytes(half) & i32::MAX);
        self.ask(session.client.batch_execute(&take_over(mark)))?;
        // This waits for the outcome of a commit that an earlier connection left under way.
        let claim = format!(
            "INSERT INTO {} AS p VALUES ($1, $2) ON CONFLICT (outbox) DO UPDATE SET position = p.position RETURNING position",
            session.positions
        );
        let position = Offset(self.ask(async {
            let row =
                session.client.query_one(&claim, &[&outbox.partition.topic.0.to_string(), &start.0]).await?;
            session.client.batch_execute("COMMIT").await.and_then(|()| row.try_get(0))
        })?);
        if position < start {
            return Err(Stall::Target(format!(
                "Postgres has lost rows that it had committed, as after a restore; to go on without them, delete this job's row from {}",
                session.positions
            )));
        }
        Ok((session, position))
    }

    fn ask<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Stall> {
        self.io.wait(work).and_then(|outcome| outcome.map_err(explain)).map_err(Stall::Target)
    }

    /// Writes rows in order, and gives those that Postgres refuses, each with the cause.
    fn write<'a>(&self, session: &Session, rows: &'a [Row<'a>]) -> Result<Vec<(&'a Row<'a>, String)>, Stall> {
        let (mut pending, mut refused) = (vec![rows], Vec::new());
        while let Some(part) = pending.pop() {
            match (self.ask(session.attempt(part, !pending.is_empty()))?, part) {
                (None, _) => {}
                (Some(cause), [row]) => refused.push((row, cause)),
                (Some(_), _) => pending.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
            }
        }
        Ok(refused)
    }
}

impl Carrier for Writer {
    fn carry(&mut self, outbox: &Outbox, ledger: &mut dyn Ledger, _: bool) -> Result<Offset, Stall> {
        let (session, mut position) = self.session.take().map_or_else(|| self.open(outbox), Ok)?;
        while let Some((batches, next)) = outbox.read(position)? {
            // A compressed batch lends its records only for a moment.
            let (mut bytes, mut parts) = (Vec::new(), Vec::new());
            for_each_record(&batches, |record| {
                let mut keep = |part: &[u8]| {
                    bytes.extend_from_slice(part);
                    bytes.len() - part.len()..bytes.len()
                };
                parts.push((record.offset, keep(record.key.unwrap_or_default()), record.value.map(keep)));
                Ok(())
            })?;
            let rows = Vec::from_iter(parts.into_iter().map(|(offset, key, value)| Row {
                offset,
                key: &bytes[key],
                value: value.map(|value| &bytes[value]),
            }));

            let advance =
                format!("UPDATE {} SET position = $1 WHERE outbox = $2 AND position = $3", session.positions);
            let moved = self.ask(async {
                session.client.batch_execute("BEGIN; SET CONSTRAINTS ALL IMMEDIATE").await?;
                session
                    .client
                    .execute(&advance, &[&next.0, &outbox.partition.topic.0.to_string(), &position.0])
                    .await
            })?;
            if moved != 1 {
                return Err(Stall::Target(format!(
                    "something else has changed this job's row in {}",
                    session.positions
                )));
            }
            let refused = if rows.is_empty() { Vec::new() } else { self.write(&session, &rows)? };
            report(refused, position, ledger)?;
            self.ask(session.client.batch_execute("COMMIT"))?;
            position = next;
        }
        self.session = Some((session, position));
        Ok(position)
    }
}

/// The note is the offsets of the dead letters from `position` on, eight bytes each.
fn report(mut refused: Vec<(&Row, String)>, position: Offset, ledger: &mut dyn Ledger) -> Result<(), Stall> {
    let noted = ledger.note().as_chunks().0.iter().map(|bytes| Offset(i64::from_be_bytes(*bytes)));
    let mut reported = std::collections::BTreeSet::from_iter(noted.filter(|offset| *offset >= position));
    refused.retain(|(row, _)| reported.insert(row.offset));
    if refused.is_empty() {
        return Ok(());
    }
    let letter = |(row, cause): (&Row, String)| Rejection {
        subject: row.value.unwrap_or(row.key).to_vec(),
        verdict: Verdict::DeadLetter,
        cause,
    };
    Ok(ledger.keep(
        reported.iter().flat_map(|offset| offset.0.to_be_bytes()).collect(),
        refused.into_iter().map(letter).collect(),
    )?)
}
