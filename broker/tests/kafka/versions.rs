//! Every version of every request that the broker advertises is answered.
//!
//! A message with a field that its version lacks cannot be encoded, so only a test of each version shows
//! that a handler is right. An API without a row in [`exercise`] fails.

use std::fmt::Debug;

use logmill_broker::Client;
use logmill_broker::security::{Kind, Operation, Permission};
use logmill_protocol::batch::{BatchBuilder, Codec};
use logmill_protocol::messages::*;
use logmill_protocol::{ErrorCode, Request, StrBytes, wire_text};
use uuid::Uuid;

use crate::Node;
use crate::quotas::quota;
use crate::rights::{ACLS_ON, acl};

/// A topic, group and transactional id that only one version of one API uses.
pub struct Trial<'a> {
    node: &'a Node,
    /// It sends the request on trial. The node itself prepares that.
    client: Client,
    version: i16,
    name: StrBytes,
    topic_id: Uuid,
}

impl<'a> Trial<'a> {
    /// The topic has one record.
    pub fn new(node: &'a Node, client: Client, name: &str, version: i16) -> Self {
        let mut trial = Self { node, client, version, name: wire_text(name), topic_id: Uuid::nil() };
        trial.topic_id = trial.call(trial.creation(trial.name()), 7).topics[0].topic_id;
        trial.call(trial.production(), 9);
        trial
    }

    fn call<R: Request>(&self, request: R, version: i16) -> R::Response {
        self.node.call(request, version)
    }

    /// Sends the request in the version on trial, and gives the answer as text.
    fn answer<R: Request<Response: Debug>>(&self, request: R) -> String {
        format!("{:?}", self.client.call(&request, self.version).unwrap())
    }

    fn name<T: From<StrBytes>>(&self) -> T {
        self.name.clone().into()
    }

    /// `value` from version `first` on.
    fn since<T: Default>(&self, first: i16, value: T) -> T {
        if self.version >= first { value } else { T::default() }
    }

    fn before<T: Default>(&self, end: i16, value: T) -> T {
        if self.version < end { value } else { T::default() }
    }

    fn creation(&self, name: TopicName) -> CreateTopicsRequest {
        let topic =
            new!(create_topics_request::CreatableTopic, name: name, num_partitions: 1, replication_factor: 1);
        new!(CreateTopicsRequest, topics: vec![topic])
    }

    pub fn production(&self) -> ProduceRequest {
        use produce_request::*;
        let mut batch = BatchBuilder::default();
        batch.push(1_000, None, Some(b"value"), &[]);
        let partition = new!(PartitionProduceData, records: Some(batch.finish(Codec::None, None)));
        let topic = new!(TopicProduceData, name: self.name(), topic_id: self.topic_id, partition_data: vec![partition]);
        new!(ProduceRequest, acks: -1, timeout_ms: 60_000, topic_data: vec![topic])
    }

    fn acl(&self) -> CreateAclsRequest {
        acl("another", Permission::Allow, (Operation::Read, Kind::Topic), &self.name)
    }

    fn commit(&self) -> OffsetCommitRequest {
        use offset_commit_request::*;
        let partition = new!(OffsetCommitRequestPartition, committed_offset: 1, committed_leader_epoch: 1);
        let topic = new!(OffsetCommitRequestTopic, name: self.name(), partitions: vec![partition]);
        new!(OffsetCommitRequest, group_id: self.name(), topics: vec![topic])
    }

    /// A static member's where the version has them, since those need no second request.
    fn join(&self, member_id: StrBytes, version: i16) -> JoinGroupRequest {
        new!(JoinGroupRequest, group_id: self.name(), member_id: member_id, session_timeout_ms: 60_000,
            rebalance_timeout_ms: 60_000, group_instance_id: (version >= 5).then(|| self.name()),
            protocol_type: "test".into(),
            protocols: vec![new!(join_group_request::JoinGroupRequestProtocol, name: "test".into())])
    }

    /// The id of the only member of the group, in generation 1.
    fn member(&self) -> StrBytes {
        self.call(self.join(StrBytes::new(), 9), 9).member_id
    }

    fn consumer_join(&self) -> ConsumerGroupHeartbeatRequest {
        new!(ConsumerGroupHeartbeatRequest, group_id: self.name(), member_id: self.name(), rebalance_timeout_ms: 60_000,
            subscribed_topic_names: Some(vec![self.name()]), topic_partitions: Some(Vec::new()))
    }

    fn init(&self) -> InitProducerIdRequest {
        new!(InitProducerIdRequest, transactional_id: Some(self.name()), transaction_timeout_ms: 60_000)
    }

