//! IncrementalAlterConfigs, versions 0 and 1: changes some of a resource's overrides.
//!
//! Departure: of a node's settings only the defaults for topics and the rates of moves can be altered, and
//! unknown names are refused.

use std::ops::RangeInclusive;

use logmill_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use logmill_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use logmill_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::admin::{invalid_request, verdict};
use super::config_resource::{Alteration, Manner, alter_all, required};
use super::{Api, Call};
use crate::controller::Refusal;
use crate::settings::topic::Edit;

impl Api for IncrementalAlterConfigsRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> IncrementalAlterConfigsResponse {
        let alterations = Vec::from_iter(self.resources.iter().map(|resource| Alteration {
            kind: resource.resource_type,
            name: resource.resource_name.clone(),
            edits: resource.configs.iter().map(|config| (config.name.clone(), edit(config))).collect(),
        }));
        let manner = Manner { from_scratch: false, validate_only: self.validate_only };
        let outcomes = alter_all(call, alterations, manner).await;
        let responses = self.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
            let (code, message) = verdict(&outcome);
            AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name)
                .with_error_code(code)
                .with_error_message(message)
        });
        IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
    }
}

fn edit(config: &AlterableConfig) -> Result<Edit, Refusal> {
    let value = required(config.value.as_ref());
    match config.config_operation {
        0 => value.map(Edit::Set),
        1 => Ok(Edit::Delete),
        2 => value.map(Edit::Append),
        3 => value.map(Edit::Subtract),
        other => Err(invalid_request(format!("there is no operation {other} on settings"))),
    }
}
