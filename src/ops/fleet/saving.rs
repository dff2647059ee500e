//! Puts new plans into a fleet's folder, without losing a plan that a run depends on.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cluster::Connection;
use crate::helm::PrivateArguments;
use crate::ops::runs;
use crate::plan::Plan;
use crate::stored;
use crate::stored::fleet::{ClusterPlan, Folder};

/// What has become of the plan that the folder has for a cluster already.
pub(super) enum EarlierPlan {
    /// There is none, or it is the same, or it has not run, or it was rolled back.
    Replaceable,
    Begun {
        id: String,
    },
    /// The cluster is down, or the role may not read its journals.
    MayHaveBegun {
        id: String,
    },
}

impl EarlierPlan {
    pub fn find(file: &Path, new: Option<&Plan>, connection: &Connection, journal_namespace: &str) -> Self {
        let Ok(earlier) = stored::plan::read(file) else { return Self::Replaceable };
        if earlier.steps.is_empty() || new.is_some_and(|new| new.checksum == earlier.checksum) {
            return Self::Replaceable;
        }
        let id = earlier.id().to_owned();
        match runs::status(connection, journal_namespace, &earlier) {
            Ok(status) if status.has_steps_in_effect() => Self::Begun { id },
            Ok(_) => Self::Replaceable,
            Err(_) => Self::MayHaveBegun { id },
        }
    }
}

pub enum Saved<'a> {
    /// The folder keeps the plan of a run that has begun.
    KeptEarlier { context: &'a str, id: &'a str },
    /// The earlier plan, which may have run, has moved to this file.
    MovedEarlier { context: &'a str, file: &'a Path },
    /// The folder also lists these contexts, from before.
    BesideOthers(&'a [String]),
}

/// A plan that cannot go into the folder becomes an error in `clusters`. `save` writes one plan to its file.
pub(super) fn save_all(
    mut folder: Folder,
    clusters: &mut [(ClusterPlan, EarlierPlan)],
    save: impl Fn(&Path, &Plan) -> Result<()>,
    notify: impl Fn(Saved<'_>),
) -> Result<()> {
    let is_planned_again = |context: &String| clusters.iter().any(|(cluster, _)| cluster.context == *context);
    let others: Vec<_> = folder.contexts().into_iter().filter(|context| !is_planned_again(context)).collect();
    let keeps_its_plan = clusters.iter().filter(|(_, earlier)| matches!(earlier, EarlierPlan::Begun { .. }));
    let mut context_of_cluster = HashMap::new();
    for context in others.iter().chain(keeps_its_plan.map(|(cluster, _)| &cluster.context)) {
        let cluster = stored::plan::read(&folder.plan_path(context)).ok().and_then(|plan| plan.cluster);
        context_of_cluster.extend(cluster.map(|cluster| (cluster, context.clone())));
    }

    for (cluster, earlier) in clusters {
        let context = &cluster.context;
        let file = folder.plan_path(context);
        match earlier {
            EarlierPlan::Replaceable => {}
            EarlierPlan::MayHaveBegun { id } => notify(Saved::MovedEarlier { context, file: &move_aside(&file, id)? }),
            EarlierPlan::Begun { id } => {
                notify(Saved::KeptEarlier { context, id });
                if cluster.plan.as_ref().is_ok_and(|plan| !plan.steps.is_empty()) {
                    cluster.plan = Err(format!(
                        "the run {id} of its plan in this folder has begun; finish that, or plan into a new folder"
                    ));
                }
                continue;
            }
        }
        if let Ok(plan) = &cluster.plan {
            // The second plan would find the CRDs changed by the first, and stop the fleet for good.
            let first = plan.cluster.clone().map(|id| &*context_of_cluster.entry(id).or_insert(context.clone()));
            if let Some(first) = first.filter(|first| *first != context) {
                cluster.plan = Err(format!("it leads to the same cluster as {first}; leave one of them out"));
                folder.remove(context);
                continue;
            }
            save(&file, plan)?;
        }
        folder.record(cluster);
    }
    folder.save()?;
    if !others.is_empty() {
        notify(Saved::BesideOthers(&others));
    }
    Ok(())
}

/// It stays in the folder, where its backup is.
fn move_aside(file: &Path, id: &str) -> Result<PathBuf> {
    let aside = file.with_extension(format!("{id}.yaml"));
    let arguments = PrivateArguments::path_beside(file);
    let cannot_move = || format!("{}: cannot move it to {}", file.display(), aside.display());
    if arguments.exists() {
        fs::rename(arguments, PrivateArguments::path_beside(&aside)).with_context(cannot_move)?;
    }
    fs::rename(file, &aside).with_context(cannot_move)?;
    Ok(aside)
}
