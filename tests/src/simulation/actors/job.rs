//! A job that copies one topic and keeps totals of it. Its output must equal a batch computation.

use std::collections::{BTreeMap, BTreeSet};

use logmill_processor::{DeployOptions, Error, JobState, Processor};
use logmill_protocol::batch::Record;
use serde_json::{Value, json};

use crate::simulation::executor::{chance, draw, pick, sleep_ms, within_ms};
use crate::simulation::kafka::Kafka;

const NAME: &str = "totals";
const SQL: &str = "
SET 'parallelism.default' = '${workers}';
CREATE TABLE kept (id BIGINT)
WITH ('connector' = 'kafka', 'topic' = 'kept', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE copied (id BIGINT) WITH ('connector' = 'kafka', 'topic' = 'copied', 'format' = 'json');
CREATE TABLE totals (k BIGINT, total BIGINT, kinds BIGINT, PRIMARY KEY (k) NOT ENFORCED)
WITH ('connector' = 'upsert-kafka', 'topic' = 'totals', 'key.format' = 'json', 'value.format' = 'json');
EXECUTE STATEMENT SET BEGIN
INSERT INTO copied SELECT id FROM kept;
INSERT INTO totals SELECT MOD(id, 5), SUM(id), COUNT(DISTINCT MOD(id, 37)) FROM kept GROUP BY MOD(id, 5);
END;";

fn row(record: &Record) -> Value {
    serde_json::from_slice(record.value.unwrap_or(b"null")).unwrap()
}

fn deploy(workers: usize) -> impl FnOnce(&Processor) -> Result<(), Error> {
    let params = [("workers".to_owned(), workers.to_string())].into();
    move |processor| {
        processor.deploy(NAME, SQL, &params, &BTreeMap::new(), DeployOptions::default()).map(drop)
    }
}

impl Kafka {
    /// Through any node. `None` if it got no answer, or the answer was to try again.
    async fn ask_jobs<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&Processor) -> Result<T, Error> + Send + 'static,
    ) -> Option<T> {
        sleep_ms(draw(10..100)).await;
        let run = self.world.run_of(draw(0..self.world.plan.nodes))?;
        let processor = run.processor.borrow().clone()?;
        match within_ms(30_000, run.nursery.run(move || ask(&processor))).await?.expect("no request panics") {
            Ok(answer) => return Some(answer),
            Err(error @ (Error::Sql(_) | Error::Invalid(_))) => {
                self.world.complain(format!("the job is refused: {error}"))
            }
            Err(error) => tracing::info!("a request about the job has failed: {error}"),
        }
        None
    }

    pub(super) async fn run_job(&mut self) {
        let workers = || pick(&[1, 1, 2, 4]);
        while self.ask_jobs(deploy(workers())).await.is_none() {}
        while self.goes_on().await {
            sleep_ms(draw(0..6000)).await;
            if chance(0.5) && self.ask_jobs(deploy(workers())).await.is_some() {
                self.world.count("the job was updated");
            } else if chance(0.3) {
                self.ask_jobs(|processor| processor.pause(NAME)).await;
                self.ask_jobs(|processor| processor.resume(NAME)).await;
            }
        }
    }

    async fn rows(&mut self, topic: &'static str) -> Vec<Value> {
        let mut rows = Vec::new();
        for place in self.places_of(topic).await.unwrap_or_default() {
            rows.extend(self.read_all(&place, row).await.1);
        }
        rows
    }

    /// Returns once the job has caught up, or has gone wrong.
    pub async fn check_job(&mut self) {
        loop {
            let Some(status) = self.ask_jobs(|processor| processor.status(NAME)).await else { continue };
            match status.state {
                JobState::Running => {}
                JobState::Paused => drop(self.ask_jobs(|processor| processor.resume(NAME)).await),
                _ => return self.world.complain(format!("the job has ended: {:?}", status.error)),
            }
            let ids = |rows: Vec<Value>| Vec::from_iter(rows.iter().map(|row| row["id"].as_u64().unwrap()));
            let (mut copied, mut kept) = (ids(self.rows("copied").await), ids(self.rows("kept").await));
            copied.sort_unstable();
            kept.sort_unstable();
            if let Some(twice) = copied.windows(2).find(|pair| pair[0] == pair[1]) {
                return self.world.complain(format!("the job has copied {} twice", twice[0]));
            }
            let totals = self.rows("totals").await.into_iter().map(|row| (row["k"].as_u64(), row));
            let expected = (0..5).filter_map(|k| {
                let ids = Vec::from_iter(kept.iter().filter(|id| *id % 5 == k));
                let (total, kinds) = (
                    ids.iter().copied().sum::<u64>(),
                    BTreeSet::from_iter(ids.iter().map(|id| *id % 37)).len(),
                );
                (kinds > 0).then(|| (Some(k), json!({"k": k, "total": total, "kinds": kinds})))
            });
            if copied == kept && BTreeMap::from_iter(totals) == BTreeMap::from_iter(expected) {
                return self.world.count("the job's output was right");
            }
            tracing::info!("the job has copied {} of {}: {:?}", copied.len(), kept.len(), status.error);
            sleep_ms(1000).await;
        }
    }
}
