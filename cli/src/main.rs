//! The `logmill` binary: a node, and the commands that manage one.
//!
//! A command that fails prints one line on standard error, and exits with 2 for bad usage or else 1.

mod acl;
mod address;
mod api;
mod backup;
mod cluster;
mod credentials;
mod examples;
mod group;
mod heap;
mod job;
mod kafka;
mod node;
mod output;
mod position;
mod sql;
mod storage;
mod target;
mod text_file;
mod time;
mod topic;
mod transform;
mod txn;
mod user;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};

use target::Target;

const EXIT_USAGE: u8 = 2;

#[derive(Parser)]
#[command(name = "logmill", version, about)]
enum Command {
    /// Run a node
    Start(node::Flags),
    /// Run a node in a scratch folder, with sensor readings and an example job
    #[command(mut_arg("data_dir", |flag| flag.env(None).help("Keep the data in this folder")))]
    Demo(node::demo::DemoFlags),
    /// Run SQL queries, and see their rows as they come
    Sql(sql::Flags),
    /// Deploy and inspect SQL jobs
    Job(Admin<job::Command>),
    /// Build, deploy and inspect WebAssembly transforms
    Transform(Admin<transform::Command>),
    /// Manage topics, and write and read their records
    Topic(Admin<topic::Command>),
    /// Inspect and move consumer groups
    Group(Admin<group::Command>),
    /// Inspect and abort transactions
    Txn(Admin<txn::Command>),
    /// Inspect the nodes, and move replicas between them
    Cluster(Admin<cluster::Command>),
    /// Manage users, and their quotas
    User(Admin<user::Command>),
    /// Manage what users may do
    Acl(Admin<acl::Command>),
    /// Copy a running cluster's topics, offsets and jobs, as of one moment, to a folder or a bucket
    Backup(backup::Flags),
    /// Put a backup into a running cluster that has none of its topics
    Restore(backup::Flags),
    /// Check or print the data folder of a node that is stopped
    #[command(subcommand)]
    Storage(storage::Command),
    /// Print a script with which a shell completes these commands
    Completion {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct Admin<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    target: Target,
}

fn command() -> clap::Command {
    examples::add(Command::command(), "logmill")
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    heap::start_small();
    let outcome = match command().try_get_matches().and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(Command::Start(flags)) => node::start(&flags),
        Ok(Command::Demo(flags)) => node::demo::run(flags),
        Ok(Command::Sql(flags)) => sql::run(flags),
        Ok(Command::Job(admin)) => job::run(admin.command, &admin.target),
        Ok(Command::Transform(admin)) => transform::run(admin.command, &admin.target),
        Ok(Command::Topic(admin)) => topic::run(admin.command, &admin.target),
        Ok(Command::Group(admin)) => group::run(admin.command, &admin.target),
        Ok(Command::Txn(admin)) => txn::run(admin.command, &admin.target),
        Ok(Command::Cluster(admin)) => cluster::run(admin.command, &admin.target),
        Ok(Command::User(admin)) => user::run(admin.command, &admin.target),
        Ok(Command::Acl(admin)) => acl::run(admin.command, &admin.target),
        Ok(Command::Backup(flags)) => backup::back_up(&flags),
        Ok(Command::Restore(flags)) => backup::restore(&flags),
        Ok(Command::Storage(command)) => storage::run(command),
        Ok(Command::Completion { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "logmill", &mut script);
            output::write(&script)
        }
        Err(misuse) => return explain(&misuse),
    };
    match outcome {
        Err(error) if !error.is::<output::Closed>() => {
            complain(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn complain(error: &anyhow::Error) {
    output::aside(&format!("error: {error:#}"));
    let fault = error.downcast_ref::<job::SqlFault>();
    fault.iter().flat_map(|fault| &fault.excerpt).for_each(|line| output::aside(line));
}

/// Prints help if that is what was asked for, or else folds clap's paragraphs into one line.
fn explain(misuse: &clap::Error) -> ExitCode {
    if !misuse.use_stderr() || misuse.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        misuse.exit();
    }
    let text = misuse.to_string();
    let causes =
        text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let causes: Vec<_> =
        causes.map(|part| part.lines().map(str::trim).collect::<Vec<_>>().join(" ")).collect();
    output::aside(&format!("{}; see --help", causes.join("; ")));
    ExitCode::from(EXIT_USAGE)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        super::command().debug_assert();
    }
}
