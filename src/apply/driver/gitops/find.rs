//! Finds the owners of a plan's CRDs, of their operator and of their objects, and the parents of those.
//!
//! Flux labels what it applies. Argo CD marks no CRD, so the inventory of each Application is searched.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::api::{Api, is_forbidden, text};
use super::{argocd, flux};
use crate::apply::session::Session;
use crate::cluster::{Permission, Resource, crd_resource};
use crate::crd::{Crd, ObjectName, object};
use crate::installer::field_manager;
use crate::installer::owner::{ARGO_CD_GROUP, Kind, OwnerId, ResourceId, inventory, items};
use crate::json::Value;
use crate::plan::Plan;
use crate::plan::timeline::{CrdTimeline, Timeline};
use crate::stored::journal::{Owner, Pause, Role};
use crate::words::listed;

const RBAC: &str = "rbac.authorization.k8s.io";
const IN_CLUSTER: [&str; 2] = ["https://kubernetes.default.svc", "in-cluster"];

/// Where the owners lie, and what they call the run's cluster.
pub struct Place {
    pub api: Api,
    pub is_other_cluster: bool,
    /// The names and addresses that mean the run's cluster in an Application's destination.
    pub destinations: Vec<String>,
}

#[derive(Default)]
pub struct Found {
    /// Each comes after its parents, and after those that it depends on.
    pub owners: Vec<Owner>,
    /// For each owner that has left its marks and is not to be found, a sentence.
    pub unknown: BTreeSet<String>,
}

/// An Application, without the bulk of its status.
struct Listed {
    id: OwnerId,
    destination: String,
    inventory: Vec<ResourceId>,
}

pub struct Search<'a> {
    session: &'a Session,
    /// Of the run's cluster.
    here: &'a Api,
    place: &'a Place,
    applications: Vec<Listed>,
    may_list_applications: bool,
    owners: BTreeMap<OwnerId, (Owner, Value)>,
    /// For each owner, those that come before it.
    earlier: BTreeMap<OwnerId, BTreeSet<OwnerId>>,
    /// The Applications that their ApplicationSet syncs, one group after another.
    rolled_out: BTreeSet<OwnerId>,
    unknown: BTreeSet<String>,
}

/// Whether the manifests of the CRD's objects cannot be the same before and after the plan.
fn changes_manifests(timeline: &CrdTimeline<'_>) -> bool {
    let (Some(old), Some(new)) = (timeline.installed(), timeline.before(usize::MAX)) else { return false };
    old.served().any(|version| !new.serves(&version.name))
        || !timeline.all_rules().is_empty()
        || timeline.actions().any(|(_, action)| action.copies())
}

/// Only a controller writes the status or the finalizers of a kind.
fn is_role_of_operator(role: &Value, crd: &Crd) -> bool {
    let has = |list: &Value, wanted: &[&str]| items(list).any(|item| wanted.contains(&text(item)));
    let [status, finalizers] = ["status", "finalizers"].map(|part| format!("{}/{part}", crd.plural));
    items(&role["rules"]).any(|rule| {
        has(&rule["apiGroups"], &[&crd.group])
            && has(&rule["resources"], &["*", "*/status", &status, &finalizers])
            && has(&rule["verbs"], &["*", "update", "patch"])
    })
}

impl<'a> Search<'a> {
    /// `known` are the owners that the run has met before. They stay, though a merge may have changed what they list.
    pub async fn run(
        session: &'a Session,
        (here, place): (&'a Api, &'a Place),
        plan: &Plan,
        known: &[Owner],
    ) -> Result<Found> {
        let (applications, owners, earlier, rolled_out, unknown) = Default::default();
        let may_list_applications = true;
        let mut search =
            Self { session, here, place, applications, may_list_applications, owners, earlier, rolled_out, unknown };
        search.list_applications().await?;
        for owner in known {
            if let Some(object) = place.api.find(&owner.id.as_resource()).await? {
                search.owners.insert(owner.id.clone(), (owner.clone(), object));
            }
        }
        let timeline = Timeline::of(plan);
        search.find_owners_of_crds(timeline.crds().map(|(name, _)| name)).await?;
        if search.has_any_installer().await? {
            search.find_planned_owners(plan, &timeline).await?;
            let crds = |wanted: fn(&CrdTimeline<'_>) -> bool| {
                let chosen = timeline.crds().filter(move |(_, crd)| wanted(crd));
                chosen.filter_map(|(_, crd)| crd.installed())
            };
            if known.is_empty() && !search.owners.is_empty() {
                search.find_owners_of_operator(&crds(|_| true).collect::<Vec<_>>()).await?;
            }
            for crd in crds(changes_manifests).filter(|_| known.is_empty()) {
                match search.find_owners_of_objects(&crd).await {
                    // The check of permissions names that.
                    Err(error) if is_forbidden(&error) && !search.may_read_objects(&crd).await? => {}
                    found => found?,
                }
            }
            search.find_parents().await?;
            search.find_dependencies().await?;
        }
        Ok(search.conclude())
    }

