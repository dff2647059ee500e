//! Which kubeconfig contexts a command is for.

use anyhow::{Result, ensure};
use glob::Pattern;

use crate::report::terminal_safe;
use crate::stored::fleet::{ClusterPlan, Folder};
use crate::words::listed;

/// The plans of the clusters that match, in the folder's order. With no pattern, all do.
pub fn read(folder: &Folder, patterns: &[Pattern]) -> Result<Vec<ClusterPlan>> {
    let selected = select(patterns, &folder.contexts(), &folder.path.display().to_string())?;
    folder.read(|context| patterns.is_empty() || selected.contains(context))
}

/// Those of `available` that match, in the order of the patterns. `place` is where they are listed.
pub(super) fn select(patterns: &[Pattern], available: &[String], place: &str) -> Result<Vec<String>> {
    let mut selected = Vec::new();
    for pattern in patterns {
        let mut matching: Vec<_> = available.iter().filter(|context| pattern.matches(context)).cloned().collect();
        // A misspelt name must not leave a cluster out in silence.
        ensure!(
            !matching.is_empty(),
            "--contexts {pattern}: no context in {place} matches; it has {}",
            listed(available.iter().map(|context| terminal_safe(context)))
        );
        matching.retain(|context| !selected.contains(context));
        selected.extend(matching);
    }
    Ok(selected)
}
