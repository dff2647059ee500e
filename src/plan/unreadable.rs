//! The cure of a kind whose objects the API server cannot read.
//!
//! Planning cannot see those objects. The first step makes them readable, and the run then simulates the remaining
//! steps on them, as it does before any first write.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::check::{Fate, Finding, Need, addition_unneeded, kind_unreadable};
use crate::crd::wording::named;
use crate::crd::{Crd, Unreadable, Unsimulated, diff};
use crate::plan::model::planned::{Phase, PlannedStep};
use crate::plan::model::step::{Action, Rewrite, Step};
use crate::plan::releases::CrdSet;
use crate::plan::schema::injected::with_injected_settings;
use crate::plan::schema::readable::{pruning_nothing, put_back};
use crate::plan::steps::per_crd::Transition;
use crate::plan::upgrade::{CrdUpgrade, ReleaseUpgrade};
use crate::words::listed;

/// For an audit or a recovery, which put back any version that is missing. `saved` are the CRDs of the backups. A
/// target differs from its installed CRD only if the user has asked to remove its webhook.
pub fn cure_in_place(upgrade: &mut ReleaseUpgrade<'_>, gaps: &[Unsimulated], saved: &CrdSet) -> Result<()> {
    note_causes(upgrade, gaps);
    for crd in &mut upgrade.crds {
        let cause = crd.unreadable.as_ref().map(|(cause, _)| cause);
        let removes_webhook = crd.installed().conversion.is_webhook() && !crd.target().conversion.is_webhook();
        ensure!(
            !removes_webhook || cause.is_some() || upgrade.facts.webhook_failures.contains_key(crd.name()),
            "--remove-webhook {}: nothing shows that its webhook fails. `crdplan plan --to` a CRD without one has it convert the objects first",
            crd.name()
        );
        if removes_webhook || matches!(cause, Some(Unreadable::Versions(_))) {
            crd.readable = Some(readable(crd, saved.get(crd.name())));
        }
    }
    Ok(())
}

/// For an upgrade, whose release cures a kind if it has the missing versions, or no longer calls the same webhook.
pub fn cure_by_release(upgrade: &mut ReleaseUpgrade<'_>, gaps: &[Unsimulated]) {
    note_causes(upgrade, gaps);
    for crd in upgrade.crds.iter_mut().filter(|crd| crd.fate() == Fate::Upgraded) {
        let (installed, target) = (crd.installed(), crd.target());
        let is_cured = match &crd.unreadable {
            Some((Unreadable::Versions(missing), _)) => missing.iter().all(|name| target.version(name).is_some()),
            Some((Unreadable::Webhook(_), _)) => !target.conversion.has_endpoint_of(&installed.conversion),
            None => false,
        };
        if is_cured {
            let readable = readable(crd, Some(target));
            let needs = unseen_fields(crd, &readable);
            crd.scan.needs.extend(needs.into_iter().chain([Need::AssumeAnyManagerVersion]));
            crd.readable = Some(readable);
        }
    }
}

fn note_causes(upgrade: &mut ReleaseUpgrade<'_>, gaps: &[Unsimulated]) {
    for gap in gaps {
        if let Unsimulated::Unreadable { crd, cause, objects } = gap
            && let Some(position) = upgrade.position(crd)
        {
            upgrade.crds[position].unreadable = Some((cause.clone(), *objects));
        }
    }
}

/// `other` is another release's form of the CRD, which may have the versions that are missing.
fn readable(crd: &CrdUpgrade, other: Option<&Crd>) -> Crd {
    let (installed, target) = (crd.installed(), with_injected_settings(crd.target().clone(), Some(crd.installed())));
    let Some((Unreadable::Versions(missing), _)) = &crd.unreadable else {
        let mut readable = pruning_nothing(installed, &target.conversion);
        // A read needs the webhook only for an object in another version, so a list of one is wrong.
        if crd.unreadable.is_some() && installed.possibly_stored().count() == 1 {
            readable.stored_versions = None;
        }
        return readable;
    };
    // The installed webhook is the one that runs, unless the release does without one or brings the first.
    let keeps_webhook = installed.conversion.is_webhook() && target.conversion.is_webhook();
    let mut readable =
        pruning_nothing(installed, if keeps_webhook { &installed.conversion } else { &target.conversion });
    // A failed list names one version. With no webhook, another that holds no object does no harm.
    let others = other.into_iter().flat_map(Crd::possibly_stored).filter(|_| !readable.conversion.is_webhook());
    let others: Vec<_> = others.filter(|it| crd.target().storage().name != it.name).map(|it| &it.name).collect();
    for name in missing.iter().chain(others) {
        if readable.version(name).is_none() {
            put_back(&mut readable, name, other.and_then(|other| other.version(name)));
        }
    }
    readable
}

