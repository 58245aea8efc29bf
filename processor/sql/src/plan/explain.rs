//! A plan in words, for `job explain`.

use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::{
    Aggregate, Bound, Changes, Frame, JoinMethod, Key, Node, Operator, Ranking, SortKey, Source, Startup,
};

/// One node of a plan. This is the JSON of the admin API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// The operator's id, as in a job's status.
    pub operator: String,
    pub inputs: Vec<String>,
    /// Each column that it puts out, as a name and a SQL type.
    pub columns: Vec<String>,
    /// Whether it may retract a row.
    pub updating: bool,
    /// What it does, in lines for people.
    pub details: Vec<String>,
}

/// `inputs` are the schemas of the node's inputs.
pub(crate) fn details(node: &Node, inputs: &[&Schema]) -> Vec<String> {
    match &node.operator {
        Operator::Source(source) => reading(source, &node.schema),
        Operator::OneRow(_) => vec!["one row, once in the job's life".to_owned()],
        Operator::Calc(_) if inputs.len() > 1 => vec!["the rows of every input".to_owned()],
        Operator::Calc(calc) => {
            let filter = calc.filter.iter().map(|filter| format!("where {filter}"));
            filter.chain(computed(&calc.projections, &node.schema)).collect()
        }
        Operator::Unnest(unnest) => vec![format!("a row for each element of {}", unnest.array)],
        Operator::Sink(sink) => {
            let mut lines = vec![format!(
                "writes table {} to {}{} as {}",
                sink.table,
                if sink.external.is_none() { "topic " } else { "" },
                sink.topic,
                sink.format.name()
            )];
            lines.extend(
                sink.key.iter().map(|key| format!("key {} as {}", fields(&key.schema), key.format.name())),
            );
            lines
        }
        Operator::WindowAggregate(plan) => {
            vec![
                format!("{} by {}", windows(plan.window.kind), plan.time_signature),
                by(&plan.keys),
                calls(&plan.aggregates),
            ]
        }
        Operator::GroupAggregate(plan) => vec![by(&plan.keys), calls(&plan.aggregates)],
        Operator::Deduplicate(plan) => ranked(1, &plan.ranking),
        Operator::Earliest(ranking) => ranked(1, ranking),
        Operator::TopN(plan) => ranked(plan.limit, &plan.ranking),
        Operator::WindowTopN(plan) => ranked(plan.limit, &plan.ranking),
        Operator::Over(plan) => {
            let frame = match plan.frame {
                Frame::Rows(Some(count)) => format!("over each row and the {count} before it"),
                Frame::Range(Some(ms)) => format!("over the {ms} ms up to each row"),
                Frame::Rows(None) | Frame::Range(None) => "over all rows up to each".to_owned(),
            };
            vec![frame, by(&plan.keys), calls(&plan.aggregates)]
        }
        Operator::Transform(plan) => vec![format!("runs module {}", plan.module_id)],
        Operator::FromFlags => vec!["a deletion becomes a retraction".to_owned()],
        Operator::ToFlags => vec!["a retraction becomes a deletion".to_owned()],
        Operator::Watermarked => vec!["adds the watermark to each row".to_owned()],
        Operator::Stamp(_) => vec!["stamps each row with the node's clock".to_owned()],
        Operator::SessionRows(plan) => vec![format!("holds the rows of open {}", windows(plan.window.kind))],
        Operator::Join(plan) => {
            let keys = |side: usize| {
                listed(plan.inputs[side].keys.iter().map(|key| inputs[side].field(*key).name()))
            };
            let mut lines = vec![format!("{:?} join on {} = {}", plan.kind, keys(0), keys(1))];
            if let JoinMethod::Interval { lower_ms, upper_ms } = plan.method {
                lines.push(format!("the right row is from {lower_ms} to {upper_ms} ms after the left"));
            }
            lines
                .into_iter()
                .chain(plan.condition.iter().map(|condition| format!("where {condition}")))
                .collect()
        }
        Operator::RemoteJoin(plan) => {
            let asked = format!(
                "{:?} join with {} in Postgres by {}",
                plan.join.kind,
                plan.database.table,
                listed(&plan.key_columns)
            );
            [asked]
                .into_iter()
                .chain(plan.join.condition.iter().map(|condition| format!("where {condition}")))
                .collect()
        }
        Operator::Pattern(plan) => {
            let keys = listed(plan.keys.iter().map(|key| inputs[0].field(*key).name()));
            let within = plan.within_ms.map_or(String::new(), |ms| format!(" within {ms} ms"));
            vec![format!("matches of {} variables{within}", plan.variables.len()), format!("by {keys}")]
        }
    }
}

