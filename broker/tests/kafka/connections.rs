//! Frames, order and limits, over real sockets.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use logmill_broker::{Broker, Config, Listener, Overrides, Protocol};
use logmill_protocol::ErrorCode::*;
use logmill_protocol::messages::*;
use logmill_protocol::{Request, frame};
use tempfile::TempDir;

use crate::error;
use crate::log::{batch, fetching, production};

/// A node with the topic `t`, of one partition.
pub struct Server {
    pub broker: Broker,
    _folder: TempDir,
}

impl Server {
    fn start(given: &[(&str, &str)]) -> Self {
        Self::advertising(("127.0.0.1".into(), None), given)
    }

    fn advertising(advertise: (String, Option<u16>), given: &[(&str, &str)]) -> Self {
        Self::speaking(Protocol::PLAINTEXT, advertise, given)
    }

    pub fn speaking(protocol: Protocol, advertise: (String, Option<u16>), given: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let listen = vec![SocketAddr::from(([127, 0, 0, 1], 0))];
        let settings = crate::node::settings(given);
        let broker = Broker::start(Config {
            data_dir: folder.path().into(),
            listeners: vec![Listener { protocol, ..Listener::usual(listen, advertise) }],
            node_id: 1,
            settings,
            peering: None,
        })
        .unwrap();
        let any_time = [("message.timestamp.after.max.ms".to_owned(), i64::MAX.to_string())];
        broker.client().create_topic("t", Some(1), Overrides::from(any_time)).unwrap();
        Self { broker, _folder: folder }
    }

    pub fn connect(&self) -> Connection {
        let socket = TcpStream::connect(self.broker.address().unwrap()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        Connection(socket)
    }
}

pub struct Connection(pub TcpStream);

impl Connection {
    pub fn send<R: Request>(&mut self, request: &R, version: i16, correlation_id: i32) {
        self.0.write_all(&frame::encode_request(request, version, correlation_id, "test").unwrap()).unwrap();
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> (i32, R::Response) {
        let mut length = [0; frame::LENGTH_BYTES];
        self.0.read_exact(&mut length).unwrap();
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut body).unwrap();
        frame::decode_response::<R>(body.into(), version).unwrap()
    }

    fn call<R: Request>(&mut self, request: R, version: i16) -> R::Response {
        self.send(&request, version, 0);
        self.receive::<R>(version).1
    }

    fn is_served(&mut self) -> bool {
        !self.call(ApiVersionsRequest::default(), 0).api_keys.is_empty()
    }

