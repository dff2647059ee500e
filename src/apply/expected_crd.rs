//! Compares a live CRD with what the plan expects at a step.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;

use super::context::Run;
use super::events::StopReason;
use super::session::Session;
use crate::cluster::LiveCrd;
use crate::crd::diff::{self, Difference};
use crate::crd::wording::named;
use crate::crd::{Crd, object};
use crate::plan::timeline::CrdTimeline;
use crate::plan::{Action, Step};
use crate::words::{listed, shell_word};

/// Why a live CRD is not the expected one.
pub enum Mismatch {
    Absent,
    Terminating,
    OtherUid,
    /// The plan expects to create it.
    AlreadyInstalled,
    /// The spec differs. Holds the differences, as a sentence.
    SpecChanged(String),
    /// As `SpecChanged`, but the run may put its own CRD back: the spec is that of a release or of another step.
    Overwritten(String),
    UnplannedStoredVersion(String),
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("it is not installed"),
            Self::Terminating => f.write_str("it is being deleted"),
            Self::OtherUid => {
                f.write_str("it has another uid: it was deleted and created again, or this is another cluster")
            }
            Self::AlreadyInstalled => f.write_str("it has been installed"),
            Self::SpecChanged(differences) | Self::Overwritten(differences) => f.write_str(differences),
            Self::UnplannedStoredVersion(version) => write!(f, "status.storedVersions has gained {version}"),
        }
    }
}

/// How `live` differs from the CRD that the step at `index` expects, if it does.
pub fn mismatch(run: &Run<'_>, index: usize, name: &str, live: Option<&LiveCrd>) -> Option<Mismatch> {
    let expected = run.crd_before(index, name);
    let Some(live) = live else { return expected.map(|_| Mismatch::Absent) };
    if object::is_being_deleted(&live.json) {
        return Some(Mismatch::Terminating);
    }
    let timeline = run.timeline.crd(name);
    let planned_uid = timeline.summary.and_then(|summary| summary.uid.as_deref());
    if planned_uid.is_some() && live.crd.uid() != planned_uid {
        return Some(Mismatch::OtherUid);
    }
    if was_written_by_interrupted_step(run, index, &live.crd)
        || was_written_by_olm(run, index, &live.crd)
        || run.is_amendment(index, &live.crd)
    {
        return None;
    }
    match expected {
        // A rollback leaves the CRDs that the plan created, and the same plan can then run again.
        None if timeline.known_crds().any(|known| known.same_spec(&live.crd)) => None,
        None => Some(Mismatch::AlreadyInstalled),
        Some(expected) if !live.crd.same_spec(&expected) => {
            let differences = differences(&expected, &live.crd);
            if may_be_replaced(run, &live.crd) {
                Some(Mismatch::Overwritten(differences))
            } else {
                Some(Mismatch::SpecChanged(differences))
            }
        }
        Some(_) => unplanned_stored_version(timeline, &live.crd).map(Mismatch::UnplannedStoredVersion),
    }
}

/// A spec that the plan does not know may be someone's deliberate change, so replacing it takes `--restore-crds`.
fn may_be_replaced(run: &Run<'_>, live: &Crd) -> bool {
    let mut known = [run.upgrade.timeline, run.timeline].into_iter().flat_map(|it| it.crd(&live.name).known_crds());
    run.upgrade.done_steps(&live.name).any(|is_done| is_done)
        && (run.session.options.restores_any_crd || known.any(|known| known.same_spec(live)))
}

/// A step can be killed between its write of the CRD and its record in the journal. A rollback is planned anew after a
/// kill, so there the old CRD is an installer's, without the markers that the step may have to add.
fn was_written_by_interrupted_step(run: &Run<'_>, index: usize, live: &Crd) -> bool {
    let was_begun = run.record_of(&run.steps[index]).is_some();
    let restores_old_crd = run.undoes_through.is_some() && run.steps[index].action.installs_crd();
    was_begun && !restores_old_crd && run.timeline.written_by(index).is_some_and(|written| written.same_spec(live))
}

/// Once its InstallPlan is approved, OLM does the work of the `install` steps that follow.
fn was_written_by_olm(run: &Run<'_>, index: usize, live: &Crd) -> bool {
    let step = &run.steps[index];
    let is_reached =
        |gate: &Step| gate.approves_install_plan() && gate.release == step.release && run.record_of(gate).is_some();
    step.action.installs_crd()
        && run.steps[..index].iter().any(is_reached)
        && run.timeline.written_by(index).is_some_and(|written| written.same_spec(live))
}

fn unplanned_stored_version(timeline: &CrdTimeline<'_>, live: &Crd) -> Option<String> {
    // The list was wrong at planning if the objects could not be read.
    let stored_at_planning = timeline.summary.filter(|_| !timeline.makes_readable())?.stored_versions.as_ref()?;
    let becomes_storage = |version: &String| {
        let switch = Action::SwitchStorage { version: version.clone() };
        timeline.actions().any(|(_, action)| *action == switch)
    };
    let mut stored = live.stored_versions.iter().flatten();
    stored.find(|version| !stored_at_planning.contains(version) && !becomes_storage(version)).cloned()
}

