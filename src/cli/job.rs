//! `crdplan job`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::report::read_plan;
use super::run_options::JournalArgs;
use super::terminal::{self, block_on};
use crate::apply::{self, permissions};
use crate::cluster::{Cluster, Connection, Permission};
use crate::report::job::{self, JobSettings};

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
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (plan, journal_namespace) = (read_plan(&args.plan)?, &args.journal.journal_namespace);
    apply::check_decisions(&plan)?;
    anyhow::ensure!(
        plan.helm.is_none(),
        "this plan runs Helm, and a Job has neither Helm nor the chart; use crdplan apply"
    );
    let mut needed = permissions::required(&plan, &plan.steps, journal_namespace);
    needed.extend(plan.cluster.as_ref().map(|_| Permission::new("get", "", "namespaces").named("kube-system")));
    if permissions::touches_dependents(&plan.steps) {
        terminal::log(
            "This plan looks for dependents of every kind, so the role may list everything, Secrets too. It may patch only the kinds that have any now.",
        );
        needed.insert(Permission::new("list", "*", "*"));
        needed.extend(block_on(async {
            permissions::for_dependents(&Cluster::connect(connection).await?.0, &plan, &plan.steps).await
        })?);
    }
    let settings =
        JobSettings { image: &args.image, namespace: &args.namespace, journal_namespace, storage: &args.storage };
    terminal::print_data(job::render(&plan, &needed, &settings).as_bytes())?;
    Ok(Outcome::Done)
}
