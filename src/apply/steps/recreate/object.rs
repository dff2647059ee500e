//! Creates one object again, or finishes one that an interrupted run has created.

use std::collections::BTreeMap;

use super::managers::{Writes, as_unfinished, have_same_owners};
use super::owners::Owners;
use crate::apply::context::StepContext;
use crate::apply::field_managers;
use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::apply::steps::new_object::{is_of_another_client, managers_of, write_status};
use crate::cluster::{FIELD_MANAGER, Tried, WriteMode, revision_of};
use crate::crd::object::owners::awaiting_owner;
use crate::crd::object::shortfall::shortfalls;
use crate::crd::object::{self, managed_fields};
use crate::crd::{ObjectName, Version};
use crate::json::{Value, json};
use crate::plan::Transition;
use crate::plan::recover::{Recreator, Refusal, UNFINISHED, is_unfinished};
use crate::simulate::set_status;
use crate::words::listed;

pub struct ObjectRecreator<'a> {
    recreator: &'a Recreator,
    owners: &'a Owners<'a>,
    /// By served version.
    clients: BTreeMap<&'a str, ObjectClient<'a>>,
    /// The versions that `managedFields` may go on naming.
    kept_manager_versions: Vec<String>,
}

impl<'a> ObjectRecreator<'a> {
    pub fn new(cx: &StepContext<'a>, recreator: &'a Recreator, owners: &'a Owners<'a>) -> Self {
        let crd = &recreator.server.crd;
        let client = |version: &'a Version| {
            (version.name.as_str(), ObjectClient::custom(cx, crd, &version.name, WriteMode::Persist))
        };
        let kept_manager_versions = Transition::sound_manager_versions(crd);
        Self { recreator, owners, clients: crd.served().map(client).collect(), kept_manager_versions }
    }

    /// Returns whether it was written. An object that exists, and that no run has left unfinished, never is.
    pub async fn recreate(&self, saved: &Value) -> Result<bool, Failure> {
        let wanted = match self.recreator.prove(saved) {
            Ok(wanted) => wanted,
            Err(Refusal::LeftOut(..)) => return Ok(false),
            Err(refusal) => return Err(Failure::Object(refusal.to_string())),
        };
        let name = object::group_version(&wanted).1;
        let (Some(objects), Some(version)) = (self.clients.get(name), self.recreator.server.crd.version(name)) else {
            return Err(Failure::Object(format!("{name} is not served")));
        };
        let mut body = self.body(&wanted, version).await?;
        let mut managers = managers_of(saved, objects, &self.kept_manager_versions);
        managers.retain(|entry| entry["manager"] != UNFINISHED);
        let [old, new] = [saved, &body].map(|it| object::meta_list(it, "ownerReferences"));
        field_managers::follow_owner_uids(&mut managers, old, new);
        let writes = Writes::for_object(&wanted, version, &managers, &self.recreator.kind.rules);
        if let Some(entry) = writes.unfinished_entry(&wanted) {
            body["metadata"]["managedFields"] = vec![entry].into();
        }

        let (existing, created_at) = match objects.create_as(&body, writes.creator).await? {
            Tried::Done(created) => (created.clone(), revision_of(&created)),
            Tried::Conflict => match objects.cluster.get_object(&objects.resource, &ObjectName::of(&wanted)).await? {
                Some(existing) if is_unfinished(&existing) => (existing, None),
                _ => return Ok(false),
            },
        };
        let uid = existing["metadata"]["uid"].clone();
        let finish = async |existing: &Value| {
            if existing["metadata"]["uid"] != uid {
                return Ok(Tried::Done(false));
            }
            let is_as_created = created_at.is_some() && revision_of(existing) == created_at;
            let is_untouched = is_as_created || !managed_fields::entries(existing).iter().any(is_of_another_client);
            let mut existing = existing.clone();
            if is_untouched && !is_as_created {
                let Tried::Done(whole) = add_missing_values(objects, version, &existing, &wanted).await? else {
                    return Ok(Tried::Conflict);
                };
                existing = whole;
            }
            let manager = if is_as_created { writes.of_status } else { FIELD_MANAGER };
            let Tried::Done(existing) = write_status(objects, version, &existing, &wanted, manager).await? else {
                return Ok(Tried::Conflict);
            };
            if is_untouched {
                check_nothing_was_dropped(objects, &existing, &wanted).await?;
            }
            Ok(self.give_to_managers(objects, &existing, &managers, is_untouched).await?.map(|()| true))
        };
        Ok(objects.until_written(existing, finish).await? == Some(true))
    }

    /// What the create sends.
    async fn body(&self, wanted: &Value, version: &Version) -> Result<Value, Failure> {
        let mut body = wanted.clone();
        if version.has_status_subresource() {
            set_status(&mut body, None);
        }
        if let Some(Value::Array(references)) = body["metadata"].get_mut("ownerReferences") {
            for reference in references {
                *reference = self.owners.find(wanted, reference).await?.unwrap_or_else(|| awaiting_owner(reference));
            }
        }
        Ok(body)
    }

    /// The last write, unless the earlier ones have left the object finished and with its `managers`.
    async fn give_to_managers(
        &self,
        objects: &ObjectClient<'_>,
        existing: &Value,
        managers: &[Value],
        is_untouched: bool,
    ) -> Result<Tried<()>, Failure> {
        let (rules, now) = (&self.recreator.kind.rules, managed_fields::entries(existing));
        let entries = if is_untouched && rules.is_empty() && !managers.is_empty() {
            managers.to_vec()
        } else {
            let finished: Vec<_> = now.iter().filter(|entry| entry["manager"] != UNFINISHED).cloned().collect();
            field_managers::restored(managers, &finished, rules).unwrap_or(finished)
        };
        if have_same_owners(&entries, now) {
            return Ok(Tried::Done(()));
        }
        let mut finished = existing.clone();
        // The server ignores an empty list, and takes this one for it.
        finished["metadata"]["managedFields"] = if entries.is_empty() { json!([{}]) } else { entries.clone().into() };
        let Tried::Done(written) = objects.replace(existing, &finished).await? else { return Ok(Tried::Conflict) };
        // It erases all entries if one names a version that it cannot convert to, as while the operator is stopped.
        let relabelled = field_managers::with_api_version(&entries, &[], &objects.resource.api_version());
        if let Some(entries) = relabelled.filter(|_| managed_fields::entries(&written).is_empty()) {
            let restore = async |it: &Value| objects.patch_metadata(it, json!({"managedFields": entries})).await;
            objects.until_written(written, restore).await?;
        }
        Ok(Tried::Done(()))
    }
}

