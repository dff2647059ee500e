//! `crdplan snapshot`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::plan::TargetArgs;
use super::terminal::ReadingProgress;
use super::{Outcome, terminal};
use crate::check::Facts;
use crate::cluster::Connection;
use crate::input::Inventory;
use crate::input::snapshot::SnapshotWriter;
use crate::plan::{self, Request, model::wording, releases};
use crate::words::{counted, listed};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The file to write. Only its owner can read it, as objects can hold secrets
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let target = args.target.read()?;
    let (inventory, live) = Inventory::from_cluster(connection, &target.scope(), Arc::new(ReadingProgress))?;
    let Inventory { crds: installed, provenance, objects: mut source } = inventory;
    let (releases, _) = releases::towards(target.releases, &installed, target.goal.as_deref())?;
    let wanted = plan::objects_needed(&Request::new(
        &installed,
        &releases,
        &target.rules_file.rules,
        Facts::new(provenance.clone()),
    ));

    let file_name = args.out.display().to_string();
    let cannot_write = || format!("{file_name}: cannot write it");
    let mut objects = 0;
    terminal::write_file(&args.out, |file| {
        let mut snapshot = SnapshotWriter::start(file, &provenance).with_context(cannot_write)?;
        snapshot.write(live.into_iter().map(|crd| crd.json).collect()).with_context(cannot_write)?;
        source.read(&wanted.reads, &wanted.owners, &mut |batch| {
            objects += batch.len() as u64;
            snapshot.write(batch).with_context(cannot_write)
        })?;
        snapshot.finish(&source.unlisted).with_context(cannot_write)
    })?;
    if !source.unlisted.is_empty() {
        terminal::log(&format!("These possible dependents could not be listed: {}.", listed(&source.unlisted)));
    }
    let (crds, objects) = (counted(installed.len() as u64, "CRD"), counted(objects, "object"));
    terminal::log(&format!(
        "Saved {crds} and {objects}. Next: crdplan plan --from {} --to ...",
        wording::quote(&file_name)
    ));
    Ok(Outcome::Done)
}
