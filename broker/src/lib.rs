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
mod metrics;
mod net;
mod node;
mod partition;
mod peer;
mod read;
mod replication;
pub mod security;
mod settings;
mod shard;
#[doc(hidden)]
pub mod simulation;
#[doc(hidden)]
pub mod threads;

pub use broker::{Broker, Config, Ending, Peering, Simulation, StartError};
pub use catalog::Topic;
pub use client::{Client, Fetched, Interrupt, Reach, TransactionalProducer};
pub use cluster::{ClusterStatus, Move, NodeState, NodeStatus, PartitionHealth};
pub use controller::Refusal;
pub use errand::{Extent, GroupView};
pub use metrics::{Readings, Seldom};
#[doc(hidden)]
pub use net::{Eviction, Place, Places};
pub use net::{Listener, Protocol};
pub use partition::Bounds;
pub use settings::{HttpSettings, ListenerSettings, Overrides, SettingError, Settings, TopicConfig};
pub use shard::FetchFrom;
