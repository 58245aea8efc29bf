//! A machine with its log, catalog and clock. Requests are about the group `g`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logmill_protocol::batch::{Batch, Codec, Marker, Outcome as Verdict, Record};
use logmill_protocol::ids::{LeaderEpoch, Offset, Producer, TopicId};
use logmill_protocol::{ErrorCode, StrBytes, wire_text};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::oneshot::{self, Receiver};
use uuid::Uuid;

use crate::catalog::{Catalog, Topic};
use crate::clock::Now;
use crate::coordinator::group::membership::Membership;
use crate::coordinator::group::request::Outcome;
use crate::coordinator::group::{Commit, Fetch, Groups, Identity, Position, Request};
use crate::coordinator::machine::{Effect, Machine, Output, Reply, Step};
use crate::settings::Settings;

pub const GROUP: StrBytes = StrBytes::from_static_str("g");
pub const DAY_MS: u64 = 86_400_000;

#[derive(Clone)]
pub enum Entry {
    Record { key: Vec<u8>, value: Option<Vec<u8>>, transaction: Option<Producer> },
    Marker(Marker),
}

pub struct Rig {
    pub machine: Groups,
    pub catalog: Catalog,
    pub log: Vec<Entry>,
    /// Off for the tests whose logs are too long to replay after every step.
    pub checks_replay: bool,
    settings: Arc<Settings>,
    now: Now,
    random: SmallRng,
    topics_created: u128,
}

impl Rig {
    /// With no initial delay, and the topic `t` of four partitions.
    pub fn new() -> Self {
        Self::with(&[])
    }

    pub fn with(overrides: &[(&str, &str)]) -> Self {
        let mut settings = Settings::default();
        for (key, value) in [("group.initial.rebalance.delay.ms", "0")].iter().chain(overrides) {
            settings.set(key, value).unwrap();
        }
        let settings = Arc::new(settings);
        let mut rig = Self {
            machine: Groups::new(settings.clone()),
            catalog: Catalog::default(),
            log: Vec::new(),
            checks_replay: true,
            settings,
            now: Now { wall_ms: 1_000_000, steady_ms: 500 },
            random: SmallRng::seed_from_u64(1),
            topics_created: 0,
        };
        rig.step(Groups::resume);
        rig.put_topic("t", 4);
        rig
    }

    fn step(&mut self, act: impl FnOnce(&mut Groups, &mut Step<'_>)) {
        let (now, catalog, random) = (self.now, &self.catalog, &mut self.random);
        let mut step = Step { now, epoch: LeaderEpoch(1), catalog, random, output: Output::default() };
        act(&mut self.machine, &mut step);
        let Output { batches, effects } = step.output;
        let length_before = self.log.len();
        for (transaction, batch) in batches {
            let (bytes, mut scratch) = (batch.finish(Codec::None, None), Vec::new());
            for record in Batch::first(&bytes).unwrap().records(&mut scratch).unwrap().map(Result::unwrap) {
                let (key, value) = (record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec));
                self.log.push(Entry::Record { key, value, transaction });
            }
        }
        for effect in effects {
            let Effect::Answer(answer) = effect else { panic!("groups only answer") };
            answer();
        }
        for group in self.machine.groups.values() {
            let deadline_ms = group.membership.deadline_ms();
            assert!(deadline_ms.is_none_or(|at_ms| group.alarm_ms.unwrap() <= at_ms), "it would oversleep");
        }
        if self.checks_replay {
            self.check_replay(self.log.len() > length_before);
        }
    }

    /// A classic group is stored only at some moments, so it is compared only if the step wrote.
    fn check_replay(&self, has_written: bool) {
        let has_classic_record = matches!(self.log.last(), Some(Entry::Record { key, .. }) if key[1] == 2);
        let is_rebalancing = self.machine.groups.values().any(
            |group| matches!(&group.membership, Membership::Classic(classic) if classic.is_rebalancing()),
        );
        let with_classic = has_written && has_classic_record && !is_rebalancing;
        for log in [&self.log, &self.compacted()] {
            assert_eq!(
                self.summary(&self.load(log), with_classic),
                self.summary(&self.machine, with_classic)
            );
        }
    }

