//! The plan of a job that is one WebAssembly module between a topic and its outputs.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use chrono_tz::Tz;
use datafusion_common::ScalarValue;
use logmill_wasm::Module;

use super::{
    Changes, Explanation, Format, JobPlan, JsonOptions, Metadata, Node, Operator, OperatorId, Parallelism,
    RawOptions, RecordKey, Sink, Source, Startup, Watermark, explain,
};
use crate::bind::{DEFAULT_IDLE_TIMEOUT, DEFAULT_MAX_AHEAD};
use crate::scalar::{Call, Scalar};
use crate::types::{self, Type};

const TIME: Type = Type::TimestampLtz(3, Tz::UTC);
const TIME_COLUMN: usize = 1;

/// Its input's columns are a record's payload, timestamp, partition and offset. It puts out no rows: it writes the
/// topics of the sinks that follow it, one for each of `outputs`. If it `is_keyed`, a last column has the key.
#[derive(Debug, Clone)]
pub struct Transform {
    pub module: Module,
    pub module_id: String,
    pub input: String,
    pub outputs: Vec<String>,
    /// The module's environment.
    pub variables: Vec<(String, String)>,
    /// The module may use only the state and timers of each record's own key.
    pub is_keyed: bool,
}

impl Transform {
    pub const KEY_COLUMN: usize = 4;

    /// The watermark is the greatest timestamp less `delay`. A module that cannot see it gets none.
    pub fn into_plan(self, startup: Startup, delay: Duration, parallelism: Parallelism) -> JobPlan {
        let ((source, read), empty) = (self.source(startup, delay), Arc::new(Schema::empty()));
        let node = |id: String, inputs: &[usize], schema: &Arc<Schema>, operator| Node {
            id: OperatorId(id),
            inputs: inputs.to_vec(),
            schema: schema.clone(),
            operator,
        };
        let mut nodes = vec![
            node(format!("source:{}", self.input), &[], &read, Operator::Source(source)),
            node("transform".to_owned(), &[0], &empty, Operator::Transform(self.clone())),
        ];
        for topic in self.outputs {
            let format = Format::Json(JsonOptions::default());
            let key = Some(RecordKey { format: format.clone(), schema: empty.clone() });
            let sink = Sink {
                table: topic.clone(),
                topic: topic.clone(),
                external: None,
                format,
                value_schema: empty.clone(),
                key,
                is_upsert: false,
                metadata: Vec::new(),
            };
            nodes.push(node(format!("sink:{topic}"), &[1], &empty, Operator::Sink(sink)));
        }
        let explanation = nodes.iter().map(|node| Explanation {
            operator: node.id.to_string(),
            inputs: node.inputs.iter().map(|&input| nodes[input].id.to_string()).collect(),
            columns: Vec::new(),
            updating: false,
            details: match &node.operator {
                Operator::Sink(sink) => vec![format!("writes topic {}", sink.topic)],
                _ => explain::details(node, &[]).into_iter().take(1).collect(),
            },
        });
        JobPlan {
            explanation: explanation.collect(),
            nodes,
            state_ttl: None,
            is_mini_batch: false,
            parallelism,
            notices: Vec::new(),
        }
    }

    /// With the schema of its rows.
    fn source(&self, startup: Startup, delay: Duration) -> (Source, Arc<Schema>) {
        let mut columns = vec![
            ("payload", Type::Bytes),
            ("timestamp", TIME),
            ("partition", Type::Int),
            ("offset", Type::BigInt),
        ];
        columns.extend(self.is_keyed.then_some(("key", Type::Bytes)));
        let schema = types::schema(columns.iter().map(|(name, ty)| (*name, ty)));
        // A read batch has the key before the metadata.
        let (metadata, key) = schema.fields().split_at(Self::KEY_COLUMN);
        let (read_schema, count) = (Schema::new([key, metadata].concat()), columns.len());
        let read = |scalar: Scalar| scalar.compile(&read_schema, &|column| (column + key.len()) % count);
        let raw = || Format::Raw(RawOptions::default());
        let compile = |scalar: Scalar| scalar.compile(&schema, &|column| column);
        let delay_ms = Scalar::literal(
            Type::BigInt,
            ScalarValue::Int64(Some(delay.as_millis().try_into().unwrap_or(i64::MAX))),
        );
        let proposal = Call::new("DELAYED", [Scalar::column(TIME_COLUMN, TIME), delay_ms])
            .integer(TIME, |row| Ok(Some(row.integer(0).saturating_sub(row.integer(1)))));
        let watermark = Watermark {
            time_column: TIME_COLUMN,
            expression: compile(proposal.expect("it is within the limits")),
            idle_timeout: Some(DEFAULT_IDLE_TIMEOUT),
            idle_advance: false,
            max_ahead: DEFAULT_MAX_AHEAD,
            zone: None,
        };
        let source = Source {
            table: "input".to_owned(),
            topic: self.input.clone(),
            folder: None,
            startup,
            bound: None,
            format: raw(),
            value_schema: Arc::new(Schema::empty()),
            key: self.is_keyed.then(|| RecordKey { format: raw(), schema: Arc::new(Schema::new(key)) }),
            changes: Changes::Upserts,
            metadata: vec![Metadata::Payload, Metadata::Timestamp, Metadata::Partition, Metadata::Offset],
            checks: Vec::new(),
            columns: columns
                .into_iter()
                .enumerate()
                .map(|(index, (_, ty))| read(Scalar::column(index, ty)))
                .collect(),
            watermark: self.module.uses_event_time().then_some(watermark),
            read_schema: Arc::new(read_schema),
        };
        (source, schema)
    }
}
