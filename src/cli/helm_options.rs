//! The options of a plan that upgrades a Helm release, for planning it and for running it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::terminal::log;
use crate::helm::{ChartInput, PrivateArguments};
use crate::plan::Plan;

#[derive(clap::Args)]
#[command(next_help_heading = "Helm")]
pub struct HelmPlanArgs {
    /// Take the new CRDs from this Helm release's new chart, in place of --to. A plan for it runs Helm too
    #[arg(long, value_name = "[NAMESPACE/]NAME", requires = "chart", conflicts_with_all = ["to", "release", "from", "objects"])]
    pub helm_release: Option<String>,
    /// The new chart: a folder, a .tgz, repo/name or oci://
    #[arg(long, value_name = "CHART", requires = "helm_release")]
    chart: Option<String>,
    /// The chart's version [default: the newest]
    #[arg(long = "version", value_name = "VERSION", requires = "helm_release")]
    chart_version: Option<String>,
    /// Values on top of the release's own
    #[arg(long, short = 'f', value_name = "FILE", requires = "helm_release")]
    values: Vec<String>,
    /// A value on top of those. A plan does not hold it, but a file beside the plan does
    #[arg(long, value_name = "KEY=VALUE", requires = "helm_release")]
    set: Vec<String>,
    /// Take -f and --set as the whole of the values, and none of the release's own
    #[arg(long, requires = "helm_release")]
    reset_values: bool,
    /// Install the release if it does not exist, as `helm upgrade --install` does
    #[arg(long, requires = "helm_release")]
    install: bool,
    /// An argument for Helm that finds or renders the chart, such as --repo=URL. It is saved beside the plan
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, requires = "helm_release")]
    helm_arg: Vec<String>,
}

/// What `apply` may be given again, where the plan's own paths and files are out of reach.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Helm")]
pub struct HelmInputArgs {
    /// Where the plan's chart is now [default: as at planning]
    #[arg(long, value_name = "CHART")]
    chart: Option<String>,
    /// The plan's values files [default: as at planning]
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<String>,
    /// The plan's --set arguments [default: as at planning]
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl HelmPlanArgs {
    pub fn request(&self) -> ChartInput {
        let switches = [(self.reset_values, "--reset-values"), (self.install, "--install")];
        let switches = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_owned());
        ChartInput {
            chart: self.chart.clone().unwrap_or_default(),
            version: self.chart_version.clone(),
            values_files: self.values.clone(),
            set: self.set.clone(),
            helm_arguments: self.helm_arg.iter().cloned().chain(switches).collect(),
            plan_file: None,
        }
    }

    /// Helm packs every file of a chart's folder into the release, and the backup is saved beside the plan.
    pub fn check_plan_is_outside_chart(&self, plan_file: &Path) -> Result<()> {
        let Some(chart) = self.chart.as_ref().and_then(|chart| Path::new(chart).canonicalize().ok()) else {
            return Ok(());
        };
        let folder = std::path::absolute(plan_file)?.with_file_name("").canonicalize().unwrap_or_default();
        ensure!(
            !folder.starts_with(&chart),
            "{}: it is inside the chart, so Helm would take the plan and its backup for files of the chart; save it elsewhere",
            plan_file.display()
        );
        Ok(())
    }

    pub fn save_beside(&self, plan_file: &Path, plan: &Plan) -> Result<()> {
        if let Some(private) = PrivateArguments::of(&self.request()) {
            let path = PrivateArguments::path_beside(plan_file);
            private.save(&path, &plan.checksum)?;
            log(&format!(
                "--set, --helm-arg and URLs can hold secrets, so they are in {} and not in the plan.",
                path.display()
            ));
        }
        Ok(())
    }
}

impl HelmInputArgs {
    pub fn request(&self, plan_file: &Path, plan: &Plan, helm_arguments: &[String]) -> Result<ChartInput> {
        let is_given = self.chart.is_some() || !self.values.is_empty() || !self.set.is_empty();
        ensure!(
            plan.helm.is_some() || !is_given,
            "--chart, --values and --set are for a plan made with --helm-release"
        );
        Ok(ChartInput {
            chart: self.chart.clone().unwrap_or_default(),
            version: None,
            values_files: self.values.clone(),
            set: self.set.clone(),
            helm_arguments: helm_arguments.to_vec(),
            plan_file: Some(plan_file.to_owned()),
        })
    }
}
