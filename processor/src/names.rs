//! A job's name, and what is named after it.

use std::fmt;

use crate::Error;

/// Leaves room, within Kafka's 249 characters, for the names of the job's topics.
const NAME_CHARS_MAX: usize = 200;
/// Starts the names of every job's group, transactional id, state topic and outboxes.
const RESERVED_PREFIX: &str = "logmill.job.";
pub(crate) const SNAPSHOT_TOPIC_PREFIX: &str = "logmill.snapshot.";
pub(crate) const MODULE_TOPIC_PREFIX: &str = "logmill.module.";
pub(crate) const SCHEMAS_TOPIC: &str = "logmill.schemas";

/// Whether a topic is the processor's own, and so no sink.
pub(crate) fn is_reserved(topic: &str) -> bool {
    [RESERVED_PREFIX, SNAPSHOT_TOPIC_PREFIX, MODULE_TOPIC_PREFIX]
        .iter()
        .any(|prefix| topic.starts_with(prefix))
        || topic == SCHEMAS_TOPIC
}

/// A job's consumer group and transactional id. An ACL on that id is one on the job.
pub fn job_id(job: &str) -> String {
    format!("{RESERVED_PREFIX}{job}")
}

/// The topic that holds what a transform prints, a record for each line.
pub fn logs_topic(transform: &str) -> String {
    format!("{RESERVED_PREFIX}{transform}.logs")
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct JobName(String);

impl JobName {
    pub(crate) fn parse(name: &str) -> Result<Self, Error> {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
        if starts_well && name.len() <= NAME_CHARS_MAX && name.chars().all(is_allowed) {
            return Ok(Self(name.to_owned()));
        }
        let shown: String = name.chars().take(NAME_CHARS_MAX).collect();
        Err(Error::Invalid(format!(
            "{shown:?} cannot name a job: use up to {NAME_CHARS_MAX} ASCII letters, digits, '.', '_' and '-', \
             starting with a letter or a digit"
        )))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The consumer group that shows the job's offsets, and also its transactional id.
    pub(crate) fn group(&self) -> String {
        job_id(&self.0)
    }

    pub(crate) fn state_topic(&self) -> String {
        format!("{RESERVED_PREFIX}{self}.state")
    }

    pub(crate) fn outbox_topic(&self, fingerprint: u64) -> String {
        format!("{RESERVED_PREFIX}{self}.out-{fingerprint:016x}")
    }

    pub(crate) fn has_outbox(&self, topic: &str) -> bool {
        let fingerprint = topic.rsplit_once('-').and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
        fingerprint.is_some_and(|fingerprint| self.outbox_topic(fingerprint) == topic)
    }

    pub(crate) fn dead_letter_topic(&self) -> String {
        format!("{self}.dead-letter")
    }

    pub(crate) fn late_topic(&self) -> String {
        format!("{self}.late")
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
