//! Simulates the remaining steps on the objects as they are now, before a run writes anything.
//!
//! The plan was proved for the objects at planning, or for another cluster's. Each step checks again when its turn
//! comes, but by then the operator may have been upgraded. For a rollback, whose steps are planned from the cluster as it
//! is, this is the proof.

use std::cell::Cell;

use anyhow::Result;

use super::catch_up::decisions::Period;
use super::catch_up::transformer::period_of;
use super::context::{Run, StepContext};
use super::for_each_object::Failure;
use super::revalidate::loss::LossCheck;
use super::saved::originals::Originals;
use super::steps::read_saved_objects;
use super::writer::Writer;
use crate::cluster::WriteMode;
use crate::crd::Crd;
use crate::crd::wording::named;
use crate::json::Value;
use crate::plan::timeline::RulesInForce;
use crate::plan::{Action, CrdRole, Rewrite, Step};
use crate::rules::{Problem, RunKey};
use crate::simulate::{Server, Violation, exceeded_limit};
use crate::stored::annotations::with_own_move_record;
use crate::words::listed;

const ADVICE: &str = "They differ from the objects that the plan was made for. This run has changed nothing. Correct them and run the same command again, or plan again from this cluster.";
const ADVICE_AFTER_CURE: &str = "They can be read now, under a temporary CRD that prunes nothing, and planning could not see them. Correct them and run the same command again, or run `crdplan plan --to` the CRD's manifest, which offers rules for them.";
const ROLLBACK_ADVICE: &str = "They cannot go back to the old CRD as they are. This run has changed nothing. Correct them and run the same command again.";

/// What one step does to an object.
enum Effect<'a> {
    /// `reads_history` is whether the step learns from the earlier revisions which of two fields was written last.
    Transform {
        writer: Writer<'a>,
        rules: RulesInForce<'a>,
        keys: &'a [RunKey],
        reads_history: bool,
    },
    Migrate {
        writer: Writer<'a>,
    },
    ReplaceCrd {
        check: Box<LossCheck<'a>>,
        next: Server,
        role: CrdRole,
    },
}

/// `steps` are the indexes of the CRD's pending steps, in order. Returns how many bytes of values its `backup` step would
/// save, so that one list of the objects serves for both.
pub async fn rehearse(run: &Run<'_>, live: &Crd, steps: &[usize]) -> Result<u64> {
    // A backup that is missing or has changed stops a recovery here, before its first write.
    if steps.iter().any(|index| matches!(run.steps[*index].action, Action::Restore { .. })) {
        read_saved_objects(run).await?;
    }
    let effects = effects(run, live, steps);
    let (at_risk, bytes_to_save) = (run.at_risk(&live.name), Cell::new(0));
    let saves_values = (at_risk.is_converted || !at_risk.selection.is_empty())
        && steps.iter().any(|index| run.steps[*index].action == Action::Backup);
    if (effects.is_empty() && !saves_values) || live.served().next().is_none() {
        return Ok(0);
    }
    let cx = run.context(steps[0]);
    let (originals, advice) = match cx.timeline.undo {
        None if cx.timeline.makes_readable() => (None, ADVICE_AFTER_CURE),
        None => (None, ADVICE),
        Some(_) => (Some(Originals::at(&cx, live)), ROLLBACK_ADVICE),
    };
    let play = |mut object: Value| {
        if saves_values {
            bytes_to_save.update(|bytes| bytes + at_risk.bytes_of(&object));
        }
        let saved = originals.as_ref().map(|originals| originals.of(&object)).transpose()?.flatten();
        for (step, effect) in &effects {
            let next = effect.on(object, saved.as_ref()).map_err(|failure| match failure {
                Failure::Object(problem) => Failure::Object(format!("{problem}, at step {}", step.id)),
                fatal => fatal,
            })?;
            let Some(next) = next else { break };
            object = next;
        }
        Ok(false)
    };
    let pass = run.session.for_each_object("simulate", live, |object| std::future::ready(play(object))).await?;
    pass.problems.refuse(&format!("of {} would lose values or break", live.name), advice)?;
    Ok(bytes_to_save.get())
}

