//! A Kafka-compatible broker.
//!
//! The core is the [`shard`]: one synchronous state machine that owns every partition, coordinator
//! and the controller, and does no I/O. Around it are the edges, which wait: connections ([`net`]),
//! one handler for each Kafka request ([`api`]), the in-process [`Client`], and the threads that run
//! disk jobs.

mod api;
#[doc(hidden)]
pub mod backup;
mod broker;
mod catalog;
mod client;
pub mod clock;
mod cluster;
mod compaction;
mod controller;
mod coordinator;
mod driver;
mod errand;
#[doc(hidden)]
pub mod folder;
mod net;
mod node;
mod partition;
mod peer;
mod read;
mod replication;
mod settings;
mod shard;
#[doc(hidden)]
pub mod simulation;
#[doc(hidden)]
pub mod threads;

pub use broker::{Broker, Config, Ending, Peering, Simulation, StartError};
pub use catalog::Topic;
pub use client::{Client, Fetched, Interrupt, TransactionalProducer};
pub use cluster::{ClusterStatus, Move, NodeState, NodeStatus, PartitionHealth};
pub use controller::Refusal;
#[doc(hidden)]
pub use net::{Eviction, Place, Places};
pub use partition::Bounds;
pub use settings::{Overrides, SettingError, Settings, TopicConfig};
pub use shard::FetchFrom;
