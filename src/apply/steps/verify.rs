//! The `verify` step: puts back values that have gone since the earlier steps, applies the rules a last time, removes
//! the move records, and compares every object with what the plan should have made of its backup.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::put_back::{restore_converted, restore_dropped_by_server};
use crate::apply::backup::Backup;
use crate::apply::catch_up::erased_values::Occasion;
use crate::apply::catch_up::erased_values::restore_erased_values;
use crate::apply::catch_up::moved_values::TransformPass;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::saved::hidden_values;
use crate::apply::saved::originals::Originals;
use crate::cluster::{Cursor, FIELD_MANAGER, LiveCrd, Resource};
use crate::crd::object::managed_fields;
use crate::crd::object::shortfall::{Shortfall, shortfalls};
use crate::crd::{ObjectName, Version, diff};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::Action;
use crate::plan::timeline::RulesInForce;
use crate::rules::Transform;
use crate::rules::moves::{Goal, MissingValues};
use crate::simulate::Server;
use crate::simulate::round_trip::deviations;
use crate::words::{counted, listed};

pub struct Verify {
    pub live: LiveCrd,
}

/// What the plan makes of an object.
struct Prediction {
    object: Value,
    /// The object's generation if no other client has changed it. None where that cannot be known.
    generation: Option<i64>,
    /// How many of those generations are for a write that only removes fields. Where a typed client or an installer's
    /// CRD has removed them first, the run's write does not count, and a client's edit can take its place.
    removals: i64,
}

#[derive(Default)]
struct Differences {
    lost: Problems,
    edited: Problems,
    deleted: u64,
}

