//! What must hold before a run writes anything: the cluster, the CRDs, and the permissions.

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;

use crate::apply::journal::is_done;
use crate::apply::permissions;
use crate::apply::run::Run;
use crate::apply::session::Session;
use crate::cluster::{Cluster, LiveCrd, Permission};
use crate::crd::Crd;
use crate::crd::diff::{self, Difference};
use crate::plan::{Action, Plan, Step};
use crate::words::{listed, named};

pub fn check_decisions(plan: &Plan) -> Result<()> {
    let open: Vec<_> = plan.decisions().map(|finding| format!("{} in {}", finding.check, finding.crd)).collect();
    ensure!(
        open.is_empty(),
        "the plan needs a decision first: {}; see `crdplan report`, add rules, and plan again",
        listed(open)
    );
    Ok(())
}

/// A plan from files is bound to its CRDs alone, so that one plan can serve many clusters.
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

/// Lists everything that is missing at once.
pub async fn check_permissions(session: &Session, plan: &Plan, steps: &[Step]) -> Result<()> {
    let cluster = &session.cluster;
    let mut lacking = cluster
        .lacking(permissions::required(plan, steps, &session.options.journal_namespace))
        .await
        .context("cannot check permissions")?;
    let everything = ["list", "get", "patch"].map(|verb| Permission::new(verb, "*", "*"));
    if permissions::touches_dependents(steps) && !cluster.lacking(everything).await?.is_empty() {
        let (resources, _) = cluster.ownable_resources().await?;
        let lists = resources.iter().map(|resource| Permission::new("list", &resource.group, &resource.plural));
        lacking.extend(cluster.lacking(lists.filter(|_| !session.options.allow_unlisted)).await?);
        lacking.extend(cluster.lacking(permissions::for_dependents(cluster, plan, steps).await?).await?);
    }
    lacking.sort();
    lacking.dedup();
    ensure!(
        lacking.is_empty(),
        "these permissions are missing, so nothing was changed:\n  {}",
        lacking.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n  ")
    );
    Ok(())
}

impl Run<'_> {
    /// The live CRD if it is as step `index` expects, or else what differs. A step that was begun and cut off may
    /// have made its write.
    pub async fn check_crd(&self, index: usize, name: &str) -> Result<Result<Option<LiveCrd>, String>> {
        let live = self.session.cluster.crd(name).await?;
        let expected = self.amended.get(name).cloned().or_else(|| self.plan.crd_before(index, name));
        let is_begun = self.plan.steps.get(index).is_some_and(|step| self.records().contains_key(&step.id));
        let planned_uid =
            self.plan.crds.iter().find(|summary| summary.name == name).and_then(|summary| summary.uid.as_deref());
        let objection = match (&live, &expected) {
            (None, None) => None,
            (None, Some(_)) => Some("it is not installed".to_owned()),
            (Some(live), _) if live.json["metadata"]["deletionTimestamp"].is_string() => {
                Some("it is being deleted".to_owned())
            }
            (Some(live), _) if planned_uid.is_some_and(|uid| live.crd.uid() != Some(uid)) => {
                Some("it has another uid: it was created anew, or this is another cluster".to_owned())
            }
            (Some(live), _)
                if is_begun
                    && self.plan.crd_before(index + 1, name).is_some_and(|after| after.same_spec(&live.crd)) =>
            {
                None
            }
            (Some(_), None) => Some("it has been installed".to_owned()),
            (Some(live), Some(expected)) if !live.crd.same_spec(expected) => Some(differences(expected, &live.crd)),
            (Some(live), Some(_)) => self
                .unplanned_stored_version(&live.crd)
                .map(|version| format!("status.storedVersions has gained {version}")),
        };
        Ok(objection.map_or(Ok(live), Err))
    }

    fn unplanned_stored_version<'c>(&self, live: &'c Crd) -> Option<&'c String> {
        let planned = self.plan.crds.iter().find(|summary| summary.name == live.name)?.stored_versions.as_ref()?;
        let is_switched_to = |version: &String| {
            self.plan.steps.iter().any(|step| {
                step.concerns(&live.name) && step.action == Action::SwitchStorage { version: version.clone() }
            })
        };
        live.stored_versions.iter().flatten().find(|version| !planned.contains(version) && !is_switched_to(version))
    }

    pub async fn expected_crd(&self, index: usize, name: &str) -> Result<Option<LiveCrd>> {
        self.check_crd(index, name).await?.map_err(|change| changed_since_planning(&[format!("{name}: {change}")]))
    }

    pub async fn existing_crd(&self, index: usize, name: &str) -> Result<LiveCrd> {
        self.expected_crd(index, name).await?.with_context(|| format!("{name} is not installed"))
    }

    /// Checks every CRD that still has steps to come.
    pub async fn check_crds(&self) -> Result<()> {
        let pending = self.plan.steps.iter().enumerate().filter(|(_, step)| !is_done(self.records(), step));
        let mut next_steps = std::collections::BTreeMap::new();
        pending
            .filter_map(|(index, step)| Some((index, step.crd.as_deref()?)))
            .for_each(|(index, name)| _ = next_steps.entry(name).or_insert(index));
        let check = async |(name, index): (&str, usize)| {
            anyhow::Ok(self.check_crd(index, name).await?.err().map(|change| format!("{name}: {change}")))
        };
        let answers: Vec<_> = futures::stream::iter(next_steps).map(check).buffered(4).collect().await;
        let changes: Vec<_> = answers.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        if changes.is_empty() { Ok(()) } else { Err(changed_since_planning(&changes)) }
    }

    /// Sends every CRD of the plan as a dry run, so that no refusal comes halfway.
    pub async fn try_bodies(&self) -> Result<()> {
        for step in self.plan.steps.iter().filter(|step| !is_done(self.records(), step)) {
            if let Some(body) = self.plan.body(&step.id)
                && let Err(refusal) = self.session.cluster.try_crd(&body).await?
            {
                bail!("the server would refuse {}, so nothing was changed: {refusal}", step.id);
            }
        }
        Ok(())
    }
}

