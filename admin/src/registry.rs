//! The schema registry, under the routes and with the JSON of Confluent's.

use std::collections::BTreeMap;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRef, Path, Query, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use logmill_broker::Client;
use logmill_broker::security::{Operation, User};
use logmill_processor::Processor;
use logmill_processor::registry::{Kind, Level, Reference, Refusal, Registered, Registry, Schema, guard_of};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Node;
use crate::access::Right;
use crate::refusal::Reply;
use crate::routes::{Route, route};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const DENIED: u32 = 40301;
const NO_SUCH_SCHEMA: u32 = 40403;
const BAD_SCHEMA: u32 = 42201;
const BAD_VERSION: u32 = 42202;
const BAD_LEVEL: u32 = 42203;

type Answer = Result<Value, Refusal>;

pub(crate) fn routes() -> [Route; 21] {
    use Operation::{AlterConfigs, Delete, Describe, Write};
    use Right::{Cluster, Login, Subject};
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    const PUT: Method = Method::PUT;
    const DELETE: Method = Method::DELETE;
    [
        row(GET, "/subjects", Login, subjects),
        row(POST, "/subjects/{subject}", Subject(Describe), find),
        row(DELETE, "/subjects/{subject}", Subject(Delete), delete_subject),
        row(GET, "/subjects/{subject}/versions", Subject(Describe), versions),
        row(POST, "/subjects/{subject}/versions", Subject(Write), register),
        row(GET, "/subjects/{subject}/versions/{version}", Subject(Describe), version),
        row(DELETE, "/subjects/{subject}/versions/{version}", Subject(Delete), delete_version),
        row(GET, "/subjects/{subject}/versions/{version}/schema", Subject(Describe), |it, call| {
            version(it, call).map(bare)
        }),
        row(GET, "/schemas/types", Login, |_, _| Ok(json!([Kind::Avro, Kind::Protobuf]))),
        row(GET, "/schemas/ids/{id}", Login, schema),
        row(GET, "/schemas/ids/{id}/schema", Login, |it, call| schema(it, call).map(bare)),
        row(GET, "/schemas/ids/{id}/subjects", Login, |it, call| uses(it, call, |each| json!(each.subject))),
        row(GET, "/schemas/ids/{id}/versions", Login, |it, call| {
            uses(it, call, |each| json!({"subject": each.subject, "version": each.version}))
        }),
        row(POST, "/compatibility/subjects/{subject}/versions", Subject(Describe), compatibility),
        row(POST, "/compatibility/subjects/{subject}/versions/{version}", Subject(Describe), compatibility),
        row(GET, "/config", Login, level),
        row(PUT, "/config", Cluster(AlterConfigs), set_level),
        row(DELETE, "/config", Cluster(AlterConfigs), unset_level),
        row(GET, "/config/{subject}", Subject(Describe), level),
        row(PUT, "/config/{subject}", Subject(AlterConfigs), set_level),
        row(DELETE, "/config/{subject}", Subject(AlterConfigs), unset_level),
    ]
}

fn row(method: Method, path: &'static str, right: Right, serve: fn(&Registry, &Call) -> Answer) -> Route {
    let handler = async move |State(node): State<Node>,
                              Extension(user),
                              Path(path),
                              Query(query),
                              body: Result<Bytes, BytesRejection>| {
        let body = match body {
            Ok(body) => body,
            Err(rejection) => return respond(Err(refusal(rejection.status().as_u16().into(), rejection))),
        };
        let (processor, call) =
            (Processor::from_ref(&node), Call { client: node.client, user, path, query, body });
        let work = move || call.check_query().and_then(|()| serve(processor.registry(), &call));
        respond(tokio::task::spawn_blocking(work).await.unwrap_or_else(|fault| Err(refusal(500, fault))))
    };
    let mut route = route(method, path, right, handler);
    route.terms.is_registry = true;
    route
}

/// A refusal from outside the registry, in its form.
pub(crate) fn refuse(reply: &Reply) -> Response {
    respond(Err(refusal(100 * u32::from(reply.status().as_u16()) + 1, reply.message())))
}

