//! Every version of every request needs the rights of its row here, and no others. An API without a row fails.

use logmill_broker::security::Kind::{self, Cluster, Group, Topic, TransactionalId};
use logmill_broker::security::Operation::{self, *};
use logmill_broker::security::{Pattern, Permission, Resource, User};
use logmill_protocol::messages::*;
use logmill_protocol::{ErrorCode, wire_text};

use crate::versions::{Trial, codes, every_version, exercise, usual_codes};
use crate::{Node, error};

pub const ACLS_ON: [(&str, &str); 1] = [("super.users", "User:root")];

/// The rights that the request of [`exercise`] needs. Where an answer only leaves things out, also a text that
/// shows them, in which `@` is the trial's name.
#[rustfmt::skip]
fn needs(api: ApiKey) -> (&'static [(Operation, Kind)], Option<&'static str>) {
    use ApiKey as A;
    let needs: &[_] = match api {
        A::ApiVersions | A::DescribeCluster | A::SaslHandshake | A::SaslAuthenticate => &[],
        A::Produce => &[(Write, Topic)],
        A::Fetch | A::DescribeProducers => &[(Read, Topic)],
        A::Metadata | A::ListOffsets | A::OffsetForLeaderEpoch => &[(Describe, Topic)],
        A::DescribeTopicPartitions => return (&[(Describe, Topic)], Some("@")),
        A::CreateTopics => &[(Create, Topic)],
        A::DeleteTopics | A::DeleteRecords => &[(Delete, Topic)],
        A::CreatePartitions => &[(Alter, Topic)],
        A::DescribeConfigs => &[(DescribeConfigs, Topic), (DescribeConfigs, Cluster), (DescribeConfigs, Group)],
        A::AlterConfigs | A::IncrementalAlterConfigs => &[(AlterConfigs, Topic)],

        A::FindCoordinator | A::DescribeGroups => &[(Describe, Group)],
        A::JoinGroup | A::SyncGroup | A::Heartbeat | A::LeaveGroup => &[(Read, Group)],
        A::ListGroups => return (&[(Describe, Group)], Some("@")),
        A::ConsumerGroupHeartbeat => &[(Read, Group), (Describe, Topic)],
        A::ConsumerGroupDescribe => &[(Describe, Group), (Describe, Topic)],
        A::OffsetCommit => &[(Read, Group), (Read, Topic)],
        A::OffsetFetch => return (&[(Describe, Group), (Describe, Topic)], Some("committed_offset: 1,")),
        A::OffsetDelete => &[(Delete, Group), (Read, Topic)],
        A::DeleteGroups => &[(Delete, Group)],

        A::InitProducerId | A::EndTxn => &[(Write, TransactionalId)],
        A::AddPartitionsToTxn => &[(Write, TransactionalId), (Write, Topic)],
        A::AddOffsetsToTxn => &[(Write, TransactionalId), (Read, Group)],
        A::TxnOffsetCommit => &[(Write, TransactionalId), (Read, Group), (Read, Topic)],
        A::DescribeTransactions => &[(Describe, TransactionalId)],
        A::ListTransactions => return (&[(Describe, TransactionalId)], Some("@")),

        A::DescribeAcls | A::DescribeUserScramCredentials | A::ListPartitionReassignments => &[(Describe, Cluster)],
        A::DescribeLogDirs => return (&[(Describe, Cluster)], Some("@")),
        A::CreateAcls | A::DeleteAcls | A::AlterUserScramCredentials | A::ElectLeaders
        | A::AlterPartitionReassignments | A::WriteTxnMarkers => &[(Alter, Cluster)],
        A::DescribeClientQuotas | A::ListConfigResources => &[(DescribeConfigs, Cluster)],
        A::AlterClientQuotas => &[(AlterConfigs, Cluster)],
        _ => panic!("{api:?} is advertised, and this test has no row for it"),
    };
    (needs, None)
}

