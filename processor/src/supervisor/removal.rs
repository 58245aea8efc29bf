//! Deleting a job, and what jobs leave behind.

use std::sync::Arc;

use logmill_broker::{Client, Topic};
use logmill_sql::JobPlan;

use super::Jobs;
use super::definition::Definition;
use super::job::Job;
use super::turn::Turn;
use crate::Error;
use crate::fault::Fault;
use crate::names::{JobName, logs_topic};
use crate::task::{self, topics};

impl Jobs {
    pub(super) fn delete(&self, job: &Job, turn: &Turn) -> Result<(), Error> {
        job.stop();
        self.or_go_on(job, Definition::replace(&self.host.client, &job.name, Some(&job.definition()), None))?;
        self.forget(&job.name);
        self.sweep_modules(turn);
        Ok(self.erase(&job.name, turn)?)
    }

    pub(super) fn sweep_modules(&self, turn: &Turn) {
        let topics = self.host.client.topics();
        if let Some(used) = turn.check().ok().and_then(|()| Definition::modules_in_use(&self.host.client)) {
            self.host.modules.keep_only(&used, &topics);
        }
    }

    /// Removes the state, the outboxes, the logs and the group of a job that has no definition.
    pub(super) fn erase(&self, name: &JobName, turn: &Turn) -> Result<(), Fault> {
        let client = &self.host.client;
        let Some(state) = client.topic(&name.state_topic()) else { return Ok(()) };
        let (outboxes, logs) = (self.outboxes(name, None), client.topic(&logs_topic(name.as_str())));
        // A definition whose storing seemed to fail may be there all the same.
        task::fence(client, name, &|| turn.check().and_then(|()| Definition::check(client, name, None)))?;
        let deleted = client.delete_group(&name.group());
        deleted.map_err(|code| {
            Fault::refused(format_args!("group {} cannot be deleted", name.group()), &code.into())
        })?;
        outboxes.iter().chain(&logs).chain([&state]).try_for_each(|topic| delete_topic(client, topic))
    }

    /// Less those that `plan` writes.
    pub(super) fn outboxes(&self, name: &JobName, plan: Option<&JobPlan>) -> Vec<Arc<Topic>> {
        let written = plan.map(|plan| topics::written_by(name, plan)).unwrap_or_default();
        let mut all = self.host.client.topics();
        all.retain(|topic| {
            name.has_outbox(&topic.name) && written.values().all(|kept| **kept != *topic.name)
        });
        all
    }
}

pub(super) fn delete_topic(client: &Client, topic: &Topic) -> Result<(), Fault> {
    let deleted = client.delete_topic(topic.id);
    deleted
        .map_err(|refusal| Fault::refused(format_args!("topic {} cannot be deleted", topic.name), &refusal))
}
