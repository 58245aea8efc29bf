//! The leader's side of a copy.

use bytes::Bytes;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_storage::{ColdRead, Read, ReadLimits, SegmentMeta};

use super::{Basis, Piece, Pull};
use crate::cluster::MemberId;
use crate::peer::Message;
use crate::replication::GroupId;
use crate::shard::{Command, Lane, Shard, Task};

const PIECE_BYTES: usize = 2 << 20;
/// A pass would make a copy of a compacted log start again, so none ends this soon after a piece.
const COMPACTION_PAUSE_MS: u64 = 10_000;

impl Shard {
    pub(in crate::shard) fn serve_pull(&mut self, to: MemberId, group: GroupId, ticket: u64, pull: Pull) {
        let answer = move |piece: Option<Piece>| Message::Piece { group, ticket, piece: piece.map(Box::new) };
        let leads = self.replica(group).is_some_and(|replica| replica.leading_epoch().is_some());
        self.with_replica(group, |replica, _| replica.note_copier(to));
        let (mut piece, state) = match group {
            _ if !leads => return self.peers.send(to, answer(None)),
            GroupId::Controller => (
                Piece { restart: None, basis: None, runs: Vec::new(), end: None },
                Some(self.control.controller.snapshot()),
            ),
            GroupId::Partition(id) => {
                let Some((mut piece, from)) = self.begin_piece(id, pull) else {
                    return self.peers.send(to, answer(None));
                };
                match self.read_cached(id, from, &mut piece) {
                    Ok(is_whole) => {
                        let progress = self.compactor.progress.get(&id).copied().unwrap_or_default();
                        let state = || postcard::to_stdvec(&(&self.slots[&id].partition.state, progress));
                        (piece, is_whole.then(|| state().expect("a state can be encoded")))
                    }
                    Err((source, read)) => {
                        return self.read_for(to, id, read, move |bytes| {
                            answer(bytes.map(|bytes| Piece { runs: vec![(source, bytes)], ..piece }))
                        });
                    }
                }
            }
        };
        piece.end = state.and_then(|state| {
            self.with_replica(group, |replica, _| (replica.offer_cutover(to), state.into()))
        });
        self.peers.send(to, answer(Some(piece)));
    }

    /// Reads from the disk for another node. Damage is the repair's to report.
    pub(in crate::shard) fn read_for(
        &mut self,
        to: MemberId,
        id: PartitionId,
        read: Box<ColdRead>,
        answer: impl FnOnce(Option<Bytes>) -> Message + Send + 'static,
    ) {
        let (read, connection) =
            (read.with_epochs(self.slots[&id].partition.state.epochs()), self.errands.connection(to));
        let run = move || Command::Tell(to, connection, answer(read.run().ok()));
        self.tasks.push(Task { lane: Lane::Read, run: Box::new(run) });
    }

    /// With the offset to read from. `None` if the copier has applied more than this replica.
    fn begin_piece(&mut self, id: PartitionId, pull: Pull) -> Option<(Piece, Offset)> {
        let end = self.slots[&id].partition.state.end;
        let segments = || self.storage.log(id).into_iter().flat_map(|log| log.segments());
        let first = segments().next().map_or(end, |segment| segment.base_offset);
        let basis = Basis {
            giver: self.member(),
            generation: segments().map(|each| each.generation).max().unwrap_or(0),
        };

        // Before `clean_end` tombstones and markers may be gone. Who missed one would keep what it undoes.
        let clean_end = self.clean_end(id);
        let is_compacted = self.slots[&id].partition.topic.config.compact;
        let follows_on = match pull.own_end {
            Some(own_end) => own_end >= clean_end,
            None => pull.basis == Some(basis) || (clean_end == Offset(0) && !is_compacted),
        };
        // It may have copied more from an earlier leader than this one can commit without it.
        let is_outside = pull.log_end < first || pull.log_end > end;
        let restart = (is_outside || !follows_on || pull.is_damaged).then_some(first);
        if is_compacted {
            self.compactor.pause(id, self.now.steady_ms + COMPACTION_PAUSE_MS);
        }
        let piece = Piece { restart, basis: Some(basis), runs: Vec::new(), end: None };
        pull.own_end.is_none_or(|own_end| own_end <= end).then_some((piece, restart.unwrap_or(pull.log_end)))
    }

    /// Says whether the piece reaches the log's end. An error is the read to make instead.
    fn read_cached(
        &self,
        id: PartitionId,
        mut from: Offset,
        piece: &mut Piece,
    ) -> Result<bool, (SegmentMeta, Box<ColdRead>)> {
        let (state, mut bytes_max) = (&self.slots[&id].partition.state, PIECE_BYTES);
        for source in self.storage.log(id).into_iter().flat_map(|log| log.segments()) {
            if source.end_offset <= from {
                continue;
            }
            match self
                .storage
                .read(id, ReadLimits { from, below: source.end_offset, bytes_max, at_least_one: true })
            {
                Read::Cold(read) => return Err((*source, read)),
                Read::Cached { pieces, end } => {
                    (from, bytes_max) = (end, bytes_max.saturating_sub(pieces.iter().map(Bytes::len).sum()));
                    piece.runs.extend(pieces.into_iter().map(|bytes| (*source, bytes)));
                }
            }
            if from < source.end_offset || bytes_max == 0 {
                break;
            }
        }
        Ok(from >= state.end)
    }
}
