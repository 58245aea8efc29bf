//! `SET`. A setting holds for the whole job, wherever it stands.

use std::time::Duration;

use chrono_tz::Tz;

use super::table::options::Options;
use crate::clock;
use crate::error::{Result, START};
use crate::plan::Parallelism;
use crate::syntax::statement::Statement;

pub(super) const MINI_BATCH: &str = "table.exec.mini-batch.enabled";

/// Flink's settings that tune its runtime and change no result. A name that ends in a dot is a family.
const TUNING: &[&str] = &[
    "execution.checkpointing.",
    "pipeline.auto-watermark-interval",
    "pipeline.object-reuse",
    "pipeline.operator-chaining.enabled",
    "restart-strategy.",
    "sql-client.",
    "state.backend",
    "state.backend.",
    "state.checkpoints.",
    "table.dml-sync",
    "table.exec.mini-batch.",
    "table.exec.rank.topn-cache-size",
    "table.exec.resource.default-parallelism",
    "table.exec.sink.require-on-conflict",
    "table.exec.sink.upsert-materialize",
    "table.optimizer.",
];

pub(super) struct Settings {
    pub zone: Tz,
    /// For tables that set none of their own.
    pub idle_timeout: Option<Duration>,
    pub state_ttl: Option<Duration>,
    pub is_mini_batch: bool,
    pub parallelism: Parallelism,
}

impl Settings {
    pub fn read(statements: &[Statement], notices: &mut Vec<String>) -> Result<Self> {
        let given = statements.iter().filter_map(|statement| match statement {
            Statement::Set(setting) => Some(setting),
            _ => None,
        });
        let mut options = Options::new("setting", given, START)?;
        let settings = Self {
            zone: options.parse("table.local-time-zone", clock::parse_zone)?.unwrap_or(Tz::UTC),
            idle_timeout: options.duration("table.exec.source.idle-timeout")?,
            state_ttl: options.duration("table.exec.state.ttl")?.filter(|ttl| !ttl.is_zero()),
            is_mini_batch: options.flag(MINI_BATCH)?,
            parallelism: parallelism(&mut options, notices),
        };
        options.choice("execution.runtime-mode", &[("streaming", ())])?;
        options.without_effect(TUNING, "it tunes Flink's runtime", notices);
        options.without_effect(&["pipeline.name"], "a job is named when it is deployed", notices);
        options.finish()?;
        Ok(settings)
    }
}

fn parallelism(options: &mut Options, notices: &mut Vec<String>) -> Parallelism {
    let mut count = |key: &str, floor: usize| {
        let asked = options.parse(key, |text| match text.trim().parse() {
            // Flink's way to ask for the default.
            _ if text.trim() == "-1" => Ok(floor),
            Ok(count) if count >= floor => Ok(count),
            _ => Err(format!("it must be a whole number from {floor} to {}", Parallelism::WORKERS_MAX)),
        })?;
        if asked > Some(Parallelism::WORKERS_MAX) {
            notices.push(format!(
                "'{key}' is lowered to {}, the most that a job may have",
                Parallelism::WORKERS_MAX
            ));
        }
        Ok(asked.unwrap_or(floor).min(Parallelism::WORKERS_MAX))
    };
    let least: Result<usize> = count("parallelism.default", 1);
    match (count("parallelism.max", *least.as_ref().unwrap_or(&1)), least) {
        (Ok(most), Ok(least)) => Parallelism { least, most, refusal: None },
        (_, Err(refusal)) | (Err(refusal), _) => Parallelism { refusal: Some(refusal), ..Parallelism::ONE },
    }
}
