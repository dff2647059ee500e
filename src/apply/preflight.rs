//! What must hold before a run writes anything.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::object_client::ObjectClient;

use super::context::Run;
use super::dependent_permissions::DependentPermissions;
use super::driver::{Driver, helm_records, stop_operator};
use super::events::StopReason;
use super::expected_crd::{differences, mismatch};
use super::for_each_object::Failure;
use super::rehearsal::rehearse;
use super::session::Session;
use super::steps::{make_readable, recreate};
use super::webhook_probe::check_new_webhook;
use super::{lease, permissions};
use crate::additions::guard::past_guard;
use crate::cluster::{BuiltIn, Cluster, LiveCrd, Permission, Resource, Trial, WriteMode};
use crate::json::{Value, json};
use crate::plan::timeline::Timeline;
use crate::plan::{Action, Plan, Step, with_injected_settings};
use crate::words::listed;

const OTHER_NAMESPACE: &str = "If this namespace is closed to you, give another with --journal-namespace.";

/// A plan made from files names no cluster, so that one plan can serve many.
pub async fn check_cluster(cluster: &Cluster, plan: &Plan) -> Result<()> {
    if let (Some(planned), Some(actual)) = (&plan.cluster, cluster.identity().await?) {
        ensure!(
            *planned == actual,
            "the plan is for another cluster: its kube-system has the uid {planned}, and that of {} has {actual}",
            cluster.address
        );
    }
    Ok(())
}

/// Names every missing permission at once.
pub async fn check_permissions(
    session: &Session,
    driver: &dyn Driver,
    plan: &Plan,
    timeline: &Timeline<'_>,
    first_step: usize,
) -> Result<()> {
    let steps = &timeline.planned_steps()[first_step..];
    let cluster = &session.cluster;
    let namespace = &session.run_id.namespace;
    let mut required = permissions::required(timeline, first_step, &session.run_id);
    required.extend(driver.permissions().into_iter().chain(stop_operator::permissions(session)));
    let mut lacking = cluster.lacking(required).await.context("cannot check permissions")?;
    if permissions::touches_dependents(steps) {
        lacking.extend(lacking_for_dependents(session, plan, steps).await?);
    }
    if lacking.is_empty() {
        return Ok(());
    }
    lacking.sort();
    lacking.dedup();
    let concerns_journal = lacking.iter().any(|permission| permission.namespace.as_ref() == Some(namespace));
    let advice = if concerns_journal { format!("\n{OTHER_NAMESPACE}") } else { String::new() };
    bail!(StopReason::MissingPermissions { lacking, advice })
}

async fn lacking_for_dependents(session: &Session, plan: &Plan, steps: &[Step]) -> Result<Vec<Permission>> {
    let cluster = &session.cluster;
    let on_every_kind = ["list", "get", "patch", "update", "delete"].map(|verb| Permission::new(verb, "*", "*"));
    if cluster.lacking(on_every_kind).await?.is_empty() {
        return Ok(Vec::new());
    }
    let mut lacking = DependentPermissions::find(cluster, plan, steps).await?.lacking(cluster).await?;
    if !session.options.allow_unlisted {
        let (resources, _) = cluster.ownable_resources().await?;
        let lists = resources.iter().map(|resource| Permission::new("list", &resource.group, &resource.plural));
        lacking.extend(cluster.lacking(lists).await?);
    }
    Ok(lacking)
}

