//! ListConfigResources, versions 0 and 1: what has settings to describe.
//!
//! Version 0 asks only for client metrics, of which there are none.
//! A group is listed if it has settings of its own.

use std::ops::RangeInclusive;

use logmill_protocol::messages::list_config_resources_response::ConfigResource;
use logmill_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::config_resource::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use super::{Api, Call};
use crate::security::Operation;
use crate::settings::Scope;

impl Api for ListConfigResourcesRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> ListConfigResourcesResponse {
        if let Err(denied) = call.check_cluster(Operation::DescribeConfigs) {
            return ListConfigResourcesResponse::default().with_error_code(ErrorCode::from(denied).code());
        }
        let mut response = ListConfigResourcesResponse::default();
        let kinds = &self.resource_types;
        if !kinds.iter().all(|kind| [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP].contains(kind)) {
            return response.with_error_code(ErrorCode::UnsupportedVersion.code());
        }
        let wanted = |kind| call.version >= 1 && (kinds.is_empty() || kinds.contains(&kind));
        let resource = |kind, name: &str| {
            ConfigResource::default().with_resource_type(kind).with_resource_name(wire_text(name))
        };
        if wanted(BROKER) {
            let cluster = call.node.catalog.cluster();
            response
                .config_resources
                .extend(cluster.present().map(|each| resource(BROKER, &each.node_id.to_string())));
        }
        if wanted(TOPIC) {
            response
                .config_resources
                .extend(call.node.catalog.topics().iter().map(|t| resource(TOPIC, &t.name)));
        }
        for scope in call.node.catalog.scopes().into_iter().filter(|_| wanted(GROUP)) {
            if let Scope::Group(name) = scope {
                response.config_resources.push(resource(GROUP, &name));
            }
        }
        response
    }
}
