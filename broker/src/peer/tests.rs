use std::sync::mpsc::{Receiver, Sender, channel};

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{LeaderEpoch, NodeId, Offset, PartitionId, TopicId};
use uuid::Uuid;

use super::*;
use crate::cluster::{Charter, Member};

fn bytes_of(messages: Vec<Message>) -> Bytes {
    let mut frame = Frame::default();
    messages.into_iter().for_each(|message| frame.push(message));
    frame.finish(7).concat().into()
}

fn hello(id: u64, cluster: u128) -> Hello {
    let member = Member { id: MemberId(id), node_id: NodeId(id as i32), version: 1, ..Member::default() };
    let charter = Some(Charter { cluster_id: Uuid::from_u128(cluster), founders: vec![MemberId(2)] });
    Hello { oldest_version: 1, member, charter, addresses: Vec::new() }
}

#[test]
fn messages_keep_their_bytes() {
    let partition = PartitionId { topic: TopicId(Uuid::max()), index: 1 };
    let place = [&[16][..], &[0xff; 16], &[2]].concat();
    let greeting = [&[0, 1, 2, 4, 0, 0, 0, 0, 0, 1, 1, 16][..], &[0; 15], &[9, 1, 2, 0]].concat();
    for (message, golden) in [
        (Message::Hello(Box::new(hello(2, 9))), greeting),
        (Message::Refuse("no".to_owned()), vec![1, 2, b'n', b'o']),
        (Message::Beat(Beat { is_ready: true, is_fit: false, has_room: true }), vec![2, 1, 0, 1]),
        (
            Message::Lead { partition, epoch: LeaderEpoch(2), in_sync: [MemberId(5)][..].into() },
            [&[4], &place[..], &[4, 1, 5]].concat(),
        ),
        (
            Message::Pull { group: GroupId::Controller, ticket: 3, pull: Default::default() },
            vec![5, 0, 3, 0, 0, 0, 0],
        ),
        (Message::Piece { group: GroupId::Controller, ticket: 3, piece: None }, vec![6, 0, 3, 0]),
        (Message::AskIndex { ticket: 3 }, vec![7, 3]),
        (Message::Index { ticket: 3, index: Some(4) }, vec![8, 3, 1, 4]),
        (Message::Arrived(vec![(partition, 4)]), [&[9, 1], &place[..], &[4]].concat()),
        (Message::Admitted { gate: 3, refusal: Some(Code(ErrorCode::NotCoordinator)) }, vec![11, 3, 1, 32]),
        (Message::Marked { ticket: 3, done: vec![true] }, vec![13, 3, 1, 1]),
        (Message::Errand { ticket: 3, fence: None, body: "x".into() }, vec![14, 3, 0, 0, 1, 0, 0, 0, b'x']),
        (Message::Answer { ticket: 3, body: None }, vec![15, 3, 0]),
        (Message::AskBatches { partition, from: Offset(2) }, [&[16], &place[..], &[4]].concat()),
        (
            Message::Batches { partition, from: Offset(2), batches: "x".into() },
            [&[17], &place[..], &[4, 0, 1, 0, 0, 0, b'x']].concat(),
        ),
        (Message::Start { partition, start: Offset(2) }, [&[18], &place[..], &[4]].concat()),
    ] {
        let body = [&7u64.to_le_bytes()[..], &golden].concat();
        let header = [body.len() as u32 + 4, crc32fast::hash(&body)].map(u32::to_le_bytes).concat();
        assert_eq!(bytes_of(vec![message]), [header, body].concat());
    }
}

#[test]
fn a_frame_gives_its_messages_back_unless_a_byte_is_changed_or_missing() {
    let messages = || {
        Vec::from(
            [1, 5000, 0, 9000].map(|size| Message::Answer { ticket: 1, body: Some(vec![3; size].into()) }),
        )
    };
    let whole = bytes_of(messages()).slice(frame::LENGTH_BYTES..);
    assert_eq!(frame::decode(whole.clone()), Ok((7, messages())));
    for at in (0..whole.len()).step_by(97) {
        let mut changed = whole.to_vec();
        changed[at] ^= 1;
        assert!(frame::decode(changed.into()).is_err() && frame::decode(whole.slice(..at)).is_err());
    }
}

/// Tells of each link that is closed, and drops all that is sent.
struct Closings(Sender<LinkId>);

impl Network for Closings {
    fn dial(&mut self, address: &str) -> LinkId {
        panic!("it has dialed {address}, and has no seeds")
    }

    fn send(&mut self, _: LinkId, _: Vec<Bytes>) {}

    fn unsent_bytes(&self, _: LinkId) -> usize {
        0
    }

    fn close(&mut self, link: LinkId) {
        self.0.send(link).unwrap();
    }
}

/// Member 2 of cluster 9, after it has heard this on link 1.
fn told(message: Message) -> (Peers, Receiver<LinkId>) {
    let (closings, closed) = channel();
    let mut peers = Peers::new(MemberId(2), Some(Box::new(Closings(closings))), Vec::new(), 1000);
    peers.introduce(hello(2, 9));
    peers.take(LinkId(1), News::Accepted);
    let frame = bytes_of(vec![message]).slice(frame::LENGTH_BYTES..);
    peers.take(LinkId(1), News::Frame(frame));
    (peers, closed)
}

fn greeted_by(theirs: Hello) -> (Peers, Receiver<LinkId>) {
    told(Message::Hello(Box::new(theirs)))
}

#[test]
fn a_connection_must_begin_with_a_hello() {
    assert_eq!(told(Message::Beat(Beat::default())).1.try_recv(), Ok(LinkId(1)));
}

#[test]
fn a_peer_must_share_the_cluster_and_a_version() {
    let speaking = |oldest_version, version| {
        let usual = hello(3, 9);
        Hello { oldest_version, member: Member { version, ..usual.member }, ..usual }
    };
    let twin = Hello { member: Member { boot: 1, ..hello(2, 9).member }, ..hello(2, 9) };
    for (theirs, is_taken) in [
        (speaking(1, 1), true),
        (speaking(1, 2), true),
        (speaking(2, 3), false),
        (hello(3, 8), false),
        (twin, false),
    ] {
        let (peers, closed) = greeted_by(theirs.clone());
        assert_eq!((peers.up().count() == 1, closed.try_recv().is_err()), (is_taken, is_taken), "{theirs:?}");
    }
}

#[test]
fn a_silent_peer_is_closed_but_not_for_a_pause_of_this_node() {
    let (mut peers, closed) = greeted_by(hello(3, 9));
    peers.tick(1500);
    assert_eq!(peers.up().count(), 1);
    peers.tick(1600);
    assert_eq!((peers.up().count(), closed.try_recv()), (0, Ok(LinkId(1))));
    assert!(matches!(peers.events.back(), Some(Event::Lost(MemberId(3)))));
}
