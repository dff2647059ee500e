//! The one way in which a run writes an object. Before a value of a custom resource is erased or changed, it is saved.
//!
//! Every write names the resourceVersion that it was computed from, so it cannot overwrite another client's write, and
//! cannot bring a deleted object back. `clippy.toml` keeps other code from the client's methods that write objects.

use anyhow::Result;

use super::context::{Run, StepContext};
use super::field_managers;
use super::for_each_object::Failure;
use super::saved::{conversion, hidden_values};
use crate::cluster::{
    self, Cluster, FIELD_MANAGER, MAX_CONFLICTS, Resource, Tried, WriteMode, retry_on_conflict, revision_of,
};
use crate::crd::object::shortfall::shortfalls;
use crate::crd::object::{self, managed_fields};
use crate::crd::selection::Selection;
use crate::crd::{Crd, FieldPath, ObjectName, Version};
use crate::json::{Value, json};
use crate::plan::at_risk::identified;
use crate::rules::Verb;
use crate::rules::moves::MoveRecord;
use crate::stored::saved_values::Reason;

enum Write<'a> {
    /// As this field manager.
    Create(&'a str),
    Replace,
    /// As this field manager.
    ReplaceStatus(&'a str),
    /// Of these fields of `metadata`.
    Patch(Value),
}

/// The objects of one resource, custom or built-in.
pub struct ObjectClient<'a> {
    pub cluster: &'a Cluster,
    pub resource: Resource,
    pub mode: WriteMode,
    /// None for a built-in kind. Those have no hidden values and no conversion webhook, and a run changes only their
    /// `ownerReferences` or their replicas.
    custom: Option<CustomResource<'a>>,
}

struct CustomResource<'a> {
    run: &'a Run<'a>,
    crd: Crd,
    /// Which of the CRD's originals may have a value already.
    release: usize,
}

impl<'a> ObjectClient<'a> {
    pub fn custom(cx: &StepContext<'a>, crd: &Crd, version: &str, mode: WriteMode) -> Self {
        let release = cx.release_of(&crd.name);
        let custom = Some(CustomResource { run: cx.run, crd: crd.clone(), release });
        Self { cluster: &cx.session.cluster, resource: Resource::of(crd, version), mode, custom }
    }

    /// For a resource that the cluster has no CRD for.
    pub fn built_in(cluster: &'a Cluster, resource: Resource, mode: WriteMode) -> Self {
        Self { cluster, resource, mode, custom: None }
    }

    /// Makes `new` of `old`, as far as `write` reaches. `old` is null for a create.
    #[expect(clippy::disallowed_methods, reason = "this is the write path")]
    async fn write(&self, old: &Value, new: &Value, write: Write<'_>) -> Result<Tried<Value>, Failure> {
        let custom = self.custom.as_ref().filter(|_| self.mode == WriteMode::Persist && !old.is_null());
        if let Some(CustomResource { run, crd, .. }) = custom {
            if !run.progress_of(&crd.name).has_saved_hidden_values {
                return Err(Failure::Fatal(hidden_values::NotSaved(crd.name.clone()).into()));
            }
            for version in conversion::versions_to_convert(crd) {
                if !conversion::is_saved(run, old, version)? && !self.save_unconverted(run, crd, old, version).await? {
                    return Ok(Tried::Conflict);
                }
            }
            self.save_what_goes(old, new)?;
            run.upgrade.saved.flush().await?;
        }
        let (cluster, resource, mode) = (self.cluster, &self.resource, self.mode);
        let answer = match write {
            Write::Create(manager) => cluster.writing_as(manager).create_object(resource, new, mode).await,
            Write::Replace => cluster.replace_object(resource, new, mode).await,
            Write::ReplaceStatus(manager) => cluster.writing_as(manager).replace_status(resource, new, mode).await,
            Write::Patch(metadata) => {
                cluster.patch_object(resource, &ObjectName::of(old), &json!({"metadata": metadata}), mode).await
            }
        };
        // Either is a lost race, with an update or a deletion.
        let is_race = |error: &cluster::Error| error.is_conflict() || (error.is_absent() && !old.is_null());
        match answer {
            Ok(written) => Ok(Tried::Done(written)),
            Err(error) if is_race(&error) => Ok(Tried::Conflict),
            Err(error) => Err(error.into()),
        }
    }

    /// False if the object is no longer at that revision.
    async fn save_unconverted(
        &self,
        run: &Run<'_>,
        crd: &Crd,
        old: &Value,
        version: &Version,
    ) -> Result<bool, Failure> {
        let stored = self.cluster.get_object(&Resource::of(crd, &version.name), &ObjectName::of(old)).await?;
        let Some(stored) = stored.filter(|stored| revision_of(stored) == revision_of(old)) else { return Ok(false) };
        Ok(conversion::save(run, &crd.name, &stored).map(|()| true)?)
    }

    /// Saves the values of `old` that `new` lacks or has changed, unless its originals have them. The next write, or the
    /// next `flush`, stores them.
    pub fn save_what_goes(&self, old: &Value, new: &Value) -> Result<()> {
        let Some(CustomResource { run, crd, release }) = &self.custom else { return Ok(()) };
        let mut content = old.clone();
        MoveRecord::remove_from(&mut content);
        let mut going: Vec<_> = shortfalls(&content, new).into_iter().map(|found| found.path).collect();
        if object::meta_list(old, "ownerReferences") != object::meta_list(new, "ownerReferences") {
            going.push(FieldPath::of(&["metadata", "ownerReferences"]));
        }
        if !going.is_empty()
            && let Some(original) = run.upgrade.saved.of(Reason::Original(*release), old)?.pop()
        {
            going.retain(|path| path.get(&original) != path.get(old));
        }
        match going.into_iter().collect::<Selection>().take_from(old) {
            Some(values) => run.upgrade.saved.add(Reason::Erased, &crd.name, identified(values, old)),
            None => Ok(()),
        }
    }

