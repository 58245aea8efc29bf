//! Connections between nodes. As with TCP, frames arrive in order or the connection is lost.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use logmill_broker::simulation::{Door, LinkId, Network, News};
use tokio::sync::mpsc;

use super::executor::{self, Owner, chance, draw, draw_scale, now_us, sleep_ms, sleep_until_us};

/// The two ends of a connection have the numbers 2n and 2n + 1.
fn other_end(link: LinkId) -> LinkId {
    LinkId(link.0 ^ 1)
}

struct End {
    node: usize,
    door: Door,
    /// What it sends, each with the time at which it arrives. `None` closes.
    sent: mpsc::UnboundedSender<(u64, Option<Bytes>)>,
}

#[derive(Default)]
pub struct Wires {
    listening: BTreeMap<usize, Door>,
    ends: BTreeMap<LinkId, End>,
    connections: u64,
    /// From and to. What is sent that way is held.
    pub cut: BTreeSet<(usize, usize)>,
    delay_us_max: u64,
    /// That a frame arrives with a flipped bit.
    pub garbling: f64,
    /// See [`Report`](super::Report).
    pub samples: BTreeMap<(u8, u32), Vec<u8>>,
}

thread_local!(static WIRES: Rc<RefCell<Wires>> = Rc::default());

pub fn wires<T>(act: impl FnOnce(&mut Wires) -> T) -> T {
    WIRES.with(|wires| act(&mut wires.borrow_mut()))
}

pub fn host(node: usize) -> String {
    format!("node-{node}")
}

pub fn address(node: usize) -> String {
    format!("{}:0", host(node))
}

impl Wires {
    pub fn new(delay_us_max: u64) -> Self {
        Self { delay_us_max, ..Self::default() }
    }

    pub fn listen(&mut self, node: usize, door: Door) {
        self.listening.insert(node, door);
    }

    /// After a power cut nobody is left to close the node's connections.
    pub fn unplug(&mut self, node: usize, closes: bool) {
        self.listening.remove(&node);
        for (_, end) in self.ends.extract_if(.., |_, end| end.node == node) {
            drop(closes.then(|| end.sent.send((now_us(), None))));
        }
    }

    /// Breaks a connection, with all that is on its way.
    pub fn reset_one(&mut self) {
        let Some(link) = self.ends.keys().copied().nth(draw(0..self.ends.len().max(1))) else { return };
        for link in [link, other_end(link)] {
            self.break_end(link);
        }
    }

    /// The other nodes find their connections to this one closed, and it does not.
    pub fn abandon(&mut self, node: usize) {
        let theirs = Vec::from_iter(
            self.ends.iter().filter(|(_, end)| end.node == node).map(|(link, _)| other_end(*link)),
        );
        for link in theirs {
            self.break_end(link);
        }
    }

    /// Tells that end's node, and not the other.
    fn break_end(&mut self, link: LinkId) {
        if let Some(end) = self.ends.remove(&link) {
            end.door.hear(link, News::Closed);
        }
    }

    fn open(&mut self, link: LinkId, (from, to): (usize, usize), door: Door) {
        let (sent, mut queue) = mpsc::unbounded_channel::<(u64, Option<Bytes>)>();
        self.ends.insert(link, End { node: from, door, sent });
        executor::spawn(Owner::default(), async move {
            let other = other_end(link);
            while let Some((due_us, frame)) = queue.recv().await {
                sleep_until_us(due_us).await;
                while wires(|wires| wires.cut.contains(&(from, to)) && wires.ends.contains_key(&other)) {
                    sleep_ms(draw(20..200)).await;
                }
                let Some(door) = wires(|wires| wires.ends.get(&other).map(|end| end.door.clone())) else {
                    return;
                };
                door.hear(other, frame.map_or(News::Closed, News::Frame));
            }
        });
    }

    fn due_us(&self) -> u64 {
        now_us() + draw_scale(20, self.delay_us_max)
    }
}

/// One node's way to the others.
pub struct Port(pub usize);

impl Network for Port {
    fn dial(&mut self, dialed: &str) -> LinkId {
        wires(|wires| {
            wires.connections += 1;
            let (link, own) = (LinkId(2 * wires.connections), wires.listening[&self.0].clone());
            match wires.listening.iter().find(|(node, _)| address(**node) == dialed) {
                Some((&node, _)) if wires.cut.contains(&(self.0, node)) => {}
                Some((&node, door)) => {
                    let (accepted, door) = (LinkId(link.0 + 1), door.clone());
                    door.hear(accepted, News::Accepted);
                    wires.open(link, (self.0, node), own);
                    wires.open(accepted, (node, self.0), door);
                }
                None => own.hear(link, News::Closed),
            }
            link
        })
    }

    fn send(&mut self, link: LinkId, frame: Vec<Bytes>) {
        let mut frame = frame.concat().split_off(size_of::<u32>());
        wires(|wires| {
            wires.samples.entry((frame[12], frame.len().ilog2())).or_insert_with(|| frame[4..].to_vec());
            if chance(wires.garbling) {
                let position = draw(0..frame.len());
                frame[position] ^= 1 << draw(0..8);
            }
            drop(wires.ends.get(&link).map(|end| end.sent.send((wires.due_us(), Some(frame.into())))));
        });
    }

    fn unsent_bytes(&self, _: LinkId) -> usize {
        0
    }

    fn close(&mut self, link: LinkId) {
        wires(|wires| drop(wires.ends.remove(&link).map(|end| end.sent.send((wires.due_us(), None)))));
    }
}
