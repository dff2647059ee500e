//! Which kubeconfig contexts a command is for.

use std::path::Path;

use anyhow::{Result, ensure};
use glob::Pattern;

use crate::cluster::Connection;
use crate::words::listed;

#[derive(Clone, clap::Args)]
pub struct ContextArgs {
    /// Several clusters: the kubeconfig contexts that match, such as 'prod-*'. Their plans are kept in a folder
    #[arg(long, value_name = "GLOB", num_args = 1.., value_parser = Pattern::new)]
    contexts: Vec<Pattern>,
}

impl ContextArgs {
    pub fn is_given(&self) -> bool {
        !self.contexts.is_empty()
    }

    /// Whether `path` is a folder of plans, which is what `--contexts` chooses from.
    pub fn is_for_folder(&self, path: &Path) -> Result<bool> {
        ensure!(
            path.is_dir() || !self.is_given(),
            "{}: --contexts is for a folder of plans; for one plan, use --context",
            path.display()
        );
        Ok(path.is_dir())
    }

    /// The kubeconfig's contexts that match, in the order of the patterns and then by name.
    pub fn in_kubeconfig(&self, connection: &Connection) -> Result<Vec<String>> {
        connection.check_each_context_decides_its_server()?;
        self.select(&connection.context_names()?, "the kubeconfig")
    }

    /// Those of `available` that match, or all of them if the flag is not given. `place` is where they are listed.
    pub fn select(&self, available: &[String], place: &str) -> Result<Vec<String>> {
        if !self.is_given() {
            return Ok(available.to_vec());
        }
        let mut selected = Vec::new();
        for pattern in &self.contexts {
            let matching: Vec<_> = available.iter().filter(|context| pattern.matches(context)).collect();
            // A misspelt name must not leave a cluster out in silence.
            ensure!(
                !matching.is_empty(),
                "--contexts {pattern}: no context in {place} matches; it has {}",
                listed(available)
            );
            for context in matching {
                if !selected.contains(context) {
                    selected.push(context.clone());
                }
            }
        }
        Ok(selected)
    }
}
