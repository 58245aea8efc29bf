//! A SQL case: a job, its input and the one result that it must give, however it is run.
//!
//! `processor/tests/cases/README.md` describes the text form. A property test builds a case from random
//! input and a batch computation, and checks it in the same ways.

mod record;
mod ways;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use record::Record;
use ways::WAYS;

/// Which of a topic's records must equal the expected ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// All, in any order.
    Rows,
    /// All, in order.
    Sequence,
    /// The last of each key, unless it is a tombstone.
    Table,
}

#[derive(Default)]
pub struct Case {
    sql: String,
    given: BTreeMap<String, Vec<Record>>,
    expected: BTreeMap<String, (Expect, Vec<Record>)>,
}

impl Case {
    pub fn new(sql: impl Display) -> Self {
        Self { sql: sql.to_string(), ..Self::default() }
    }

    pub fn given(mut self, topic: &str, lines: impl IntoIterator<Item = impl Display>) -> Self {
        self.given.entry(topic.into()).or_default().extend(lines.into_iter().map(Record::parse));
        self
    }

    /// Every topic that the job writes must be expected. Its own are `late` and `dead-letter`.
    pub fn expect(mut self, how: Expect, topic: &str, lines: impl IntoIterator<Item = impl Display>) -> Self {
        self.expected.insert(topic.into(), (how, lines.into_iter().map(Record::parse).collect()));
        self
    }

    pub fn load(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let (mut case, mut lines) = (Self::new(&text), text.lines().peekable());
        while let Some(line) = lines.next() {
            let (how, topic) = match line.split(' ').collect::<Vec<_>>()[..] {
                ["--", "given", topic] => (None, topic),
                ["--", "expect", "rows", topic] => (Some(Expect::Rows), topic),
                ["--", "expect", "sequence", topic] => (Some(Expect::Sequence), topic),
                ["--", "expect", "table", topic] => (Some(Expect::Table), topic),
                _ => continue,
            };
            let records =
                std::iter::from_fn(|| lines.next_if(|line| line.starts_with("-- "))).map(|line| &line[3..]);
            case = match how {
                Some(how) => case.expect(how, topic, records),
                None => case.given(topic, records),
            };
        }
        for shared in std::fs::read_dir(path.with_file_name("inputs")).into_iter().flatten() {
            let shared = shared.unwrap().path();
            let topic = shared.file_stem().unwrap().to_str().unwrap();
            if !case.given.contains_key(topic) && text.contains(&format!("{topic}'")) {
                case = case.given(topic, std::fs::read_to_string(&shared).unwrap().lines());
            }
        }
        case
    }

    /// Says how the first way of running that goes wrong does so.
    pub fn run(&self) -> Result<(), String> {
        if self.expected.values().all(|(_, records)| records.is_empty()) {
            return Err("it expects no record, so a job that does nothing would pass".into());
        }
        let params = [("job", ways::JOB), ("brokers", "localhost:9092")]
            .map(|(name, value)| (name.into(), value.into()));
        let plan = logmill_sql::plan(&self.sql, &params.into()).map_err(|error| error.to_string())?;
        WAYS.iter().try_for_each(|way| {
            let written =
                way.run(&plan, &self.given).and_then(|written| self.compare(written, way.workers != [1]));
            written.map_err(|wrong| format!("run {}:\n{wrong}", way.name))
        })
    }

    #[track_caller]
    pub fn check(&self) {
        if let Err(wrong) = self.run() {
            panic!("{wrong}");
        }
    }

