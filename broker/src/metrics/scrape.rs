//! The broker's metrics. Each topic, replica and group is told by the node that has it, so sums over nodes hold.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Readings, Traffic};
use crate::cluster::NodeState;
use crate::shard::Shard;
use crate::threads::block_on;
use crate::{Client, Reach};

impl Client {
    /// It waits for no election.
    pub fn metrics(&self) -> Readings {
        let mut out = Readings::default();
        self.node.meters.all().into_iter().for_each(|meter| out.collect(meter));
        self.read_topics(&mut out);
        self.read_disk(&mut out);
        self.read_cluster(&mut out);
        let groups = self.groups(Reach::ThisNode);
        let lags = groups.iter().flat_map(|group| {
            group.offsets.iter().filter_map(|each| Some(([&*group.name, &*each.topic], each.lag? as f64)))
        });
        let help = "Offsets between a group's commits and the ends of a topic's partitions.";
        out.add(("logmill_group_lag_records", help), ["group", "topic"], lags);
        let expiry = self.node.tls.iter().map(|tls| ([], tls.expiry_s() as f64));
        out.add(
            ("logmill_certificate_expiry_timestamp_seconds", "When the node's certificate expires."),
            [],
            expiry,
        );
        out
    }

    fn read_topics(&self, out: &mut Readings) {
        let (catalog, topics) = (&self.node.catalog, self.topics());
        let mut count = |name_and_help, counter: fn(&Traffic) -> &AtomicU64| {
            let read = |traffic: &Traffic| counter(traffic).load(Ordering::Relaxed) as f64;
            let rows =
                topics.iter().filter_map(|topic| Some(([&*topic.name], catalog.traffic(topic.id, read)?)));
            out.add(name_and_help, ["topic"], rows);
        };
        count(("logmill_topic_written_records_total", "Records that clients and jobs wrote."), |it| {
            &it.written_records
        });
        count(("logmill_topic_written_bytes_total", "Bytes that clients and jobs wrote."), |it| {
            &it.written_bytes
        });
        count(("logmill_topic_read_bytes_total", "Bytes that clients and jobs read."), |it| &it.read_bytes);

        let measured = topics.clone();
        let sizes = block_on(self.node.inspect(move |shard| {
            let bytes = |id| shard.storage().log(id).map(|log| log.bytes());
            Vec::from_iter(measured.iter().map(|topic| topic.all_partitions().filter_map(bytes).sum::<u64>()))
        }));
        let rows =
            topics.iter().zip(sizes.unwrap_or_default()).map(|(topic, bytes)| ([&*topic.name], bytes as f64));
        out.add(("logmill_topic_disk_bytes", "The size of this node's replicas."), ["topic"], rows);
    }

    fn read_disk(&self, out: &mut Readings) {
        if let Ok(space) = self.node.disk.space(&self.node.data_dir) {
            out.add_one(
                ("logmill_disk_size_bytes", "The size of the data folder's disk."),
                space.total_bytes as f64,
            );
            out.add_one(("logmill_disk_free_bytes", "The room that is left on it."), space.free_bytes as f64);
        }
        let look = |shard: &Shard| (shard.storage().is_full(), shard.damage_found());
        if let Ok((is_full, damage)) = block_on(self.node.inspect(look)) {
            out.add_one(
                ("logmill_disk_full", "1 while writes are refused for lack of room."),
                is_full.into(),
            );
            out.add_one(("logmill_disk_damage_total", "Places where a checksum failed."), damage as f64);
        }
    }

    fn read_cluster(&self, out: &mut Readings) {
        let status = self.cluster_status();
        let states = [("up", NodeState::Up), ("draining", NodeState::Draining), ("down", NodeState::Down)];
        let rows = states
            .map(|(name, state)| ([name], status.nodes.iter().filter(|it| it.state == state).count() as f64));
        out.add(("logmill_nodes", "The cluster's nodes, as this one sees them."), ["state"], rows);
        let own = status.nodes.iter().find(|node| node.id == status.seen_from);
        let (replicas, leaders, behind) =
            own.map_or((0, 0, 0), |own| (own.replicas, own.leaders, own.behind));
        for (name, help, count) in [
            (
                "logmill_has_controller",
                "1 if this node knows a controller.",
                usize::from(status.controller.is_some()),
            ),
            ("logmill_partitions", "The cluster's partitions.", status.partitions),
            ("logmill_partitions_leaderless", "Those that have no leader.", status.leaderless),
            ("logmill_partitions_behind", "Those with a replica that is down or not in sync.", status.behind),
            ("logmill_partitions_moving", "Those whose replicas are being moved.", status.moving),
            ("logmill_replicas", "This node's replicas.", replicas),
            ("logmill_replicas_leading", "Those that lead.", leaders),
            ("logmill_replicas_behind", "Those that are not in sync with their leader.", behind),
        ] {
            out.add_one((name, help), count as f64);
        }
    }
}