    async fn has_any_installer(&self) -> Result<bool> {
        let mut has_any = !self.applications.is_empty();
        for kind in Kind::OF_FLUX {
            has_any = has_any || self.place.api.resource(kind.group(), kind.name()).await?.is_some();
        }
        Ok(has_any)
    }

    async fn list_applications(&mut self) -> Result<()> {
        let api = &self.place.api;
        let Some(resource) = api.resource(ARGO_CD_GROUP, Kind::Application.name()).await? else { return Ok(()) };
        let mut pages = api.cluster.pages(&resource);
        loop {
            let page = match pages.next().await {
                Ok(Some(page)) => page,
                Err(error) if !is_forbidden(&error) => return Err(error),
                end => {
                    self.may_list_applications = end.is_ok();
                    return Ok(());
                }
            };
            self.applications.extend(page.items.iter().map(|application| {
                let destination = &application["spec"]["destination"];
                let destination = destination["server"].as_str().or(destination["name"].as_str()).unwrap_or_default();
                Listed {
                    id: OwnerId::new(Kind::Application, application),
                    destination: destination.trim_end_matches('/').to_owned(),
                    inventory: inventory(application),
                }
            }));
        }
    }

    /// `is_beside_owners` says that the resource lies in the owners' cluster, and not in the run's.
    fn applications_for(&self, is_beside_owners: bool) -> impl Iterator<Item = &Listed> {
        let is_same_cluster = !self.place.is_other_cluster;
        self.applications.iter().filter(move |Listed { destination, .. }| {
            (IN_CLUSTER.contains(&destination.as_str()) && (is_beside_owners || is_same_cluster))
                || (self.place.destinations.contains(destination) && (!is_beside_owners || is_same_cluster))
        })
    }

    fn applications_with(&self, is_beside_owners: bool, is_wanted: impl Fn(&ResourceId) -> bool) -> Vec<OwnerId> {
        let found = self.applications_for(is_beside_owners).filter(|it| it.inventory.iter().any(&is_wanted));
        found.map(|application| application.id.clone()).collect()
    }

    fn owners_of(&self, resource: &Value, is_beside_owners: bool) -> Vec<OwnerId> {
        let id = ResourceId::of(resource);
        // Argo CD can list a cluster-scoped resource with the Application's namespace.
        let is_it = |it: &ResourceId| {
            (&it.group, &it.kind, &it.name) == (&id.group, &id.kind, &id.name)
                && (id.namespace.is_empty() || it.namespace == id.namespace)
        };
        self.applications_with(is_beside_owners, is_it).into_iter().chain(OwnerId::in_labels_of(resource)).collect()
    }

    /// What the user may not read is unknown, and the search goes on.
    async fn read(&mut self, id: &ResourceId) -> Result<Option<Value>> {
        match self.place.api.find(id).await {
            Err(error) if is_forbidden(&error) => {
                self.unknown.insert(format!("you may not get the {id}"));
                Ok(None)
            }
            found => found,
        }
    }

