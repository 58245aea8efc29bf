//! The ways in which every case is run. None of them may change its result.

use std::collections::BTreeMap;

use logmill_processor::Limits;
use logmill_processor::offline::{Outgoing, Place, Rest, Run, Target, Topics};
use logmill_protocol::batch::BatchBuilder;
use logmill_sql::plan::{JobPlan, Source};

use super::record::Record;

/// What `${job}` stands for. A topic's name is given without it.
pub const JOB: &str = "case";
/// Processing time when a job starts: 2030-01-01 00:00:00 UTC.
const START_MS: i64 = 1_893_456_000_000;

pub struct Way {
    pub name: &'static str,
    /// The records in a batch, from those in the largest topic.
    batch: fn(usize) -> usize,
    /// Whether it commits after every round, and is then started again from its state.
    crashes: bool,
    spills: bool,
    /// How many workers it has, at each start in turn.
    pub workers: &'static [usize],
}

const PLAIN: Way =
    Way { name: "straight through", batch: |all| all, crashes: false, spills: false, workers: &[1] };
const CRASHING: Way =
    Way { name: "with a crash at each commit", batch: |all| all.div_ceil(40), crashes: true, ..PLAIN };
const SPILLING: Way =
    Way { name: "with no memory for state", batch: |all| all.div_ceil(3), spills: true, ..PLAIN };

pub const WAYS: [Way; 9] = [
    PLAIN,
    Way { name: "a record at a time", batch: |_| 1, ..PLAIN },
    Way { name: "three records at a time", batch: |_| 3, ..PLAIN },
    CRASHING,
    SPILLING,
    Way { name: "on four workers", workers: &[4], ..PLAIN },
    Way { name: "on four workers, three records at a time", batch: |_| 3, workers: &[4], ..PLAIN },
    Way { name: "on another number of workers after each commit", workers: &[1, 4, 2, 3], ..CRASHING },
    // Rows then cross the exchange as bytes, as they do between nodes.
    Way { name: "on two workers with no memory", workers: &[2], ..SPILLING },
];

impl Way {
    /// Returns what each topic was sent.
    pub fn run(
        &self,
        plan: &JobPlan,
        given: &BTreeMap<String, Vec<Record>>,
    ) -> Result<BTreeMap<String, Vec<Record>>, String> {
        let batch = (self.batch)(given.values().map(Vec::len).max().unwrap_or(0)).max(1);
        let mut topics = Memory { given, batch, at_ms: 0, written: BTreeMap::new(), state: BTreeMap::new() };
        self.run_on(plan, &mut topics).map(|()| topics.written).map_err(|error| error.to_string())
    }

    fn run_on(&self, plan: &JobPlan, topics: &mut Memory) -> Result<(), logmill_processor::Error> {
        let limits =
            if self.spills { Limits { memory_bytes: 0, ..Limits::default() } } else { Limits::default() };
        let mut workers = self.workers.iter().copied().cycle();
        let mut start = |topics: &mut Memory| {
            Run::start_on(
                workers.next().unwrap(),
                plan,
                limits,
                &Vec::from_iter(topics.state.clone()),
                START_MS + topics.at_ms,
                topics,
            )
        };
        let mut run = start(topics)?;
        while !run.is_finished() {
            let mut is_caught_up = !run.round(START_MS + topics.at_ms, topics)?;
            if self.crashes || is_caught_up {
                let before = topics.state.clone();
                run.commit(topics)?;
                if self.crashes {
                    run = start(topics)?;
                    // A job that starts again reads its tables again, and only then the rest.
                    while !is_caught_up && topics.state == before {
                        is_caught_up = !run.round(START_MS + topics.at_ms, topics)?;
                        run.commit(topics)?;
                    }
                }
            }
            if is_caught_up {
                let arrivals = topics.given.values().flatten().map(|record| record.at_ms);
                topics.at_ms = arrivals.filter(|&at_ms| at_ms > topics.at_ms).min().unwrap_or(topics.at_ms);
            }
        }
        run.commit(topics).map(drop)
    }
}

struct Memory<'a> {
    given: &'a BTreeMap<String, Vec<Record>>,
    batch: usize,
    at_ms: i64,
    written: BTreeMap<String, Vec<Record>>,
    state: BTreeMap<Vec<u8>, Vec<u8>>,
}

fn short(topic: &str) -> &str {
    topic.strip_prefix(JOB).and_then(|rest| rest.strip_prefix('.')).unwrap_or(topic)
}

impl Topics for Memory<'_> {
    fn partitions(&self, source: &Source) -> usize {
        1 + self
            .given
            .get(short(&source.topic))
            .into_iter()
            .flatten()
            .map(|record| record.partition)
            .max()
            .unwrap_or(0)
    }

    fn read(&mut self, from: Place, batch: &mut BatchBuilder) -> Result<Rest, String> {
        let topic = short(&from.source.topic);
        let all = self.given.get(topic).ok_or(format!("topic {topic} is not given"))?;
        let mut records =
            all.iter().filter(|record| record.partition == from.partition).skip(from.offset).peekable();
        for record in
            std::iter::from_fn(|| records.next_if(|record| record.at_ms <= self.at_ms)).take(self.batch)
        {
            let headers = Vec::from_iter(
                record.headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))),
            );
            let (key, value) =
                (record.key.as_ref().map(String::as_bytes), record.value.as_ref().map(String::as_bytes));
            batch.push(record.timestamp_ms.unwrap_or(START_MS + record.at_ms), key, value, &headers);
        }
        Ok(records
            .peek()
            .map_or(Rest::Nothing, |next| if next.at_ms <= self.at_ms { Rest::Waiting } else { Rest::Later }))
    }

    fn write(&mut self, to: Target, record: Outgoing) -> Result<(), String> {
        let topic = match to {
            Target::Sink(sink) => short(&sink.topic),
            Target::DeadLetters => "dead-letter",
            Target::Late => "late",
            Target::State => {
                let key = record.key.unwrap().to_vec();
                match record.value {
                    Some(value) => self.state.insert(key, value.to_vec()),
                    None => self.state.remove(&key),
                };
                return Ok(());
            }
        };
        self.written.entry(topic.into()).or_default().push(Record::written(record));
        Ok(())
    }
}
