//! The permissions that it takes to change the `ownerReferences` of the dependents that exist now.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::StreamExt;

use crate::cluster::{Cluster, Permission, Resource, WriteMode, crd_resource};
use crate::crd::{ObjectName, object};
use crate::json::{Value, json};
use crate::plan::{Action, Plan, Rewrite, Step, UndoAction};

#[derive(Default)]
pub struct DependentPermissions {
    pub always: BTreeSet<Permission>,
    /// Needed as well under the admission plugin OwnerReferencesPermissionEnforcement, which OpenShift enables.
    pub where_enforced: BTreeSet<Permission>,
    sample: Option<(Resource, Value)>,
}

impl DependentPermissions {
    pub async fn find(cluster: &Cluster, plan: &Plan, steps: &[Step]) -> Result<Self> {
        let mut copies = Vec::new();
        let mut departing_owners = Vec::new();
        for step in steps {
            match (&step.action, &step.crd) {
                (Action::Copy { to, .. } | Action::Undo(UndoAction::Copy { to, .. }), Some(from)) => {
                    copies.extend(plan.installed(from).map(|from| (from, to)))
                }
                (Action::Rewrite(Rewrite::OwnerReferences { owners }), _) => departing_owners.extend(owners),
                _ => {}
            }
        }
        let crd_of_new_owner = |reference: &Value| {
            let group_kind = (object::group_version(reference).0, object::kind(reference));
            let copied = copies.iter().find(|(from, _)| group_kind == (&from.group, &from.kind)).map(|(_, to)| *to);
            copied.or_else(|| Some(&plan.recreation()?.kind_of(reference)?.crd))
        };
        let changes = |reference: &Value| {
            crd_of_new_owner(reference).is_some() || departing_owners.iter().any(|owner| owner.is_stale(reference))
        };

        let mut found = Self::default();
        let (resources, _) = cluster.ownable_resources().await?;
        let mut pages = std::pin::pin!(cluster.dependents(&resources, &changes));
        while let Some((resource, page)) = pages.next().await {
            // A resource that cannot be listed is reported with the permissions to list.
            for dependent in page.unwrap_or_default() {
                let on_resource = |verb| Permission::new(verb, &resource.group, &resource.plural);
                found.always.extend(["get", "patch"].map(on_resource));
                found.where_enforced.insert(on_resource("delete"));
                // If it is a custom resource, its CRD is changed for a moment, to save the values that it hides.
                if resource.group.contains('.') {
                    let crds = crd_resource();
                    found.always.extend(
                        ["get", "update"]
                            .map(|verb| Permission::new(verb, &crds.group, &crds.plural).named(&resource.to_string())),
                    );
                }
                // A reference that blocks the deletion of a new owner is a change to that owner's finalizers.
                let references = object::meta_list(&dependent, "ownerReferences").iter();
                for new_owner in
                    references.filter(|owner| owner["blockOwnerDeletion"] == true).filter_map(crd_of_new_owner)
                {
                    let (plural, group) = new_owner.split_once('.').unwrap_or_default();
                    found.where_enforced.insert(Permission::new("update", group, &format!("{plural}/finalizers")));
                }
                found.sample.get_or_insert_with(|| (resource.clone(), dependent));
            }
        }
        Ok(found)
    }

    /// Those that the user lacks and this cluster asks for.
    pub async fn lacking(self, cluster: &Cluster) -> Result<Vec<Permission>> {
        let mut lacking = cluster.lacking(self.always).await?;
        let lacking_where_enforced = cluster.lacking(self.where_enforced).await?;
        if let Some((resource, dependent)) = &self.sample
            && !lacking_where_enforced.is_empty()
            && is_enforced(cluster, resource, dependent).await
        {
            lacking.extend(lacking_where_enforced);
        }
        Ok(lacking)
    }
}

/// No API lists the admission plugins. But only this one refuses a dry run that adds a blocking reference to a kind
/// that does not exist, and accepts a dry run that changes nothing.
#[expect(clippy::disallowed_methods, reason = "it sends only dry runs")]
async fn is_enforced(cluster: &Cluster, resource: &Resource, dependent: &Value) -> bool {
    let name = ObjectName::of(dependent);
    let try_with = async |references: &[Value]| {
        let patch = json!({"metadata": {"ownerReferences": references}});
        cluster.patch_object(resource, &name, &patch, WriteMode::DryRun).await
    };
    let references = object::meta_list(dependent, "ownerReferences");
    let probe = json!({
        "apiVersion": "crdplan.io/v0", "kind": "Probe", "name": "probe", "uid": "probe", "blockOwnerDeletion": true,
    });
    let is_refused = try_with(&[references, &[probe]].concat()).await.is_err_and(|error| error.code() == Some(403));
    is_refused && try_with(references).await.is_ok()
}
