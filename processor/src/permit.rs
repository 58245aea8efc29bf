//! The rights that a job needs of its owner, and a query of whoever runs it.
//!
//! They are checked at the start, and again before any record is used that was fetched after a change of ACLs.

use std::collections::BTreeSet;

use logmill_broker::Client;
use logmill_broker::security::{Kind, Operation, Resource, User};
use logmill_sql::plan::{Bound, Format, JobPlan, Operator, RecordKey, Startup};

use crate::names::JobName;
use crate::output::Destination;
use crate::registry::guard_of;
use crate::task::topics;

#[derive(Clone)]
pub(crate) struct Permit {
    user: User,
    needs: BTreeSet<(Kind, String, Operation)>,
}

impl Permit {
    /// For all that a plan reads.
    pub(crate) fn to_read(user: &User, plan: &JobPlan) -> Self {
        let mut permit = Self { user: user.clone(), needs: BTreeSet::new() };
        for node in &plan.nodes {
            match &node.operator {
                Operator::Source(source) if source.folder.is_some() => permit.add_outside(),
                Operator::Source(source) => {
                    permit.add(Operation::Read, Resource::topic(&source.topic));
                    permit.add_subjects(Operation::Describe, &source.format, &source.key);
                    if let Startup::GroupOffsets { group, .. } = &source.startup {
                        permit.add(Operation::Describe, Resource::group(group));
                    }
                    if let Some(Bound::GroupOffsets { group }) = &source.bound {
                        permit.add(Operation::Describe, Resource::group(group));
                    }
                }
                Operator::RemoteJoin(_) => permit.add_outside(),
                _ => {}
            }
        }
        permit
    }

    /// The topics that hold a job's state come with the job.
    pub(crate) fn to_run(user: &User, name: &JobName, plan: &JobPlan) -> Self {
        let mut permit = Self::to_read(user, plan);
        permit.add(Operation::Write, Resource::transactional_id(&name.group()));
        for (destination, topic) in topics::written_by(name, plan) {
            match topics::sink(plan, destination) {
                Some(sink) if sink.external.is_some() => permit.add_outside(),
                Some(sink) => {
                    permit.add(Operation::Write, Resource::topic(&topic));
                    permit.add_subjects(Operation::Write, &sink.format, &sink.key);
                }
                None if matches!(destination, Destination::State | Destination::Logs) => {}
                None => permit.add(Operation::Write, Resource::topic(&topic)),
            }
        }
        permit
    }

    pub(crate) fn add(&mut self, operation: Operation, resource: Resource) {
        self.needs.insert((resource.kind, resource.name.to_owned(), operation));
    }

    /// Postgres and files are reached with the node's network, secrets and folder.
    fn add_outside(&mut self) {
        self.add(Operation::ClusterAction, Resource::CLUSTER);
    }

    /// A Protobuf schema is only ever read.
    fn add_subjects(&mut self, on_avro: Operation, value: &Format, key: &Option<RecordKey>) {
        for format in key.iter().map(|key| &key.format).chain([value]) {
            match format {
                Format::Avro(options) if let Some(subject) = &options.subject => {
                    self.add(on_avro, guard_of(subject))
                }
                Format::Protobuf(options) => self.add(Operation::Describe, guard_of(&options.subject)),
                _ => {}
            }
        }
    }

    /// For a deploy, which creates the sinks that are missing.
    pub(crate) fn add_creations(&mut self, client: &Client, plan: &JobPlan) {
        for node in plan.nodes.iter() {
            if let Operator::Sink(sink) = &node.operator
                && sink.external.is_none()
                && client.topic(&sink.topic).is_none()
                && !client.may(&self.user, Operation::Create, Resource::CLUSTER)
            {
                self.add(Operation::Create, Resource::topic(&sink.topic));
            }
        }
    }

    /// An error names every right that is missing.
    pub(crate) fn check(&self, client: &Client) -> Result<(), String> {
        let needs =
            self.needs.iter().map(|(kind, name, operation)| (*operation, Resource { kind: *kind, name }));
        let lacking =
            needs.filter(|(operation, resource)| client.check(&self.user, *operation, *resource).is_err());
        let lacking = Vec::from_iter(
            lacking.map(|(operation, resource)| format!("{} on {resource}", operation.name())),
        );
        if lacking.is_empty() {
            return Ok(());
        }
        Err(format!("{} lacks {}; `logmill acl create` gives a right", self.user, lacking.join(", ")))
    }
}
