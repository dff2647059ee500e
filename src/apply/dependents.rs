//! Changes `ownerReferences`, in dependents of any kind.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, bail};
use futures::lock::Mutex;
use futures::{StreamExt, stream};

use super::context::StepContext;
use super::field_managers;
use super::for_each_object::Failure;
use super::object_client::ObjectClient;
use super::session::Session;
use crate::cluster::{Resource, Tried, WriteMode, wider_versions};
use crate::crd::{ObjectName, object};
use crate::json::{Value, json};
use crate::loss::LossPolicy;
use crate::simulate::Server;
use crate::words::listed;

const MAX_PASSES: usize = 3;

/// A change to some of the owner references in a cluster.
pub struct ReferenceChange<'a> {
    pub cx: &'a StepContext<'a>,
    pub mode: WriteMode,
    /// Whether a reference is one to change.
    pub selects: &'a (dyn Fn(&Value) -> bool + Sync),
    /// The resources whose objects keep their references, each as `plural.group`.
    pub exempt: &'a [&'a str],
    /// Whether a dependent that is missed would be deleted together with its old owner. If not, an aggregated API
    /// that is down does not stop the step.
    pub must_reach_every_api: bool,
}

impl ReferenceChange<'_> {
    /// Replaces each selected reference by `change(dependent, reference)`. Returns how many dependents were written.
    pub async fn apply(&self, change: impl AsyncFn(&Value, &Value) -> Result<Value, Failure>) -> Result<u64> {
        let session = self.cx.session;
        let mut discovered = session.cluster.ownable_resources().await?;
        let (mut written, mut unlisted) = self.pass(discovered.clone(), &change).await?;
        // A resource cannot be listed if its CRD was deleted, or lost that version, since the discovery.
        for _ in 1..MAX_PASSES {
            if unlisted.is_empty() {
                break;
            }
            let earlier = std::mem::replace(&mut discovered, session.cluster.ownable_resources().await?);
            if earlier.0 == discovered.0 {
                break;
            }
            let (more, still_unlisted) = self.pass(discovered.clone(), &change).await?;
            (written, unlisted) = (written + more, still_unlisted);
        }
        if !unlisted.is_empty() {
            if !session.options.allow_unlisted {
                bail!(
                    "cannot list these resources, so their ownerReferences were not checked: {}\nRun the same command again when they can be listed, or with --allow-unlisted.",
                    unlisted.join(", ")
                );
            }
            session.say(&format!("  not checked: {}", listed(unlisted)));
        }

        Ok(written)
    }

    /// Returns how many dependents were written, and the resources that could not be listed.
    async fn pass(
        &self,
        (mut resources, mut unreachable_apis): (Vec<Resource>, Vec<String>),
        change: &impl AsyncFn(&Value, &Value) -> Result<Value, Failure>,
    ) -> Result<(u64, Vec<String>)> {
        let session = self.cx.session;
        if !self.must_reach_every_api && !unreachable_apis.is_empty() {
            let apis = listed(unreachable_apis.drain(..));
            session.say(&format!("  not checked, because it does not answer: {apis}"));
        }
        resources.retain(|resource| !self.exempt.contains(&resource.to_string().as_str()));
        let unlisted = RefCell::new(unreachable_apis);
        let dependents = session.cluster.dependents(&resources, self.selects).flat_map(|(resource, page)| {
            let items = page.unwrap_or_else(|error| {
                unlisted.borrow_mut().push(format!("{resource} ({})", error.root_cause()));
                Vec::new()
            });
            stream::iter(items).map(Ok)
        });
        let definitions = Definitions { session, servers: Mutex::default() };
        let update = async |dependent: Value| {
            let is_its_resource = |resource: &&Resource| {
                dependent["apiVersion"] == resource.api_version() && dependent["kind"] == resource.kind
            };
            let Some(resource) = resources.iter().find(is_its_resource) else { return Ok(false) };
            let objects = match definitions.server_of(resource).await? {
                Some(server) => ObjectClient::custom(self.cx, &server.crd, &resource.version, self.mode),
                None => ObjectClient::built_in(&session.cluster, resource.clone(), self.mode),
            };
            let attempt = async |dependent: &Value| {
                let before = object::meta_list(dependent, "ownerReferences");
                let mut after = before.to_vec();
                for reference in after.iter_mut().filter(|reference| (self.selects)(reference)) {
                    *reference = change(dependent, reference).await?;
                }
                if after == before {
                    return Ok(Tried::Done(false));
                }
                definitions.check_nothing_is_pruned(resource, dependent).await?;
                let mut managed = dependent.clone();
                if let Some(Value::Array(entries)) = managed["metadata"].get_mut("managedFields") {
                    field_managers::follow_owner_uids(entries, before, &after);
                }
                let Tried::Done(written) = objects.patch_metadata(dependent, json!({"ownerReferences": after})).await?
                else {
                    objects.restore_field_managers_after_conflict(&managed, &[]).await?;
                    return Ok(Tried::Conflict);
                };
                objects.restore_field_managers(&managed, written, &[]).await?;
                Ok(Tried::Done(true))
            };
            Ok(objects.until_written(dependent, attempt).await? == Some(true))
        };
        let pass = session.for_each(dependents, &update, || {}).await?;
        pass.problems.refuse(
            "could not have their ownerReferences changed",
            "Correct these or what refuses them, then run the same command again.",
        )?;
        Ok((pass.written, unlisted.take()))
    }
}

/// The CRDs of dependents, each read once.
struct Definitions<'a> {
    session: &'a Session,
    /// None for a built-in kind.
    servers: Mutex<BTreeMap<String, Option<Rc<Server>>>>,
}

impl Definitions<'_> {
    async fn server_of(&self, resource: &Resource) -> Result<Option<Rc<Server>>> {
        let name = resource.to_string();
        let mut servers = self.servers.lock().await;
        if !servers.contains_key(&name) {
            // The group of a CRD has a dot.
            let live = if resource.group.contains('.') { self.session.cluster.crd(&name).await? } else { None };
            servers.insert(name.clone(), live.map(|live| Rc::new(Server::new(live.crd, self.session.kube_version))));
        }
        Ok(servers[&name].clone())
    }

    /// Refuses a dependent that is still stored in a version with more fields, whose values any write would prune.
    async fn check_nothing_is_pruned(&self, resource: &Resource, dependent: &Value) -> Result<(), Failure> {
        let Some(server) = self.server_of(resource).await? else { return Ok(()) };
        let crd = &server.crd;
        let name = ObjectName::of(dependent);
        for narrow in crd.version(&resource.version).into_iter().chain([crd.storage()]) {
            for wide in wider_versions(crd, narrow) {
                let whole =
                    self.session.cluster.get_object(&Resource::of(crd, &wide.name), &name).await?.unwrap_or_default();
                let policy = LossPolicy::for_objects_of(&wide.schema);
                if let Some(pruned) =
                    server.pruned_fields(narrow, &whole).iter().find(|pruned| policy.is_loss(pruned, &whole))
                {
                    return Err(Failure::Object(format!(
                        "a write would prune {}; plan for {} first",
                        pruned.path, crd.name
                    )));
                }
            }
        }
        Ok(())
    }
}
