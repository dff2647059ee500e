//! The `crdplan` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc's default of a second adds a quarter to the peak memory of a plan of many CRDs, and saves no time.
const MILLISECONDS_UNTIL_FREED_MEMORY_IS_RETURNED: std::ffi::c_long = 10;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, MILLISECONDS_UNTIL_FREED_MEMORY_IS_RETURNED);
    crdplan::run()
}
