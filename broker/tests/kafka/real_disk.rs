//! What only a node on the operating system's files does: it reads ahead, and syncs many files at once.

use std::net::SocketAddr;
use std::path::Path;

use logmill_broker::{Broker, Client, Config, FetchFrom, Interrupt, Listener, Overrides};
use logmill_protocol::batch::{BatchBuilder, batches};
use logmill_protocol::ids::{Offset, PartitionId};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn start(folder: &Path) -> Broker {
    let listen = vec![SocketAddr::from(([127, 0, 0, 1], 0))];
    let listeners = vec![Listener::usual(listen, ("127.0.0.1".into(), None))];
    let settings = crate::node::settings(&[]);
    Broker::start(Config { data_dir: folder.into(), listeners, node_id: 1, settings, peering: None }).unwrap()
}

fn value(partition: i32, number: usize) -> Vec<u8> {
    format!("{partition} {number:>0$}", number % 7 * 3000).into_bytes()
}

/// Each record is a batch of its own. They are only on the disk afterwards.
fn fill(folder: &Path, partitions: i32, records: usize) -> (Broker, Vec<PartitionId>) {
    let broker = start(folder);
    let client = broker.client();
    let topic = client.create_topic("t", Some(partitions), Overrides::default()).unwrap();
    let ids = Vec::from_iter((0..partitions).filter_map(|index| topic.partition(index)));
    let mut producer = client.transactional_producer("p").unwrap();
    for (number, id) in (0..records).flat_map(|number| ids.iter().map(move |id| (number, *id))) {
        let mut batch = BatchBuilder::default();
        batch.push(client.now().wall_ms, None, Some(&value(id.index, number)), &[]);
        producer.send(id, batch).unwrap();
    }
    producer.commit("g", &[]).unwrap();
    drop(producer);
    broker.stop().unwrap();
    (start(folder), ids)
}

/// With where to go on.
fn read(client: &Client, from: FetchFrom) -> (Vec<Vec<u8>>, Offset) {
    let fetched = client.fetch(&[from], 0, &Interrupt::default()).unwrap().remove(0).unwrap();
    let only_value = |batch: logmill_protocol::batch::Batch| {
        batch.records(&mut Vec::new()).unwrap().next().unwrap().unwrap().value.unwrap().to_vec()
    };
    (
        fetched.batches.iter().flat_map(|bytes| batches(bytes).flatten()).map(only_value).collect(),
        fetched.next,
    )
}

#[test]
fn readers_of_old_data_get_each_record_within_their_limits_however_they_interleave() {
    const RECORDS: usize = 200;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let ((broker, ids), mut random) = (fill(folder.path(), 2, RECORDS), SmallRng::seed_from_u64(1));
    let mut readers = [ids[0], ids[0], ids[0], ids[1]].map(|id| (id, Offset(0), Vec::new()));
    while readers.iter().any(|(.., seen)| seen.len() < RECORDS) {
        let (partition, offset, seen) = &mut readers[random.random_range(0..4)];
        let bytes_max = [100, 70_000, 70_000, 70_000, 200_000][random.random_range(0..5)];
        let (values, next) =
            read(&broker.client(), FetchFrom { partition: *partition, offset: *offset, bytes_max });
        assert!(values.len() == 1 || values.concat().len() <= bytes_max);
        assert!(!values.is_empty() || seen.len() == RECORDS);
        seen.extend(values);
        *offset = next;
    }
    for (id, _, seen) in readers {
        assert!(seen.into_iter().eq((0..RECORDS).map(|number| value(id.index, number))));
    }
}

#[test]
fn a_checkpoint_of_many_new_partitions_keeps_them_all() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (broker, ids) = fill(folder.path(), 300, 1);
    for partition in ids {
        let (values, _) = read(&broker.client(), FetchFrom { partition, offset: Offset(0), bytes_max: 1000 });
        assert_eq!(values, [value(partition.index, 0)]);
    }
}
