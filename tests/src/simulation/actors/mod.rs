//! The clients. Each works until it is told to stop, and then finishes what it has begun.

mod backups;
mod groups;
mod job;
mod readers;
mod topics;
mod transactions;
mod writers;

use super::executor::{self, Owner};
use super::kafka::Kafka;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// It never retries, so its writes end as ok, failed or unknown.
    Plain,
    /// With up to five batches in flight.
    Idempotent,
    /// Two that share an id, and fence each other.
    Transactions,
    /// Of version 1, whose epoch stays from one transaction to the next.
    OldTransactions,
    Reader,
    /// Asks for the ends of partitions, and for groups' offsets.
    Watcher,
    /// Writes through a new client each time, and then asks every node for the partition's end.
    Doubter,
    Committer,
    /// Deletes a topic and creates it again.
    Recreator,
    /// Deploys, rescales and pauses a job.
    Job,
    /// Backs a topic up, deletes it and restores it.
    Restorer,
}

impl Actor {
    pub const ALL: [Self; 11] = {
        use Actor::*;
        [
            Plain,
            Idempotent,
            Transactions,
            OldTransactions,
            Reader,
            Watcher,
            Doubter,
            Committer,
            Recreator,
            Job,
            Restorer,
        ]
    };

    pub(super) async fn act(self, mut kafka: Kafka) {
        match self {
            Self::Plain => kafka.write_plainly().await,
            Self::Idempotent => kafka.write_idempotently().await,
            Self::Transactions => {
                let mut rival = Kafka::new(&kafka.world);
                let rival =
                    executor::start(Owner::default(), async move { rival.transact(true, true).await });
                kafka.transact(true, false).await;
                drop(rival.await);
            }
            Self::OldTransactions => kafka.transact(false, false).await,
            Self::Reader => kafka.read_along().await,
            Self::Watcher => kafka.watch().await,
            Self::Doubter => kafka.doubt().await,
            Self::Committer => kafka.commit_along().await,
            Self::Recreator => kafka.recreate().await,
            Self::Restorer => kafka.restore_often().await,
            Self::Job => kafka.run_job().await,
        }
    }
}

impl Kafka {
    /// Returns once every partition has taken a write, and both kinds of coordinator have worked.
    pub async fn use_everything(mut self) {
        let places = self.world.places.borrow().clone();
        for place in &places {
            while !self.write_once(place).await {}
        }
        self.commit_one_transaction().await;
    }
}
