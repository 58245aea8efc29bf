//! How many workers a job asks for.

use crate::SqlError;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parallelism {
    /// `parallelism.default`
    pub least: usize,
    /// `parallelism.max`. The job scales itself if this is above `least`.
    pub most: usize,
    /// Why a deploy refuses the settings. A stored job that has such settings runs on one worker.
    pub refusal: Option<SqlError>,
}

impl Parallelism {
    pub const WORKERS_MAX: usize = 64;
    pub(crate) const ONE: Self = Self { least: 1, most: 1, refusal: None };
}