    /// Saves what admission has taken out of a write or changed in it, which cannot be known before. Returns the paths
    /// of the values that are gone.
    pub async fn save_what_was_not_stored(&self, sent: &Value, written: &Value) -> Result<Vec<FieldPath>> {
        let mut dropped = shortfalls(sent, written);
        dropped.retain(|found| found.is_missing && !found.path.begins_with("metadata"));
        let dropped: Vec<_> = dropped.into_iter().map(|found| found.path).collect();
        if let Some(CustomResource { run, crd, .. }) = self.custom.as_ref().filter(|_| self.mode == WriteMode::Persist)
        {
            self.save_what_goes(sent, written)?;
            // The next transform writes the values of the rules again.
            let rules = run.upgrade.timeline.crd(&crd.name).all_rules();
            let due = dropped.iter().filter(|path| !rules.iter().any(|rule| rule.changes(path)));
            if let Some(values) = due.cloned().collect::<Selection>().take_from(sent) {
                run.upgrade.saved.add(Reason::Dropped, &crd.name, identified(values, written))?;
            }
            run.upgrade.saved.flush().await?;
        }
        Ok(dropped)
    }

    /// Calls `attempt` with `object`, and after each conflict with a fresh read. None if the object is deleted.
    pub async fn until_written<T>(
        &self,
        object: Value,
        attempt: impl AsyncFn(&Value) -> Result<Tried<T>, Failure>,
    ) -> Result<Option<T>, Failure> {
        let name = ObjectName::of(&object);
        let mut unread = Some(object);
        let read_and_attempt = async || {
            let current = match unread.take() {
                Some(object) => Some(object),
                None => self.cluster.get_object(&self.resource, &name).await?,
            };
            match current {
                Some(current) => Ok::<_, Failure>(attempt(&current).await?.map(Some)),
                None => Ok(Tried::Done(None)),
            }
        };
        match retry_on_conflict(read_and_attempt).await? {
            Tried::Done(done) => Ok(done),
            Tried::Conflict => Err(Failure::Object(format!("{MAX_CONFLICTS} writes in a row met a conflict"))),
        }
    }

    /// Sets these fields of `metadata`. With none, the server still stores the object in the storage version.
    pub async fn patch_metadata(&self, object: &Value, mut fields: Value) -> Result<Tried<Value>, Failure> {
        let mut new = object.clone();
        for (key, value) in fields.as_object().into_iter().flatten() {
            new["metadata"][key] = value.clone();
        }
        fields["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        self.write(object, &new, Write::Patch(fields)).await
    }

    /// `Conflict` if an object of that name exists.
    pub async fn create(&self, new: &Value) -> Result<Tried<Value>, Failure> {
        self.create_as(new, FIELD_MANAGER).await
    }

    /// For a write that repeats one of another field manager, and so needs no second write to give the fields back.
    pub async fn create_as(&self, new: &Value, manager: &str) -> Result<Tried<Value>, Failure> {
        self.write(&Value::Null, new, Write::Create(manager)).await
    }

    /// `new` has the resourceVersion of `old`.
    pub async fn replace(&self, old: &Value, new: &Value) -> Result<Tried<Value>, Failure> {
        self.write(old, new, Write::Replace).await
    }

    pub async fn replace_status(&self, old: &Value, new: &Value) -> Result<Tried<Value>, Failure> {
        self.replace_status_as(old, new, FIELD_MANAGER).await
    }

    pub async fn replace_status_as(&self, old: &Value, new: &Value, manager: &str) -> Result<Tried<Value>, Failure> {
        self.write(old, new, Write::ReplaceStatus(manager)).await
    }

    /// A write makes `crdplan` the field manager of what it changed. This returns those fields to the managers that
    /// `before` has. It takes a write of its own, since the server recomputes `managedFields` in a write of content.
    pub async fn restore_field_managers(&self, before: &Value, written: Value, rules: &[Verb]) -> Result<(), Failure> {
        if self.mode == WriteMode::DryRun {
            return Ok(());
        }
        let before = managed_fields::entries(before);
        let attempt =
            async |object: &Value| match field_managers::restored(before, managed_fields::entries(object), rules) {
                Some(entries) => Ok(self.patch_metadata(object, json!({"managedFields": entries})).await?.map(drop)),
                None => Ok(Tried::Done(())),
            };
        self.until_written(written, attempt).await.map(drop)
    }

    /// A conflict does not show that nothing was written: the answer to a first attempt may have been lost, or an
    /// earlier part may have gone in. The next attempt starts from a fresh read, which no longer has the old managers.
    pub async fn restore_field_managers_after_conflict(&self, before: &Value, rules: &[Verb]) -> Result<(), Failure> {
        match self.cluster.get_object(&self.resource, &ObjectName::of(before)).await? {
            Some(now) if now["metadata"]["uid"] == before["metadata"]["uid"] => {
                self.restore_field_managers(before, now, rules).await
            }
            _ => Ok(()),
        }
    }
}
