//! The other nodes: one connection to each, and whether each is there. It does no I/O.
//!
//! A peer is up from its hello until its connection ends or falls silent, and a silent one is closed. So both
//! ends learn of every loss of messages, and nothing from an earlier connection arrives after a later one began.

pub(crate) mod code;
mod contacts;
mod frame;
mod greet;
mod message;
pub(crate) mod socket;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
pub(crate) use code::Code;
use contacts::Contacts;
use frame::Frame;
pub(crate) use frame::decode;
pub(crate) use message::{Beat, Hello, Message, VERSIONS};

use crate::cluster::MemberId;
use crate::replication::GroupId;

const BEAT_INTERVAL_MS: u64 = 100;
/// A frame that has grown to this size is sent without waiting for the round's end.
const FRAME_BYTES: usize = 4 << 20;
/// With this much unsent, a peer gets no more entries. With eight times as much, its connection is closed.
const BACKED_UP_BYTES: usize = 64 << 20;
/// Connections that have not said hello. Further ones are closed.
const STRANGERS_MAX: usize = 1024;

/// One connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u64);

/// Moves frames, in order. What becomes of a connection comes back as [`News`].
pub trait Network: Send {
    /// Frames may be sent at once.
    fn dial(&mut self, address: &str) -> LinkId;

    fn send(&mut self, link: LinkId, frame: Vec<Bytes>);

    fn unsent_bytes(&self, link: LinkId) -> usize;

    /// What has been sent may still arrive.
    fn close(&mut self, link: LinkId);
}

pub enum News {
    Accepted,
    /// Without its length.
    Frame(Bytes),
    /// Part of a long frame has come.
    Progress,
    Closed,
}

/// What the shard is to act on, in order.
pub(crate) enum Event {
    /// A node has said who it is. It may belong to no cluster yet.
    Greeted(MemberId),
    /// It has come up, or its beat has changed from this one.
    Changed(MemberId, Beat),
    Lost(MemberId),
    /// With the index that the sender's catalog had.
    Heard(MemberId, u64, Message),
    /// This node cannot be a member, for this reason.
    Refused(String),
}

struct Link {
    /// The address, if this node dialed.
    dialed: Option<String>,
    heard_ms: u64,
    peer: Option<MemberId>,
    frame: Frame,
}

struct Peer {
    link: LinkId,
    hello: Hello,
    /// `None` until it is known to be of this cluster.
    beat: Option<Beat>,
    /// Since when it has been fit, on the steady clock.
    fit_since_ms: u64,
}

pub(crate) struct Peers {
    /// `None` for a node that opens no peer port.
    network: Option<Box<dyn Network>>,
    /// `None` while this node's identity is not durable. It then talks to nobody.
    hello: Option<Hello>,
    own: MemberId,
    beat: Beat,
    links: BTreeMap<LinkId, Link>,
    peers: BTreeMap<MemberId, Peer>,
    contacts: Contacts,
    /// Those whose frame is not empty.
    speaking: Vec<LinkId>,
    events: VecDeque<Event>,
    timeout_ms: u64,
    now_ms: u64,
    beat_due_ms: u64,
    catalog_index: u64,
}

impl Peers {
    pub fn new(
        own: MemberId,
        network: Option<Box<dyn Network>>,
        seeds: Vec<String>,
        timeout_ms: u64,
    ) -> Self {
        Self {
            network,
            hello: None,
            own,
            beat: Beat { is_ready: false, is_fit: true, has_room: true },
            links: BTreeMap::new(),
            peers: BTreeMap::new(),
            contacts: Contacts::new(seeds),
            speaking: Vec::new(),
            events: VecDeque::new(),
            timeout_ms,
            now_ms: 0,
            beat_due_ms: 0,
            catalog_index: 0,
        }
    }

    pub fn own(&self) -> MemberId {
        self.own
    }

    pub fn has_network(&self) -> bool {
        self.network.is_some()
    }

    /// Whether messages of this group reach the member. Only the controller's do before it is ready.
    pub fn takes_part(&self, member: MemberId, group: GroupId) -> bool {
        self.beat_of(member).is_some_and(|beat| beat.is_ready || group == GroupId::Controller)
    }

    pub fn is_fit(&self, member: MemberId) -> bool {
        self.beat_of(member).is_some_and(|beat| beat.is_fit)
    }

    pub fn fit_for_ms(&self, member: MemberId) -> u64 {
        let peer =
            self.peers.get(&member).filter(|peer| peer.beat.is_some_and(|beat| beat.is_ready && beat.is_fit));
        peer.map_or(0, |peer| self.now_ms - peer.fit_since_ms)
    }

    /// Of this node too.
    pub fn beat_of(&self, member: MemberId) -> Option<Beat> {
        if member == self.own { Some(self.beat) } else { self.peers.get(&member)?.beat }
    }

    /// The other members of this cluster that are up.
    pub fn up(&self) -> impl Iterator<Item = (&Hello, Beat)> {
        self.peers.values().filter_map(|peer| Some((&peer.hello, peer.beat?)))
    }

    pub fn hello_of(&self, member: MemberId) -> Option<&Hello> {
        self.peers.get(&member).map(|peer| &peer.hello)
    }

    pub fn is_backed_up(&self, member: MemberId) -> bool {
        let unsent = self.peers.get(&member).zip(self.network.as_ref());
        unsent.is_some_and(|(peer, network)| network.unsent_bytes(peer.link) > BACKED_UP_BYTES)
    }

