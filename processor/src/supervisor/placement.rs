//! Which node should own a job, and which should have its workers. Both follow the leaders of the partitions that
//! the job reads. These are wishes, from one node's view of the cluster: no guarantee rests on them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use logmill_broker::Client;
use logmill_protocol::ids::{NodeId, PartitionId};

use crate::names::JobName;
use crate::parallel::worker_of;

/// For each node that can take work, how many of a job's input partitions it leads.
#[derive(Debug, Clone)]
pub(super) struct Leaders(BTreeMap<NodeId, usize>);

impl Leaders {
    pub(super) fn of(client: &Client, topics: &[String]) -> Self {
        let mut led = BTreeMap::from_iter(client.nodes().into_iter().map(|node| (node, 0)));
        for topic in topics.iter().filter_map(|name| client.topic(name)) {
            let leaders = (0..topic.partitions)
                .filter_map(|index| client.leader(PartitionId { topic: topic.id, index }));
            leaders.for_each(|leader| _ = led.entry(leader).and_modify(|count| *count += 1));
        }
        Self(led)
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(NodeId) -> bool) {
        self.0.retain(|node, _| keep(*node));
    }

    /// The node that leads most. A tie goes to the present owner, or else by the name, which spreads jobs out.
    pub(super) fn owner(&self, job: &JobName, present: Option<NodeId>) -> Option<NodeId> {
        let lot = |node: NodeId| worker_of(format!("{node} {job}").as_bytes(), usize::MAX);
        self.0
            .iter()
            .max_by_key(|&(&node, led)| (led, Some(node) == present, lot(node)))
            .map(|(node, _)| *node)
    }

    /// The node of each worker. The first is with the lead, and the next go where most partitions wait for one.
    /// Once every partition has a worker on its node, the rest are spread evenly.
    pub(super) fn seats(&self, lead: NodeId, workers: usize) -> Vec<NodeId> {
        let mut seats = vec![lead];
        while seats.len() < workers {
            let need = |&(&node, &led): &(&NodeId, &usize)| {
                let seated = seats.iter().filter(|&&seat| seat == node).count();
                (led.div_ceil(seated + 1) * usize::from(led > seated), Reverse(seated), node == lead)
            };
            seats.push(self.0.iter().max_by_key(need).map_or(lead, |(node, _)| *node));
        }
        seats[1..].sort();
        seats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaders(led: [usize; 3]) -> Leaders {
        Leaders((1..).map(NodeId).zip(led).collect())
    }

    #[test]
    fn workers_go_where_the_partitions_are_led() {
        for (led, workers, expected) in [
            ([3, 3, 2], 1, &[1][..]),
            ([3, 3, 2], 3, &[1, 2, 3]),
            ([3, 3, 2], 4, &[1, 1, 2, 3]),
            ([4, 4, 0], 4, &[1, 1, 2, 2]),
            ([8, 0, 0], 4, &[1, 1, 1, 1]),
            ([1, 0, 0], 3, &[1, 2, 3]),
        ] {
            let seats = leaders(led).seats(NodeId(1), workers);
            assert_eq!(Vec::from_iter(seats.iter().map(|node| node.0)), expected, "{led:?}");
        }
    }

    #[test]
    fn a_job_moves_only_to_a_node_that_leads_more_and_ties_spread_jobs_out() {
        let name = |number| JobName::parse(&format!("job-{number}")).unwrap();
        assert_eq!(leaders([2, 3, 3]).owner(&name(0), Some(NodeId(3))), Some(NodeId(3)));
        assert_eq!(leaders([2, 4, 2]).owner(&name(0), Some(NodeId(3))), Some(NodeId(2)));
        let owners =
            Vec::from_iter((0..90).filter_map(|number| leaders([1, 1, 1]).owner(&name(number), None)));
        for node in 1..=3 {
            assert!(owners.iter().filter(|owner| owner.0 == node).count() >= 15, "{owners:?}");
        }
    }
}
