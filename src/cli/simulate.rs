//! `crdplan simulate`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use super::source::SourceArgs;
use super::{Outcome, terminal};
use crate::cluster::Connection;
use crate::crd::object;
use crate::input::{Inventory, Scope, adapt_to_installer, read_releases};
use crate::json::Value;
use crate::report::simulation;
use crate::simulate::{PlainApply, Stored};

#[derive(clap::Args)]
pub struct Args {
    /// The new CRDs: files, folders or `-`
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    to: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    /// `text` shows what changes; `json` prints each whole object on a line
    #[arg(long, short = 'o', value_enum, default_value = "text")]
    format: Format,
    /// Show stored values in the text format. They can be secrets
    #[arg(long)]
    show_values: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Stops the reading once nobody reads the output.
#[derive(Debug, thiserror::Error)]
#[error("the output is closed")]
struct Closed;

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let mut releases = read_releases(&args.to)?;
    let inventory = args.source.open(connection, &Scope { releases: &releases, named: Vec::new() })?;
    let has_only_objects = args.source.lacks_crds(&inventory);
    let Inventory { crds: installed, provenance, objects: mut source } = inventory;
    adapt_to_installer(&mut releases, &installed);
    let applies: Vec<_> = releases[releases.len() - 1]
        .crds
        .values()
        .filter(|target| has_only_objects || installed.contains_key(&target.name))
        .map(|target| PlainApply::new(installed.get(&target.name), target, provenance.kube_version))
        .collect();
    let reads: Vec<_> = applies
        .iter()
        .map(|apply| (apply.upgrade.old().clone(), apply.upgrade.old().request_version().name.clone()))
        .collect();

    let by_kind: HashMap<_, _> = applies
        .iter()
        .map(|apply| ((apply.upgrade.old().group.as_str(), apply.upgrade.old().kind.as_str()), apply))
        .collect();
    let render = |object: Value| {
        let apply = *by_kind.get(&(object::group_version(&object).0, object::kind(&object)))?;
        let stored = Stored::of(&apply.upgrade.installed, object, provenance.coverage);
        let result = apply.simulate(&stored);
        Some(if args.format == Format::Json {
            simulation::json_line(&result)
        } else {
            simulation::diff(&result, args.show_values)
        })
    };
    let mut objects = 0;
    let mut changed = 0;
    let read = source.read(&reads, &[], &mut |batch| {
        let texts: Vec<String> = batch.into_par_iter().filter_map(render).collect();
        objects += texts.len() as u64;
        changed += texts.iter().filter(|text| !text.is_empty()).count() as u64;
        match args.format {
            Format::Text => terminal::print(&texts.concat()),
            Format::Json => terminal::print_data(texts.concat().as_bytes())?.then_some(()).ok_or(Closed.into()),
        }
    });
    match read {
        Err(error) if error.is::<Closed>() => return Ok(Outcome::Done),
        other => other?,
    }
    if objects == 0 {
        terminal::log("No object of these CRDs was found, so nothing was simulated.");
    } else if args.format == Format::Text {
        terminal::print(&format!(
            "{changed} of {} would change or fail validation.\n",
            crate::words::counted(objects, "object")
        ))?;
    }
    Ok(Outcome::Done)
}