fn respond(answer: Answer) -> Response {
    let (status, body) = match answer {
        Ok(Value::String(text)) => (200, text),
        Ok(value) => (200, value.to_string()),
        // A code of five digits starts with its status.
        Err(refusal) => (
            if refusal.error_code > 999 { refusal.error_code / 100 } else { refusal.error_code },
            json!(refusal).to_string(),
        ),
    };
    let status = StatusCode::from_u16(status as u16).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, [(header::CONTENT_TYPE, CONTENT_TYPE)], body).into_response()
}

fn refusal(error_code: u32, message: impl ToString) -> Refusal {
    Refusal { error_code, message: message.to_string() }
}

/// Fields that are not supported may be there, if they are null.
fn refuse_fields(others: &BTreeMap<String, Value>, error_code: u32) -> Result<(), Refusal> {
    match others.iter().find(|(_, value)| !value.is_null()) {
        Some((name, _)) => Err(refusal(error_code, format!("the field `{name}` is not supported"))),
        None => Ok(()),
    }
}

struct Call {
    client: Client,
    user: User,
    path: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    body: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Submitted {
    schema: String,
    schema_type: Option<Kind>,
    references: Option<Vec<Reference>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl Call {
    /// Others of Confluent's parameters pass only with a value that asks for nothing.
    fn check_query(&self) -> Result<(), Refusal> {
        // `subject` narrows a search by id, and here an id has one meaning in all subjects.
        let is_known = |(name, value): &(&String, &String)| match name.as_str() {
            "deleted" | "permanent" | "normalize" | "verbose" | "defaultToGlobal" | "subject" => true,
            "format" => ["", "serialized"].contains(&value.as_str()),
            _ => {
                value.is_empty()
                    || value.eq_ignore_ascii_case("false")
                    || ["offset=0", "limit=-1"].contains(&&*format!("{name}={value}"))
            }
        };
        match self.query.iter().find(|each| !is_known(each)) {
            Some((name, value)) => {
                Err(refusal(400, format!("the parameter {name}={value} is not supported")))
            }
            None => Ok(()),
        }
    }

    fn flag(&self, name: &str) -> bool {
        self.query.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn subject(&self) -> &str {
        &self.path["subject"]
    }

    /// The subject whose level is meant, or `None` for that of the whole registry.
    fn scope(&self) -> Option<&str> {
        self.path.get("subject").map(String::as_str)
    }

    /// `None` for the latest.
    fn version(&self) -> Result<Option<u32>, Refusal> {
        match self.path["version"].as_str() {
            "latest" | "-1" => Ok(None),
            text => match text.parse() {
                Ok(number @ 1..) => Ok(Some(number)),
                _ => Err(refusal(
                    BAD_VERSION,
                    format!("{text:?} is no version; give a number from 1, or `latest`"),
                )),
            },
        }
    }

    fn may_see(&self, subject: &str) -> bool {
        self.client.may(&self.user, Operation::Describe, guard_of(subject))
    }

    /// Of a schema that some subject has which the user may describe. Records may outlast all of their schema's
    /// subjects, and then any user may read it.
    fn id(&self, registry: &Registry) -> Result<u32, Refusal> {
        let id = self.path["id"].parse().map_err(|_| refusal(NO_SUCH_SCHEMA, "a schema's id is a number"))?;
        let subjects =
            if self.client.settings().enforces_acls() { registry.subjects_of(id)? } else { Vec::new() };
        match subjects.is_empty() || subjects.iter().any(|subject| self.may_see(subject)) {
            true => Ok(id),
            false => {
                Err(refusal(DENIED, format!("{} may describe no subject that has this schema", self.user)))
            }
        }
    }

    fn body<T: DeserializeOwned>(&self, error_code: u32) -> Result<T, Refusal> {
        serde_json::from_slice(&self.body).map_err(|error| refusal(error_code, error))
    }

    fn schema(&self) -> Result<Schema, Refusal> {
        let Submitted { mut schema, schema_type, references, others } = self.body(BAD_SCHEMA)?;
        refuse_fields(&others, BAD_SCHEMA)?;
        let (kind, mut references) = (schema_type.unwrap_or(Kind::Avro), references.unwrap_or_default());
        for reference in &references {
            let allowed = self.client.check(&self.user, Operation::Describe, guard_of(&reference.subject));
            allowed.map_err(|denied| refusal(DENIED, denied))?;
        }
        if self.flag("normalize") {
            references.sort_by(|one, other| one.name.cmp(&other.name));
            if let (Kind::Avro, Ok(mut json)) = (kind, serde_json::from_str::<Value>(&schema)) {
                json.sort_all_objects();
                schema = json.to_string();
            }
        }
        Ok(Schema { kind, schema, references })
    }

    fn formatted(&self, registry: &Registry, schema: Schema) -> Result<Schema, Refusal> {
        if self.query.get("format").is_some_and(|format| format == "serialized") {
            registry.serialized(schema)
        } else {
            Ok(schema)
        }
    }

    fn shown(&self, registry: &Registry, found: Registered) -> Answer {
        Ok(json!(Registered { schema: self.formatted(registry, found.schema)?, ..found }))
    }
}

fn bare(mut described: Value) -> Value {
    described["schema"].take()
}

fn subjects(registry: &Registry, call: &Call) -> Answer {
    Ok(registry.subjects(call.flag("deleted"))?.into_iter().filter(|subject| call.may_see(subject)).collect())
}

fn versions(registry: &Registry, call: &Call) -> Answer {
    Ok(registry.versions(call.subject(), call.flag("deleted"))?.iter().map(|each| each.version).collect())
}

fn version(registry: &Registry, call: &Call) -> Answer {
    call.shown(registry, registry.version(call.subject(), call.version()?, call.flag("deleted"))?)
}

fn find(registry: &Registry, call: &Call) -> Answer {
    call.shown(registry, registry.find(call.subject(), call.schema()?, call.flag("deleted"))?)
}

fn register(registry: &Registry, call: &Call) -> Answer {
    call.shown(registry, registry.register(call.subject(), call.schema()?)?)
}

fn delete_subject(registry: &Registry, call: &Call) -> Answer {
    Ok(json!(registry.delete(call.subject(), None, call.flag("permanent"))?))
}

fn delete_version(registry: &Registry, call: &Call) -> Answer {
    Ok(json!(registry.delete(call.subject(), Some(call.version()?), call.flag("permanent"))?.first()))
}

fn schema(registry: &Registry, call: &Call) -> Answer {
    Ok(json!(call.formatted(registry, registry.schema(call.id(registry)?)?)?))
}

fn uses(registry: &Registry, call: &Call, show: fn(&Registered) -> Value) -> Answer {
    Ok(registry
        .uses(call.id(registry)?)?
        .iter()
        .filter(|each| call.may_see(&each.subject))
        .map(show)
        .collect())
}

fn compatibility(registry: &Registry, call: &Call) -> Answer {
    let only = call.path.contains_key("version").then(|| call.version()).transpose()?;
    let messages = registry.conflicts(call.subject(), call.schema()?, only)?;
    Ok(json!({"is_compatible": messages.is_empty(), "messages": messages}))
}

fn level(registry: &Registry, call: &Call) -> Answer {
    let level = registry.level(call.scope(), call.flag("defaultToGlobal"))?;
    Ok(json!({"compatibilityLevel": level}))
}

fn set_level(registry: &Registry, call: &Call) -> Answer {
    let mut fields: BTreeMap<String, Value> = call.body(BAD_LEVEL)?;
    let name = fields.remove("compatibility").unwrap_or_default();
    refuse_fields(&fields, BAD_LEVEL)?;
    let level: Level = serde_json::from_value(name.as_str().unwrap_or_default().to_uppercase().into())
        .map_err(|error| refusal(BAD_LEVEL, error))?;
    registry.set_level(call.scope(), Some(level))?;
    Ok(json!({"compatibility": level}))
}

fn unset_level(registry: &Registry, call: &Call) -> Answer {
    let before = level(registry, call)?;
    registry.set_level(call.scope(), None).map(|()| before)
}
