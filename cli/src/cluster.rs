//! `logmill cluster`: the nodes, their health, and moving replicas between them.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use logmill_admin::RebalanceRequest;
use logmill_broker::{ClusterStatus, Move, NodeState};

use crate::api::Api;
use crate::output::{self, Format, Report, Table, row};
use crate::target::Target;

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what is down, behind or leaderless; exits with 1 if anything is
    Health,
    /// List the nodes
    Nodes,
    /// Move all replicas off a node, which then leaves the cluster and stops
    Decommission {
        #[arg(value_name = "NODE_ID")]
        node: i32,
        /// Keep the node after all. What has moved stays moved
        #[arg(long, conflicts_with = "no_wait")]
        cancel: bool,
        /// Return once the moves have begun
        #[arg(long)]
        no_wait: bool,
    },
    /// Spread replicas and leaders evenly over the nodes and racks
    Rebalance {
        /// Only show the moves
        #[arg(long)]
        dry_run: bool,
        /// Set how much each node copies for new replicas, in MiB a second [initially 100]
        #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
        rate: Option<u32>,
        /// Return once the moves have begun
        #[arg(long)]
        no_wait: bool,
    },
}

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    let (api, format) = (target.api()?, target.format());
    match command {
        Command::Health => health(&api.cluster()?, format),
        Command::Nodes => nodes(&api.cluster()?).print(format),
        Command::Decommission { node, cancel, no_wait } => {
            let status = if cancel {
                api.decommission(node, false)?;
                "stays"
            } else {
                decommission(&api, node, no_wait)?
            };
            Table::new(&["node", "status"], [row![node, status]]).print(format)
        }
        Command::Rebalance { dry_run, rate, no_wait } => {
            let moves =
                api.rebalance(&RebalanceRequest { dry_run, rate: rate.map(|mib| u64::from(mib) << 20) })?;
            let rows =
                moves.iter().map(|Move { topic, partition, from, to }| row![topic, partition, from, to]);
            Table::new(&["topic", "partition", "from", "to"], rows).print(format)?;
            if dry_run || no_wait {
                return Ok(());
            }
            follow(&api, "partitions", |status| Some(status.moving).filter(|left| *left > 0)).map(drop)
        }
    }
}

/// Gives the status to print.
fn decommission(api: &Api, node: i32, no_wait: bool) -> Result<&'static str> {
    let begun = api.decommission(node, true)?;
    let staying =
        begun.nodes.iter().filter(|each| !each.decommissioning && each.state != NodeState::Replaced);
    if staying.count() < 3 {
        output::notice("with fewer than three nodes, the cluster stops whenever one of them does");
    }
    if no_wait {
        return Ok("decommissioning");
    }
    let replicas = |status: &ClusterStatus| {
        status.nodes.iter().find(|each| each.id == node && each.decommissioning).map(|each| each.replicas)
    };
    let ended = follow(api, "replicas", replicas)?;
    let stays = ended.nodes.iter().any(|each| each.id == node && each.state != NodeState::Replaced);
    ensure!(!stays, "the decommission has been cancelled, and node {node} stays");
    Ok("decommissioned")
}

fn health(status: &ClusterStatus, format: Format) -> Result<()> {
    let down = status.nodes.iter().filter(|node| node.state != NodeState::Up).map(|node| node.id);
    let troubled = status
        .troubled
        .iter()
        .map(|each| row![each.topic, each.partition, each.leader, each.replicas, each.in_sync]);
    Report {
        fields: vec![
            ("healthy", status.healthy.into()),
            ("cluster_id", status.cluster_id.as_str().into()),
            ("seen_from", status.seen_from.into()),
            ("controller", status.controller.into()),
            ("nodes", status.nodes.len().into()),
            ("nodes_not_up", down.collect()),
            ("partitions", status.partitions.into()),
            ("leaderless", status.leaderless.into()),
            ("behind", status.behind.into()),
            ("moving", status.moving.into()),
        ],
        tables: vec![(
            "troubled",
            Table::new(&["topic", "partition", "leader", "replicas", "in_sync"], troubled),
        )],
    }
    .print(format)?;
    ensure!(status.healthy, "the cluster is not healthy; `logmill cluster nodes` shows each node");
    Ok(())
}

fn nodes(status: &ClusterStatus) -> Table {
    const COLUMNS: &[&str] =
        &["id", "address", "rack", "state", "decommissioning", "controller", "replicas", "leaders", "behind"];
    let rows = status.nodes.iter().map(|node| {
        let leads = status.controller == Some(node.id) && node.state != NodeState::Replaced;
        row![
            node.id,
            node.address,
            node.rack,
            node.state,
            node.decommissioning,
            leads,
            node.replicas,
            node.leaders,
            node.behind
        ]
    });
    Table::new(COLUMNS, rows)
}

/// Waits until nothing is `left`, with a bar if there is a terminal.
fn follow(api: &Api, what: &str, left: impl Fn(&ClusterStatus) -> Option<usize>) -> Result<ClusterStatus> {
    let (mut total, mut has_warned) = (0, false);
    loop {
        let status = api.cluster();
        output::redraw("");
        let status = status
            .map_err(|error| anyhow!("{error}; the moves go on, and `logmill cluster health` shows them"))?;
        let Some(left) = left(&status) else { return Ok(status) };
        if status.leaderless > 0 && !std::mem::replace(&mut has_warned, true) {
            output::notice("a partition that has no leader cannot move; `logmill cluster health` names any");
        }
        total = total.max(left);
        let done = total - left;
        output::redraw(&format!("{} {done} of {total} {what} moved", output::bar(done as u64, total as u64)));
        std::thread::sleep(POLL);
    }
}
