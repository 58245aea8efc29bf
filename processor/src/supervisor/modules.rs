//! The WebAssembly modules that jobs use. A module's id is the start of its SHA-256.
//!
//! The cluster holds each in a topic of its own, in pieces that one transaction wrote. Machine code is cached in
//! memory, and in a file for each module, which starts with a SHA-256 of the id and the code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hmac_sha256::Hash;
use logmill_broker::{Client, Settings, Topic};
use logmill_protocol::batch::BatchBuilder;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_wasm::{Limits, Module};

use super::removal::delete_topic;
use crate::fault::Fault;
use crate::log;
use crate::names::MODULE_TOPIC_PREFIX;
use crate::retry::patiently;
use crate::threads::lock;

const ID_BYTES: usize = 16;
const PIECE_BYTES: usize = 512 << 10;
const KEPT: &[(&str, &str)] =
    &[("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];

pub(super) struct Modules {
    client: Client,
    folder: PathBuf,
    compiled: Mutex<BTreeMap<String, Module>>,
}

/// A module that came with a deploy, and may not be stored yet.
pub(super) struct Upload<'a> {
    pub(super) id: String,
    pub(super) module: Module,
    wasm: &'a [u8],
}

fn id_of(wasm: &[u8]) -> String {
    Hash::hash(wasm)[..ID_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn topic_of(id: &str) -> String {
    format!("{MODULE_TOPIC_PREFIX}{id}")
}

fn limits_of(settings: &Settings) -> Limits {
    let (memory_bytes, event_ms) = settings.wasm_limits();
    Limits { memory_bytes: memory_bytes as usize, event_ms }
}

/// For a job that runs with no node.
pub fn compile_module(wasm: &[u8]) -> Result<Module, String> {
    Module::compile(wasm, limits_of(&Settings::default()))
}

fn seal(id: &str, code: &[u8]) -> [u8; 32] {
    let mut hash = Hash::new();
    hash.update(id);
    hash.update(code);
    hash.finalize()
}

impl Modules {
    pub(super) fn new(client: Client, folder: PathBuf) -> Self {
        Self { client, folder, compiled: Mutex::default() }
    }

    /// The error says why the module is of no use.
    pub(super) fn compile<'a>(&self, wasm: &'a [u8]) -> Result<Upload<'a>, String> {
        let id = id_of(wasm);
        let module =
            self.cached(&id).map_or_else(|| Module::compile(wasm, limits_of(self.client.settings())), Ok)?;
        Ok(Upload { id, module, wasm })
    }

    pub(super) fn store(&self, Upload { id, module, wasm }: &Upload) -> Result<(), Fault> {
        if self.read(id)?.is_none() {
            if let Some(damaged) = self.client.topic(&topic_of(id)) {
                delete_topic(&self.client, &damaged)?;
            }
            let topic = log::create_own(&self.client, &topic_of(id), KEPT)?;
            let failure = |error| Fault::Transient(format!("the module cannot be stored: {error}"));
            let mut producer =
                patiently(|| self.client.transactional_producer("logmill.module")).map_err(failure)?;
            for piece in wasm.chunks(PIECE_BYTES) {
                let mut batch = BatchBuilder::default();
                batch.push(self.client.now().wall_ms, None, Some(piece), &[]);
                producer.send(PartitionId { topic: topic.id, index: 0 }, batch).map_err(failure)?;
            }
            producer.commit("", &[]).map_err(failure)?;
        }
        self.cache(id, module);
        Ok(())
    }

    pub(super) fn load(&self, id: &str) -> Result<Module, Fault> {
        if let Some(module) = self.cached(id) {
            return Ok(lock(&self.compiled).entry(id.to_owned()).or_insert(module).clone());
        }
        let Some(wasm) = self.read(id)? else {
            return Err(Fault::Fatal(format!(
                "topic {}, which held the module, was deleted or changed; deploy the same module again",
                topic_of(id)
            )));
        };
        let module = self.compile(&wasm).map_err(Fault::Fatal)?.module;
        self.cache(id, &module);
        Ok(module)
    }

    /// `None` unless the topic holds exactly the module.
    fn read(&self, id: &str) -> Result<Option<Vec<u8>>, Fault> {
        let Some(topic) = self.client.topic(&topic_of(id)) else { return Ok(None) };
        let (partition, mut wasm) = (PartitionId { topic: topic.id, index: 0 }, Vec::new());
        log::read_to_end(&self.client, partition, Offset(0), |record| {
            if wasm.len() <= logmill_wasm::MODULE_BYTES_MAX {
                wasm.extend_from_slice(record.value.unwrap_or_default());
            }
            Ok(())
        })?;
        Ok(Some(wasm).filter(|wasm| id_of(wasm) == id))
    }

    fn cached(&self, id: &str) -> Option<Module> {
        let in_memory = lock(&self.compiled).get(id).cloned();
        in_memory.or_else(|| {
            let file = std::fs::read(self.folder.join(id)).ok()?;
            let (_, code) = file.split_first_chunk().filter(|(sum, code)| **sum == seal(id, code))?;
            // SAFETY: only `cache` writes such a file, and the checksum shows that it is whole.
            unsafe { Module::from_compiled(code, limits_of(self.client.settings())) }
        })
    }

    fn cache(&self, id: &str, module: &Module) {
        if lock(&self.compiled).insert(id.to_owned(), module.clone()).is_none()
            && let Some(code) = module.compiled()
            && let Err(error) = std::fs::create_dir_all(&self.folder)
                .and_then(|()| std::fs::write(self.folder.join(id), [&seal(id, &code)[..], &code].concat()))
        {
            tracing::warn!(folder = %self.folder.display(), %error, "a module will be compiled again after a restart");
        }
    }

    /// Removes all the others. What stays by a fault goes the next time.
    pub(super) fn keep_only(&self, used: &BTreeSet<String>, topics: &[Arc<Topic>]) {
        lock(&self.compiled).retain(|id, _| used.contains(id));
        for topic in topics {
            if topic.name.strip_prefix(MODULE_TOPIC_PREFIX).is_some_and(|id| !used.contains(id)) {
                self.client.delete_topic(topic.id).unwrap_or_else(|error| tracing::debug!(%error));
            }
        }
        for file in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !used.contains(&*file.file_name().to_string_lossy()) {
                std::fs::remove_file(file.path()).unwrap_or_else(|error| tracing::debug!(%error));
            }
        }
    }
}
