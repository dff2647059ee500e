//! `crdplan plan`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::Outcome;
use super::output::OutputArgs;
use super::source::SourceArgs;
use super::terminal::{block_on, write_file};
use crate::check::{Finding, crd_refusal_unchecked, crd_refused, values_unseen};
use crate::cluster::{Cluster, Connection};
use crate::crd::{Crd, Segment};
use crate::input::{Inventory, Passes, Scope, describe_paths, read_releases};
use crate::json::Value;
use crate::manifest::{self, Location};
use crate::plan::releases::{self, CrdSet, Release};
use crate::plan::rules::{Rules, RulesError};
use crate::plan::{Plan, Planner, Settings};
use crate::report::{self, Report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    source: SourceArgs,
    /// Save the plan, for `crdplan apply`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the suggested rules to a new file, to fill in
    #[arg(long, value_name = "FILE")]
    suggest_rules: Option<PathBuf>,
    /// Put stored values in the plan and the report. They can be secrets
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The new CRDs: files, folders or `-`. Paths with different version numbers are several releases
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    to: Vec<PathBuf>,
    /// Of several releases, the one to end at [default: the newest]
    #[arg(long, value_name = "VERSION")]
    release: Option<String>,
    /// Your decisions: moves, conversions, drops and accepted findings
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

pub struct Target {
    pub releases: Vec<Release>,
    pub goal: Option<String>,
    pub rules: Rules,
    rules_start: Option<Location>,
}

impl TargetArgs {
    pub fn read(&self) -> Result<Target> {
        let file = self.rules.as_deref().map(manifest::read_one).transpose()?;
        let rules = file
            .as_ref()
            .map(|file| Rules::from_json(&file.value).map_err(|error| at_its_line(&file.location, error)))
            .transpose()?;
        Ok(Target {
            releases: read_releases(&self.to)?,
            goal: self.release.clone(),
            rules: rules.unwrap_or_default(),
            rules_start: file.map(|file| file.location),
        })
    }
}

impl Target {
    pub fn scope(&self) -> Scope<'_> {
        Scope { releases: &self.releases, named: self.rules.0.iter().map(|rule| rule.crd.as_str()).collect() }
    }
}

fn at_its_line(start: &Location, error: RulesError) -> anyhow::Error {
    let line = manifest::lines_of(start, std::slice::from_ref(&error.place))[0];
    anyhow!("{}: {error}", Location { line, ..start.clone() })
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    if let Some(file) = args.suggest_rules.as_ref().filter(|file| file.is_file()) {
        bail!("{}: it exists already, and may hold your decisions; name a new file", file.display());
    }
    let target = args.target.read()?;
    let inventory = args.source.open(connection, &target.scope())?;
    if args.source.lacks_crds(&inventory) {
        bail!("{}: it holds none of the installed CRDs; give them with --from", describe_paths(&args.source.objects));
    }
    let Inventory { crds: installed, provenance, mut objects } = inventory;
    let (releases, set_aside) = releases::towards(target.releases, &installed, target.goal.as_deref())?;
    if let (Err(error), Some(start)) = (target.rules.check_against(&installed, &releases), &target.rules_start) {
        return Err(at_its_line(start, error));
    }

    let settings = Settings {
        kube_version: provenance.kube_version,
        show_values: args.show_values,
        sees_everything: provenance.coverage.is_complete(),
    };
    let planner = Planner::new(&installed, &releases, &target.rules, settings);
    let mut passes = Passes::new(&mut objects, planner.reads(), planner.departing_owners());
    let mut plan = planner.plan(&mut passes)?;
    plan.releases.splice(0..0, set_aside);
    plan.findings.extend(values_unseen::report_unlisted(&objects.unlisted));
    if let Some(cluster) = objects.cluster() {
        block_on(ask_the_server(cluster, &mut plan))?;
    }
    if provenance.coverage.is_complete() || provenance.cluster.is_some() {
        bind_to_cluster(&mut plan, provenance.cluster, &installed);
    }
    locate(&mut plan.findings, &releases[releases.len() - 1].crds);
    let plan = plan.sealed();

    let save = |path: &Path, text: String| {
        write_file(path, |file| {
            file.write_all(text.as_bytes()).with_context(|| format!("{}: cannot write it", path.display()))
        })
    };
    args.out.iter().try_for_each(|path| save(path, manifest::to_yaml(&plan)))?;
    args.suggest_rules.iter().try_for_each(|path| save(path, report::suggested_rules(&plan)))?;
    args.output.print(&Report::Plan(&plan), args.out.map(|path| path.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, plan.decisions().next().is_some()))
}

