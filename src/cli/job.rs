//! `crdplan job`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::run_options::{JournalArgs, StepArgs};
use super::terminal::{self, block_on};
use crate::apply::{self, DependentPermissions, permissions};
use crate::cluster::{Cluster, Connection, Permission, permission_to_count_api_servers};
use crate::plan::Action;
use crate::report::job::{self, JobSettings};
use crate::stored;

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `crdplan plan --out`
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
    let (plan, journal_namespace) = (stored::plan::read(&args.plan)?, &args.journal.journal_namespace);
    apply::check_decisions(&plan)?;
    anyhow::ensure!(
        plan.helm.is_none(),
        "this plan runs Helm, and a Job has neither Helm nor the chart; use crdplan apply"
    );
    let mut needed = permissions::required(&plan, &plan.steps, journal_namespace);
    needed.extend(plan.cluster.as_ref().map(|_| Permission::new("get", "", "namespaces").named("kube-system")));
    if permissions::touches_dependents(&plan.steps) {
        terminal::log(
            "This plan looks for dependents of every kind, so the role may list everything, Secrets too. It may patch and delete only the kinds that have any now: crdplan deletes nothing, but OpenShift asks for that right to change an owner reference.",
        );
        needed.insert(Permission::new("list", "*", "*"));
        let for_dependents = block_on(async {
            DependentPermissions::find(&Cluster::connect(connection).await?.0, &plan, &plan.steps).await
        })?;
        needed.extend(for_dependents.always);
        needed.extend(for_dependents.where_enforced);
    }
    if plan.steps.iter().any(|step| matches!(step.action, Action::TrimStoredVersions { .. })) {
        needed.insert(permission_to_count_api_servers());
    }
    let settings = JobSettings {
        image: &args.image,
        namespace: &args.namespace,
        journal_namespace,
        storage: &args.storage,
        apply_arguments: &args.steps.to_arguments(),
        is_for_openshift: args.openshift,
    };
    terminal::print_data(job::render(&plan, &needed, &settings).as_bytes())?;
    Ok(Outcome::Done)
}
