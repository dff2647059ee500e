//! The `copy` step: copies objects into the CRD that replaces theirs, and points their dependents at the copies.
//!
//! A plan has this step twice. The first pass comes before the operator upgrade, and the second catches up with
//! originals that were created or edited meanwhile.

mod object;

use std::cell::RefCell;

use anyhow::{Context, Result};

use self::object::{CopyWriter, FirstPass, accepts_loss};
use crate::apply::context::{Outcome, StepContext};
use crate::apply::dependents::ReferenceChange;
use crate::apply::for_each_object::{Failure, Problems};
use crate::check::dependents_stranded;
use crate::cluster::{Resource, WriteMode};
use crate::crd::object::{group_version, is_being_deleted, kind, namespace};
use crate::crd::{Crd, ObjectName};
use crate::json::Value;
use crate::plan::{Action, UndoAction};
use crate::rules::copy::{Copier, is_copied, origin_of, was_edited};
use crate::rules::{Transform, Verb};
use crate::simulate::cel::Expression;
use crate::stored::annotations::upgrade_copy;
use crate::words::counted;

pub struct CopyRule<'a> {
    pub source: Crd,
    /// The name of the CRD that gets the copies.
    pub destination: &'a str,
    pub namespace: Option<&'a str>,
    pub when: Option<&'a Expression>,
    pub rules: &'a [Verb],
}

/// Which of an original and its copy a dependent should name as its owner.
#[derive(Clone, Copy)]
enum Owner {
    Original,
    Copy,
}

