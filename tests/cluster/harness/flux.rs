//! Installs the `flux` command. Flux's controllers are not packaged, so no test runs them.

use std::path::PathBuf;

use super::binaries::install_with_micromamba;

const VERSION: &str = "2.8.8";

pub fn flux_program() -> Result<PathBuf, String> {
    let find = |folder: PathBuf| Some(folder.join("flux")).filter(|program| program.is_file());
    install_with_micromamba(&format!("flux-{VERSION}"), &[format!("flux={VERSION}")], find)
        .map_err(|error| format!("micromamba could not install Flux {VERSION}: {error}"))
}
