//! A whole broker on a simulated disk and clock: what compaction keeps, and what survives a crash.

mod compaction;
mod crash;
mod damage;
mod full_disk;
mod growth;
mod node;
mod workload;
mod writer;