    /// For a new producer, whose epoch is 0.
    fn add_offsets(&self) -> AddOffsetsToTxnRequest {
        let producer_id = self.call(self.init(), 4).producer_id;
        new!(AddOffsetsToTxnRequest, transactional_id: self.name(), producer_id: producer_id, group_id: self.name())
    }

    /// The producer of an open transaction that includes the group.
    fn transaction(&self) -> ProducerId {
        let request = self.add_offsets();
        self.call(request.clone(), 3);
        request.producer_id
    }
}

/// Sends a request that should succeed.
#[rustfmt::skip]
pub fn exercise(t: &Trial, api: ApiKey) -> String {
    match api {
        ApiKey::ApiVersions => t.answer(new!(ApiVersionsRequest,
            client_software_name: "test".into(), client_software_version: "1.0".into())),
        ApiKey::Metadata => t.answer(new!(MetadataRequest,
            topics: Some(vec![new!(metadata_request::MetadataRequestTopic, name: Some(t.name()))]),
            include_topic_authorized_operations: t.since(8, true))),
        ApiKey::FindCoordinator => t.answer(new!(FindCoordinatorRequest,
            key: t.before(4, t.name()), coordinator_keys: t.since(4, vec![t.name()]))),
        ApiKey::DescribeCluster => t.answer(DescribeClusterRequest::default()),
        ApiKey::SaslHandshake => t.answer(new!(SaslHandshakeRequest, mechanism: "PLAIN".into())),
        ApiKey::SaslAuthenticate => t.answer(SaslAuthenticateRequest::default()),
        ApiKey::CreateAcls => t.answer(t.acl()),
        ApiKey::DescribeAcls => {
            t.call(t.acl(), 3);
            t.answer(new!(DescribeAclsRequest, resource_type_filter: 1, resource_name_filter: Some(t.name()),
                pattern_type_filter: 2, principal_filter: None, host_filter: None, operation: 1, permission_type: 1))
        }
        ApiKey::DeleteAcls => {
            t.call(t.acl(), 3);
            t.answer(new!(DeleteAclsRequest, filters: vec![new!(delete_acls_request::DeleteAclsFilter,
                resource_type_filter: 1, resource_name_filter: Some(t.name()), pattern_type_filter: 1,
                principal_filter: Some("User:another".into()), host_filter: None, operation: 1, permission_type: 1)]))
        }
        ApiKey::AlterUserScramCredentials => t.answer(new!(AlterUserScramCredentialsRequest, upsertions: vec![
            new!(alter_user_scram_credentials_request::ScramCredentialUpsertion, name: t.name(), mechanism: 1,
                iterations: 4096, salt: vec![1].into(), salted_password: vec![1; 32].into())])),
        ApiKey::DescribeUserScramCredentials => t.answer(DescribeUserScramCredentialsRequest::default()),
        ApiKey::AlterClientQuotas => t.answer(quota(&[("client-id", Some(&t.name))], "producer_byte_rate", 1.0)),
        ApiKey::DescribeClientQuotas => t.answer(DescribeClientQuotasRequest::default()),
        ApiKey::ElectLeaders => t.answer(new!(ElectLeadersRequest, topic_partitions: Some(vec![
            new!(elect_leaders_request::TopicPartitions, topic: t.name(), partitions: vec![0])]))),
        ApiKey::AlterPartitionReassignments => t.answer(new!(AlterPartitionReassignmentsRequest, topics: vec![
            new!(alter_partition_reassignments_request::ReassignableTopic, name: t.name(), partitions: vec![
                new!(alter_partition_reassignments_request::ReassignablePartition, replicas: Some(vec![1.into()]))])])),
        ApiKey::ListPartitionReassignments => t.answer(ListPartitionReassignmentsRequest::default()),
        ApiKey::ListConfigResources => t.answer(ListConfigResourcesRequest::default()),
        ApiKey::DescribeTopicPartitions => t.answer(DescribeTopicPartitionsRequest::default()),
        ApiKey::CreateTopics => t.answer(t.creation(wire_text(&format!("{}-new", t.name)))),
        ApiKey::DeleteTopics => t.answer(new!(DeleteTopicsRequest, topic_names: t.before(6, vec![t.name()]),
            topics: t.since(6, vec![new!(delete_topics_request::DeleteTopicState, topic_id: t.topic_id)]))),
        ApiKey::CreatePartitions => t.answer(new!(CreatePartitionsRequest, topics: vec![
            new!(create_partitions_request::CreatePartitionsTopic, name: t.name(), count: 2, assignments: None)])),
        ApiKey::DescribeConfigs => t.answer(new!(DescribeConfigsRequest,
            include_synonyms: true, include_documentation: t.since(3, true),
            resources: Vec::from([(2, t.name()), (4, "1".into()), (32, t.name())].map(|(kind, name)| {
                new!(describe_configs_request::DescribeConfigsResource, resource_type: kind, resource_name: name)
            })))),
        ApiKey::AlterConfigs => t.answer(new!(AlterConfigsRequest, resources: vec![
            new!(alter_configs_request::AlterConfigsResource, resource_type: 2, resource_name: t.name())])),
        ApiKey::IncrementalAlterConfigs => t.answer(new!(IncrementalAlterConfigsRequest, resources: vec![
            new!(incremental_alter_configs_request::AlterConfigsResource, resource_type: 2, resource_name: t.name())])),

        ApiKey::Produce => t.answer(t.production()),
        ApiKey::Fetch => t.answer(new!(FetchRequest, topics: vec![
            new!(fetch_request::FetchTopic, topic: t.name(), topic_id: t.topic_id,
                partitions: vec![new!(fetch_request::FetchPartition, partition_max_bytes: 1000)])])),
        ApiKey::ListOffsets => t.answer(new!(ListOffsetsRequest, replica_id: BrokerId(-1), topics: vec![
            new!(list_offsets_request::ListOffsetsTopic, name: t.name(), partitions: vec![Default::default()])])),
        ApiKey::OffsetForLeaderEpoch => t.answer(new!(OffsetForLeaderEpochRequest, topics: vec![
            new!(offset_for_leader_epoch_request::OffsetForLeaderTopic,
                topic: t.name(), partitions: vec![Default::default()])])),
        ApiKey::DeleteRecords => t.answer(new!(DeleteRecordsRequest, timeout_ms: 60_000, topics: vec![
            new!(delete_records_request::DeleteRecordsTopic, name: t.name(), partitions: vec![Default::default()])])),
        ApiKey::DescribeProducers => t.answer(new!(DescribeProducersRequest, topics: vec![
            new!(describe_producers_request::TopicRequest, name: t.name(), partition_indexes: vec![0])])),
        ApiKey::DescribeLogDirs => t.answer(new!(DescribeLogDirsRequest, topics: None)),

        ApiKey::JoinGroup => {
            let id = if t.version == 4 { t.call(t.join(StrBytes::new(), 4), 4).member_id } else { StrBytes::new() };
            t.answer(t.join(id, t.version))
        }
        ApiKey::SyncGroup =>
            t.answer(new!(SyncGroupRequest, group_id: t.name(), member_id: t.member(), generation_id: 1,
                protocol_type: Some("test".into()), protocol_name: Some("test".into()))),
        ApiKey::Heartbeat =>
            t.answer(new!(HeartbeatRequest, group_id: t.name(), member_id: t.member(), generation_id: 1)),
        ApiKey::LeaveGroup => {
            let id = t.member();
            t.answer(new!(LeaveGroupRequest, group_id: t.name(), member_id: t.before(3, id.clone()),
                members: t.since(3, vec![new!(leave_group_request::MemberIdentity, member_id: id)])))
        }
        ApiKey::DescribeGroups => {
            t.member();
            t.answer(new!(DescribeGroupsRequest, groups: vec![t.name()], include_authorized_operations: t.since(3, true)))
        }
        ApiKey::ListGroups => {
            t.member();
            t.answer(ListGroupsRequest::default())
        }
        ApiKey::ConsumerGroupHeartbeat => t.answer(t.consumer_join()),
        ApiKey::ConsumerGroupDescribe => {
            t.call(t.consumer_join(), 1);
            t.answer(new!(ConsumerGroupDescribeRequest, group_ids: vec![t.name()]))
        }
        ApiKey::OffsetCommit => t.answer(t.commit()),
        ApiKey::OffsetFetch => {
            use offset_fetch_request::*;
            t.call(t.commit(), 9);
            t.answer(new!(OffsetFetchRequest, group_id: t.before(8, t.name()),
                topics: Some(t.before(8, vec![new!(OffsetFetchRequestTopic, name: t.name(), partition_indexes: vec![0])])),
                groups: t.since(8, vec![new!(OffsetFetchRequestGroup, group_id: t.name(), topics: None)])))
        }
        ApiKey::OffsetDelete => {
            t.call(t.commit(), 9);
            t.answer(new!(OffsetDeleteRequest, group_id: t.name(), topics: vec![
                new!(offset_delete_request::OffsetDeleteRequestTopic,
                    name: t.name(), partitions: vec![Default::default()])]))
        }
        ApiKey::DeleteGroups => {
            t.call(t.commit(), 9);
            t.answer(new!(DeleteGroupsRequest, groups_names: vec![t.name()]))
        }

        ApiKey::InitProducerId => t.answer(t.init()),
        ApiKey::AddOffsetsToTxn => t.answer(t.add_offsets()),
        ApiKey::AddPartitionsToTxn => t.answer(new!(AddPartitionsToTxnRequest,
            v3_and_below_transactional_id: t.name(), v3_and_below_producer_id: t.transaction(),
            v3_and_below_topics: vec![
                new!(add_partitions_to_txn_request::AddPartitionsToTxnTopic, name: t.name(), partitions: vec![0])])),
        ApiKey::TxnOffsetCommit => t.answer(new!(TxnOffsetCommitRequest,
            transactional_id: t.name(), group_id: t.name(), producer_id: t.transaction(), topics: vec![
                new!(txn_offset_commit_request::TxnOffsetCommitRequestTopic,
                    name: t.name(), partitions: vec![Default::default()])])),
        ApiKey::EndTxn =>
            t.answer(new!(EndTxnRequest, transactional_id: t.name(), producer_id: t.transaction(), committed: true)),
        ApiKey::WriteTxnMarkers => t.answer(new!(WriteTxnMarkersRequest, markers: vec![
            new!(write_txn_markers_request::WritableTxnMarker, producer_id: t.transaction(), topics: vec![
                new!(write_txn_markers_request::WritableTxnMarkerTopic, name: t.name(), partition_indexes: vec![0])])])),
        ApiKey::DescribeTransactions => {
            t.transaction();
            t.answer(new!(DescribeTransactionsRequest, transactional_ids: vec![t.name()]))
        }
        ApiKey::ListTransactions => {
            t.transaction();
            t.answer(ListTransactionsRequest::default())
        }
        _ => panic!("{api:?} is advertised, and this test has no row for it"),
    }
}

