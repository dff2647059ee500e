//! `crdplan snapshot`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::plan::TargetArgs;
use super::snapshot_file::Frame;
use super::source::Source;
use super::spool::json_lines;
use super::{Outcome, terminal};
use crate::cluster::Connection;
use crate::json::Value;
use crate::plan::{Planner, Settings, model::wording, releases};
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
    let (mut source, live) = Source::live(connection, &target.scope())?;
    let installed = std::mem::take(&mut source.crds);
    let (releases, _) = releases::towards(target.releases, &installed, target.goal.as_deref())?;
    let planner = Planner::new(
        &installed,
        &releases,
        &target.rules,
        Settings { kube_version: source.kube_version, show_values: false, sees_everything: true },
    );

    let (file_name, mut objects) = (args.out.display().to_string(), 0);
    terminal::write_file(&args.out, |file| {
        let mut write = |documents: Vec<Value>| {
            file.write_all(&json_lines(documents)).with_context(|| format!("{file_name}: cannot write it"))
        };
        write(vec![
            Frame::Snapshot { kubernetes_version: source.kube_version, cluster: source.cluster_id.clone() }.to_json(),
        ])?;
        write(live.into_iter().map(|crd| crd.json).collect())?;
        source.read(&planner.reads(), &planner.departing_owners(), &mut |batch| {
            objects += batch.len() as u64;
            write(batch)
        })?;
        write(vec![
            Frame::SnapshotEnd { documents: objects + installed.len() as u64, unlisted: source.unlisted.clone() }
                .to_json(),
        ])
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
