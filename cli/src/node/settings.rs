//! Gathers a node's settings: the file, then `LOGMILL_*` variables, then `--set`. The last one wins.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use logmill_broker::Settings;
use logmill_processor::SECRET_VARIABLE_PREFIX;
use toml::{Table, Value};

use crate::text_file;

const PREFIX: &str = "LOGMILL_";

pub(super) fn gather(file: Option<&Path>, flags: &[(String, String)]) -> Result<Settings> {
    let mut settings = Settings::default();
    if let Some(path) = file {
        let text = text_file::read(path)?;
        let table: Table = text.parse().map_err(|error| syntax_error(path, &text, &error))?;
        apply(&mut settings, "", &table).with_context(|| path.display().to_string())?;
    }
    for (variable, value) in std::env::vars_os() {
        let Some(variable) = variable.to_str().filter(|name| name.starts_with(PREFIX)) else { continue };
        let typed = variable[PREFIX.len()..].to_lowercase().replace('_', ".");
        if Settings::names().any(|name| name == typed) {
            let value = value.to_str().with_context(|| format!("{variable} is not UTF-8"))?;
            settings.set(&typed, value).context(variable.to_owned())?;
        } else if !variable.starts_with(SECRET_VARIABLE_PREFIX) && !is_flag(&crate::command(), variable) {
            // Not refused, because the environment is shared: Kubernetes makes such names for a service.
            tracing::warn!("{variable} names no setting or flag, and has no effect");
        }
    }
    for (name, value) in flags {
        settings.set(name, value).context("--set")?;
    }
    Ok(settings)
}

fn is_flag(command: &clap::Command, variable: &str) -> bool {
    command.get_arguments().any(|flag| flag.get_env().is_some_and(|name| name == variable))
        || command.get_subcommands().any(|subcommand| is_flag(subcommand, variable))
}

/// TOML reads `num.partitions = 3` as a table in a table, so the names on the way are joined again.
fn apply(settings: &mut Settings, prefix: &str, table: &Table) -> Result<()> {
    for (key, value) in table {
        let name = format!("{prefix}{key}");
        match value {
            Value::Table(inner) => apply(settings, &format!("{name}."), inner)?,
            value => settings.set(&name, &spell(&name, value)?)?,
        }
    }
    Ok(())
}

fn spell(name: &str, value: &Value) -> Result<String> {
    Ok(match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            items.iter().map(|item| spell(name, item)).collect::<Result<Vec<_>>>()?.join(",")
        }
        Value::Table(_) => bail!("'{name}' cannot hold a table"),
        other => other.to_string(),
    })
}

fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = 1 + before.matches('\n').count();
    anyhow!(
        "{}:{line}: {}; the file is TOML, with lines such as num.partitions = 3",
        path.display(),
        error.message()
    )
}
