//! Runs compaction, one partition at a time and one piece of it at a time.
//!
//! Each piece is read and sifted in the compaction lane, and what stays of it is written by storage
//! before the next is read. A partition is looked at only after a write, or at a time that its last look
//! named, so an idle one costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_storage::{Draft, Read, ReadLimits, SegmentMeta};

use super::{Command, Lane, Shard, Task};
use crate::compaction::{self, Pass, Plan, Progress};

const PIECE_BYTES: usize = 2 << 20;
/// The pause after a pass has failed.
const RETRY_MS: u64 = 60_000;
/// The pause while the disk is full, or a coordinator loads: that must meet the tombstone of every record that it has read.
const LOADING_MS: u64 = 100;

/// What the compaction lane made of one piece.
pub(crate) struct Sifted {
    pass: Box<Pass>,
    from: Offset,
    run: SegmentMeta,
    kept: Result<Bytes, String>,
}

struct Running {
    partition: PartitionId,
    /// Away while the lane has it.
    pass: Option<Box<Pass>>,
    draft: Draft,
    /// Its log has been dropped or emptied, or is being copied.
    is_cancelled: bool,
}

#[derive(Default)]
pub(super) struct Compactor {
    pub progress: BTreeMap<PartitionId, Progress>,
    /// When each partition is next looked at, on the steady clock. `queue` holds the same by time.
    looks: BTreeMap<PartitionId, u64>,
    queue: BTreeSet<(u64, PartitionId)>,
    running: Option<Running>,
    /// No pass of these starts before then.
    paused: BTreeMap<PartitionId, u64>,
    /// The passes whose drafts wait for a checkpoint: where each ended, and its progress.
    pub offered: BTreeMap<PartitionId, (Offset, Progress)>,
}

impl Compactor {
    /// A pass moves on when its tasks end, and needs no timer.
    pub fn deadline_ms(&self) -> Option<u64> {
        self.queue.first().filter(|_| self.running.is_none()).map(|(due_ms, _)| *due_ms)
    }

    /// Passes that follow one another share a checkpoint.
    pub fn waits_for_checkpoint(&self) -> bool {
        !self.offered.is_empty() && self.running.is_none()
    }

    /// Has the partition looked at no later than `due_ms`.
    pub fn look_by(&mut self, id: PartitionId, due_ms: u64) {
        if self.looks.get(&id).is_none_or(|planned_ms| due_ms < *planned_ms) {
            self.cancel_look(id);
            self.looks.insert(id, due_ms);
            self.queue.insert((due_ms, id));
        }
    }

    pub fn forget(&mut self, id: PartitionId) {
        self.cancel_look(id);
        self.progress.remove(&id);
        self.offered.remove(&id);
        self.paused.remove(&id);
        self.cancel_pass(id);
    }

    pub fn pause(&mut self, id: PartitionId, until_ms: u64) {
        self.paused.insert(id, until_ms);
        self.look_by(id, until_ms);
        self.cancel_pass(id);
    }

    fn cancel_pass(&mut self, id: PartitionId) {
        self.running.iter_mut().for_each(|running| running.is_cancelled |= running.partition == id);
    }

    fn cancel_look(&mut self, id: PartitionId) {
        if let Some(planned_ms) = self.looks.remove(&id) {
            self.queue.remove(&(planned_ms, id));
        }
    }
}

impl Shard {
    /// Carries compaction as far as it can go without a lane.
    pub(super) fn compact(&mut self) {
        while let Some(id) = self.storage.install_draft() {
            let (end, progress) = self.compactor.offered.remove(&id).expect("a pass offered the draft");
            let state =
                &mut self.slots.get_mut(&id).expect("a deleted partition has no draft").partition.state;
            self.storage.trim(id, state.start);
            state.forget_aborts(end);
            self.compactor.progress.insert(id, progress);
            self.compactor.look_by(id, self.now.steady_ms);
        }
        while !self.is_stopping() {
            match &self.compactor.running {
                Some(running) if running.pass.is_none() || !self.storage.is_written(&running.draft) => return,
                Some(_) => self.continue_pass(),
                None => match self.compactor.queue.first() {
                    Some(&(due_ms, id)) if due_ms <= self.now.steady_ms => self.look(id),
                    _ => return,
                },
            }
        }
    }