/// Fails unless the CRD is as the step at `index` expects.
pub fn require(run: &Run<'_>, index: usize, live: &LiveCrd) -> Result<()> {
    let name = live.crd.name.as_str();
    mismatch(run, index, name, Some(live)).map_or(Ok(()), |found| Err(changed_since_planning(run, &[(name, found)])))
}

/// Checks every CRD that still has steps to come, and names all that differ, except those that the run will put back.
pub async fn check_all<'a>(run: &Run<'a>) -> Result<()> {
    let mut next_step_of = BTreeMap::new();
    for (index, step) in run.pending_steps() {
        if let Some(name) = step.crd.as_deref() {
            next_step_of.entry(name).or_insert(index);
        }
    }
    let check = async |(name, index): (&'a str, usize)| {
        let live = run.session.cluster.crd(name).await?;
        anyhow::Ok(mismatch(run, index, name, live.as_ref()).map(|mismatch| (name, mismatch)))
    };
    let answers = run.session.for_each_crd(next_step_of.into_iter().map(&check)).await?;
    let mut changes: Vec<_> = answers.into_iter().flatten().collect();
    changes.retain(|(_, mismatch)| !matches!(mismatch, Mismatch::Overwritten(_)));
    if changes.is_empty() { Ok(()) } else { Err(changed_since_planning(run, &changes)) }
}

pub fn changed_since_planning(run: &Run<'_>, changes: &[(&str, Mismatch)]) -> anyhow::Error {
    let is_replaced_in_mid_run = |(name, mismatch): &(&str, Mismatch)| {
        matches!(mismatch, Mismatch::SpecChanged(_) | Mismatch::Overwritten(_))
            && run.upgrade.done_steps(name).any(|is_done| is_done)
    };
    let was_deleted_after_backup = |(name, mismatch): &&(&str, Mismatch)| {
        matches!(mismatch, Mismatch::Absent) && run.upgrade.journal.entries().backups.contains_key(*name)
    };
    let deleted: Vec<_> = changes.iter().filter(was_deleted_after_backup).map(|(name, _)| *name).collect();
    let advice = if !deleted.is_empty() {
        advice_to_recreate(run.session, &deleted)
    } else if changes.iter().any(is_replaced_in_mid_run) {
        "This run has begun, so objects may hold values that those CRDs do not declare, and each write to an object now erases them. Pause whatever writes the CRDs, and run the same command again with --restore-crds: it puts this run's CRDs and those values back. Do not plan again before that.".into()
    } else {
        "Pause whatever writes them, and plan again from the cluster as it is now.".into()
    };
    let changes = changes.iter().map(|(name, mismatch)| format!("{name}: {mismatch}")).collect();
    StopReason::CrdsChanged { changes, advice }.into()
}

/// For CRDs that were deleted after the run's backup.
pub fn advice_to_recreate(session: &Session, crds: &[&str]) -> String {
    format!(
        "Stop whatever deletes CRDs. On the machine with this run's backup folder, `crdplan recover --backup {} --recreate {} --out recovery.yaml` plans to bring back what that folder has. Run that plan, and then plan the upgrade again.",
        shell_word(&session.options.backup_folder.to_string_lossy()),
        shell_word(&crds.join(","))
    )
}

/// How `actual` differs from `expected`, in one line.
pub fn differences(expected: &Crd, actual: &Crd) -> String {
    let mut found = Vec::new();
    let (expected_spec, actual_spec) = (expected.spec(), actual.spec());
    for key in ["scope", "names", "preserveUnknownFields"] {
        if expected_spec[key] != actual_spec[key] {
            found.push(format!("spec.{key} differs"));
        }
    }
    if !expected.conversion.is_same_as(&actual.conversion) {
        found.push("spec.conversion differs".to_owned());
    }
    if expected.storage().name != actual.storage().name {
        found.push(format!("the storage version is {}, not {}", actual.storage().name, expected.storage().name));
    }
    for version in &actual.versions {
        if expected.version(&version.name).is_none() {
            found.push(format!("{} was added", version.name));
        }
    }
    for old in &expected.versions {
        let Some(new) = actual.version(&old.name) else {
            found.push(format!("{} was removed", old.name));
            continue;
        };
        if old.served != new.served {
            found.push(format!("{} is {} served", old.name, if new.served { "now" } else { "no longer" }));
        }
        if old.settings != new.settings {
            found.push(format!("the subresources, columns or deprecation of {} differ", old.name));
        }
        found.extend(diff::changes(&old.schema, &new.schema).into_iter().map(|change| match change.difference {
            Difference::Added => format!("{} gained {}", old.name, change.path),
            Difference::Removed => format!("{} lost {}", old.name, change.path),
            Difference::Keyword { name, .. } => format!("{name} differs at {} in {}", named(&change.path), old.name),
        }));
    }
    if found.is_empty() { "descriptions or the order of versions differ".into() } else { listed(found) }
}
