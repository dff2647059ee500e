//! Adds the mark of a storage version migration to a CRD, looks for it in answers, and removes it.

use kube::core::params::ListParams;

use super::crds::{LiveCrd, crd_resource};
use super::migration_mark::{COLUMNS, DESCRIPTION, MigrationMark};
use super::{ApiRequest, Cluster, Error, Resource, WriteMode};
use crate::json::{Value, json};

impl Cluster {
    /// Marks the request version, in place of any earlier mark. Returns the mark and the CRD's new generation. Fails
    /// with a conflict if the CRD is no longer `live`.
    #[expect(clippy::disallowed_methods, reason = "it writes a CRD")]
    pub async fn add_migration_mark(&self, live: &LiveCrd, mode: WriteMode) -> Result<(MigrationMark, i64), Error> {
        let mark = MigrationMark(format!("crdplan-migration-{}", live.generation()));
        let mut marked = live.json.clone();
        let versions = marked["spec"]["versions"].as_array_mut().into_iter().flatten();
        for version in versions.filter(|version| version["name"] == live.crd.request_version().name) {
            // The server shows Age only for a version that has no columns of its own.
            let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp", "description": DESCRIPTION});
            let mut columns = version[COLUMNS].as_array().cloned().unwrap_or_else(|| vec![age]);
            // Priority 1 keeps the column out of `kubectl get`, unless `-o wide` is given.
            columns.push(json!({"name": mark.0, "type": "string", "jsonPath": ".kind", "priority": 1, "description": DESCRIPTION}));
            version[COLUMNS] = columns.into();
        }
        let written = self.replace_object(&crd_resource(), &marked, mode).await?;
        Ok((mark, written["metadata"]["generation"].as_i64().unwrap_or_default()))
    }

    /// Returns the CRD's new generation. Fails with a conflict if the CRD is no longer `live`.
    #[expect(clippy::disallowed_methods, reason = "it writes a CRD")]
    pub async fn remove_migration_mark(&self, live: &LiveCrd) -> Result<i64, Error> {
        let written = self.replace_object(&crd_resource(), &live.json, WriteMode::Persist).await?;
        Ok(written["metadata"]["generation"].as_i64().unwrap_or_default())
    }

    /// Whether the API server that answers has loaded the CRD with this mark.
    pub async fn serves_mark(&self, resource: &Resource, mark: &MigrationMark) -> Result<bool, Error> {
        match self.call(ApiRequest::list(resource, None, &ListParams::default().limit(1))?.answered_as_table()?).await {
            // A server that lags may not know the version at all.
            Err(error) if error.code() == Some(404) => Ok(false),
            table => Ok(mark.is_in(&table?)),
        }
    }

    /// Sends a write of one object, and fails with `ServerLags` unless a server with this mark handled it.
    pub(super) async fn write_under_mark(&self, request: ApiRequest, mark: &MigrationMark) -> Result<Value, Error> {
        let mut table = match self.call(request.answered_as_table()?).await {
            Err(error) if error.status().is_some_and(|status| status.code == 404 && status.details.is_none()) => {
                return Err(Error::ServerLags);
            }
            table => table?,
        };
        if table["kind"] != "Table" {
            return Err(self.unexpected("a Table"));
        }
        if !mark.is_in(&table) {
            return Err(Error::ServerLags);
        }
        let row = table["rows"].as_array_mut().and_then(Vec::pop);
        let object = row.map(|mut row| row["object"].take()).filter(Value::is_object);
        object.ok_or_else(|| self.unexpected("a Table with the object"))
    }
}