    /// None if there is no such owner of a resource that lies there.
    async fn admit(&mut self, id: &OwnerId, is_beside_owners: bool) -> Result<Option<&mut Owner>> {
        if !self.owners.contains_key(id) {
            let Some(object) = self.read(&id.as_resource()).await? else { return Ok(None) };
            let is_for_other_cluster = self.place.is_other_cluster && !is_beside_owners;
            if id.kind != Kind::Application && object["spec"]["kubeConfig"].is_object() != is_for_other_cluster {
                return Ok(None);
            }
            let owner = Owner {
                id: id.clone(),
                is_in_other_cluster: self.place.is_other_cluster,
                crds: BTreeSet::new(),
                roles: BTreeSet::new(),
                children: BTreeSet::new(),
                pause: None,
                projects: BTreeSet::new(),
                was_failing: argocd::is_failing(&object) || flux::is_failing(&object),
                is_partly_synced: false,
                hold: None,
            };
            self.owners.insert(id.clone(), (owner, object));
        }
        Ok(self.owners.get_mut(id).map(|(owner, _)| owner))
    }

    async fn find_owners_of_crds(&mut self, names: impl Iterator<Item = &str>) -> Result<()> {
        let session = self.session;
        let read = async |name: &str| {
            let name = ObjectName { namespace: None, name: name.to_owned() };
            match session.cluster.get_metadata(&crd_resource(), &name).await {
                // The check of permissions names that, with all else that is missing.
                Err(error) if error.code() == Some(403) => Ok(None),
                found => Ok(found?),
            }
        };
        for mut crd in session.for_each_crd(names.map(&read)).await?.into_iter().flatten() {
            (crd["apiVersion"], crd["kind"]) = (crd_resource().api_version().into(), crd_resource().kind.into());
            let (name, ids) = (object::name(&crd), self.owners_of(&crd, false));
            for id in &ids {
                match self.admit(id, false).await? {
                    Some(owner) => _ = owner.crds.insert(name.to_owned()),
                    None => {
                        self.unknown.insert(format!("the labels of {name} name the {id}, which was not found"));
                    }
                }
            }
            let mut managers = object::meta_list(&crd, "managedFields").iter().map(|entry| text(&entry["manager"]));
            let is_known = self.owners.values().any(|(owner, _)| owner.crds.contains(name));
            if !is_known && ids.is_empty() && managers.any(field_manager::is_argo_cd) {
                self.note_unknown_application(name);
            }
        }
        Ok(())
    }

    /// The pull request may hand a CRD to an owner that has never written it.
    async fn find_planned_owners(&mut self, plan: &Plan, timeline: &Timeline<'_>) -> Result<()> {
        for crd in plan.crds.iter().filter(|crd| timeline.crd(&crd.name).actions().next().is_some()) {
            let Some(id) = crd.source.as_ref().and_then(OwnerId::of_source) else { continue };
            let is_for_here = id.kind != Kind::Application || self.applications_for(false).any(|it| it.id == id);
            if is_for_here && let Some(owner) = self.admit(&id, false).await? {
                owner.crds.insert(crd.name.clone());
            }
        }
        Ok(())
    }

    fn note_unknown_application(&mut self, crd: &str) {
        let lists_it = |it: &&Listed| it.inventory.iter().any(|resource| resource.is_crd() && resource.name == crd);
        let destinations: BTreeSet<_> = self.applications.iter().filter(lists_it).map(|it| &it.destination).collect();
        let finding = match (self.may_list_applications, destinations.is_empty()) {
            (false, _) => "you may not list Applications".to_owned(),
            (true, true) => "no Application there lists it".to_owned(),
            (true, false) => format!(
                "the Applications that list it are for {}; if one of those is this cluster, give it as --installer-destination",
                listed(destinations)
            ),
        };
        self.unknown.insert(format!("Argo CD has written {crd}, and {finding}"));
    }

