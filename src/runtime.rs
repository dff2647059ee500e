//! The asynchronous runtime on which requests to an API server run.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::json::STACK_SIZE;

/// Runs a future to its end. The runtime starts at the first call, so commands that read only files never start it.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build();
        runtime.expect("the operating system refused to start threads")
    });
    RUNTIME.block_on(future)
}
