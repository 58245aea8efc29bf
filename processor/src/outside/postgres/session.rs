//! A connection that is ready to write one table, and the statements that it does that with.
//!
//! Rows go in by `COPY`. For a table with a key they go to a temporary one first, and only the last of each key.

use std::path::Path;

use bytes::Bytes;
use futures_util::SinkExt;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{Database, Sink};
use tokio_postgres::{Client, Error};

use super::connect::connect;
use super::table::Table;
use super::{explain, refusal};
use crate::outside::Io;

pub(super) struct Session {
    pub(super) client: Client,
    /// The name of the table of positions.
    pub(super) positions: String,
    /// `COPY` into the table, or if it has a key, into a temporary one.
    copy_rows: String,
    keyed: Option<Keyed>,
}

/// The statements for a table with a key.
struct Keyed {
    /// Moves the rows from their temporary table into it.
    upsert: String,
    /// Removes the rows whose keys are in another.
    delete: String,
}

/// A record of the outbox. Each part is a line for `COPY`, less its end, and a deletion has no value.
pub(super) struct Row<'a> {
    pub(super) offset: Offset,
    pub(super) key: &'a [u8],
    pub(super) value: Option<&'a [u8]>,
}

impl Session {
    /// Makes what a session needs, and runs each statement on no rows. It leaves a transaction open.
    pub(super) fn begin(database: &Database, sink: &Sink, io: &Io, secrets: &Path) -> Result<Self, String> {
        let client = connect(database, io, secrets)?;
        let table = Table::read(&client, io, &database.table)?;
        let names = |schema: &arrow::datatypes::Schema| {
            schema
                .fields()
                .iter()
                .map(|field| Ok(&*table.column(field, true)?.quoted))
                .collect::<Result<Vec<_>, String>>()
        };
        let (columns, name) = (names(&sink.value_schema)?, &table.name);
        if let Some(unset) =
            table.columns.iter().find(|column| column.is_required && !columns.contains(&&*column.quoted))
        {
            return Err(format!("{name} in Postgres needs a value for {}", unset.quoted));
        }
        let (all, positions) = (columns.join(", "), format!("{}.logmill_positions", table.schema));
        let mut session =
            Self { client, positions, copy_rows: format!("COPY {name} ({all}) FROM STDIN"), keyed: None };
        let mut setup = "BEGIN;".to_owned();
        if let Some(key) = &sink.key {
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
            session.keyed = Some(Keyed { upsert, delete });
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
        io.wait(prepare)?.map_err(explain).map(|()| session)
    }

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
    pub(super) async fn attempt(&self, rows: &[Row<'_>], is_followed: bool) -> Result<Option<String>, Error> {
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
        let Some(Keyed { upsert, delete }) = &self.keyed else {
            return self.copy(&self.copy_rows, rows.iter().filter_map(|row| row.value)).await;
        };
        let mut seen =
            hashbrown::HashSet::with_capacity_and_hasher(rows.len(), crate::hash::RandomState::default());
        let last = Vec::from_iter(rows.iter().rev().filter(|row| seen.insert(row.key)));
        let mut deleted = last.iter().filter(|row| row.value.is_none()).map(|row| row.key).peekable();
        if deleted.peek().is_some() {
            self.copy("COPY logmill_keys FROM STDIN", deleted).await?;
            self.client.batch_execute(delete).await?;
        }
        self.copy(&self.copy_rows, last.iter().rev().filter_map(|row| row.value)).await?;
        self.client.batch_execute(upsert).await
    }
}
