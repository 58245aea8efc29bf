//! `logmill topic`: topics, their settings and their records.

mod consume;
pub(crate) mod input;
pub(crate) mod json;
mod produce;
mod settings;
mod template;

use anyhow::{Context, Result, ensure};
use logmill_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use logmill_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use logmill_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use logmill_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest,
};
use logmill_protocol::{ErrorCode, wire_text};

use crate::kafka::{Client, Isolation, REQUEST_TIMEOUT_MS, check, code_of, no_such_topic, only, with_leader};
use crate::output::{self, Format, Report, Table, row};
use crate::position::Position;
use crate::target::{Target, key_value};

/// Leaves a count to the cluster's settings.
const CLUSTER_DEFAULT: i16 = -1;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create topics
    Create(Create),
    /// List topics
    #[command(alias = "ls")]
    List {
        /// Include the cluster's own topics
        #[arg(short, long)]
        internal: bool,
    },
    /// Show a topic's partitions, offsets and settings
    Describe { topic: String },
    /// Change a topic's settings, or add partitions
    Alter(Alter),
    /// Delete topics with their records
    Delete {
        #[arg(required = true)]
        topics: Vec<String>,
    },
    /// Delete the records before an offset or a time
    Trim(Trim),
    /// Write records from standard input, one a line
    Produce(produce::Produce),
    /// Print records
    Consume(consume::Consume),
}

#[derive(clap::Args, Default)]
pub(crate) struct Create {
    #[arg(required = true)]
    topics: Vec<String>,
    /// [default: the cluster's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Copies of each partition [default: the cluster's]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// A setting, such as retention.ms=3600000; may be repeated
    #[arg(short = 'c', long, alias = "topic-config", value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,
    /// Succeed if a topic exists already, and leave it as it is
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Alter {
    topic: String,
    /// Give a setting a value; may be repeated
    #[arg(short, long, group = "change", value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,
    /// Return a setting to its default; may be repeated
    #[arg(short, long, group = "change", value_name = "KEY")]
    delete: Vec<String>,
    /// Grow to this many partitions, which moves keys to other partitions
    #[arg(short, long, group = "change", value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
}

#[derive(clap::Args)]
pub(crate) struct Trim {
    topic: String,
    /// The first record to keep: an offset, +N, -N, @TIME or end
    #[arg(short, long, allow_hyphen_values = true)]
    offset: Position,
    /// Only these partitions, separated by commas
    #[arg(short, long, value_delimiter = ',', value_name = "N")]
    partitions: Vec<i32>,
}

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    let (mut client, format) = (target.connect()?, target.format());
    let failed = |verb: &str, topic: &str| format!("cannot {verb} topic {topic:?}");
    match command {
        Command::Create(flags) => {
            output::for_each_name(&flags.topics, &["topic", "status"], format, |topic| {
                Ok(row![topic, create(&mut client, topic, &flags).context(failed("create", topic))?])
            })
        }
        Command::List { internal } => list(&mut client, internal)?.print(format),
        Command::Describe { topic } => {
            describe(&mut client, &topic).context(failed("describe", &topic))?.print(format)
        }
        Command::Alter(flags) => alter(&mut client, &flags, format).context(failed("alter", &flags.topic)),
        Command::Delete { topics } => output::for_each_name(&topics, &["topic", "status"], format, |topic| {
            delete(&mut client, topic).context(failed("delete", topic))?;
            Ok(row![topic, "deleted"])
        }),
        Command::Trim(flags) => {
            trim(&mut client, &flags).context(failed("trim", &flags.topic))?.print(format)
        }
        Command::Produce(flags) => produce::run(client, &flags, format),
        Command::Consume(flags) => consume::run(client, &flags, target.format),
    }
}

pub(crate) fn ensure_exists(client: &mut Client, name: &str) -> Result<()> {
    create(client, name, &Create { if_not_exists: true, ..Create::default() }).map(drop)
}

fn create(client: &mut Client, name: &str, flags: &Create) -> Result<&'static str> {
    let setting = |(key, value): &(String, String)| {
        CreatableTopicConfig::default().with_name(wire_text(key)).with_value(Some(wire_text(value)))
    };
    let topic = CreatableTopic::default()
        .with_name(wire_text(name))
        .with_num_partitions(flags.partitions.unwrap_or(CLUSTER_DEFAULT.into()))
        .with_replication_factor(flags.replicas.unwrap_or(CLUSTER_DEFAULT))
        .with_configs(flags.set.iter().map(setting).collect());
    let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(REQUEST_TIMEOUT_MS);
    let outcome = client.ask_controller(|controller| {
        let result = only(controller.call(&request)?.topics)?;
        Ok(check(result.error_code, result.error_message.as_ref())?)
    });
    match outcome {
        Err(error) if flags.if_not_exists && code_of(&error) == Some(ErrorCode::TopicAlreadyExists) => {
            Ok("exists")
        }
        outcome => outcome.map(|()| "created"),
    }
}

