//! A topic that is backed up, deleted and restored into the same cluster. It must keep what the backup held.

use bytes::Bytes;
use logmill_broker::backup::Cut;
use logmill_broker::{Client, Refusal};
use logmill_protocol::batch::{self, Record};
use logmill_protocol::ids::{Offset, PartitionId};

use crate::simulation::executor::{draw, sleep_ms};
use crate::simulation::kafka::{Kafka, Place};

const NAME: &str = "saved";

#[derive(Clone)]
struct Backup(Cut, Bytes);

fn back_up(client: &Client) -> Result<Backup, Refusal> {
    let topics = Vec::from_iter(client.cut()?.topics.into_iter().filter(|topic| topic.name == NAME));
    let (partition, bounds) = (PartitionId { topic: topics[0].id, index: 0 }, &topics[0].partitions[0]);
    let (mut next, mut all) = (bounds.start, Vec::new());
    while next < bounds.end {
        let read = client.read_cut(partition, bounds.clone(), next)?;
        all.extend(read.0);
        next = read.1;
    }
    Ok(Backup(Cut { topics, ..Cut::default() }, all.into()))
}

fn restore(client: &Client, Backup(cut, batches): &Backup) -> Result<Place, Refusal> {
    let (producer, ids) = client.begin_restore(cut)?;
    let offsets = Offset(0)..cut.topics[0].partitions[0].end;
    client.restore_records((PartitionId { topic: ids[0], index: 0 }, producer), offsets, batches)?;
    client.finish_restore(cut).map(|()| Place { topic: NAME, id: ids[0].0, index: 0 })
}

impl Kafka {
    /// Through any node. It returns only once that node can do no more of it.
    async fn through_client<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Client) -> Result<T, Refusal> + Send + 'static,
    ) -> Option<T> {
        sleep_ms(draw(10..100)).await;
        let run = self.world.run_of(draw(0..self.world.plan.nodes)).filter(|run| run.is_ready.get())?;
        let client = run.door.client();
        let outcome = run.nursery.run(move || work(&client)).await.expect("no request panics");
        outcome.inspect_err(|refusal| tracing::info!("a backup or restore has failed: {refusal}")).ok()
    }

    pub(super) async fn restore_often(&mut self) {
        let contents = |record: &Record| (record.offset, record.value.map(<[u8]>::to_vec));
        let mut place = self.create(NAME, 1, &[]).await.remove(0);
        for _ in 0..draw(1..10) {
            self.write_once(&place).await;
        }
        let records = self.read_all(&place, contents).await.1;
        while self.goes_on().await {
            let Some(backup) = self.through_client(back_up).await else { continue };
            let count: usize =
                batch::batches(&backup.1).flatten().map(|batch| batch.record_count() as usize).sum();
            self.delete(&place).await;
            place = loop {
                let backup = backup.clone();
                if let Some(restored) = self.through_client(move |client| restore(client, &backup)).await {
                    break restored;
                }
                for half in self.places_of(NAME).await.unwrap_or_default() {
                    self.delete(&half).await;
                }
            };
            // Time for a checkpoint to remove the old files, and for faults.
            sleep_ms(draw(0..3000)).await;
            let found = self.read_all(&place, contents).await.1;
            if !found.starts_with(&records) || found.len() != count {
                let complaint = format!("{place} was restored with {count} records, and has {}", found.len());
                return self.world.complain(complaint);
            }
            self.world.count("a topic was restored");
        }
    }
}