    /// Several workers keep the order of each key, and not that between keys.
    fn compare(&self, mut written: BTreeMap<String, Vec<Record>>, is_by_key: bool) -> Result<(), String> {
        let mut wrong = Vec::new();
        for (topic, (how, expected)) in &self.expected {
            let mut actual = written.remove(topic).unwrap_or_default();
            if *how == Expect::Table {
                let last = BTreeMap::from_iter(actual.into_iter().map(|record| (record.key.clone(), record)));
                actual = last.into_values().filter(|record| record.value.is_some()).collect();
            }
            for record in expected {
                let reach = if *how == Expect::Sequence { 1 } else { usize::MAX };
                let is_rival = |actual: &Record| !is_by_key || reach > 1 || actual.key == record.key;
                let rivals = actual.iter().enumerate().filter(|(_, actual)| is_rival(actual));
                match rivals.take(reach).find(|(_, actual)| record.accepts(actual)) {
                    Some((found, _)) => drop(actual.remove(found)),
                    None => wrong.push(format!("{topic}: missing    {record}")),
                }
            }
            written.insert(topic.clone(), actual);
        }
        for (topic, records) in &written {
            wrong.extend(records.iter().map(|record| format!("{topic}: unexpected {record}")));
        }
        if wrong.is_empty() { Ok(()) } else { Err(wrong.join("\n")) }
    }
}

/// The `WITH` clause of a JSON table.
pub fn kafka(topic: &str) -> String {
    format!("WITH ('connector' = 'kafka', 'topic' = '{topic}', 'format' = 'json')")
}

/// Checks the case that `make` draws, for each of a few seeds. `SEEDS=1000` in the environment tries more.
#[track_caller]
pub fn check_seeds(seeds: u64, make: impl Fn(&mut SmallRng) -> Case) {
    for seed in 0..std::env::var("SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap()) {
        let case = make(&mut SmallRng::seed_from_u64(seed));
        if let Err(wrong) = case.run() {
            let block = |(topic, records): (&String, &Vec<Record>)| {
                format!(
                    "-- given {topic}\n{}\n",
                    String::from_iter(records.iter().map(|record| format!("-- {record}\n")))
                )
            };
            panic!("{}\n\n{}seed {seed}, {wrong}", case.sql, String::from_iter(case.given.iter().map(block)));
        }
    }
}

#[test]
fn every_case_file_gives_its_result() {
    let folder = std::env::var("CASES").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases").into());
    let wanted = std::env::var("CASE").unwrap_or_default();
    let mut paths = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| {
        path.file_name()
            .unwrap()
            .to_str()
            .is_some_and(|name| name.ends_with(".sql") && name.contains(&wanted))
    });
    paths.sort();
    assert!(!paths.is_empty(), "no case is named like {wanted:?}");
    let failure = |path: &std::path::PathBuf| {
        let outcome =
            std::panic::catch_unwind(|| Case::load(path).run()).unwrap_or(Err("it panicked".into()));
        outcome.err().map(|wrong| format!("{}: {wrong}", path.display()))
    };
    // A case mostly waits for the files that it spills, so several run at once.
    let failures: Vec<String> = std::thread::scope(|scope| {
        let run = |some| scope.spawn(move || Vec::from_iter(<[_]>::iter(some).filter_map(failure)));
        let threads = Vec::from_iter(paths.chunks(paths.len().div_ceil(8)).map(run));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(
        failures.is_empty(),
        "{}\n\n{} of {} cases fail",
        failures.join("\n\n"),
        failures.len(),
        paths.len()
    );
}

#[test]
fn a_case_fails_on_any_difference() {
    let sql = format!(
        "CREATE TABLE a (v INT) {}; CREATE TABLE b (v INT) {}; INSERT INTO b SELECT v FROM a",
        kafka("a"),
        kafka("b")
    );
    let run = |given: &[&str], how, expected: &[&str]| {
        Case::new(&sql).given("a", given).expect(how, "b", expected).run()
    };
    let (one, two) = (r#"{"v":1}"#, r#"{"v":2}"#);
    Case::new(&sql).given("a", [one, two]).expect(Expect::Rows, "b", [two, r#"{ "v": 1.0 }"#]).check();
    for (outcome, cause) in [
        (run(&[one, two], Expect::Sequence, &[two, one]), "b: missing"),
        (run(&[one], Expect::Rows, &[one, one]), "b: missing"),
        (run(&[one, one], Expect::Rows, &[one]), "b: unexpected"),
        (run(&[one, "{oops"], Expect::Rows, &[one]), "dead-letter: unexpected"),
        (run(&[], Expect::Rows, &[]), "expects no record"),
    ] {
        assert!(outcome.as_ref().is_err_and(|wrong| wrong.contains(cause)), "{outcome:?}");
    }
}
