//! Which resources a server has.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};

use super::client::Deadlines;
use super::resource::version_path;
use super::{ApiRequest, Cluster, Error, Resource, url_encode};

const CORE_VERSION: &str = "v1";
/// An aggregated API that is down answers 503, or nothing, for as long as it is asked.
const AGGREGATED_API_TIMEOUT: Duration = Duration::from_secs(10);
const AGGREGATED_API_RETRY: Duration = Duration::from_secs(2);
/// The aggregated APIs that are most often down. Their objects cannot be written, so none has an owner.
const READ_ONLY_GROUPS: [&str; 3] = ["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"];

/// A resource as discovery describes it.
pub struct Discovered {
    pub resource: Resource,
    pub storage_hash: Option<String>,
    pub verbs: Vec<String>,
}

impl Discovered {
    fn can_have_owners(&self) -> bool {
        let allows = |verb: &str| self.verbs.iter().any(|allowed| allowed == verb);
        allows("list") && allows("patch") && self.resource.kind != "Event"
    }

    fn is_storage_version(&self) -> bool {
        self.storage_hash == Some(self.resource.storage_hash())
    }
}

impl Cluster {
    /// The resources of one group version, without subresources. Empty if the version is not served.
    pub async fn resources_in(&self, group: &str, version: &str) -> Result<Vec<Discovered>, Error> {
        let request = ApiRequest::get_path(&version_path(group, version))?;
        let list: APIResourceList = match self.call_for(request, "a list of resources").await {
            Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
            list => list?,
        };
        let resources = list.resources.into_iter().filter(|entry| !entry.name.contains('/'));
        let discovered = resources.map(|entry| Discovered {
            resource: Resource {
                group: group.to_owned(),
                version: version.to_owned(),
                plural: entry.name,
                kind: entry.kind,
                is_namespaced: entry.namespaced,
            },
            storage_hash: entry.storage_version_hash,
            verbs: entry.verbs,
        });
        Ok(discovered.collect())
    }

    /// The resources of a group in all its versions, the preferred version first.
    pub async fn resources_of_group(&self, group: &str) -> Result<Vec<Resource>, Error> {
        Ok(self.discover_group(group).await?.into_iter().map(|found| found.resource).collect())
    }

    /// As `resources_of_group`, with each resource in its storage version first.
    pub async fn resources_by_storage(&self, group: &str) -> Result<Vec<Resource>, Error> {
        let mut discovered = self.discover_group(group).await?;
        discovered.sort_by_cached_key(|found| !found.is_storage_version());
        Ok(discovered.into_iter().map(|found| found.resource).collect())
    }

    async fn discover_group(&self, group: &str) -> Result<Vec<Discovered>, Error> {
        let mut discovered = Vec::new();
        for version in self.versions_of_group(group).await? {
            discovered.extend(self.resources_in(group, &version).await?);
        }
        Ok(discovered)
    }

    async fn versions_of_group(&self, group: &str) -> Result<Vec<String>, Error> {
        if group.is_empty() {
            return Ok(vec![CORE_VERSION.to_owned()]);
        }
        let request = ApiRequest::get_path(&format!("/apis/{}", url_encode(group)))?;
        match self.call_for::<APIGroup>(request, "an API group").await {
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            found => Ok(found?.versions.into_iter().map(|entry| entry.version).collect()),
        }
    }

    /// Every resource whose objects can have owners, and the group versions that did not answer. Each resource is
    /// given in its storage version where that is served, since a write through a narrower one would erase fields.
    pub async fn ownable_resources(&self) -> Result<(Vec<Resource>, Vec<String>), Error> {
        let mut unavailable = Vec::new();
        let list: APIGroupList = match self.call_for(ApiRequest::get_path("/apis")?, "a list of API groups").await {
            Err(error) if error.concerns_only_this_request() => {
                unavailable.push("the API groups".to_owned());
                APIGroupList::default()
            }
            list => list?,
        };
        let mut group_versions = Vec::new();
        for group in list.groups.iter().filter(|group| !READ_ONLY_GROUPS.contains(&group.name.as_str())) {
            group_versions.extend(group.versions.iter().map(|entry| (group.name.as_str(), entry.version.as_str())));
        }
        group_versions.push(("", CORE_VERSION));

        let impatient = self.with_deadlines(Deadlines {
            attempt: self.deadlines.attempt.min(AGGREGATED_API_TIMEOUT),
            ..Deadlines::strict(AGGREGATED_API_RETRY)
        });
        let requests = group_versions.iter().map(|(group, version)| impatient.resources_in(group, version));
        let answers: Vec<_> = stream::iter(requests).buffered(8).collect().await;

        let mut ownable = BTreeMap::new();
        for ((group, version), answer) in group_versions.iter().zip(answers) {
            let Ok(entries) = answer else {
                unavailable.push(format!("the API {group}/{version}"));
                continue;
            };
            for entry in entries.into_iter().filter(Discovered::can_have_owners) {
                let name = entry.resource.to_string();
                if entry.is_storage_version() || !ownable.contains_key(&name) {
                    ownable.insert(name, entry.resource);
                }
            }
        }
        Ok((ownable.into_values().collect(), unavailable))
    }
}
