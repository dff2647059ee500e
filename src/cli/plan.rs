//! `crdplan plan`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Outcome;
use super::conversion::ConversionArgs;
use super::fleet::{self, ContextArgs};
use super::helm_options::HelmPlanArgs;
use super::output::OutputArgs;
use super::plan_file::save_plan;
use super::planning_options::PlanningArgs;
use super::rules::{RulesArg, RulesFromFile, SuggestRulesArg};
use super::source::SourceArgs;
use super::terminal::ReadingProgress;
use crate::cluster::Connection;
use crate::input::{self, Inventory, Passes, Scope, describe_paths, read_releases};
use crate::plan::releases::{self, Release};
use crate::plan::{self, Plan, Request};
use crate::progress::Progress;
use crate::report::Report;
use crate::simulate::Converter;

#[derive(clap::Args)]
#[command(mut_arg("to", |to| to.required(false).required_unless_present("helm_release")))]
#[command(mut_arg("contexts", |contexts| contexts.conflicts_with_all(["from", "objects", "by"])))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    contexts: ContextArgs,
    #[command(flatten)]
    conversion: ConversionArgs,
    /// Save the plan, for `crdplan apply`. With --contexts, a folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    suggest_rules: SuggestRulesArg,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    helm: HelmPlanArgs,
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The new CRDs: files, folders, https:// addresses or `-`. Paths with different version numbers are several releases
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    to: Vec<PathBuf>,
    /// Of several releases, the one to end at [default: the newest]
    #[arg(long, value_name = "VERSION")]
    release: Option<String>,
    #[command(flatten)]
    rules: RulesArg,
}

#[derive(Clone)]
pub struct Target {
    pub releases: Vec<Release>,
    pub goal: Option<String>,
    pub rules_file: RulesFromFile,
}

impl TargetArgs {
    pub fn read(&self) -> Result<Target> {
        self.with_releases(read_releases(&self.to)?)
    }

    fn with_releases(&self, releases: Vec<Release>) -> Result<Target> {
        Ok(Target { releases, goal: self.release.clone(), rules_file: self.rules.read()? })
    }
}

impl Target {
    pub fn scope(&self) -> Scope<'_> {
        Scope {
            releases: &self.releases,
            named: self.rules_file.rules.0.iter().map(|rule| rule.crd.as_str()).collect(),
        }
    }
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    args.suggest_rules.refuse_existing_file()?;
    if let Some(path) = &args.out {
        args.helm.check_plan_is_outside_chart(path)?;
    }
    // Read once for all clusters, as either can come from standard input. A chart is rendered for each cluster.
    let releases = if args.helm.helm_release.is_some() { Vec::new() } else { read_releases(&args.target.to)? };
    let target = args.target.with_releases(releases)?;
    let save = |path: &Path, plan: &Plan| {
        save_plan(path, plan)?;
        args.helm.save_beside(path, plan)
    };
    if args.contexts.is_given() {
        let plan_one = |connection: &Connection, progress| plan_cluster(&args, target.clone(), connection, progress);
        let clusters = fleet::plan_each(&args.contexts, connection, args.out.as_deref(), plan_one, save)?;
        args.suggest_rules.write(&fleet::findings(&clusters))?;
        args.output.print_fleet(&clusters, args.out.as_deref())?;
        return fleet::outcome(&clusters, &args.output);
    }

    let plan = plan_cluster(&args, target, connection, Arc::new(ReadingProgress))?;
    if let Some(path) = &args.out {
        save(path, &plan)?;
    }
    args.suggest_rules.write(&plan.findings)?;
    args.output.print(&Report::Plan(&plan), args.out.as_ref().map(|path| path.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, plan.decisions().next().is_some()))
}

fn plan_cluster(args: &Args, mut target: Target, connection: &Connection, progress: Arc<dyn Progress>) -> Result<Plan> {
    let mut helm = None;
    if let Some(release) = &args.helm.helm_release {
        let (chart, upgrade) = input::read_chart(connection, release, args.helm.request())?;
        target.releases = vec![chart];
        helm = Some(upgrade);
    }
    let inventory = args.source.open_with_progress(connection, &target.scope(), progress)?;
    if args.source.lacks_crds(&inventory) {
        bail!("{}: it holds none of the installed CRDs; give them with --from", describe_paths(&args.source.objects));
    }
    let Inventory { crds: mut installed, provenance, mut objects } = inventory;
    input::adapt_to_installer(&mut target.releases, &installed);
    releases::adapt_to_server(&mut target.releases, &mut installed, provenance.kube_version);
    let (releases, releases_aside) = releases::towards(target.releases, &installed, target.goal.as_deref())?;
    target.rules_file.check_against(&installed, &releases)?;

    let mut facts = args.planning.facts(provenance, &objects);
    if let Some(cluster) = objects.cluster() {
        facts.helm_records = input::read_helm_records(cluster, &installed, &releases)?;
    }
    let converter = args.conversion.converter(connection);
    let has_webhook = |release: &Release| release.crds.values().any(|crd| crd.conversion.is_webhook());
    if converter.is_some() && !releases.last().is_some_and(has_webhook) {
        bail!("--conversion-webhook: no CRD of the new release has spec.conversion.strategy Webhook");
    }
    let request = Request {
        converter: converter.as_ref().map(|converter| converter as &dyn Converter),
        helm,
        releases_aside,
        identity: input::identify(&installed, &releases[releases.len() - 1]),
        show_values: args.planning.show_values,
        ..Request::new(&installed, &releases, &target.rules_file.rules, facts)
    };
    plan::plan(request, &mut Passes::new(&mut objects))
}
