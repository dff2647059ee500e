//! Helm releases whose stored manifest names a version that goes. Helm can then neither upgrade nor uninstall them.

use std::collections::BTreeSet;

use super::CHECK;
use crate::check::version_unserved::departing;
use crate::check::{Affected, Evidence, Finding, FindingKey, ObjectMatches, Seen, Severity, StepKind};
use crate::crd::object::{self, managed_fields};
use crate::installer::field_manager;
use crate::installer::helm::{HelmRelease, NamedVersion};
use crate::json::Value;
use crate::words::listed;

/// An object that a release has installed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct OfRelease {
    release: HelmRelease,
    /// Whether Helm's field manager shows that the release names the version. If not, the input does not say.
    is_certain: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NamedByReleases;

pub fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let object = &seen.stored.object;
    let Some(release) = HelmRelease::owning(object) else { return };
    let is_helm = |entry: &&Value| entry["manager"].as_str().is_some_and(field_manager::keeps_releases);
    let helm_entries = managed_fields::entries(object).iter().filter(is_helm);
    let written_through: Vec<_> = helm_entries.map(|entry| object::group_version(entry).1).collect();
    let has_records = seen.context.facts.helm_records.is_some();
    for version in departing(seen.context.installed(), seen.context.target()) {
        let is_certain = written_through.contains(&version);
        if is_certain || written_through.is_empty() || has_records {
            let reason = OfRelease { release: release.clone(), is_certain };
            matches.add(FindingKey::new(&CHECK, version, Default::default()).because(reason), None);
        }
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    departing(context.installed(), context.target()).filter_map(|version| report_version(evidence, version)).collect()
}

fn report_version(evidence: &Evidence<'_>, version: &str) -> Option<Finding> {
    let context = evidence.context;
    let named = NamedVersion::of(context.installed(), version);
    let records = context.facts.helm_records.as_ref();
    let seen: Vec<_> =
        evidence.counts.with_reason::<OfRelease>(&CHECK).filter(|(key, ..)| key.version == version).collect();
    let mut releases: BTreeSet<&HelmRelease> = match records {
        Some(records) => records.get(&named).into_iter().flatten().collect(),
        None => seen.iter().map(|(_, of, _)| &of.release).collect(),
    };
    // The release that is being upgraded moves at the gate, if its new chart has.
    let own_release = evidence.release.packaging.helm.as_ref().and_then(|chart| chart.release.as_ref());
    let is_in_new_chart = evidence.release.manifests.iter().any(|document| named.is_named_by(&document.value));
    if let Some(own) = own_release
        && !is_in_new_chart
    {
        releases.remove(own);
    }
    if releases.is_empty() {
        return None;
    }

    let mut objects = Affected::default();
    let mut is_certain = records.is_some();
    for (_, of, affected) in seen.iter().filter(|(_, of, _)| releases.contains(&of.release)) {
        objects.merge((*affected).clone());
        is_certain |= of.is_certain;
    }
    let names = releases.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let cause = if is_certain {
        format!("The stored manifest of each of these Helm releases names {}: {names}.", named.api_version)
    } else {
        format!(
            "These Helm releases installed objects of this CRD, and the input does not show in which version: {names}."
        )
    };
    let staying = || context.target().served().map(|version| version.name.as_str());
    let severity = if is_certain { Severity::Error } else { Severity::Warning };
    let finding = context.finding(&CHECK, severity).in_version(version).because(NamedByReleases).affecting(&objects).saying(
        format!("Once {version} is not served, helm upgrade and helm uninstall fail for a release that names it, however its chart is corrected."),
        cause,
        format!("Upgrade each release to a chart that names {}, and plan again.", listed(staying())),
    );
    let can_move_now = staying().any(|version| context.installed().serves(version));
    if is_certain && can_move_now {
        return Some(finding);
    }
    let remedy = format!(
        "The run stops before {version} goes, for as long as a release names it. Upgrade each to {} then, and go on.",
        listed(staying())
    );
    Some(finding.remedied_by(evidence.step(&[StepKind::Install]), remedy))
}
