//! A proposal for one stretch, made from the survey: the CRDs as they will be, and the steps that lead there.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::check::context::Evidence;
use crate::check::version_unserved::departing;
use crate::check::{default_changed, managed_fields_stale, name_conflict, owner_reference_stale, values_unseen};
use crate::crd::{Crd, FieldPath, ObjectName};
use crate::plan::crd_upgrade::CrdUpgrade;
use crate::plan::model::file::Addition;
use crate::plan::release_upgrade::ReleaseUpgrade;
use crate::plan::releases::CrdSet;
use crate::plan::scan::ObjectScan;
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::plan::steps::order::Stretch;
use crate::plan::steps::per_crd::{Direction, Phase, Planned, Transition, owner_kind};
use crate::plan::{Action, OwnerKind};
use crate::simulate::crd_validation::is_valid_ca_bundle;
use crate::words::listed;

pub struct CandidatePlan {
    /// Every CRD as the stretch leaves it, those that the release lacks included.
    pub results: CrdSet,
    pub additions: BTreeMap<String, Vec<Addition>>,
    pub chains: BTreeMap<String, Vec<Planned>>,
    gate: Option<String>,
    owners: Vec<OwnerKind>,
}

pub fn evidence<'a>(subject: &'a CrdUpgrade, survey: &'a ObjectScan) -> Evidence<'a> {
    Evidence { context: &subject.context, tally: &survey.tally, objects: &survey.objects }
}

/// What each CRD has to keep, by name.
pub fn keeps(hop: &ReleaseUpgrade<'_>, surveys: &[ObjectScan]) -> BTreeMap<String, FieldsToPreserve> {
    let mut all = BTreeMap::<String, FieldsToPreserve>::new();
    for (subject, survey) in hop.subjects.iter().zip(surveys).filter(|(subject, _)| !subject.is_missing) {
        let keeps = all.entry(subject.installed().name.clone()).or_insert(survey.keeps.clone());
        keeps.recall(subject.installed(), subject.context.target());
        let is_given_up = |path: &FieldPath| {
            subject.edits().iter().filter_map(|rule| rule.removes()).any(|removed| removed.contains(path))
        };
        values_unseen::to_keep(&evidence(subject, survey))
            .filter(|(_, path)| !is_given_up(path))
            .for_each(|(version, path)| keeps.add_unseen(version, path));
    }
    for (subject, survey) in hop.subjects.iter().zip(surveys) {
        if let Some(copy) = &subject.copy {
            all.entry(copy.server.crd.name.clone()).or_default().merge(survey.copy_keeps.clone());
        }
    }
    all
}

/// The CRD with the `caBundle` that it should be written with: the live one, and never a placeholder.
pub fn with_live_ca_bundle(crd: Crd, live: Option<&Crd>) -> Crd {
    let own = crd.conversion.ca_bundle().filter(|bundle| is_valid_ca_bundle(bundle));
    let kept = live.and_then(|live| {
        live.conversion.ca_bundle().filter(|bundle| {
            own.is_none() || live.conversion.has_endpoint_of(&crd.conversion) && is_valid_ca_bundle(bundle)
        })
    });
    Crd { conversion: crd.conversion.with_ca_bundle(kept.or(own)), ..crd }
}

/// The objects that have no copy yet.
pub fn uncopied<'a>(hop: &ReleaseUpgrade<'_>, surveys: &'a [ObjectScan], index: usize) -> Vec<&'a ObjectName> {
    let Some(copier) = hop.subjects[index].copier() else { return Vec::new() };
    let receiver = hop.subjects.iter().position(|subject| subject.installed().name == copier.destination.name);
    let is_copied = |name: &ObjectName| {
        receiver.is_some_and(|receiver| {
            surveys[receiver].existing_in_target.get(&copier.name_of_copy(name)) == Some(&Some(copier.origin(name)))
        })
    };
    surveys[index].originals.iter().filter(|name| !is_copied(name)).collect()
}

