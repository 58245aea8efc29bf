use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;

const START_MS: i64 = 1_000_000;

/// A changelog that is never compacted.
#[derive(Default)]
struct Log(Vec<(Vec<u8>, Option<Vec<u8>>)>);

impl Output for Log {
    fn append(&mut self, _: Destination, record: Outgoing) -> Result<Appended, Fault> {
        self.0.push((record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec)));
        Ok(Appended::Yes)
    }
}

impl Log {
    /// Returns how many records that took.
    fn save(&mut self, store: &mut dyn Store) -> usize {
        let (before, tag) = (self.0.len(), store.tag());
        store.save(&mut Changelog::new(self, Owner(7), tag)).unwrap();
        assert!(!store.has_changes());
        self.0.len() - before
    }

    fn restore(&self, store: &mut dyn Store, now_ms: i64) {
        let mut snapshot = Snapshot::new(&std::env::temp_dir(), 0);
        self.0.iter().for_each(|(key, value)| snapshot.replay(key, value.as_deref()).unwrap());
        store.tick(now_ms).unwrap();
        snapshot.drain(|_, _, key, value| store.restore(key, value)).unwrap();
    }
}

fn disk() -> Disk {
    Disk::new(&std::env::temp_dir(), 1 << 20)
}

#[test]
fn stores_keep_their_bytes() {
    let (mut values, mut maps, mut timers) =
        (Values::new(1, Some(Duration::from_secs(1))), Maps::new(2, None), Timers::new(3));
    values.store().tick(300).unwrap();
    values.put(b"k", b"v").unwrap();
    maps.put(b"k", b"s", b"v").unwrap();
    timers.set(5, b"k", b"d").unwrap();
    let mut log = Log::default();
    assert_eq!([values.store(), maps.store(), timers.store()].map(|store| log.save(store)), [1; 3]);
    let record =
        |key: &[u8], value: &[u8]| ([b"\x01\0\0\0\0\0\0\0\x07\x46", key].concat(), Some(value.to_vec()));
    let timer = b"\x03\0\x80\0\0\0\0\0\0\x05\x01kd";
    assert_eq!(
        log.0,
        [record(b"\x01\x01k", b"\xac\x02v"), record(b"\x02\x01ks", b"\0v"), record(timer, b"\0")]
    );
}

#[test]
fn a_save_writes_only_what_changed_under_a_hot_key() {
    let (mut maps, mut log) = (Maps::new(0, None), Log::default());
    (0..1000u32).for_each(|subkey| maps.put(b"hot", &subkey.to_be_bytes(), b"").unwrap());
    assert_eq!(log.save(maps.store()), 1000);
    for value in [b"a", b"b"] {
        maps.put(b"hot", &7u32.to_be_bytes(), value).unwrap();
    }
    maps.put(b"hot", b"passing", b"").unwrap();
    maps.remove(b"hot", b"passing").unwrap();
    maps.remove(b"hot", &8u32.to_be_bytes()).unwrap();
    assert_eq!(log.save(maps.store()), 2);
}

#[test]
fn expired_values_vanish_at_once_and_are_swept_from_memory_disk_and_changelog() {
    let (ttl, mut log) = (Some(Duration::from_secs(60)), Log::default());
    let mut values = Values::new(0, None);
    (0..50).for_each(|key| values.put(&[key], b"from before the time to live").unwrap());
    log.save(values.store());
    values = Values::new(0, ttl);
    log.restore(values.store(), START_MS);
    log.save(values.store());
    values.store().spill(&disk()).unwrap();
    (50..100).for_each(|key| values.put(&[key], b"").unwrap());
    values.store().tick(START_MS + 59_999).unwrap();
    values.put(&[0], b"renewed").unwrap();
    assert!(values.get(&[1]).unwrap().is_some());
    values.store().tick(START_MS + 60_000).unwrap();
    assert_eq!([1, 2, 50].map(|key| values.get(&[key]).unwrap().is_some()), [false; 3]);

    (7..12).for_each(|tens| values.store().tick(START_MS + tens * 10_000).unwrap());
    values.remove(b"absent").unwrap();
    log.save(values.store());
    assert_eq!(values.store().size().entries, 1);
    values = Values::new(0, ttl);
    log.restore(values.store(), START_MS + 110_000);
    assert_eq!((values.store().size().entries, values.get(&[0]).unwrap()), (1, Some(&b"renewed"[..])));
}

