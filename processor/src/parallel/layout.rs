//! Which workers run each operator, and where rows must change workers.

use logmill_sql::plan::{
    Aggregate, Format, JobPlan, Join, JoinMethod, Key, Operator, Ranking, Transform, WindowMethod,
};

use crate::Explanation;

/// How an operator's work is divided.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Share {
    /// It keeps nothing by key, so it runs wherever its rows are.
    Anywhere,
    /// By these columns of each input.
    ByKey(Vec<Vec<usize>>),
    /// The first worker does all of it, for this reason.
    Whole(&'static str),
}

#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub(crate) share: Share,
    /// How many exchanges lie before it, on the longest way from a source.
    pub(crate) stage: usize,
    /// Whether its rows come through an exchange.
    pub(crate) is_exchanged: bool,
    /// Whether senders aggregate their rows first.
    pub(crate) is_combined: bool,
    /// For each input, whether the changes of one row may come from several workers, and so in any order.
    pub(crate) nets: Vec<bool>,
}

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    /// By place in the plan.
    pub(crate) steps: Vec<Step>,
}

/// Where an operator's results are.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Lie {
    /// With the workers that read their records.
    AsRead,
    /// With the worker of a key. For each of the key's values, the columns that hold it.
    Keyed(Vec<Vec<usize>>),
    First,
    Scattered,
}

impl Layout {
    pub(crate) fn of(plan: &JobPlan) -> Self {
        let (mut steps, mut lies, mut is_unordered): (Vec<Step>, Vec<Lie>, Vec<bool>) = Default::default();
        for node in &plan.nodes {
            let from = Vec::from_iter(node.inputs.iter().map(|&input| &lies[input]));
            let is_updating = node.inputs.iter().any(|&input| plan.explanation[input].updating);
            let mut nets = Vec::from_iter(node.inputs.iter().map(|&input| is_unordered[input]));
            let share = share_of(&node.operator, &from, is_updating, nets.contains(&true));
            let is_sink = matches!(node.operator, Operator::Sink(_));
            let is_exchanged = match (&share, &from[..]) {
                (Share::Anywhere, _) | (Share::Whole(_), [] | [Lie::First]) => false,
                (Share::ByKey(keys), [Lie::Keyed(held)]) if is_sink => {
                    !held.iter().all(|copies| copies.iter().any(|column| keys[0].contains(column)))
                }
                (Share::ByKey(keys), [Lie::Keyed(held)]) => {
                    held.len() != keys[0].len()
                        || held.iter().zip(&keys[0]).any(|(copies, column)| !copies.contains(column))
                }
                _ => true,
            };
            if is_sink && is_updating && !matches!(from[0], Lie::AsRead | Lie::First) {
                nets[0] = true;
            }
            let stages = Vec::from_iter(node.inputs.iter().map(|&input| steps[input].stage));
            let lie = match (&share, &from[..]) {
                (Share::Whole(_), _) => Lie::First,
                (Share::ByKey(keys), _) => Lie::Keyed(keys[0].iter().map(|&key| vec![key]).collect()),
                (Share::Anywhere, [only]) => (*only).clone(),
                (Share::Anywhere, all) if all.iter().all(|lie| **lie == Lie::AsRead) => Lie::AsRead,
                (Share::Anywhere, _) => Lie::Scattered,
            };
            lies.push(match lie {
                Lie::Keyed(held) => {
                    Lie::Keyed(held.iter().map(|copies| follow(&node.operator, copies)).collect())
                }
                other => other,
            });
            // An update may change the key of a join or a ranking, and its halves then go to two workers.
            is_unordered.push(match (&share, &node.operator) {
                (Share::Anywhere, _) => nets.contains(&true),
                (Share::ByKey(_), Operator::Join(_) | Operator::TopN(_)) => is_updating,
                _ => false,
            });
            let can_combine = match &node.operator {
                Operator::WindowAggregate(window) => window.method() == WindowMethod::Columnar,
                // Otherwise each row must give an update of its own.
                Operator::GroupAggregate(group) => {
                    plan.is_mini_batch && !group.retracts && group.aggregates.iter().all(Aggregate::is_simple)
                }
                _ => false,
            };
            steps.push(Step {
                share,
                stage: stages.into_iter().max().unwrap_or(0) + usize::from(is_exchanged),
                is_exchanged,
                is_combined: is_exchanged && can_combine,
                nets,
            });
        }
        Self { steps }
    }

    pub(crate) fn stages(&self) -> usize {
        1 + self.steps.iter().map(|step| step.stage).max().unwrap_or(0)
    }

    /// The plan in words, with a line for each operator that says where it runs.
    pub(crate) fn explain(&self, plan: &JobPlan) -> Vec<Explanation> {
        let mut explanation = plan.explanation.clone();
        for ((step, node), told) in self.steps.iter().zip(&plan.nodes).zip(&mut explanation) {
            let line = match &step.share {
                Share::Anywhere if node.inputs.is_empty() => "the workers share its partitions".to_owned(),
                Share::Anywhere => continue,
                Share::Whole(reason) => format!("on one worker: {reason}"),
                Share::ByKey(keys) => {
                    let input = &plan.nodes[node.inputs[0]].schema;
                    let names = Vec::from_iter(keys[0].iter().map(|&key| input.field(key).name().as_str()));
                    let way =
                        if step.is_exchanged { "behind an exchange" } else { "as its rows already are" };
                    format!("on every worker by ({}), {way}", names.join(", "))
                }
            };
            told.details.push(line);
            if step.is_combined {
                told.details.push("each worker pre-aggregates what it sends".to_owned());
            }
        }
        explanation
    }
}

