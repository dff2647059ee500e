//! The objects of other kinds that bear on an upgrade: dependents, references, admission rules and webhook Services.
//!
//! Each is reduced to the fields that the checks read. Labels, annotations and specs can hold secrets, as a Secret's
//! last applied configuration does, and a snapshot stores whatever is passed on.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::Result;

use super::Scope;
use super::reading::{EachBatch, LISTS_AHEAD};
use crate::cluster::{Cluster, Error, Resource};
use crate::crd::object::references;
use crate::crd::{Crd, ObjectName, admission, object};
use crate::drift::is_built_in;
use crate::json::{Value, json};
use crate::plan::{ObjectRequest, OwnerKind};

const HELM_RELEASE_ANNOTATIONS: [&str; 2] = ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"];

/// By group and kind.
type OwnersByKind<'a> = HashMap<(&'a str, &'a str), &'a OwnerKind>;

/// Says which objects to read besides those of the CRDs in scope.
pub(super) struct RelatedObjects {
    /// For the group and kind of each CRD that is upgraded, the versions that every release serves and none deprecates.
    current_versions: HashMap<(String, String), Vec<String>>,
    /// Whether a version that is served today goes or is deprecated. Only then is the whole cluster searched.
    has_outdated_version: bool,
    /// Whether a new CRD names the Service of a conversion webhook.
    needs_services: bool,
    /// The names of all the cluster's CRDs.
    custom_resources: HashSet<String>,
    /// Whether every CRD is in scope, so that one which cannot be listed is named and does not end the reading.
    pub is_whole_cluster: bool,
}

impl RelatedObjects {
    pub fn new<'a>(installed: impl Iterator<Item = &'a Crd>, scope: &Scope<'_>, crd_index: &[Value]) -> Self {
        let mut current_versions = HashMap::new();
        let mut has_outdated_version = false;
        for crd in installed {
            let mut targets: Vec<_> = scope.releases.iter().filter_map(|release| release.crds.get(&crd.name)).collect();
            if scope.is_every_crd() {
                targets.push(crd);
            }
            let Some(last) = targets.last() else { continue };
            let is_current = |name: &str| {
                targets.iter().all(|target| target.version(name).is_some_and(|new| new.served && !new.is_deprecated()))
            };
            has_outdated_version |= crd.served().any(|version| !is_current(&version.name));
            let current = last.versions.iter().map(|version| version.name.clone()).filter(|name| is_current(name));
            current_versions.insert((crd.group.clone(), crd.kind.clone()), current.collect());
        }
        Self {
            current_versions,
            has_outdated_version,
            is_whole_cluster: scope.is_every_crd(),
            needs_services: scope.new_crds().any(|crd| crd.conversion.service().is_some()),
            custom_resources: crd_index.iter().map(|crd| object::name(crd).to_owned()).collect(),
        }
    }

    /// Returns the resources that could not be listed, and that may bear on the upgrade.
    pub async fn read(&self, cluster: &Cluster, wanted: &ObjectRequest, each: EachBatch<'_>) -> Result<Vec<String>> {
        let ObjectRequest { reads: already_read, owners } = wanted;
        // What the role may not list is told apart from what the server has failed on.
        let mut failed = Vec::new();
        let (mut resources, mut unlisted) = if self.has_outdated_version || !owners.is_empty() {
            cluster.ownable_resources().await?
        } else {
            match self.resources_of_every_upgrade(cluster).await {
                Err(error) if error.concerns_only_this_request() => return Ok(vec!["the API groups".to_owned()]),
                resources => (resources?, Vec::new()),
            }
        };
        let already_read: HashSet<_> = already_read.iter().map(|(crd, _)| &crd.name).collect();
        resources.retain(|resource| !already_read.contains(&resource.to_string()));
        resources.retain(|resource| {
            self.may_hold_references(resource) || !owners.is_empty() || self.is_wanted_service(resource)
        });
        let owners_by_kind: OwnersByKind<'_> =
            owners.iter().map(|owner| ((owner.group.as_str(), owner.kind.as_str()), owner)).collect();
        // A list fetches its first page as soon as it is made, so the next few are under way while one is read.
        let mut not_begun = resources.iter().map(|resource| match self.may_hold_references(resource) {
            true => (resource, cluster.pages(resource)),
            false => (resource, cluster.metadata_pages(resource)),
        });
        let mut begun: VecDeque<_> = not_begun.by_ref().take(LISTS_AHEAD).collect();
        while let Some((resource, mut pages)) = begun.pop_front() {
            begun.extend(not_begun.next());
            loop {
                match pages.next().await {
                    Ok(Some(page)) => each(
                        page.items.iter().filter_map(|item| self.reduce(item, resource, &owners_by_kind)).collect(),
                    )?,
                    Ok(None) => break,
                    Err(error) => {
                        match error.downcast_ref::<Error>() {
                            Some(cause) if matches!(cause.code(), Some(403 | 404)) => {
                                unlisted.push(resource.to_string())
                            }
                            Some(cause) if cause.concerns_only_this_request() => failed.push(resource.to_string()),
                            _ => return Err(error),
                        }
                        break;
                    }
                }
            }
        }
        // While every version stays served, nothing that was not listed can be cut off.
        Ok(if owners.is_empty() { failed } else { [unlisted, failed].concat() })
    }

    /// An admission policy may guard the CRDs themselves, and a webhook's Service may be missing.
    async fn resources_of_every_upgrade(&self, cluster: &Cluster) -> Result<Vec<Resource>, Error> {
        let mut resources = cluster.resources_of_group(admission::GROUP).await?;
        resources.retain(|resource| resource.kind == admission::VALIDATING_POLICY);
        resources.truncate(1);
        if self.needs_services {
            let core = cluster.resources_of_group("").await?;
            resources.extend(core.into_iter().filter(|resource| self.is_wanted_service(resource)));
        }
        Ok(resources)
    }

    fn is_wanted_service(&self, resource: &Resource) -> bool {
        self.needs_services && resource.group.is_empty() && resource.kind == "Service"
    }

    fn may_hold_references(&self, resource: &Resource) -> bool {
        names_kinds_in_spec(&resource.group) || self.custom_resources.contains(&resource.to_string())
    }

    fn is_outdated(&self, reference: &Value) -> bool {
        let (group, version) = object::group_version(reference);
        let current = self.current_versions.get(&(group.to_owned(), object::kind(reference).to_owned()));
        current.is_some_and(|current| !current.iter().any(|name| name == version))
    }

    /// None for an object that has nothing to do with the upgrade.
    fn reduce(&self, item: &Value, resource: &Resource, owners: &OwnersByKind<'_>) -> Option<Value> {
        let mut reduced = name_and_owners(item);
        let is_stale = |reference: &Value| {
            let owner = owners.get(&(object::group_version(reference).0, object::kind(reference)));
            owner.is_some_and(|owner| owner.is_stale(reference))
        };
        let is_dependent = object::meta_list(item, "ownerReferences").iter().any(is_stale);

        let mut has_reference = false;
        for (key, child) in item.as_object().into_iter().flatten() {
            if references::can_lie_below(key)
                && let Some(kept) = references::only(child, &|reference| self.is_outdated(reference))
            {
                reduced[key.as_str()] = kept;
                has_reference = true;
            }
        }
        if has_reference && self.custom_resources.contains(&resource.to_string()) {
            // A rule that mends the reference has to name the object's CRD, which its kind does not tell.
            reduced["metadata"]["selfLink"] = resource.path(&ObjectName::of(item)).into();
        }
        let has_admission_rules = !admission::matchers(item).is_empty();
        if has_admission_rules {
            keep_admission_rules(item, &mut reduced);
        }
        (is_dependent || has_reference || has_admission_rules || self.is_wanted_service(resource)).then_some(reduced)
    }
}