/// On all names that start with `prefix`.
pub fn acl(
    user: &str,
    permission: Permission,
    (operation, kind): (Operation, Kind),
    prefix: &str,
) -> CreateAclsRequest {
    let (pattern, name) = if kind == Cluster {
        (Pattern::Literal, Resource::CLUSTER.name)
    } else {
        (Pattern::Prefixed, prefix)
    };
    let creation = new!(create_acls_request::AclCreation, resource_type: kind as i8, resource_name: wire_text(name),
        resource_pattern_type: pattern as i8, principal: wire_text(&format!("User:{user}")), host: "*".into(),
        operation: operation as i8, permission_type: permission as i8);
    new!(CreateAclsRequest, creations: vec![creation])
}

pub fn put(node: &Node, acl: CreateAclsRequest) {
    assert_eq!(error(node.call(acl, 3).results[0].error_code), None);
}

pub fn user(name: &str) -> User {
    User { name: name.into(), ..User::default() }
}

/// Runs the request as a user of its own, whom `give` has given rights.
fn attempt(node: &Node, (api, version): (ApiKey, i16), case: usize, give: impl Fn(&str)) -> (Vec<i16>, bool) {
    let name = format!("{api:?}-v{version}-{case}x");
    give(&name);
    let answer = exercise(&Trial::new(node, node.client.calling_as(user(&name)), &name, version), api);
    (codes(&answer), needs(api).1.is_none_or(|text| answer.contains(&text.replace('@', &name))))
}

#[test]
fn each_request_needs_exactly_the_rights_of_its_row() {
    let node = &Node::start(&ACLS_ON);
    for asked @ (api, _) in every_version(node) {
        let all = needs(api).0;
        let only_those =
            |name: &str| all.iter().for_each(|right| put(node, acl(name, Permission::Allow, *right, name)));
        assert_eq!(
            attempt(node, asked, 0, only_those),
            (usual_codes(api), true),
            "{asked:?} with its rights"
        );

        for (place, lacking @ (operation, kind)) in all.iter().enumerate() {
            let all_but_one = |name: &str| {
                Kind::ALL.iter().for_each(|kind| put(node, acl(name, Permission::Allow, (All, *kind), name)));
                put(node, acl(name, Permission::Deny, *lacking, name));
                // These rights on the cluster would do as well.
                let others = match api {
                    ApiKey::CreateTopics | ApiKey::ListGroups => Some(*operation),
                    ApiKey::WriteTxnMarkers => Some(ClusterAction),
                    _ => None,
                };
                others
                    .into_iter()
                    .for_each(|other| put(node, acl(name, Permission::Deny, (other, Cluster), name)));
            };
            let code = match kind {
                Topic => ErrorCode::TopicAuthorizationFailed,
                Group => ErrorCode::GroupAuthorizationFailed,
                Cluster => ErrorCode::ClusterAuthorizationFailed,
                TransactionalId => ErrorCode::TransactionalIdAuthorizationFailed,
            };
            let (codes, is_shown) = attempt(node, asked, 1 + place, all_but_one);
            let is_refused = if needs(api).1.is_some() { !is_shown } else { codes.contains(&code.code()) };
            assert!(is_refused, "{asked:?} without {lacking:?}: {codes:?}");
        }
    }
}

#[test]
fn a_stranger_learns_no_names_and_makes_no_topic() {
    let node = Node::start(&ACLS_ON);
    let id = node.create("secret", 1);
    put(&node, acl("ann", Permission::Allow, (Describe, Topic), "new"));
    let ask = |topics| {
        node.client.calling_as(user("ann")).call(&new!(MetadataRequest, topics: topics), 12).unwrap().topics
    };
    let named = |name| Some(vec![new!(metadata_request::MetadataRequestTopic, name: Some(wire_text(name)))]);
    assert_eq!(ask(None), []);
    for name in ["secret", "missing", "new"] {
        assert_eq!(
            error(ask(named(name))[0].error_code),
            Some(ErrorCode::TopicAuthorizationFailed),
            "{name}"
        );
    }
    let by_id =
        ask(Some(vec![new!(metadata_request::MetadataRequestTopic, name: None, topic_id: id)])).remove(0);
    assert_eq!((error(by_id.error_code), by_id.name), (Some(ErrorCode::TopicAuthorizationFailed), None));
    assert_eq!(node.client.topics().len(), 1);
}