fn share_of(operator: &Operator, from: &[&Lie], is_updating: bool, is_unordered: bool) -> Share {
    let by = |columns: Vec<usize>| match columns.is_empty() {
        true => Share::Whole("it has no key"),
        false => Share::ByKey(vec![columns]),
    };
    let by_keys = |keys: &[Key]| by(keys.iter().map(|key| key.column).collect());
    match operator {
        Operator::OneRow(_) => Share::Whole("it has one row"),
        Operator::WindowAggregate(plan) => by_keys(&plan.keys),
        Operator::GroupAggregate(plan) => by_keys(&plan.keys),
        Operator::Over(plan) => by_keys(&plan.keys),
        Operator::SessionRows(plan) => by(plan.partition.clone()),
        Operator::Pattern(plan) => by(plan.keys.clone()),
        Operator::Deduplicate(plan) => by_keys(&plan.ranking.keys),
        Operator::Earliest(ranking) => by_keys(&ranking.keys),
        Operator::TopN(plan) => by_keys(&plan.ranking.keys),
        Operator::WindowTopN(plan) => by_keys(&plan.ranking.keys),
        Operator::Join(plan) => share_of_join(plan),
        Operator::RemoteJoin(_) if is_updating => Share::Whole(KEEPS_RESULTS),
        // A deploy refuses several workers for any other module that has state.
        Operator::Transform(plan) if plan.is_keyed => by(vec![Transform::KEY_COLUMN]),
        Operator::ToFlags if is_unordered => Share::Whole("the changes of a row must stay in order"),
        Operator::Sink(sink) => {
            let key = sink.key.as_ref().filter(|key| key.format != Format::Path);
            let (start, count) =
                (sink.value_schema.fields().len(), key.map_or(0, |key| key.schema.fields().len()));
            match from[0] {
                Lie::First => Share::Anywhere,
                Lie::AsRead if !is_updating => Share::Anywhere,
                _ if count == 0 => Share::Anywhere,
                _ => by((start..start + count).collect()),
            }
        }
        Operator::Source(_)
        | Operator::Calc(_)
        | Operator::Unnest(_)
        | Operator::RemoteJoin(_)
        | Operator::Stamp(_)
        | Operator::Transform(_)
        | Operator::Watermarked
        | Operator::FromFlags
        | Operator::ToFlags => Share::Anywhere,
    }
}

const KEEPS_RESULTS: &str = "it keeps each row's result for that row's retraction";

fn share_of_join(Join { method, inputs: [left, right], .. }: &Join) -> Share {
    match method {
        _ if left.keys.is_empty() => Share::Whole("it has no key"),
        JoinMethod::Temporal { .. } | JoinMethod::Lookup { .. } if left.is_updating => {
            Share::Whole(KEEPS_RESULTS)
        }
        JoinMethod::Lookup { upserts: Some(upserts) }
            if right.keys.iter().any(|column| !upserts.primary_key.contains(column)) =>
        {
            Share::Whole("it looks rows up by more than their primary key")
        }
        _ => Share::ByKey(vec![left.keys.clone(), right.keys.clone()]),
    }
}

/// The output columns that are copies of some columns of the first input.
fn follow(operator: &Operator, columns: &[usize]) -> Vec<usize> {
    let among = |sources: &mut dyn Iterator<Item = Option<usize>>| {
        let copies = sources.enumerate().filter(|(_, source)| source.is_some_and(|at| columns.contains(&at)));
        copies.map(|(place, _)| place).collect()
    };
    let kept = |kept: &[usize]| among(&mut kept.iter().copied().map(Some));
    let keys = |keys: &[Key]| among(&mut keys.iter().map(|key| Some(key.column)));
    let ranked = |ranking: &Ranking| kept(&ranking.kept);
    match operator {
        Operator::Calc(plan) => among(&mut plan.projections.iter().map(|value| value.as_column())),
        Operator::Unnest(plan) => kept(&plan.kept),
        Operator::WindowAggregate(plan) => keys(&plan.keys),
        Operator::GroupAggregate(plan) => keys(&plan.keys),
        Operator::Deduplicate(plan) => ranked(&plan.ranking),
        Operator::Earliest(ranking) => ranked(ranking),
        Operator::TopN(plan) => ranked(&plan.ranking),
        Operator::WindowTopN(plan) => ranked(&plan.ranking),
        Operator::Over(plan) => kept(&plan.kept),
        Operator::Join(plan) if !plan.kind.preserves(1) => kept(&plan.inputs[0].carried),
        Operator::Stamp(plan) => columns.iter().map(|&at| at + usize::from(at >= plan.column)).collect(),
        Operator::SessionRows(_) | Operator::Watermarked | Operator::FromFlags | Operator::ToFlags => {
            columns.to_vec()
        }
        _ => Vec::new(),
    }
}