/// Of the built-in kinds, only autoscalers and those of the admission API name other kinds outside their metadata.
pub(super) fn names_kinds_in_spec(group: &str) -> bool {
    ["autoscaling", admission::GROUP].contains(&group)
}

/// What any upgrade could need of an object of a built-in kind in a backup. None if no upgrade needs it.
pub(super) fn reduce_built_in(item: &Value) -> Option<Value> {
    let group = object::group_version(item).0;
    if names_kinds_in_spec(group) {
        return Some(item.clone());
    }
    let is_custom = |reference: &Value| !is_built_in(object::group_version(reference).0);
    let has_custom_owner = object::meta_list(item, "ownerReferences").iter().any(is_custom);
    let is_service = group.is_empty() && object::kind(item) == "Service";
    (has_custom_owner || is_service).then(|| name_and_owners(item))
}

fn name_and_owners(item: &Value) -> Value {
    let mut reduced = pick(item, &["apiVersion", "kind"]);
    reduced["metadata"] = pick(&item["metadata"], &["name", "namespace", "ownerReferences"]);
    reduced
}

fn keep_admission_rules(item: &Value, reduced: &mut Value) {
    reduced["metadata"]["annotations"] = pick(&item["metadata"]["annotations"], &HELM_RELEASE_ANNOTATIONS);
    for key in ["matchConstraints", "matchResources"] {
        if let Some(constraints) = item["spec"].get(key) {
            reduced["spec"][key] = pick(constraints, &["resourceRules", "matchPolicy"]);
        }
    }
    let reduce_webhook = |webhook: &Value| {
        let mut reduced = pick(webhook, &["name", "rules", "matchPolicy"]);
        reduced["clientConfig"] = json!({"service": webhook["clientConfig"]["service"]});
        reduced
    };
    if let Some(webhooks) = item["webhooks"].as_array() {
        reduced["webhooks"] = webhooks.iter().map(reduce_webhook).collect();
    }
}

fn pick(holder: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|key| Some((*key, holder.get(key)?.clone()))).collect()
}
