//! The simulator's quick seeds, and a test for each fault that it can bring about. `docs/guarantees.md` lists them.

use logmill_tests::simulation::Fault::*;
use logmill_tests::simulation::{Fault, Plan, describe, simulate};

/// Any change of the code changes a seed's history, so a test takes further seeds until it has met what it is for.
const SEEDS_MAX: usize = 30;

/// No seed may fail, and between them they must meet each of `expected`.
fn hold(plans: impl Iterator<Item = Plan>, seeds_min: usize, expected: &[&str]) {
    let mut missing = expected.to_vec();
    for (plan, done) in plans.zip(1..=SEEDS_MAX) {
        let report = simulate(&plan);
        assert!(report.complaints.is_empty(), "{}", describe(&plan, &report));
        missing.retain(|what| !report.counts.contains_key(*what));
        if missing.is_empty() && done >= seeds_min {
            return;
        }
    }
    panic!("{SEEDS_MAX} seeds never meet {missing:?}");
}

/// At least a seed for each size of cluster, from `first` on.
fn survive(first: u64, sizes: &[usize], faults: &[Fault], expected: &[&str]) {
    let plans = sizes.iter().cycle().zip(first..).map(|(nodes, seed)| Plan::of(seed, Some(*nodes), faults));
    hold(plans, sizes.len(), expected);
}

#[test]
fn quick_seeds_pass() {
    hold(
        (0..).map(|seed| Plan::of(seed, None, &[])),
        20,
        &["a write was Ok", "the job's output was right", "a topic was restored"],
    );
}

#[test]
fn one_seed_gives_one_history() {
    let digest = |seed| simulate(&Plan::of(seed, Some(3), &[Kill, Pause, BadWires])).digest;
    let [first, again, other] = [1, 1, 2].map(digest);
    assert!(first == again && first != other);
}

#[test]
fn fault_01_all_nodes_lose_power() {
    survive(100, &[1, 3], &[Blackout], &["Blackout", "an offset was committed"]);
}

#[test]
fn fault_02_a_crash_comes_at_any_step() {
    survive(200, &[1, 3], &[DiskFails], &["a node stopped for its disk"]);
}

#[test]
fn fault_03_a_sync_fails() {
    survive(300, &[1, 3], &[SyncFails], &["a node stopped for its disk"]);
}

#[test]
fn fault_04_bits_flip_on_one_replica() {
    survive(400, &[3, 3], &[BitFlips, Stop], &["BitFlips", "a fetch got KafkaStorageError"]);
}

#[test]
fn fault_06_a_node_returns_with_an_empty_disk() {
    survive(600, &[3, 3], &[DiskLost, Kill], &["DiskLost"]);
}

#[test]
fn fault_07_disks_fill() {
    survive(700, &[1, 3], &[DiskFills, Kill], &["KafkaStorageError"]);
}

#[test]
fn fault_08_an_old_leader_wakes_with_an_uncommitted_tail() {
    survive(800, &[3, 3], &[Pause, Partition], &["NotEnoughReplicasAfterAppend"]);
}

#[test]
fn fault_09_new_leaders_are_elected() {
    survive(900, &[3, 4], &[Kill, Stop, Pause], &["a fetch got NotLeaderOrFollower"]);
}

#[test]
fn fault_10_a_one_way_partition_or_a_stalled_disk_never_heals() {
    survive(1000, &[3, 3, 3], &[LastingHarm], &["a disk stalled for good", "a partition stayed for good"]);
}

#[test]
fn fault_11_replicas_catch_up_and_move_inside_transactions() {
    survive(
        1100,
        &[4, 4],
        &[Reassign, Decommission, Kill],
        &["Reassign", "Decommission", "a transaction was committed"],
    );
}

#[test]
fn fault_12_a_topic_is_recreated_while_a_node_is_away() {
    survive(1200, &[3], &[Absence], &["Absence", "a topic was deleted"]);
}

#[test]
fn fault_13_acknowledgements_are_lost_before_a_failover() {
    survive(1300, &[3, 3], &[BadClientWires, Kill], &["an answer was lost", "Kill"]);
}

#[test]
fn fault_14_writes_fail() {
    survive(1400, &[3], &[Stop, DiskFills, BadWires], &["a write was Failed"]);
}

#[test]
fn fault_15_requests_arrive_late() {
    survive(1500, &[1, 3], &[BadClientWires], &["a request came late"]);
}

#[test]
fn fault_16_the_coordinator_dies_and_timeouts_race_commits() {
    survive(1600, &[1, 3], &[PowerCut, DiskFails], &["an end was fenced", "a transaction was committed"]);
}

#[test]
fn fault_17_a_replica_stays_away_past_its_tombstones_and_then_leads() {
    survive(1700, &[4, 3], &[Absence], &["Absence"]);
}

#[test]
fn fault_18_a_job_crashes_and_its_old_owner_wakes() {
    survive(1800, &[1, 3, 3], &[Kill, Pause], &["the job was updated", "the job's output was right"]);
}
