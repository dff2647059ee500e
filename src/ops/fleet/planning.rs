//! Makes a plan for each cluster, several at a time.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::Result;
use glob::Pattern;

use super::selection::select;
use crate::cluster::Connection;
use crate::ops::planning::{PlanRequest, plan};
use crate::plan::Plan;
use crate::progress::{Meter, Progress};
use crate::stored::fleet::{ClusterPlan, Folder};
use crate::threads;

/// Each one holds its CRDs and a page of objects in memory.
const CLUSTERS_AT_ONCE: usize = 8;

pub enum PlanningEvent<'a> {
    Began {
        clusters: usize,
    },
    Warning {
        context: &'a str,
        message: &'a str,
    },
    Finished(&'a ClusterPlan),
    /// The folder also lists these contexts, from before.
    FolderHasOthers(Vec<String>),
}

/// A cluster that fails gets its error in place of a plan, and does not stop the others.
/// `save` writes one plan to its file in the folder `out`.
pub fn plan_each(
    request: &PlanRequest,
    patterns: &[Pattern],
    connection: &Connection,
    out: Option<&Path>,
    save: impl Fn(&Path, &Plan) -> Result<()>,
    notify: &(dyn Fn(PlanningEvent<'_>) + Sync),
) -> Result<Vec<ClusterPlan>> {
    connection.check_each_context_decides_its_server()?;
    let contexts = select(patterns, &connection.context_names()?, "the kubeconfig")?;
    let folder = out.map(Folder::open_or_create).transpose()?;
    notify(PlanningEvent::Began { clusters: contexts.len() });
    let waiting = Mutex::new(contexts.iter());
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let plan_one = |context: &String| {
        let plan = plan(request, &connection.for_context(context), &WarningsOnly { context, notify });
        let cluster = ClusterPlan { context: context.clone(), plan: plan.map_err(|error| format!("{error:#}")) };
        notify(PlanningEvent::Finished(&cluster));
        cluster
    };
    // These threads wait for servers, so they are not those of the pool that computes.
    let mut clusters = thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..CLUSTERS_AT_ONCE.min(contexts.len()) {
            let work = || std::iter::from_fn(next).map(plan_one).collect::<Vec<_>>();
            workers.push(thread::Builder::new().stack_size(threads::stack_size()).spawn_scoped(scope, work)?);
        }
        let joined =
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        anyhow::Ok(joined.flatten().collect::<Vec<_>>())
    })?;
    clusters.sort_by_cached_key(|cluster| contexts.iter().position(|context| *context == cluster.context));

    if let Some(mut folder) = folder {
        for cluster in &clusters {
            if let Ok(plan) = &cluster.plan {
                save(&folder.plan_path(&cluster.context), plan)?;
            }
        }
        folder.record(&clusters)?;
        let earlier: Vec<_> = folder.contexts().into_iter().filter(|context| !contexts.contains(context)).collect();
        if !earlier.is_empty() {
            notify(PlanningEvent::FolderHasOthers(earlier));
        }
    }
    Ok(clusters)
}

/// A fleet's progress is counted in clusters, and not in objects.
struct WarningsOnly<'a> {
    context: &'a str,
    notify: &'a (dyn Fn(PlanningEvent<'_>) + Sync),
}

impl Progress for WarningsOnly<'_> {
    fn meter(&self, _: &str) -> Box<dyn Meter> {
        Box::new(Unwatched)
    }

    fn warn(&self, message: &str) {
        (self.notify)(PlanningEvent::Warning { context: self.context, message });
    }
}

struct Unwatched;

impl Meter for Unwatched {
    fn expect(&self, _: u64) {}

    fn advance(&self, _: u64) {}
}
