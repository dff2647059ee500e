//! Installs Helm 3 and Helm 4.

use std::path::PathBuf;

use super::binaries::install_with_micromamba;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    Three,
    Four,
}

impl Helm {
    pub const BOTH: [Self; 2] = [Self::Three, Self::Four];

    pub fn name(self) -> &'static str {
        match self {
            Self::Three => "helm3",
            Self::Four => "helm4",
        }
    }

    /// The path of this Helm, or why it cannot be had. A `helm` on the PATH is never used, as it is one of the two.
    pub fn program(self) -> Result<PathBuf, String> {
        let version = match self {
            Self::Three => "3.19.0",
            Self::Four => "4.2.0",
        };
        let packages = [format!("kubernetes-helm={version}")];
        let find = |folder: PathBuf| Some(folder.join("helm")).filter(|program| program.is_file());
        install_with_micromamba(&format!("helm-{version}"), &packages, find)
            .map_err(|error| format!("micromamba could not install Helm {version}: {error}"))
    }
}