    /// A message to this node itself comes back as an event. One to a member that is not up is dropped.
    pub fn send(&mut self, to: MemberId, message: Message) {
        if to == self.own {
            self.events.push_back(Event::Heard(to, self.catalog_index, message));
        } else if let Some(peer) = self.peers.get(&to).filter(|peer| peer.beat.is_some()) {
            self.send_on(peer.link, message);
        }
    }

    pub fn set_beat(&mut self, beat: Beat) {
        if std::mem::replace(&mut self.beat, beat) != beat {
            self.send_beats();
        }
    }

    pub fn set_catalog_index(&mut self, index: u64) {
        self.catalog_index = index;
    }

    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn deadline_ms(&self) -> Option<u64> {
        self.network.as_ref().map(|_| self.beat_due_ms)
    }

    pub fn tick(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        if self.network.is_none() || now_ms < self.beat_due_ms {
            return;
        }
        // After a pause of this node's own, what the others said meanwhile has not been read yet.
        let is_late = now_ms > self.beat_due_ms + BEAT_INTERVAL_MS;
        self.beat_due_ms = now_ms + BEAT_INTERVAL_MS;
        for id in Vec::from_iter(self.links.keys().copied()) {
            let unsent_bytes = self.network.as_ref().map_or(0, |network| network.unsent_bytes(id));
            let silent_ms = now_ms - self.links[&id].heard_ms;
            if silent_ms > self.timeout_ms * if is_late { 2 } else { 1 } {
                self.hang_up(id, "it has fallen silent");
            } else if unsent_bytes > 8 * BACKED_UP_BYTES {
                self.hang_up(id, "it does not read what it is sent");
            }
        }
        self.send_beats();
        self.dial();
    }

    pub fn take(&mut self, id: LinkId, news: News) {
        let strangers = self.links.len() - self.peers.len();
        match (news, self.links.get_mut(&id)) {
            (News::Accepted, _) if self.hello.is_some() && strangers < STRANGERS_MAX => self.open(id, None),
            (News::Accepted | News::Closed, _) => self.hang_up(id, "its connection has ended"),
            (_, None) => {}
            (News::Progress, Some(link)) => link.heard_ms = self.now_ms,
            (News::Frame(frame), Some(link)) => {
                link.heard_ms = self.now_ms;
                match frame::decode(frame) {
                    Ok((index, messages)) => messages.into_iter().for_each(|each| self.hear(id, index, each)),
                    Err(cause) => {
                        self.contacts
                            .complain(format!("closed a connection on the peer port: {cause}"), self.now_ms);
                        self.hang_up(id, &cause);
                    }
                }
                // Only its first frame is held to a stranger's size.
                if self.links.get(&id).is_some_and(|link| link.peer.is_none()) {
                    self.hang_up(id, "it has not said who it is");
                }
            }
        }
    }

    /// Sends what the round has to say.
    pub fn flush(&mut self) {
        while let Some(id) = self.speaking.pop() {
            self.flush_link(id);
        }
    }

    fn hear(&mut self, id: LinkId, catalog_index: u64, message: Message) {
        let Some(link) = self.links.get(&id) else { return };
        let peer = link.peer.and_then(|member| Some((member, self.peers.get_mut(&member)?)));
        match (message, peer) {
            (Message::Hello(hello), _) => self.greet(id, *hello),
            (_, None) => {}
            (Message::Refuse(reason), _) => self.events.push_back(Event::Refused(reason)),
            (Message::Beat(new), Some((member, Peer { beat: Some(beat), fit_since_ms, .. })))
                if new != *beat =>
            {
                *fit_since_ms = self.now_ms;
                self.events.push_back(Event::Changed(member, std::mem::replace(beat, new)));
            }
            (Message::Beat(_), _) | (_, Some((_, Peer { beat: None, .. }))) => {}
            (message, Some((member, _))) => {
                self.events.push_back(Event::Heard(member, catalog_index, message))
            }
        }
    }

    fn send_beats(&mut self) {
        for link in Vec::from_iter(self.peers.values().map(|peer| peer.link)) {
            self.send_on(link, Message::Beat(self.beat));
        }
    }

    fn send_on(&mut self, id: LinkId, message: Message) {
        let frame = &mut self.links.get_mut(&id).expect("a peer has its link").frame;
        if frame.bytes() == 0 {
            self.speaking.push(id);
        }
        frame.push(message);
        if frame.bytes() >= FRAME_BYTES {
            self.flush_link(id);
        }
    }

    fn flush_link(&mut self, id: LinkId) {
        let link = self.links.get_mut(&id).filter(|link| link.frame.bytes() > 0);
        if let Some((link, network)) = link.zip(self.network.as_mut()) {
            network.send(id, std::mem::take(&mut link.frame).finish(self.catalog_index));
        }
    }

    fn hang_up(&mut self, id: LinkId, cause: &str) {
        self.flush_link(id);
        self.network.iter_mut().for_each(|network| network.close(id));
        let Some(link) = self.links.remove(&id) else { return };
        self.contacts.note_end(link.dialed.as_deref(), link.peer.is_some(), self.now_ms);
        let peer = link.peer.and_then(|member| self.peers.remove(&member));
        if let Some(Peer { hello: Hello { member, .. }, .. }) = peer.filter(|peer| peer.beat.is_some()) {
            tracing::warn!("node {} is down: {cause}", member.node_id);
            self.events.push_back(Event::Lost(member.id));
        }
    }
}