impl CandidatePlan {
    /// `is_a_stop` forces a gate, as each release of a longer route has to run.
    pub fn new(
        hop: &ReleaseUpgrade<'_>,
        surveys: &[ObjectScan],
        keeps: &BTreeMap<String, FieldsToPreserve>,
        is_a_stop: bool,
    ) -> Self {
        let (results, additions) = results(hop, keeps);
        let pins: Vec<_> =
            hop.subjects.iter().zip(surveys).map(|(subject, survey)| pins(hop, subject, survey)).collect();
        let transition = |((subject, survey), pins)| transition(subject, survey, &results, pins);
        let transitions: Vec<_> =
            hop.subjects.iter().zip(surveys).zip(pins.iter().map(Vec::as_slice)).map(transition).collect();
        let copies = |index: usize| {
            let destination = hop.subjects[index].copy.as_ref().map(|copy| &copy.server.crd.name);
            destination.is_some_and(|name| {
                !uncopied(hop, surveys, index).is_empty()
                    || hop.subjects.iter().all(|other| other.installed().name != *name)
            })
        };

        let reasons: Vec<_> = transitions
            .iter()
            .enumerate()
            .filter_map(|(index, transition)| {
                let reason = transition.gate_reason().or(copies(index).then(|| "is replaced by another CRD".into()))?;
                Some(format!("{} {reason}", transition.installed.kind))
            })
            .collect();
        let gate = match reasons.is_empty() {
            false => Some(format!("The rest would break the old operator, or needs the new one: {}.", listed(reasons))),
            true => is_a_stop.then(|| "This release has to run before the next steps.".into()),
        };

        let chain = |(index, transition): (usize, &Transition<'_>)| {
            let subject = &hop.subjects[index];
            let is_left_alone = subject.is_stranded && surveys[index].objects.count > 0
                || subject.is_missing && transition.installed.same_spec(transition.result);
            let mut chain = if is_left_alone { Vec::new() } else { transition.steps(gate.is_some()) };
            if copies(index) {
                add_copy_steps(&mut chain, subject);
            }
            (transition.installed.name.clone(), chain)
        };
        let mut chains: BTreeMap<_, _> = transitions.par_iter().enumerate().map(chain).collect();
        for crd in results.values() {
            chains.entry(crd.name.clone()).or_insert_with(|| {
                let crd = Crd { stored_versions: Some(vec![crd.storage().name.clone()]), ..crd.clone() };
                vec![Planned {
                    action: Action::Install,
                    phase: Phase::Install,
                    after_gate: false,
                    crd,
                    why: "The CRD is new.".into(),
                }]
            });
        }

        let owner = |((transition, subject), survey): ((&Transition<'_>, &CrdUpgrade), &ObjectScan)| {
            let seen_stale = subject.context.changed && survey.tally.of(&owner_reference_stale::CHECK).next().is_some();
            transition.departing_owner().or_else(|| owner_kind(transition.result).filter(|_| seen_stale))
        };
        let owners = transitions.iter().zip(&hop.subjects).zip(surveys).filter_map(owner).collect();
        drop(transitions);
        Self { results, additions, chains, gate, owners }
    }

    pub fn stretch<'a>(&'a self, hop: &'a ReleaseUpgrade<'_>, release: Option<&'a str>) -> Stretch<'a> {
        let holders = hop.subjects.iter().map(CrdUpgrade::installed);
        let pairs = holders.flat_map(|holder| self.results.values().map(move |claimant| (holder, claimant)));
        let handovers = pairs.filter(|(holder, claimant)| !name_conflict::shared(claimant, holder).is_empty());
        Stretch {
            chains: self.chains.values().map(Vec::as_slice).collect(),
            gate: self.gate.clone(),
            owners: self.owners.clone(),
            handovers: handovers.map(|(holder, claimant)| (holder.name.as_str(), claimant.name.as_str())).collect(),
            release,
        }
    }

    /// The CRDs as the next stretch finds them.
    pub fn end_state(&self) -> CrdSet {
        let end = |(name, result): (&String, &Crd)| {
            (name.clone(), self.chains[name].last().map_or(result, |step| &step.crd).clone())
        };
        self.results.iter().map(end).collect()
    }
}

fn results(
    hop: &ReleaseUpgrade<'_>,
    keeps: &BTreeMap<String, FieldsToPreserve>,
) -> (CrdSet, BTreeMap<String, Vec<Addition>>) {
    let (mut results, mut additions) = (CrdSet::new(), BTreeMap::new());
    for target in hop.release.crds.values() {
        let feeds = |subject: &&CrdUpgrade| {
            subject.installed().name == target.name
                || subject.copy.as_ref().is_some_and(|copy| copy.server.crd.name == target.name)
        };
        let versions = hop
            .subjects
            .iter()
            .filter(feeds)
            .flat_map(|subject| [subject.context.entry()].into_iter().chain(&subject.installed().versions));
        let sources: Vec<_> = versions.map(|version| &*version.schema).collect();
        let (result, added) =
            keeps.get(&target.name).map_or_else(|| (target.clone(), Vec::new()), |keeps| keeps.apply(target, &sources));
        let live = hop.subjects.iter().map(CrdUpgrade::installed).find(|live| live.name == target.name);
        let stored_versions = live.and_then(|live| live.stored_versions.clone());
        results.insert(target.name.clone(), Crd { stored_versions, ..with_live_ca_bundle(result, live) });
        additions.insert(target.name.clone(), added);
    }
    for subject in hop.subjects.iter().filter(|subject| subject.is_missing) {
        let mut left = subject.installed().clone();
        let claimed = subject
            .copy
            .as_ref()
            .map(|copy| name_conflict::shared(&copy.server.crd, subject.installed()))
            .unwrap_or_default();
        if let Some(crate::json::Value::Array(names)) = left.names.get_mut("shortNames") {
            names.retain(|name| !name.as_str().is_some_and(|name| claimed.contains(name)));
        }
        left.names.retain(|_, names| !names.as_array().is_some_and(Vec::is_empty));
        results.insert(left.name.clone(), left);
    }
    (results, additions)
}

fn pins(hop: &ReleaseUpgrade<'_>, subject: &CrdUpgrade, survey: &ObjectScan) -> Vec<FieldPath> {
    let is_wanted = |path: &FieldPath| {
        !hop.rules.accepts(&subject.installed().name, &default_changed::CHECK, Some(path))
            && !subject.edits().iter().filter_map(|rule| rule.removes()).any(|removed| removed.contains(path))
    };
    let paths: std::collections::BTreeSet<_> =
        survey.tally.of(&default_changed::CHECK).map(|(cause, _)| cause.path.clone()).filter(is_wanted).collect();
    paths.into_iter().collect()
}

fn transition<'a>(
    subject: &'a CrdUpgrade,
    survey: &'a ObjectScan,
    results: &'a CrdSet,
    pins: &'a [FieldPath],
) -> Transition<'a> {
    let (installed, evidence) = (subject.installed(), evidence(subject, survey));
    let result = &results[&installed.name];
    let changes = !installed.same_spec(result);
    let hides_managers = values_unseen::hides_managers(&evidence);
    let could_be_stale = || {
        let sound = Transition::sound_manager_versions(result);
        departing(installed, result).next().is_some()
            || installed.versions.iter().any(|version| {
                result.version(&version.name).is_none() || version.served && !sound.contains(&version.name)
            })
    };
    // Rules go with a change of the CRD even if no object needs them yet. After it, only if one still does.
    let applies = changes || !survey.matched_rules.is_empty();
    Transition {
        installed,
        result,
        entry: &subject.context.upgrade.entry,
        rules: if applies { subject.edits() } else { &[] },
        late_rules: if changes { &subject.late_rules } else { &[] },
        pins: if changes { pins } else { &[] },
        managers: (!hides_managers).then_some(&survey.managers),
        has_stale_managers: managed_fields_stale::needs_repair(&evidence) && (changes || !subject.context.changed)
            || changes && hides_managers && could_be_stale(),
        direction: Direction::Forward,
    }
}

/// Copies once for the new operator to find, and once more for what was written to the originals meanwhile.
fn add_copy_steps(chain: &mut Vec<Planned>, subject: &CrdUpgrade) {
    let Some(copy) = &subject.copy else { return };
    let action = Action::Copy {
        to: copy.server.crd.name.clone(),
        namespace: copy.namespace.clone(),
        rules: subject.rules.clone(),
    };
    let passes = [
        (false, "The new operator looks only at the new CRD."),
        (true, "Originals may have been created or edited while the operator was upgraded."),
    ];
    for (after_gate, why) in passes {
        let position = chain.iter().take_while(|step| after_gate || !step.after_gate).count();
        let crd = chain[..position].last().map_or(subject.installed(), |step| &step.crd).clone();
        chain
            .insert(position, Planned { action: action.clone(), phase: Phase::Copy, after_gate, crd, why: why.into() });
    }
}
