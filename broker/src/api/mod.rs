//! Kafka's requests, one file each, and the table that routes a frame to its handler.
//!
//! The table is also what ApiVersions advertises, so only what is served can be advertised. Each handler checks
//! the rights that Kafka asks for, through its [`Call`].

mod acl_filter;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod admin;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod call;
mod config_resource;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod denials;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod fetch_session;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod positions;
mod produce;
mod sasl_authenticate;
mod sasl_handshake;
mod session;
mod sync_group;
mod topology;
mod txn_offset_commit;
mod write_txn_markers;

use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use call::Call;
use logmill_protocol::frame::{self, FrameError, RequestStart};
use logmill_protocol::ids::LeaderEpoch;
use logmill_protocol::messages::api_versions_response::ApiVersion;
use logmill_protocol::messages::{self, ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use logmill_protocol::{ErrorCode, Request};
pub(crate) use sasl_authenticate::answer_bare;
pub(crate) use session::{Expected, Session};

use crate::node::Node;

/// A frame can decode to a hundred times its size, so only Produce may fill `socket.request.max.bytes`.
const REQUEST_BYTES_MAX: usize = 8 << 20;

/// Without a controller, a request goes by the catalog as it is after this long.
const SYNC_WAIT_MS: u64 = 500;

/// A request whose response `kafka-protocol` encodes.
pub(crate) trait Api: Request + Send + 'static {
    const SERVED: RangeInclusive<i16>;
    const BYTES_MAX: usize = REQUEST_BYTES_MAX;
    /// Whether it first waits for the catalog to be current, so that it sees what was done through another node.
    const SYNCS: bool = false;

    fn serve(self, call: &Call) -> impl Future<Output = Self::Response> + Send;
}

/// Resolves to the response's frame in pieces, or to the reason for closing the connection instead.
pub(crate) type Answer = Pin<Box<dyn Future<Output = Result<Vec<Bytes>, String>> + Send>>;

pub(crate) struct Started {
    pub answer: Answer,
    /// Whether it has taken its place in the order of effects, so that the next request may start.
    pub is_under_way: bool,
}

impl From<Answer> for Started {
    fn from(answer: Answer) -> Self {
        Self { answer, is_under_way: false }
    }
}

macro_rules! apis {
    ($($key:ident: $request:ident,)*) => {
        pub(crate) fn served() -> &'static [(ApiKey, RangeInclusive<i16>)] {
            static SERVED: &[(ApiKey, RangeInclusive<i16>)] = &[
                (ApiKey::Produce, produce::SERVED),
                (ApiKey::Fetch, fetch::SERVED),
                $((ApiKey::$key, messages::$request::SERVED),)*
            ];
            SERVED
        }

        pub(crate) fn bytes_max(api: ApiKey) -> usize {
            match api {
                ApiKey::Produce => usize::MAX,
                $(ApiKey::$key => messages::$request::BYTES_MAX,)*
                _ => REQUEST_BYTES_MAX,
            }
        }

        fn route(start: RequestStart, mut body: Bytes, call: Call) -> Result<Started, FrameError> {
            let (RequestStart { api, version, correlation_id }, bytes) = (start, body.len());
            Ok(match api {
                ApiKey::Produce => produce::start(frame::decode(&mut body, version)?, call, correlation_id, bytes),
                ApiKey::Fetch => fetch::start(frame::decode(&mut body, version)?, call, correlation_id).into(),
                $(ApiKey::$key => answer::<messages::$request>(frame::decode(&mut body, version)?, call, correlation_id).into(),)*
                _ => unreachable!("only a served request is routed"),
            })
        }
    };
}