    fn summary(&self, machine: &Groups, with_classic: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, group) in &machine.groups {
            lines.extend(group.offsets.settled().map(|offset| format!("{id} {offset:?}")));
            let pending = group.offsets.places().into_iter().filter(|it| group.offsets.is_pending(it));
            lines.extend(pending.map(|place| format!("{id} pending {place:?}")));
            match &group.membership {
                Membership::Consumer(group) => lines.push(format!("{:?}", group.describe(&self.catalog))),
                Membership::Classic(group) if with_classic && group.generation > 0 => {
                    lines.push(format!("{} {:?}", group.generation, group.describe()));
                }
                _ => {}
            }
        }
        lines
    }

    fn load(&self, log: &[Entry]) -> Groups {
        let mut machine = Groups::new(self.settings.clone());
        for entry in log {
            match entry {
                Entry::Record { key, value, transaction } => {
                    machine.replay(&record(key, value.as_deref()), *transaction).unwrap();
                }
                Entry::Marker(marker) => machine.replay_marker(marker),
            }
        }
        machine
    }

    /// Below the first open transaction: no aborted records, and only the last record of each key.
    fn compacted(&self) -> Vec<Entry> {
        let (mut verdicts, mut aborted, mut stable) = (BTreeMap::new(), BTreeSet::new(), self.log.len());
        for (at, entry) in self.log.iter().enumerate().rev() {
            match entry {
                Entry::Marker(marker) => drop(verdicts.insert(marker.producer.id, marker.outcome)),
                Entry::Record { transaction: Some(producer), .. } => match verdicts.get(&producer.id) {
                    None => stable = at,
                    Some(Verdict::Abort) => drop(aborted.insert(at)),
                    Some(Verdict::Commit) => {}
                },
                Entry::Record { .. } => {}
            }
        }
        let mut seen = BTreeSet::new();
        let kept = self.log.iter().enumerate().rev().filter(|(at, entry)| match entry {
            Entry::Record { key, value, .. } if *at < stable => {
                !aborted.contains(at) && seen.insert(key) && value.is_some()
            }
            _ => true,
        });
        kept.map(|(_, entry)| entry.clone()).collect::<Vec<_>>().into_iter().rev().collect()
    }

    pub fn restart(&mut self) {
        self.machine = self.load(&self.compacted());
        self.now.steady_ms = 0;
        self.step(Groups::resume);
    }

    pub fn wait(&mut self, ms: u64) {
        let end_ms = self.now.steady_ms + ms;
        loop {
            let due_ms = self.machine.deadline_ms().filter(|at_ms| *at_ms <= end_ms);
            let passed_ms = due_ms.unwrap_or(end_ms).saturating_sub(self.now.steady_ms);
            self.now.steady_ms += passed_ms;
            self.now.wall_ms += passed_ms as i64;
            if due_ms.is_none() {
                return;
            }
            self.step(Groups::expire);
            assert!(self.machine.deadline_ms().unwrap() > self.now.steady_ms, "it would spin");
        }
    }

    /// Moves only the wall clock, and then lets one sweep happen.
    pub fn age(&mut self, ms: u64) {
        self.now.wall_ms += ms as i64;
        self.machine.sweep_ms = Some(self.now.steady_ms);
        self.wait(0);
    }

    pub fn send<T>(&mut self, request: impl FnOnce(Reply<T>) -> Request) -> Receiver<T> {
        let (reply, answer) = oneshot::channel();
        self.step(|machine, step| machine.handle(request(reply), step));
        answer
    }

    pub fn ask<T>(&mut self, request: impl FnOnce(Reply<T>) -> Request) -> T {
        self.send(request).try_recv().expect("an answer at once")
    }

    /// Creates a topic, or grows it.
    pub fn put_topic(&mut self, name: &str, partitions: i32) {
        self.topics_created += 1;
        let id = self.catalog.topic(name).map_or(TopicId(Uuid::from_u128(self.topics_created)), |old| old.id);
        let topic = Arc::new(Topic::new(name, id, partitions, Default::default(), &self.settings));
        self.catalog.put_topic(topic, []);
        self.step(|machine, step| machine.handle(Request::TopicChanged, step));
    }

    pub fn delete_topic(&mut self, name: &str) {
        let topic = self.catalog.topic(name).unwrap();
        self.catalog.remove_topic(&topic);
        self.step(|machine, step| machine.handle(Request::TopicDeleted(topic), step));
    }

    /// The group's type and state, as ListGroups gives them.
    pub fn state(&mut self) -> String {
        let listed = self.ask(Request::List);
        listed.first().map_or("absent".into(), |group| format!("{} {}", group.group_type, group.group_state))
    }

    pub fn commit_of(&self, who: &Identity, topic: &str, partition: i32, offset: i64) -> Commit {
        let position = Position { offset: Offset(offset), leader_epoch: 7, metadata: wire_text("m") };
        let positions = vec![(self.catalog.topic(topic).unwrap(), partition, position)];
        let who = who.clone();
        Commit { group_id: GROUP, who, transaction: None, knows_epochs: true, retention_ms: None, positions }
    }

    pub fn submit(&mut self, commit: Commit) -> Outcome {
        self.ask(|reply| Request::Commit(commit, reply))
    }

    /// For partition 0 of `t`, as are the calls below.
    pub fn commit(&mut self, who: &Identity, offset: i64) -> Outcome {
        self.submit(self.commit_of(who, "t", 0, offset))
    }

    pub fn commit_in(&mut self, producer_id: i64, who: &Identity, offset: i64) -> Outcome {
        let transaction = Some(Producer::new(producer_id, 0));
        self.submit(Commit { transaction, ..self.commit_of(who, "t", 0, offset) })
    }

    pub fn end(&mut self, producer_id: i64, outcome: Verdict) {
        // Under transaction version 2 the marker has a later epoch than the records.
        let marker = Marker { producer: Producer::new(producer_id, 1), outcome, coordinator_epoch: 0 };
        self.log.push(Entry::Marker(marker));
        self.step(|machine, _| machine.replay_marker(&marker));
    }

    pub fn fetch(&mut self, who: &Identity, stable: bool) -> Result<i64, ErrorCode> {
        let fetch =
            Fetch { group_id: GROUP, who: who.clone(), partitions: Some(vec![("t".into(), 0)]), stable };
        Ok(self.ask(|reply| Request::Fetch(fetch, reply))?.remove(0).position?.offset.0)
    }

    /// All of the group's offsets, as `topic/partition=offset`.
    pub fn offsets(&mut self) -> String {
        let fetch = Fetch { group_id: GROUP, who: Identity::OUTSIDER, partitions: None, stable: false };
        let all = self.ask(|reply| Request::Fetch(fetch, reply)).unwrap().into_iter();
        let all =
            all.map(|each| format!("{}/{}={}", each.topic, each.partition, each.position.unwrap().offset));
        all.collect::<Vec<_>>().join(" ")
    }
}

pub fn record<'a>(key: &'a [u8], value: Option<&'a [u8]>) -> Record<'a> {
    Record { offset: Offset(0), timestamp_ms: 0, key: Some(key), value, headers: Default::default() }
}
