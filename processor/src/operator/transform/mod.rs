//! Runs a WebAssembly module on each record, and on each of its timers.
//!
//! An event takes effect whole or not at all: its records wait in `staged` and its changes can be undone, until
//! the module asks for the next event. An instance's own memory is no part of the job's state.

mod keyed;
mod logs;
mod staged;
mod turn;

use logmill_sql::plan;
use logmill_wasm::Guest;

use self::keyed::Keyed;
use self::logs::Logs;
use self::staged::Staged;
use self::turn::{Cursor, Turn};
use super::{Context, Operator, Rows};
use crate::fault::Fault;
use crate::state::{Store, Values};

/// After this many failures in a row the job stops, if the module has never dealt with an event.
const UNPROVEN_FAILURES_MAX: usize = 20;
/// And after this many, if it has.
const FAILURES_MAX: usize = 1000;
pub(crate) const PROOF_TAG: u8 = 6;

pub(super) struct Transform {
    guest: Guest,
    effects: Effects,
}

/// All that a module can change.
struct Effects {
    keyed: Keyed,
    staged: Staged,
    logs: Logs,
    health: Health,
    /// Whether an event may use only its own key.
    is_keyed: bool,
}

struct Health {
    module_id: String,
    /// Under the empty key, the id of the last module that dealt with an event.
    proof: Values,
    is_proven: bool,
    failures: usize,
}

impl Transform {
    pub(super) fn new(plan: plan::Transform, place: usize) -> Self {
        let health = Health {
            module_id: plan.module_id,
            proof: Values::new(PROOF_TAG, None),
            is_proven: false,
            failures: 0,
        };
        let effects = Effects {
            keyed: Keyed::new(),
            staged: Staged::new(plan.outputs, place + 1),
            logs: Logs::default(),
            health,
            is_keyed: plan.is_keyed,
        };
        Self { guest: Guest::new(&plan.module, &plan.variables), effects }
    }

    /// Takes the rows in their order, each after the timers that are due before it.
    fn run(&mut self, rows: Option<&Rows>, context: &mut Context) -> Result<(), Fault> {
        self.effects.keyed.expire(context.now_ms)?;
        let mut turn = Turn::new(&mut self.effects, Cursor::new(rows), context);
        while turn.has_more() {
            if let Err(failure) = self.guest.run(&mut turn) {
                turn.recover(failure)?;
            }
        }
        self.effects.logs.write(context)
    }
}

impl Operator for Transform {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        self.run(Some(&rows), context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        self.effects.keyed.stores().chain([self.effects.health.proof.store()]).collect()
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.run(None, context)
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.run(None, context)
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.effects.keyed.next_ms(logmill_wasm::Clock::Processing)
    }
}

impl Health {
    #[inline]
    fn note_success(&mut self) -> Result<(), Fault> {
        self.failures = 0;
        if std::mem::replace(&mut self.is_proven, true) {
            Ok(())
        } else {
            self.proof.put(&[], self.module_id.as_bytes())
        }
    }

    fn note_failure(&mut self, cause: &str) -> Result<(), Fault> {
        self.failures += 1;
        let is_proven = self.proof.get(&[])? == Some(self.module_id.as_bytes());
        if self.failures < if is_proven { FAILURES_MAX } else { UNPROVEN_FAILURES_MAX } {
            return Ok(());
        }
        Err(Fault::Fatal(format!(
            "the module failed on {} records in a row, the last time because {cause}",
            self.failures
        )))
    }
}
