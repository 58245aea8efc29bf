//! Sends the same seeded random requests to Apache Kafka and to Logmill, and compares the answers.
//!
//! It needs Java and Maven, so it runs only when asked for:
//!
//! ```sh
//! cargo test -p logmill-tests --test differential -- --ignored
//! ```
//!
//! `SEEDS=100..200` chooses the seeds, and `SCRIPT=records` one script. A failure shows the first
//! difference of each run that has one, and names a folder with both transcripts.

mod classic_group;
mod consumer_group;
mod fetch_session;
mod known;
mod offsets;
mod records;
mod session;
mod settings;
mod topics;
mod transactions;
mod tree;
mod wire;

use std::net::SocketAddr;
use std::path::Path;
use std::time::SystemTime;
use std::{env, fs, thread};

use logmill_broker::{Broker, Config, Settings};
use logmill_protocol::messages::{ApiVersionsRequest, FindCoordinatorRequest};
use session::{Exchange, Session, Versions};
use tempfile::TempDir;

type Script = fn(&mut Session);

const SCRIPTS: [(&str, Script); 7] = [
    ("topics", topics::play),
    ("records", records::play),
    ("settings", settings::play),
    ("sessions", fetch_session::play),
    ("classic", classic_group::play),
    ("consumer", consumer_group::play),
    ("transactions", transactions::play),
];

/// Given to both brokers.
const SETTINGS: [(&str, &str); 6] = [
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.consumer.session.timeout.ms", "60000"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "50"),
    ("transaction.max.timeout.ms", "3600000"),
];

#[test]
#[ignore = "needs Java and Maven, to run Apache Kafka"]
fn logmill_answers_as_kafka_does() {
    let seeds = env::var("SEEDS").unwrap_or("0..20".into());
    let seeds = seeds.split_once("..").and_then(|(a, b)| Some(a.parse::<u64>().ok()?..b.parse().ok()?));
    let seeds = seeds.expect("SEEDS is a range, such as 0..20");
    let scripts = SCRIPTS.iter().filter(|(name, _)| env::var("SCRIPT").ok().is_none_or(|only| only == *name));

    let (data, transcripts) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (kafka, logmill) = (
        logmill_tests::kafka::Kafka::start(&["-Xmx1G", "-XX:TieredStopAtLevel=1"], &SETTINGS),
        start_logmill(data.path()),
    );
    let addresses = [kafka.address, logmill.address().unwrap()];
    let versions = prepare(addresses);
    let start_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;

    let (mut compared, mut failures) = (0, Vec::new());
    for (seed, &(name, script)) in scripts.flat_map(|script| seeds.clone().map(move |seed| (seed, script))) {
        let runs = addresses.map(|address| {
            let mut session = Session::open(address, &versions, name, seed, start_ms);
            thread::spawn(move || {
                script(&mut session);
                session.finish()
            })
        });
        let failure = match runs.map(|run| run.join()) {
            [Ok(theirs), Ok(ours)] => {
                compared += theirs.len();
                first_difference(&theirs, &ours).inspect(|_| {
                    save(&transcripts.path().join(format!("{name}-{seed}.kafka")), &theirs);
                    save(&transcripts.path().join(format!("{name}-{seed}.logmill")), &ours);
                })
            }
            [Err(_), _] => Some("the script broke off on Kafka".into()),
            [_, Err(_)] => Some("the script broke off on Logmill".into()),
        };
        failures.extend(failure.map(|failure| format!("{name}-{seed}: {failure}")));
    }
    println!("compared {compared} answers");
    assert!(failures.is_empty(), "{}\ntranscripts: {}", failures.join("\n"), transcripts.keep().display());
    assert!(compared > 0, "SEEDS and SCRIPT leave nothing to run");
}

fn start_logmill(data_dir: &Path) -> Broker {
    let mut settings = Settings::default();
    SETTINGS.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    let (listen, advertise) = (vec![SocketAddr::from(([127, 0, 0, 1], 0))], ("127.0.0.1".into(), None));
    Broker::start(Config {
        data_dir: data_dir.into(),
        listeners: vec![logmill_broker::Listener::usual(listen, advertise)],
        node_id: 1,
        settings,
        peering: None,
    })
    .unwrap()
}

/// Has both brokers start their coordinators, and finds the versions that they share.
fn prepare(addresses: [SocketAddr; 2]) -> Versions {
    let [theirs, ours] = addresses.map(|address| {
        let mut session = Session::open(address, &Versions::new(), "prepare", 0, 0);
        for kind in [0, 1] {
            session.ask(&FindCoordinatorRequest::default().with_key("any".into()).with_key_type(kind), 3);
        }
        session.ask(&ApiVersionsRequest::default(), 0).api_keys
    });
    let shared = ours.iter().filter_map(|ours| {
        let theirs = theirs.iter().find(|each| each.api_key == ours.api_key)?;
        Some((
            ours.api_key,
            ours.min_version.max(theirs.min_version)..=ours.max_version.min(theirs.max_version),
        ))
    });
    shared.collect()
}

/// What follows the first difference may be only its consequence.
fn first_difference(kafka: &[Exchange], logmill: &[Exchange]) -> Option<String> {
    for (line, (theirs, ours)) in (1..).zip(kafka.iter().zip(logmill)) {
        let place = format!("line {line}, {:?} v{}", theirs.api, theirs.version);
        if (theirs.api, theirs.version, &theirs.request) != (ours.api, ours.version, &ours.request) {
            return Some(format!("{place}: the requests differ"));
        }
        let answers = [&theirs.response, &ours.response];
        let found = tree::differences("", answers, answers).into_iter();
        let unknown = Vec::from_iter(found.filter(|each| !known::is_known(theirs, each)).map(|each| {
            let [theirs, ours] = each.values.map(ToString::to_string);
            format!("\n    {}: Kafka {theirs:.300}, Logmill {ours:.300}", each.path)
        }));
        if !unknown.is_empty() {
            return Some(place + &unknown.concat());
        }
    }
    (kafka.len() != logmill.len()).then(|| "one transcript is longer".into())
}

fn save(path: &Path, transcript: &[Exchange]) {
    let lines = transcript.iter().map(|Exchange { api, version, request, response }| {
        format!("{api:?} v{version} {request} => {response}\n")
    });
    fs::write(path, String::from_iter(lines)).unwrap();
}
