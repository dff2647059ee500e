//! `crdplan snapshot`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::rules::RulesArg;
use super::target::TargetArgs;
use super::terminal::{ReadingProgress, log};
use crate::cluster::Connection;
use crate::ops::planning::read_releases;
use crate::ops::snapshot::{self, Saved, SnapshotRequest};
use crate::plan::model::wording::quote;
use crate::words::{counted, listed};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    rules: RulesArg,
    /// The file to write. Only its owner can read it, as objects can hold secrets
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let request = SnapshotRequest {
        releases: read_releases(&args.target.to, &ReadingProgress)?,
        last: args.target.release.as_deref(),
        rules: &args.rules.read()?.rules,
        out: &args.out,
    };
    let Saved { crds, objects, unlisted } = snapshot::save(request, connection, &ReadingProgress)?;
    if !unlisted.is_empty() {
        log(&format!("These possible dependents could not be listed: {}.", listed(&unlisted)));
    }
    let (crds, objects) = (counted(crds, "CRD"), counted(objects, "object"));
    let file = args.out.display().to_string();
    log(&format!("Saved {crds} and {objects}. Next: crdplan plan --from {} --to ...", quote(&file)));
    Ok(Outcome::Done)
}
