//! The `verify` step: every object against its backup and what the plan should have made of it.

use anyhow::Result;

use crate::apply::compare::{Shortfall, shortfalls};
use crate::apply::for_each_object::Problems;
use crate::apply::managed_fields;
use crate::apply::run::Run;
use crate::cluster::{Cursor, Resource};
use crate::crd::{Crd, ObjectName, Version, diff};
use crate::json::{Text, Value};
use crate::plan::rules::{Transform, Verb};
use crate::plan::{Action, Stage};
use crate::words::{counted, listed};

/// What the plan makes of an object.
struct Prediction {
    object: Value,
    /// The generation that it has if nobody else has changed it. Unknown in a rollback.
    generation: Option<i64>,
}

impl Run<'_> {
    pub async fn verify(&self, crd: &Crd) -> Result<String> {
        let session = self.session;
        if crd.served().next().is_none() {
            return Ok("nothing was compared: the CRD serves no version".into());
        }
        let Some(backup) = self.backups.get(&crd.name) else {
            let tally = session
                .each_object("verify", session.cluster.objects(crd, &crd.request_version().name)?, |_| async {
                    Ok(false)
                })
                .await?;
            return Ok(format!(
                "{} can be read, but nothing was compared: the backup is not on this machine",
                counted(tally.seen, "object")
            ));
        };
        let saved_as = &backup.note.version;
        let was_converted = self.plan.steps.iter().any(|step| {
            step.concerns(&crd.name)
                && matches!(&step.action, Action::CheckConversion { version } if version != saved_as)
        });
        let comparable = match crd.conversion.is_webhook() {
            true => crd.version(saved_as).filter(|version| version.served),
            false => Some(crd.request_version()).filter(|main| !was_converted || main.name == *saved_as),
        };
        let mut live =
            Cursor::new(&session.cluster, Resource::of(crd, &comparable.unwrap_or(crd.request_version()).name));
        let (mut objects, meter, old) =
            (backup.objects()?, session.console.meter("verify"), self.plan.installed(&crd.name));
        let old = old.as_ref().unwrap_or(crd);
        meter.expect(backup.note.objects);
        let (mut losses, mut edited, mut deleted) = (Problems::default(), Problems::default(), 0);
        while let Some(saved) = objects.next()? {
            session.stop.check()?;
            meter.advance(1);
            let Some(current) =
                live.seek(&saved).await?.filter(|current| current["metadata"]["uid"] == saved["metadata"]["uid"])
            else {
                deleted += 1;
                continue;
            };
            let Some(version) = comparable else { continue };
            let prediction = self.predict(&crd.name, old.version(saved_as).unwrap_or(old.request_version()), &saved);
            let mut differences = shortfalls(&prediction.object, &current);
            differences.retain(|found| !self.is_allowed_loss(found));
            let lost: Vec<_> = differences
                .iter()
                .filter(|found| is_a_loss(found, &prediction, &current, version))
                .map(|found| &found.path)
                .collect();
            if !lost.is_empty() {
                losses.add(&ObjectName::of(&saved), &listed(lost));
            } else if !differences.is_empty() {
                edited.add(&ObjectName::of(&saved), &listed(differences.iter().map(|found| &found.path)));
            }
        }
        losses.refuse(
            "lost values that no other writer changed",
            &format!("The backup in {} has them. Restore them, or roll back.", backup.note.folder.display()),
        )?;
        // Generations cannot tell who wrote what in a rollback.
        if self.undo.is_some() && edited.count > 0 {
            session.console.say(&edited.list("not as in the backup, which is right only if others edited them"));
        }
        let rest = backup.note.objects - edited.count - deleted;
        let mut detail = match comparable {
            Some(_) => format!("{} as predicted", counted(rest, "object")),
            None => format!(
                "{} still there; their content was not compared, as a webhook converted it and {saved_as} is gone",
                counted(rest, "object")
            ),
        };
        for (count, fate) in
            [(edited.count, "edited"), (deleted, "deleted")].into_iter().filter(|(count, _)| *count > 0)
        {
            detail += &format!(", {count} {fate} by others");
        }
        Ok(detail)
    }

    fn is_allowed_loss(&self, found: &Shortfall) -> bool {
        self.session.options.allowed_conversion_losses.iter().any(|allowed| allowed.contains(&found.path))
    }

    fn predict(&self, crd: &str, version: &Version, saved: &Value) -> Prediction {
        let mut prediction = Prediction {
            object: saved.clone(),
            generation: saved["metadata"]["generation"].as_i64().filter(|_| self.undo.is_none()),
        };
        let transforms =
            self.plan.steps.iter().filter(|step| step.concerns(crd) && self.undo.is_none()).filter_map(|step| {
                match &step.action {
                    Action::Transform { stage, rules, .. } => Some((*stage, rules.as_slice())),
                    _ => None::<(Stage, &[Verb])>,
                }
            });
        for (stage, rules) in transforms {
            let (transform, mut next) = (Transform { rules, schema: &version.schema }, prediction.object.clone());
            // An object that the rules cannot handle got through only because someone corrected it.
            if transform.contract(&mut next).is_err() {
                return Prediction { generation: None, ..prediction };
            }
            if stage == Stage::Expand {
                transform.expand(&prediction.object, &mut next);
            }
            let counts = |key: &&Text| *key != "metadata" && (*key != "status" || !version.has_status_subresource());
            let keys =
                [&next, &prediction.object].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            let is_changed = keys.filter(counts).any(|key| next[key] != prediction.object[key]);
            prediction = Prediction {
                object: next,
                generation: prediction.generation.map(|generation| generation + i64::from(is_changed)),
            };
        }
        prediction
    }
}

/// A deliberate change raises the generation, except in metadata and status. A value that the schema prunes was
/// taken by the schema, unless some manager has given it up.
fn is_a_loss(found: &Shortfall, prediction: &Prediction, current: &Value, version: &Version) -> bool {
    let is_counted =
        !(found.path.begins_with("metadata") || found.path.begins_with("status") && version.has_status_subresource());
    let nobody_wrote = is_counted
        && prediction
            .generation
            .zip(current["metadata"]["generation"].as_i64())
            .is_some_and(|(expected, actual)| actual <= expected);
    let owned = |object: &Value| {
        managed_fields::entries(object)
            .iter()
            .map(|entry| entry["fieldsV1"].to_string())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let is_pruned =
        found.is_missing && version.has_schema && diff::first_undeclared(&version.schema, &found.path).is_some();
    nobody_wrote || is_pruned && owned(&prediction.object).is_subset(&owned(current))
}