fn advertised(node: &Node) -> Vec<api_versions_response::ApiVersion> {
    let mut advertised = node.call(ApiVersionsRequest::default(), 0).api_keys;
    advertised.sort_by_key(|each| each.api_key);
    advertised
}

pub fn every_version(node: &Node) -> impl Iterator<Item = (ApiKey, i16)> {
    advertised(node).into_iter().flat_map(|each| {
        let api = ApiKey::try_from(each.api_key).unwrap();
        // Older versions of Produce are advertised for librdkafka's sake, and never sent.
        let oldest = if api == ApiKey::Produce { 3 } else { each.min_version };
        (oldest..=each.max_version).map(move |version| (api, version))
    })
}

/// The error codes in an answer, less repeats.
pub fn codes(answer: &str) -> Vec<i16> {
    let results = answer.replace("topic_config_error_code", "");
    let mut codes = Vec::from_iter(
        results
            .split("error_code: ")
            .skip(1)
            .map(|rest| rest[..rest.find([',', ' ']).unwrap()].parse::<i16>().unwrap()),
    );
    codes.dedup();
    codes
}

pub fn usual_codes(api: ApiKey) -> Vec<i16> {
    match api {
        ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => vec![ErrorCode::IllegalSaslState.code()],
        ApiKey::ElectLeaders => vec![0, ErrorCode::ElectionNotNeeded.code()],
        _ => vec![0],
    }
}

