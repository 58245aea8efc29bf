//! Drives the real binary, as a user would. Every node listens on loopback, on ports of its own choice.

mod access;
mod demo;
mod group;
mod harness;
mod http;
mod job;
mod job_run;
mod records;
mod sql;
mod start;
mod topic;
mod transform;
mod txn;
