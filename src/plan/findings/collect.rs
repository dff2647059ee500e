//! Gives the checks their evidence, and collects what they report.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::check::conversion_verified;
use crate::check::{
    Affected, CopyEvidence, Evidence, Example, Finding, PlannedSteps, REGISTRY, ReleaseEvidence, Replacement, StepKind,
    WrittenCrd,
};
use crate::crd::names::NameIndex;
use crate::crd::{Crd, ObjectName, admission, object};
use crate::plan::model::step::{Action, Rewrite, Step};
use crate::plan::steps::per_crd::differs;
use crate::plan::upgrade::{CrdUpgrade, ReleaseUpgrade};
use crate::simulate::crd_validation;

/// `steps` are those towards this release. A finding that an earlier release has too is given once.
pub fn add_release(findings: &mut Vec<Finding>, upgrade: &ReleaseUpgrade<'_>, name: Option<&str>, steps: &[Step]) {
    let said: BTreeSet<_> = findings.iter().map(Finding::identity).collect();
    let of_release = report(upgrade, name, &planned_steps(upgrade, steps));
    findings.extend(of_release.into_iter().filter(|finding| !said.contains(&finding.identity())));
}

fn report(upgrade: &ReleaseUpgrade<'_>, name: Option<&str>, steps: &PlannedSteps) -> Vec<Finding> {
    let installed = || upgrade.crds.iter().map(CrdUpgrade::installed);
    let targets = &upgrade.release.crds;
    let with_additions = upgrade.planned().into_iter().filter(|(_, planned)| !planned.additions.is_empty());
    let manifests = || upgrade.release.manifests.iter().map(|document| &document.value);
    let release = ReleaseEvidence {
        name,
        facts: &upgrade.facts,
        contexts: &upgrade.contexts,
        targets,
        manifests: &upgrade.release.manifests,
        admission_objects: manifests()
            .filter(|manifest| object::group_version(manifest).0 == admission::GROUP)
            .collect(),
        services: manifests().filter(|manifest| object::kind(manifest) == "Service").map(ObjectName::of).collect(),
        packaging: &upgrade.release.packaging,
        steps,
        objects: upgrade.crds.iter().map(|crd| (crd.name(), &crd.scan.objects)).collect(),
        with_additions: with_additions.map(|(name, _)| name).collect(),
        installed: installed().map(|crd| (crd.name.as_str(), crd)).collect(),
        installed_names: NameIndex::new(installed()),
        resulting_names: NameIndex::new(upgrade.planned().into_values().map(|planned| &planned.result)),
    };
    let copy_names = copy_name_claims(upgrade);
    let of_installed =
        upgrade.crds.par_iter().flat_map_iter(|crd| report_installed(crd, upgrade, &release, &copy_names));
    let of_written = targets.par_iter().flat_map_iter(|(_, target)| report_written(target, upgrade, &release));
    let mut findings: Vec<_> = of_installed.chain(of_written).collect();
    findings.extend(REGISTRY.report_release(&release));
    if upgrade.converter.is_some() && !findings.iter().any(|finding| finding.is(&conversion_verified::CHECK)) {
        findings.push(conversion_verified::report_nothing_sent());
    }
    REGISTRY.amend(&release, &mut findings);
    findings
}

fn planned_steps(upgrade: &ReleaseUpgrade<'_>, steps: &[Step]) -> PlannedSteps {
    let mut planned = PlannedSteps::default();
    for crd in upgrade.crds.iter().filter(|crd| crd.planned.uncovered.is_some()) {
        let id = Step::first_id(&crd.readable.as_ref().map_or(Action::Bridge, Action::make_readable), crd.name());
        planned.add(Some(crd.name()), StepKind::Uncover, &id);
        if crd.readable.is_some() {
            planned.add(Some(crd.name()), StepKind::MakeReadable, &id);
        }
    }
    for step in steps {
        let mut add = |kind| planned.add(step.crd.as_deref(), kind, &step.id);
        match &step.action {
            Action::Bridge => add(StepKind::Bridge),
            Action::Transform { rules, pin, .. } => {
                if !rules.is_empty() {
                    add(StepKind::ApplyRules);
                }
                for path in pin {
                    add(StepKind::PersistDefault(path.clone()));
                    add(StepKind::PersistSomeDefault);
                }
            }
            Action::Copy { .. } => add(StepKind::Copy),
            Action::UpgradeOperator => {
                add(StepKind::UpgradeOperator);
                if upgrade.release.packaging.runs_helm() {
                    add(StepKind::RunHelm);
                }
            }
            Action::ApproveInstallPlan { .. } => {
                add(StepKind::UpgradeOperator);
                add(StepKind::ApproveInstallPlan);
            }
            Action::MakeReadable { .. } | Action::StopOperator | Action::ProtectDependents | Action::Recreate(_) => {}
            Action::HelmUpgrade => add(StepKind::RunHelm),
            Action::Undo(_) | Action::UpdateHelmRecord | Action::Guard { .. } | Action::RemoveGuard { .. } => {}
            Action::CheckConversion { .. } => add(StepKind::CheckConversion),
            Action::Rewrite(Rewrite::OwnerReferences { owners }) => {
                for owner in owners.iter().filter_map(|owner| upgrade.contexts.of_kind(&owner.group, &owner.kind)) {
                    planned.add(Some(&owner.installed().name), StepKind::RepairOwnerReferences, &step.id);
                }
            }
            Action::Rewrite(Rewrite::Objects { .. }) => add(StepKind::RewriteObjects),
            Action::SwitchStorage { .. } => add(StepKind::SwitchStorage),
            Action::Install => add(StepKind::Install),
            Action::Backup | Action::Restore { .. } | Action::TrimStoredVersions { .. } | Action::Verify => {}
        }
    }
    planned
}

