//! Checks a job, and puts it in the place of the one that has its name.
//!
//! Everything that can be refused is checked before anything changes. The definition is stored last, so a
//! deploy that is cut short leaves the old job, or none.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_broker::Interrupt;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_sql::plan::{JobPlan, Operator};

use super::definition::Definition;
use super::job::Job;
use super::modules::Upload;
use super::removal::delete_topic;
use super::request::Answer;
use super::snapshot::Seed;
use super::turn::Turn;
use super::{DeployOptions, Jobs, staffing, update};
use crate::engine::Engine;
use crate::fault::Fault;
use crate::names::{JobName, is_reserved};
use crate::output::Destination;
use crate::permit::Permit;
use crate::status::{Deployment, JobState};
use crate::task::{Occasion, Task, topics};
use crate::{Error, log, outside};

/// A job that has been planned, and is yet to take its place.
struct Candidate<'a> {
    name: &'a JobName,
    definition: Definition,
    plan: JobPlan,
}

impl Jobs {
    /// `wasm` has the modules, under the names that the definition is to know them by.
    pub(super) fn deploy(
        &self,
        name: &JobName,
        mut definition: Definition,
        wasm: &BTreeMap<String, Bytes>,
        options: DeployOptions,
    ) -> Result<Answer, Error> {
        definition.node = Some(self.host.client.node_id());
        let (mut uploads, mut loaded) = (Vec::new(), BTreeMap::new());
        for (file, wasm) in wasm {
            let upload = self.host.modules.compile(wasm).and_then(|upload| match &definition.transform {
                Some(transform) => transform.try_out(&upload.module).map(|()| upload),
                None => Ok(upload),
            });
            let what = if file.is_empty() { "the module".to_owned() } else { format!("module {file:?}") };
            let upload = upload.map_err(|cause| Error::Invalid(format!("{what} cannot be used: {cause}")))?;
            definition.modules.insert(file.clone(), upload.id.clone());
            loaded.insert(file.as_str(), upload.module.clone());
            uploads.push(upload);
        }
        let plan = definition.plan_with(&loaded)?;
        if let Some(refusal) = &plan.parallelism.refusal {
            return Err(refusal.clone().into());
        }
        let mut permit = Permit::to_run(&definition.user(), name, &plan);
        permit.add_creations(&self.host.client, &plan);
        permit.check(&self.host.client).map_err(Error::Denied)?;
        // It may wait for a server, so no other change waits for it.
        outside::check(&plan, &self.host.folders)?;
        let (_changing, turn, hold) = (self.begin_change()?, Turn::take(&self.host.client)?, self.hold(name));
        let old = self.attend(name, &hold, true)?;
        if old.is_none() && Definition::read(&self.host.client, name)?.is_some() {
            return Ok(Answer::Elsewhere);
        }
        let new = Candidate { name, definition, plan };
        let outcome =
            self.review(&new, old.as_deref(), &uploads, options).and_then(|(mut deployment, seed)| {
                if !options.dry_run {
                    self.put_in_place(new, old.as_deref(), seed, &mut deployment.notices, &turn)?;
                }
                Ok(deployment)
            });
        self.sweep_modules(&turn);
        outcome.map(Answer::done)
    }

    /// Refuses what cannot follow the old job or the snapshot, or does not suit the topics. Otherwise it says what the
    /// deploy will do. It changes nothing, but that it stores the modules unless this is a dry run.
    fn review(
        &self,
        Candidate { name, definition, plan }: &Candidate,
        old: Option<&Job>,
        uploads: &[Upload],
        DeployOptions { dry_run, from_snapshot, .. }: DeployOptions,
    ) -> Result<(Deployment, Option<Seed>), Error> {
        let mut deployment = Deployment {
            name: name.to_string(),
            updated: old.is_some(),
            dry_run,
            created_topics: Vec::new(),
            kept_state: Vec::new(),
            notices: plan.notices.clone(),
        };
        if self.host.client.nodes().len() > 1 {
            deployment.notices.extend(outside::local_folder_notices(plan));
        }
        if old.is_some() && from_snapshot.is_some() {
            return Err(Error::Conflict(format!(
                "job {name} exists, and only a new job can start from a snapshot"
            )));
        }
        if !dry_run {
            // Before the old job is planned, since it may have lost one of them.
            uploads.iter().try_for_each(|upload| self.host.modules.store(upload))?;
        }
        let seed = from_snapshot.map(|id| self.seed(id, plan, &mut deployment)).transpose()?;
        let old_plan = old.map(|old| self.check_update(old, plan, &mut deployment)).transpose()?;
        let earlier = old_plan.as_ref().or(seed.as_ref().map(|seed| &seed.plan));
        // State is made of what the earlier query read.
        if let Some(earlier) = earlier {
            let inherited = Permit::to_read(&definition.user(), earlier).check(&self.host.client);
            inherited
                .map_err(|cause| Error::Denied(format!("the state comes from another query, and {cause}")))?;
        }
        self.check_topics(name, &self.host.registry.resolve(plan, false)?, earlier, &mut deployment)?;
        if let Some((old, new)) =
            old.and_then(|old| old.definition().transform).zip(definition.transform.as_ref())
            && new.start.is_some()
            && old.input == new.input
        {
            deployment.notices.push(
                "the transform goes on from its committed offsets; to start elsewhere, delete it first"
                    .to_owned(),
            );
        }
        Ok((deployment, seed))
    }

