//! AlterClientQuotas, versions 0 and 1.
//!
//! Departure: only the rates of bytes can be limited, and not by address.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use logmill_protocol::messages::alter_client_quotas_request::EntryData;
use logmill_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, alter_client_quotas_response as answer,
};

use super::admin::{invalid_request, verdict};
use super::{Api, Call};
use crate::controller::Refusal;
use crate::security::quota::{Entity, Rate, Who};
use crate::security::{Operation, stored};

pub(super) const USER: &str = "user";
pub(super) const CLIENT_ID: &str = "client-id";
const NAME_BYTES_MAX: usize = 1 << 10;

impl Api for AlterClientQuotasRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> AlterClientQuotasResponse {
        let mut response = AlterClientQuotasResponse::default();
        for entry in self.entries {
            let (code, message) = verdict(&alter(call, &entry, self.validate_only).await);
            let entity = entry.entity.into_iter().map(|part| {
                answer::EntityData::default()
                    .with_entity_type(part.entity_type)
                    .with_entity_name(part.entity_name)
            });
            let result = answer::EntryData::default().with_entity(entity.collect());
            response.entries.push(result.with_error_code(code).with_error_message(message));
        }
        response
    }
}

async fn alter(call: &Call, entry: &EntryData, validate_only: bool) -> Result<(), Refusal> {
    call.check_cluster(Operation::AlterConfigs)?;
    let (entity, mut changes) = (entity(entry)?, BTreeMap::new());
    for change in &entry.ops {
        let rate = Rate::ALL.into_iter().find(|rate| *rate.key() == *change.key).ok_or_else(|| {
            let (key, known) = (&change.key[..change.key.floor_char_boundary(100)], Rate::ALL.map(Rate::key));
            invalid_request(format!("the quota {key:?} is not supported; there are {}", known.join(" and ")))
        })?;
        let is_rate = change.value >= 1.0 && change.value.fract() == 0.0;
        if !(change.remove || is_rate) {
            return Err(invalid_request(format!("{} must be a whole number from 1", rate.key())));
        }
        if changes.insert(rate, (!change.remove).then_some(change.value)).is_some() {
            return Err(invalid_request(format!("the request changes {} twice", rate.key())));
        }
    }
    for (rate, value) in changes.into_iter().filter(|_| !validate_only) {
        stored::put_quota(&call.node, (entity.clone(), rate), value).await?;
    }
    Ok(())
}

fn entity(entry: &EntryData) -> Result<Entity, Refusal> {
    let unfit = || invalid_request("quotas are for a user, a client-id or both");
    let mut entity = Entity::default();
    for part in &entry.entity {
        let who = match part.entity_name.as_deref() {
            None => Who::Default,
            Some(name) if (1..=NAME_BYTES_MAX).contains(&name.len()) => Who::Named(name.to_owned()),
            Some(_) => return Err(invalid_request(format!("a name has 1 to {NAME_BYTES_MAX} bytes"))),
        };
        match (&*part.entity_type, &mut entity) {
            (USER, Entity { user: free @ None, .. }) | (CLIENT_ID, Entity { client_id: free @ None, .. }) => {
                *free = Some(who)
            }
            _ => return Err(unfit()),
        }
    }
    if entry.entity.is_empty() { Err(unfit()) } else { Ok(entity) }
}
