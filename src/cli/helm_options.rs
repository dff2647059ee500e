//! The options of a plan that upgrades a Helm release, for planning it and for running it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::terminal::log;
use crate::helm::{ChartInput, PrivateArguments};
use crate::plan::Plan;
use crate::plan::model::helm::HelmUpgrade;

#[derive(clap::Args)]
#[command(next_help_heading = "Helm")]
pub struct HelmPlanArgs {
    /// Plan the upgrade of this Helm release, in place of --to. `crdplan apply` then runs Helm too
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
    /// A value on top of those. It is saved beside the plan, not in it
    #[arg(long, value_name = "KEY=VALUE", requires = "helm_release")]
    set: Vec<String>,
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
    /// The plan's --set arguments [default: those in PLAN.helm-args]
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl HelmPlanArgs {
    pub fn request(&self) -> ChartInput {
        ChartInput {
            chart: self.chart.clone().unwrap_or_default(),
            version: self.chart_version.clone(),
            values_files: self.values.clone(),
            set: self.set.clone(),
            helm_arguments: self.helm_arg.clone(),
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
        if plan.helm.as_ref().is_some_and(|helm| helm.has_private_arguments) {
            let path = PrivateArguments::path_beside(plan_file);
            PrivateArguments::new(&plan.checksum, self.set.clone(), self.helm_arg.clone()).save(&path)?;
            log(&format!(
                "--set and --helm-arg can hold secrets, so they are in {} and not in the plan.",
                path.display()
            ));
        }
        Ok(())
    }
}

impl HelmInputArgs {
    /// The planned upgrade's input, with what was given again in its place. `helm_arguments` come last.
    pub fn request(&self, plan_file: &Path, plan: &Plan, helm_arguments: &[String]) -> Result<ChartInput> {
        let Some(planned) = &plan.helm else {
            let is_given = self.chart.is_some() || !self.values.is_empty() || !self.set.is_empty();
            ensure!(!is_given, "--chart, --values and --set are for a plan made with --helm-release");
            return Ok(ChartInput::default());
        };
        let mut request = ChartInput {
            chart: self.chart.clone().unwrap_or_else(|| locate(&planned.chart, planned)),
            version: Some(planned.to.version.clone()),
            values_files: self.values.clone(),
            set: self.set.clone(),
            helm_arguments: Vec::new(),
            plan_file: Some(plan_file.to_owned()),
        };
        if self.values.is_empty() {
            request.values_files = planned.values_files.iter().map(|file| locate(file, planned)).collect();
        }
        if planned.has_private_arguments {
            let path = PrivateArguments::path_beside(plan_file);
            if let Some(saved) = PrivateArguments::load(&path, &plan.checksum)? {
                request.helm_arguments = saved.helm_arguments;
                if self.set.is_empty() {
                    request.set = saved.set;
                }
            } else {
                ensure!(
                    !self.set.is_empty() || !helm_arguments.is_empty(),
                    "{}: it holds the plan's --set and --helm-arg, and is missing; copy it here, or give them again",
                    path.display()
                );
            }
        }
        if planned.skips_hooks {
            request.helm_arguments.push("--no-hooks".into());
        }
        request.helm_arguments.extend_from_slice(helm_arguments);
        Ok(request)
    }
}

/// A relative path is looked for here, and then where the plan was made. The digests show whether it is the right one.
fn locate(given: &str, planned: &HelmUpgrade) -> String {
    let at_planning = planned.folder.join(given);
    if !Path::new(given).exists() && at_planning.exists() {
        at_planning.display().to_string()
    } else {
        given.to_owned()
    }
}