    pub(super) fn take_sifted(&mut self, Sifted { pass, from, run, kept }: Sifted) {
        let mut running = self.compactor.running.take().expect("a piece belongs to a pass");
        let slot = self.slots.get(&running.partition).filter(|_| !running.is_cancelled);
        let Some(partition) = slot.map(|slot| &slot.partition) else {
            return self.storage.discard_draft(running.draft);
        };
        match kept {
            Ok(kept) => self.storage.extend_draft(&mut running.draft, &run, kept),
            // Retention took the piece away, and the pass goes on from the new start.
            Err(_) if from < partition.state.start => {}
            Err(cause) => {
                let (topic, index) = (&partition.topic.name, running.partition.index);
                tracing::error!("partition {index} of {topic} cannot be compacted: {cause}");
                self.compactor.cancel_look(running.partition);
                self.compactor.look_by(running.partition, self.now.steady_ms + RETRY_MS);
                return self.storage.discard_draft(running.draft);
            }
        }
        self.compactor.running = Some(Running { pass: Some(pass), ..running });
    }

    fn look(&mut self, id: PartitionId) {
        self.compactor.cancel_look(id);
        let (Some(slot), Some(log), now) = (self.slots.get(&id), self.storage.log(id), self.now) else {
            return;
        };
        let (state, config) = (&slot.partition.state, &slot.partition.topic.config);
        if !config.compact || self.compactor.offered.contains_key(&id) || slot.partition.replica.is_hollow() {
            return;
        }
        if let Some(until_ms) = self.compactor.paused.remove(&id).filter(|until_ms| *until_ms > now.steady_ms)
        {
            return self.compactor.pause(id, until_ms);
        }
        if now.steady_ms < self.holds.compaction_until_ms {
            return self.compactor.look_by(id, self.holds.compaction_until_ms);
        }
        if self.coordinators.is_loading(id) || self.storage.is_full() {
            return self.compactor.look_by(id, now.steady_ms + LOADING_MS);
        }
        let progress = self.compactor.progress.get(&id).copied().unwrap_or_default();
        let segments: Vec<_> = log.segments().copied().collect();
        match compaction::plan(&segments, state.bounds().last_stable, progress, config, now.wall_ms) {
            Plan::Wait(None) => {}
            Plan::Wait(Some(until_ms)) => {
                self.compactor.look_by(id, now.steady_ms.saturating_add(until_ms.abs_diff(now.wall_ms)));
            }
            Plan::Compact(runs) => {
                let key_bytes_max = self.settings.shares().compaction;
                let pass = Pass::new(
                    runs,
                    state,
                    progress,
                    key_bytes_max,
                    (now.wall_ms, config.delete_retention_ms),
                );
                let draft = self.storage.begin_draft(id, pass.end());
                self.compactor.running =
                    Some(Running { partition: id, pass: Some(Box::new(pass)), draft, is_cancelled: false });
            }
        }
    }

    fn continue_pass(&mut self) {
        let Some(Running { partition: id, pass: Some(mut pass), draft, is_cancelled }) =
            self.compactor.running.take()
        else {
            unreachable!("a pass continues only between its pieces")
        };
        let slot = self.slots.get(&id).filter(|slot| slot.partition.topic.config.compact && !is_cancelled);
        let Some(state) = slot.map(|slot| &slot.partition.state) else {
            return self.storage.discard_draft(draft);
        };
        let Some((from, run)) = pass.wanted(state.start) else {
            self.compactor.offered.insert(id, (pass.end(), pass.progress()));
            return self.storage.offer_draft(draft, pass.end());
        };
        let limits = ReadLimits { from, below: run.end_offset, bytes_max: PIECE_BYTES, at_least_one: true };
        let (read, free_bytes) =
            (self.storage.read(id, limits).with_epochs(state.epochs()), self.storage.free_bytes());
        // A full disk refuses producers, so compaction leaves the journal room to grow.
        let spare_bytes = self.settings.journal_file_bytes;
        let sift = move || {
            let kept =
                sift(&mut pass, read, run.end_offset, || Ok(free_bytes()?.saturating_sub(spare_bytes)));
            Command::Sifted(Box::new(Sifted {
                pass,
                from,
                run,
                kept: kept.map_err(|error| error.to_string()),
            }))
        };
        self.tasks.push(Task { lane: Lane::Compaction, run: Box::new(sift) });
        self.compactor.running = Some(Running { partition: id, pass: None, draft, is_cancelled });
    }
}

fn sift(
    pass: &mut Pass,
    read: Read,
    run_end: Offset,
    room_bytes: impl FnOnce() -> logmill_storage::Result<u64>,
) -> Result<Bytes, Box<dyn std::error::Error>> {
    let pieces = match read {
        Read::Cached { pieces, .. } => pieces,
        Read::Cold(read) => vec![read.run()?],
    };
    // Else the same piece would be asked for without end.
    if pieces.iter().all(Bytes::is_empty) {
        return Err(format!("its segment lacks the batch that ends at offset {run_end}").into());
    }
    let mut kept = Vec::new();
    pieces.iter().try_for_each(|piece| pass.feed(piece, run_end, &mut kept))?;
    if !kept.is_empty() && room_bytes()? < kept.len() as u64 {
        return Err("the disk has no room for the new segments".into());
    }
    Ok(kept.into())
}
