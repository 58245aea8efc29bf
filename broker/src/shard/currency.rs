//! Waiting on the catalog: until it is current, or until it shows something.
//!
//! To be current is to hold all that the controller had committed at some moment. The controller's leader
//! confirms that it leads and names its commit index, and this node waits until it has applied as much.

use super::Shard;
use crate::catalog::Catalog;
use crate::cluster::MemberId;
use crate::coordinator::machine::Reply;
use crate::peer::Message;

/// The pause before the controller's leader is asked again, when it could not answer.
const RETRY_MS: u64 = 20;

pub(crate) struct Wait {
    /// The catalog must first be current as of this wait's start.
    pub syncs: bool,
    pub until: Box<dyn Fn(&Catalog) -> bool + Send>,
    pub wait_ms: u64,
    /// False if the time has run out.
    pub reply: Reply<bool>,
}

/// Numbers the questions to the controller's leader. One answers all who came before it was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sync(u64);

#[derive(Default)]
pub(super) struct Currency {
    wanted: Sync,
    sent: Sync,
    done: Sync,
    /// Who has the question `sent`.
    asked: Option<MemberId>,
    retry_ms: u64,
    /// The last question that has been answered, with the index that it waits for.
    answered: Option<(Sync, u64)>,
    /// On the leader: who asks, with its ticket and the round of confirmation.
    askers: Vec<(MemberId, u64, u64)>,
    /// Each with its deadline.
    waits: Vec<(Wait, Sync, u64)>,
    /// What the waits were last checked against.
    seen: (u64, Sync),
}

impl Currency {
    pub fn deadline_ms(&self) -> Option<u64> {
        let retry = (self.retry_ms > 0).then_some(self.retry_ms);
        self.waits.iter().map(|(.., deadline_ms)| *deadline_ms).chain(retry).min()
    }

    pub fn has_done(&self, sync: Sync) -> bool {
        sync <= self.done
    }

    pub fn lose(&mut self, member: MemberId) {
        self.asked.take_if(|asked| *asked == member);
        self.askers.retain(|(asker, ..)| *asker != member);
    }
}

impl Shard {
    /// The catalog is current as of now once this is done.
    pub(super) fn begin_sync(&mut self) -> Sync {
        if !self.peers.has_network() {
            return Sync::default();
        }
        self.currency.wanted = Sync(self.currency.sent.0 + 1);
        self.currency.wanted
    }

    pub(super) fn wait(&mut self, wait: Wait) {
        let sync = if wait.syncs { self.begin_sync() } else { Sync::default() };
        if self.currency.has_done(sync) && (wait.until)(&self.catalog) {
            let _ = wait.reply.send(true);
            return;
        }
        let deadline_ms = self.now.steady_ms.saturating_add(wait.wait_ms);
        self.currency.waits.push((wait, sync, deadline_ms));
    }

    /// Moves on whatever waits for the catalog to change.
    pub(super) fn follow_catalog(&mut self) {
        self.ask_index();
        let (currency, now_ms) = (&mut self.currency, self.now.steady_ms);
        if let Some((sync, _)) = currency.answered.take_if(|(_, index)| *index <= self.catalog.applied()) {
            currency.done = sync;
            self.ask_index();
        }
        let currency = &mut self.currency;
        let (seen, done) = ((self.catalog.changes(), currency.done), currency.done);
        let (has_changed, has_synced) = (seen != currency.seen, done != currency.seen.1);
        currency.seen = seen;
        let is_met = |wait: &Wait, sync: Sync| sync <= done && (wait.until)(&self.catalog);
        let ends = |(wait, sync, deadline_ms): &mut (Wait, Sync, u64)| {
            *deadline_ms <= now_ms || (has_changed && (wait.reply.is_closed() || is_met(wait, *sync)))
        };
        for (wait, sync, _) in Vec::from_iter(currency.waits.extract_if(.., ends)) {
            let is_met = is_met(&wait, sync);
            let _ = wait.reply.send(is_met);
        }
        if has_synced {
            self.coordinators.loading().into_iter().for_each(|id| self.load(id));
        }
        if has_changed {
            self.check_gates();
        }
        self.send_markers(has_changed);
    }

    fn ask_index(&mut self) {
        let currency = &mut self.currency;
        if currency.retry_ms <= self.now.steady_ms {
            currency.retry_ms = 0;
        }
        let is_due = currency.wanted > currency.done && currency.answered.is_none() && currency.retry_ms == 0;
        let leader = self.control.replica.as_ref().and_then(|replica| replica.leader());
        if let Some(leader) = leader.filter(|leader| is_due && currency.asked != Some(*leader)) {
            (currency.sent, currency.asked) = (Sync(currency.sent.0 + 1), Some(leader));
            self.peers.send(leader, Message::AskIndex { ticket: currency.sent.0 });
        }
    }

    pub(super) fn hear_index(&mut self, ticket: u64, index: Option<u64>) {
        if Sync(ticket) == self.currency.sent {
            (self.currency.asked, self.currency.answered) = (None, index.map(|index| (Sync(ticket), index)));
            self.currency.retry_ms = if index.is_none() { self.now.steady_ms + RETRY_MS } else { 0 };
        }
    }

    pub(super) fn hear_index_question(&mut self, asker: MemberId, ticket: u64) {
        let Some(replica) = self.control.replica.as_mut().filter(|replica| replica.serving_epoch().is_some())
        else {
            return self.peers.send(asker, Message::Index { ticket, index: None });
        };
        self.currency.askers.push((asker, ticket, replica.confirm()));
        self.control.is_stirred = true;
    }

    pub(super) fn answer_index_askers(&mut self) {
        let serving = self.control.replica.as_ref().filter(|replica| replica.serving_epoch().is_some());
        let (confirmed, index) =
            serving.map_or((u64::MAX, None), |each| (each.confirmed(), Some(each.commit_index().0)));
        for (asker, ticket, _) in self.currency.askers.extract_if(.., |(.., round)| *round <= confirmed) {
            self.peers.send(asker, Message::Index { ticket, index });
        }
    }
}
