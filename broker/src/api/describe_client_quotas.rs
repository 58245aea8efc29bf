//! DescribeClientQuotas, versions 0 and 1.

use std::ops::RangeInclusive;

use logmill_protocol::messages::describe_client_quotas_request::ComponentData;
use logmill_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use logmill_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::admin::{invalid_request, verdict};
use super::alter_client_quotas::{CLIENT_ID, USER};
use super::{Api, Call};
use crate::controller::Refusal;
use crate::security::Operation;
use crate::security::quota::{Entity, Who};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

impl Api for DescribeClientQuotasRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const BYTES_MAX: usize = 128 << 10;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DescribeClientQuotasResponse {
        let found = describe(&self, call);
        let (code, message) = verdict(&found);
        DescribeClientQuotasResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_entries(found.ok())
    }
}

fn parts(entity: &Entity) -> impl Iterator<Item = (&'static str, &Who)> {
    [(USER, &entity.user), (CLIENT_ID, &entity.client_id)]
        .into_iter()
        .filter_map(|(kind, who)| Some((kind, who.as_ref()?)))
}

fn describe(request: &DescribeClientQuotasRequest, call: &Call) -> Result<Vec<EntryData>, Refusal> {
    call.check_cluster(Operation::DescribeConfigs)?;
    let wanted = &request.components;
    for (place, each) in wanted.iter().enumerate() {
        if ![USER, CLIENT_ID, "ip"].contains(&&*each.entity_type) {
            return Err(Refusal::new(
                ErrorCode::UnsupportedVersion,
                "quotas are for a user, a client-id or both",
            ));
        }
        let is_repeated = wanted[..place].iter().any(|earlier| earlier.entity_type == each.entity_type);
        if is_repeated
            || !(EXACT..=ANY).contains(&each.match_type)
            || each._match.is_some() != (each.match_type == EXACT)
        {
            return Err(invalid_request("give each entity type once, and a name only for an exact match"));
        }
    }
    let fits = |each: &ComponentData, (kind, who): (&str, &Who)| {
        *each.entity_type == *kind
            && match (each.match_type, who) {
                (ANY, _) | (DEFAULT, Who::Default) => true,
                (_, Who::Named(name)) => each._match.as_deref() == Some(name),
                _ => false,
            }
    };
    let matches = |entity: &Entity| {
        wanted.iter().all(|each| parts(entity).any(|part| fits(each, part)))
            && (!request.strict || parts(entity).count() == wanted.len())
    };
    let access = call.node.catalog.access();
    let found = Vec::from_iter(access.quotas.iter().filter(|((entity, _), _)| matches(entity)));
    let entries = found.chunk_by(|(a, _), (b, _)| a.0 == b.0).map(|quotas| {
        let entity = parts(&quotas[0].0.0).map(|(kind, who)| {
            let name = if let Who::Named(name) = who { Some(wire_text(name)) } else { None };
            EntityData::default().with_entity_type(kind.into()).with_entity_name(name)
        });
        let values = quotas
            .iter()
            .map(|((_, rate), value)| ValueData::default().with_key(rate.key().into()).with_value(**value));
        EntryData::default().with_entity(entity.collect()).with_values(values.collect())
    });
    Ok(entries.collect())
}
