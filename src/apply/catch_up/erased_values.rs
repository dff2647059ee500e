//! The pass that puts back values which no rule concerns, after a typed client or a narrower CRD has erased them.

use std::cell::RefCell;

use anyhow::Result;

use super::history::{Revisions, earlier_revisions};

use crate::apply::context::StepContext;
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, Revision, Tried, WriteMode, revision_of};
use crate::crd::{Crd, FieldPath, ObjectName};
use crate::installer::helm::HelmRelease;
use crate::json::Value;
use crate::rules::ErasableFields;
use crate::rules::moves::MissingValues;
use crate::words::listed;

/// For which objects a pass reads the revisions since the previous pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// Every object that has changed, since a value can have come and gone in between.
    EveryChange,
    /// Only an object that is seen to lack a value.
    WhereMissing,
}

impl Lookup {
    /// Until the gate, the operator that runs knows the fields that the plan preserves, and drops none of them.
    pub fn for_preserved_fields(cx: &StepContext<'_>) -> Self {
        let is_past_a_gate = cx.run.steps[..cx.index].iter().any(|step| step.action.is_gate());
        if is_past_a_gate { Self::EveryChange } else { Self::WhereMissing }
    }
}

/// Puts back the fields that the plan preserves although the new release does not declare them. The new operator
/// does not know them, so if it is a typed client, each of its updates drops them.
pub async fn restore_preserved_fields(cx: &StepContext<'_>, live: &LiveCrd, lookup: Lookup) -> Result<()> {
    let upgrade = cx.run.upgrade.timeline.crd(&live.crd.name);
    if !upgrade.has_additions() {
        return Ok(());
    }
    restore_fields_absent_from(cx, live, upgrade.as_released().as_slice(), lookup).await
}

/// Puts back the fields that any of the `narrower` CRDs does not declare.
pub async fn restore_fields_absent_from(
    cx: &StepContext<'_>,
    live: &LiveCrd,
    narrower: &[Crd],
    lookup: Lookup,
) -> Result<()> {
    let crd = &live.crd;
    let timeline = cx.run.timeline.crd(&crd.name);
    let rules = timeline.all_rules();
    let version = crd.request_version();
    // With a conversion webhook, only a version of the same name describes the objects as they are read now.
    let schemas = narrower.iter().filter_map(|other| match other.version(&version.name) {
        None if !crd.conversion.is_webhook() => Some(&*other.request_version().schema),
        same => same.map(|same| &*same.schema),
    });
    let fields = ErasableFields { schema: &version.schema, narrower: schemas.collect(), rules: &rules };
    if fields.is_empty() || !version.served || cx.session.options.missing_values == MissingValues::Accept {
        return Ok(());
    }
    let restorer = &ErasedValuesPass {
        writer: Writer::new(cx.session, crd, WriteMode::Persist),
        fields,
        lookup,
        since: cx.run.progress_of(&crd.name).values_seen_to,
        always_uses_backup: timeline.undo.is_some(),
        upgraded_release: cx
            .run
            .upgrade
            .plan
            .helm
            .as_ref()
            .map(|helm| &helm.release)
            .filter(|_| timeline.undo.is_none()),
        restored: RefCell::default(),
    };
    let mut backup = cx.run.upgrade.backups.comparable_objects(crd)?;
    let restore = |object: Value| {
        let saved = backup.as_mut().map(|backup| backup.seek(&object)).transpose();
        async move { restorer.update(object, saved?.flatten().as_ref()).await }
    };
    let pass = cx
        .session
        .while_crd_has(&crd.name, live.generation(), cx.session.for_each_object("restore", crd, restore))
        .await?;
    let restored = restorer.restored.take();
    if restored.count > 0 {
        let headline = "had lost fields that one of the two releases does not declare, which were put back";
        cx.session.say(&format!("  {}", restored.list(headline)));
    }
    pass.problems.refuse(
        "lost values that could not be put back",
        "Correct these or what refuses them and run the same command again, or add --missing-values accept.",
    )?;
    if lookup == Lookup::EveryChange {
        cx.run.edit_progress(&crd.name, |progress| progress.values_seen_to = pass.revision());
    }
    Ok(())
}

struct ErasedValuesPass<'a> {
    writer: Writer<'a>,
    fields: ErasableFields<'a>,
    lookup: Lookup,
    /// Up to this revision, nothing is missing.
    since: Option<Revision>,
    /// A rollback also brings back what the new operator erased long ago.
    always_uses_backup: bool,
    /// The Helm release that this run upgrades.
    upgraded_release: Option<&'a HelmRelease>,
    restored: RefCell<Problems>,
}

impl ErasedValuesPass<'_> {
    async fn update(&self, object: Value, backup: Option<&Value>) -> Result<bool, Failure> {
        let history = RefCell::new(Revisions { earlier: Vec::new(), is_complete: true });
        let attempt = async |object: &Value| {
            let backup = backup.filter(|saved| saved["metadata"]["uid"] == object["metadata"]["uid"]);
            let mut whole = object.clone();
            let paths = self.restore(&mut whole, backup, &history).await?;
            if paths.is_empty() {
                return Ok(Tried::Done(false));
            }
            let tried = self.writer.replace(object, &whole, &[]).await?;
            Ok(tried.map(|_| {
                self.restored.borrow_mut().add(&ObjectName::of(object), &listed(paths));
                true
            }))
        };
        Ok(self.writer.objects.until_written(object, attempt).await? == Some(true))
    }

    /// A value that only the chart had set is not put back: `helm upgrade` removed it because the new chart lacks it.
    fn restore_from(&self, earlier: &Value, object: &mut Value) -> Vec<FieldPath> {
        let mut restored = Vec::new();
        for path in self.fields.restore(earlier, object) {
            if self.upgraded_release.is_some_and(|release| release.alone_manages(earlier, &path)) {
                path.remove(object);
            } else {
                restored.push(path);
            }
        }
        restored
    }

    /// Takes each value from the newest revision that has it, and from the backup if none does. `history` keeps the
    /// revisions across conflicts, so that a retry reads only the newer ones.
    async fn restore(
        &self,
        object: &mut Value,
        backup: Option<&Value>,
        history: &RefCell<Revisions>,
    ) -> Result<Vec<FieldPath>, Failure> {
        // Without a lookup of every change, the search ends at the first revision that has all that the backup has.
        let is_far_enough = |revision: &Value| {
            self.lookup == Lookup::WhereMissing
                && backup.is_none_or(|backup| self.restore_from(backup, &mut revision.clone()).is_empty())
        };
        if is_far_enough(object) {
            return Ok(Vec::new());
        }
        let objects = &self.writer.objects;
        let since = history.borrow().earlier.first().and_then(revision_of).or(self.since).unwrap_or_default();
        let newer = earlier_revisions(objects.cluster, &objects.resource, object, since, is_far_enough).await?;
        let mut history = history.borrow_mut();
        history.earlier.splice(0..0, [object.clone()].into_iter().chain(newer.earlier));
        history.earlier.retain(|earlier| earlier["metadata"]["uid"] == object["metadata"]["uid"]);
        history.is_complete &= newer.is_complete;
        let mut paths = Vec::new();
        for earlier in &history.earlier {
            paths.extend(self.restore_from(earlier, object));
        }
        if let Some(backup) = backup
            && (self.always_uses_backup || !history.is_complete)
        {
            paths.extend(self.restore_from(backup, object));
        }
        Ok(paths)
    }
}
