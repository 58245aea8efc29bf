//! From a connection to a peer: dialing, hellos, and the checks that two nodes belong together.

use super::{Beat, Event, Hello, Link, LinkId, Message, Peer, Peers};
use crate::cluster::MemberId;

impl Peers {
    /// Says who this node is, to those who are connected and to all who come.
    pub fn introduce(&mut self, hello: Hello) {
        self.contacts.set_members(&hello.addresses);
        let old = self.hello.replace(hello.clone());
        if old.is_some_and(|old| old.charter == hello.charter) {
            return;
        }
        for (id, peer) in Vec::from_iter(self.links.iter().map(|(id, link)| (*id, link.peer))) {
            self.send_on(id, Message::Hello(Box::new(hello.clone())));
            if let Some(theirs) = peer.and_then(|member| self.hello_of(member)).cloned() {
                self.greet(id, theirs);
            }
        }
        self.dial();
    }

    /// Tells a node that it cannot be a member.
    pub fn refuse(&mut self, member: MemberId, reason: String) {
        if let Some(link) = self.peers.get(&member).map(|peer| peer.link) {
            self.send_on(link, Message::Refuse(reason.clone()));
            self.hang_up(link, &reason);
        }
    }

    /// The hello of each seed, this node's too if it is one. An error has the addresses of those that are missing.
    pub fn seeds(&self) -> Result<Vec<&Hello>, Vec<&str>> {
        let (mut found, mut missing) = (Vec::<&Hello>::new(), Vec::new());
        for (address, member) in self.contacts.seeds() {
            match member.and_then(|id| if id == self.own { self.hello.as_ref() } else { self.hello_of(id) }) {
                Some(hello) if found.contains(&hello) => {}
                Some(hello) => found.push(hello),
                None => missing.push(address),
            }
        }
        if missing.is_empty() { Ok(found) } else { Err(missing) }
    }

    pub(super) fn dial(&mut self) {
        if self.hello.is_none() || self.network.is_none() {
            return;
        }
        let has_address = |address: &str| {
            self.peers.values().find(|peer| peer.hello.member.peer_address.as_deref() == Some(address))
        };
        let due = self.contacts.due(
            self.now_ms,
            |address| has_address(address).map(|peer| peer.hello.member.id),
            |member| member == self.own || self.peers.contains_key(&member),
        );
        for address in due {
            let link = self.network.as_mut().expect("it was just there").dial(&address);
            self.open(link, Some(address));
        }
    }

    pub(super) fn open(&mut self, id: LinkId, dialed: Option<String>) {
        self.links.insert(id, Link { dialed, heard_ms: self.now_ms, peer: None, frame: Default::default() });
        self.send_on(
            id,
            Message::Hello(Box::new(self.hello.clone().expect("this node has been introduced"))),
        );
    }

    pub(super) fn greet(&mut self, id: LinkId, theirs: Hello) {
        let (own, member) = (self.hello.clone().expect("this node has been introduced"), theirs.member.id);
        if let Err(cause) = check(&own, &theirs) {
            let address = theirs.member.peer_address.as_deref().unwrap_or_default();
            self.contacts.complain(format!("cannot work with the node at {address}: {cause}"), self.now_ms);
            return self.hang_up(id, &cause);
        }
        self.contacts.note_member(self.links[&id].dialed.as_deref(), member);
        if member == self.own {
            self.events.push_back(Event::Greeted(member));
            return self.hang_up(id, "it is this node");
        }
        // When both ends dial at once, both keep the connection that the lesser member dialed.
        if let Some(old) = self.peers.get(&member).filter(|old| old.link != id) {
            let is_lessers = |link: LinkId| self.links[&link].dialed.is_some() == (self.own < member);
            let old_stays =
                old.hello.member.boot == theirs.member.boot && is_lessers(old.link) && !is_lessers(id);
            self.hang_up(if old_stays { id } else { old.link }, "it has connected anew");
            if old_stays {
                return;
            }
        }
        if !self.beat.is_ready {
            self.contacts.hear_of(&theirs.addresses);
        }
        self.links.get_mut(&id).expect("it is open").peer = Some(member);
        let new = Peer { link: id, hello: theirs.clone(), beat: None, fit_since_ms: self.now_ms };
        let peer = self.peers.entry(member).or_insert(new);
        let comes_up = peer.beat.is_none() && own.charter.is_some() && theirs.charter.is_some();
        peer.hello = theirs;
        self.events.push_back(Event::Greeted(member));
        if comes_up {
            tracing::info!("node {} is connected", peer.hello.member.node_id);
            self.events.push_back(Event::Changed(member, *peer.beat.insert(Beat::default())));
            self.send_on(id, Message::Beat(self.beat));
        }
    }
}

fn check(own: &Hello, theirs: &Hello) -> Result<(), String> {
    let versions = |hello: &Hello| (hello.oldest_version, hello.member.version);
    let ((own_oldest, own_latest), (oldest, latest)) = (versions(own), versions(theirs));
    if own_oldest.max(oldest) > own_latest.min(latest) {
        return Err(format!(
            "it speaks versions {oldest} to {latest} of the peer protocol, and this node {own_oldest} to \
             {own_latest}; upgrade by way of a release that speaks both"
        ));
    }
    let cluster = |hello: &Hello| hello.charter.as_ref().map(|charter| charter.cluster_id);
    if cluster(own).zip(cluster(theirs)).is_some_and(|(own, theirs)| own != theirs) {
        return Err("its data folder belongs to another cluster; only an empty folder can join".to_owned());
    }
    if own.member.id == theirs.member.id && own.member.boot != theirs.member.boot {
        return Err(
            "its data folder is a copy of this node's; start one of the two on an empty folder".to_owned()
        );
    }
    Ok(())
}
