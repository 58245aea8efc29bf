//! A topic that is deleted and created again. Records go by the topic's id, so old ones would be strangers.

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::DeleteTopicsRequest;
use logmill_protocol::messages::delete_topics_request::DeleteTopicState;

use crate::simulation::executor::draw;
use crate::simulation::kafka::{Kafka, Place, Target, outcome};

const NAME: &str = "passing";

impl Kafka {
    /// Tries until the topic is gone.
    pub(super) async fn delete(&mut self, place: &Place) {
        let topic = DeleteTopicState::default().with_name(None).with_topic_id(place.id);
        let request = DeleteTopicsRequest::default().with_topics(vec![topic]);
        let mut delete = async || {
            self.call(&Target::Any, (request.clone(), 6), |answer| outcome(answer.responses[0].error_code))
                .await
        };
        while !matches!(delete().await, Ok(()) | Err(ErrorCode::UnknownTopicId)) {}
    }

    pub(super) async fn recreate(&mut self) {
        // Each acknowledged offset is for a topic that has been deleted since.
        let (mut old_offsets, mut old_ids) = (Vec::new(), Vec::new());
        while self.goes_on().await {
            let place = self.create(NAME, 1, &[]).await.remove(0);
            if old_ids.contains(&place.id) {
                continue;
            }
            if let Ok(offset) = self.position(NAME, NAME).await
                && old_offsets.contains(&offset)
            {
                return self.world.complain(format!("{place} has the offset {offset} of a deleted topic"));
            }
            for _ in 0..draw(1..10) {
                let batch = [self.batch(&place, None, None)];
                self.produce(&place, &batch, (None, 13)).await;
                let _ = self.read_once(&place, 0, true).await;
                self.goes_on().await;
            }
            let offset = self.world.serial() as i64;
            old_offsets.extend(self.commit(NAME, NAME, offset).await.map(|()| offset));
            self.delete(&place).await;
            old_ids.push(place.id);
            self.world.count("a topic was deleted");
        }
    }
}
