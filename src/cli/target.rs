//! The options that name the new CRDs: files, or the chart of a Helm release.

use std::path::PathBuf;

use anyhow::Result;

use super::helm_options::HelmPlanArgs;
use crate::ops::planning::{Target, read_proposal};

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The new CRDs: files, folders, https:// addresses or `-`. An object of Flux or Argo CD stands for what it installs. Paths with different version numbers are several releases
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    pub to: Vec<PathBuf>,
    /// Of several releases, the one to end at [default: the newest]
    #[arg(long, value_name = "VERSION", requires = "to")]
    pub release: Option<String>,
}

/// For a command that also has [`HelmPlanArgs`].
pub fn unless_helm_release(to: clap::Arg) -> clap::Arg {
    to.required(false).required_unless_present("helm_release")
}

impl TargetArgs {
    /// `base` is a Git commit.
    pub fn read(&self, helm: &HelmPlanArgs, base: Option<String>) -> Result<Target> {
        Ok(match &helm.helm_release {
            Some(release) => Target::Chart { release: release.clone(), request: Box::new(helm.request()) },
            None => Target::Paths {
                proposal: Box::new(read_proposal(&self.to, base.as_deref())?),
                last: self.release.clone(),
                base,
            },
        })
    }
}
