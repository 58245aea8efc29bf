//! The slots of a shard, and the form in which the last checkpoint stored each.
//!
//! No request is served while a checkpoint is encoded, and most of a wide node's partitions are idle. So a slot's form
//! is kept until the slot is lent out for a change.

use std::ops::{Index, Range};

use logmill_protocol::ids::PartitionId;
use logmill_storage::StableMap;

use super::Slot;

pub(super) struct Slots<S = Slot> {
    /// With the place of the slot's form in `stored`, which is empty unless that form still holds.
    all: StableMap<PartitionId, (Box<S>, Range<u32>)>,
    stored: Vec<u8>,
}

impl<S> Slots<S> {
    pub fn new() -> Self {
        Self { all: StableMap::default(), stored: Vec::new() }
    }

    pub fn insert(&mut self, id: PartitionId, slot: S) {
        self.all.insert(id, (Box::new(slot), 0..0));
    }

    pub fn remove(&mut self, id: &PartitionId) -> Option<Box<S>> {
        self.all.remove(id).map(|(slot, _)| slot)
    }

    pub fn get(&self, id: &PartitionId) -> Option<&S> {
        self.all.get(id).map(|(slot, _)| &**slot)
    }

    pub fn get_mut(&mut self, id: &PartitionId) -> Option<&mut S> {
        self.all.get_mut(id).map(lend)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&PartitionId, &S)> {
        self.all.iter().map(|(id, (slot, _))| (id, &**slot))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&PartitionId, &mut S)> {
        self.all.iter_mut().map(|(id, each)| (id, lend(each)))
    }

    /// Gives the number of slots, and their forms end to end. `write` appends a form, and says whether it holds until
    /// the slot changes.
    pub fn store(&mut self, mut write: impl FnMut(&S, &mut Vec<u8>) -> bool) -> (usize, &[u8]) {
        let mut stored = Vec::with_capacity(self.stored.len());
        for (slot, place) in self.all.values_mut() {
            let (start, kept) = (stored.len(), &self.stored[place.start as usize..place.end as usize]);
            stored.extend_from_slice(kept);
            let holds = !kept.is_empty() || write(slot, &mut stored);
            *place = u32::try_from(stored.len()).ok().filter(|_| holds).map_or(0..0, |end| start as u32..end);
        }
        self.stored = stored;
        (self.all.len(), &self.stored)
    }
}

fn lend<S>((slot, place): &mut (Box<S>, Range<u32>)) -> &mut S {
    *place = 0..0;
    slot
}

impl<S> Index<&PartitionId> for Slots<S> {
    type Output = S;

    fn index(&self, id: &PartitionId) -> &S {
        &self.all[id].0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slots_that_may_have_changed_are_written_again() {
        const PASSING: u8 = 9;
        let id = |index| PartitionId { topic: Default::default(), index };
        let sorted = |mut bytes: Vec<u8>| {
            bytes.sort();
            bytes
        };
        // Gives all forms, and those that were written.
        let store = |slots: &mut Slots<u8>| {
            let mut written = Vec::new();
            let (count, forms) = slots.store(|slot, out| {
                out.push(*slot);
                written.push(*slot);
                *slot != PASSING
            });
            assert_eq!(count, forms.len());
            (sorted(forms.to_vec()), sorted(written))
        };
        let mut slots = Slots::new();
        [1, 2, 3, PASSING].into_iter().for_each(|slot| slots.insert(id(slot.into()), slot));
        assert_eq!(store(&mut slots), (vec![1, 2, 3, PASSING], vec![1, 2, 3, PASSING]));
        assert_eq!(store(&mut slots), (vec![1, 2, 3, PASSING], vec![PASSING]));

        slots.remove(&id(PASSING.into()));
        slots.insert(id(1), 4);
        *slots.get_mut(&id(2)).unwrap() = 5;
        assert_eq!(store(&mut slots), (vec![3, 4, 5], vec![4, 5]));
        assert_eq!(store(&mut slots), (vec![3, 4, 5], vec![]));

        slots.iter_mut().for_each(|(_, slot)| *slot += 1);
        assert_eq!(store(&mut slots), (vec![4, 5, 6], vec![4, 5, 6]));
    }
}
