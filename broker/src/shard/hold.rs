//! What a backup holds back on a node. Each hold lapses by itself, in case the backup is gone.

use logmill_protocol::batch::Outcome;
use logmill_protocol::ids::PartitionId;
use serde::{Deserialize, Serialize};

use super::{Command, Coordination, Shard};
use crate::coordinator::transaction;

const COMMITS_MS: u64 = 3000;
const COMPACTION_MS: u64 = 120_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Hold {
    /// And compaction. Refused while another ticket holds them.
    Commits(u64),
    /// Answers whether this ticket has held commits without a break.
    Release(u64),
    Compaction,
}

#[derive(Default)]
pub(super) struct Holds {
    /// The ticket, and when it lapses.
    commits: Option<(u64, u64)>,
    waiting: Vec<Command>,
    pub compaction_until_ms: u64,
}

impl Holds {
    pub fn deadline_ms(&self) -> Option<u64> {
        self.commits.map(|(_, until_ms)| until_ms)
    }

    /// Gives back a request that may go on.
    pub fn keep_commit(&mut self, id: PartitionId, request: Coordination) -> Option<Coordination> {
        let commits = matches!(
            request,
            Coordination::Transaction(transaction::Request::End { outcome: Outcome::Commit, .. })
        );
        if !commits || self.commits.is_none() {
            return Some(request);
        }
        self.waiting.push(Command::Coordinate(id, request));
        None
    }
}

impl Shard {
    pub(super) fn hold(&mut self, hold: Hold) -> bool {
        let now_ms = self.now.steady_ms;
        if let Hold::Release(ticket) = hold {
            return self.release_commits(|(holder, _)| holder == ticket);
        }
        self.holds.compaction_until_ms = now_ms + COMPACTION_MS;
        match hold {
            Hold::Commits(ticket) => {
                self.holds.commits.get_or_insert((ticket, now_ms + COMMITS_MS)).0 == ticket
            }
            _ => true,
        }
    }

    pub(super) fn expire_holds(&mut self) {
        let now_ms = self.now.steady_ms;
        self.release_commits(|(_, until_ms)| until_ms <= now_ms);
    }

    fn release_commits(&mut self, is_over: impl FnOnce((u64, u64)) -> bool) -> bool {
        let is_released = self.holds.commits.take_if(|held| is_over(*held)).is_some();
        if is_released {
            self.inbox.extend(self.holds.waiting.drain(..));
        }
        is_released
    }
}
