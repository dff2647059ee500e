//! `crdplan report`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::output::OutputArgs;
use super::{Outcome, terminal};
use crate::crd::object;
use crate::manifest;
use crate::plan::Plan;
use crate::report::Report;
use crate::words::listed;

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `crdplan plan --out`
    plan: PathBuf,
    /// Print the CRD that this `bridge` or `install` step writes, in place of the report
    #[arg(long, value_name = "STEP", conflicts_with = "format")]
    body: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn read_plan(path: &Path) -> Result<Plan> {
    Plan::from_json(manifest::read_one(path)?.value).with_context(|| path.display().to_string())
}

pub fn run(args: Args) -> Result<Outcome> {
    let plan = read_plan(&args.plan)?;
    if let Some(step) = &args.body {
        ensure!(
            plan.bodies.contains_key(step),
            "the plan has no CRD for {step}; it has {}",
            listed(plan.bodies.keys())
        );
        let mut body = plan.bodies.manifest(step)?;
        // An apply that omits the flag would leave it on.
        if plan.installed(object::name(&body)).is_some_and(|installed| installed.legacy_preserve) {
            body["spec"]["preserveUnknownFields"] = (body["spec"]["preserveUnknownFields"] == true).into();
        }
        terminal::print_data(manifest::to_yaml(&body).as_bytes())?;
        return Ok(Outcome::Done);
    }
    args.output.print(&Report::Plan(&plan), Some(args.plan.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, false))
}
