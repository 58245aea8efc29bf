//! One instance of a module, from its start to its failure.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use logmill_protocol::batch::Payload;
use scoped_tls_hkt::scoped_thread_local;
use wasmtime::{Memory, ResourceLimiter, Store, Trap, UpdateDeadline, bail, format_err};

use crate::host::{Event, Host};
use crate::module::{ENGINE, Limits, Module};
use crate::time::{TICK_MS, Ticking, check_watch};

/// How much of what a guest printed for an event goes into the cause of its failure.
const LAST_WORDS_BYTES: usize = 1024;
/// Each reserves 4 GiB of addresses.
const MEMORIES_MAX: usize = 8;

// The fiber owns the store for its whole life, and a host is only borrowed for one run. So it cannot be in the store.
scoped_thread_local!(pub(crate) static mut HOST: for<'a> &'a mut (dyn Host + 'a));

pub struct Guest {
    module: Module,
    environment: Vec<String>,
    /// `None` before the first run and after a failure.
    instance: Option<Pin<Box<dyn Future<Output = Failure> + Send>>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    /// It ran out of memory, which earlier events may have used up. A new instance deserves a try.
    pub may_be_a_leak: bool,
}

/// The host's side of an instance.
pub(crate) struct Data {
    pub(crate) memory: Option<Memory>,
    /// Each as `NAME=VALUE`.
    pub(crate) environment: Vec<String>,
    pub(crate) started: Instant,
    /// Since the event began.
    pub(crate) ticks: u64,
    pub(crate) last_words: Vec<u8>,
    pub(crate) is_unread: bool,
    events: u64,
    limits: Limits,
    memory_bytes: usize,
}

impl Guest {
    pub fn new(module: &Module, variables: &[(String, String)]) -> Self {
        let environment = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Self { module: module.clone(), environment, instance: None }
    }

    /// Runs until the host has no event. After a failure, the next call starts a new instance.
    pub fn run(&mut self, host: &mut dyn Host) -> Result<(), Failure> {
        let mut instance = self
            .instance
            .take()
            .unwrap_or_else(|| Box::pin(life(self.module.clone(), self.environment.clone())));
        let _ticking = Ticking::start();
        match HOST.set(host, || instance.as_mut().poll(&mut Context::from_waker(Waker::noop()))) {
            Poll::Ready(failure) => return Err(failure),
            Poll::Pending => self.instance = Some(instance),
        }
        Ok(())
    }

    /// Runs until the module asks for its first event.
    pub fn start(&mut self) -> Result<(), String> {
        self.run(&mut Idle).map_err(|failure| format!("it fails before it reads a record: {}", failure.cause))
    }
}

struct Idle;

impl Host for Idle {
    fn advance(&mut self) -> Result<bool, String> {
        Ok(false)
    }

    fn event(&self) -> Option<Event<'_>> {
        None
    }

    fn write(&mut self, _: Payload, _: Option<&[u8]>, _: bool) -> Result<(), String> {
        Err("it writes a record".to_owned())
    }
}

async fn life(Module { linked, limits }: Module, environment: Vec<String>) -> Failure {
    let data = Data {
        memory: None,
        environment,
        started: Instant::now(),
        ticks: 0,
        last_words: Vec::new(),
        is_unread: false,
        events: 0,
        limits,
        memory_bytes: 0,
    };
    let mut store = Store::new(&ENGINE, data);
    store.limiter(|data| data);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|mut store| store.data_mut().tick().map(|()| UpdateDeadline::Continue(1)));
    let main = async {
        let instance = linked.instantiate_async(&mut store).await?;
        store.data_mut().memory = instance.get_memory(&mut store, "memory");
        instance.get_typed_func::<(), ()>(&mut store, "_start")?.call_async(&mut store, ()).await
    };
    let error = main.await.err().unwrap_or_else(|| format_err!("the module's main function returned"));
    let data = store.data();
    let words =
        Vec::from_iter(String::from_utf8_lossy(&data.last_words).split_whitespace().map(str::to_owned))
            .join(" ");
    let cause = match error.downcast_ref() {
        // This is how a panic ends, after it has printed its message.
        Some(Trap::UnreachableCodeReached) if !words.is_empty() => words,
        _ if words.is_empty() => error.root_cause().to_string(),
        _ => format!("{}, after it printed: {words}", error.root_cause()),
    };
    Failure { cause, may_be_a_leak: data.memory_bytes > limits.memory_bytes && data.events > 1 }
}

impl Data {
    pub(crate) fn begin_event(&mut self) {
        (self.ticks, self.is_unread) = (0, true);
        self.events += 1;
        self.last_words.clear();
    }

    pub(crate) fn note_printed(&mut self, text: &[u8]) {
        self.last_words.extend(text.iter().take(LAST_WORDS_BYTES - self.last_words.len()));
    }

    fn tick(&mut self) -> wasmtime::Result<()> {
        self.ticks += 1;
        if self.ticks * TICK_MS > self.limits.event_ms {
            bail!("the module ran for more than {} ms (wasm.record.timeout.ms)", self.limits.event_ms);
        }
        check_watch().map_err(wasmtime::Error::msg)
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        if self.memory_bytes > self.limits.memory_bytes {
            bail!(
                "the module needs more than {} bytes of memory (wasm.memory.bytes)",
                self.limits.memory_bytes
            );
        }
        Ok(true)
    }
}

impl ResourceLimiter for Data {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    fn memories(&self) -> usize {
        MEMORIES_MAX
    }
}
