//! `logmill transform`: WebAssembly transforms, from a new project to its logs.

mod build;
mod init;
mod logs;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use logmill_admin::{TransformRequest, Wasm};
use logmill_processor::{MODULE_BYTES_MAX, Start, Transform};

use crate::api::Api;
use crate::job::{changed, print_deployment};
use crate::output::{self, Format, Table, row};
use crate::position::Position;
use crate::target::{Target, key_value};
use crate::{text_file, time};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a project for a new transform
    Init(init::Flags),
    /// Compile a project to NAME.wasm, in its folder
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Start a transform, or give the one of that name a new module
    Deploy(Deploy),
    /// List transforms; `logmill job status NAME` tells more
    #[command(alias = "ls")]
    List,
    /// Show what a transform has printed
    Logs(logs::Flags),
    /// Stop a transform at a commit
    Pause { name: String },
    /// Let a paused or failed transform go on
    Resume { name: String },
    /// Stop transforms and delete their state and logs; their output stays
    Delete {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Deploy {
    /// The module
    #[arg(long, value_name = "FILE.wasm")]
    file: PathBuf,
    /// [default: the file's name without its extension]
    #[arg(long)]
    name: Option<String>,
    /// The topic to read
    #[arg(short, long, value_name = "TOPIC")]
    input_topic: String,
    /// A topic to write; may be repeated. The first takes the records for which the module names none
    #[arg(short, long = "output-topic", value_name = "TOPIC", required = true, num_args = 1.., value_delimiter = ',')]
    output_topics: Vec<String>,
    /// An environment variable for the module; may be repeated
    #[arg(long = "var", value_name = "KEY=VALUE", value_parser = key_value)]
    variables: Vec<(String, String)>,
    /// Where a new transform starts in each partition: +N after the start, -N before the end, or @TIME [default: the end]
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true, value_parser = start)]
    from_offset: Option<Start>,
    /// How far out of order timestamps may be, for event-time timers
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration_ms)]
    watermark_delay: u64,
    /// How many workers it has [default: 1]
    #[arg(long, value_name = "N")]
    parallelism: Option<usize>,
    /// Let it take more workers while it has a backlog, up to this many
    #[arg(long, value_name = "N")]
    max_parallelism: Option<usize>,
    /// The module uses only the state and timers of each record's own key, so it can have several workers
    #[arg(long)]
    keyed: bool,
    /// Check the transform, say what a deploy would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Start a new transform with the state and offsets of a snapshot
    #[arg(long, value_name = "ID")]
    from_snapshot: Option<String>,
}

fn start(text: &str) -> Result<Start, &'static str> {
    match text.parse() {
        Ok(Position::AfterStart(count)) => Ok(Start::AfterStart(count.unsigned_abs())),
        Ok(Position::BeforeEnd(count)) => Ok(Start::BeforeEnd(count.unsigned_abs())),
        Ok(Position::Time(time_ms)) => Ok(Start::TimeMs(time_ms)),
        Ok(Position::At(_)) | Err(_) => Err(
            "write start, end, +N (after the start), -N (before the end) or @TIME, such as @2026-01-31T12:00:00Z",
        ),
    }
}

fn duration_ms(text: &str) -> Result<u64, &'static str> {
    time::parse_duration(&text.to_ascii_lowercase().replace(' ', ""))
        .map(i64::unsigned_abs)
        .ok_or("write a duration such as 500ms, 10s or 1h30m")
}

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    // Not for `init` and `build`, which need no node, and so no password or certificate.
    let api = || target.api();
    let format = target.format();
    let act = |name: &str, action: &str, verb: &str| -> Result<()> {
        let api = api()?;
        ensure_transform(&api, name)?;
        changed(&api.act(name, action)?, verb, format)
    };
    match command {
        Command::Init(flags) => init::run(&flags, format),
        Command::Build { folder } => build::run(&folder, format),
        Command::Deploy(flags) => deploy(&api()?, flags, format),
        Command::List => list(&api()?, format),
        Command::Logs(flags) => {
            ensure_transform(&api()?, &flags.name)?;
            logs::run(target.connect()?, &flags, format)
        }
        Command::Pause { name } => act(&name, "pause", "Paused"),
        Command::Resume { name } => act(&name, "resume", "Resumed"),
        Command::Delete { names } => {
            let api = api()?;
            output::for_each_name(&names, &["transform", "status"], format, |name| {
                ensure_transform(&api, name)?;
                api.delete(name).map(|()| row![name, "deleted"])
            })
        }
    }
}

fn ensure_transform(api: &Api, name: &str) -> Result<()> {
    ensure!(
        api.status(name)?.transform.is_some(),
        "{name} is a job of SQL, not a transform; use `logmill job`"
    );
    Ok(())
}

pub(crate) fn read_module(path: &Path) -> Result<Vec<u8>> {
    text_file::read_bytes(path, MODULE_BYTES_MAX)
}

fn deploy(api: &Api, flags: Deploy, format: Format) -> Result<()> {
    let stem = || Some(flags.file.file_stem()?.to_str()?.to_owned());
    let request = TransformRequest {
        module: Wasm(read_module(&flags.file)?),
        name: flags.name.or_else(stem).context("the file's name cannot name a transform; give --name")?,
        transform: Transform {
            input: flags.input_topic,
            outputs: flags.output_topics,
            variables: flags.variables.into_iter().collect(),
            start: flags.from_offset,
            watermark_delay_ms: flags.watermark_delay,
            parallelism: flags.parallelism,
            max_parallelism: flags.max_parallelism,
            keyed: flags.keyed,
        },
        dry_run: flags.dry_run,
        from_snapshot: flags.from_snapshot,
    };
    let deployment = api
        .deploy_transform(&request)
        .with_context(|| format!("cannot deploy transform {:?}", request.name))?;
    print_deployment(&deployment, "transform", format)
}

fn list(api: &Api, format: Format) -> Result<()> {
    const COLUMNS: &[&str] = &[
        "name",
        "state",
        "input",
        "outputs",
        "records_in",
        "records_out",
        "dead_letters",
        "backlog",
        "error",
    ];
    let rows = api.list()?.into_iter().filter_map(|job| {
        let (own, counts) = (job.transform?, job.counts);
        Some(row![
            job.name,
            job.state,
            own.input,
            own.outputs,
            counts.records_in,
            counts.records_out,
            counts.dead_letters,
            job.backlog,
            job.error
        ])
    });
    Table::new(COLUMNS, rows).print(format)
}