fn listed<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    format!("({})", items.into_iter().map(String::as_str).collect::<Vec<_>>().join(", "))
}

fn by(keys: &[Key]) -> String {
    format!("by {}", listed(keys.iter().map(|key| &key.signature)))
}

fn calls(aggregates: &[Aggregate]) -> String {
    format!("computes {}", listed(aggregates.iter().map(|call| &call.signature)))
}

fn ranked(limit: u64, ranking: &Ranking) -> Vec<String> {
    let direction =
        |sort: &SortKey| format!("{}{}", sort.key.signature, if sort.is_descending { " DESC" } else { "" });
    let arrival = if ranking.prefers_later { "latest first" } else { "earliest first" };
    let order: Vec<_> = ranking.order.iter().map(direction).chain([arrival.to_owned()]).collect();
    let count = if limit == u64::MAX { "all rows".to_owned() } else { format!("the first {limit}") };
    vec![format!("{count} in the order {}", listed(&order)), by(&ranking.keys)]
}

fn reading(source: &Source, output: &Schema) -> Vec<String> {
    let offsets = |offsets: &std::collections::BTreeMap<i32, i64>| format!("the offsets {offsets:?}");
    let from = match &source.startup {
        Startup::Earliest => "its start".to_owned(),
        Startup::Latest => "its end at the deploy".to_owned(),
        Startup::AfterStart(count) => format!("{count} after its start"),
        Startup::BeforeEnd(count) => format!("{count} before its end at the deploy"),
        Startup::GroupOffsets { group, .. } => format!("the offsets of group {group}"),
        Startup::Timestamp(ms) => format!("timestamp {ms}"),
        Startup::Offsets(listed) => offsets(listed),
    };
    let to = source.bound.as_ref().map(|bound| match bound {
        Bound::Latest => "its end at the deploy".to_owned(),
        Bound::GroupOffsets { group } => format!("the offsets of group {group}"),
        Bound::Timestamp(ms) => format!("timestamp {ms}"),
        Bound::Offsets(listed) => offsets(listed),
    });
    let to = to.map_or("without end".to_owned(), |to| format!("to {to}"));
    let format =
        if matches!(source.changes, Changes::Debezium(_)) { "debezium-json" } else { source.format.name() };
    let mut lines = vec![
        format!(
            "reads table {} from {}{}, from {from}, {to}",
            source.table,
            if source.folder.is_none() { "topic " } else { "" },
            source.topic
        ),
        format!("decodes {} as {format}", fields(&source.value_schema)),
    ];
    lines
        .extend(source.key.iter().map(|key| format!("key {} as {}", fields(&key.schema), key.format.name())));
    lines.extend(source.checks.iter().map(|check| format!("dead letter if {}", check.message)));
    lines.extend(computed(&source.columns, output));
    lines.extend(source.watermark.iter().map(|watermark| format!("watermark {}", watermark.expression)));
    lines
}

/// A line for each column that is not a copy of one with its name.
fn computed<'a>(values: &'a [super::Expression], output: &'a Schema) -> impl Iterator<Item = String> + 'a {
    let named = output.fields().iter().zip(values).map(|(field, value)| (field.name(), value.to_string()));
    named.filter(|(name, value)| *name != value).map(|(name, value)| format!("{name} = {value}"))
}

fn fields(schema: &Schema) -> String {
    listed(schema.fields().iter().map(|field| field.name()))
}

fn windows(kind: super::WindowKind) -> String {
    use super::WindowKind::*;
    let length = |ms: i64| format!("{} s", ms as f64 / 1000.0);
    let (text, offset_ms) = match kind {
        Tumble { size_ms, offset_ms } => (format!("windows of {}", length(size_ms)), offset_ms),
        Hop { size_ms, slide_ms, offset_ms } => {
            (format!("windows of {} every {}", length(size_ms), length(slide_ms)), offset_ms)
        }
        Cumulate { size_ms, step_ms, offset_ms } => {
            (format!("windows that grow to {} in steps of {}", length(size_ms), length(step_ms)), offset_ms)
        }
        Session { gap_ms } => (format!("sessions with a gap of {}", length(gap_ms)), 0),
        Global => ("one window for all input".into(), 0),
    };
    if offset_ms == 0 { text } else { format!("{text}, shifted {}", length(offset_ms)) }
}