/// What the stored versions declare and the release would prune is kept as if it were in use.
fn unseen_fields(crd: &CrdUpgrade, readable: &Crd) -> Vec<Need> {
    let (installed, target, mut needs) = (crd.installed(), crd.target(), Vec::new());
    let mut stored: Vec<_> = readable.possibly_stored().filter_map(|it| installed.version(&it.name)).collect();
    if let Some((Unreadable::Versions(missing), _)) = &crd.unreadable {
        stored.extend(missing.iter().filter_map(|name| target.version(name)));
    }
    for stored in stored.into_iter().filter(|_| !target.legacy_preserve) {
        let keepers = match target.conversion.is_webhook() {
            true => Vec::from_iter(target.version(&stored.name)),
            false => vec![target.storage(), target.request_version()],
        };
        for keeper in keepers {
            let gaps = diff::gaps(&stored.schema, &keeper.schema).into_iter();
            needs.extend(gaps.map(|path| Need::PreserveUnseen { version: keeper.name.clone(), path }));
        }
    }
    needs
}

/// The steps from the readable CRD back to the installed one. Empty if the kind is not cured.
pub fn closing_steps(crd: &CrdUpgrade) -> Vec<PlannedStep> {
    let Some(readable) = &crd.readable else { return Vec::new() };
    let (result, version) = (&crd.planned.result, readable.storage().name.clone());
    let trimmed = |crd: &Crd| Crd { stored_versions: Some(vec![version.clone()]), ..crd.clone() };
    let step = |action, phase, crd, why: &str| PlannedStep { action, phase, after_gate: false, crd, why: why.into() };
    let rewrite = Rewrite::Objects { keep_managers_of: Transition::sound_manager_versions(result) };
    vec![
        step(
            Action::Rewrite(rewrite),
            Phase::Rewrite,
            readable.clone(),
            "An object stays in its old version in etcd until it is written.",
        ),
        step(
            Action::TrimStoredVersions { version: version.clone() },
            Phase::TrimStoredVersions,
            trimmed(readable),
            "The server refuses to remove a version that is still listed.",
        ),
        step(
            Action::Install,
            Phase::Install,
            trimmed(result),
            "The CRD gets its own schemas back, with a marker for any value that they would prune.",
        ),
    ]
}

pub fn report(upgrade: &ReleaseUpgrade<'_>, findings: &mut Vec<Finding>) {
    for crd in &upgrade.crds {
        let Some((cause, objects)) = &crd.unreadable else { continue };
        // It would rest on objects that were not seen.
        findings.retain(|finding| !(finding.crd == crd.name() && finding.is(&addition_unneeded::CHECK)));
        let finding = kind_unreadable::report(crd.name(), cause, *objects);
        findings.push(match &crd.readable {
            Some(readable) => {
                let step = Step::first_id(&Action::make_readable(readable), crd.name());
                finding.remedied_by(Some(&step), remedy(crd, readable))
            }
            None => finding,
        });
    }
}

fn remedy(crd: &CrdUpgrade, readable: &Crd) -> String {
    let installed = crd.installed();
    let unseen = crd.scan.needs.iter().filter_map(|need| match need {
        Need::PreserveUnseen { path, .. } if !crd.own_edits_remove(path) => Some(named(path)),
        _ => None,
    });
    let unseen: BTreeSet<_> = unseen.collect();
    let kept = (!unseen.is_empty()).then(|| {
        format!(
            " Any values at {} stay in those fields, which the release lacks. If it has renamed one, add a move rule.",
            listed(unseen)
        )
    });
    let put_back = readable.versions.iter().map(|it| &it.name).filter(|name| installed.version(name).is_none());
    let put_back: Vec<_> = put_back.collect();
    let mut changes = Vec::from_iter((!put_back.is_empty()).then(|| format!("puts {} back", listed(put_back))));
    if !readable.conversion.is_same_as(&installed.conversion) {
        changes.push(match readable.conversion.is_webhook() {
            true => "points the CRD at the release's webhook, which has to be running".to_owned(),
            false => "removes the webhook".to_owned(),
        });
    }
    let unconverted = match [installed, readable].map(|it| it.conversion.is_webhook()) {
        [_, true] => "",
        [true, false] => " No field is converted, so if the webhook can be brought back, do that instead.",
        [false, false] => " No field is converted.",
    };
    format!(
        "The plan {}, with nothing pruned. The run then checks and saves the objects, and rewrites them as {}.\
         {unconverted}{} Stop the operator first: its updates erase the fields that it does not know.",
        listed(changes),
        crd.target().storage().name,
        kept.unwrap_or_default()
    )
}
