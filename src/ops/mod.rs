//! What each command does, as functions with typed requests and results. They know neither clap nor a terminal.
