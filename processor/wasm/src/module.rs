//! A module that is checked, compiled and linked.

use std::fmt;
use std::sync::LazyLock;

use wasmtime::{Config, Engine, ExternType, InstancePre};

use crate::guest::Data;
use crate::imports::{self, LOGMILL, REDPANDA};

pub const MODULE_BYTES_MAX: usize = 32 << 20;
const MAGIC: &[u8] = b"\0asm";

pub(crate) static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).wasm_memory64(false);
    Engine::new(&config).expect("the settings suit every supported machine")
});

/// What each instance of a module may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub memory_bytes: usize,
    /// For one event, and for the start.
    pub event_ms: u64,
}

/// Clones share the code.
#[derive(Clone)]
pub struct Module {
    pub(crate) linked: InstancePre<Data>,
    pub(crate) limits: Limits,
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a module")
    }
}

impl Module {
    /// The error says why it is of no use.
    pub fn compile(wasm: &[u8], limits: Limits) -> Result<Self, String> {
        if wasm.len() > MODULE_BYTES_MAX {
            return Err(format!("it is larger than {} MiB", MODULE_BYTES_MAX >> 20));
        }
        if !wasm.starts_with(MAGIC) {
            return Err(
                "it is not WebAssembly; give the .wasm file that `logmill transform build` makes".to_owned()
            );
        }
        let module = wasmtime::Module::from_binary(&ENGINE, wasm);
        Self::link(
            &module.map_err(|error| format!("it is not a valid module: {}", error.root_cause()))?,
            limits,
        )
    }

    /// The machine code, for [`Self::from_compiled`].
    pub fn compiled(&self) -> Option<Vec<u8>> {
        self.linked.module().serialize().ok()
    }

    /// `None` if another version of the compiler made it, or made it for another machine.
    ///
    /// # Safety
    ///
    /// The bytes are run unchecked, so they must be exactly what [`Self::compiled`] once gave.
    pub unsafe fn from_compiled(compiled: &[u8], limits: Limits) -> Option<Self> {
        // SAFETY: the caller vouches for the bytes.
        Self::link(&unsafe { wasmtime::Module::deserialize(&ENGINE, compiled) }.ok()?, limits).ok()
    }

    fn link(module: &wasmtime::Module, limits: Limits) -> Result<Self, String> {
        let is_versioned = module
            .imports()
            .any(|import| import.module() == REDPANDA && import.name().starts_with("check_abi_version_"));
        if !is_versioned {
            return Err(
                "it imports no check_abi_version; use Logmill's or Redpanda's SDK, and build for the target \
                        wasm32-wasip1 (in Go, GOOS=wasip1)"
                    .to_owned(),
            );
        }
        let (start, memory) = (module.get_export("_start"), module.get_export("memory"));
        if !matches!((start, memory), (Some(ExternType::Func(_)), Some(ExternType::Memory(_)))) {
            return Err(
                "it must export `_start` and `memory`; build a program with a main function, not a library"
                    .to_owned(),
            );
        }
        let linked = imports::linker(module)?.instantiate_pre(module);
        Ok(Self { linked: linked.map_err(|error| format!("{error:#}"))?, limits })
    }

    /// Whether what it does with a record can depend on other records, through state, timers or the watermark.
    pub fn uses_state(&self) -> bool {
        let mut imports = self.linked.module().imports();
        imports.any(|import| import.module() == LOGMILL && import.name() != "write_record_by_key")
    }

    /// Whether it can tell where the watermark is.
    pub fn uses_event_time(&self) -> bool {
        let mut imports = self.linked.module().imports();
        imports
            .any(|import| import.module() == LOGMILL && ["timer_set", "watermark"].contains(&import.name()))
    }
}