#[test]
fn every_advertised_version_gets_a_well_formed_answer() {
    let node = &Node::start(&ACLS_ON);
    for (api, version) in every_version(node) {
        let name = format!("{api:?}-v{version}");
        let answer = exercise(&Trial::new(node, node.client.clone(), &name, version), api);
        assert_eq!(codes(&answer), usual_codes(api), "{name}: {answer}");
    }
}

#[test]
fn the_versions_that_old_clients_look_for_are_advertised() {
    let advertised = advertised(&Node::start(&[]));
    let oldest = |api| advertised.iter().find(|each| each.api_key == api as i16).unwrap().min_version;
    // librdkafka compresses only if it sees the first two. Clients in use send the others.
    use ApiKey::*;
    let apis = [Produce, FindCoordinator, Metadata, JoinGroup, AddPartitionsToTxn, EndTxn];
    assert_eq!(apis.map(oldest), [0; 6]);
}

#[test]
fn the_manual_lists_what_is_advertised() {
    let advertised = advertised(&Node::start(&[]));
    let expected = Vec::from_iter(advertised.iter().map(|each| {
        let (key, api) = (each.api_key, ApiKey::try_from(each.api_key).unwrap());
        match (each.min_version, each.max_version) {
            (min, max) if min == max => format!("| {key} | {api:?} | {min} |"),
            (min, max) => format!("| {key} | {api:?} | {min} to {max} |"),
        }
    }));
    let manual = include_str!("../../../docs/compatibility.md").lines();
    let is_row = |line: &&str| line.strip_prefix("| ").is_some_and(|row| row.starts_with(char::is_numeric));
    let listed = Vec::from_iter(manual.filter(is_row));
    assert!(listed == expected, "the rows of docs/compatibility.md should be:\n{}", expected.join("\n"));
}
