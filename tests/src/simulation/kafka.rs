//! A Kafka client, as far as all actors need one: routing, a wire that may be bad, and topics.

use std::collections::BTreeMap;
use std::rc::Rc;

use logmill_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use logmill_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use logmill_protocol::messages::metadata_request::MetadataRequestTopic;
use logmill_protocol::messages::metadata_response::MetadataResponseTopic;
use logmill_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, CreateTopicsRequest, FindCoordinatorRequest,
    MetadataRequest,
};
use logmill_protocol::{ErrorCode, Request, frame, wire_text};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::Fault;
use super::executor::{self, Owner, chance, draw, draw_scale, sleep_ms, sleep_us, within_ms};
use super::world::World;

const TIMEOUT_MS: u64 = 1500;
/// The longest that a request is under way.
pub const LATE_MS_MAX: u64 = 4500;
/// Stands for every way of getting no answer.
pub const NO_ANSWER: ErrorCode = ErrorCode::NetworkException;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub topic: &'static str,
    pub id: Uuid,
    pub index: i32,
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}-{:08x}/{}", self.topic, self.id.as_fields().0, self.index)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Any,
    Leader(Place),
    Group(String),
    Transaction(String),
}

pub fn outcome(code: i16) -> Result<(), ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(()), Err)
}

pub struct Kafka {
    pub world: Rc<World>,
    routes: BTreeMap<Target, usize>,
}

impl Kafka {
    pub fn new(world: &Rc<World>) -> Self {
        Self { world: world.clone(), routes: BTreeMap::new() }
    }

    /// Pauses between two steps of work, and says whether to take another.
    pub async fn goes_on(&self) -> bool {
        sleep_ms(draw_scale(1, self.world.plan.rest_ms_max)).await;
        self.world.is_working.get()
    }

    pub fn any_place(&self) -> Place {
        executor::pick(&self.world.places.borrow())
    }

    pub fn aim(&mut self, target: Target, node: usize) {
        self.routes.insert(target, node);
    }

