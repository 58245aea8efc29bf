//! Fetches what an engine wants from its sources' topics.

use logmill_broker::{Client, Fetched, Interrupt};

use crate::engine::{Engine, Reading};
use crate::fault::Fault;
use crate::log;

impl Engine {
    /// In the order of `wanted`, with up to so many bytes of each. It has nothing if the wait was interrupted.
    pub(crate) fn fetch(
        &mut self,
        client: &Client,
        wanted: Vec<Reading>,
        bytes_max: usize,
        wait_ms: u64,
        interrupt: &Interrupt,
    ) -> Result<Vec<(Reading, Fetched)>, Fault> {
        let sources = &mut self.sources;
        let positions = Vec::from_iter(wanted.iter().map(|&(place, index)| sources[place].position(index)));
        let results = match positions.is_empty() {
            true => Vec::new(),
            false => log::fetch_up_to(client, &positions, bytes_max, wait_ms, interrupt)?,
        };
        let fetched = wanted.into_iter().zip(results).map(|((place, index), result)| {
            Ok(((place, index), result.map_err(|error| sources[place].explain(client, index, error))?))
        });
        fetched.collect()
    }
}
