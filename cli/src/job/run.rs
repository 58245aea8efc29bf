//! `logmill job run`: a job on files, with no node.
//!
//! Each file stands for a topic of one partition. Rows go to standard output; what a node would send to the
//! dead-letter and late topics goes to standard error.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use logmill_processor::Limits;
use logmill_processor::offline::{Outgoing, Place, Rest, Run, STACK_BYTES, Target, Topics, compile_module};
use logmill_protocol::batch::BatchBuilder;
use logmill_sql::plan::{Format, JobPlan, JsonOptions, Operator, Source};

use super::fault::fault_in;
use super::input_file::InputFile;
use super::module_beside;
use crate::target::key_value;
use crate::topic::input::Layout;
use crate::{output, text_file, time};

/// An updating table's changes are printed at least this often.
const ROUNDS_PER_COMMIT: usize = 64;
const OUTPUT_BYTES: usize = 64 << 10;
/// How much of a rejected record is shown.
const EXCERPT_BYTES: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Flags {
    file: PathBuf,
    /// A source table's records, one value a line; may be repeated
    #[arg(long = "input", value_name = "TABLE=FILE", value_parser = key_value)]
    inputs: Vec<(String, String)>,
    /// Like --input, for whole records with keys and headers, as `topic consume` prints them
    #[arg(long = "records", value_name = "TABLE=FILE", value_parser = key_value)]
    records: Vec<(String, String)>,
    /// The value of ${KEY} in the file; may be repeated
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_value)]
    params: Vec<(String, String)>,
}

pub(super) fn run(flags: Flags) -> Result<()> {
    let sql = text_file::read(&flags.file)?;
    let modules = |module: &str| compile_module(&module_beside(&flags.file, module)?);
    let plan = logmill_sql::plan_with(&sql, &flags.params.iter().cloned().collect(), &modules);
    let mut plan = plan.map_err(|error| fault_in(&flags.file, &sql, &error))?;
    let mut files = Files {
        inputs: open_inputs(&plan, &flags)?,
        is_labelled: spell_as_json(&mut plan),
        text: String::new(),
        is_closed: false,
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let outcome = run_to_end(&plan, &mut files);
        ensure!(!files.is_closed, output::Closed);
        output::write(files.text.as_bytes()).and(outcome)
    });
    thread
        .context("cannot start the job's thread")?
        .join()
        .map_err(|_| anyhow!("the job met an internal error"))?
}

fn run_to_end(plan: &JobPlan, files: &mut Files) -> Result<()> {
    let mut run = Run::start(plan, Limits::default(), &[], time::now_ms(), files)?;
    while !run.is_finished() {
        for _ in 0..ROUNDS_PER_COMMIT {
            if !run.round(time::now_ms(), files)? {
                break;
            }
        }
        run.commit(files)?;
    }
    Ok(())
}

/// One for each of the plan's sources, in their order.
fn open_inputs(plan: &JobPlan, flags: &Flags) -> Result<Vec<InputFile>> {
    let tables = Vec::from_iter(plan.nodes.iter().filter_map(|node| match &node.operator {
        Operator::Source(source) => Some(source.table.as_str()),
        _ => None,
    }));
    let given = flags
        .inputs
        .iter()
        .map(|input| (input, false))
        .chain(flags.records.iter().map(|input| (input, true)));
    if let Some(((unknown, _), _)) = given.clone().find(|((table, _), _)| !tables.contains(&table.as_str())) {
        let known = Vec::from_iter(std::collections::BTreeSet::from_iter(tables));
        bail!("the job reads no table {unknown:?}; it reads {}", known.join(", "));
    }
    let open = |&table: &&str| {
        let mut own = given.clone().filter(|((name, _), _)| name == table);
        let ((_, path), is_whole) =
            own.next().with_context(|| format!("table {table} has no records; give --input {table}=FILE"))?;
        ensure!(own.next().is_none(), "table {table} is given more than one file");
        let layout = if is_whole {
            Layout::Json
        } else {
            Layout::Template(r"%v\n".parse().expect("it is a template"))
        };
        let file = InputFile::open(Path::new(path), layout)?;
        let is_read_once = tables.iter().filter(|&&other| other == table).count() == 1;
        ensure!(
            is_read_once || Path::new(path).is_file(),
            "the job reads table {table} twice, so {path} must be a plain file"
        );
        Ok(file)
    };
    tables.iter().map(open).collect()
}

/// Makes every sink write JSON. Returns whether a value alone would not tell all about a row.
fn spell_as_json(plan: &mut JobPlan) -> bool {
    let (mut tables, mut has_keys) = (std::collections::BTreeSet::new(), false);
    for node in &mut plan.nodes {
        let Operator::Sink(sink) = &mut node.operator else { continue };
        tables.insert(sink.table.clone());
        has_keys |= sink.key.is_some();
        for format in sink.key.iter_mut().map(|key| &mut key.format).chain([&mut sink.format]) {
            if !matches!(format, Format::Json(_)) {
                *format = Format::Json(JsonOptions::default());
            }
        }
    }
    has_keys || tables.len() > 1
}

struct Files {
    inputs: Vec<InputFile>,
    is_labelled: bool,
    /// Rows that are not printed yet.
    text: String,
    is_closed: bool,
}

impl Topics for Files {
    fn partitions(&self, _: &Source) -> usize {
        1
    }

    fn read(&mut self, from: Place, batch: &mut BatchBuilder) -> Result<Rest, String> {
        self.inputs[from.reader].read(batch).map_err(|error| format!("{error:#}"))
    }

    fn write(&mut self, to: Target, record: Outgoing) -> Result<(), String> {
        let json = |bytes: Option<&[u8]>| {
            output::escape_json(&String::from_utf8_lossy(bytes.unwrap_or(b"null"))).into_owned()
        };
        self.text += &match to {
            Target::Sink(sink) if self.is_labelled => {
                let key = record.key.map_or_else(String::new, |key| format!(r#""key":{},"#, json(Some(key))));
                format!(
                    "{{\"table\":{},{key}\"value\":{}}}\n",
                    output::json_text(&sink.table),
                    json(record.value)
                )
            }
            Target::Sink(_) => json(record.value) + "\n",
            Target::DeadLetters => return report("dead letter", record),
            Target::Late => return report("late", record),
            Target::State => return Ok(()),
        };
        if self.text.len() < OUTPUT_BYTES {
            return Ok(());
        }
        let written = output::write(std::mem::take(&mut self.text).as_bytes());
        self.is_closed = written.as_ref().is_err_and(|error| error.is::<output::Closed>());
        written.map_err(|error| error.to_string())
    }
}

fn report(verdict: &str, record: Outgoing) -> Result<(), String> {
    let header = |wanted: &str| record.headers.iter().rfind(|(name, _)| *name == wanted.as_bytes())?.1;
    let value = record.value.unwrap_or_default();
    let (shown, more) = value.split_at(value.len().min(EXCERPT_BYTES));
    let (cause, cut) = (
        String::from_utf8_lossy(header("logmill.error").unwrap_or_default()),
        if more.is_empty() { "" } else { "..." },
    );
    output::aside(&format!("{verdict}: {cause}: {}{cut}", String::from_utf8_lossy(shown)));
    Ok(())
}