    async fn find_owners_of_operator(&mut self, crds: &[Crd]) -> Result<()> {
        let mut named: Vec<_> = (self.session.options.operator_to_stop.iter())
            .map(|name| ("apps", "Deployment", name.clone()))
            .chain(crds.iter().filter_map(|crd| Some(("", "Service", crd.conversion.service()?))))
            .map(|(group, kind, name)| ResourceId::new(group, kind, &name.namespace.unwrap_or_default(), &name.name))
            .collect();
        named.dedup();
        let mut parts = Vec::new();
        let read = async {
            for kind in ["ClusterRole", "Role"] {
                let Some(resource) = self.here.resource(RBAC, kind).await? else { continue };
                let mut pages = self.here.cluster.pages(&resource);
                while let Some(page) = pages.next().await? {
                    let is_wanted = |role: &Value| crds.iter().any(|crd| is_role_of_operator(role, crd));
                    parts.extend(page.items.into_iter().filter(is_wanted));
                }
            }
            for id in &named {
                parts.extend(self.here.find(id).await?);
            }
            anyhow::Ok(())
        };
        match read.await {
            Err(error) if is_forbidden(&error) => self.session.say(&format!(
                "warning: an operator that is installed apart from its CRDs cannot be found, and would not be paused: {error:#}"
            )),
            other => other?,
        }
        for id in parts.iter().flat_map(|part| self.owners_of(part, false)).collect::<BTreeSet<_>>() {
            // A role of the same kind may be that of a team.
            let resources = self.read(&id.as_resource()).await?.map(|it| inventory(&it)).unwrap_or_default();
            if (resources.is_empty() || resources.iter().any(ResourceId::is_workload))
                && let Some(owner) = self.admit(&id, false).await?
            {
                owner.roles.insert(Role::Operator);
            }
        }
        Ok(())
    }

    async fn may_read_objects(&self, crd: &Crd) -> Result<bool> {
        let crds = crd_resource();
        let needed = [
            Permission::new("get", &crds.group, &crds.plural).named(&crd.name),
            Permission::new("list", &crd.group, &crd.plural),
        ];
        Ok(self.session.cluster.lacking(needed).await?.is_empty())
    }

    async fn find_owners_of_objects(&mut self, crd: &Crd) -> Result<()> {
        let is_of_crd = |resource: &ResourceId| resource.group == crd.group && resource.kind == crd.kind;
        let mut ids = BTreeSet::from_iter(self.applications_with(false, is_of_crd));
        let live = self.session.cluster.crd(&crd.name).await?.map(|live| live.crd);
        // The version that etcd holds needs no conversion webhook.
        for crd in live.iter().filter(|crd| crd.request_version().served) {
            let resource = Resource::of(crd, &crd.request_version().name);
            for kind in Kind::OF_FLUX {
                if self.place.api.resource(kind.group(), kind.name()).await?.is_none() {
                    continue;
                }
                let mut pages = self.session.cluster.labelled_metadata_pages(&resource, None, &kind.name_label());
                while let Some(page) = pages.next().await? {
                    ids.extend(page.items.iter().flat_map(OwnerId::in_labels_of));
                }
            }
        }
        for id in ids {
            match self.admit(&id, false).await? {
                Some(owner) => _ = owner.roles.insert(Role::Objects),
                // Labels outlive an owner that was deleted, so this stops nothing.
                None => self.session.say(&format!(
                    "warning: objects of {} have the labels of the {id}, which was not found and is not paused",
                    crd.name
                )),
            }
        }
        Ok(())
    }

    async fn find_parents(&mut self) -> Result<()> {
        let mut searched = BTreeSet::new();
        // An owner that comes to need a pause is searched again, for the owner of its project.
        let state = |owner: &Owner| (owner.id.clone(), needs_pause(owner));
        while let Some((owner, object)) = self.owners.values().find(|(it, _)| !searched.contains(&state(it))).cloned() {
            searched.insert(state(&owner));
            let child = self.application_set_of(&object).await?.unwrap_or_else(|| object.clone());
            if child["spec"]["strategy"]["type"] == "RollingSync" {
                self.rolled_out.insert(owner.id.clone());
            }
            for id in self.owners_of(&child, true).into_iter().filter(|id| *id != owner.id) {
                let Some(parent) = self.admit(&id, true).await? else { continue };
                parent.children.insert(ResourceId::of(&child));
                parent.roles.insert(Role::Prerequisite);
                // Only a Kustomization can be told to leave one resource alone.
                if owner.id.kind != Kind::Application && needs_pause(&owner) && id.kind != Kind::Kustomization {
                    parent.roles.insert(Role::UndoesPause);
                }
                self.earlier.entry(owner.id.clone()).or_default().insert(id);
            }
            if owner.id.kind == Kind::Application && needs_pause(&owner) && self.is_active(&owner.id, &object) {
                self.find_owners_of_project(&owner.id, &object).await?;
            }
        }
        Ok(())
    }

