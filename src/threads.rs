//! How many threads to start, and with what stack.
//!
//! A container's memory limit counts only the used part of a stack or of an allocator's arena. A limit on the address
//! space (`ulimit -v`) counts them whole.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use crate::json::STACK_SIZE;

const GIB: usize = 1 << 30;
/// A container without a CPU limit sees every core of its node, and each busy thread keeps over a megabyte of memory.
/// One thread splits the input, and could not feed many more than these.
const MAX_POOL_SIZE: usize = 16;

/// In bytes. None if there is no limit, and outside Linux.
static ADDRESS_SPACE_LIMIT: LazyLock<Option<usize>> = LazyLock::new(|| {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let soft_and_hard = limits.lines().find_map(|line| line.strip_prefix("Max address space"))?;
    soft_and_hard.split_whitespace().next()?.parse().ok()
});

/// mimalloc reserves a GiB before `main` begins, and glibc 64 MiB for each thread. Only the environment can change
/// that, so under a limit the process replaces itself with one that has these variables.
pub fn size_allocator_arenas() {
    #[cfg(unix)]
    {
        use std::os::unix::process::CommandExt;
        use std::{env, process};

        const ARENA_SIZE: &str = "MIMALLOC_ARENA_RESERVE";
        if ADDRESS_SPACE_LIMIT.is_some()
            && env::var_os(ARENA_SIZE).is_none()
            && let Ok(program) = env::current_exe()
        {
            let mut again = process::Command::new(program);
            again.args(env::args_os().skip(1)).env(ARENA_SIZE, "64MiB").env("MALLOC_ARENA_MAX", "1");
            // `exec` returns only if it fails, and the default arenas may still fit.
            let _ = again.exec();
        }
    }
}

/// For any thread that handles objects. Under a limit, the stacks together stay within about a quarter of it.
pub fn stack_size() -> usize {
    ADDRESS_SPACE_LIMIT.map_or(STACK_SIZE, |limit| STACK_SIZE.min(limit / 32))
}

/// The number of threads in a pool that computes.
pub fn pool_size() -> usize {
    pool_size_for(thread::available_parallelism().map_or(1, NonZero::get), *ADDRESS_SPACE_LIMIT)
}

/// The most threads in a pool that waits. They cost only address space, so without a limit on that there is none.
pub fn max_blocking_threads() -> Option<usize> {
    ADDRESS_SPACE_LIMIT.map(|_| pool_size())
}

fn pool_size_for(cores: usize, address_space_limit: Option<usize>) -> usize {
    cores.min(address_space_limit.map_or(MAX_POOL_SIZE, |limit| (limit / (2 * GIB)).clamp(2, MAX_POOL_SIZE)))
}

#[test]
fn a_pool_does_not_grow_with_a_large_node() {
    let sizes = |limit| [1, 8, 192].map(|cores| pool_size_for(cores, limit));
    assert_eq!(sizes(None), [1, 8, 16]);
    assert_eq!(sizes(Some(GIB)), [1, 2, 2]);
    assert_eq!(sizes(Some(512 * GIB)), [1, 8, 16]);
}
