//! The settings of a node and of its topics, under Kafka's names.
//!
//! Each setting is one row of a table, in [`node`] or [`topic`]. Parsing, the answers to DescribeConfigs
//! and the tables of `docs/settings.md` all come from those rows. [`scope`] says which else can be altered.

mod definition;
mod field;
mod memory;
mod network;
mod node;
pub(crate) mod scope;
#[cfg(test)]
mod tests;
pub(crate) mod topic;

pub use definition::SettingError;
pub(crate) use definition::{Described, Source, Values};
pub use network::{HttpSettings, ListenerSettings};
pub(crate) use node::MOVE_RATES;
pub use node::Settings;
pub(crate) use scope::{GroupTimes, Scope};
pub use topic::{Overrides, TopicConfig};
