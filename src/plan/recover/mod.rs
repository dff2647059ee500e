//! Plans the return of values that an earlier upgrade hid or erased, and of objects that were deleted or cannot be read.
//!
//! A recovery is an upgrade of every CRD to itself, so the usual stages find hidden values and prove the markers that
//! uncover them. Beside the scan, `comparison` holds each object against the backups, by way of `restore`. `deleted`
//! then goes through what the scan did not meet, by way of `recreator`. The steps only put things back.

mod backups;
mod comparison;
mod deleted;
mod of_plan;
mod recreator;
mod restore;
mod to_recreate;

use std::collections::HashSet;

use anyhow::{Result, ensure};
pub use backups::Backups;
use comparison::Comparison;
use deleted::Deleted;
pub use recreator::{Recreator, Refusal, UNFINISHED, is_unfinished};
pub use restore::Restorer;
pub use to_recreate::{Export, Exported, Recreate};

use crate::check::{
    Finding, Need, conversion_webhook_failing, crd_terminating, kind_unreadable, objects_deleted, values_hidden,
};
use crate::crd::{Crd, Unsimulated, object};
use crate::json::Value;
use crate::plan::model::planned::{Phase, PlannedCrd, PlannedStep};
use crate::plan::model::wording;
use crate::plan::removals::Removals;
use crate::plan::route::release_path::Route;
use crate::plan::steps::candidate;
use crate::plan::steps::order::StepList;
use crate::plan::steps::per_crd::differs;
use crate::plan::upgrade::{CrdUpgrade, ReleaseUpgrade};
use crate::plan::{Action, Input, ObjectRequest, Plan, Purpose, Recreation, Request, RestoreSource, Stage, Step};
use crate::plan::{pipeline, unreadable};
use crate::rules::Verb;

/// The one release of `request` has to be the installed CRDs, less any webhook that is to be removed.
pub fn plan(
    request: Request<'_>,
    backups: &dyn Backups,
    asked: &Recreate,
    export: Option<Export<'_>>,
    input: &mut dyn Input,
) -> Result<Plan> {
    let has_copy_rule = request.rules.0.iter().any(|rule| matches!(rule.verb, Verb::Copy { .. }));
    ensure!(!has_copy_rule, "recover puts values back into the objects that had them, so it takes no copy rule");
    let route = Route::new(request.installed, request.releases, request.rules);
    let mut upgrade = pipeline::first_upgrade(&request, &route);
    let mut comparison = Comparison::new(&request, backups);
    let wanted = pipeline::object_request(&upgrade);
    let scanned =
        pipeline::scan_input(&wanted, &mut upgrade, &route, &mut Comparing { input, comparison: &mut comparison })?;
    unreadable::cure_in_place(&mut upgrade, input.unsimulated(), backups.crds())?;
    let mut deleted = Deleted::find(&request, backups, asked, &comparison.with_survivors, input.unsimulated())?;
    for crd in &mut upgrade.crds {
        let mut needs: Vec<_> = comparison.fields_to_uncover(crd.name()).cloned().map(Need::Uncover).collect();
        needs.extend(deleted.to_recreate().filter(|it| it.crd.name == crd.name()).flat_map(|it| it.needs()));
        crd.scan.needs.extend(needs);
    }

    let build_steps = |upgrade: &mut ReleaseUpgrade<'_>| {
        for crd in &mut upgrade.crds {
            let source = if comparison.restores_values(crd.name()) { backups.source_of(crd.installed()) } else { None };
            let removals = Removals::new(crd.installed(), request.rules);
            recovery_steps(crd, source.map(|source| RestoreSource { removals, ..source }));
        }
        upgrade.owners =
            upgrade.crds.iter().filter(|crd| crd.context.changed).filter_map(candidate::stale_owner).collect();
        let absent = deleted.to_recreate().filter(|it| !it.is_installed);
        upgrade.new_crds.extend(absent.map(|it| (it.crd.name.clone(), it.as_new_crd())));
    };
    let upgrades = vec![pipeline::build_and_prove(upgrade, &[], build_steps, input)?];
    comparison.prove_writes(&upgrades[0], input)?;
    deleted.prove(|name| upgrades[0].planned_for(name).map(|planned| planned.result.clone()), export)?;

    let mut planned = pipeline::steps_and_findings(&request, &upgrades);
    if let Some(recreation) = deleted.recreation() {
        add_recreation(&mut planned.steps, recreation);
    }
    // What else is wrong with the cluster is for an audit to report, unless it stands in the way of a step.
    let concerns_recovery = |finding: &Finding| {
        let has_steps = upgrades[0].crd(&finding.crd).is_some_and(|crd| crd.planned.changes_anything());
        let refuses_creates = finding.is(&crd_terminating::CHECK) && asked.crds.contains(&finding.crd);
        let is_failing_webhook = finding.is(&conversion_webhook_failing::CHECK);
        (has_steps && finding.needs_decision() && !is_failing_webhook)
            || refuses_creates
            || finding.is(&values_hidden::CHECK)
            || keeps_objects_from_being_read(finding)
    };
    planned.findings.retain(concerns_recovery);
    // The other CRDs need not wait for this one's webhook.
    for finding in planned.findings.iter_mut().filter(|it| keeps_objects_from_being_read(it) && it.step.is_none()) {
        *finding = std::mem::take(finding).left_to_user();
    }
    comparison.report(&planned.steps.steps, &mut planned.findings);
    deleted.report(Recreation::STEP, &mut planned.findings);
    for gap in input.unsimulated() {
        if let Unsimulated::SavedWithoutCrd { group, kind } = gap {
            planned.findings.push(objects_deleted::report_without_crd(group, kind));
        }
    }
    pipeline::assemble(Purpose::Recovery, request, &route, upgrades, scanned, planned, input)
}