impl CopyRule<'_> {
    pub async fn copy(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let destination = self.read_destination(cx).await?;
        let copier = self.copier(&destination);
        let first_step = cx.earlier_steps().find(|step| matches!(step.action, Action::Copy { .. }));
        let first_record = first_step.and_then(|step| cx.run.record_of(step));
        let writer = &CopyWriter::new(cx, &self.source, copier);
        let mut backup = cx.run.upgrade.backups.of(&self.source.name).map(|backup| backup.objects()).transpose()?;
        let copy = |original: Value| {
            let saved = backup.as_mut().map(|backup| backup.seek(&original)).transpose();
            let first_record = first_record.as_ref();
            async move {
                let is_in_backup = saved?.flatten().is_some();
                let first_pass =
                    first_record.and_then(|record| Some(FirstPass { revision: record.revision?, is_in_backup }));
                writer.copy(&original, first_pass).await
            }
        };
        let pass = cx.session.for_each_object("copy", &self.source, copy).await?;
        pass.problems
            .refuse("could not be copied", "The others were. Correct these, then run the same command again.")?;
        if first_record.is_some() {
            let orphans = self.copies_without_original(cx, &copier).await?;
            orphans.warn(cx.session, &format!("in {} may have to be deleted too", destination.name));
        }
        let repointed = self.repoint_dependents(cx, &copier, Owner::Copy).await?;
        let detail = format!(
            "{} of {} copied, {} pointed at the copies",
            pass.written,
            counted(pass.seen, "object"),
            counted(repointed, "dependent")
        );
        Ok(Outcome { revision: pass.revision(), ..Outcome::done(detail) })
    }

    /// The copies stay, since crdplan deletes nothing.
    pub async fn undo(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let destination = self.read_destination(cx).await?;
        let copier = self.copier(&destination);
        let check = async |mut copy: Value| {
            upgrade_copy(&mut copy);
            if copier.original_of(&copy).is_some() && was_edited(&copy) {
                return Err(Failure::Object("edited since it was copied".into()));
            }
            Ok(false)
        };
        let edited = cx.session.for_each_object("copies", &destination, &check).await?.problems;
        let headline = format!("in {} have edits that their originals do not get", destination.name);
        let advice = "Make these edits to the originals too, then run the same command with --missing-values accept.";
        if !accepts_loss(cx.session) {
            edited.refuse(&headline, advice)?;
        }
        edited.warn(cx.session, &headline);
        let repointed = self.repoint_dependents(cx, &copier, Owner::Original).await?;
        Ok(Outcome::done(format!(
            "{} pointed back at the originals; the copies stay in {}",
            counted(repointed, "dependent"),
            destination.name
        )))
    }

    async fn read_destination(&self, cx: &StepContext<'_>) -> Result<Crd> {
        let live = cx.session.cluster.crd(self.destination).await?;
        Ok(live.with_context(|| format!("{} is not installed", self.destination))?.crd)
    }

    fn copier<'a>(&'a self, destination: &'a Crd) -> Copier<'a> {
        let transform = Transform { rules: self.rules, schema: &self.source.request_version().schema };
        Copier { source: &self.source.name, destination, namespace: self.namespace, when: self.when, transform }
    }

    async fn copies_without_original(&self, cx: &StepContext<'_>, copier: &Copier<'_>) -> Result<Problems> {
        let originals = &Resource::of(&self.source, &self.source.request_version().name);
        let check = |copy: Value| async move {
            let Some(name) = copier.original_of(&copy) else { return Ok(false) };
            let problem =
                match cx.session.cluster.get_object(originals, &name).await?.filter(|it| !is_being_deleted(it)) {
                    Some(original) if is_copied(self.when, &original) == Ok(true) => return Ok(false),
                    Some(_) => "its original no longer meets the rule's condition",
                    None => "its original has been deleted",
                };
            Err(Failure::Object(problem.into()))
        };
        Ok(cx.session.for_each_object("copies", copier.destination, check).await?.problems)
    }

    /// Objects of the CRDs that are being left keep their own references. Returns how many dependents were written.
    async fn repoint_dependents(&self, cx: &StepContext<'_>, copier: &Copier<'_>, wanted: Owner) -> Result<u64> {
        let left = match wanted {
            Owner::Copy => &self.source,
            Owner::Original => copier.destination,
        };
        let exempt: Vec<_> = (cx.run.steps.iter())
            .filter_map(|step| match &step.action {
                Action::Copy { .. } => step.crd.as_deref(),
                Action::Undo(UndoAction::Copy { to, .. }) => Some(to.as_str()),
                _ => None,
            })
            .collect();
        let names_left_kind =
            |reference: &Value| kind(reference) == left.kind && group_version(reference).0 == left.group;
        let read = async |crd: &Crd, name: &ObjectName| {
            cx.session.cluster.get_object(&Resource::of(crd, &crd.request_version().name), name).await
        };
        let stranded = RefCell::new(Problems::default());
        let repoint = async |dependent: &Value, reference: &Value| {
            let mut reference = reference.clone();
            let mut name =
                ObjectName { namespace: None, name: reference["name"].as_str().unwrap_or_default().to_owned() };
            if self.source.is_namespaced() {
                name.namespace = namespace(dependent).map(str::to_owned);
            }
            let original = read(&self.source, &name).await?;
            let copy = read(copier.destination, &copier.name_of_copy(&name)).await?;
            let (Some(original), Some(copy)) = (original, copy) else { return Ok(reference) };
            let is_its_copy = origin_of(&copy) == Some(&copier.origin(&name));
            let (old, new) = match wanted {
                Owner::Copy => (original, copy),
                Owner::Original => (copy, original),
            };
            // The garbage collector would delete a dependent whose owner is in another namespace.
            let may_own = namespace(&new).is_none() || namespace(&new) == namespace(dependent);
            if is_its_copy && !may_own {
                stranded.borrow_mut().add(&ObjectName::of(dependent), kind(dependent));
            }
            if is_its_copy && may_own && reference["uid"] == old["metadata"]["uid"] {
                reference["apiVersion"] = new["apiVersion"].clone();
                reference["kind"] = new["kind"].clone();
                reference["uid"] = new["metadata"]["uid"].clone();
            }
            Ok(reference)
        };
        let change = ReferenceChange {
            cx,
            mode: WriteMode::Persist,
            selects: &names_left_kind,
            exempt: &exempt,
            must_reach_every_api: true,
        };
        let written = change.apply(repoint).await?;
        let headline =
            format!("would be deleted with {}, since no object in another namespace can own them", left.name);
        // After a rollback nobody is told to delete the new CRD.
        let is_decided = matches!(wanted, Owner::Original)
            || cx.timeline.accepted(&dependents_stranded::CHECK).next().is_some()
            || accepts_loss(cx.session);
        let stranded = stranded.take();
        if !is_decided {
            let advice = "Remove their ownerReferences and run the same command again, or add --missing-values accept.";
            stranded.refuse(&headline, advice)?;
        }
        stranded.warn(cx.session, &headline);
        Ok(written)
    }
}
