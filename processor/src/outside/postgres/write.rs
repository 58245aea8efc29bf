//! Carries an outbox to a table.
//!
//! One transaction of Postgres holds some rows and the outbox's position after them, in the table
//! `logmill_positions`. Rows that Postgres refuses are found by halving, and become dead letters before that
//! transaction commits. The ledger lists their offsets, so that another try does not report them again.

use std::path::PathBuf;

use bytes::Bytes;
use futures_util::SinkExt;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{Database, Sink};
use tokio_postgres::{Client, Error};

use super::connect::connect;
use super::table::Table;
use super::{explain, refusal};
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

struct Session {
    client: Client,
    /// The name of the table of positions.
    positions: String,
    /// `COPY` into the table, or if it has a key, into a temporary one.
    copy_rows: String,
    /// For a table with a key: the statement that moves those rows into it, and the two that delete.
    keyed: Option<[String; 3]>,
}

/// A record of the outbox. Each part is a line for `COPY`, less its end, and a deletion has no value.
struct Row<'a> {
    offset: Offset,
    key: &'a [u8],
    value: Option<&'a [u8]>,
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

    /// Makes what a session needs, and runs each statement on no rows. It leaves a transaction open.
    fn begin_session(&self) -> Result<Session, String> {
        let client = connect(&self.database, &self.io, &self.secrets)?;
        let table = Table::read(&client, &self.io, &self.database.table)?;
        let names = |schema: &arrow::datatypes::Schema| {
            schema
                .fields()
                .iter()
                .map(|field| Ok(&*table.column(field, true)?.quoted))
                .collect::<Result<Vec<_>, String>>()
        };
        let (columns, name) = (names(&self.sink.value_schema)?, &table.name);
        if let Some(unset) =
            table.columns.iter().find(|column| column.is_required && !columns.contains(&&*column.quoted))
        {
            return Err(format!("{name} in Postgres needs a value for {}", unset.quoted));
        }
        let (all, positions) = (columns.join(", "), format!("{}.logmill_positions", table.schema));
        let mut session =
            Session { client, positions, copy_rows: format!("COPY {name} ({all}) FROM STDIN"), keyed: None };
        let mut setup = "BEGIN;".to_owned();
        if let Some(key) = &self.sink.key {
            let key = names(&key.schema)?;
            let each = |names: &[&str], spell: fn(&str) -> String, between| {
                Vec::from_iter(names.iter().map(|name| spell(name))).join(between)
            };
            let (keys, others) =
                (key.join(", "), Vec::from_iter(columns.iter().copied().filter(|name| !key.contains(name))));
            let action = match each(&others, |name| format!("{name} = excluded.{name}"), ", ") {
                none if none.is_empty() => "NOTHING".to_owned(),
                assignments => format!("UPDATE SET {assignments}"),
            };
            for (temporary, columns) in [("logmill_rows", &all), ("logmill_keys", &keys)] {
                setup += &format!(
                    "CREATE TEMP TABLE {temporary} ON COMMIT DELETE ROWS AS SELECT {columns} FROM {name} WITH NO DATA;"
                );
            }
            // In the order of the index, Postgres takes a quarter less time.
            let upsert = format!(
                "INSERT INTO {name} ({all}) SELECT * FROM logmill_rows ORDER BY {keys} ON CONFLICT ({keys}) DO {action}"
            );
            let delete = format!(
                "DELETE FROM {name} t USING logmill_keys k WHERE {}",
                each(&key, |name| format!("t.{name} = k.{name}"), " AND ")
            );
            setup += &upsert;
            session.copy_rows = "COPY logmill_rows FROM STDIN".to_owned();
            session.keyed = Some([upsert, "COPY logmill_keys FROM STDIN".to_owned(), delete]);
        }
        let prepare = async {
            session.client.batch_execute(&setup).await?;
            session.copy(&session.copy_rows, std::iter::empty()).await?;
            // Even with IF NOT EXISTS, a user who may not create tables would be refused.
            if session.client.query_one("SELECT to_regclass($1) IS NULL", &[&session.positions]).await?.get(0)
            {
                // IF NOT EXISTS does not see a table that another session has yet to commit, so they take turns.
                let create = format!(
                    "SELECT pg_advisory_xact_lock(hashtext('logmill_positions'));
                     CREATE TABLE IF NOT EXISTS {} (outbox text PRIMARY KEY, position bigint NOT NULL)",
                    session.positions
                );
                session.client.batch_execute(&create).await?;
            }
            Ok(())
        };
        self.io.wait(prepare)?.map_err(explain).map(|()| session)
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

impl Session {
    async fn copy(&self, statement: &str, lines: impl Iterator<Item = &[u8]>) -> Result<(), Error> {
        let mut data = Vec::new();
        for line in lines {
            data.extend_from_slice(line);
            data.push(b'\n');
        }
        let mut sink = std::pin::pin!(self.client.copy_in(statement).await?);
        sink.send(Bytes::from(data)).await?;
        sink.finish().await.map(drop)
    }

    /// Writes all of the rows, or none and says why.
    async fn attempt(&self, rows: &[Row<'_>], is_followed: bool) -> Result<Option<String>, Error> {
        self.client.batch_execute("SAVEPOINT attempt").await?;
        let cause = match self.apply(rows).await {
            Ok(()) => None,
            Err(error) => Some(refusal(&error).ok_or(error)?),
        };
        let undo = match (&cause, &self.keyed) {
            (Some(_), _) => "ROLLBACK TO attempt;",
            (None, Some(_)) if is_followed => "DELETE FROM logmill_rows; DELETE FROM logmill_keys;",
            (None, _) => "",
        };
        self.client.batch_execute(&format!("{undo} RELEASE attempt")).await.map(|()| cause)
    }

    async fn apply(&self, rows: &[Row<'_>]) -> Result<(), Error> {
        let Some([upsert, copy_keys, delete]) = &self.keyed else {
            return self.copy(&self.copy_rows, rows.iter().filter_map(|row| row.value)).await;
        };
        let mut seen =
            hashbrown::HashSet::with_capacity_and_hasher(rows.len(), crate::hash::RandomState::default());
        let last = Vec::from_iter(rows.iter().rev().filter(|row| seen.insert(row.key)));
        let mut deleted = last.iter().filter(|row| row.value.is_none()).map(|row| row.key).peekable();
        if deleted.peek().is_some() {
            self.copy(copy_keys, deleted).await?;
            self.client.batch_execute(delete).await?;
        }
        self.copy(&self.copy_rows, last.iter().rev().filter_map(|row| row.value)).await?;
        self.client.batch_execute(upsert).await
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
