//! `simulate`: each object as it would read back if the new CRDs were applied with no plan.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use super::planning::read_releases;
use crate::cluster::Connection;
use crate::crd::object;
use crate::input::{Inventory, Scope, Source, adapt_to_installer};
use crate::json::Value;
use crate::plan::ObjectRequest;
use crate::progress::Progress;
use crate::rules::Rules;
use crate::runtime::block_on;
use crate::simulate::{PlainApply, Simulated, Stored};

pub struct SimulateRequest {
    pub to: Vec<PathBuf>,
    pub source: Source,
}

/// `describe` sees each object, on any thread. `each` gets its results a batch at a time, in the order of the input.
pub fn simulate<T: Send>(
    SimulateRequest { to, source }: &SimulateRequest,
    connection: &Connection,
    progress: &dyn Progress,
    describe: impl Fn(&Simulated<'_>) -> T + Sync,
    mut each: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let mut releases = read_releases(to)?;
    let inventory = block_on(source.open(connection, &Scope::new(&releases, &Rules::default())))?;
    let has_only_objects = source.lacks_crds(&inventory);
    let Inventory { crds: installed, provenance, mut objects } = inventory;
    adapt_to_installer(&mut releases, &installed);
    let applies: Vec<_> = releases[releases.len() - 1]
        .crds
        .values()
        .filter(|target| has_only_objects || installed.contains_key(&target.name))
        .map(|target| PlainApply::new(installed.get(&target.name), target, provenance.kube_version))
        .collect();
    let old_crds = || applies.iter().map(|apply| apply.upgrade.old());
    let reads: Vec<_> = old_crds().map(|old| (old.clone(), old.request_version().name.clone())).collect();
    let by_kind: HashMap<_, _> = old_crds().map(|old| (old.group.as_str(), old.kind.as_str())).zip(&applies).collect();

    let simulate_one = |object: Value| {
        let apply = *by_kind.get(&(object::group_version(&object).0, object::kind(&object)))?;
        let stored = Stored::of(&apply.upgrade.installed, object, provenance.coverage);
        Some(describe(&apply.simulate(&stored)))
    };
    let mut each_batch = |batch: Vec<Value>| each(batch.into_par_iter().filter_map(simulate_one).collect());
    block_on(objects.read(&ObjectRequest { reads, owners: Vec::new() }, progress, &mut each_batch))
}