apis! {
    AddOffsetsToTxn: AddOffsetsToTxnRequest,
    AddPartitionsToTxn: AddPartitionsToTxnRequest,
    AlterClientQuotas: AlterClientQuotasRequest,
    AlterConfigs: AlterConfigsRequest,
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest,
    AlterUserScramCredentials: AlterUserScramCredentialsRequest,
    ApiVersions: ApiVersionsRequest,
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest,
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest,
    CreateAcls: CreateAclsRequest,
    CreatePartitions: CreatePartitionsRequest,
    CreateTopics: CreateTopicsRequest,
    DeleteAcls: DeleteAclsRequest,
    DeleteGroups: DeleteGroupsRequest,
    DeleteRecords: DeleteRecordsRequest,
    DeleteTopics: DeleteTopicsRequest,
    DescribeAcls: DescribeAclsRequest,
    DescribeClientQuotas: DescribeClientQuotasRequest,
    DescribeCluster: DescribeClusterRequest,
    DescribeConfigs: DescribeConfigsRequest,
    DescribeGroups: DescribeGroupsRequest,
    DescribeLogDirs: DescribeLogDirsRequest,
    DescribeProducers: DescribeProducersRequest,
    DescribeTopicPartitions: DescribeTopicPartitionsRequest,
    DescribeTransactions: DescribeTransactionsRequest,
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest,
    ElectLeaders: ElectLeadersRequest,
    EndTxn: EndTxnRequest,
    FindCoordinator: FindCoordinatorRequest,
    Heartbeat: HeartbeatRequest,
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest,
    InitProducerId: InitProducerIdRequest,
    JoinGroup: JoinGroupRequest,
    LeaveGroup: LeaveGroupRequest,
    ListConfigResources: ListConfigResourcesRequest,
    ListGroups: ListGroupsRequest,
    ListOffsets: ListOffsetsRequest,
    ListPartitionReassignments: ListPartitionReassignmentsRequest,
    ListTransactions: ListTransactionsRequest,
    Metadata: MetadataRequest,
    OffsetCommit: OffsetCommitRequest,
    OffsetDelete: OffsetDeleteRequest,
    OffsetFetch: OffsetFetchRequest,
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest,
    SaslAuthenticate: SaslAuthenticateRequest,
    SaslHandshake: SaslHandshakeRequest,
    SyncGroup: SyncGroupRequest,
    TxnOffsetCommit: TxnOffsetCommitRequest,
    WriteTxnMarkers: WriteTxnMarkersRequest,
}

/// Decodes a request. An ordinary Produce is under way when this returns; any other starts when it is awaited.
/// An error is the reason for closing the connection.
pub(crate) fn dispatch(
    mut frame: Bytes,
    node: &Arc<Node>,
    session: &Arc<Session>,
) -> Result<Started, String> {
    let start = RequestStart::peek(&frame).map_err(|error| error.to_string())?;
    let RequestStart { api, version, correlation_id } = start;
    let client_id = start.take_header(&mut frame);
    let client = client_id.as_ref().cloned().unwrap_or_default();
    let refusal = |cause: &dyn std::fmt::Display| {
        format!("{api:?} v{version} from client {:?}: {cause}", client.as_str())
    };
    if !served().iter().any(|(key, versions)| *key == api && versions.contains(&version)) {
        let cause = refusal(&"this version is not served");
        if api != ApiKey::ApiVersions {
            return Err(cause);
        }
        tracing::info!("{cause}");
        let refusal = encoded(frame::encode_response(&version_refusal(), 0, correlation_id));
        return Ok(Started::from(Box::pin(std::future::ready(refusal)) as Answer));
    }
    let user = session.admit(api, node).map_err(|cause| refusal(&cause))?;
    let call = |client_id| Call { node: node.clone(), version, client_id, session: session.clone(), user };
    client_id.and_then(|client_id| route(start, frame, call(client_id))).map_err(|error| refusal(&error))
}

fn answer<R: Api>(request: R, call: Call, correlation_id: i32) -> Answer {
    Box::pin(async move {
        if R::SYNCS {
            let _ = call.node.sync_within(SYNC_WAIT_MS).await;
        }
        encoded(frame::encode_response(&request.serve(&call).await, call.version, correlation_id))
    })
}

fn encoded(frame: Result<Bytes, FrameError>) -> Result<Vec<Bytes>, String> {
    frame.map(|frame| vec![frame]).map_err(|error| error.to_string())
}

/// Tells a client that is newer than this node which versions of ApiVersions to try.
fn version_refusal() -> ApiVersionsResponse {
    let own = ApiVersion::default()
        .with_api_key(ApiKey::ApiVersions as i16)
        .with_min_version(*ApiVersionsRequest::SERVED.start())
        .with_max_version(*ApiVersionsRequest::SERVED.end());
    ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(vec![own])
}

/// A request's `current_leader_epoch`, which is -1 from a client that does not track it.
fn believed_epoch(number: i32) -> Option<LeaderEpoch> {
    (number != -1).then_some(LeaderEpoch(number))
}