    /// Stops the old job and starts the new one. If that cannot start, an old one that was running goes on.
    fn put_in_place(
        &self,
        Candidate { name, definition, plan }: Candidate,
        old: Option<&Job>,
        seed: Option<Seed>,
        notices: &mut Vec<String>,
        turn: &Turn,
    ) -> Result<(), Error> {
        match old {
            Some(old) => {
                old.stop();
                refuse_if_finished(old)?;
                self.or_go_on(old, self.check_delivered(name, &plan))?;
            }
            None => self.erase(name, turn)?,
        }
        let occasion = Occasion::Deploy { is_new: old.is_none(), notices };
        let (client, replaced) = (&self.host.client, old.map(Job::definition));
        let unused = self.outboxes(name, Some(&plan));
        let guard = &|| turn.check().and_then(|()| Definition::check(client, name, replaced.as_ref()));
        let opened = seed.map_or(Ok(()), |seed| self.plant(&seed, name, guard)).and_then(|()| {
            let seats = staffing::seats(client, &plan, &definition);
            let tenure = definition.tenure(guard, seats);
            Task::open(&self.host, name, &plan, tenure, occasion, &Interrupt::default())
        });
        let stored = opened.and_then(|task| {
            Definition::replace(client, name, replaced.as_ref(), Some(&definition)).map(|()| task)
        });
        match stored {
            Ok(task) => {
                for outbox in unused {
                    delete_topic(client, &outbox).unwrap_or_else(|error| tracing::debug!(%error));
                }
                self.start(name.clone(), definition, Some(task))?;
                Ok(())
            }
            Err(fault) => {
                match old {
                    Some(old) if old.state() == JobState::Running => {
                        self.start(name.clone(), old.definition(), None)?;
                    }
                    Some(_) => {}
                    // What this leaves behind, the next deploy of the name erases.
                    None => self.erase(name, turn).unwrap_or_else(|error| tracing::debug!(%error)),
                }
                Err(fault.into())
            }
        }
    }

    /// Refuses a plan that would leave rows behind in an outbox.
    fn check_delivered(&self, name: &JobName, plan: &JobPlan) -> Result<(), Error> {
        for outbox in self.outboxes(name, Some(plan)) {
            let partition = PartitionId { topic: outbox.id, index: 0 };
            log::read_to_end(&self.host.client, partition, Offset(0), |_| {
                Err(Fault::Fatal(format!(
                    "job {name} has rows on their way to a table that the new query drops or gives other columns; \
                     let them arrive first, or delete the job"
                )))
            })?;
        }
        Ok(())
    }

    fn check_topics(
        &self,
        name: &JobName,
        plan: &JobPlan,
        old: Option<&JobPlan>,
        deployment: &mut Deployment,
    ) -> Result<(), Error> {
        let written = topics::written_by(name, plan);
        let sources = Engine::new(plan, self.host.limits, &self.host.folders.spill, 0)?.sources;
        for mut source in sources.into_iter().filter(|source| source.plan().folder.is_none()) {
            let topic = source.plan().topic.clone();
            if written
                .iter()
                .any(|(destination, own)| *own == topic && !matches!(destination, Destination::Sink(_)))
            {
                return Err(Error::Invalid(format!(
                    "job {name} writes topic {topic} itself, so it cannot read it"
                )));
            }
            if source.plan().bound.is_none() && written.values().any(|own| *own == topic) {
                return Err(Error::Invalid(format!(
                    "job {name} would read its own output from topic {topic} without end; write another topic, or \
                     set 'scan.bounded.mode'"
                )));
            }
            source.find_topic(&self.host.client)?;
            let mut old_operators = old.iter().flat_map(|old| &old.nodes).map(|node| &node.operator);
            if !old_operators.any(|old| matches!(old, Operator::Source(old) if old.topic == topic)) {
                source.place(&self.host.client, &mut Vec::new())?;
            }
        }
        for (destination, topic) in written {
            let is_sink = topics::sink(plan, destination).is_some_and(|sink| sink.external.is_none());
            if is_sink && is_reserved(&topic) {
                return Err(Error::Invalid(format!(
                    "topic {topic} cannot be a sink: it is kept for jobs' state, modules and schemas"
                )));
            }
            match self.host.client.topic(&topic) {
                Some(topic) => topics::check(plan, destination, &topic)?,
                None if is_sink && !deployment.created_topics.contains(&topic) => {
                    deployment.created_topics.push(topic)
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Returns the old job's plan.
    fn check_update(&self, old: &Job, plan: &JobPlan, deployment: &mut Deployment) -> Result<JobPlan, Error> {
        refuse_if_finished(old)?;
        let refusal = |reason| {
            Error::Conflict(format!(
                "job {} cannot keep its state: {reason}; delete the job first, or deploy under another name",
                old.name
            ))
        };
        let old_plan = old.definition().plan(&self.host.modules);
        let old_plan =
            old_plan.map_err(|error| refusal(format!("its query is no longer valid ({error})")))?;
        update::check(&old_plan, plan, deployment).map_err(refusal)?;
        Ok(old_plan)
    }
}

fn refuse_if_finished(job: &Job) -> Result<(), Error> {
    match job.state() {
        JobState::Finished => {
            Err(Error::Conflict(format!("job {} has finished; delete it to run it again", job.name)))
        }
        JobState::Running | JobState::Paused | JobState::Failed => Ok(()),
    }
}
