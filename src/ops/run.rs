//! Running a plan, trying it, and rolling it back.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use crate::apply::driver::{self, Driver};
use crate::apply::run_id::RunId;
use crate::apply::{
    self, DependentPermissions, Ending, Extent, Observer, Options, Session, Stop, WithoutBackup, permissions,
};
use crate::cluster::{Cluster, Connection, Permission, permission_to_count_api_servers};
use crate::plan::timeline::Timeline;
use crate::plan::{Action, Plan};
use crate::runtime::block_on;
use crate::stored::saved_plan::SavedPlan;

/// How long after a request to stop a run ends even if the server does not answer.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(15);

pub struct RunRequest<'a> {
    pub plan: &'a SavedPlan,
    pub operation: Operation,
    pub options: Options,
    pub stop: Stop,
}

pub enum Operation {
    Apply(Extent),
    DryRun(Extent),
    RollBack(WithoutBackup),
    DryRunOfRollback(WithoutBackup),
}

pub fn run(connection: &Connection, request: RunRequest<'_>, observer: Box<dyn Observer>) -> Result<Ending> {
    let RunRequest { plan, operation, options, stop } = request;
    if matches!(operation, Operation::RollBack(_) | Operation::DryRunOfRollback(_)) {
        plan.plan.check_may_roll_back()?;
    }
    block_on(async {
        let session = &Session::connect(connection, plan.plan.id(), options, observer, stop).await?;
        let driver: &dyn Driver = &*driver::choose(session, connection, &plan.plan).await?;
        let work = async {
            match operation {
                Operation::Apply(extent) => apply::apply(session, driver, plan, &extent).await,
                Operation::DryRun(extent) => apply::dry_run(session, driver, plan, &extent).await,
                Operation::RollBack(without_backup) => apply::rollback(session, driver, plan, without_backup).await,
                Operation::DryRunOfRollback(without_backup) => {
                    apply::try_rollback(session, driver, &plan.plan, without_backup).await
                }
            }
        };
        driver.conclude(session, session.stop.unless_stopped(SHUTDOWN_TIMEOUT, work).await)
    })
}

/// False too if the cluster does not show that they are.
pub fn are_additions_guarded(connection: &Connection, plan: &Plan) -> bool {
    block_on(async { anyhow::Ok(apply::additions::are_guarded(&Cluster::connect(connection).await?.0, plan).await) })
        .unwrap_or(false)
}

/// All that a run of the plan needs, for the role of a Job. The cluster is asked only which kinds have dependents.
pub fn permissions(connection: &Connection, plan: &Plan, journal_namespace: &str) -> Result<BTreeSet<Permission>> {
    let mut needed = permissions::required(
        &Timeline::of(plan),
        0,
        &RunId { namespace: journal_namespace.to_owned(), id: plan.id().to_owned() },
    );
    needed.extend(plan.cluster.as_ref().map(|_| Permission::new("get", "", "namespaces").named("kube-system")));
    if permissions::touches_dependents(&plan.steps) {
        needed.insert(Permission::new("list", "*", "*"));
        let for_dependents = block_on(async {
            DependentPermissions::find(&Cluster::connect(connection).await?.0, plan, &plan.steps).await
        })?;
        needed.extend(for_dependents.always);
        needed.extend(for_dependents.where_enforced);
    }
    if plan.steps.iter().any(|step| matches!(step.action, Action::TrimStoredVersions { .. })) {
        needed.insert(permission_to_count_api_servers());
    }
    Ok(needed)
}
