//! Keeps a version served for as long as a Helm release's stored manifest names it.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::apply::context::Run;
use crate::check::version_in_use;
use crate::check::version_unserved::departing;
use crate::crd::Crd;
use crate::helm;
use crate::installer::helm::{HelmRelease, NamedVersion, ReleasesByVersion};

const WAY_ON: &str = "Upgrade each to a chart that names a version that stays, and run the same command again. \
                      To let the version go anyway, plan with an accept rule for version-in-use.";

/// A version that the step at `index` stops serving.
struct Departure {
    /// The CRD before that step.
    crd: Crd,
    /// Whether a release could move to another version already.
    has_served_successor: bool,
}

/// Before the first write: fails for the releases that could move now, rather than after the operator's upgrade.
pub async fn check_before_run(run: &Run<'_>) -> Result<()> {
    let mut departures = BTreeMap::new();
    for (index, _) in run.pending_steps().filter(|(index, _)| run.context(*index).timeline.undo.is_none()) {
        departures.extend(departures_at(run, index));
    }
    departures.retain(|_, departure| departure.has_served_successor);
    let Some(users) = users_of(run, &departures).await? else { return Ok(()) };
    let mut blocking = Vec::new();
    for (version, releases) in users {
        // The release that installs the CRD moves at the gate.
        let installer = HelmRelease::owning_crd(&departures[&version].crd);
        let upgraded = run.upgrade.plan.helm.as_ref().map(|helm| &helm.release).or(installer.as_ref());
        blocking.extend(
            releases.iter().filter(|release| Some(*release) != upgraded).map(|release| line(release, &version)),
        );
    }
    if blocking.is_empty() {
        return Ok(());
    }
    bail!(
        "Helm could no longer upgrade these releases after this plan, so nothing was changed:\n{}{WAY_ON}",
        blocking.concat()
    )
}

pub fn stops_serving_a_version(run: &Run<'_>, index: usize) -> bool {
    !departures_at(run, index).is_empty()
}

/// Fails if one of these steps would stop serving a version that a release names. A rollback only warns.
pub async fn check_before_steps(run: &Run<'_>, indexes: &[usize]) -> Result<()> {
    let mut steps = indexes.iter().map(|index| run.context(*index));
    let departures: BTreeMap<_, _> = indexes.iter().flat_map(|index| departures_at(run, *index)).collect();
    let Some(users) = users_of(run, &departures).await? else {
        if steps
            .any(|cx| cx.timeline.is_left_to(cx.step, &version_in_use::CHECK) && stops_serving_a_version(run, cx.index))
        {
            bail!(
                "cannot list Helm's records in all namespaces, to see whether the releases in the version-in-use finding have moved"
            );
        }
        run.session.say("  warning: Helm's records cannot be listed, so a release that names a version that goes would not be noticed");
        return Ok(());
    };
    let lines: String = users
        .iter()
        .flat_map(|(version, releases)| releases.iter().map(move |release| line(release, version)))
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    if steps.any(|cx| cx.timeline.undo.is_some()) {
        run.session.say(&format!(
            "  warning: Helm cannot upgrade these releases until their version is served again:\n{lines}"
        ));
        return Ok(());
    }
    bail!("Helm could no longer upgrade these releases, so their version is still served:\n{lines}{WAY_ON}")
}

fn line(release: &HelmRelease, version: &NamedVersion) -> String {
    format!("  {release} names {} {}\n", version.api_version, version.kind)
}

async fn users_of(run: &Run<'_>, departures: &BTreeMap<NamedVersion, Departure>) -> Result<Option<ReleasesByVersion>> {
    helm::releases_naming(&run.session.cluster, &departures.keys().cloned().collect()).await
}

fn departures_at(run: &Run<'_>, index: usize) -> BTreeMap<NamedVersion, Departure> {
    let timeline = run.context(index).timeline;
    let (Some(after), Some(before), Some(installed)) =
        (timeline.written_by(index), timeline.before(index), timeline.installed())
    else {
        return BTreeMap::new();
    };
    if timeline.accepted(&version_in_use::CHECK).next().is_some() {
        return BTreeMap::new();
    }
    let has_served_successor = after.served().any(|version| installed.serves(&version.name));
    let departure =
        |version| (NamedVersion::of(&before, version), Departure { crd: installed.clone(), has_served_successor });
    departing(&before, &after).map(departure).collect()
}