fn bind_to_cluster(plan: &mut Plan, cluster_id: Option<String>, installed: &CrdSet) {
    plan.cluster = cluster_id;
    for summary in &mut plan.crds {
        if let Some(crd) = installed.get(&summary.name) {
            (summary.uid, summary.generation) =
                (crd.uid().map(str::to_owned), crd.metadata.get("generation").and_then(Value::as_i64));
        }
    }
}

/// Sends each CRD of the plan as a dry run. A refusal that the simulator foresaw gains the server's own words.
async fn ask_the_server(cluster: &Cluster, plan: &mut Plan) -> Result<()> {
    let (mut answered, mut forbidden) = (Vec::new(), false);
    // The last CRD first: it is the user's own, and explains a refusal of its bridge.
    for step in plan.steps.iter().rev() {
        let Some(body) = plan.body(&step.id).filter(|body| !answered.contains(&body.name)) else { continue };
        let Err(refusal) = cluster.try_crd(&body).await? else { continue };
        if refusal.is_unauthorised() {
            forbidden = true;
            continue;
        }
        match plan.findings.iter_mut().find(|finding| finding.crd == body.name && finding.is(&crd_refused::CHECK)) {
            Some(foreseen) => crd_refused::confirm(foreseen, &refusal.to_string()),
            None => plan.findings.push(crd_refused::report_dry_run(&body.name, &step.id, &refusal.to_string())),
        }
        answered.push(body.name);
    }
    let reason = "This role may not write CRDs, so no dry run was sent: admission policies and the exact cost of CEL rules were not checked.";
    plan.findings.extend(forbidden.then(|| crd_refusal_unchecked::report("", reason.into())));
    Ok(())
}

/// Points each finding at its schema node in the new CRD's file, or at the nearest ancestor there is.
fn locate(findings: &mut [Finding], release: &CrdSet) {
    use rayon::prelude::*;
    let mut by_crd = BTreeMap::<_, Vec<&mut Finding>>::new();
    findings.iter_mut().for_each(|finding| by_crd.entry(finding.crd.clone()).or_default().push(finding));
    by_crd.into_par_iter().for_each(|(name, findings)| {
        let Some((crd, start)) = release.get(&name).and_then(|crd| Some((crd, crd.location.as_ref()?))) else { return };
        let lines =
            manifest::lines_of(start, &findings.iter().map(|finding| keys_to(crd, finding)).collect::<Vec<_>>());
        findings
            .into_iter()
            .zip(lines)
            .for_each(|(finding, line)| finding.location = Some(Location { line, ..start.clone() }));
    });
}

fn keys_to(crd: &Crd, finding: &Finding) -> Vec<String> {
    let Some(index) = crd.versions.iter().position(|version| Some(&version.name) == finding.version.as_ref()) else {
        return Vec::new();
    };
    let index = index.to_string();
    let mut keys = vec!["spec", "versions", &index];
    if let Some(path) = &finding.path {
        keys.extend(["schema", "openAPIV3Schema"]);
        for segment in &path.0 {
            match segment {
                Segment::Field(name) => keys.extend(["properties", name]),
                Segment::EachValue => keys.push("additionalProperties"),
                Segment::EachItem | Segment::Index(_) => keys.push("items"),
            }
        }
    }
    keys.into_iter().map(str::to_owned).collect()
}
