//! The `protect-dependents` and `recreate` steps, which bring deleted objects back from the backups of `recover`.

mod managers;
mod missing;
mod object;
mod owners;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use futures::stream;

use self::missing::Missing;
use self::object::ObjectRecreator;
use self::owners::Owners;
use crate::apply::context::{Outcome, Run, StepContext};
use crate::apply::driver::stop_operator;
use crate::apply::field_managers;
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::hand_back::edit_crd;
use crate::apply::saved::hidden_values;
use crate::apply::steps::restore_values::read_saved_objects;
use crate::cluster::{Cluster, Resource};
use crate::crd::object::{LAST_APPLIED, is_being_deleted, kind, managed_fields, meta_list};
use crate::crd::{Crd, ObjectName};
use crate::json::{Value, json};
use crate::plan::Recreation;
use crate::plan::recover::{Backups, Refusal};
use crate::words::{counted, listed};

/// The operator is stopped here already, or it would find the CRD with no objects, and might clean up after them.
pub async fn protect_dependents(cx: &StepContext<'_>) -> Result<Outcome> {
    let recreation = cx.run.upgrade.plan.recreation().context("the plan has no recreate step")?;
    stop_operator::stop(cx).await?;
    let written = owners::protect_dependents(cx, recreation).await?;
    Ok(Outcome::done(format!("{} kept from the garbage collector", counted(written, "dependent"))))
}

pub async fn run(cx: &StepContext<'_>, recreation: &Recreation) -> Result<Outcome> {
    let (run, session) = (cx.run, cx.session);
    stop_operator::stop(cx).await?;
    let saved = read_saved_objects(run).await?.context("the plan names no backup")?;
    for kind in &recreation.kinds {
        hidden_values::save(run, &kind.crd).await?;
        let saved_crd = saved.crds().get(&kind.crd);
        let is_created_by_plan =
            run.timeline.crd(&kind.crd).installed().is_none() && run.crd_before(cx.index, &kind.crd).is_some();
        if let Some(saved_crd) = saved_crd.filter(|_| is_created_by_plan) {
            give_crd_to_its_managers(&session.cluster, saved_crd).await?;
        }
    }
    let (missing, owners) = (Missing::find(run, cx.index, recreation).await?, Owners::new(&session.cluster));
    let writers: Vec<_> = missing.recreators.iter().map(|it| ObjectRecreator::new(cx, it, &owners)).collect();
    let meter = session.observer.meter("recreate");
    meter.expect(missing.rounds.iter().map(|round| round.len() as u64).sum());
    let mut created = 0;
    for round in &missing.rounds {
        let objects = stream::iter(round.iter().map(|object| missing.read(object)));
        let mut kinds = round.iter().map(|object| object.kind);
        let create = |saved: Value| {
            let writer = &writers[kinds.next().expect("a kind for each object")];
            async move { writer.recreate(&saved).await }
        };
        let pass = session.for_each(objects, create, || meter.advance(1)).await?;
        pass.problems
            .refuse("could not be created again", "Correct what refuses them, then run the same command again.")?;
        created += pass.written;
    }
    drop(meter);
    let repointed = owners::repoint_dependents(cx, recreation).await?;
    let (created, repointed) = (counted(created, "object"), counted(repointed, "dependent"));
    Ok(Outcome::done(format!("{created} created, {repointed} pointed at their owners")))
}

/// The installer's next apply then works as if the CRD had never been deleted.
async fn give_crd_to_its_managers(cluster: &Cluster, saved: &Crd) -> Result<()> {
    let before = json!({"metadata": saved.metadata});
    if let Some(applied) = saved.annotation(LAST_APPLIED) {
        edit_crd(cluster, &saved.name, |crd| crd["metadata"]["annotations"][LAST_APPLIED] = applied.into()).await?;
    }
    let hand_over = |crd: &mut Value| {
        let restored = field_managers::restored(managed_fields::entries(&before), managed_fields::entries(crd), &[]);
        if let Some(entries) = restored.filter(|_| !managed_fields::entries(&before).is_empty()) {
            crd["metadata"]["managedFields"] = entries.into();
        }
    };
    edit_crd(cluster, &saved.name, hand_over).await
}

/// Fails if it is known that an object cannot be created. `index` is that of the `recreate` step.
pub async fn check_before_run(run: &Run<'_>, index: usize, recreation: &Recreation) -> Result<()> {
    let cluster = &run.session.cluster;
    let missing = Missing::find(run, index, recreation).await?;
    let (mut problems, mut namespaces, mut owner_samples) = (Problems::default(), BTreeSet::new(), BTreeMap::new());
    for object in missing.rounds.iter().flatten() {
        tokio::task::coop::consume_budget().await;
        run.session.stop.check()?;
        let saved = missing.read(object)?;
        match missing.recreators[object.kind].prove(&saved) {
            Ok(_) => namespaces.extend(ObjectName::of(&saved).namespace),
            Err(Refusal::LeftOut(..)) => {}
            Err(refusal) => problems.add(&ObjectName::of(&saved), &refusal.to_string()),
        }
        for reference in meta_list(&saved, "ownerReferences").iter().filter(|it| recreation.kind_of(it).is_none()) {
            owner_samples.entry(kind(reference).to_owned()).or_insert_with(|| (saved.clone(), reference.clone()));
        }
    }
    problems.refuse("cannot be created again", "This run has changed nothing. Run crdplan recover again.")?;
    let owners = Owners::new(cluster);
    for (kind, (dependent, reference)) in &owner_samples {
        match owners.find(dependent, reference).await {
            Ok(_) => {}
            Err(Failure::Object(cause)) => bail!("cannot look up owners of the kind {kind}: {cause}"),
            Err(Failure::Fatal(error)) => {
                return Err(error.context(format!("cannot look up owners of the kind {kind}")));
            }
        }
    }
    check_namespaces(cluster, namespaces).await
}

async fn check_namespaces(cluster: &Cluster, namespaces: BTreeSet<String>) -> Result<()> {
    let mut absent = Vec::new();
    for name in namespaces {
        let namespace = ObjectName { namespace: None, name };
        match cluster.get_metadata(&Resource::namespaces(), &namespace).await {
            Ok(Some(found)) if !is_being_deleted(&found) => {}
            Ok(_) => absent.push(namespace.name),
            // The role need not see namespaces. A create then says the same.
            Err(error) if error.is_unauthorised() => {}
            Err(error) => return Err(error.into()),
        }
    }
    ensure!(
        absent.is_empty(),
        "the objects need these namespaces, which are gone or being deleted, so nothing was changed: {}\nCreate them and run the same command again, or run crdplan recover again with --namespace for the others.",
        listed(absent)
    );
    Ok(())
}
