//! A query that somebody watches. It runs a job's engine on a thread of this node, and commits nothing.
//!
//! It goes no faster than its reader, and ends when that goes.

mod lines;
mod propose;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use lines::QueryEvent;
use lines::{Lines, Reader};
use logmill_broker::Interrupt;
use logmill_broker::security::User;
use logmill_sql::plan::{Operator, QueryPlan};
pub(crate) use propose::{propose, row_type};
use tokio::sync::OwnedSemaphorePermit;

use crate::engine::Engine;
use crate::fault::Fault;
use crate::permit::Permit;
use crate::supervisor::Host;
use crate::task::watchdog;
use crate::{Counts, Error, log, threads};

/// On one node, at once.
pub(crate) const QUERIES_MAX: usize = 16;
/// A reader hears something this often, so each side soon knows if the other has gone.
const PROGRESS_INTERVAL_MS: u64 = 500;

/// One that has been checked, and whose start offsets are fixed.
pub struct Query {
    host: Host,
    /// `None` for declarations alone.
    ready: Option<(QueryPlan, Engine, Permit)>,
    _place: OwnedSemaphorePermit,
}

impl Query {
    pub(crate) fn prepare(
        host: &Host,
        sql: &str,
        params: &BTreeMap<String, String>,
        user: &User,
    ) -> Result<Self, Error> {
        let busy = |_| Error::Unavailable(format!("this node runs {QUERIES_MAX} queries already; try again"));
        let place = Arc::clone(&host.queries).try_acquire_owned().map_err(busy)?;
        let ready = logmill_sql::plan_query(sql, params)?.map(|query| Self::place(host, query, user));
        Ok(Self { host: host.clone(), ready: ready.transpose()?, _place: place })
    }

    fn place(host: &Host, mut query: QueryPlan, user: &User) -> Result<(QueryPlan, Engine, Permit), Error> {
        let outside = query.plan.nodes.iter().find_map(|node| match &node.operator {
            Operator::Source(source) => source.folder.is_some().then_some(&source.table),
            Operator::RemoteJoin(join) => Some(&join.database.table),
            _ => None,
        });
        if let Some(table) = outside {
            return Err(Error::Invalid(format!("a query reads only topics, and {table} is none; use a job")));
        }
        let (Host { client, registry, .. }, permit) = (host, Permit::to_read(user, &query.plan));
        let _ = client.sync();
        permit.check(client).map_err(Error::Denied)?;
        let plan = registry.resolve(&query.plan, false)?;
        let mut engine = Engine::within(&plan, host.budget(), client.now().wall_ms)?;
        for source in &mut engine.sources {
            source.use_registry(registry);
            source.place(client, &mut query.plan.notices)?;
        }
        Ok((query, engine, permit))
    }

    /// Hands `send` the [`QueryEvent`]s as lines of JSON, until it returns false or `ending` is raised.
    pub fn start(
        self,
        ending: Interrupt,
        send: impl FnMut(Vec<u8>) -> bool + Send + 'static,
    ) -> Result<(), Error> {
        let work = move || {
            let Self { host, ready, _place } = self;
            let mut lines =
                Lines::new(Box::new(send) as Reader, ready.as_ref().and_then(|(query, ..)| query.rows_max));
            let outcome =
                ready.map_or(Ok(()), |ready| threads::catch_panic(|| run(&host, ready, &ending, &mut lines)));
            // Before the reader hears of the end, so that it may start another at once.
            drop(_place);
            lines.tell(
                &outcome.map_or_else(|fault| QueryEvent::Error(fault.to_string()), |()| QueryEvent::End {}),
            );
            drop(lines.flush());
        };
        Ok(threads::spawn_for_job("query".into(), work).map(drop)?)
    }
}

fn run(
    host: &Host,
    (query, mut engine, permit): (QueryPlan, Engine, Permit),
    ending: &Interrupt,
    lines: &mut Lines,
) -> Result<(), Fault> {
    let (client, mut progress_due_ms) = (&host.client, 0);
    lines.tell(&QueryEvent::Start {
        columns: query.columns,
        updating: query.is_updating,
        notices: query.plan.notices,
    });
    lines.flush()?;
    engine.core.budget.watchdog = watchdog::until(ending);
    engine.advance(lines)?;
    loop {
        engine.flush(lines)?;
        let (now, is_over) = (client.now(), engine.is_finished() || lines.is_full());
        if is_over || progress_due_ms <= now.steady_ms {
            // The first records are reported together with their rows.
            progress_due_ms =
                if engine.core.counts.records_in == 0 { 0 } else { now.steady_ms + PROGRESS_INTERVAL_MS };
            // Operators keep track of what has changed until it is saved.
            engine.save(Counts::default(), lines)?;
            let backlog = engine.sources.iter().map(|source| source.partitions.backlog()).sum();
            lines.tell(&QueryEvent::Progress { records_in: engine.core.counts.records_in, backlog });
        }
        lines.flush()?;
        if is_over {
            return Ok(());
        }
        let (wanted, wait_ms) = (engine.wanted(), engine.patience_ms(now).unwrap_or(u64::MAX));
        let bytes_max = log::partition_bytes(wanted.len());
        let fetched = engine.fetch(client, wanted, bytes_max, wait_ms.min(PROGRESS_INTERVAL_MS), ending)?;
        if ending.is_raised() || host.is_stopping() {
            return Err(Fault::node_is_stopping());
        }
        permit.check(client).map_err(Fault::Fatal)?;
        engine.sources.iter_mut().try_for_each(|source| source.follow_topic(client))?;
        engine.take(fetched, client.now(), lines)?;
    }
}
