//! Who gets a connection when there are too few.
//!
//! A newcomer takes the place of the oldest that has never asked anything, or else of the newest from the address
//! that has most, if that has more than its own would.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::oneshot;

pub struct Places {
    count_max: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    /// By serial. Dropping a sender evicts.
    by_address: BTreeMap<IpAddr, BTreeMap<u64, oneshot::Sender<()>>>,
    silent: BTreeSet<(u64, IpAddr)>,
    count: usize,
    serial: u64,
}

/// It is given back when it is dropped.
pub struct Place {
    places: Arc<Places>,
    key: (u64, IpAddr),
}

/// Resolves when the place has been given to another.
pub type Eviction = oneshot::Receiver<()>;

impl Places {
    pub fn new(count_max: usize) -> Arc<Self> {
        Arc::new(Self { count_max, taken: Mutex::default() })
    }

    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Option<(Place, Eviction)> {
        let mut taken = self.taken();
        if taken.count >= self.count_max {
            let victim = taken.silent.first().copied().or_else(|| taken.newest_of_greediest(address))?;
            taken.remove(victim);
        }
        (taken.count, taken.serial) = (taken.count + 1, taken.serial + 1);
        let (key, (stay, eviction)) = ((taken.serial, address), oneshot::channel());
        taken.by_address.entry(address).or_default().insert(key.0, stay);
        taken.silent.insert(key);
        Some((Place { places: self.clone(), key }, eviction))
    }

    fn taken(&self) -> MutexGuard<'_, Taken> {
        self.taken.lock().expect("no thread panics while it holds the places")
    }
}

impl Taken {
    fn newest_of_greediest(&self, newcomer: IpAddr) -> Option<(u64, IpAddr)> {
        let own = self.by_address.get(&newcomer).map_or(0, BTreeMap::len);
        let (address, all) =
            self.by_address.iter().max_by_key(|(_, all)| all.len()).filter(|(_, all)| all.len() > own + 1)?;
        Some((*all.last_key_value()?.0, *address))
    }

    fn remove(&mut self, key @ (serial, address): (u64, IpAddr)) {
        let Some(all) = self.by_address.get_mut(&address) else { return };
        self.count -= usize::from(all.remove(&serial).is_some());
        if all.is_empty() {
            self.by_address.remove(&address);
        }
        self.silent.remove(&key);
    }
}

impl Place {
    pub fn note_request(&self) {
        self.places.taken().silent.remove(&self.key);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.taken().remove(self.key);
    }
}

#[cfg(test)]
mod tests {
    use oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn the_silent_and_then_the_greedy_make_way() {
        let (places, address) = (Places::new(3), |last| IpAddr::from([127, 0, 0, last]));
        let talker = |last| places.admit(address(last)).inspect(|(place, _)| place.note_request());
        let mut all = vec![talker(1).unwrap(), places.admit(address(1)).unwrap(), talker(1).unwrap()];
        all.push(talker(1).unwrap());
        assert!(talker(1).is_none());
        all.push(talker(2).unwrap());
        assert!(talker(2).is_none());
        let evicted = Vec::from_iter(
            all.iter_mut().map(|(_, eviction)| eviction.try_recv() == Err(TryRecvError::Closed)),
        );
        assert_eq!(evicted, [false, true, false, true, false]);
        all.clear();
        assert_eq!(places.taken().count, 0);
    }
}
