//! Quotas: whose applies, and how long a client is told to wait.

use logmill_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use logmill_protocol::messages::*;
use logmill_protocol::{ErrorCode, wire_text};

use crate::rights::user;
use crate::versions::Trial;
use crate::{Node, error};

/// With no name, the default.
pub fn quota(entity: &[(&str, Option<&str>)], key: &str, value: f64) -> AlterClientQuotasRequest {
    let entity = entity
        .iter()
        .map(|(kind, name)| new!(EntityData, entity_type: wire_text(kind), entity_name: name.map(wire_text)));
    let change = new!(OpData, key: wire_text(key), value: value);
    new!(AlterClientQuotasRequest, entries: vec![new!(EntryData, entity: entity.collect(), ops: vec![change])])
}

#[test]
fn the_most_specific_quota_counts_and_its_debt_is_paid_with_time() {
    let node = Node::start(&[]);
    let request = Trial::new(&node, node.client.clone(), "t", 9).production();
    let pause_ms = |name| node.client.calling_as(user(name)).call(&request, 9).unwrap().throttle_time_ms;
    assert_eq!(pause_ms("ann"), 0);
    node.call(quota(&[("user", None)], "producer_byte_rate", 10.0), 1);
    // The first second's worth is free.
    let cost_ms = pause_ms("ann") + 1000;
    assert!((5000..20_000).contains(&cost_ms), "{cost_ms}");
    assert_eq!([pause_ms("ann"), pause_ms("bob")], [2 * cost_ms - 1000, cost_ms - 1000]);
    node.wait(2 * cost_ms as u64);
    assert_eq!(pause_ms("ann"), cost_ms - 1000);

    node.call(quota(&[("client-id", Some("in-process"))], "producer_byte_rate", 1e9), 1);
    assert!(pause_ms("bob") > 0);
    node.call(quota(&[("user", Some("bob"))], "producer_byte_rate", 1e9), 1);
    assert_eq!((pause_ms("bob"), pause_ms("ann") > 0), (0, true));
}

#[test]
fn a_reader_is_told_to_wait_for_what_it_has_got() {
    let node = Node::start(&[]);
    Trial::new(&node, node.client.clone(), "t", 9);
    node.call(quota(&[("user", Some("ann"))], "consumer_byte_rate", 10.0), 1);
    let partitions = vec![new!(fetch_request::FetchPartition, partition_max_bytes: 1000)];
    let request = new!(FetchRequest, topics: vec![new!(fetch_request::FetchTopic, topic: wire_text("t"), partitions: partitions)]);
    let answer = node.client.calling_as(user("ann")).call(&request, 12).unwrap();
    let bytes = answer.responses[0].partitions[0].records.as_ref().unwrap().len() as i32;
    assert_eq!(answer.throttle_time_ms, 100 * bytes - 1000);
}

#[test]
fn a_quota_that_is_not_enforced_is_refused_by_name() {
    let node = Node::start(&[]);
    for (kind, key, value, cause) in [
        ("user", "request_percentage", 50.0, "request_percentage"),
        ("ip", "producer_byte_rate", 50.0, "user, a client-id"),
        ("user", "producer_byte_rate", 0.0, "from 1"),
        ("user", "producer_byte_rate", f64::NAN, "from 1"),
    ] {
        let refused = node.call(quota(&[(kind, None)], key, value), 1).entries.remove(0);
        assert_eq!(error(refused.error_code), Some(ErrorCode::InvalidRequest));
        assert!(refused.error_message.unwrap().contains(cause));
    }
    assert_eq!(node.call(DescribeClientQuotasRequest::default(), 1).entries, Some(vec![]));
}
