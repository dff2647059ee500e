//! How many threads to start, and with what stack.
//!
//! A stack or an allocator's arena takes memory only as it is used, so a container's memory limit does not matter here.
//! A limit on the address space (`ulimit -v`) counts them whole.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use crate::json::STACK_SIZE;

const GIB: usize = 1 << 30;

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

/// The most threads for one pool. None leaves that to the pool, which starts one for each core.
pub fn pool_size() -> Option<usize> {
    let limit = (*ADDRESS_SPACE_LIMIT)?;
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    Some(cores.min((limit / (2 * GIB)).max(2)))
}
