//! `logmill group`: consumer groups, their members and their lag.

mod members;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use logmill_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use logmill_protocol::messages::{
    DeleteGroupsRequest, ListGroupsRequest, OffsetCommitRequest, OffsetFetchRequest,
};
use logmill_protocol::{ErrorCode, wire_text};

use members::{Member, look_up};

use crate::kafka::{Client, Coordinator, Isolation, Offsets, Refused, check, only, with_leader};
use crate::output::{self, Report, Table, row};
use crate::position::Position;
use crate::target::Target;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List groups
    #[command(alias = "ls")]
    List,
    /// Show a group's members, and its lag on each partition
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Seek(Seek),
    /// Delete groups that have no members, with their offsets
    Delete {
        #[arg(required = true)]
        groups: Vec<String>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Seek {
    group: String,
    /// Where to read next: start, end, an offset, +N, -N or @TIME
    #[arg(long, allow_hyphen_values = true, value_name = "OFFSET")]
    to: Position,
    /// These topics, separated by commas [default: those that the group has offsets for]
    #[arg(short, long, value_delimiter = ',', value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only these partitions of each topic, separated by commas
    #[arg(short, long, value_delimiter = ',', value_name = "N")]
    partitions: Vec<i32>,
    /// Print the new offsets and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// How the classic protocol describes a group that does not exist.
const STATE_DEAD: &str = "Dead";

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    let (mut client, format) = (target.connect()?, target.format());
    let failed = |verb: &str, group: &str| format!("cannot {verb} group {group:?}");
    match command {
        Command::List => list(&mut client)?.print(format),
        Command::Describe { group } => {
            describe(&mut client, &group).context(failed("describe", &group))?.print(format)
        }
        Command::Seek(flags) => {
            seek(&mut client, &flags).context(failed("move", &flags.group))?.print(format)
        }
        Command::Delete { groups } => output::for_each_name(&groups, &["group", "status"], format, |group| {
            delete(&mut client, group).context(failed("delete", group))?;
            Ok(row![group, "deleted"])
        }),
    }
}

fn list(client: &mut Client) -> Result<Table> {
    let mut groups = client.ask_all(|broker| {
        let listed = broker.call(&ListGroupsRequest::default())?;
        check(listed.error_code, None)?;
        Ok(listed.groups)
    })?;
    groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
    let rows = groups
        .iter()
        .map(|each| row![each.group_id.as_str(), each.group_state.as_str(), each.group_type.as_str()]);
    Ok(Table::new(&["group", "state", "type"], rows))
}

fn describe(client: &mut Client, id: &str) -> Result<Report> {
    let group = look_up(client, id)?;
    if group.state == STATE_DEAD {
        bail!(Refused::from(ErrorCode::GroupIdNotFound));
    }
    let committed = committed_offsets(client, id)?;
    let mut readers = BTreeMap::<&str, BTreeMap<i32, Option<&Member>>>::new();
    for (topic, offsets) in &committed {
        readers.insert(topic, offsets.keys().map(|&partition| (partition, None)).collect());
    }
    for member in &group.members {
        for (topic, partitions) in &member.assigned {
            readers.entry(topic).or_default().extend(partitions.iter().map(|&index| (index, Some(member))));
        }
    }
    let (mut rows, mut total_lag) = (Vec::new(), 0);
    for (topic, readers) in readers {
        let (starts, ends) = bounds(client, topic).context(topic.to_owned())?;
        for (partition, reader) in readers {
            let offset = committed.get(topic).and_then(|offsets| offsets.get(&partition));
            let (start, end) = (starts.get(&partition), ends.get(&partition));
            // Records that are gone from the log are not waiting to be read.
            let lag = end.zip(offset.max(start)).map(|(end, next)| (end - next).max(0));
            total_lag += lag.unwrap_or(0);
            rows.push(row![topic, partition, offset, end, lag, reader.map(|member| &member.id)]);
        }
    }
    let members = group.members.iter().map(|member| {
        let count: usize = member.assigned.iter().map(|(_, partitions)| partitions.len()).sum();
        row![member.id, member.client_id, member.host, count]
    });
    Ok(Report {
        fields: vec![
            ("group", id.into()),
            ("state", group.state.as_str().into()),
            ("assignor", group.assignor.as_str().into()),
            ("total_lag", total_lag.into()),
        ],
        tables: vec![
            (
                "partitions",
                Table::new(&["topic", "partition", "offset", "end_offset", "lag", "member"], rows),
            ),
            ("members", Table::new(&["member", "client_id", "host", "partitions"], members)),
        ],
    })
}

/// The start and end of each partition that has a leader. A member may still hold a deleted topic.
fn bounds(client: &mut Client, topic: &str) -> Result<(Offsets, Offsets)> {
    if !client.has_topic(topic)? {
        return Ok(Default::default());
    }
    let led = with_leader(&client.partitions(topic)?);
    let mut offsets = |position| client.offsets(topic, &led, position, Isolation::Uncommitted);
    Ok((offsets(Position::START)?, offsets(Position::END)?))
}

fn seek(client: &mut Client, flags: &Seek) -> Result<Table> {
    let members = look_up(client, &flags.group)?.members.len();
    ensure!(members == 0, Refused::from(ErrorCode::NonEmptyGroup));
    let committed = committed_offsets(client, &flags.group)?;
    let topics: BTreeSet<&String> =
        if flags.topics.is_empty() { committed.keys().collect() } else { flags.topics.iter().collect() };
    ensure!(!topics.is_empty(), "it has no offsets; name its topics with --topics");
    let (mut rows, mut commits) = (Vec::new(), Vec::new());
    for topic in topics {
        let offsets = client
            .choose_partitions(topic, &flags.partitions)
            .and_then(|partitions| {
                client.offsets_in_log(topic, &partitions, flags.to, Isolation::Uncommitted)
            })
            .context(topic.clone())?;
        let mut commit = OffsetCommitRequestTopic::default().with_name(wire_text(topic));
        for (partition, offset) in offsets {
            rows.push(row![
                topic,
                partition,
                committed.get(topic).and_then(|old| old.get(&partition)),
                offset
            ]);
            commit.partitions.push(
                OffsetCommitRequestPartition::default()
                    .with_partition_index(partition)
                    .with_committed_offset(offset),
            );
        }
        commits.push(commit);
    }
    if !flags.dry_run {
        let request =
            OffsetCommitRequest::default().with_group_id(wire_text(&flags.group)).with_topics(commits);
        client.ask_coordinator(Coordinator::Group, &flags.group, |coordinator| {
            let mut results =
                coordinator.call(&request)?.topics.into_iter().flat_map(|topic| topic.partitions);
            Ok(results.try_for_each(|result| check(result.error_code, None))?)
        })?;
    }
    Ok(Table::new(&["topic", "partition", "previous_offset", "offset"], rows))
}

fn delete(client: &mut Client, id: &str) -> Result<()> {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![wire_text(id)]);
    client.ask_coordinator(Coordinator::Group, id, |coordinator| {
        Ok(check(only(coordinator.call(&request)?.results)?.error_code, None)?)
    })
}

fn committed_offsets(client: &mut Client, id: &str) -> Result<BTreeMap<String, Offsets>> {
    let request = OffsetFetchRequest::default().with_group_id(wire_text(id)).with_topics(None);
    client.ask_coordinator(Coordinator::Group, id, |coordinator| {
        let fetched = coordinator.call(&request)?;
        check(fetched.error_code, None)?;
        let mut committed = BTreeMap::<String, Offsets>::new();
        for topic in &fetched.topics {
            for each in &topic.partitions {
                check(each.error_code, None)?;
                if each.committed_offset >= 0 {
                    let offsets = committed.entry(topic.name.to_string()).or_default();
                    offsets.insert(each.partition_index, each.committed_offset);
                }
            }
        }
        Ok(committed)
    })
}
