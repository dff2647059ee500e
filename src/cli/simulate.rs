//! `crdplan simulate`.

use anyhow::Result;

use super::helm_options::HelmPlanArgs;
use super::rules::RulesArg;
use super::source::SourceArgs;
use super::target::{TargetArgs, unless_helm_release};
use super::{Outcome, terminal};
use crate::cluster::Connection;
use crate::ops::simulate::{SimulateRequest, simulate};
use crate::report::simulation;
use crate::simulate::Simulated;

#[derive(clap::Args)]
#[command(mut_arg("to", unless_helm_release))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    rules: RulesArg,
    /// `text` shows what changes; `json` prints each whole object on a line
    #[arg(long, short = 'o', value_enum, default_value = "text")]
    format: Format,
    /// Show stored values in the text format. They can be secrets
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    helm: HelmPlanArgs,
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
    let request = SimulateRequest {
        target: args.target.read(&args.helm, None)?,
        source: args.source.to_source(),
        rules: args.rules.read()?,
    };
    let render = |result: &Simulated<'_>| match args.format {
        Format::Json => simulation::json_line(result),
        Format::Text => simulation::diff(result, args.show_values),
    };
    let mut objects = 0;
    let mut changed = 0;
    let read = simulate(&request, connection, &terminal::ReadingProgress, render, |texts| {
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
        let beyond = if request.rules.rules.0.is_empty() { "" } else { ", beyond what the rules change" };
        terminal::print(&format!(
            "{changed} of {} would change or fail validation{beyond}.\n",
            crate::words::counted(objects, "object")
        ))?;
    }
    Ok(Outcome::Done)
}
