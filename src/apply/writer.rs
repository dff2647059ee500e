//! Writes single objects. Every write names the resourceVersion that it was computed from, so none overwrites
//! another writer's, and none can create an object.

use std::time::Duration;

use anyhow::anyhow;

use crate::apply::compare::shortfalls;
use crate::apply::for_each_object::Failure;
use crate::apply::managed_fields;
use crate::apply::session::Session;
use crate::cluster::{Cluster, Request, Resource};
use crate::crd::{Crd, ObjectName, Version};
use crate::json::{Value, json};
use crate::plan::rules::{Verb, gives_up};
use crate::simulate::prune::PruneCause;
use crate::simulate::{Server, set_status};
use crate::words::listed;

const MAX_CONFLICTS: u32 = 20;

/// How one try at an object ended.
pub enum Try<T> {
    Done(T),
    /// The object has been written or deleted since it was read.
    Stale,
}

impl<T> Try<T> {
    pub fn map<U>(self, with: impl FnOnce(T) -> U) -> Try<U> {
        match self {
            Self::Done(done) => Try::Done(with(done)),
            Self::Stale => Try::Stale,
        }
    }
}

/// Sends a write, and tells a lost race from a failure.
pub async fn send(cluster: &Cluster, request: Request) -> Result<Try<Value>, Failure> {
    match cluster.call(request).await {
        Ok(written) => Ok(Try::Done(written)),
        Err(error) if error.is_absent() || error.is_conflict() => Ok(Try::Stale),
        Err(error) => Err(error.into()),
    }
}

/// Tries again from a fresh read for as long as others get there first. Nothing if the object is deleted.
pub async fn until_written<T>(
    cluster: &Cluster,
    path: &str,
    mut object: Value,
    attempt: impl AsyncFn(&Value) -> Result<Try<T>, Failure>,
) -> Result<Option<T>, Failure> {
    for conflicts in 0..MAX_CONFLICTS {
        if let Try::Done(done) = attempt(&object).await? {
            return Ok(Some(done));
        }
        tokio::time::sleep(Duration::from_millis(u64::from(conflicts * conflicts))).await;
        match cluster.find(Request::get(path)).await? {
            Some(fresh) => object = fresh,
            None => return Ok(None),
        }
    }
    Err(Failure::Object(format!("others wrote it first {MAX_CONFLICTS} times in a row")))
}

pub fn metadata_patch(object: &Value, field: &str, value: Option<Value>) -> Value {
    let mut patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}});
    value.into_iter().for_each(|value| patch["metadata"][field] = value);
    patch
}

/// Returns the fields that a write took for crdplan to their owners, in a write of its own: the server would
/// override it in the same one.
pub async fn restore_field_managers(
    cluster: &Cluster,
    path: &str,
    before: &[Value],
    written: Value,
    rules: &[Verb],
) -> Result<(), Failure> {
    let attempt =
        async |object: &Value| match managed_fields::given_back(before, managed_fields::entries(object), rules) {
            Some(entries) => {
                send(cluster, Request::patch(path, &metadata_patch(object, "managedFields", Some(entries.into()))))
                    .await
            }
            None => Ok(Try::Done(Value::Null)),
        };
    until_written(cluster, path, written, attempt).await.map(drop)
}

/// Writes the objects of one CRD through its main version.
pub struct Writer<'a> {
    session: &'a Session,
    pub server: Server,
    resource: Resource,
    /// The versions that `managedFields` may go on naming.
    kept_managers: Vec<String>,
}

impl<'a> Writer<'a> {
    pub fn new(session: &'a Session, live: &Crd, kept_managers: Vec<String>) -> Self {
        Self {
            session,
            server: Server::new(live.clone(), session.kube_version),
            resource: Resource::of(live, &live.request_version().name),
            kept_managers,
        }
    }

    pub fn version(&self) -> &Version {
        self.server.crd.request_version()
    }

    pub fn path(&self, object: &Value) -> String {
        self.resource.path(&ObjectName::of(object))
    }

    pub fn repaired_managers(&self, object: &Value) -> Option<Vec<Value>> {
        managed_fields::relabelled(managed_fields::entries(object), &self.kept_managers, &self.resource.api_version())
    }

