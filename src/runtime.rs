//! The asynchronous runtime on which requests to an API server run.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::threads;

/// Runs a future to its end. The runtime starts at the first call, so commands that read only files never start it.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads::pool_size());
        if let Some(count) = threads::max_blocking_threads() {
            builder.max_blocking_threads(count);
        }
        let runtime = builder.enable_all().thread_stack_size(threads::stack_size()).build();
        runtime.expect("the operating system refused to start threads")
    });
    RUNTIME.block_on(future)
}
