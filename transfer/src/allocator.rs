//! Settings for glibc's allocator, without which memory grows with past work and with the number of cores.

/// Applies to the whole process. [`Fetcher::new`](crate::Fetcher::new) calls it, but a program saves more by calling it
/// before it starts any thread.
#[allow(unsafe_code)]
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes two integers and changes only the allocator's tuning, under the allocator's lock.
    unsafe {
        // Left alone, glibc learns to keep freed buffers of up to 32 MiB, and comes to hold twice the decoders' budget.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        // With an arena per thread, each keeps what the largest burst of work on that thread took.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