fn changed_since_planning(changes: &[String]) -> anyhow::Error {
    anyhow::anyhow!(
        "these CRDs changed since planning:\n  {}\nPause whatever writes them, and plan again from the cluster as it is now.",
        changes.join("\n  ")
    )
}

/// How `actual` differs from `expected`, in a line.
pub fn differences(expected: &Crd, actual: &Crd) -> String {
    let mut found = Vec::new();
    let (was, is) = (expected.spec(), actual.spec());
    found.extend(
        ["scope", "names", "preserveUnknownFields"]
            .iter()
            .filter(|key| was[key] != is[key])
            .map(|key| format!("spec.{key} differs")),
    );
    found.extend(
        (expected.conversion.with_ca_bundle(None) != actual.conversion.with_ca_bundle(None))
            .then(|| "spec.conversion differs".to_owned()),
    );
    found.extend(
        (expected.storage().name != actual.storage().name)
            .then(|| format!("the storage version is {}, not {}", actual.storage().name, expected.storage().name)),
    );
    found.extend(
        actual
            .versions
            .iter()
            .filter(|version| expected.version(&version.name).is_none())
            .map(|version| format!("{} was added", version.name)),
    );
    for old in &expected.versions {
        let Some(new) = actual.version(&old.name) else {
            found.push(format!("{} was removed", old.name));
            continue;
        };
        found.extend(
            (old.served != new.served)
                .then(|| format!("{} is {}served", old.name, if new.served { "now " } else { "no longer " })),
        );
        found.extend(
            (old.settings != new.settings)
                .then(|| format!("the subresources, columns or deprecation of {} differ", old.name)),
        );
        found.extend(diff::changes(&old.schema, &new.schema).into_iter().map(|change| match change.difference {
            Difference::Added => format!("{} gained {}", old.name, change.path),
            Difference::Removed => format!("{} lost {}", old.name, change.path),
            Difference::Keyword { name, .. } => format!("{name} differs at {} in {}", named(&change.path), old.name),
        }));
    }
    if found.is_empty() { "descriptions or the order of versions differ".into() } else { listed(found) }
}