/// Creates the run's namespace if it is missing. It can be over its quota or closed by admission, whatever the role allows.
pub async fn prepare_namespace(session: &Session, mode: WriteMode) -> Result<()> {
    let (cluster, namespace) = (&session.cluster, &session.run_id.namespace);
    async fn try_create<K: BuiltIn + Default>(cluster: &Cluster, namespace: &str, name: &str) -> Result<()> {
        if cluster.get_built_in::<K>(namespace, name).await?.is_some() {
            return Ok(());
        }
        let mut object = K::default();
        object.metadata_mut().namespace = Some(namespace.to_owned());
        object.metadata_mut().name = Some(name.to_owned());
        object.metadata_mut().labels = Some([("app.kubernetes.io/managed-by".into(), "crdplan".into())].into());
        match cluster.save_built_in(&object, WriteMode::DryRun).await {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }
    let created = async {
        let name = session.run_id.name();
        let mut journal = try_create::<ConfigMap>(cluster, namespace, &name).await;
        if journal
            .as_ref()
            .is_err_and(|error| error.downcast_ref::<crate::cluster::Error>().is_some_and(|it| it.code() == Some(404)))
        {
            let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            match ObjectClient::built_in(cluster, Resource::namespaces(), mode).create(&manifest).await {
                Err(Failure::Object(refusal)) => bail!("it does not exist, and cannot be created: {refusal}"),
                Err(Failure::Fatal(error)) => return Err(error.context("it does not exist, and cannot be created")),
                Ok(_) if mode == WriteMode::DryRun => return Ok(()),
                Ok(_) => journal = try_create::<ConfigMap>(cluster, namespace, &name).await,
            }
        }
        journal?;
        try_create::<Secret>(cluster, namespace, &name).await?;
        try_create::<Lease>(cluster, namespace, lease::NAME).await
    };
    created.await.map_err(|error| {
        anyhow!(
            "cannot keep the journal, the Lease and the saved values in {namespace}, so nothing was changed: {error:#}\n{OTHER_NAMESPACE}"
        )
    })
}

/// Everything that can be known about the remaining steps without writing. `apply`, its dry run and `rollback` begin here.
pub async fn check_remaining_steps(run: &Run<'_>, driver: &dyn Driver) -> Result<()> {
    run.session.for_each_crd(run.pending_steps().map(|(index, _)| check_crd_is_accepted(run, index))).await?;
    check_dependents_can_be_found(run).await?;
    let mut steps_by_crd = BTreeMap::<&str, Vec<usize>>::new();
    for (index, step) in run.pending_steps() {
        if let Some(name) = &step.crd {
            steps_by_crd.entry(name).or_default().push(index);
        }
    }
    let is_gate = |step: &Step| step.action.is_gate();
    let gates = Gates {
        is_any_reached: run.steps.iter().any(|step| is_gate(step) && run.record_of(step).is_some()),
        next: run.pending_steps().find(|(_, step)| is_gate(step)).map_or(usize::MAX, |(index, _)| index),
    };
    let checks = steps_by_crd.iter().map(|(name, steps)| check_steps_of_crd(run, name, steps, gates));
    // One CRD's obstacle does not hide another's.
    let outcomes = run.session.for_each_crd(checks.map(async |check| Ok(check.await))).await?;
    let bytes_to_save = outcomes.iter().flatten().sum();
    let mut obstacles: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    run.session.stop.check()?;
    if let Some(last) = obstacles.pop() {
        obstacles.iter().for_each(|obstacle| run.session.say(&format!("error: {obstacle:#}")));
        return Err(last);
    }
    check_size_of_saved_values(run.session, bytes_to_save)?;
    for (index, step) in run.pending_steps() {
        if let Action::Recreate(recreation) = &step.action {
            Box::pin(recreate::check_before_run(run, index, recreation)).await?;
        }
    }
    stop_operator::check_exists(run.session).await?;
    helm_records::check_before_run(run).await?;
    driver.preflight(run).await
}

#[derive(Clone, Copy)]
struct Gates {
    is_any_reached: bool,
    /// The index of the next one, or past every step.
    next: usize,
}

/// Returns how many bytes of values the steps would save.
async fn check_steps_of_crd(run: &Run<'_>, name: &str, steps: &[usize], gates: Gates) -> Result<u64> {
    let Some(live) = run.session.cluster.crd(name).await? else { return Ok(0) };
    // Under an installer's CRD the objects do not show all their values. The run first puts its own back.
    if mismatch(run, steps[0], name, Some(&live)).is_some() {
        return Ok(0);
    }
    check_migration_mark_is_accepted(run, &live, steps).await?;
    if run.is_unreadable(name) {
        return make_readable::check_before_run(run, steps[0], &live.crd).await.map(|()| 0);
    }
    // A webhook that the plan needs after the gate comes with the new operator.
    for &index in steps.iter().filter(|index| **index < gates.next) {
        if let Some(next) = run.timeline.written_by(index) {
            check_new_webhook(&run.context(index), &live.crd, &next).await?;
        }
    }
    // After the gate, the transform first mends what the two operators did to the objects, and must not be held up.
    let is_catching_up = gates.is_any_reached && matches!(run.steps[steps[0]].action, Action::Transform { .. });
    if is_catching_up { Ok(0) } else { rehearse(run, &live.crd, steps).await }
}

/// Sends the step's CRD, if it has one, as a server-side dry run, so that CRD validation cannot fail halfway through.
async fn check_crd_is_accepted(run: &Run<'_>, index: usize) -> Result<()> {
    let step = &run.steps[index];
    let has_body = !matches!(step.action, Action::SwitchStorage { .. });
    let Some(body) = run.timeline.written_by(index).filter(|_| has_body) else { return Ok(()) };
    let removes_guard = |(earlier, step): (usize, &Step)| earlier < index && step.guard_changes().contains(&body.name);
    let sent = if run.pending_steps().any(removes_guard) { past_guard(body.clone()) } else { body.clone() };
    match run.session.cluster.try_crd(&body.name, |live| with_injected_settings(sent.clone(), live)).await? {
        Trial::Refused(refusal) => bail!("the server would refuse {}, so nothing was changed: {refusal}", step.id),
        Trial::Accepted(stored) if !stored.same_spec(&body) => bail!(
            "the server would not store the CRD of {} as planned, so nothing was changed: {}\nKubernetes {} drops fields that it does not support, and admission may change others. Plan again from this cluster, or with --kubernetes-version {2}.",
            step.id,
            differences(&body, &stored),
            run.session.kube_version
        ),
        Trial::Accepted(_) => Ok(()),
    }
}

async fn check_migration_mark_is_accepted(run: &Run<'_>, live: &LiveCrd, steps: &[usize]) -> Result<()> {
    let is_trim = |index: &&usize| matches!(run.steps[**index].action, Action::TrimStoredVersions { .. });
    let Some(&trim) = steps.iter().find(is_trim) else { return Ok(()) };
    // An admission policy may accept the CRD only with the labels and annotations that it has by then.
    let mut json = live.json.clone();
    if let Some(planned) = run.crd_before(trim, &live.crd.name) {
        for part in ["labels", "annotations"] {
            for (key, value) in planned.metadata.get(part).and_then(Value::as_object).into_iter().flatten() {
                json["metadata"][part][key.as_str()] = value.clone();
            }
        }
    }
    match run.session.cluster.add_migration_mark(&LiveCrd::from_json(json)?, WriteMode::DryRun).await {
        Err(error) if !error.is_conflict() => Err(error).with_context(|| {
            let name = &live.crd.name;
            format!("the printer column that proves the migration could not be added to {name}, so nothing was changed")
        }),
        _ => Ok(()),
    }
}

/// A dependent that a `copy` misses keeps pointing at the original, and is deleted with it.
async fn check_dependents_can_be_found(run: &Run<'_>) -> Result<()> {
    let copies = run.pending_steps().any(|(_, step)| step.action.changes_owners());
    if !copies || run.session.options.allow_unlisted {
        return Ok(());
    }
    let (_, unavailable) = run.session.cluster.ownable_resources().await?;
    ensure!(
        unavailable.is_empty(),
        "cannot search {} for dependents, so nothing was changed\nRun the same command again when it answers, or with --allow-unlisted.",
        listed(unavailable)
    );
    Ok(())
}

/// Saved values take room in etcd, whose quota the whole cluster depends on.
fn check_size_of_saved_values(session: &Session, bytes: u64) -> Result<()> {
    let (mebibytes, limit) = (bytes.div_ceil(1 << 20), session.options.saved_values_limit >> 20);
    ensure!(
        mebibytes <= limit,
        "this run would save {mebibytes} MiB of values in Secrets, before compression, and the limit is {limit} MiB, so nothing was changed. Plan for fewer CRDs at a time, or see that etcd has room for that and add --saved-values-limit {mebibytes}"
    );
    Ok(())
}
