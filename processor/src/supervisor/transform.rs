//! What a transform is deployed with, and the plan that follows from it.

use std::collections::BTreeMap;
use std::time::Duration;

use logmill_sql::plan::{self, JobPlan, Parallelism, Startup};
use logmill_wasm::{Guest, Module};
use serde::{Deserialize, Serialize};

const OUTPUTS_MAX: usize = 64;
const VARIABLES_BYTES_MAX: usize = 64 << 10;
/// Starts the names of the variables that tell a module its topics.
const OWN_PREFIX: &str = "REDPANDA_";

/// A transform, less its module. This is JSON in the admin API and in a stored definition.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transform {
    pub input: String,
    /// A record goes to the first, unless the module names another.
    pub outputs: Vec<String>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// `None` for the end of each partition.
    #[serde(default)]
    pub start: Option<Start>,
    /// How far the watermark stays behind the greatest timestamp.
    #[serde(default)]
    pub watermark_delay_ms: u64,
    /// How many workers it has; `None` for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<usize>,
    /// With this it takes more workers by itself, up to so many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_parallelism: Option<usize>,
    /// The module uses only the state and timers of each record's own key, so workers can divide the keys.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keyed: bool,
}

/// Where a new transform starts in each partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    AfterStart(u64),
    BeforeEnd(u64),
    TimeMs(i64),
}

impl Transform {
    /// Says what is wrong with it.
    pub(super) fn check(&self) -> Result<(), String> {
        if !(1..=OUTPUTS_MAX).contains(&self.outputs.len()) {
            return Err(format!("a transform has 1 to {OUTPUTS_MAX} outputs"));
        }
        if let Some((_, topic)) =
            self.outputs.iter().enumerate().find(|(index, topic)| self.outputs[..*index].contains(topic))
        {
            return Err(format!("the output {topic:?} is given twice"));
        }
        if self.outputs.contains(&self.input) {
            return Err(format!(
                "topic {:?} is both the input and an output, so records would go round without end",
                self.input
            ));
        }
        let Parallelism { least, most, .. } = self.workers();
        if !(1 <= least && least <= most && most <= Parallelism::WORKERS_MAX) {
            return Err(format!(
                "the parallelism must be from 1 to {}, and its maximum no less",
                Parallelism::WORKERS_MAX
            ));
        }
        if self.variables.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
            > VARIABLES_BYTES_MAX
        {
            return Err(format!("the variables are over {VARIABLES_BYTES_MAX} bytes"));
        }
        let is_bad = |(name, value): &(&String, &String)| {
            name.is_empty()
                || name.starts_with(OWN_PREFIX)
                || name.contains(['=', '\0'])
                || value.contains('\0')
        };
        self.variables.iter().find(is_bad).map_or(Ok(()), |(name, _)| {
            Err(format!("the variable {name:?} cannot be set: a name has no `=` and does not start with {OWN_PREFIX}, and neither it nor its value has a zero byte"))
        })
    }

    /// Says why the module cannot start.
    pub(super) fn try_out(&self, module: &Module) -> Result<(), String> {
        if self.workers().most > 1 && module.uses_state() && !self.keyed {
            return Err(
                "it has state or timers, which all records share, so it runs on one worker; if it uses only \
                        those of each record's own key, deploy it with --keyed"
                    .to_owned(),
            );
        }
        Guest::new(module, &self.environment()).start()
    }

    fn workers(&self) -> Parallelism {
        let least = self.parallelism.unwrap_or(1);
        Parallelism { least, most: self.max_parallelism.unwrap_or(least), refusal: None }
    }

    fn environment(&self) -> Vec<(String, String)> {
        let outputs = self
            .outputs
            .iter()
            .enumerate()
            .map(|(index, topic)| (format!("{OWN_PREFIX}OUTPUT_TOPIC_{index}"), topic.clone()));
        outputs
            .chain([(format!("{OWN_PREFIX}INPUT_TOPIC"), self.input.clone())])
            .chain(self.variables.clone())
            .collect()
    }

    pub(super) fn plan(&self, module_id: &str, module: Module) -> JobPlan {
        let offsets = |count: u64| count.try_into().unwrap_or(i64::MAX);
        let startup = match self.start {
            None => Startup::Latest,
            Some(Start::AfterStart(count)) => Startup::AfterStart(offsets(count)),
            Some(Start::BeforeEnd(count)) => Startup::BeforeEnd(offsets(count)),
            Some(Start::TimeMs(time_ms)) => Startup::Timestamp(time_ms),
        };
        let (input, outputs) = (self.input.clone(), self.outputs.clone());
        let transform = plan::Transform {
            module,
            module_id: module_id.to_owned(),
            input,
            outputs,
            variables: self.environment(),
            is_keyed: self.keyed,
        };
        transform.into_plan(startup, Duration::from_millis(self.watermark_delay_ms), self.workers())
    }
}
