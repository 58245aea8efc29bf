//! The last looks, once all is quiet: at every replica, and again after all nodes have lost power.

use std::rc::Rc;

use logmill_protocol::messages::ElectLeadersRequest;

use super::Fault;
use super::executor::sleep_ms;
use super::kafka::{Kafka, LATE_MS_MAX, Place, Target};
use super::world::World;

impl World {
    pub async fn judge(self: &Rc<Self>, have_acted: bool) -> Option<()> {
        if self.plan.faults.contains(&Fault::BadClientWires) {
            sleep_ms(LATE_MS_MAX).await;
        }
        self.in_time("a healthy cluster", self.until(Self::is_healthy)).await?;
        let places = self.places.borrow().clone();
        self.in_time("the end of every transaction", Kafka::new(self).await_stability(&places)).await?;
        for turn in 0..self.plan.nodes.min(3) {
            if turn > 0 {
                self.in_time("new leaders", Kafka::new(self).rotate_leaders(&places)).await?;
            }
            self.look(&places).await?;
        }
        if have_acted && self.plan.has_job() {
            self.in_time("the job's output", Kafka::new(self).check_job()).await?;
        }
        (0..self.plan.nodes).for_each(|node| self.crash(node, true, 0));
        self.look(&places).await
    }

    async fn look(self: &Rc<Self>, places: &[Place]) -> Option<()> {
        let mut kafka = Kafka::new(self);
        for place in places {
            self.in_time(&format!("a read of {place}"), kafka.read_finally(place)).await?;
        }
        self.in_time("the groups' offsets", kafka.read_positions()).await
    }
}

impl Kafka {
    /// Each partition's next replica takes over.
    async fn rotate_leaders(&mut self, places: &[Place]) {
        for place in places {
            let mut nodes = self.replicas_and_leader(place).await.0;
            nodes.rotate_left(1);
            while !self.reassign(place, &nodes).await {}
            while self.replicas_and_leader(place).await.1 != nodes[0] {
                let everywhere = ElectLeadersRequest::default().with_topic_partitions(None);
                let _ = self.call(&Target::Any, (everywhere, 2), Ok).await;
            }
        }
    }

    async fn replicas_and_leader(&self, place: &Place) -> (Vec<usize>, usize) {
        loop {
            let topic = self.metadata(place.topic).await;
            match topic.as_ref().and_then(|topic| topic.partitions.get(place.index as usize)) {
                Some(found) if found.error_code == 0 => {
                    return (
                        found.replica_nodes.iter().map(|id| id.0 as usize).collect(),
                        found.leader_id.0 as usize,
                    );
                }
                _ => sleep_ms(50).await,
            }
        }
    }
}