    /// One try. `open` finds the error in an answer, after which the target is looked for anew.
    pub async fn call<R: Request + 'static, T>(
        &mut self,
        target: &Target,
        (request, version): (R, i16),
        open: impl Fn(R::Response) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.call_all(target, (vec![request], version), open).await.remove(0)
    }

    /// They are in flight together.
    pub async fn call_all<R: Request + 'static, T>(
        &mut self,
        target: &Target,
        (requests, version): (Vec<R>, i16),
        open: impl Fn(R::Response) -> Result<T, ErrorCode>,
    ) -> Vec<Result<T, ErrorCode>> {
        let node = self.route(target).await;
        let outcomes =
            Vec::from_iter(self.send(node, requests, version).await.into_iter().map(|each| open(each?)));
        if outcomes.iter().any(Result::is_err) {
            self.routes.remove(target);
            sleep_ms(draw_scale(5, 200)).await;
        }
        outcomes
    }

    pub async fn send<R: Request + 'static>(
        &self,
        node: usize,
        requests: Vec<R>,
        version: i16,
    ) -> Vec<Result<R::Response, ErrorCode>> {
        let (world, delay_us_max) = (self.world.clone(), self.world.plan.delay_us_max);
        let is_bad = world.has_faults.get() && world.plan.faults.contains(&Fault::BadClientWires);
        let sample =
            || frame::encode_request(&requests[0], version, 0, "").unwrap()[frame::LENGTH_BYTES..].to_vec();
        world.report.borrow_mut().requests.entry((R::KEY, version)).or_insert_with(sample);
        let (senders, answers): (Vec<_>, Vec<_>) = requests.iter().map(|_| oneshot::channel()).unzip();
        let mut run = world.run_of(node).filter(|run| run.is_ready.get());
        executor::spawn(Owner::default(), async move {
            if is_bad && chance(0.03) {
                world.count("a request came late");
                sleep_ms(TIMEOUT_MS + draw_scale(1, LATE_MS_MAX - TIMEOUT_MS - 100)).await;
            }
            sleep_us(draw_scale(20, delay_us_max)).await;
            for (request, sender) in requests.into_iter().zip(senders) {
                run.take_if(|_| is_bad && chance(0.02));
                let Some(run) = &run else { return };
                let (answer, is_lost) = (run.door.call(&request, version), is_bad && chance(0.05));
                if is_lost {
                    world.count("an answer was lost");
                }
                run.spawn(Box::pin(async move {
                    let answer = answer.await.expect("the request is valid");
                    drop((!is_lost).then(|| sender.send(answer)));
                }));
            }
        });
        let mut all = Vec::new();
        for answer in answers {
            let patience_ms = if all.iter().any(Result::is_err) { 1 } else { TIMEOUT_MS };
            all.push(within_ms(patience_ms, answer).await.and_then(Result::ok).ok_or(NO_ANSWER));
        }
        sleep_us(draw_scale(20, delay_us_max)).await;
        all
    }

    /// A client mostly stays with a node until that refuses, so one that has been deposed is still asked.
    async fn route(&mut self, target: &Target) -> usize {
        if let Some(node) = self.routes.get(target).filter(|_| chance(0.9)) {
            return *node;
        }
        let any = draw(0..self.world.plan.nodes);
        let found = match target {
            Target::Any => return any,
            Target::Leader(place) => {
                let topic = self.metadata(place.topic).await;
                topic.and_then(|topic| Some(topic.partitions.get(place.index as usize)?.leader_id))
            }
            Target::Group(key) | Target::Transaction(key) => {
                let kind = i8::from(matches!(target, Target::Transaction(_)));
                let request = FindCoordinatorRequest::default().with_key(wire_text(key)).with_key_type(kind);
                self.send(any, vec![request], 3).await.remove(0).ok().map(|answer| answer.node_id)
            }
        };
        let node = found.and_then(|id| usize::try_from(id.0).ok()).unwrap_or(any);
        self.routes.insert(target.clone(), node);
        node
    }

    pub async fn metadata(&self, topic: &str) -> Option<MetadataResponseTopic> {
        let topic = MetadataRequestTopic::default().with_name(Some(wire_text(topic)));
        let request =
            MetadataRequest::default().with_topics(Some(vec![topic])).with_allow_auto_topic_creation(false);
        self.send(draw(0..self.world.plan.nodes), vec![request], 12).await.remove(0).ok()?.topics.pop()
    }

    /// Tries until the topic is there.
    pub async fn create(
        &mut self,
        topic: &'static str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Vec<Place> {
        let setting = |(name, value): &(&str, &str)| {
            CreatableTopicConfig::default().with_name(wire_text(name)).with_value(Some(wire_text(value)))
        };
        let creatable = CreatableTopic::default()
            .with_name(wire_text(topic))
            .with_num_partitions(partitions)
            .with_replication_factor(self.world.plan.nodes.min(3) as i16)
            .with_configs(settings.iter().map(setting).collect());
        let request = CreateTopicsRequest::default().with_topics(vec![creatable]);
        loop {
            let created =
                self.call(&Target::Any, (request.clone(), 7), |answer| outcome(answer.topics[0].error_code));
            if let Ok(()) | Err(ErrorCode::TopicAlreadyExists) = created.await
                && let Some(places) = self.places_of(topic).await
            {
                return places;
            }
        }
    }

    pub async fn places_of(&self, topic: &'static str) -> Option<Vec<Place>> {
        let found = self.metadata(topic).await.filter(|found| found.error_code == 0)?;
        Some(
            (0..found.partitions.len() as i32)
                .map(|index| Place { topic, id: found.topic_id, index })
                .collect(),
        )
    }

    /// The first is to lead. Says whether the cluster has agreed.
    pub async fn reassign(&mut self, place: &Place, nodes: &[usize]) -> bool {
        let replicas = nodes.iter().map(|node| BrokerId(*node as i32)).collect();
        let partition =
            ReassignablePartition::default().with_partition_index(place.index).with_replicas(Some(replicas));
        let topic =
            ReassignableTopic::default().with_name(wire_text(place.topic)).with_partitions(vec![partition]);
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
        let agreed = self.call(&Target::Any, (request, 0), |answer| {
            outcome(answer.error_code).and_then(|()| outcome(answer.responses[0].partitions[0].error_code))
        });
        agreed.await.is_ok()
    }
}
