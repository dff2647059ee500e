//! Finds the owner that a reference names as the cluster has it now, and keeps dependents until it is back.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;
use futures::lock::Mutex;

use crate::apply::context::StepContext;
use crate::apply::dependents::ReferenceChange;
use crate::apply::for_each_object::{Failure, Problems};
use crate::cluster::{Cluster, Resource, WriteMode};
use crate::crd::object::owners::{awaiting_owner, awaits_owner};
use crate::crd::{ObjectName, object};
use crate::json::Value;
use crate::plan::Recreation;

pub struct Owners<'a> {
    cluster: &'a Cluster,
    /// By API group.
    resources: Mutex<HashMap<String, Vec<Resource>>>,
    /// By resource and name, for the owners that were found.
    uids: RefCell<HashMap<(String, ObjectName), Value>>,
}

impl<'a> Owners<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, resources: Mutex::default(), uids: RefCell::default() }
    }

    /// The served versions of the owner's kind. The storage version is first, since a read through any other may need
    /// the conversion webhook of an operator that is stopped.
    async fn resources_of(&self, reference: &Value) -> Result<Vec<Resource>, Failure> {
        let group = object::group_version(reference).0;
        let mut groups = self.resources.lock().await;
        if !groups.contains_key(group) {
            groups.insert(group.to_owned(), self.cluster.resources_by_storage(group).await?);
        }
        Ok(groups[group].iter().filter(|resource| resource.kind == object::kind(reference)).cloned().collect())
    }

    /// The reference to the object that has the owner's name now. None if there is none, or it is being deleted.
    pub async fn find(&self, dependent: &Value, reference: &Value) -> Result<Option<Value>, Failure> {
        let served = self.resources_of(reference).await?;
        let Some(resource) = served.first() else { return Ok(None) };
        let namespace = object::namespace(dependent).filter(|_| resource.is_namespaced).map(str::to_owned);
        if resource.is_namespaced && namespace.is_none() {
            return Ok(None);
        }
        let name = ObjectName { namespace, name: reference["name"].as_str().unwrap_or_default().to_owned() };
        let key = (resource.to_string(), name);
        if !self.uids.borrow().contains_key(&key) {
            let owner = self.cluster.get_metadata(resource, &key.1).await?;
            // One that is being deleted stays the owner only of what it owns already.
            let may_own = |it: &Value| !object::is_being_deleted(it) || it["metadata"]["uid"] == reference["uid"];
            let Some(owner) = owner.filter(may_own) else { return Ok(None) };
            self.uids.borrow_mut().insert(key.clone(), owner["metadata"]["uid"].clone());
        }
        let mut found = reference.clone();
        if served.iter().all(|version| reference["apiVersion"] != version.api_version()) {
            found["apiVersion"] = resource.api_version().into();
        }
        found["uid"] = self.uids.borrow()[&key].clone();
        Ok(Some(found))
    }
}

fn change_of<'a>(cx: &'a StepContext<'a>, selects: &'a (dyn Fn(&Value) -> bool + Sync)) -> ReferenceChange<'a> {
    ReferenceChange { cx, mode: WriteMode::Persist, selects, exempt: &[], must_reach_every_api: true }
}

/// While a CRD is absent, the garbage collector cannot look its objects up. Once it is back, the collector deletes every
/// dependent whose owner it does not find, also of the objects that the plan does not create. Returns how many were
/// written.
pub async fn protect_dependents(cx: &StepContext<'_>, recreation: &Recreation) -> Result<u64> {
    let owners = Owners::new(&cx.session.cluster);
    let protect = async |dependent: &Value, reference: &Value| {
        let is_concerned =
            recreation.filter.admits_owner(dependent, reference) || owners.resources_of(reference).await?.is_empty();
        let has_owner = owners.find(dependent, reference).await?.is_some_and(|found| found["uid"] == reference["uid"]);
        Ok(if is_concerned && !has_owner { awaiting_owner(reference) } else { reference.clone() })
    };
    change_of(cx, &|reference| recreation.kind_of(reference).is_some() && !awaits_owner(reference)).apply(protect).await
}

/// Returns how many dependents were written.
pub async fn repoint_dependents(cx: &StepContext<'_>, recreation: &Recreation) -> Result<u64> {
    let (owners, without_owner) = (Owners::new(&cx.session.cluster), RefCell::new(Problems::default()));
    let repoint = async |dependent: &Value, reference: &Value| {
        if recreation.kind_of(reference).or(recreation.kind_of(dependent)).is_none() {
            return Ok(reference.clone());
        }
        let found = owners.find(dependent, reference).await?;
        if found.is_none() {
            let (kind, owner) = (object::kind(dependent), object::kind(reference));
            let problem = format!("a {kind} of the {owner} {}", reference["name"].as_str().unwrap_or_default());
            without_owner.borrow_mut().add(&ObjectName::of(dependent), &problem);
        }
        Ok(found.unwrap_or_else(|| reference.clone()))
    };
    let written = change_of(cx, &awaits_owner).apply(repoint).await?;
    let headline = "whose owner does not exist, kept from the garbage collector until --recreate brings it back";
    without_owner.take().warn(cx.session, headline);
    Ok(written)
}
