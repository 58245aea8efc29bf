//! DescribeConfigs, versions 1 to 4.
//!
//! Departures: a node lists only the settings that Logmill has, and a group only the two of
//! the consumer protocol. Loggers and client metrics are refused.

use std::ops::RangeInclusive;

use logmill_protocol::messages::describe_configs_request::DescribeConfigsResource;
use logmill_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult, DescribeConfigsSynonym,
};
use logmill_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::admin::{invalid_request, verdict};
use super::config_resource::{self, TOPIC};
use super::{Api, Call};
use crate::controller::{Refusal, rules};
use crate::node::Node;
use crate::security::Operation;
use crate::settings::{Described, MOVE_RATES, Scope, Settings, Source, Values, scope, topic};

/// Settings that one request may look at, which is enough for 25,000 topics. Later resources are refused.
const ENTRIES_MAX: usize = 1_000_000;

const ADVERTISED: &str = "advertised.listeners";

/// Kafka's numbers for the types of settings.
const BOOLEAN: i8 = 1;
const STRING: i8 = 2;
const INT: i8 = 3;
const LONG: i8 = 5;
const DOUBLE: i8 = 6;
const LIST: i8 = 7;

impl Api for DescribeConfigsRequest {
    const SERVED: RangeInclusive<i16> = 1..=4;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DescribeConfigsResponse {
        let (mut entry_count, settings) = (0, call.node.catalog.settings(&call.node.settings));
        let results = self.resources.iter().map(|resource| {
            let outcome = match entry_count {
                ..ENTRIES_MAX => entries(call, &settings, &self, resource),
                _ => Err(invalid_request(format!("one request describes at most {ENTRIES_MAX} settings"))),
            };
            let (code, message) = verdict(&outcome);
            let mut entries = outcome.unwrap_or_default();
            entry_count += entries.len();
            if let Some(keys) = resource.configuration_keys.as_ref().filter(|keys| !keys.is_empty()) {
                entries.retain(|entry| keys.contains(&entry.name));
            }
            DescribeConfigsResult::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
                .with_configs(entries)
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }
}

fn entries(
    call: &Call,
    settings: &Settings,
    request: &DescribeConfigsRequest,
    resource: &DescribeConfigsResource,
) -> Result<Vec<Entry>, Refusal> {
    let (node, name) = (&*call.node, resource.resource_name.as_str());
    call.check(Operation::DescribeConfigs, config_resource::guarded_by(resource.resource_type, name))?;
    let listed = |setting| entry(setting, request);
    if resource.resource_type == TOPIC {
        rules::check_name(name)?;
        let topic = rules::existing(&node.catalog, name)?;
        return Ok(topic::describe(&topic.overrides, settings).map(listed).collect());
    }
    let named = config_resource::scope(node, resource.resource_type, name)?;
    let overrides = node.catalog.overrides(&named);
    Ok(match named {
        Scope::Cluster => scope::describe_cluster(&overrides).map(listed).collect(),
        Scope::Group(_) => scope::describe_group(&overrides, settings).map(listed).collect(),
        Scope::Node(id) if id != node.id => {
            return Err(invalid_request(format!("this is node {}; ask node {id} for its settings", node.id)));
        }
        Scope::Node(_) => {
            let entries =
                settings.describe().filter(|setting| setting.definition.name != ADVERTISED).map(|setting| {
                    let name = setting.definition.name;
                    listed(setting).with_read_only(
                        topic::strongest_alternative(name) != Some(name) && !MOVE_RATES.contains(&name),
                    )
                });
            entries.chain(identity(node)).collect()
        }
    })
}

fn entry(setting: Described, request: &DescribeConfigsRequest) -> Entry {
    let Described { definition, value, source, synonyms } = setting;
    let synonyms = synonyms.into_iter().filter(|_| request.include_synonyms).map(|synonym| {
        DescribeConfigsSynonym::default()
            .with_name(synonym.name.into())
            .with_value(Some(synonym.value.into()))
            .with_source(synonym.source as i8)
    });
    Entry::default()
        .with_name(definition.name.into())
        .with_value(value.map(Into::into))
        .with_config_source(source as i8)
        .with_synonyms(synonyms.collect())
        .with_documentation(request.include_documentation.then(|| definition.doc.into()))
        .with_config_type(match definition.values {
            Values::Boolean | Values::Off(_) => BOOLEAN,
            Values::OneOf(_) | Values::Path | Values::Text | Values::Principals | Values::Form(_) => STRING,
            Values::Int(..) => INT,
            Values::Long(..) => LONG,
            Values::Ratio => DOUBLE,
            Values::AnyOf(_) | Values::Replicas => LIST,
        })
}

/// Settings in Kafka that flags of `logmill start` may give here.
fn identity(node: &Node) -> [Entry; 3] {
    let advertised = node.listeners.iter().map(|listener| {
        let (host, port) = listener.advertised();
        format!("{}://{}", listener.name, crate::net::address(&host, port))
    });
    [
        ("node.id", INT, node.id.to_string()),
        ("broker.id", INT, node.id.to_string()),
        (ADVERTISED, LIST, Vec::from_iter(advertised).join(",")),
    ]
    .map(|(name, kind, value)| {
        Entry::default()
            .with_name(name.into())
            .with_value(Some(value.into()))
            .with_read_only(true)
            .with_config_source(Source::StartUp as i8)
            .with_config_type(kind)
            .with_documentation(None)
    })
}
