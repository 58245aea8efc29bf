//! The simulator, the history checker, the fuzz targets, and Apache Kafka for the tests that compare with it.

pub mod fuzz;
pub mod history;
pub mod java;
pub mod kafka;
pub mod simulation;
