//! Saves the custom resources that Helm is about to delete or overwrite, and puts back in a rollback what clients other
//! than Helm had written into them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};

use crate::apply::context::StepContext;
use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::apply::saved::hidden_values;
use crate::apply::saved::originals::Originals;
use crate::cluster::{LiveCrd, Permission, Resource, Tried, WriteMode, crd_resource};
use crate::crd::object::managed_fields;
use crate::crd::object::shortfall::shortfalls;
use crate::crd::selection::Selection;
use crate::crd::{Crd, FieldPath, ObjectName, Segment, object};
use crate::helm::Manifest;
use crate::installer::helm::{HELM_FIELD_MANAGER, HelmRelease};
use crate::json::Value;
use crate::stored::saved_values::Reason;
use crate::words::listed;

/// The objects that some manifests of a release name, by their CRD.
pub struct OwnObjects(Vec<(LiveCrd, BTreeSet<ObjectName>)>);

impl OwnObjects {
    pub async fn find(cx: &StepContext<'_>, release: &HelmRelease, manifests: &[Manifest]) -> Result<Self> {
        let resources = || manifests.iter().flat_map(Manifest::resources).map(|resource| resource.value);
        let groups: BTreeSet<_> = resources().map(|resource| object::group_version(resource).0).collect();
        let mut found = Vec::new();
        for metadata in cx.session.cluster.crd_index().await? {
            let name = object::name(&metadata);
            if name.split_once('.').is_some_and(|(_, group)| groups.contains(group))
                && let Some(live) = cx.session.cluster.crd(name).await?
            {
                let names = release.objects_of(&live.crd, resources());
                found.extend((!names.is_empty() && live.crd.request_version().served).then_some((live, names)));
            }
        }
        Ok(Self(found))
    }

    /// Hidden values show only under another CRD, and these CRDs may be another operator's.
    pub async fn check_permissions(&self, cx: &StepContext<'_>) -> Result<()> {
        let crds = crd_resource();
        let hiding = self.0.iter().map(|(live, _)| live).filter(|live| hidden_values::can_hide_values(live));
        let needed = hiding.filter(|_| !cx.session.options.allows_hidden_loss).flat_map(|LiveCrd { crd, .. }| {
            [
                Permission::new("update", &crds.group, &crds.plural).named(&crd.name),
                Permission::new("list", &crd.group, &crd.plural),
            ]
        });
        let lacking = cx.session.cluster.lacking(needed.collect::<Vec<_>>()).await?;
        ensure!(
            lacking.is_empty(),
            "Helm writes objects whose hidden values cannot be saved without these permissions, so nothing was changed: {}. {}",
            listed(lacking),
            hidden_values::ADVICE
        );
        Ok(())
    }

    pub async fn save(&self, cx: &StepContext<'_>) -> Result<()> {
        for (LiveCrd { crd, .. }, names) in &self.0 {
            let resource = Resource::of(crd, &crd.request_version().name);
            for name in names {
                if let Some(live) = cx.session.cluster.get_object(&resource, name).await? {
                    hidden_values::save(cx.run, &crd.name).await?;
                    cx.run.upgrade.saved.add(Reason::Installer, &crd.name, live)?;
                }
            }
        }
        cx.run.upgrade.saved.flush().await
    }

