//! Writes the content of a CRD's objects, and refuses a write that would lose a value.

use anyhow::anyhow;

use super::context::StepContext;
use super::field_managers;
use super::for_each_object::Failure;
use super::object_client::ObjectClient;
use crate::cluster::{Tried, WriteMode};
use crate::crd::object::managed_fields;

use crate::crd::{Crd, Version};
use crate::json::{Value, json};
use crate::loss::LossPolicy;
use crate::rules::{Verb, removed_paths};
use crate::simulate::{Server, set_status};
use crate::words::listed;

/// Writes the objects of one CRD through its request version, and refuses writes that would lose a value.
pub struct Writer<'a> {
    pub objects: ObjectClient<'a>,
    pub server: Server,
    /// The versions that `managedFields` entries may go on naming.
    kept_manager_versions: Vec<String>,
}

impl<'a> Writer<'a> {
    pub fn new(cx: &StepContext<'a>, live: &Crd, mode: WriteMode) -> Self {
        Self {
            objects: ObjectClient::custom(cx, live, &live.request_version().name, mode),
            server: Server::new(live.clone(), cx.session.kube_version),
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
    async fn check_nothing_was_dropped(&self, sent: &Value, written: &Value) -> Result<(), Failure> {
        let dropped = self.objects.save_what_was_not_stored(sent, written).await?;
        if dropped.is_empty() {
            return Ok(());
        }
        let paths = listed(dropped);
        Err(Failure::Fatal(anyhow!(
            "the server dropped {paths} in the write; a mutating admission webhook or a change to the CRD may be the cause, and the values are saved. Mend that and run the same command again, which puts them back"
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
            self.check_nothing_was_dropped(object, &written).await?;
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
                body["metadata"][field] = written["metadata"][field].clone();
            }
            let answer = match part {
                Part::Main => self.objects.replace(&written, &body).await?,
                Part::Status => self.objects.replace_status(&written, &body).await?,
            };
            let Tried::Done(answer) = answer else {
                self.objects.restore_field_managers_after_conflict(old, rules).await?;
                return Ok(Tried::Conflict);
            };
            written = answer;
        }
        // In a dry run the second answer lacks the changes of the first write.
        if self.objects.mode == WriteMode::Persist {
            self.check_nothing_was_dropped(new, &written).await?;
        }
        self.objects.restore_field_managers(old, written.clone(), rules).await?;
        Ok(Tried::Done(written))
    }
}
