//! Lists of objects, a page at a time, with the next page fetched while this one is used.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use kube::core::params::ListParams;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{ApiRequest, Cluster, Error, Resource};
use crate::crd::{Crd, ObjectName, Version, diff, object};
use crate::json::Value;

const PAGE_SIZE: u32 = 500;

pub struct Page {
    pub items: Vec<Value>,
    /// How many more there are, if the server says.
    pub remaining: Option<u64>,
    pub resource_version: String,
}

pub struct Pages {
    receiver: mpsc::Receiver<Result<Page, Error>>,
    lister: Option<JoinHandle<()>>,
    what: String,
}

impl Pages {
    pub async fn next(&mut self) -> Result<Option<Page>> {
        let page = self.receiver.recv().await;
        let cannot = || format!("cannot list {}", self.what);
        // A task that panics closes the channel just as one that has finished does.
        if page.is_none()
            && let Some(lister) = self.lister.take()
        {
            lister.await.with_context(cannot)?;
        }
        page.transpose().with_context(cannot)
    }
}

/// The order of lists: that of etcd's keys.
pub fn storage_key(object: &Value) -> String {
    ObjectName::of(object).to_string()
}

/// Builds the request for a page of whole objects, or of their metadata.
type PageRequest = fn(&Resource, Option<&str>, &ListParams) -> Result<ApiRequest, Error>;

/// Fetches the pages of one list in turn.
struct Lister {
    cluster: Cluster,
    resource: Resource,
    /// None for all namespaces.
    namespace: Option<String>,
    request: PageRequest,
    params: ListParams,
}

impl Lister {
    async fn send_all(mut self, pages: mpsc::Sender<Result<Page, Error>>) {
        loop {
            let page = self.next_page().await;
            let is_last = page.is_err() || self.params.continue_token.is_none();
            if pages.send(page).await.is_err() || is_last {
                return;
            }
        }
    }

    async fn next_page(&mut self) -> Result<Page, Error> {
        let mut list = self.fetch().await?;
        // Kubernetes 1.30.3 leaves `items` out of an empty list of admission policies.
        if list.get("items").is_none() && !object::kind(&list).ends_with("List") {
            return Err(self.cluster.unexpected("a list"));
        }
        let mut items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        // Items of built-in kinds come without a kind, and those of a metadata list as PartialObjectMetadata.
        for item in items.iter_mut().filter(|item| item.is_object() && item["kind"] != self.resource.kind) {
            item["apiVersion"] = self.resource.api_version().into();
            item["kind"] = self.resource.kind.as_str().into();
        }
        let metadata = &list["metadata"];
        self.params.continue_token = metadata["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
        Ok(Page {
            items,
            remaining: metadata["remainingItemCount"].as_u64(),
            resource_version: metadata["resourceVersion"].as_str().unwrap_or_default().to_owned(),
        })
    }

    async fn fetch(&mut self) -> Result<Value, Error> {
        loop {
            let request = (self.request)(&self.resource, self.namespace.as_deref(), &self.params)?;
            let error = match self.cluster.call(request).await {
                Ok(list) => return Ok(list),
                Err(error) => error,
            };
            // An expired continue token comes with a fresh one, which goes on after the same key in the current data.
            let expired = error.status().filter(|status| status.code == 410);
            let fresh_token = expired.and_then(|status| status.metadata.as_ref()?.continue_.clone());
            if fresh_token.is_none() || fresh_token == self.params.continue_token {
                return Err(error);
            }
            self.params.continue_token = fresh_token;
        }
    }
}

impl Cluster {
    pub fn pages(&self, resource: &Resource) -> Pages {
        self.start_list(resource, ApiRequest::list, None, ListParams::default())
    }

    /// Only `metadata`, with the resource's own `apiVersion` and `kind`.
    pub fn metadata_pages(&self, resource: &Resource) -> Pages {
        self.start_list(resource, ApiRequest::list_metadata, None, ListParams::default())
    }

    /// As `metadata_pages`, of the objects that match a label selector, in one namespace or in all.
    pub fn labelled_metadata_pages(&self, resource: &Resource, namespace: Option<&str>, selector: &str) -> Pages {
        self.start_list(resource, ApiRequest::list_metadata, namespace, ListParams::default().labels(selector))
    }

    fn start_list(
        &self,
        resource: &Resource,
        request: PageRequest,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Pages {
        let (sender, receiver) = mpsc::channel(1);
        let params = params.limit(PAGE_SIZE);
        let namespace = namespace.map(str::to_owned);
        let lister = Lister { cluster: self.clone(), resource: resource.clone(), namespace, request, params };
        let lister = Some(tokio::spawn(lister.send_all(sender)));
        Pages { receiver, lister, what: format!("{resource} as {}", resource.version) }
    }

    /// A CRD's objects with everything that any served version shows of them.
    pub fn objects(&self, crd: &Crd, version: &str) -> Result<WholeObjects> {
        let through = crd
            .version(version)
            .filter(|version| version.served)
            .with_context(|| format!("cannot list {}: it serves no version", crd.name))?;
        let others =
            wider_versions(crd, through).map(|stored| Cursor::new(self, Resource::of(crd, &stored.name))).collect();
        Ok(WholeObjects { pages: self.pages(&Resource::of(crd, version)), others })
    }
}

/// The versions that objects may be stored in, and that can show more of them than `through` does.
pub fn wider_versions<'a>(crd: &'a Crd, through: &'a Version) -> impl Iterator<Item = &'a Version> {
    // A webhook moves fields on purpose, and `spec.preserveUnknownFields` switches pruning off.
    let reads_prune = !crd.conversion.is_webhook() && !crd.legacy_preserve;
    crd.possibly_stored()
        .filter(move |stored| reads_prune && stored.served && !diff::gaps(&stored.schema, &through.schema).is_empty())
}

/// An object stored in an older version can hold fields that only that version shows.
pub struct WholeObjects {
    pages: Pages,
    others: Vec<Cursor>,
}

impl WholeObjects {
    pub async fn next(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.pages.next().await? else { return Ok(None) };
        for other in &mut self.others {
            for object in &mut page.items {
                if let Some(view) = other
                    .seek(object)
                    .await?
                    .filter(|view| view["metadata"]["resourceVersion"] == object["metadata"]["resourceVersion"])
                {
                    object.fill_in(view);
                }
            }
        }
        Ok(Some(page))
    }
}

/// Finds objects that are asked for in list order, with one list instead of a request each.
pub struct Cursor {
    cluster: Cluster,
    resource: Resource,
    pages: Pages,
    ahead: VecDeque<Value>,
}

impl Cursor {
    pub fn new(cluster: &Cluster, resource: Resource) -> Self {
        Self { cluster: cluster.clone(), pages: cluster.pages(&resource), resource, ahead: VecDeque::new() }
    }

    /// The object with the same namespace and name. If the list lacks it, a GET confirms that it is absent.
    pub async fn seek(&mut self, object: &Value) -> Result<Option<Value>> {
        let wanted = storage_key(object);
        loop {
            match self.ahead.front().map(storage_key) {
                Some(key) if key < wanted => drop(self.ahead.pop_front()),
                Some(key) if key == wanted => return Ok(self.ahead.pop_front()),
                None if let Some(page) = self.pages.next().await? => self.ahead = page.items.into(),
                _ => break,
            }
        }
        let found = self.cluster.get_object(&self.resource, &ObjectName::of(object)).await;
        found.with_context(|| format!("cannot read {} {wanted}", self.resource))
    }
}