    /// To be called once Helm has rolled back. Returns the objects that got values back.
    pub async fn restore(&self, cx: &StepContext<'_>) -> Result<Vec<ObjectName>> {
        let mut saved = BTreeMap::<_, Vec<_>>::new();
        for record in cx.run.upgrade.saved.all_of(Reason::Installer)? {
            saved.entry((record.crd, ObjectName::of(&record.object))).or_default().push(record.object);
        }
        let mut restored = Vec::new();
        for (LiveCrd { crd, .. }, names) in &self.0 {
            // The latest first: a value that has come back is no longer Helm's, so no earlier one replaces it.
            let records_of =
                |name: &ObjectName| saved.get(&(crd.name.clone(), name.clone())).into_iter().flatten().rev();
            for (name, saved) in names.iter().flat_map(|name| records_of(name).map(move |saved| (name, saved))) {
                match restore_one(cx, crd, saved).await {
                    Ok(is_written) => restored.extend(is_written.then(|| name.clone())),
                    Err(Failure::Fatal(error)) => return Err(error),
                    Err(Failure::Object(cause)) => {
                        return Err(anyhow!("cannot put the saved values back into {name}: {cause}"));
                    }
                }
            }
        }
        restored.dedup();
        Ok(restored)
    }
}

async fn restore_one(cx: &StepContext<'_>, crd: &Crd, saved: &Value) -> Result<bool, Failure> {
    let version =
        crd.version(object::group_version(saved).1).filter(|version| version.served).unwrap_or(crd.request_version());
    // The rules had run when it was saved.
    let earlier = Originals::in_version(cx, crd, &version.name).of(saved)?.unwrap_or_else(|| saved.clone());
    let objects = ObjectClient::custom(cx, crd, &version.name, WriteMode::Persist);
    let Some(current) = objects.cluster.get_object(&objects.resource, &ObjectName::of(saved)).await? else {
        return Ok(false);
    };
    let attempt = async |current: &Value| {
        let mut wanted = with_values_of_others(&earlier, current);
        if wanted == *current {
            return Ok(Tried::Done(false));
        }
        let Tried::Done(mut written) = objects.replace(current, &wanted).await? else { return Ok(Tried::Conflict) };
        if version.has_status_subresource() && wanted["status"] != written["status"] {
            wanted["metadata"] = written["metadata"].clone();
            let Tried::Done(with_status) = objects.replace_status(&written, &wanted).await? else {
                return Ok(Tried::Conflict);
            };
            written = with_status;
        }
        objects.restore_field_managers(saved, written, &[]).await.map(|()| Tried::Done(true))
    };
    Ok(objects.until_written(current, attempt).await? == Some(true))
}

/// `current`, with the values that other clients had set in `earlier`, wherever Helm has taken their place or has made
/// the object anew. What a client has written or removed since stays so.
fn with_values_of_others(earlier: &Value, current: &Value) -> Value {
    let is_made_anew = earlier["metadata"]["uid"] != current["metadata"]["uid"];
    let comes_back = |path: &FieldPath| {
        let (before, now) = (managers_of(earlier, path), managers_of(current, path));
        let is_helms_now =
            now.iter().all(|manager| *manager == HELM_FIELD_MANAGER) && (is_made_anew || !now.is_empty());
        // A controller sets its own finalizers again, and crdplan's notes are about the object that is gone.
        let is_bookkeeping = path.begins_with("metadata")
            && (FieldPath::of(&["metadata", "finalizers"]).contains(path)
                || path.name().is_some_and(|key| key.starts_with("crdplan.io/")));
        is_helms_now && !is_bookkeeping && before.iter().any(|manager| *manager != HELM_FIELD_MANAGER)
    };
    let selection: Selection =
        shortfalls(earlier, current).into_iter().map(|found| found.path).filter(comes_back).collect();
    selection.put_into(Some(current), selection.take_from(earlier).as_ref()).unwrap_or_else(|| current.clone())
}

/// The field managers of a path, or of the first list on its way, as elements have no index in `managedFields`.
fn managers_of<'a>(resource: &'a Value, path: &FieldPath) -> Vec<&'a str> {
    let names: Vec<_> = path
        .0
        .iter()
        .map_while(|segment| if let Segment::Field(name) = segment { Some(name.as_str()) } else { None })
        .collect();
    let entries = managed_fields::entries(resource).iter().filter(|entry| managed_fields::lists_field(entry, &names));
    entries.filter_map(|entry| entry["manager"].as_str()).collect()
}
