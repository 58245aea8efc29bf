//! DescribeCluster, versions 0 to 2. As on a Kafka broker's port, controllers cannot be asked for.

use std::ops::RangeInclusive;

use logmill_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use logmill_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::topology::{brokers, controller};
use super::{Api, Call};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

impl Api for DescribeClusterRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DescribeClusterResponse {
        let node = &*call.node;
        let mut response = DescribeClusterResponse::default();
        if self.endpoint_type != BROKERS {
            let code = match self.endpoint_type {
                CONTROLLERS => ErrorCode::MismatchedEndpointType,
                _ => ErrorCode::UnsupportedEndpointType,
            };
            return response
                .with_error_code(code.code())
                .with_error_message(Some("this is a broker's port".into()));
        }
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations = call.cluster_operations();
        }
        let cluster = node.catalog.cluster();
        let listed = if self.include_fenced_brokers {
            cluster.present().collect()
        } else {
            brokers(&cluster, u64::MAX)
        };
        let brokers = listed.into_iter().filter_map(|member| Some((member, call.address_of(member)?))).map(
            |(member, (host, port))| {
                DescribeClusterBroker::default()
                    .with_broker_id(BrokerId(member.node_id.0))
                    .with_host(host)
                    .with_port(port)
                    .with_rack(member.rack.as_deref().map(wire_text))
                    .with_is_fenced(!cluster.is_up(member.id))
            },
        );
        response
            .with_cluster_id(node.catalog.cluster_id().into())
            .with_controller_id(controller(node, &cluster))
            .with_brokers(brokers.collect())
    }
}
