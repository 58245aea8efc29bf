//! How a node comes to be a member: it founds a cluster, finds one, or remembers its own.
//!
//! A folder first draws an id. It takes the charter of any seed that has one. Only if every seed answers and
//! none has one does the seed with the least node id write a charter, which names all of them as founders. So a
//! founder that has lost its disk finds the cluster, is not in its charter, and joins as anybody would.

use logmill_storage::{FrameSequence, Storage};
use rand::RngExt;
use rand::rngs::SmallRng;

use super::{Failure, Shard, Stage};
use crate::clock::Now;
use crate::cluster::{Charter, Identity, Member, MemberId, Standing};
use crate::node::random_uuid;
use crate::peer::{Hello, VERSIONS};
use crate::replication::write_identity;

/// How often a node that cannot serve yet says what it waits for.
const REMINDER_INTERVAL_MS: u64 = 5000;
/// A node that has opened its partitions waits this long to hear who leads them, before it serves regardless.
const LEADERS_WAIT_MS: u64 = 1000;

pub(super) struct Joining {
    pub member: Member,
    pub identity: Identity,
    /// The identity is told to others once this is durable.
    frame: Option<FrameSequence>,
    /// Whether there is news that may take it further.
    is_stirred: bool,
    reminder_due_ms: u64,
    serves_by_ms: Option<u64>,
}

impl Joining {
    pub fn new(
        member: Member,
        stored: Option<Identity>,
        storage: &mut Storage,
        random: &mut SmallRng,
        now: Now,
    ) -> Self {
        let is_new = stored.is_none();
        let identity = stored.unwrap_or_else(|| Identity { member: MemberId::draw(random), charter: None });
        Self {
            member: Member { id: identity.member, boot: random.random(), version: *VERSIONS.end(), ..member },
            frame: is_new.then(|| write_identity(&identity, storage)),
            identity,
            is_stirred: true,
            reminder_due_ms: now.steady_ms + REMINDER_INTERVAL_MS,
            serves_by_ms: None,
        }
    }
}

impl Shard {
    /// Whether its partitions are open, and it knows their leaders or has waited for them.
    pub fn is_ready(&self) -> bool {
        let has_leaders =
            || self.catalog.topics().iter().all(|each| self.catalog.leaders_awaited_until_ms(each).is_none());
        let has_waited = |by_ms| self.peers.has_network() && by_ms <= self.now.steady_ms;
        self.joining.serves_by_ms.is_some_and(|by_ms| has_waited(by_ms) || has_leaders())
    }

    /// Whether the cluster has decommissioned this node.
    pub fn has_left(&self) -> bool {
        self.catalog.cluster().standing(self.member()) == Some(Standing::Retired)
    }

    pub(super) fn become_ready(&mut self) {
        self.joining.serves_by_ms = Some(self.now.steady_ms + LEADERS_WAIT_MS);
        if let Some(charter) = &mut self.joining.identity.charter {
            charter.cluster_id = self.catalog.cluster_uuid();
        }
        self.notice_members();
        self.tend_leadership();
    }

    pub(super) fn notice_members(&mut self) {
        self.joining.is_stirred = true;
        if self.has_left() && self.is_recovered() {
            self.stage = Stage::Stopping;
        }
        // A node that was let in before this one knew better would otherwise wait for ever.
        let waiting = self.peers.up().filter(|(_, beat)| !beat.is_ready).map(|(hello, _)| hello.member.id);
        Vec::from_iter(waiting).into_iter().for_each(|id| self.greet(id));
    }

