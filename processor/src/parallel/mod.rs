//! A job on several workers, with no I/O of its own.
//!
//! Every `worker` has the whole graph and its share of the keys. The `layout` cuts the graph into stages at
//! each exchange, where rows travel as `parcel`s to the `inbox` of the worker that has their key. The `lead`
//! keeps the offsets and watermarks, and gives all workers one `order` at a time: read these partitions, run this
//! stage, save. It waits for all of them before the next, which gives three things:
//!
//! - A stage has all its rows before its watermarks move, so every worker can work those out for itself.
//! - Rows can be taken in the order in which one worker would have met them (`arrange`).
//! - Between two rounds nothing is in flight, so a commit is the same transaction, with the same state, as on
//!   one worker. Any number of workers can restore it (`ownership`).

mod arrange;
mod in_turn;
mod inbox;
mod layout;
mod lead;
mod order;
mod ownership;
mod parcel;
mod worker;

pub(crate) use in_turn::InTurn;
pub(crate) use inbox::Inbox;
pub(crate) use layout::{Layout, Share};
pub(crate) use lead::{Intake, Lead, Team};
pub(crate) use order::{Assignment, Order, Reply};
use ownership::Ownership;
pub(crate) use ownership::{Shares, worker_of};
pub(crate) use parcel::{Address, Cargo, Consignment};
pub(crate) use worker::{Site, Worker};

use logmill_protocol::ids::Offset;

use crate::fault::Fault;

/// The other workers, as one worker's sources and operators see them.
pub(crate) trait Exchange {
    /// A source is about to push the rows of these records, by origin.
    fn begin_piece(&mut self, offsets: &[Offset]);

    /// To one input of the operator at a place in the plan, on one worker.
    fn send(&mut self, worker: usize, place: usize, input: usize, cargo: Cargo) -> Result<(), Fault>;

    /// False once some worker's sums are large enough that the order of adding could decide what overflows.
    fn may_combine(&self) -> bool;
}
