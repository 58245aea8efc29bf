//! Reads and changes a topic's settings.

use anyhow::{Context, Result};
use logmill_protocol::messages::describe_configs_request::DescribeConfigsResource;
use logmill_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use logmill_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use logmill_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use logmill_protocol::{ErrorCode, wire_text};

use crate::kafka::{Client, check, code_of, only};
use crate::output::{Table, row};

const RESOURCE_TOPIC: i8 = 2;
const MESSAGE_BYTES_DEFAULT: usize = 1 << 20;
const SOURCE_TOPIC: i8 = 1;
const SOURCE_DEFAULT: i8 = 5;
const OPERATION_SET: i8 = 0;
const OPERATION_DELETE: i8 = 1;

pub(super) fn table(client: &mut Client, topic: &str) -> Result<Table> {
    let mut settings = describe(client, topic)?;
    settings.sort_by(|a, b| a.name.cmp(&b.name));
    let rows = settings.iter().map(|setting| {
        let source = match setting.config_source {
            SOURCE_TOPIC => "topic",
            SOURCE_DEFAULT => "default",
            _ => "cluster",
        };
        row![setting.name.as_str(), setting.value.as_deref(), source]
    });
    Ok(Table::new(&["setting", "value", "source"], rows))
}

pub(super) fn message_bytes_max(client: &mut Client, topic: &str) -> Result<usize> {
    let is_denied = |cause: &anyhow::Error| code_of(cause) == Some(ErrorCode::TopicAuthorizationFailed);
    let settings = match describe(client, topic) {
        // The right to write does not include reading the settings.
        Err(cause) if is_denied(&cause) => return Ok(MESSAGE_BYTES_DEFAULT),
        described => described?,
    };
    let setting = settings.into_iter().find(|each| each.name.as_str() == "max.message.bytes");
    setting.and_then(|found| found.value?.parse().ok()).context("the broker gives no max.message.bytes")
}

pub(super) fn alter(
    client: &mut Client,
    topic: &str,
    set: &[(String, String)],
    delete: &[String],
) -> Result<()> {
    let change = |key: &str, operation, value: Option<&str>| {
        AlterableConfig::default()
            .with_name(wire_text(key))
            .with_config_operation(operation)
            .with_value(value.map(wire_text))
    };
    let sets = set.iter().map(|(key, value)| change(key, OPERATION_SET, Some(value)));
    let changes: Vec<_> = sets.chain(delete.iter().map(|key| change(key, OPERATION_DELETE, None))).collect();
    if changes.is_empty() {
        return Ok(());
    }
    let resource = AlterConfigsResource::default()
        .with_resource_type(RESOURCE_TOPIC)
        .with_resource_name(wire_text(topic))
        .with_configs(changes);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    client.ask_controller(|controller| {
        let result = only(controller.call(&request)?.responses)?;
        Ok(check(result.error_code, result.error_message.as_ref())?)
    })
}

fn describe(client: &mut Client, topic: &str) -> Result<Vec<DescribeConfigsResourceResult>> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(RESOURCE_TOPIC)
        .with_resource_name(wire_text(topic))
        .with_configuration_keys(None);
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    client.ask_any(|broker| {
        let result = only(broker.call(&request)?.results)?;
        check(result.error_code, result.error_message.as_ref())?;
        Ok(result.configs)
    })
}
