//! `crdplan job`.

use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Args as _, CommandFactory};

use super::run_options::{JournalArgs, StepArgs};
use super::terminal;
use super::{Cli, Outcome};
use crate::apply::permissions;
use crate::cluster::Connection;
use crate::ops::{run, runs};
use crate::report::job::{self, JobSettings};

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `crdplan plan --out`, or the id of a run
    plan: PathBuf,
    /// An image built from crdplan's Dockerfile
    #[arg(long)]
    image: String,
    /// Where the Job runs
    #[arg(long, short = 'n', default_value = "default")]
    namespace: String,
    /// The size of the backup's volume
    #[arg(long, value_name = "QUANTITY", default_value = "10Gi")]
    storage: String,
    /// Leave the pod's user and group to OpenShift, whose restricted policy refuses fixed ones
    #[arg(long)]
    openshift: bool,
    #[command(flatten)]
    steps: StepArgs,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let journal_namespace = &args.journal.journal_namespace;
    let saved = runs::open_plan(connection, journal_namespace, &args.plan)?;
    let plan = &saved.plan;
    plan.check_may_run()?;
    anyhow::ensure!(
        plan.helm.is_none(),
        "this plan runs Helm, and a Job has neither Helm nor the chart; use crdplan apply"
    );
    anyhow::ensure!(
        !plan.is_from_git,
        "this plan waits for a merge, and a Job has no credentials for Git; use crdplan apply"
    );
    if permissions::touches_dependents(&plan.steps) {
        terminal::log(
            "This plan looks for dependents of every kind, so the role may list everything, Secrets too. It may patch and delete only the kinds that have any now: crdplan deletes nothing, but OpenShift asks for that right to change an owner reference.",
        );
    }
    terminal::log(&format!(
        "The run is kept in the namespace {journal_namespace}. If it is missing, create it before you apply the manifests."
    ));
    let needed = run::permissions(connection, plan, journal_namespace)?;
    let settings = JobSettings {
        image: &args.image,
        namespace: &args.namespace,
        journal_namespace,
        storage: &args.storage,
        apply_arguments: &given_step_arguments(),
        is_for_openshift: args.openshift,
    };
    terminal::print_data(job::render(&saved, &needed, &settings).as_bytes())?;
    Ok(Outcome::Done)
}

/// The options of `StepArgs` as the user gave them, for the `apply` in the pod.
fn given_step_arguments() -> Vec<String> {
    let matches = Cli::command().get_matches();
    let Some((_, job)) = matches.subcommand() else { return Vec::new() };
    let mut given = Vec::new();
    for option in StepArgs::augment_args(clap::Command::new("")).get_arguments() {
        let (id, flag) = (option.get_id().as_str(), format!("--{}", option.get_long().unwrap_or_default()));
        for value in
            job.get_raw(id).into_iter().flatten().filter(|_| job.value_source(id) == Some(ValueSource::CommandLine))
        {
            given.push(if option.get_action().takes_values() {
                format!("{flag}={}", value.display())
            } else {
                flag.clone()
            });
        }
    }
    given
}
