//! `logmill job`: SQL jobs, through a node's HTTP API.

mod explain;
mod fault;
mod input_file;
mod progress;
mod run;
mod status;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use logmill_admin::{DeployRequest, Snapshot, Wasm};
use logmill_processor::{Deployment, JobStatus, Replay};

use fault::fault_in;
pub(crate) use fault::{SqlFault, in_source};

use crate::api::Api;
use crate::output::{self, Format, Table, row};
use crate::target::{Target, key_value};
use crate::text_file;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start a job from a file of SQL, or update the job of that name
    Deploy(Deploy),
    /// Run a job on files to their end, with no node, and print its rows as JSON lines
    Run(run::Flags),
    /// List jobs
    #[command(alias = "ls")]
    List,
    /// Show a job's progress, and why it is silent if it is
    Status { name: String },
    /// Show the operators that a job runs
    Explain { name: String },
    /// Stop a job at a commit; its windows stay open
    Pause { name: String },
    /// Let a paused or failed job go on
    Resume { name: String },
    /// Read what the sources hold now, close every window, and finish the job
    Drain { name: String },
    /// Copy a job's state and offsets, for `deploy --from-snapshot`
    Snapshot { name: String },
    /// Run a job's dead letters through it again
    Replay { name: String },
    /// Stop jobs and delete their state; their output stays
    Delete {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Deploy {
    file: PathBuf,
    /// [default: the file's name without its extension]
    #[arg(long)]
    name: Option<String>,
    /// The value of ${KEY} in the file; may be repeated
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_value)]
    params: Vec<(String, String)>,
    /// Check the job, say what a deploy would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Start a new job with the state and offsets of a snapshot
    #[arg(long, value_name = "ID")]
    from_snapshot: Option<String>,
    /// Show progress until a bounded job has finished, or an endless one has caught up
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
}

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    // Not for `run`, which needs no node, and so no password or certificate.
    let api = || target.api();
    let format = target.format();
    match command {
        Command::Deploy(flags) => deploy(&api()?, flags, format),
        Command::Run(flags) => run::run(flags),
        Command::List if format == Format::Json => output::json(&api()?.list()?),
        Command::List => {
            let rows = api()?.list()?.into_iter().map(|job| {
                let counts = job.counts;
                row![
                    job.name,
                    job.state,
                    counts.records_in,
                    counts.records_out,
                    job.backlog,
                    job.watermark_ms
                ]
            });
            Table::new(&["job", "state", "records_in", "records_out", "backlog", "watermark_ms"], rows)
                .print(format)
        }
        Command::Status { name } if format == Format::Json => output::json(&api()?.status(&name)?),
        Command::Status { name } => status::print(&api()?.status(&name)?),
        Command::Explain { name } if format == Format::Json => output::json(&api()?.explain(&name)?),
        Command::Explain { name } => explain::print(&api()?.explain(&name)?),
        Command::Pause { name } => changed(&api()?.act(&name, "pause")?, "Paused", format),
        Command::Resume { name } => changed(&api()?.act(&name, "resume")?, "Resumed", format),
        Command::Drain { name } => {
            let api = api()?;
            api.act::<JobStatus>(&name, "drain")?;
            changed(&progress::follow(&api, &name)?, "Drained", format)
        }
        Command::Snapshot { name } => {
            let taken: Snapshot = api()?.act(&name, "snapshot")?;
            if format == Format::Json { output::json(&taken) } else { output::line(&taken.snapshot) }
        }
        Command::Replay { name } => replayed(api()?.act(&name, "replay")?, format),
        Command::Delete { names } => {
            let api = api()?;
            output::for_each_name(&names, &["job", "status"], format, |name| {
                api.delete(name).map(|()| row![name, "deleted"])
            })
        }
    }
}

pub(crate) fn changed(job: &JobStatus, verb: &str, format: Format) -> Result<()> {
    if format == Format::Json {
        output::json(job)
    } else {
        output::line(&format!(
            "{verb} {} {}.",
            if job.transform.is_some() { "transform" } else { "job" },
            job.name
        ))
    }
}

fn replayed(replay: Replay, format: Format) -> Result<()> {
    if format == Format::Json {
        return output::json(&replay);
    }
    if replay.passed_over > 0 {
        output::notice(&format!(
            "passed over {} that no source of the job gave",
            status::records(replay.passed_over)
        ));
    }
    output::line(&format!("Replayed {}.", status::records(replay.replayed)))
}

fn deploy(api: &Api, flags: Deploy, format: Format) -> Result<()> {
    let sql = text_file::read(&flags.file)?;
    let stem = || Some(flags.file.file_stem()?.to_str()?.to_owned());
    let name = flags.name.or_else(stem).context("the file's name cannot name a job; give --name")?;
    let params = flags.params.into_iter().collect();
    let modules =
        logmill_sql::read_modules(&sql, &params, |module| module_beside(&flags.file, module).map(Wasm));
    let request = DeployRequest {
        name,
        modules: modules.map_err(|error| fault_in(&flags.file, &sql, &error))?,
        sql,
        params,
        dry_run: flags.dry_run,
        from_snapshot: flags.from_snapshot,
    };
    let deployment =
        api.deploy(&request).map_err(|error| match in_source(error, &flags.file, &request.sql, Some) {
            fault if fault.is::<SqlFault>() => fault,
            other => other.context(format!("cannot deploy job {:?}", request.name)),
        })?;
    print_deployment(&deployment, "job", format)?;
    if flags.wait { progress::follow(api, &request.name).map(drop) } else { Ok(()) }
}

/// A module's path in SQL starts from the folder of the job's file.
fn module_beside(job: &Path, module: &str) -> Result<Vec<u8>, String> {
    crate::transform::read_module(&job.parent().unwrap_or(job).join(module))
        .map_err(|error| format!("{error:#}"))
}

pub(crate) fn print_deployment(deployment: &Deployment, kind: &str, format: Format) -> Result<()> {
    if format == Format::Json {
        return output::json(deployment);
    }
    deployment.notices.iter().for_each(|notice| output::notice(notice));
    summary(deployment, kind).iter().try_for_each(|line| output::line(line))
}

fn summary(deployment: &Deployment, kind: &str) -> Vec<String> {
    let Deployment { name, updated, dry_run, created_topics, kept_state, .. } = deployment;
    let tense = |done: &str, would: &str| if *dry_run { format!("Would {would}") } else { done.to_owned() };
    let verb = if *updated { tense("Updated", "update") } else { tense("Deployed", "deploy") };
    let mut lines = vec![format!("{verb} {kind} {name}.")];
    lines.extend(created_topics.iter().map(|topic| format!("{} topic {topic}.", tense("Created", "create"))));
    lines.extend(
        kept_state.iter().map(|operator| format!("{} the state of {operator}.", tense("Kept", "keep"))),
    );
    lines
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn a_run_on_files_ignores_how_a_node_would_be_reached() {
        let words = ["logmill", "job", "run", "missing.sql", "--tls-ca", "missing.pem"];
        let Ok(crate::Command::Job(admin)) = crate::Command::try_parse_from(words) else {
            panic!("it is a command of jobs");
        };
        let error = super::run(admin.command, &admin.target).unwrap_err();
        assert_eq!(error.to_string(), "cannot read missing.sql");
    }
}