    /// Refuses a node that cannot be a member, and takes the charter of one that is.
    pub(super) fn greet(&mut self, id: MemberId) {
        self.joining.is_stirred = true;
        let Some(Hello { member, charter, .. }) = self.peers.hello_of(id).cloned() else { return };
        let own = &self.joining.member;
        if member.node_id == own.node_id && self.is_recovered() {
            let address = own.peer_address.as_deref().unwrap_or_default();
            let reason =
                format!("node {} is running at {address}; give this one another --node-id", own.node_id);
            self.peers.refuse(id, reason);
        } else if let Some(refusal) =
            self.control.controller.check_registration(&member).err().filter(|_| self.is_recovered())
        {
            self.peers.refuse(id, refusal.message);
        } else if let Some(charter) = charter.filter(|_| self.joining.identity.charter.is_none()) {
            self.adopt(charter);
        }
    }

    pub(super) fn join(&mut self) -> Result<(), Failure> {
        if !self.is_recovered()
            && self.peers.has_network()
            && self.joining.reminder_due_ms <= self.now.steady_ms
        {
            self.joining.reminder_due_ms = self.now.steady_ms + REMINDER_INTERVAL_MS;
            self.remind();
        }
        let durable_end = self.storage.durable_end();
        let is_synced = self.joining.frame.take_if(|frame| *frame < durable_end).is_some();
        // Which seed is which becomes known without any event.
        if !std::mem::take(&mut self.joining.is_stirred)
            && !is_synced
            && self.joining.identity.charter.is_some()
        {
            return Ok(());
        }
        if self.joining.identity.charter.is_none()
            && let Some(founders) = self.founders()?
        {
            let cluster_id = random_uuid(&mut self.random);
            self.adopt(Charter { cluster_id, founders });
        }
        let charter = self.joining.identity.charter.clone();
        if let Some(charter) = charter.as_ref().filter(|_| self.control.replica.is_none()) {
            self.open_control(charter)?;
            let own = self.member().replica(0);
            let is_alone =
                self.control.replica.as_ref().is_some_and(|replica| replica.roster().all().eq([own]));
            if !is_alone && !self.peers.has_network() {
                return Err("this data folder belongs to a cluster of several nodes; start it with --seeds"
                    .to_owned());
            }
        }
        if self.joining.frame.is_none() && charter.as_ref().is_none_or(|charter| !charter.cluster_id.is_nil())
        {
            let cluster = self.catalog.cluster();
            let others = cluster.present().filter(|member| member.id != self.member());
            let addresses = others.filter_map(|member| member.peer_address.clone()).collect();
            let (oldest_version, member) = (*VERSIONS.start(), self.joining.member.clone());
            self.peers.introduce(Hello { oldest_version, member, charter, addresses });
        }
        Ok(())
    }

    fn adopt(&mut self, charter: Charter) {
        self.joining.identity.charter = Some(charter);
        self.joining.frame = Some(write_identity(&self.joining.identity, &mut self.storage));
    }

    /// By node id, if it is for this node to found the cluster now.
    fn founders(&self) -> Result<Option<Vec<MemberId>>, Failure> {
        let Ok(mut seeds) = self.peers.seeds() else { return Ok(None) };
        seeds.sort_by_key(|hello| hello.member.node_id);
        if let Some(twins) = seeds.windows(2).find(|pair| pair[0].member.node_id == pair[1].member.node_id) {
            let id = twins[0].member.node_id;
            return Err(format!("two of the seeds have the node id {id}; give each its own with --node-id"));
        }
        Ok(match seeds.first() {
            None => Some(vec![self.member()]),
            Some(first) if first.member.id == self.member() => {
                Some(seeds.iter().map(|each| each.member.id).collect())
            }
            Some(_) => None,
        })
    }

    fn remind(&self) {
        match (&self.joining.identity.charter, self.peers.seeds()) {
            (None, Err(missing)) => tracing::warn!("waiting for the seeds at {}", missing.join(", ")),
            (None, Ok(_)) => {
                tracing::warn!("waiting for the seeds to found the cluster; all need the same --seeds")
            }
            (Some(_), _) => {
                let reached = self.peers.up().count();
                tracing::warn!("waiting for a majority of the cluster; {reached} other nodes are connected");
            }
        }
    }
}
