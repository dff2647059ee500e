//! Changes owner references, in dependents of any kind.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, bail};
use futures::lock::Mutex;
use futures::{StreamExt, stream};

use crate::apply::for_each_object::{Failure, Tally};
use crate::apply::managed_fields;
use crate::apply::run::Run;
use crate::apply::session::Session;
use crate::apply::writer::{Try, metadata_patch, restore_field_managers, send, until_written};
use crate::cluster::{self, Request, Resource, wider_versions};
use crate::crd::{ObjectName, object};
use crate::json::Value;
use crate::plan::OwnerKind;
use crate::simulate::Server;
use crate::simulate::prune::PruneCause;
use crate::words::{counted, listed};

impl Run<'_> {
    pub async fn repair_owners(&self, owners: &[OwnerKind]) -> Result<String> {
        let is_stale = |reference: &Value| owners.iter().any(|owner| owner.is_stale(reference));
        let repaired = async |_: &Value, reference: &Value| {
            let mut repaired = reference.clone();
            owners
                .iter()
                .filter(|owner| owner.is_stale(reference))
                .for_each(|owner| repaired["apiVersion"] = format!("{}/{}", owner.group, owner.versions[0]).into());
            Ok(repaired)
        };
        Ok(format!("{} changed", counted(self.change_references(&[], &is_stale, repaired).await?, "dependent")))
    }

    /// Replaces each reference for which `wanted` holds by what `change` makes of it and its dependent, outside the
    /// `exempt` resources. Returns how many dependents were written.
    pub async fn change_references(
        &self,
        exempt: &[&str],
        wanted: &(dyn Fn(&Value) -> bool + Sync),
        change: impl AsyncFn(&Value, &Value) -> Result<Value, Failure>,
    ) -> Result<u64> {
        let (session, cluster) = (self.session, &self.session.cluster);
        let (mut resources, silent) = cluster.ownable_resources().await?;
        resources.retain(|resource| !exempt.contains(&resource.to_string().as_str()));
        let unlisted = RefCell::new(silent);
        let dependents = cluster.dependents(&resources, wanted).flat_map(|(resource, page)| {
            let items = page.unwrap_or_else(|error| {
                unlisted.borrow_mut().push(format!("{resource} ({})", error.root_cause()));
                Vec::new()
            });
            stream::iter(items).map(Ok)
        });
        let resource_of = |dependent: &Value| {
            resources.iter().find(|resource| {
                dependent["apiVersion"] == resource.api_version() && dependent["kind"] == resource.kind
            })
        };
        let definitions = Definitions { session, known: Mutex::default() };
        let work = async |dependent: Value| {
            let Some(resource) = resource_of(&dependent) else { return Ok(false) };
            let path = resource.path(&ObjectName::of(&dependent));
            let attempt = async |dependent: &Value| {
                let (before, mut after) = (object::meta_list(dependent, "ownerReferences"), Vec::new());
                for reference in before {
                    after.push(if wanted(reference) { change(dependent, reference).await? } else { reference.clone() });
                }
                if after == before {
                    return Ok(Try::Done(false));
                }
                definitions.check_fits(resource, dependent).await?;
                let patch = Request::patch(&path, &metadata_patch(dependent, "ownerReferences", Some(after.into())))
                    .dry_run(session.options.is_dry);
                let Try::Done(written) = send(cluster, patch).await? else { return Ok(Try::Stale) };
                if !session.options.is_dry {
                    restore_field_managers(cluster, &path, managed_fields::entries(dependent), written, &[]).await?;
                }
                Ok(Try::Done(true))
            };
            Ok(until_written(cluster, &path, dependent, attempt).await? == Some(true))
        };
        let Tally { written, problems, .. } = session.each(dependents, |dependent| work(dependent), || {}).await?;
        problems.refuse(
            "could not have their ownerReferences changed",
            "Correct these or what refuses them, then run the same command again.",
        )?;
        let unlisted = unlisted.take();
        match (unlisted.is_empty(), session.options.allow_unlisted) {
            (true, _) => {}
            (false, true) => session.console.say(&format!("  not looked at: {}", listed(unlisted))),
            (false, false) => bail!(
                "dependents may hide in what cannot be listed: {}\nRun the same command again when they can, or with --allow-unlisted.",
                unlisted.join(", ")
            ),
        }
        Ok(written)
    }
}

/// The CRDs of dependents, each read once. Nothing for a built-in kind, or where the role may not read it.
struct Definitions<'a> {
    session: &'a Session,
    known: Mutex<BTreeMap<String, Option<Rc<Server>>>>,
}

impl Definitions<'_> {
    async fn server_of(&self, resource: &Resource) -> Result<Option<Rc<Server>>> {
        let (name, mut known) = (resource.to_string(), self.known.lock().await);
        if !known.contains_key(&name) {
            let live = match self.session.cluster.crd(&name).await {
                Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_unauthorised) => None,
                answer => answer?,
            };
            known.insert(name.clone(), live.map(|live| Rc::new(Server::new(live.crd, self.session.kube_version))));
        }
        Ok(known[&name].clone())
    }

    /// Refuses a dependent that is still stored in a wider version, with values that any write would prune.
    async fn check_fits(&self, resource: &Resource, dependent: &Value) -> Result<(), Failure> {
        let Some(server) = self.server_of(resource).await? else { return Ok(()) };
        let crd = &server.crd;
        for narrow in crd.version(&resource.version).into_iter().chain([crd.storage()]) {
            for wide in wider_versions(crd, narrow) {
                let path = Resource::of(crd, &wide.name).path(&ObjectName::of(dependent));
                let whole = self.session.cluster.find(Request::get(path)).await?.unwrap_or_default();
                if let Some(pruned) =
                    server.pruned_fields(narrow, &whole).iter().find(|pruned| pruned.cause != PruneCause::Null)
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