#[test]
fn maps_equal_a_model_through_spills_and_restores() {
    for seed in 0..3 {
        let (mut chance, disk, mut log) = (SmallRng::seed_from_u64(seed), disk(), Log::default());
        let (mut maps, mut model) = (Maps::new(0, None), BTreeMap::<(Vec<u8>, Vec<u8>), Vec<u8>>::new());
        let subkey = |chance: &mut SmallRng| {
            let length =
                if chance.random_bool(0.01) { 70_000 } else { [0, 1, 1, 2, 30][chance.random_range(0..5)] };
            vec![chance.random_range(235..=255); length]
        };
        for _ in 0..1500 {
            let name = (vec![255; chance.random_range(0..3)], subkey(&mut chance));
            let (key, start, end) = (&name.0, &name.1, subkey(&mut chance));
            let within = |(held, subkey): &(Vec<u8>, Vec<u8>)| {
                held == key && subkey >= start && (end.is_empty() || *subkey < end)
            };
            let span =
                if end.is_empty() { Span::ALL.from(start) } else { Span::ALL.from(start).before(&end) };
            match chance.random_range(0..300) {
                0..50 => {
                    if seed > 0 {
                        maps.expect_lasting();
                    }
                    let value = vec![chance.random(); chance.random_range(0..3)];
                    assert_eq!(maps.put_new(key, start, &value).unwrap(), !model.contains_key(&name));
                    model.entry(name).or_insert(value);
                }
                50..150 => {
                    let value = vec![chance.random(); chance.random_range(0..40)];
                    maps.put(key, start, &value).unwrap();
                    model.insert(name, value);
                }
                150..190 => {
                    maps.remove(key, start).unwrap();
                    model.remove(&name);
                }
                190..230 => assert_eq!(maps.get(key, start).unwrap(), model.get(&name).map(Vec::as_slice)),
                230..285 => {
                    let (reversed, wanted, mut found) =
                        (chance.random(), chance.random_range(1..40), Vec::new());
                    let visit = |subkey: &[u8], value: &[u8]| {
                        found.push((subkey.to_vec(), value.to_vec()));
                        Ok(found.len() < wanted)
                    };
                    maps.scan(key, if reversed { span.reversed() } else { span }, visit).unwrap();
                    let expected = model.iter().filter(|(name, _)| within(name));
                    let mut expected =
                        Vec::from_iter(expected.map(|((_, subkey), value)| (subkey.clone(), value.clone())));
                    if reversed {
                        expected.reverse();
                    }
                    expected.truncate(wanted);
                    assert!(found == expected, "seed {seed}");
                }
                285..288 => {
                    maps.clear(key, span).unwrap();
                    model.retain(|name, _| !within(name));
                }
                288..295 => drop(log.save(maps.store())),
                295..299 => {
                    log.save(maps.store());
                    maps.store().spill(&disk).unwrap();
                }
                _ => {
                    log.save(maps.store());
                    maps = Maps::new(0, None);
                    log.restore(maps.store(), START_MS);
                }
            }
            assert_eq!(maps.store().size().entries, model.len());
        }
        (0..3).for_each(|length| maps.clear(&vec![255; length], Span::ALL).unwrap());
        log.save(maps.store());
        maps.store().spill(&disk).unwrap();
        assert_eq!(maps.store().size(), Size::default());
    }
}

#[test]
fn timers_fire_once_and_in_order_through_spills_and_restores() {
    let (mut chance, disk, mut log) = (SmallRng::seed_from_u64(0), disk(), Log::default());
    let (mut timers, mut model, mut fired) = (Timers::new(0), BTreeSet::new(), Timer::default());
    for _ in 0..2000 {
        let timer = (
            chance.random_range(-20..20),
            vec![chance.random_range(0..3)],
            vec![0; chance.random_range(0..2)],
        );
        match chance.random_range(0..200) {
            0..110 => {
                timers.set(timer.0, &timer.1, &timer.2).unwrap();
                model.insert(timer);
            }
            110..150 => {
                timers.cancel(timer.0, &timer.1, &timer.2).unwrap();
                model.remove(&timer);
            }
            150..198 => {
                let expected = model
                    .first()
                    .filter(|first| first.0 <= timer.0)
                    .cloned()
                    .and_then(|first| model.take(&first));
                let is_due = timers.pop(timer.0, &mut fired).unwrap();
                assert_eq!(
                    is_due.then(|| (fired.time_ms, fired.key.clone(), fired.detail.clone())),
                    expected
                );
            }
            198 => {
                log.save(&mut timers);
                timers.spill(&disk).unwrap();
            }
            _ => {
                log.save(&mut timers);
                timers = Timers::new(0);
                log.restore(&mut timers, START_MS);
            }
        }
        assert_eq!(timers.next_ms(), model.first().map(|first| first.0));
    }
}