impl Verify {
    pub async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let crd = &self.live.crd;
        let is_accepted = cx.session.options.missing_values == MissingValues::Accept;
        let backup = cx.run.upgrade.backups.of(&crd.name);
        let note = cx.run.upgrade.journal.entries().backups.get(&crd.name).cloned().filter(|note| note.objects > 0);
        if crd.served().next().is_none() {
            ensure!(
                is_accepted || note.is_none(),
                "nothing can be compared: {} serves no version. If that is meant, go on with --missing-values accept",
                crd.name
            );
            return Ok(Outcome::done("the CRD serves no version"));
        }
        if let Some(note) = note.filter(|_| backup.is_none() && !cx.run.progress_of(&crd.name).has_saved_originals) {
            ensure!(
                is_accepted || cx.is_undoing(),
                "nothing can be compared: the cluster holds no saved values of {}, and the backup is not on this machine. It was taken by {}, in {}; copy it here and give its parent as --backup-dir, or go on unchecked with --missing-values accept",
                crd.name,
                note.taken_by,
                note.folder.display()
            );
        }
        if let Some(folder) = cx.run.progress_of(&crd.name).lost_values_are_in.filter(|_| backup.is_none()) {
            ensure!(
                is_accepted || cx.is_undoing(),
                "an earlier run found that objects lack values which the backup in {} has, and the backup is not on this machine. Copy it here and give its parent as --backup-dir, or go on unchecked with --missing-values accept",
                folder.display()
            );
        }
        restore_erased_values(cx, &self.live, Occasion::of_step(cx)).await?;
        // Until the server had reloaded the last CRD, clients could still write values in their old form.
        let rules = cx.timeline.rules_in_force(cx.index);
        if let Some(rules) = rules.filter(|rules| !rules.forward.is_empty()) {
            TransformPass::new(&self.live, RulesInForce { goal: Goal::Finished, ..rules }).run(cx).await?;
        }
        restore_dropped_by_server(cx, crd).await?;
        if cx.is_undoing() && cx.run.at_risk(&crd.name).is_converted {
            restore_converted(cx, crd).await?;
        }
        let Some(backup) = backup else { return self.compare_with_saved_values(cx).await };
        let saved_as = &backup.note.version;
        let comparable = self.comparable_version(cx, saved_as);
        let Differences { lost, edited, deleted } = self.compare_all(cx, &backup, comparable).await?;
        let lost_values_are_in = (lost.count > 0).then(|| backup.note.folder.clone());
        cx.run.edit_progress(&crd.name, |progress| progress.lost_values_are_in = lost_values_are_in);
        lost.refuse(
            "lost values that no other writer changed",
            &format!("The backup in {} has them. Restore them, or roll back.", backup.note.folder.display()),
        )?;
        // After a rollback, generations cannot tell who wrote what.
        if cx.is_undoing() && edited.count > 0 {
            cx.session.say(&edited.list("not as in the backup, since clients edited them or a webhook added to them"));
        }
        let unchanged = counted(backup.note.objects - edited.count - deleted, "object");
        let mut detail = match comparable {
            Some(_) => format!("{unchanged} as predicted"),
            None => format!(
                "{unchanged} still there; check-conversion compared their content, which the backup has in {saved_as}"
            ),
        };
        for (count, fate) in [
            (edited.count, if cx.is_undoing() { "changed" } else { "edited by others" }),
            (deleted, "deleted by others"),
        ] {
            if count > 0 {
                detail += &format!(", {count} {fate}");
            }
        }
        Ok(Outcome::done(detail))
    }

    /// No rule and no CRD of the run touches any other value, and the answer to each write was compared with what was sent.
    async fn compare_with_saved_values(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let (crd, version) = (&self.live.crd, self.live.crd.request_version());
        let originals = Originals::at(cx, crd);
        let old = cx.timeline.installed().unwrap_or_else(|| crd.clone());
        let old_version = old.version(&version.name).unwrap_or(old.request_version());
        let (loss, edited) = (LossPolicy::for_objects_of(&old_version.schema), Cell::new(0));
        let compare = async |current: Value| {
            let Some(original) = originals.of(&current)? else { return Ok(false) };
            // It may have been saved at any step, so its generation predicts nothing.
            let prediction = Prediction { generation: None, ..self.predict(cx, old_version, original) };
            let mut differences = shortfalls(&prediction.object, &current);
            differences.retain(|found| !(found.is_missing && loss.is_unset_default(&found.path, &prediction.object)));
            edited.update(|count| count + u64::from(!differences.is_empty()));
            differences.retain(|found| is_a_loss(found, &prediction, &current, version));
            if differences.is_empty() {
                return Ok(false);
            }
            Err(Failure::Object(listed(differences.iter().map(|found| &found.path))))
        };
        let pass = cx.session.for_each_object("verify", crd, &compare).await?;
        let advice = "`crdplan saved` prints them. Restore them, or roll back.";
        pass.problems.refuse("lost values that no other writer changed", advice)?;
        Ok(Outcome::done(format!(
            "{} checked against the saved values, {} edited by others; the backup folder is not on this machine",
            counted(pass.seen, "object"),
            edited.get()
        )))
    }

    /// The version that shows the objects in the form that the backup has. None if a webhook has converted them.
    fn comparable_version(&self, cx: &StepContext<'_>, saved_as: &str) -> Option<&Version> {
        if self.live.crd.conversion.is_webhook() {
            return self.live.crd.version(saved_as).filter(|version| version.served);
        }
        let was_converted = cx
            .earlier_steps()
            .any(|step| matches!(&step.action, Action::CheckConversion { version } if version != saved_as));
        let version = self.live.crd.request_version();
        if was_converted && version.name != saved_as { None } else { Some(version) }
    }

    async fn compare_all(
        &self,
        cx: &StepContext<'_>,
        backup: &Backup,
        comparable: Option<&Version>,
    ) -> Result<Differences> {
        let session = cx.session;
        let _turn = session.turn_for_pass().await;
        let through = comparable.unwrap_or(self.live.crd.request_version());
        let mut live = Cursor::new(&session.cluster, Resource::of(&self.live.crd, &through.name));
        let old = cx.timeline.installed().unwrap_or_else(|| self.live.crd.clone());
        let saved_version = old.version(&backup.note.version).unwrap_or(old.request_version());
        let meter = session.observer.meter("verify");
        meter.expect(backup.note.objects);
        // A rollback has put those back.
        let allowed = if cx.is_undoing() { Vec::new() } else { cx.allowed_conversion_losses() };
        let loss = LossPolicy::for_objects_of(&saved_version.schema);
        let mut comparison = Differences::default();
        let mut objects = backup.objects()?;
        let installed = Server::new(old.clone(), session.kube_version);
        while let Some(mut saved) = objects.next()? {
            hidden_values::remove_from_backup(cx.run, &installed, &mut saved)?;
            session.stop.check()?;
            meter.advance(1);
            let current = live.seek(&saved).await?;
            let Some(current) = current.filter(|current| current["metadata"]["uid"] == saved["metadata"]["uid"]) else {
                comparison.deleted += 1;
                continue;
            };
            let Some(version) = comparable else { continue };
            let name = ObjectName::of(&saved);
            let added = if cx.is_undoing() && cx.run.at_risk(&old.name).is_converted {
                shortfalls(&current, &saved)
            } else {
                Vec::new()
            };
            let prediction = self.predict(cx, saved_version, saved);
            let mut differences = shortfalls(&prediction.object, &current);
            differences.retain(|found| !allowed.iter().any(|allowed| allowed.contains(&found.path)));
            if self.live.crd.conversion.is_webhook() && !cx.is_undoing() {
                let mut respelled = deviations(&version.schema, &prediction.object, &current);
                respelled.retain(|(_, deviation)| !deviation.is_loss());
                differences.retain(|found| respelled.iter().all(|(path, _)| *path != found.path));
            }
            // The plan keeps no default that nobody set.
            differences.retain(|found| !(found.is_missing && loss.is_unset_default(&found.path, &prediction.object)));
            let lost: Vec<_> =
                differences.iter().filter(|found| is_a_loss(found, &prediction, &current, version)).collect();
            if !lost.is_empty() {
                comparison.lost.add(&name, &listed(lost.iter().map(|found| &found.path)));
            } else if !differences.is_empty() || !added.is_empty() {
                comparison.edited.add(
                    &name,
                    &listed(differences.iter().chain(&added).map(|found| &found.path).collect::<BTreeSet<_>>()),
                );
            }
        }
        Ok(comparison)
    }

    fn predict(&self, cx: &StepContext<'_>, version: &Version, saved: Value) -> Prediction {
        if cx.is_undoing() {
            return Prediction { object: saved, generation: None, removals: 0 };
        }
        let mut prediction =
            Prediction { generation: saved["metadata"]["generation"].as_i64(), object: saved, removals: 0 };
        for step in cx.earlier_steps() {
            let Action::Transform { stage, rules, .. } = &step.action else { continue };
            let transform = Transform { rules, schema: &version.schema };
            // An object that the rules cannot handle got through only because someone corrected it.
            let Ok(next) = transform.at_stage(&prediction.object, *stage) else {
                return Prediction { generation: None, ..prediction };
            };
            if raises_generation(&prediction.object, &next, version) {
                prediction.generation = prediction.generation.map(|generation| generation + 1);
                prediction.removals +=
                    i64::from(shortfalls(&next, &prediction.object).iter().all(|it| it.path.begins_with("metadata")));
            }
            prediction.object = next;
        }
        prediction
    }
}