    async fn send(&self, request: Request) -> Result<Try<Value>, Failure> {
        send(&self.session.cluster, request.dry_run(self.session.options.is_dry)).await
    }

    /// Refuses a write that the schemas would prune.
    fn check_fits(&self, content: &Value, rules: &[Verb]) -> Result<(), Failure> {
        let crd = &self.server.crd;
        let versions = [
            Some(crd.request_version()),
            Some(crd.storage()).filter(|storage| !storage.served && !crd.conversion.is_webhook()),
        ];
        let mut pruned_fields =
            versions.into_iter().flatten().flat_map(|version| self.server.pruned_fields(version, content));
        match pruned_fields.find(|pruned| pruned.cause != PruneCause::Null && !gives_up(rules, &pruned.path, content)) {
            Some(pruned) => Err(Failure::Object(format!("a write would prune {}, so it was not written", pruned.path))),
            None => Ok(()),
        }
    }

    /// What the server lost in a write, nothing else would show until `verify`. One such object stops the run.
    fn check_kept(&self, sent: &Value, written: &Value) -> Result<(), Failure> {
        let lost: Vec<_> = shortfalls(sent, written)
            .into_iter()
            .filter(|found| found.is_missing && !found.path.begins_with("metadata"))
            .map(|found| found.path)
            .collect();
        match lost.is_empty() {
            true => Ok(()),
            false => Err(anyhow!("the server dropped {} in the write; a mutating webhook or a change to the CRD may be the cause, and the backup has the values", listed(lost)).into()),
        }
    }

    /// Stores the object as it is, with its `managedFields` repaired. Returns it as written.
    pub async fn migrate_storage(&self, object: Value) -> Result<Option<Value>, Failure> {
        let path = self.path(&object);
        let attempt = async |object: &Value| {
            self.check_fits(object, &[])?;
            let repaired = self.repaired_managers(object);
            let written = match self
                .send(Request::patch(&path, &metadata_patch(object, "managedFields", repaired.map(Value::from))))
                .await?
            {
                Try::Done(written) => written,
                lost_race => return Ok(lost_race),
            };
            self.check_kept(object, &written)?;
            if !managed_fields::entries(&written).is_empty() || managed_fields::entries(object).is_empty() {
                return Ok(Try::Done(written));
            }
            // The server erases all entries if one names a version that cannot describe the object.
            let entries =
                managed_fields::relabelled(managed_fields::entries(object), &[], &self.resource.api_version())
                    .unwrap_or_else(|| managed_fields::entries(object).to_vec());
            let restore = async |erased: &Value| {
                self.send(Request::patch(&path, &metadata_patch(erased, "managedFields", Some(entries.clone().into()))))
                    .await
            };
            Ok(until_written(&self.session.cluster, &path, written, restore).await?.map_or(Try::Stale, Try::Done))
        };
        until_written(&self.session.cluster, &path, object, attempt).await
    }

    /// Replaces `old` by `new`. A status that is a subresource takes a write of its own, first if `status_first`.
    pub async fn replace(
        &self,
        old: &Value,
        new: &Value,
        rules: &[Verb],
        status_first: bool,
    ) -> Result<Try<Value>, Failure> {
        self.check_fits(new, rules)?;
        let (path, mut main) = (self.path(old), new.clone());
        let has_status_write = self.version().has_status_subresource() && old["status"] != new["status"];
        if has_status_write {
            set_status(&mut main, old.get("status"));
        }
        let mut paths = vec![(main != *old).then(|| path.clone()), has_status_write.then(|| format!("{path}/status"))];
        if status_first {
            paths.reverse();
        }
        let mut written = old.clone();
        for path in paths.into_iter().flatten() {
            let mut body = new.clone();
            body["metadata"]["resourceVersion"] = written["metadata"]["resourceVersion"].take();
            body["metadata"]["managedFields"] = written["metadata"]["managedFields"].take();
            written = match self.send(Request::put(path, &body)).await? {
                Try::Done(written) => written,
                lost_race => return Ok(lost_race),
            };
        }
        if !self.session.options.is_dry {
            self.check_kept(new, &written)?;
            restore_field_managers(&self.session.cluster, &path, managed_fields::entries(old), written.clone(), rules)
                .await?;
        }
        Ok(Try::Done(written))
    }
}