#[test]
fn an_idempotent_producer_needs_some_topic_and_a_transactional_write_its_id() {
    let node = Node::start(&ACLS_ON);
    node.create("t", 1);
    let ann = node.client.calling_as(user("ann"));
    let init =
        || error(ann.call(&new!(InitProducerIdRequest, transactional_id: None), 4).unwrap().error_code);
    assert_eq!(init(), Some(ErrorCode::ClusterAuthorizationFailed));
    put(&node, acl("ann", Permission::Allow, (Write, Topic), "t"));
    assert_eq!(init(), None);
    let trial = Trial::new(&node, ann.clone(), "tt", 9);
    let answer = ann.call(&trial.production().with_transactional_id(Some(wire_text("theirs"))), 9).unwrap();
    assert_eq!(codes(&format!("{answer:?}")), [ErrorCode::TransactionalIdAuthorizationFailed.code()]);
}

#[test]
fn a_pattern_matches_only_what_its_subscriber_may_describe() {
    let node = Node::start(&ACLS_ON);
    let (mine, theirs) = (node.create("a-mine", 1), node.create("a-theirs", 1));
    put(&node, acl("ann", Permission::Allow, (Read, Group), "g"));
    put(&node, acl("ann", Permission::Allow, (Read, Topic), "a-mine"));
    let beat = |request| {
        let answer: ConsumerGroupHeartbeatResponse =
            node.client.calling_as(user("ann")).call(&request, 1).unwrap();
        (
            answer.member_epoch,
            Vec::from_iter(answer.assignment.unwrap().topic_partitions.iter().map(|it| it.topic_id)),
        )
    };
    let member = new!(ConsumerGroupHeartbeatRequest, group_id: wire_text("g"), member_id: "m".into(), rebalance_timeout_ms: 1000);
    let (epoch, topics) = beat(
        member.clone().with_subscribed_topic_regex(Some("a-.*".into())).with_topic_partitions(Some(vec![])),
    );
    assert_eq!(topics, [mine]);
    put(&node, acl("ann", Permission::Allow, (Read, Topic), "a-theirs"));
    assert!(beat(member.with_member_epoch(epoch)).1.contains(&theirs));
}

#[test]
fn acls_outlast_a_crash_and_an_open_resource_is_one_without_any() {
    let node = Node::start(&[ACLS_ON[0], ("allow.everyone.if.no.acl.found", "true")]);
    put(&node, acl("ann", Permission::Allow, (Read, Topic), "a"));
    let node = node.crash();
    let may = |name, topic| node.client.may(&user(name), Read, Resource::topic(topic));
    assert_eq!(
        [may("ann", "a1"), may("bob", "a1"), may("bob", "b1"), may("root", "a1")],
        [true, false, true, true]
    );
}

#[test]
fn an_acl_that_could_never_match_or_is_not_enforced_is_refused() {
    let (node, good) =
        (Node::start(&ACLS_ON), acl("ann", Permission::Deny, (Read, Topic), "a").creations.remove(0));
    let bad = [
        good.clone().with_principal("ann".into()),
        good.clone().with_host("example.com".into()),
        good.clone().with_resource_name("".into()),
        good.clone().with_resource_type(Cluster as i8),
        good.clone().with_operation(1),
    ];
    let results = node.call(new!(CreateAclsRequest, creations: bad.to_vec()), 3).results;
    assert_eq!(
        Vec::from_iter(results.iter().map(|each| error(each.error_code))),
        [Some(ErrorCode::InvalidRequest); 5]
    );
    let unguarded = Node::start(&[]).call(new!(CreateAclsRequest, creations: vec![good]), 3);
    assert_eq!(error(unguarded.results[0].error_code), Some(ErrorCode::SecurityDisabled));
}
