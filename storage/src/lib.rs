//! One disk's data: a shared journal that makes writes durable, and Kafka segments behind it.
//!
//! [`Storage`] belongs to one thread and never waits for the disk once it is open. It hands out
//! [`Job`]s, which its owner runs wherever it likes, and is told when they are [`Done`].

mod background;
mod buffer;
mod cache;
pub mod disk;
mod error;
mod inspect;
mod journal;
mod layout;
mod log;
mod manifest;
mod repair;
mod reserve;
mod storage;
mod sweep;

pub use error::{Error, Result};
pub use inspect::Inspection;
pub use journal::{FrameSequence, JournalEntry};
pub use log::{ColdRead, Log, Read, ReadLimits, Roll, SegmentMeta, TimeLookup};
pub use repair::Damage;
pub use storage::{Done, Draft, Job, Lane, Options, Recovered, Storage};

/// A hash map whose order is the same in every run, as a simulation needs.
pub type StableMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
