//! Writes single objects. Every write names the resourceVersion that it was computed from, so it cannot overwrite
//! another client's write, and cannot bring a deleted object back.

use anyhow::anyhow;

use super::field_managers;
use super::for_each_object::Failure;
use super::session::Session;
use crate::cluster::{self, Cluster, MAX_CONFLICTS, Resource, Tried, WriteMode, retry_on_conflict};
use crate::crd::object::managed_fields;
use crate::crd::object::shortfall::shortfalls;
use crate::crd::{Crd, ObjectName, Version};
use crate::json::{Value, json};
use crate::loss::LossPolicy;
use crate::rules::{Verb, removed_paths};
use crate::simulate::{Server, set_status};
use crate::words::listed;

/// Tells a lost race, with an update or a deletion, from a failure.
pub fn tried(answer: Result<Value, cluster::Error>) -> Result<Tried<Value>, Failure> {
    match answer {
        Ok(written) => Ok(Tried::Done(written)),
        Err(error) if error.is_absent() || error.is_conflict() => Ok(Tried::Conflict),
        Err(error) => Err(error.into()),
    }
}

/// The objects of one resource, custom or built-in.
pub struct ObjectClient<'a> {
    pub cluster: &'a Cluster,
    pub resource: Resource,
    pub mode: WriteMode,
}

impl ObjectClient<'_> {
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
        fields["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let patch = json!({"metadata": fields});
        tried(self.cluster.patch_object(&self.resource, &ObjectName::of(object), &patch, self.mode).await)
    }

    pub async fn replace(&self, object: &Value) -> Result<Tried<Value>, Failure> {
        tried(self.cluster.replace_object(&self.resource, object, self.mode).await)
    }

    pub async fn replace_status(&self, object: &Value) -> Result<Tried<Value>, Failure> {
        tried(self.cluster.replace_status(&self.resource, object, self.mode).await)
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

/// Writes the objects of one CRD through its request version, and refuses writes that would lose a value.
pub struct Writer<'a> {
    pub objects: ObjectClient<'a>,
    pub server: Server,
    /// The versions that `managedFields` entries may go on naming.
    kept_manager_versions: Vec<String>,
}

impl<'a> Writer<'a> {
    pub fn new(session: &'a Session, live: &Crd, mode: WriteMode) -> Self {
        let resource = Resource::of(live, &live.request_version().name);
        Self {
            objects: ObjectClient { cluster: &session.cluster, resource, mode },
            server: Server::new(live.clone(), session.kube_version),
            kept_manager_versions: live.versions.iter().map(|version| version.name.clone()).collect(),
        }
    }

    /// Makes `migrate_storage` change every `managedFields` entry of another version to the request version.
    pub fn keeping_manager_versions(self, kept_manager_versions: Vec<String>) -> Self {
        Self { kept_manager_versions, ..self }
    }

    pub fn version(&self) -> &Version {
        self.server.crd.request_version()
    }

    pub fn has_stale_managers(&self, object: &Value) -> bool {
        self.updated_managers(object, &self.kept_manager_versions).is_some()
    }

    fn updated_managers(&self, object: &Value, kept_versions: &[String]) -> Option<Vec<Value>> {
        let api_version = self.objects.resource.api_version();
        field_managers::with_api_version(managed_fields::entries(object), kept_versions, &api_version)
    }

    /// Refuses content from which the request version or the storage version would prune a value.
    pub fn check_nothing_is_pruned(&self, content: &Value, rules: &[Verb]) -> Result<(), Failure> {
        let crd = &self.server.crd;
        let mut versions = vec![crd.request_version()];
        if !crd.storage().served && !crd.conversion.is_webhook() {
            versions.push(crd.storage());
        }
        let policy = LossPolicy::default().with_removed_by_rules(removed_paths(rules));
        for version in versions {
            for pruned in self.server.pruned_fields(version, content) {
                if policy.is_loss(&pruned, content) {
                    return Err(Failure::Object(format!("a write would prune {}, so it was not written", pruned.path)));
                }
            }
        }
        Ok(())
    }

    /// A value that the server dropped from one write would be dropped from the others too, so this ends the step.
    fn check_nothing_was_dropped(&self, sent: &Value, written: &Value) -> Result<(), Failure> {
        let mut dropped = shortfalls(sent, written);
        dropped.retain(|found| found.is_missing && !found.path.begins_with("metadata"));
        if dropped.is_empty() {
            return Ok(());
        }
        let paths = listed(dropped.into_iter().map(|found| found.path));
        Err(Failure::Fatal(anyhow!(
            "the server dropped {paths} in the write; a mutating admission webhook or a change to the CRD may be the cause, and the backup has the values"
        )))
    }

    /// Writes the object unchanged, so that etcd holds it in the storage version, and updates stale `managedFields`
    /// entries. Returns the object as written, or None if it has been deleted.
    pub async fn migrate_storage(&self, object: Value) -> Result<Option<Value>, Failure> {
        let attempt = async |object: &Value| {
            self.check_nothing_is_pruned(object, &[])?;
            let mut metadata = json!({});
            if let Some(entries) = self.updated_managers(object, &self.kept_manager_versions) {
                metadata["managedFields"] = entries.into();
            }
            let Tried::Done(written) = self.objects.patch_metadata(object, metadata).await? else {
                return Ok(Tried::Conflict);
            };
            self.check_nothing_was_dropped(object, &written)?;
            // The server erases all entries if one of them names a version that cannot describe the object.
            let entries = managed_fields::entries(object);
            let were_managers_erased = !entries.is_empty() && managed_fields::entries(&written).is_empty();
            if !were_managers_erased {
                return Ok(Tried::Done(written));
            }
            let entries = self.updated_managers(object, &[]).unwrap_or_else(|| entries.to_vec());
            let restore =
                async |erased: &Value| self.objects.patch_metadata(erased, json!({"managedFields": entries})).await;
            Ok(self.objects.until_written(written, restore).await?.map_or(Tried::Conflict, Tried::Done))
        };
        self.objects.until_written(object, attempt).await
    }

    /// Replaces `old` by `new`, and leaves each field with its field manager. `rules` say where fields have moved.
    /// A status that is a subresource is written first, so that the move record never claims a value that is not stored.
    pub async fn replace(&self, old: &Value, new: &Value, rules: &[Verb]) -> Result<Tried<Value>, Failure> {
        enum Part {
            Main,
            Status,
        }
        self.check_nothing_is_pruned(new, rules)?;
        let mut parts = Vec::new();
        let mut main = new.clone();
        if self.version().has_status_subresource() && old["status"] != new["status"] {
            set_status(&mut main, old.get("status"));
            parts.push(Part::Status);
        }
        if main != *old {
            parts.push(Part::Main);
        }
        let mut written = old.clone();
        for part in parts {
            let mut body = new.clone();
            for field in ["resourceVersion", "managedFields"] {
                body["metadata"][field] = written["metadata"][field].take();
            }
            let answer = match part {
                Part::Main => self.objects.replace(&body).await?,
                Part::Status => self.objects.replace_status(&body).await?,
            };
            let Tried::Done(answer) = answer else {
                self.objects.restore_field_managers_after_conflict(old, rules).await?;
                return Ok(Tried::Conflict);
            };
            written = answer;
        }
        // In a dry run the second answer lacks the changes of the first write.
        if self.objects.mode == WriteMode::Persist {
            self.check_nothing_was_dropped(new, &written)?;
        }
        self.objects.restore_field_managers(old, written.clone(), rules).await?;
        Ok(Tried::Done(written))
    }
}
