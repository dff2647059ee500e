//! Runs the plans of a folder, one cluster after another.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use glob::Pattern;
use tempfile::NamedTempFile;

use super::selection;
use crate::cluster::Connection;
use crate::plan::model::wording::quote;
use crate::report::fleet::context_argument;
use crate::report::terminal_safe;
use crate::stored::fleet::{Folder, file_name};
use crate::words::{counted, listed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    AsPlanned,
    /// For a rollback, which leaves the canary for last.
    Reversed,
}

pub enum RunEvent<'a> {
    HasNoPlan { context: &'a str },
    Began { context: &'a str, number: usize, clusters: usize },
    Stopped { context: &'a str, not_begun: &'a [String] },
}

/// One cluster of a folder.
#[derive(Clone)]
pub struct Member {
    folder: PathBuf,
    context: String,
    pub plan: PathBuf,
    /// What aims an operator command at this cluster.
    pub environment: Vec<(&'static str, OsString)>,
}

impl Member {
    /// The cluster's context, as one component of a path.
    pub fn file_name(&self) -> String {
        file_name(&self.context)
    }

    /// The arguments of a command for this cluster alone, ready for a shell.
    pub fn arguments(&self) -> String {
        format!("{} --contexts {}", quote(&self.folder.display().to_string()), context_argument(&self.context))
    }
}

/// Stops at the first cluster that fails, or for which `run_one` breaks. A cluster without a plan is passed over,
/// and makes the command fail at the end.
pub fn run_each<Stop>(
    path: &Path,
    patterns: &[Pattern],
    connection: &Connection,
    order: Order,
    mut run_one: impl FnMut(Member, &Connection) -> Result<ControlFlow<Stop>>,
    notify: impl Fn(RunEvent<'_>),
) -> Result<ControlFlow<Stop>> {
    connection.check_each_context_decides_its_server()?;
    let folder = Folder::open(path)?;
    let known_contexts = connection.context_names()?;
    let mut planned = Vec::new();
    let mut unplanned = Vec::new();
    // What is known now must not stop the fleet halfway.
    for cluster in selection::read(&folder, patterns)? {
        let context = cluster.context;
        let Ok(plan) = cluster.plan else {
            notify(RunEvent::HasNoPlan { context: &context });
            unplanned.push(context);
            continue;
        };
        let shown = terminal_safe(&context);
        if !known_contexts.contains(&context) {
            bail!("the kubeconfig has no context {shown}, so nothing was changed; choose others with --contexts");
        }
        if order == Order::AsPlanned {
            plan.check_may_run().with_context(|| format!("{shown}, so no cluster was changed"))?;
        }
        planned.push(context);
    }
    if order == Order::Reversed {
        planned.reverse();
    }

    for (position, context) in planned.iter().enumerate() {
        notify(RunEvent::Began { context, number: position + 1, clusters: planned.len() });
        let context_file = kubeconfig_selecting(context)?;
        let kubeconfig =
            std::env::join_paths([vec![context_file.path().to_owned()], connection.kubeconfig_files()].concat())?;
        let member = Member {
            folder: path.to_owned(),
            context: context.clone(),
            plan: folder.plan_path(context),
            environment: vec![
                ("KUBECONFIG", kubeconfig),
                ("CRDPLAN_CONTEXT", context.into()),
                ("HELM_KUBECONTEXT", context.into()),
            ],
        };
        let result =
            run_one(member, &connection.for_context(context)).with_context(|| terminal_safe(context).into_owned());
        if !matches!(result, Ok(ControlFlow::Continue(()))) {
            notify(RunEvent::Stopped { context, not_begun: &planned[position + 1..] });
            return result;
        }
    }
    if !unplanned.is_empty() {
        let patterns: Vec<_> = unplanned.iter().map(|context| context_argument(context)).collect();
        let advice = format!("; plan again with the same --out, and with --contexts {}", patterns.join(" "));
        bail!(
            "{} done, but there is no plan for {}{}",
            counted(planned.len() as u64, "cluster"),
            listed(unplanned.iter().map(|context| terminal_safe(context))),
            if order == Order::AsPlanned { &advice } else { "" }
        );
    }
    Ok(ControlFlow::Continue(()))
}

/// Of the files in `$KUBECONFIG`, the first that has a current context decides it. This one has nothing else.
fn kubeconfig_selecting(context: &str) -> Result<NamedTempFile> {
    let file = NamedTempFile::new().context("cannot create a temporary file")?;
    serde_json::to_writer(
        &file,
        &serde_json::json!({"apiVersion": "v1", "kind": "Config", "current-context": context}),
    )?;
    Ok(file)
}
