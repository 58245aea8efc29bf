//! Memory that is filled once, front to back, while readers already share the filled part.
//!
//! Large buffers are slabs: one huge page each, recycled through a [`Pool`], so that a busy node takes
//! no page faults and the disk gets few, long transfers.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use memmap2::MmapMut;

use crate::disk::BLOCK_BYTES;

pub(crate) const SLAB_BYTES: usize = 2 << 20;
/// A request for more than this gets a whole slab.
const HEAP_BYTES_MAX: usize = SLAB_BYTES / 4;

pub(crate) struct Pool {
    slabs: Mutex<Slabs>,
    kept_max: usize,
}

#[derive(Default)]
struct Slabs {
    spare: Vec<MmapMut>,
    in_use: usize,
}

impl Pool {
    /// A slab that comes back returns to the operating system while all, in use or not, exceed `kept_bytes_max`.
    pub fn new(kept_bytes_max: usize) -> Arc<Self> {
        Arc::new(Self { slabs: Mutex::default(), kept_max: kept_bytes_max / SLAB_BYTES })
    }

    /// A buffer that starts on a block boundary and has room for at least `bytes`, in whole blocks.
    pub fn aligned(self: &Arc<Self>, bytes: usize) -> Buffer {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        if bytes <= HEAP_BYTES_MAX {
            let mut memory = vec![0; bytes + BLOCK_BYTES];
            let skip = memory.as_ptr().align_offset(BLOCK_BYTES);
            return Buffer::new(
                NonNull::from(&mut memory[skip..skip + bytes]),
                Memory::Heap { _owned: memory },
            );
        }
        let recycled = if bytes <= SLAB_BYTES { self.take_spare() } else { None };
        let mut map = recycled.unwrap_or_else(|| map(bytes.next_multiple_of(SLAB_BYTES)));
        Buffer::new(NonNull::from(&mut map[..]), Memory::Mapped { map: Some(map), pool: self.clone() })
    }

    /// With none, the caller maps a slab.
    fn take_spare(&self) -> Option<MmapMut> {
        let mut slabs = self.slabs();
        slabs.in_use += 1;
        slabs.spare.pop()
    }

    fn give_back(&self, slab: MmapMut) {
        let mut slabs = self.slabs();
        slabs.in_use -= 1;
        if slabs.in_use + slabs.spare.len() < self.kept_max {
            slabs.spare.push(slab);
        }
    }

    fn slabs(&self) -> std::sync::MutexGuard<'_, Slabs> {
        self.slabs.lock().expect("no thread panics while it holds the pool")
    }
}

fn map(bytes: usize) -> MmapMut {
    let map = MmapMut::map_anon(bytes).expect("out of memory");
    // Only advice: small pages work too.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    map
}

enum Memory {
    Heap { _owned: Vec<u8> },
    Mapped { map: Option<MmapMut>, pool: Arc<Pool> },
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Self::Mapped { map, pool } = self
            && let Some(slab) = map.take_if(|map| map.len() == SLAB_BYTES)
        {
            pool.give_back(slab);
        }
    }
}

struct Shared {
    bytes: NonNull<[u8]>,
    _memory: Memory,
}

// SAFETY: `bytes` points into `_memory`, which may move between threads.
unsafe impl Send for Shared {}
// SAFETY: other threads reach only the filled part, which nobody writes.
unsafe impl Sync for Shared {}

pub(crate) struct Buffer {
    shared: Arc<Shared>,
    filled: usize,
}

impl Buffer {
    /// A small buffer at any address.
    pub fn unaligned(bytes: usize) -> Self {
        let mut memory = vec![0; bytes];
        Self::new(NonNull::from(&mut memory[..]), Memory::Heap { _owned: memory })
    }

    fn new(bytes: NonNull<[u8]>, memory: Memory) -> Self {
        Self { shared: Arc::new(Shared { bytes, _memory: memory }), filled: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.shared.bytes.len()
    }

    pub fn filled(&self) -> &[u8] {
        // SAFETY: the memory is initialised and alive, and its filled part is never written again.
        unsafe { std::slice::from_raw_parts(self.shared.bytes.cast().as_ptr(), self.filled) }
    }

    /// The part that is not filled yet. It holds whatever was there before.
    pub fn room(&mut self) -> &mut [u8] {
        // SAFETY: only the filled part is ever shared, and `&mut self` is the one way to the rest.
        unsafe {
            let start = self.shared.bytes.cast::<u8>().add(self.filled);
            std::slice::from_raw_parts_mut(start.as_ptr(), self.capacity() - self.filled)
        }
    }

    /// Counts the first `bytes` of the room as filled.
    pub fn advance(&mut self, bytes: usize) {
        assert!(bytes <= self.capacity() - self.filled);
        self.filled += bytes;
    }

    pub fn share(&self, range: Range<usize>) -> Bytes {
        assert!(range.start <= range.end && range.end <= self.filled);
        Bytes::from_owner(View { shared: self.shared.clone(), range })
    }
}

struct View {
    shared: Arc<Shared>,
    range: Range<usize>,
}

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `share` checked that the range is filled, and `shared` keeps the memory alive.
        unsafe {
            let start = self.shared.bytes.cast::<u8>().add(self.range.start);
            std::slice::from_raw_parts(start.as_ptr(), self.range.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_in_use_count_against_those_that_are_kept() {
        let pool = Pool::new(3 * SLAB_BYTES);
        let mut buffers = Vec::from_iter([1, 1, 2, 1, 1, 1].map(|slabs| pool.aligned(slabs * SLAB_BYTES)));
        let spare = [2, 0].map(|left| {
            buffers.truncate(left);
            pool.slabs().spare.len()
        });
        assert_eq!(spare, [1, 3]);
    }
}