/// By destination CRD and name, how many objects would have that name once all copies are made.
type CopyNameClaims<'a> = BTreeMap<(&'a str, ObjectName), usize>;

fn copy_name_claims<'a>(upgrade: &'a ReleaseUpgrade<'_>) -> CopyNameClaims<'a> {
    let mut claims = CopyNameClaims::new();
    for crd in &upgrade.crds {
        for existing in crd.scan.existing_in_target.keys() {
            *claims.entry((crd.name(), existing.clone())).or_default() += 1;
        }
        let Some(copier) = crd.copier() else { continue };
        for original in upgrade.uncopied(crd) {
            *claims.entry((&copier.destination.name, copier.name_of_copy(original))).or_default() += 1;
        }
    }
    claims
}

fn report_installed(
    crd: &CrdUpgrade,
    upgrade: &ReleaseUpgrade<'_>,
    release: &ReleaseEvidence<'_>,
    copy_names: &CopyNameClaims<'_>,
) -> Vec<Finding> {
    let copy = crd.copier().map(|copier| {
        let destination = copier.destination.name.as_str();
        let mut name_collisions = Affected::default();
        for original in upgrade.uncopied(crd) {
            if copy_names[&(destination, copier.name_of_copy(original))] > 1 {
                name_collisions.add(Example::named(original.clone()));
            }
        }
        let mut left_out = Affected::default();
        crd.scan.not_copied.iter().for_each(|name| left_out.add(Example::named(name.clone())));
        CopyEvidence { destination, name_collisions, left_out }
    });
    REGISTRY.report_installed(&Evidence {
        context: &crd.context,
        release,
        objects: &crd.scan.objects,
        counts: &crd.scan.counts,
        after_plan: &crd.proof.counts,
        additions: &crd.planned.additions,
        rules: &crd.edits,
        matched_rules: &crd.scan.matched_rules,
        copy,
        replacement: replacement(crd, upgrade),
    })
}

fn replacement<'a>(crd: &CrdUpgrade, upgrade: &'a ReleaseUpgrade<'_>) -> Option<Replacement<'a>> {
    let successor = upgrade.release.crds.get(crd.successor.as_ref()?)?;
    let in_successor = upgrade.crd(&successor.name).map(|installed| &installed.scan.names);
    let mut stranded = Affected::default();
    if crd.copy.is_none() {
        for name in crd.scan.names.iter().filter(|name| in_successor.is_none_or(|names| !names.contains(name))) {
            stranded.add(Example::named(name.clone()));
        }
    }
    Some(Replacement { crd: successor, stranded })
}

fn report_written(target: &Crd, upgrade: &ReleaseUpgrade<'_>, release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let Some(planned) = upgrade.planned_for(&target.name) else { return Vec::new() };
    let installed = upgrade.crd(&target.name).map(CrdUpgrade::installed);
    if installed.is_some_and(|installed| !differs(installed, &planned.result)) {
        return Vec::new();
    }
    let validate = |crd: &Crd| crd_validation::validate(crd, installed, upgrade.facts.provenance.kube_version);
    let validation = validate(&planned.result);
    let mut bridge_validations = Vec::new();
    // A bridge inherits the faults of the CRD that it leads to.
    if validation.errors.is_empty() {
        let bridges = planned.steps.iter().filter(|step| step.action == Action::Bridge);
        bridge_validations.extend(bridges.map(|bridge| validate(&bridge.crd)));
    }
    let result = &planned.result;
    REGISTRY.report_written(&WrittenCrd { release, installed, target, result, validation, bridge_validations })
}
