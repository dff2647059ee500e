//! `snapshot`: saves what `plan` would read from a cluster.

use std::path::Path;

use anyhow::{Context, Result};

use crate::check::Facts;
use crate::cluster::Connection;
use crate::input::snapshot::SnapshotWriter;
use crate::input::{Inventory, Scope};
use crate::plan::releases::{self, Release};
use crate::plan::{self, Request};
use crate::progress::Progress;
use crate::rules::Rules;
use crate::runtime::block_on;
use crate::stored::file::{self, cannot_write};
use crate::stored::snapshot::SnapshotScope;

pub struct SnapshotRequest<'a> {
    pub releases: Vec<Release>,
    /// The release to end at, if not the newest.
    pub last: Option<&'a str>,
    pub rules: &'a Rules,
    pub out: &'a Path,
}

pub struct Saved {
    pub crds: u64,
    pub objects: u64,
    /// The resources that could not be listed in the search for dependents.
    pub unlisted: Vec<String>,
}

pub fn save(request: SnapshotRequest<'_>, connection: &Connection, progress: &dyn Progress) -> Result<Saved> {
    let SnapshotRequest { releases, last, rules, out } = request;
    let (inventory, crds) = block_on(Inventory::from_cluster(connection, &Scope::new(&releases, rules)))?;
    let Inventory { crds: installed, provenance, objects: mut source } = inventory;
    let (releases, _) = releases::towards(releases, &installed, last)?;
    let wanted = plan::objects_needed(&Request::new(&installed, &releases, rules, Facts::new(provenance.clone())));

    let mut objects = 0;
    file::write(out, |file| {
        let mut snapshot = SnapshotWriter::start(file, &provenance).with_context(cannot_write(out))?;
        snapshot.write(crds.in_scope.into_iter().map(|crd| crd.json).collect()).with_context(cannot_write(out))?;
        block_on(source.read(&wanted, progress, &mut |batch| {
            objects += batch.len() as u64;
            snapshot.write(batch).with_context(cannot_write(out))
        }))?;
        source.require_readable()?;
        let scope = SnapshotScope { other_crds: crds.others, dependents_of: wanted.owners.clone() };
        snapshot.finish(&source.gaps.unlisted, scope).with_context(cannot_write(out))
    })?;
    Ok(Saved { crds: installed.len() as u64, objects, unlisted: source.gaps.unlisted })
}