fn keeps_objects_from_being_read(finding: &Finding) -> bool {
    finding.is(&kind_unreadable::CHECK) || (finding.is(&conversion_webhook_failing::CHECK) && finding.count > 0)
}

/// Dependents are protected before any CRD comes back, and objects are created once every CRD is final.
fn add_recreation(list: &mut StepList, recreation: Recreation) {
    let step = |action: Action, why| wording::step(action.to_string(), action, None, why, None);
    let saves_values =
        |step: &&Step| matches!(step.action, Action::MakeReadable { .. } | Action::Bridge | Action::Backup);
    let why = "The garbage collector deletes a dependent as soon as it can tell that its owner is gone.";
    list.steps.insert(list.steps.iter().take_while(saves_values).count(), step(Action::ProtectDependents, why));
    let before_verify = list.steps.iter().take_while(|step| !step.action.verifies()).count();
    list.steps.insert(before_verify, step(Action::Recreate(recreation), "The objects were deleted."));
}

/// No operator changes, so rules need no gate, and the storage version stays.
fn recovery_steps(crd: &mut CrdUpgrade, source: Option<RestoreSource>) {
    let rules = crd.own_edits().to_vec();
    let has_values_to_recover = source.is_some() || crd.planned.uncovered.is_some();
    let applies_rules = !rules.is_empty() && (has_values_to_recover || !crd.scan.matched_rules.is_empty());
    if !has_values_to_recover && !applies_rules {
        crd.planned = PlannedCrd::unchanged(crd.installed());
        return;
    }
    let uncovered = crd.planned.uncovered.as_ref().unwrap_or(crd.installed());
    let step = |action, phase, crd: &Crd, why: &str| PlannedStep {
        action,
        phase,
        after_gate: false,
        crd: crd.clone(),
        why: why.into(),
    };
    let mut steps = Vec::new();
    if let Some(source) = source {
        let why = "A write has erased values from etcd, or may do so before this plan runs.";
        steps.push(step(Action::Restore { source, rules: rules.clone() }, Phase::Transform, uncovered, why));
    }
    if applies_rules {
        let why = "Values that were only hidden are still in their old fields.";
        steps.push(step(
            Action::Transform { stage: Stage::Contract, rules, pin: Vec::new() },
            Phase::Transform,
            uncovered,
            why,
        ));
    }
    if crd.readable.is_some() {
        steps.extend(unreadable::closing_steps(crd));
    } else if crd.planned.uncovered.is_some() && differs(uncovered, &crd.planned.result) {
        let why = "The CRD keeps only the additions that values still need.";
        steps.push(step(Action::Install, Phase::Install, &crd.planned.result, why));
    }
    crd.planned.steps = steps;
}

/// Shows each batch of the scan to the comparison too, and keeps the objects that either wants to see again.
struct Comparing<'i, 'a> {
    input: &'i mut dyn Input,
    comparison: &'i mut Comparison<'a>,
}

impl Input for Comparing<'_, '_> {
    fn scan(&mut self, wanted: &ObjectRequest, each: &mut dyn FnMut(Vec<Value>) -> Vec<Value>) -> Result<Vec<String>> {
        let mut failure = None;
        let unlisted = self.input.scan(wanted, &mut |batch| {
            let to_restore = self.comparison.compare(&batch).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                Vec::new()
            });
            let mut kept = each(batch);
            let uid = |object: &Value| object::meta(object, "uid").to_owned();
            let kept_already: HashSet<_> = kept.iter().map(uid).collect();
            kept.extend(to_restore.into_iter().filter(|object| !kept_already.contains(&uid(object))));
            kept
        })?;
        failure.map_or(Ok(unlisted), Err)
    }

    fn rescan(&mut self, each: &mut dyn FnMut(Vec<Value>)) -> Result<()> {
        self.input.rescan(each)
    }
}