/// Whether a change under this top-level key raises `metadata.generation`.
fn counts_for_generation(key: &str, version: &Version) -> bool {
    let is_status_subresource = key == "status" && version.has_status_subresource();
    key != "metadata" && !is_status_subresource
}

fn raises_generation(before: &Value, after: &Value, version: &Version) -> bool {
    let mut keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.any(|key| counts_for_generation(key, version) && before[key] != after[key])
}

/// The server renews the time of a field manager's entry when it sets a field, but not when it only removes one.
fn has_later_field_manager(current: &Value, earlier: &Value) -> bool {
    let was_there = |entry: &Value| {
        managed_fields::entries(earlier)
            .iter()
            .any(|it| it["manager"] == entry["manager"] && it["time"] == entry["time"])
    };
    let mut entries = managed_fields::entries(current).iter();
    entries.any(|entry| entry["manager"] != FIELD_MANAGER && entry["subresource"] != "status" && !was_there(entry))
}

/// Tells a value that was lost from one that another client changed or removed on purpose.
fn is_a_loss(found: &Shortfall, prediction: &Prediction, current: &Value, version: &Version) -> bool {
    let edit_would_raise_generation =
        ["metadata", "status"].iter().all(|key| !found.path.begins_with(key) || counts_for_generation(key, version));
    let is_unedited = match (prediction.generation, current["metadata"]["generation"].as_i64()) {
        (Some(predicted), Some(actual)) if actual <= predicted - prediction.removals => true,
        (Some(predicted), Some(actual)) if actual <= predicted => {
            let was_removed = found.is_missing && managed_fields::is_unmanaged(current, &version.schema, &found.path);
            !was_removed && !has_later_field_manager(current, &prediction.object)
        }
        _ => false,
    };
    if edit_would_raise_generation && is_unedited {
        return true;
    }
    // A client that removes a field also removes it from its field manager's entry. Pruning does not.
    let is_pruned =
        found.is_missing && version.has_schema && diff::first_undeclared(&version.schema, &found.path).is_some();
    let field_sets = |object: &Value| -> BTreeSet<_> {
        managed_fields::entries(object).iter().map(managed_fields::field_set).collect()
    };
    is_pruned && field_sets(&prediction.object).is_subset(&field_sets(current))
}
