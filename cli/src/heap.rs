//! The allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps the front of the heap in ordinary pages. Huge ones make large state quicker, but an idle node would hold
/// four of them and use a sixth of that. To be called first of all.
#[cfg(target_os = "linux")]
pub(crate) fn start_small() {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    const FRONT_BYTES: usize = 4 * HUGE_PAGE_BYTES;
    let first = Box::new(0_u8);
    let front = (&raw const *first).cast_mut().map_addr(|address| address - address % HUGE_PAGE_BYTES);
    // SAFETY: this advice changes no contents and no mapping, whatever lies there.
    unsafe { libc::madvise(front.cast(), FRONT_BYTES, libc::MADV_NOHUGEPAGE) };
}
