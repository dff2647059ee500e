//! Creates one object again, or finishes one that an interrupted run has created.

use std::collections::BTreeMap;

use super::owners::Owners;
use crate::apply::context::StepContext;
use crate::apply::field_managers;
use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::apply::steps::new_object::{managers_of, write_status};
use crate::cluster::{FIELD_MANAGER, Tried, WriteMode};
use crate::crd::object::owners::awaiting_owner;
use crate::crd::object::shortfall::shortfalls;
use crate::crd::object::{self, managed_fields};
use crate::crd::{ObjectName, Version};
use crate::json::Value;
use crate::plan::Transition;
use crate::plan::recover::{Recreator, Refusal, UNFINISHED};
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
        let existing = match objects.create(&self.body(&wanted, version).await?).await? {
            Tried::Done(created) => Some(created),
            Tried::Conflict => objects.cluster.get_object(&objects.resource, &ObjectName::of(&wanted)).await?,
        };
        let finish = async |existing: &Value| {
            if object::annotation(existing, UNFINISHED).is_none() {
                return Ok(Tried::Done(false));
            }
            let Tried::Done(existing) = add_missing_values(objects, version, existing, &wanted).await? else {
                return Ok(Tried::Conflict);
            };
            let Tried::Done(existing) = write_status(objects, version, &existing, &wanted).await? else {
                return Ok(Tried::Conflict);
            };
            check_nothing_was_dropped(&existing, &wanted)?;
            Ok(self.give_to_managers(objects, existing, saved).await?.map(|_| true))
        };
        let Some(existing) = existing else { return Ok(false) };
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
        body["metadata"]["annotations"][UNFINISHED] = "true".into();
        Ok(body)
    }

    /// The last write, which also removes the annotation.
    async fn give_to_managers(
        &self,
        objects: &ObjectClient<'_>,
        mut existing: Value,
        saved: &Value,
    ) -> Result<Tried<Value>, Failure> {
        // It goes from both sides, as it is no value to be saved.
        object::remove_annotation(&mut existing, UNFINISHED);
        let mut before = managers_of(saved, objects, &self.kept_manager_versions);
        let [old, new] = [saved, &existing].map(|it| object::meta_list(it, "ownerReferences"));
        field_managers::follow_owner_uids(&mut before, old, new);
        let rules = &self.recreator.kind.rules;
        let entries = if rules.is_empty() && !is_written_by_others(&existing) {
            Some(before).filter(|entries| !entries.is_empty())
        } else {
            field_managers::restored(&before, managed_fields::entries(&existing), rules)
        };
        let mut finished = existing.clone();
        if let Some(entries) = entries {
            finished["metadata"]["managedFields"] = entries.into();
        }
        objects.replace(&existing, &finished).await
    }
}

fn is_written_by_others(existing: &Value) -> bool {
    managed_fields::entries(existing).iter().any(|entry| entry["manager"] != FIELD_MANAGER)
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
    if whole == *existing || is_written_by_others(existing) {
        return Ok(Tried::Done(existing.clone()));
    }
    objects.replace(existing, &whole).await
}

fn check_nothing_was_dropped(existing: &Value, wanted: &Value) -> Result<(), Failure> {
    let mut dropped = shortfalls(wanted, existing);
    dropped.retain(|found| found.is_missing && !found.path.begins_with("metadata"));
    if dropped.is_empty() || is_written_by_others(existing) {
        return Ok(());
    }
    let paths = listed(dropped.iter().map(|found| &found.path));
    Err(Failure::Object(format!("the server dropped {paths}; a mutating or conversion webhook may be the cause")))
}