/// Ends where a conversion webhook first changes the objects, since only `check-conversion` can tell how.
fn effects<'a>(run: &'a Run<'a>, live: &Crd, steps: &[usize]) -> Vec<(&'a Step, Effect<'a>)> {
    let mut current = live.clone();
    let mut effects = Vec::new();
    let reads_history = period_of(&run.progress_of(&live.name)) != Period::Calm;
    for cx in steps.iter().map(|index| run.context(*index)) {
        let writer = || Writer::new(&cx, &current, WriteMode::DryRun);
        if let Some(mut next) = cx.timeline.written_by(cx.index) {
            let has_webhook = current.conversion.is_webhook() || next.conversion.is_webhook();
            if has_webhook && next.request_version().name != current.request_version().name {
                break;
            }
            next.stored_versions = current.stored_versions.clone();
            next.switch_storage(&next.storage().name.clone());
            // The install step applies the rules once more, to objects that were written in the old form meanwhile.
            if cx.step.action.installs_crd()
                && let Some(rules) = cx.timeline.rules_in_force(cx.index).filter(|rules| !rules.forward.is_empty())
            {
                effects
                    .push((cx.step, Effect::Transform { keys: cx.run.keys(), writer: writer(), rules, reads_history }));
            }
            effects.extend(replacement(&cx, &current, &next).map(|effect| (cx.step, effect)));
            current = next;
            continue;
        }
        match &cx.step.action {
            Action::Transform { .. } if let Some(rules) = cx.timeline.rules_in_force(cx.index) => {
                effects
                    .push((cx.step, Effect::Transform { keys: cx.run.keys(), writer: writer(), rules, reads_history }));
            }
            Action::Rewrite(Rewrite::Objects { .. }) => effects.push((cx.step, Effect::Migrate { writer: writer() })),
            Action::TrimStoredVersions { version } => current.stored_versions = Some(vec![version.clone()]),
            _ => {}
        }
    }
    effects
}

fn replacement<'a>(cx: &StepContext<'a>, current: &Crd, next: &Crd) -> Option<Effect<'a>> {
    if current.same_spec(next) {
        return None;
    }
    Some(Effect::ReplaceCrd {
        check: Box::new(LossCheck::new(cx, current, next)),
        next: Server::new(next.clone(), cx.session.kube_version),
        role: cx.crd_role()?,
    })
}

impl Effect<'_> {
    /// The object as the next step reads it. None if that depends on the object's earlier revisions.
    fn on(&self, object: Value, backup: Option<&Value>) -> Result<Option<Value>, Failure> {
        match self {
            Self::Transform { writer, rules, keys, reads_history } => {
                let migration = rules.migration(&writer.server, keys);
                let saved = || migration.record_of_backup(backup?);
                let new = match migration.predict(
                    &with_own_move_record(&object, &migration.moves, saved),
                    backup,
                    rules.goal,
                ) {
                    Ok(desired) => desired.object,
                    Err(error) if matches!(error.problem, Problem::BothEdited | Problem::ValueUnknown) => {
                        return Ok(None);
                    }
                    // An object that was created at the gate has no annotation to tell which field is the later one.
                    Err(error) if error.problem == Problem::Occupied && *reads_history => return Ok(None),
                    Err(error) => return Err(Failure::Object(error.to_string())),
                };
                if new == object {
                    return Ok(Some(object));
                }
                writer.check_nothing_is_pruned(&new, rules.applied())?;
                if let Some(limit) = exceeded_limit(&object, &new) {
                    return Err(Failure::Object(format!("would exceed {limit}")));
                }
                check_is_accepted(&writer.server.write(&object, &new, writer.version()).refusals)?;
                Ok(Some(new))
            }
            Self::Migrate { writer } => {
                writer.check_nothing_is_pruned(&object, &[])?;
                check_is_accepted(&writer.server.validate_noop_update(&object, writer.version()).blocking)?;
                Ok(Some(object))
            }
            Self::ReplaceCrd { check, next, role } => {
                let harm = check.examine(object.clone());
                if !harm.lost.is_empty() && *role != CrdRole::Restored {
                    return Err(Failure::Object(format!("would lose {}", listed(harm.lost))));
                }
                if *role != CrdRole::Intermediate
                    && let Some(breakage) = harm.breakage
                {
                    return Err(Failure::Object(breakage));
                }
                let version = next.crd.request_version();
                let mut view = next.read(&object, &version.name, version).object.into_owned();
                view["apiVersion"] = next.crd.api_version(&version.name).into();
                Ok(Some(view))
            }
        }
    }
}

fn check_is_accepted(refusals: &[Violation]) -> Result<(), Failure> {
    match refusals.first() {
        Some(refusal) => {
            Err(Failure::Object(format!("would be refused at {}: {}", named(&refusal.path), refusal.rule)))
        }
        None => Ok(()),
    }
}