    /// Waits for the next byte or the end.
    fn is_closed(&mut self) -> bool {
        self.0
            .read(&mut [0])
            .map_or_else(|cause| cause.kind() == ErrorKind::ConnectionReset, |read| read == 0)
    }
}

#[test]
fn too_new_an_api_versions_is_refused_in_the_oldest_layout_on_an_open_socket() {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    connection.0.write_all(b"\0\0\0\x0d\0\x12\0\x63\0\0\0\x05\xff\xff\0??").unwrap();
    let (correlation_id, refusal) = connection.receive::<ApiVersionsRequest>(0);
    let own = &refusal.api_keys[0];
    assert_eq!((correlation_id, error(refusal.error_code)), (5, Some(UnsupportedVersion)));
    assert_eq!((own.api_key, own.min_version, own.max_version, connection.is_served()), (18, 0, 4, true));
}

#[test]
fn a_refusal_names_the_client_the_request_and_the_version() {
    let node = crate::Node::start(&[]);
    let refusal = node.client.call(&AddPartitionsToTxnRequest::default(), 4).unwrap_err();
    assert_eq!(refusal, "AddPartitionsToTxn v4 from client \"in-process\": this version is not served");
}

#[test]
fn a_bad_frame_closes_only_its_own_connection() {
    let server = Server::start(&[("socket.request.max.bytes", "10000000")]);
    let mut bystander = server.connect();
    let frames: [(&str, &[u8]); 10] = [
        ("shorter than a header", b"\0\0\0\x02\0\x03"),
        ("a negative length", b"\xff\xff\xff\xff"),
        ("past the node's limit", b"\0\x98\x96\x81"),
        ("past the limit of Metadata", b"\0\x80\0\x01\0\x03\0\x01\0\0\0\x01"),
        ("no such API", b"\0\0\0\x0a\x7f\xff\0\0\0\0\0\x01\xff\xff"),
        ("an API that is not served", b"\0\0\0\x0a\0\x26\0\x01\0\0\0\x01\xff\xff"),
        ("Produce 2, which is only advertised", b"\0\0\0\x0a\0\0\0\x02\0\0\0\x01\xff\xff"),
        ("a body that is cut short", b"\0\0\0\x0c\0\x03\0\x01\0\0\0\x01\xff\xff\0\0"),
        ("a huge count", b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x01\xff\xff\x7f\xff\xff\xff"),
        ("a huge varint", b"\0\0\0\x10\0\x03\0\x0c\0\0\0\x01\xff\xff\0\xff\xff\xff\xff\x07"),
    ];
    for (case, frame) in frames {
        let mut sender = server.connect();
        sender.send(&production(0, batch(&["before"])), 9, 1);
        sender.0.write_all(frame).unwrap();
        assert_eq!(sender.receive::<ProduceRequest>(9).0, 1, "what came before {case} is answered");
        assert!(sender.is_closed() && bystander.is_served(), "{case}");
    }
}

#[test]
fn answers_keep_the_order_of_requests_and_a_write_without_acks_has_none() {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    connection.send(&fetching(&[(0, 0)]).with_min_bytes(1).with_max_wait_ms(20), 12, -1);
    for number in 0..90 {
        connection.send(&production(0, batch(&["v"])).with_acks(number as i16 % 3 - 1), 9, number);
    }
    connection.send(&fetching(&[(0, 0)]), 12, 90);

    assert_eq!(connection.receive::<FetchRequest>(12).0, -1);
    for number in (0..90).filter(|number| number % 3 != 1) {
        let (correlation_id, answer) = connection.receive::<ProduceRequest>(9);
        assert_eq!(
            (correlation_id, answer.responses[0].partition_responses[0].base_offset),
            (number, number.into())
        );
    }
    assert_eq!(connection.receive::<FetchRequest>(12).1.responses[0].partitions[0].high_watermark, 90);
}

#[test]
fn a_failed_write_without_acks_closes_the_connection() {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    connection.send(&production(7, batch(&["lost"])).with_acks(0), 9, 0);
    assert!(connection.is_closed());
}

#[test]
fn a_frame_that_is_only_announced_holds_nobody_up_and_one_that_stalls_makes_way() {
    let server = Server::start(&[("queued.max.request.bytes", "100000")]);
    let large = production(0, batch(&[&"x".repeat(300_000)]));
    let frame = frame::encode_request(&large, 9, 0, "test").unwrap();
    let (mut slow, mut stalled, mut other) = (server.connect(), server.connect(), server.connect());
    let offset = |answer: ProduceResponse| answer.responses[0].partition_responses[0].base_offset;
    slow.0.write_all(&frame[..100]).unwrap();
    assert_eq!(offset(other.call(large.clone(), 9)), 0);
    slow.0.write_all(&frame[100..]).unwrap();
    assert_eq!(offset(slow.receive::<ProduceRequest>(9).1), 1);

    stalled.0.write_all(&frame[..250_000]).unwrap();
    assert_eq!([(); 2].map(|()| offset(other.call(large.clone(), 9))), [2, 3]);
    assert!(stalled.is_closed());
}

#[test]
fn a_connection_past_the_limit_is_closed() {
    let server = Server::start(&[("max.connections", "1")]);
    let mut first = server.connect();
    assert!(first.is_served() && server.connect().is_closed() && first.is_served());
}

#[test]
fn a_silent_connection_is_closed() {
    assert!(Server::start(&[("connections.max.idle.ms", "10")]).connect().is_closed());
}

#[test]
fn every_answer_gives_the_advertised_address() {
    for port in [None, Some(19092)] {
        let server = Server::advertising(("broker.test".into(), port), &[]);
        let mut connection = server.connect();
        let metadata = connection.call(MetadataRequest::default(), 12).brokers.remove(0);
        let cluster = connection.call(DescribeClusterRequest::default(), 0).brokers.remove(0);
        let found = connection.call(FindCoordinatorRequest::default(), 3);
        let expected =
            ("broker.test".into(), i32::from(port.unwrap_or(server.broker.address().unwrap().port())));
        for address in
            [(metadata.host, metadata.port), (cluster.host, cluster.port), (found.host, found.port)]
        {
            assert_eq!(address, expected);
        }
    }
}
