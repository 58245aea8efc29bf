//! A data folder that no node is using, with the meaning that the broker gives its bytes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logmill_protocol::batch::Batch;
use logmill_protocol::ids::{PartitionId, TopicId};
use logmill_storage::Inspection;
use logmill_storage::disk::Disk;

use crate::catalog::Catalog;
use crate::controller::{Command, Controller};
use crate::partition::{self, State};
use crate::replication::{GroupId, Journaled, read_journal};
use crate::shard::Snapshot;

pub struct Folder {
    inspection: Inspection,
    states: BTreeMap<PartitionId, State>,
    names: BTreeMap<TopicId, String>,
    /// An error is why a node would not start.
    journal: Result<Journaled, String>,
}

/// Where a batch lies.
pub struct Whereabouts<'a> {
    /// Its id, if the folder does not know its name.
    pub topic: &'a str,
    pub partition: i32,
    /// `None` in the journal, where it may not be committed.
    pub segment: Option<PathBuf>,
}

impl Folder {
    pub fn open(disk: Arc<dyn Disk>, data_dir: &Path, journal_dir: &Path) -> Result<Self, String> {
        let inspection = Inspection::open(disk, data_dir, journal_dir).map_err(|error| error.to_string())?;
        let (snapshot, catalog) = (Snapshot::decode(inspection.state())?, Arc::new(Catalog::default()));
        if !snapshot.controller.is_empty() {
            Controller::new(Arc::default(), catalog.clone()).restore(&snapshot.controller)?;
        }
        let mut names =
            BTreeMap::from_iter(catalog.topics().iter().map(|topic| (topic.id, topic.name.to_string())));
        let journal = inspection.journal().map_err(|error| error.to_string()).and_then(read_journal);
        for (_, _, payload) in
            journal.iter().flat_map(Journaled::entries).filter(|(group, ..)| *group == GroupId::Controller)
        {
            if let Ok(Command::CreatePlacedTopic { name, id, .. } | Command::CreateTopic { name, id, .. }) =
                Command::decode(payload)
            {
                names.insert(id, name);
            }
        }
        let states = snapshot.partitions.into_iter().map(|(id, _, state)| (id, state)).collect();
        Ok(Self { inspection, states, names, journal })
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.names.values().any(|each| each == name)
    }

    /// Visits the sound batches of the chosen topics and partitions until `visit` says no, and returns all faults.
    pub fn scan(
        &self,
        chosen: impl Fn(&str, i32) -> bool,
        mut visit: impl FnMut(&Whereabouts, &Batch<'_>) -> bool,
    ) -> Vec<String> {
        let mut logs =
            Vec::from_iter(self.inspection.logs().map(|(id, segments)| (self.name(id), id, segments)));
        logs.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
        let (mut faults, mut goes_on) = (Vec::from_iter(self.journal.as_ref().err().cloned()), true);
        for (topic, id, segments) in logs.iter().filter(|(topic, id, _)| chosen(topic, id.index)) {
            let epochs = self.states.get(id).map_or(&[][..], State::epochs);
            for segment in *segments {
                let place = Whereabouts {
                    topic,
                    partition: id.index,
                    segment: Some(self.inspection.path(*id, segment)),
                };
                let found = self.inspection.scan((*id, segment), epochs, |batch| {
                    goes_on = visit(&place, batch);
                    goes_on
                });
                faults
                    .extend(found.iter().map(|fault| format!("partition {} of {topic}: {fault}", id.index)));
                if !goes_on {
                    return faults;
                }
            }
        }
        self.scan_journal(chosen, visit);
        faults
    }

    /// Visits the batches that lie past their partition's end at the last checkpoint.
    fn scan_journal(
        &self,
        chosen: impl Fn(&str, i32) -> bool,
        mut visit: impl FnMut(&Whereabouts, &Batch<'_>) -> bool,
    ) {
        for (group, header, payload) in self.journal.iter().flat_map(Journaled::entries) {
            let GroupId::Partition(id) = group else { continue };
            let (topic, end) = (self.name(id), self.states.get(&id).map(|state| state.end));
            let Some(bytes) = partition::stamped(header, payload).filter(|_| chosen(&topic, id.index)) else {
                continue;
            };
            let batch = Batch::first(&bytes).ok().filter(|batch| Some(batch.base_offset()) >= end);
            if batch.is_some_and(|batch| {
                !visit(&Whereabouts { topic: &topic, partition: id.index, segment: None }, &batch)
            }) {
                break;
            }
        }
    }

    fn name(&self, id: PartitionId) -> String {
        self.names.get(&id.topic).cloned().unwrap_or_else(|| id.topic.to_string())
    }
}
