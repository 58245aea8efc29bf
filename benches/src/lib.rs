//! What the benchmarks that run whole nodes share. Linux only.

pub mod engines;
pub mod node;
pub mod process;
pub mod wire;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
