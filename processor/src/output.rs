//! Where a job's records go. All that is appended between two commits becomes visible together or not at all.

use logmill_protocol::batch::Header;

use crate::fault::Fault;
use crate::parallel::Exchange;
use crate::status::Counts;

/// One of the topics that a job writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    State,
    DeadLetters,
    Late,
    /// What a transform prints.
    Logs,
    /// By the sink's place in the plan.
    Sink(usize),
}

impl Destination {
    /// Counts a record that was written here.
    #[inline]
    pub(crate) fn count(self, written: &mut Counts) {
        match self {
            Self::State | Self::Logs => {}
            Self::DeadLetters => written.dead_letters += 1,
            Self::Late => written.late_records += 1,
            Self::Sink(_) => written.records_out += 1,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Outgoing<'a> {
    /// `None` for the node's clock.
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub(crate) enum Appended {
    Yes,
    /// The topic does not take this record, for this reason. Nothing was written.
    Refused(String),
}

pub(crate) trait Output {
    fn append(&mut self, destination: Destination, record: Outgoing) -> Result<Appended, Fault>;

    /// Into the partition of this number, or of its remainder in a topic that has fewer.
    fn append_in(
        &mut self,
        destination: Destination,
        _partition: Option<i32>,
        record: Outgoing,
    ) -> Result<Appended, Fault> {
        self.append(destination, record)
    }

    /// Why `append` would refuse a record.
    fn refusal(&self, _destination: Destination, _record: Outgoing) -> Option<String> {
        None
    }

    /// Asks Postgres for the lookup at a place in the plan. Each key and each of its rows is JSON.
    fn look_up(&mut self, _place: usize, _keys: &[String]) -> Result<Vec<Vec<String>>, Fault> {
        Err(Fault::Fatal("a lookup in Postgres needs a node".into()))
    }

    /// `None` in a job with one worker.
    fn exchange(&mut self) -> Option<&mut dyn Exchange> {
        None
    }
}
