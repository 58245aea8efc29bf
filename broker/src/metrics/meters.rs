//! The counts that requests and syncs leave behind.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use logmill_protocol::messages::ApiKey;
use prometheus::core::Collector;
use prometheus::{
    Counter, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts,
};
use tokio::time::Instant;

const SECONDS: [f64; 15] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

/// Lets a line into the log once a second, since a client that is refused tries again at once.
#[derive(Debug, Default)]
pub struct Seldom(Mutex<Option<Instant>>);

impl Seldom {
    pub fn is_due(&self) -> bool {
        let mut last = self.0.lock().expect("no thread panics while it reads a clock");
        let now = Instant::now();
        let is_due = last.is_none_or(|last| now - last >= Duration::from_secs(1));
        if is_due {
            *last = Some(now);
        }
        is_due
    }
}

/// Of one topic on this node.
#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub written_records: AtomicU64,
    pub written_bytes: AtomicU64,
    pub read_bytes: AtomicU64,
}

pub(crate) struct Meters {
    requests: HistogramVec,
    by_api: [OnceLock<Histogram>; 128],
    pub syncs: Histogram,
    pub connections: IntGauge,
    pub refused_batches: IntCounterVec,
    pub failed_logins: IntCounter,
    pub denials: IntCounter,
    pub throttled: Counter,
    pub denial_log: Seldom,
    pub login_log: Seldom,
}

impl Meters {
    pub fn new() -> prometheus::Result<Self> {
        let timing = |name, help| HistogramOpts::new(name, help).buckets(SECONDS.into());
        let requests =
            timing("logmill_request_duration_seconds", "From a Kafka request's arrival to its answer.");
        let syncs = timing("logmill_journal_sync_duration_seconds", "One write and sync of the journal.");
        let refused = Opts::new("logmill_produce_refusals_total", "Batches that producers sent in vain.");
        Ok(Self {
            requests: HistogramVec::new(requests, &["api"])?,
            by_api: std::array::from_fn(|_| OnceLock::new()),
            syncs: Histogram::with_opts(syncs)?,
            connections: IntGauge::new("logmill_connections", "Kafka clients' open connections.")?,
            refused_batches: IntCounterVec::new(refused, &["error"])?,
            failed_logins: IntCounter::new(
                "logmill_authentication_failures_total",
                "Failed logins and TLS handshakes.",
            )?,
            denials: IntCounter::new("logmill_authorization_failures_total", "Operations that ACLs denied.")?,
            throttled: Counter::new("logmill_throttled_seconds_total", "Pauses that quotas imposed.")?,
            denial_log: Seldom::default(),
            login_log: Seldom::default(),
        })
    }

    pub fn note_request(&self, api: ApiKey, taken: Duration) {
        let own = || self.requests.with_label_values(&[format!("{api:?}")]);
        self.by_api[api as usize].get_or_init(own).observe(taken.as_secs_f64());
    }

    pub fn note_failed_login(&self, from: std::net::IpAddr, cause: &str) {
        self.failed_logins.inc();
        if self.login_log.is_due() {
            tracing::warn!("a client at {from} is not let in: {cause}");
        }
    }

    pub(super) fn all(&self) -> [&dyn Collector; 7] {
        let Self { requests, syncs, connections, refused_batches, failed_logins, denials, throttled, .. } =
            self;
        [requests, syncs, connections, refused_batches, failed_logins, denials, throttled]
    }
}
