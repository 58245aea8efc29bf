//! AlterConfigs, versions 0 to 2: replaces all of a resource's overrides.
//!
//! Departure: of a node's settings only the defaults for topics and the rates of moves can be altered, and
//! unknown names are refused.

use std::ops::RangeInclusive;

use logmill_protocol::messages::alter_configs_request::AlterableConfig;
use logmill_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use logmill_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::admin::verdict;
use super::config_resource::{Alteration, Manner, alter_all, required};
use super::{Api, Call};
use crate::settings::topic::Edit;

impl Api for AlterConfigsRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> AlterConfigsResponse {
        let edit =
            |config: &AlterableConfig| (config.name.clone(), required(config.value.as_ref()).map(Edit::Set));
        let alterations = Vec::from_iter(self.resources.iter().map(|resource| Alteration {
            kind: resource.resource_type,
            name: resource.resource_name.clone(),
            edits: resource.configs.iter().map(edit).collect(),
        }));
        let manner = Manner { from_scratch: true, validate_only: self.validate_only };
        let outcomes = alter_all(call, alterations, manner).await;
        let responses = self.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
            let (code, message) = verdict(&outcome);
            AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name)
                .with_error_code(code)
                .with_error_message(message)
        });
        AlterConfigsResponse::default().with_responses(responses.collect())
    }
}
