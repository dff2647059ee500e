//! What each command does, as functions with typed requests and results. They know neither clap nor a terminal.
//!
//! They block until they are done. Nothing below them does: whatever waits for a server is `async`.

pub mod diff;
pub mod drift;
pub mod fix;
pub mod fleet;
mod passes;
pub mod planning;
pub mod recovery;
pub mod run;
pub mod runs;
pub mod simulate;
pub mod snapshot;
mod webhook;

pub use webhook::WebhookAddress;
