//! `logmill transform init`. A Rust project gets a copy of the SDK, so it builds anywhere and suits this binary.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::output::{self, Format};

/// Each file's path in the project, and its text.
macro_rules! files {
    ($from:literal, $into:literal, $suffix:literal: $($name:literal)*) => {
        &[$((concat!($into, $name), include_str!(concat!($from, $name, $suffix)))),*]
    };
}

type Files = &'static [(&'static str, &'static str)];

const RUST: Files =
    files!("templates/rust/", "", ".in": "Cargo.toml" ".gitignore" "src/main.rs" "logmill-sdk/Cargo.toml");
const GO: Files = files!("templates/go/", "", ".in": "go.mod" "go.sum" ".gitignore" "main.go");
const SDK: Files = files!("../../../processor/sdk/src/", "logmill-sdk/src/", "":
    "lib.rs" "context.rs" "driver.rs" "function.rs" "native.rs" "record.rs" "state.rs" "wasm.rs" "wire.rs");

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A new or empty folder, whose name is the transform's
    #[arg(default_value = ".")]
    folder: PathBuf,
    #[arg(short, long, value_enum, ignore_case = true, default_value = "rust")]
    language: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Go,
}

pub(super) fn run(Flags { folder, language }: &Flags, format: Format) -> Result<()> {
    let whole = std::path::absolute(folder)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|each| each.is_ascii_alphanumeric() || "-_".contains(each)),
        "{name:?} cannot name a project: use ASCII letters, digits, '-' and '_', starting with a letter"
    );
    ensure!(
        !["build", "deps", "examples", "incremental", "logmill-sdk", "logmill_sdk", "serde", "serde_json"]
            .contains(&&*name),
        "{name:?} cannot name a project, since Cargo or the SDK has a use for it"
    );
    let (project, sdk): (Files, Files) = match language {
        Language::Rust => (RUST, SDK),
        Language::Go => (GO, &[]),
    };
    let filled = project.iter().map(|(path, text)| (folder.join(path), text.replace("{{name}}", &name)));
    let copied = sdk.iter().map(|(path, text)| (folder.join(path), (*text).to_owned()));
    let files = Vec::from_iter(filled.chain(copied));
    for (path, _) in &files {
        ensure!(path.symlink_metadata().is_err(), "{} exists already; name a new folder", path.display());
    }
    for (path, text) in &files {
        let written = std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    match format {
        Format::Json => output::json(&serde_json::json!({"name": name, "folder": folder.to_string_lossy()})),
        Format::Table => output::line(&format!(
            "Made project {name} in {}. There, `logmill transform build` makes {name}.wasm.",
            folder.display()
        )),
    }
}