/// Writes again what admission has taken out of the create, since its cause may have been mended.
async fn add_missing_values(
    objects: &ObjectClient<'_>,
    version: &Version,
    existing: &Value,
    wanted: &Value,
) -> Result<Tried<Value>, Failure> {
    let mut whole = existing.clone();
    for (key, value) in wanted.as_object().into_iter().flatten().filter(|(key, _)| !object::is_resource_field(key)) {
        match whole.get_mut(key) {
            _ if key == "status" && version.has_status_subresource() => {}
            Some(own) => own.fill_in(value.clone()),
            None => whole[key] = value.clone(),
        }
    }
    if whole == *existing {
        return Ok(Tried::Done(existing.clone()));
    }
    objects.replace(existing, &whole).await
}

/// An object that lacks a value is left unfinished, for the next run.
async fn check_nothing_was_dropped(
    objects: &ObjectClient<'_>,
    existing: &Value,
    wanted: &Value,
) -> Result<(), Failure> {
    let mut dropped = shortfalls(wanted, existing);
    dropped.retain(|found| found.is_missing && !found.path.begins_with("metadata"));
    if dropped.is_empty() {
        return Ok(());
    }
    objects.patch_metadata(existing, json!({"managedFields": as_unfinished(existing)})).await?;
    let paths = listed(dropped.iter().map(|found| &found.path));
    Err(Failure::Object(format!("the server dropped {paths}; a mutating or conversion webhook may be the cause")))
}
