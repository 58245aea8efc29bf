//! Reads old data ahead of a job, so that the disk works while the job does.
//!
//! Each read from the disk plans the one after it. A thread runs the plans in order, and a reader that gets to one
//! first runs it itself.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use logmill_storage::ColdRead;

use crate::clock::Clock;

/// Past either of these, nothing more is planned.
const PLANNED_BYTES_MAX: usize = 16 << 20;
const PLANS_MAX: usize = 256;
/// A read that asks for less is a glance, such as a job's status takes, and nothing follows it.
const ASKED_BYTES_MIN: usize = 64 << 10;
/// A plan whose reader has not come back is dropped after one to two times this.
const LIFE_MS: u64 = 2000;

struct Plan {
    read: ColdRead,
    /// What it is likely to give.
    expected_bytes: usize,
    made_ms: u64,
    /// Empty if the read failed. Its reader will meet the error by itself.
    bytes: OnceLock<Bytes>,
}

impl Plan {
    fn fulfil(&self) -> &Bytes {
        self.bytes.get_or_init(|| self.read.run().unwrap_or_default())
    }
}

pub(crate) struct ReadAhead {
    clock: Arc<dyn Clock>,
    plans: Mutex<Vec<Arc<Plan>>>,
    queue: Sender<Weak<Plan>>,
}

impl ReadAhead {
    /// The thread ends when the result is dropped.
    pub fn start(clock: Arc<dyn Clock>) -> std::io::Result<Arc<Self>> {
        let (queue, queued) = mpsc::channel();
        let ahead = Arc::new(Self { clock, plans: Mutex::default(), queue });
        let weak = Arc::downgrade(&ahead);
        std::thread::Builder::new().name("read ahead".to_owned()).spawn(move || work(&weak, &queued))?;
        Ok(ahead)
    }

    /// As [`ColdRead::run`].
    pub fn run(&self, read: &ColdRead) -> logmill_storage::Result<Bytes> {
        let plan = self.plans().extract_if(.., |plan| plan.read.stands_for(read)).next();
        let planned = plan.map(|plan| plan.fulfil().clone()).filter(|bytes| !bytes.is_empty());
        let bytes = planned.map_or_else(|| read.run(), Ok)?;
        if read.asked().1.bytes_max >= ASKED_BYTES_MIN
            && let Some(next) = read.following(&bytes)
        {
            self.plan(next, bytes.len());
        }
        Ok(bytes)
    }

    fn plan(&self, read: ColdRead, expected_bytes: usize) {
        let mut plans = self.plans();
        let planned_bytes: usize = plans.iter().map(|plan| plan.expected_bytes).sum();
        if planned_bytes < PLANNED_BYTES_MAX && plans.len() < PLANS_MAX {
            let made_ms = self.clock.now().steady_ms;
            let plan = Arc::new(Plan { read, expected_bytes, made_ms, bytes: OnceLock::new() });
            drop(self.queue.send(Arc::downgrade(&plan)));
            plans.push(plan);
        }
    }

    /// Says whether any plan is left.
    fn expire(&self) -> bool {
        let (mut plans, now_ms) = (self.plans(), self.clock.now().steady_ms);
        plans.retain(|plan| now_ms < plan.made_ms + LIFE_MS);
        !plans.is_empty()
    }

    fn plans(&self) -> MutexGuard<'_, Vec<Arc<Plan>>> {
        self.plans.lock().expect("no thread panics while it holds the plans")
    }
}

fn work(ahead: &Weak<ReadAhead>, queued: &Receiver<Weak<Plan>>) {
    loop {
        let has_plans = ahead.upgrade().is_some_and(|ahead| ahead.expire());
        match queued.recv_timeout(if has_plans { Duration::from_millis(LIFE_MS) } else { Duration::MAX }) {
            Ok(plan) => plan.upgrade().iter().for_each(|plan| _ = plan.fulfil()),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use logmill_protocol::batch::{BatchBuilder, Codec, Stamp, TimeStamp};
    use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
    use logmill_storage::disk::SimulatedDisk;
    use logmill_storage::{Lane, Options, Read, ReadLimits, Roll, Storage};

    use super::*;
    use crate::clock::ManualClock;

    #[test]
    fn a_glance_plans_nothing() {
        let options = Options {
            data_dir: "/data".into(),
            journal_dir: "/journal".into(),
            journal_file_bytes: 1 << 20,
            checkpoint_bytes: 1 << 30,
            cache_bytes: 0,
            unwritten_bytes_max: 1 << 30,
            reserve_bytes: 0,
            lend_bytes_min: usize::MAX,
            journal_salt: 0,
        };
        let (mut storage, _) = Storage::open(Arc::new(SimulatedDisk::default()), &options).unwrap();
        let (partition, mut batch) =
            (PartitionId { topic: Default::default(), index: 0 }, BatchBuilder::default());
        batch.push(0, None, Some(&[0; ASKED_BYTES_MIN][..]), &[]);
        let batch = batch.finish(Codec::None, None);
        for base_offset in (0..3).map(Offset) {
            let stamp = Stamp { base_offset, leader_epoch: LeaderEpoch(0), time: TimeStamp::AsSent };
            storage.append(
                partition,
                &batch,
                &stamp,
                Roll { bytes_max: 1 << 30, age_ms_max: 1000, now_ms: 0 },
            );
        }
        while let Some(job) = storage.take_job(Lane::Background) {
            storage.finish(job.run().unwrap());
        }

        let ahead = ReadAhead::start(Arc::new(ManualClock::starting_at(0))).unwrap();
        let plans = [4 << 10, ASKED_BYTES_MIN].map(|bytes_max| {
            let limits = ReadLimits { from: Offset(0), below: Offset(3), bytes_max, at_least_one: true };
            let Read::Cold(read) = storage.read(partition, limits) else { panic!("there is no cache") };
            assert_eq!(ahead.run(&read).unwrap().len(), batch.len());
            ahead.plans().len()
        });
        assert_eq!(plans, [0, 1]);
    }
}