    async fn application_set_of(&mut self, object: &Value) -> Result<Option<Value>> {
        let references = object::meta_list(object, "ownerReferences");
        let Some(set) = references.iter().find(|it| it["kind"] == "ApplicationSet") else { return Ok(None) };
        let id =
            ResourceId::new(ARGO_CD_GROUP, "ApplicationSet", object::meta(object, "namespace"), text(&set["name"]));
        self.read(&id).await
    }

    fn is_active(&self, id: &OwnerId, object: &Value) -> bool {
        syncs_by_itself(id, object) || self.rolled_out.contains(id)
    }

    async fn find_owners_of_project(&mut self, application: &OwnerId, object: &Value) -> Result<()> {
        let project = match self.place.api.get(&argocd::project_of(object)).await {
            // The check of permissions names that.
            Err(error) if is_forbidden(&error) => return Ok(()),
            project => project?,
        };
        for id in self.owners_of(&project, true) {
            let Some(found) = self.read(&id.as_resource()).await? else { continue };
            if argocd::would_remove_windows(&found, &project)
                && let Some(owner) = self.admit(&id, true).await?
            {
                owner.roles.insert(Role::UndoesPause);
                self.earlier.entry(application.clone()).or_default().insert(id);
            }
        }
        Ok(())
    }

    /// Flux does not sync an object before those in its `dependsOn` have the same revision, suspended or not.
    async fn find_dependencies(&mut self) -> Result<()> {
        for (owner, object) in self.owners.values().cloned().collect::<Vec<_>>() {
            let syncs_at_gate = owner.installs_release() || owner.has(Role::Prerequisite);
            let (mut seen, mut dependents) = (BTreeSet::new(), vec![object]);
            while let Some(dependent) = dependents.pop() {
                for reference in items(&dependent["spec"]["dependsOn"]) {
                    let namespace = reference["namespace"].as_str().or(object::namespace(&dependent));
                    let (namespace, name) = (namespace.unwrap_or_default().into(), text(&reference["name"]).into());
                    let id = OwnerId { kind: owner.id.kind, namespace, name };
                    if seen.insert(id.clone()) {
                        dependents.extend(self.read(&id.as_resource()).await?);
                    }
                }
            }
            for id in seen {
                let Some((dependency, _)) = self.owners.get_mut(&id) else { continue };
                if syncs_at_gate && id.kind == Kind::Kustomization {
                    dependency.roles.insert(Role::Prerequisite);
                }
                self.earlier.entry(owner.id.clone()).or_default().insert(id);
            }
        }
        Ok(())
    }

    fn conclude(mut self) -> Found {
        let mut starts: Vec<_> = self.owners.values().map(|(it, _)| (it.crds.is_empty(), it.id.clone())).collect();
        starts.sort();
        let mut owners = Vec::new();
        for (_, id) in starts {
            self.add_in_order(&id, &mut owners);
        }
        Found { owners, unknown: self.unknown }
    }

    fn add_in_order(&mut self, id: &OwnerId, ordered: &mut Vec<Owner>) {
        let Some((mut owner, object)) = self.owners.remove(id) else { return };
        for earlier in self.earlier.remove(id).unwrap_or_default() {
            self.add_in_order(&earlier, ordered);
        }
        if needs_pause(&owner) && !owner.is_paused_by_run() && owner.hold.is_none() {
            let is_ours = self.is_active(&owner.id, &object) || flux::is_suspended_by_a_run(&object);
            owner.pause = Some(if is_ours { Pause::ByRun } else { Pause::ByOthers });
        }
        if id.kind == Kind::Application && owner.is_paused_by_run() {
            owner.projects.insert(argocd::project_of(&object));
        }
        ordered.push(owner);
    }
}

fn needs_pause(owner: &Owner) -> bool {
    owner.installs_release() || owner.has(Role::Objects) || owner.has(Role::UndoesPause)
}

pub fn syncs_by_itself(id: &OwnerId, object: &Value) -> bool {
    if id.kind == Kind::Application { argocd::is_automated(object) } else { !flux::is_suspended(object) }
}

pub fn check_can_be_paused(owner: &Owner, object: &Value) -> Result<()> {
    ensure!(
        !owner.is_paused_by_run() || !flux::is_kept_running(object),
        "the manifest of the {} says suspend: false, so its parent would resume it during the run. Take that line out of Git first",
        owner.id
    );
    Ok(())
}
