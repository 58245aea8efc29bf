//! DeleteTopics, versions 1 to 6.
//!
//! Departure: the internal topics cannot be deleted.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::ids::TopicId;
use logmill_protocol::messages::delete_topics_request::DeleteTopicState;
use logmill_protocol::messages::delete_topics_response::DeletableTopicResult;
use logmill_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::admin::{invalid_request, once_each, verdict};
use super::{Api, Call};
use crate::catalog::Topic;
use crate::controller::{Command, Refusal, rules};
use crate::security::{Operation, Resource};

const FIRST_WITH_DELETION_DISABLED: i16 = 3;

impl Api for DeleteTopicsRequest {
    const SERVED: RangeInclusive<i16> = 1..=6;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DeleteTopicsResponse {
        let named =
            self.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
        let asked = once_each(named.chain(self.topics).collect(), |each| (each.name.clone(), each.topic_id));
        // All are looked up first, since one topic may be asked for both by name and by id.
        let found = Vec::from_iter(
            asked.into_iter().map(|(each, unique)| (unique.and_then(|()| find(call, &each)), each)),
        );
        let mut seen = BTreeSet::new();
        let ids = found.iter().filter_map(|(topic, _)| Some(topic.as_ref().ok()?.id));
        let twice: BTreeSet<_> = ids.filter(|id| !seen.insert(*id)).collect();

        let mut results = Vec::with_capacity(found.len());
        for (topic, asked) in found {
            let result = DeletableTopicResult::default();
            let (result, outcome) = match topic {
                Ok(topic) => {
                    let outcome = match (twice.contains(&topic.id), &asked.name) {
                        (false, _) => delete(call, &topic).await,
                        (true, Some(_)) => {
                            Err(invalid_request("the request gives this topic's name and its id"))
                        }
                        (true, None) => continue,
                    };
                    (result.with_name(Some(wire_text(&topic.name))).with_topic_id(topic.id.0), outcome)
                }
                Err(refusal) => (result.with_name(asked.name).with_topic_id(asked.topic_id), Err(refusal)),
            };
            let (code, message) = verdict(&outcome);
            results.push(result.with_error_code(code).with_error_message(message));
        }
        DeleteTopicsResponse::default().with_responses(results)
    }
}

fn find(call: &Call, asked: &DeleteTopicState) -> Result<Arc<Topic>, Refusal> {
    let catalog = &call.node.catalog;
    if !call.node.settings.delete_topic_enable {
        let code = match call.version {
            FIRST_WITH_DELETION_DISABLED.. => ErrorCode::TopicDeletionDisabled,
            _ => ErrorCode::InvalidRequest,
        };
        return Err(Refusal::new(code, "delete.topic.enable is false"));
    }
    match (&asked.name, asked.topic_id) {
        (Some(name), id) if id.is_nil() => {
            call.check(Operation::Delete, Resource::topic(name))?;
            rules::existing(catalog, name)
        }
        (None, id) if !id.is_nil() => {
            let unknown =
                || Refusal::new(ErrorCode::UnknownTopicId, format!("there is no topic with the id {id}"));
            let topic = catalog.topic_by_id(TopicId(id)).ok_or_else(unknown)?;
            // The reason would tell the topic's name.
            call.check(Operation::Delete, Resource::topic(&topic.name)).map_err(ErrorCode::from)?;
            Ok(topic)
        }
        _ => Err(invalid_request("give either a topic's name or its id")),
    }
}

async fn delete(call: &Call, topic: &Topic) -> Result<(), Refusal> {
    rules::check_deletion(topic)?;
    call.node.control(Command::DeleteTopic { id: topic.id }).await.map(drop)
}
