//! `crdplan plan`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::Outcome;
use super::conversion::ConversionArgs;
use super::helm_options::HelmPlanArgs;
use super::output::OutputArgs;
use super::source::SourceArgs;
use super::terminal::write_file;
use crate::check::Facts;
use crate::cluster::Connection;
use crate::input::{self, Inventory, Passes, Scope, describe_paths, read_releases};
use crate::manifest::{self, Location};
use crate::plan::releases::{self, Release};
use crate::plan::rules::{Rules, RulesError};
use crate::plan::{self, Request};
use crate::report::{self, Report};
use crate::simulate::Converter;

#[derive(clap::Args)]
#[command(mut_arg("to", |to| to.required(false).required_unless_present("helm_release")))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    conversion: ConversionArgs,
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
        self.with_releases(read_releases(&self.to)?)
    }

    fn with_releases(&self, releases: Vec<Release>) -> Result<Target> {
        let file = self.rules.as_deref().map(manifest::read_one).transpose()?;
        let rules = file
            .as_ref()
            .map(|file| Rules::from_json(&file.value).map_err(|error| at_its_line(&file.location, error)))
            .transpose()?;
        Ok(Target {
            releases,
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
    if let Some(path) = &args.out {
        args.helm.check_plan_is_outside_chart(path)?;
    }
    let (mut target, helm) = match &args.helm.helm_release {
        Some(release) => {
            let (chart, upgrade) = input::read_chart(connection, release, args.helm.request())?;
            (args.target.with_releases(vec![chart])?, Some(upgrade))
        }
        None => (args.target.read()?, None),
    };
    let inventory = args.source.open(connection, &target.scope())?;
    if args.source.lacks_crds(&inventory) {
        bail!("{}: it holds none of the installed CRDs; give them with --from", describe_paths(&args.source.objects));
    }
    let Inventory { crds: mut installed, provenance, mut objects } = inventory;
    input::adapt_to_installer(&mut target.releases, &installed);
    releases::adapt_to_server(&mut target.releases, &mut installed, provenance.kube_version);
    let (releases, releases_aside) = releases::towards(target.releases, &installed, target.goal.as_deref())?;
    if let (Err(error), Some(start)) = (target.rules.check_against(&installed, &releases), &target.rules_start) {
        return Err(at_its_line(start, error));
    }

    let mut facts = Facts::new(provenance);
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
        show_values: args.show_values,
        ..Request::new(&installed, &releases, &target.rules, facts)
    };
    let plan = plan::plan(request, &mut Passes::new(&mut objects))?;

    let save = |path: &Path, text: String| {
        write_file(path, |file| {
            file.write_all(text.as_bytes()).with_context(|| format!("{}: cannot write it", path.display()))
        })
    };
    if let Some(path) = &args.out {
        save(path, manifest::to_yaml(&plan))?;
        args.helm.save_beside(path, &plan)?;
    }
    if let Some(path) = &args.suggest_rules {
        save(path, report::suggested_rules(&plan))?;
    }
    args.output.print(&Report::Plan(&plan), args.out.map(|path| path.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, plan.decisions().next().is_some()))
}
