//! How many threads to start, and with what stack.
//!
//! A stack or an allocator's arena takes memory only as it is used, so a container's memory limit does not matter here.
//! A limit on the address space (`ulimit -v`) counts them whole.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use crate::json::STACK_SIZE;

const GIB: usize = 1 << 30;
/// mimalloc reserves a whole GiB by default.
const SMALL_ARENA_KIB: std::ffi::c_long = 64 << 10;

/// In bytes. None if there is no limit, and outside Linux.
static ADDRESS_SPACE_LIMIT: LazyLock<Option<usize>> = LazyLock::new(|| {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let soft_and_hard = limits.lines().find_map(|line| line.strip_prefix("Max address space"))?;
    soft_and_hard.split_whitespace().next()?.parse().ok()
});

/// Has to come before the first allocation, and reading the limit allocates, so every run starts with a small arena.
pub fn size_allocator_arenas() {
    let option = mimalloc::sys::mi_option_arena_reserve;
    let default_kib = mimalloc::option_get(option);
    mimalloc::option_set(option, SMALL_ARENA_KIB);
    if ADDRESS_SPACE_LIMIT.is_none() {
        mimalloc::option_set(option, default_kib);
    }
}

/// For any thread that handles objects. Under a limit, the stacks together stay within about a quarter of it.
pub fn stack_size() -> usize {
    ADDRESS_SPACE_LIMIT.map_or(STACK_SIZE, |limit| STACK_SIZE.min(limit / 32))
}

/// The most threads for one pool. None leaves that to the pool, which starts one for each core.
pub fn pool_size() -> Option<usize> {
    let limit = (*ADDRESS_SPACE_LIMIT)?;
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    Some(cores.min((limit / (2 * GIB)).max(2)))
}