fn list(client: &mut Client, internal: bool) -> Result<Table> {
    let mut topics = client.topics()?;
    topics.retain(|topic| internal || !topic.is_internal);
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    let rows = topics.iter().map(|topic| {
        let replicas = topic.partitions.first().map(|partition| partition.replica_nodes.len());
        row![topic.name.as_ref().map(|name| name.as_str()), topic.partitions.len(), replicas]
    });
    Ok(Table::new(&["topic", "partitions", "replicas"], rows))
}

fn describe(client: &mut Client, topic: &str) -> Result<Report> {
    let partitions = client.partitions(topic)?;
    // A partition without a leader has no offsets to show, and is when a description is most wanted.
    let led = with_leader(&partitions);
    let starts = client.offsets(topic, &led, Position::START, Isolation::Uncommitted)?;
    let stables = client.offsets(topic, &led, Position::END, Isolation::Committed)?;
    let ends = client.offsets(topic, &led, Position::END, Isolation::Uncommitted)?;
    let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect::<Vec<_>>();
    let rows = partitions.iter().map(|each| {
        let (index, leader) = (each.partition_index, Some(each.leader_id.0).filter(|id| *id >= 0));
        let (replicas, in_sync) = (ids(&each.replica_nodes), ids(&each.isr_nodes));
        row![index, leader, replicas, in_sync, starts.get(&index), stables.get(&index), ends.get(&index)]
    });
    let columns =
        &["partition", "leader", "replicas", "in_sync", "start_offset", "stable_offset", "end_offset"];
    Ok(Report {
        fields: vec![("topic", topic.into())],
        tables: vec![
            ("partitions", Table::new(columns, rows)),
            ("settings", settings::table(client, topic)?),
        ],
    })
}

fn alter(client: &mut Client, flags: &Alter, format: Format) -> Result<()> {
    let count = client.partitions(&flags.topic)?.len() as i32;
    let wanted = flags.partitions.unwrap_or(count);
    ensure!(wanted >= count, "it has {count} partitions, and partitions cannot be taken away");
    // Settings first: unlike new partitions, they can be changed back.
    settings::alter(client, &flags.topic, &flags.set, &flags.delete)?;
    if wanted > count {
        let growth = CreatePartitionsTopic::default()
            .with_name(wire_text(&flags.topic))
            .with_count(wanted)
            .with_assignments(None);
        let request =
            CreatePartitionsRequest::default().with_topics(vec![growth]).with_timeout_ms(REQUEST_TIMEOUT_MS);
        client.ask_controller(|controller| {
            let result = only(controller.call(&request)?.results)?;
            Ok(check(result.error_code, result.error_message.as_ref())?)
        })?;
    }
    Table::new(&["topic", "status"], [row![flags.topic, "altered"]]).print(format)
}

fn delete(client: &mut Client, topic: &str) -> Result<()> {
    let request = DeleteTopicsRequest::default()
        .with_topic_names(vec![wire_text(topic)])
        .with_timeout_ms(REQUEST_TIMEOUT_MS);
    client.ask_controller(|controller| {
        let result = only(controller.call(&request)?.responses)?;
        match check(result.error_code, result.error_message.as_ref()) {
            Err(refused) if refused.code == ErrorCode::UnknownTopicOrPartition => Err(no_such_topic()),
            outcome => Ok(outcome?),
        }
    })
}

fn trim(client: &mut Client, flags: &Trim) -> Result<Table> {
    let topic = &flags.topic;
    let partitions = client.choose_partitions(topic, &flags.partitions)?;
    let offsets = client.offsets(topic, &partitions, flags.offset, Isolation::Uncommitted)?;
    // Checked for all before any is trimmed, since a trim cannot be undone.
    for (partition, end) in client.offsets(topic, &partitions, Position::END, Isolation::Uncommitted)? {
        ensure!(
            offsets[&partition] <= end,
            "partition {partition} ends at offset {end}; give a lower --offset, or choose others with --partitions"
        );
    }
    let starts = client.ask_leaders(topic, &partitions, |leader, led| {
        let cut = |index: &i32| {
            DeleteRecordsPartition::default().with_partition_index(*index).with_offset(offsets[index])
        };
        let cuts = DeleteRecordsTopic::default()
            .with_name(wire_text(topic))
            .with_partitions(led.iter().map(cut).collect());
        let request =
            DeleteRecordsRequest::default().with_topics(vec![cuts]).with_timeout_ms(REQUEST_TIMEOUT_MS);
        let results = only(leader.call(&request)?.topics)?.partitions.into_iter();
        Ok(results
            .map(|each| (each.partition_index, check(each.error_code, None).map(|()| each.low_watermark)))
            .collect())
    })?;
    Ok(Table::new(
        &["partition", "start_offset"],
        starts.iter().map(|(partition, start)| row![partition, start]),
    ))
}
