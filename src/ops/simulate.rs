//! `simulate`: each object as it would read back if the new CRDs were applied with no plan, after the rules if there are any.

use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;

use super::planning::Target;
use crate::cluster::Connection;
use crate::crd::{Crd, object};
use crate::input::{Inventory, RulesFromFile, Scope, Source, adapt_to_installer};
use crate::json::Value;
use crate::plan::ObjectRequest;
use crate::progress::Progress;
use crate::rules::{ManifestConversion, Transform};
use crate::runtime::block_on;
use crate::simulate::{PlainApply, Simulated, Stored};

pub struct SimulateRequest {
    pub target: Target,
    pub source: Source,
    pub rules: RulesFromFile,
}

/// `describe` sees each object, on any thread. `each` gets its results a batch at a time, in the order of the input.
pub fn simulate<T: Send>(
    SimulateRequest { target, source, rules }: &SimulateRequest,
    connection: &Connection,
    progress: &dyn Progress,
    describe: impl Fn(&Simulated<'_>) -> T + Sync,
    mut each: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let mut releases = target.releases(connection, progress)?;
    let inventory = block_on(source.open(connection, &Scope::new(&releases, &rules.rules)))?;
    let has_only_objects = source.lacks_crds(&inventory);
    let Inventory { crds: installed, provenance, mut objects } = inventory;
    adapt_to_installer(&mut releases, &installed);
    let targets = &releases[releases.len() - 1].crds;
    rules.check_against(if has_only_objects { targets } else { &installed }, &releases)?;
    let applies: Vec<_> = targets
        .values()
        .filter(|target| has_only_objects || installed.contains_key(&target.name))
        .map(|target| PlainApply::new(installed.get(&target.name), target, provenance.kube_version))
        .collect();
    let old_crds = || applies.iter().map(|apply| apply.upgrade.old());
    let reads: Vec<_> = old_crds().map(|old| (old.clone(), old.request_version().name.clone())).collect();
    let by_kind: HashMap<_, _> = old_crds().map(|old| (old.group.as_str(), old.kind.as_str())).zip(&applies).collect();

    let edited = targets.values().filter(|it| !rules.rules.0.is_empty() && rules.rules.copy_of(&it.name).is_none());
    let conversion_of = |new: &Crd| {
        ManifestConversion::of(installed.get(&new.name).unwrap_or(new), &rules.rules, |_| targets.get(&new.name))
    };
    let conversions: HashMap<_, _> = edited.filter_map(|new| Some((new.name.as_str(), conversion_of(new)?))).collect();

    let simulate_one = |object: Value| {
        let apply = *by_kind.get(&(object::group_version(&object).0, object::kind(&object)))?;
        let mut stored = Stored::of(&apply.upgrade.installed, object, provenance.coverage);
        let conversion = conversions.get(apply.upgrade.target_crd().name.as_str());
        let rule_error = conversion.and_then(|conversion| apply_rules(conversion, &mut stored).err());
        Some(describe(&Simulated { rule_error, ..apply.simulate(&stored) }))
    };
    let mut each_batch = |batch: Vec<Value>| each(batch.into_par_iter().filter_map(simulate_one).collect());
    block_on(objects.read(&ObjectRequest { reads, owners: Vec::new() }, progress, &mut each_batch))?;
    objects.require_readable()
}

/// A plan stores what the rules have changed in the new storage version. An object that they fail on stays as it is.
fn apply_rules(conversion: &ManifestConversion, stored: &mut Stored) -> Result<(), String> {
    let version = object::group_version(&stored.object).1;
    let transform = Transform { rules: &conversion.rules_for(version), schema: conversion.old_schema(version) };
    let mut object = stored.object.clone();
    let matched = transform.simulate(&mut object).map_err(|error| error.to_string())?;
    if !matched.is_empty() && !conversion.new.conversion.is_webhook() {
        stored.versions = vec![conversion.new.storage().name.clone()];
    }
    stored.object = object;
    Ok(())
}
