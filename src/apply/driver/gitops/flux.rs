//! Flux's side: a Kustomization or a HelmRelease is suspended, and syncs once by being resumed for that long.
//! For that sync, a patch in its spec keeps it from writing the held CRDs.
//!
//! Each controller handles one object's reconciliations in turn, and copies the token of the request that it has handled
//! into the status, also while the object is suspended. So that token shows that nothing is in flight.

use anyhow::{Context, Result, bail, ensure};

use super::api::{new_token, text};
use super::tool::{Access, Pinned, Scope, Tool, sync_limit};
use crate::apply::driver::interface::Task;
use crate::apply::hand_back::edit_crd;
use crate::apply::session::Poll;
use crate::crd::object::{self, managed_fields};
use crate::crd::{CRD_API_VERSION, CRD_KIND, Crd};
use crate::input::flux_release_name;
use crate::installer::field_manager;
use crate::installer::helm::RESOURCE_POLICY;
use crate::installer::owner::{Kind, ResourceId, inventory, items};
use crate::json::{Value, json};
use crate::stored::journal::Hold;

const SOURCES: &str = "source.toolkit.fluxcd.io";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// With the value `disabled` on a manifest or on the live object, a Kustomization does not apply it.
const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
/// With a run's id, the annotation of an object that this run has suspended.
const PAUSED_BY: &str = "crdplan.io/paused-by-";
/// Tells the patches of a hold from the user's.
const HOLD_COMMENT: &str = "# crdplan holds this for one sync.\n";
/// The reasons of a `Ready` that is false only for now.
const PASSING_REASONS: [&str; 5] =
    ["DependencyNotReady", "SourceNotReady", "ArtifactFailed", "Progressing", "HealthCheckCanceled"];

pub struct Flux<'a>(pub Access<'a>);

pub fn is_suspended(object: &Value) -> bool {
    object["spec"]["suspend"] == true
}

pub fn is_suspended_by(object: &Value, run: &str) -> bool {
    is_suspended(object) && object::annotation(object, &format!("{PAUSED_BY}{run}")).is_some()
}

pub fn is_suspended_by_a_run(object: &Value) -> bool {
    let mut keys = object["metadata"]["annotations"].as_object().into_iter().flat_map(|it| it.keys());
    is_suspended(object) && keys.any(|key| key.starts_with(PAUSED_BY))
}

pub fn is_failing(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "False"
}

/// Whether its manifest says `suspend: false`, which its parent would write back.
pub fn is_kept_running(object: &Value) -> bool {
    let is_of_parent = |entry: &&Value| {
        let manager = text(&entry["manager"]);
        field_manager::applies_manifests(manager) && !manager.starts_with("kubectl")
    };
    let mut entries = managed_fields::entries(object).iter().filter(is_of_parent);
    !is_suspended(object) && entries.any(|entry| managed_fields::lists_field(entry, &["spec", "suspend"]))
}

pub fn source_of(object: &Value) -> ResourceId {
    let spec = &object["spec"];
    let references = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let reference = references.into_iter().find(|reference| reference.is_object()).unwrap_or(references[0]);
    let namespace = reference["namespace"].as_str().or(object::namespace(object)).unwrap_or_default();
    ResourceId::new(SOURCES, text(&reference["kind"]), namespace, text(&reference["name"]))
}

/// The HelmChart that helm-controller has made for a HelmRelease.
pub fn chart_of(object: &Value) -> Option<ResourceId> {
    let (namespace, name) = text(&object["status"]["helmChart"]).split_once('/')?;
    Some(ResourceId::new(SOURCES, "HelmChart", namespace, name))
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    static ABSENT: Value = Value::Null;
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == kind).unwrap_or(&ABSENT)
}

fn request_reconciliation(object: &mut Value) {
    object["metadata"]["annotations"][REQUESTED_AT] = new_token().into();
}

fn has_handled_request(object: &Value) -> bool {
    object::annotation(object, REQUESTED_AT).is_none_or(|token| object["status"]["lastHandledReconcileAt"] == token)
}

/// Null removes the field, and each map that it leaves empty.
fn set(object: &mut Value, path: &[String], value: &Value) {
    let [key, rest @ ..] = path else { return *object = value.clone() };
    set(&mut object[key], rest, value);
    let is_gone = value.is_null() && (rest.is_empty() || object[key].as_object().is_some_and(|it| it.is_empty()));
    if is_gone && let Some(fields) = object.as_object_mut() {
        fields.remove(key);
    }
}

fn path(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| (*key).to_owned()).collect()
}

fn unsuspend(object: &mut Value) {
    set(object, &path(&["spec", "suspend"]), &Value::Null);
    request_reconciliation(object);
}

/// What a sync of the run changes in the owner, apart from its patches.
fn settings_of_hold(kind: Kind, held: &[Crd]) -> Vec<(Vec<String>, Value)> {
    // The parent would put back what Git says.
    let mut settings = vec![(path(&["metadata", "annotations", RECONCILE]), "disabled".into())];
    if kind == Kind::HelmRelease {
        // After a failure, a remediation would write the old CRDs or delete them.
        let none = json!({"retries": 0, "remediateLastFailure": false});
        settings.push((path(&["spec", "upgrade", "remediation"]), none));
        // No post-renderer reaches crds/.
        settings.extend((!held.is_empty()).then(|| (path(&["spec", "upgrade", "crds"]), "Skip".into())));
    }
    settings
}

/// Replaces the patches of any earlier hold by those for `held`.
fn set_patches_of_hold(owner: &mut Value, kind: Kind, held: &[Crd]) {
    // Kustomize reads each part of a target as a regular expression.
    let exactly = |name: &str| name.replace('.', "\\.");
    let definition = |crd: &Crd| json!({"kind": CRD_KIND, "name": exactly(&crd.name)});
    let patch = |target: Value, mut change: Value| {
        // With a target, a patch needs these only in order to be parsed.
        (change["apiVersion"], change["kind"]) = (CRD_API_VERSION.into(), CRD_KIND.into());
        change["metadata"]["name"] = "held".into();
        json!({"target": target, "patch": format!("{HOLD_COMMENT}{}", crate::manifest::to_yaml(&change))})
    };
    let (key, added): (_, Vec<Value>) = if kind == Kind::HelmRelease {
        // Helm cannot skip a resource, and the live specs would not fit into a HelmRelease. So they leave the release.
        let patches: Vec<_> = held.iter().map(|crd| patch(definition(crd), json!({"$patch": "delete"}))).collect();
        ("postRenderers", Vec::from_iter((!held.is_empty()).then(|| json!({"kustomize": {"patches": patches}}))))
    } else {
        // The objects too: the old operator still reads their old fields, and only the new one may convert them.
        let targets = |crd: &Crd| [definition(crd), json!({"group": exactly(&crd.group), "kind": crd.kind})];
        let skip = |target| patch(target, json!({"metadata": {"annotations": {RECONCILE: "disabled"}}}));
        ("patches", held.iter().flat_map(targets).map(skip).collect())
    };
    let is_of_hold = |entry: &Value| {
        [entry, &entry["kustomize"]["patches"][0]].iter().any(|it| text(&it["patch"]).starts_with(HOLD_COMMENT))
    };
    if !added.is_empty() || items(&owner["spec"][key]).any(is_of_hold) {
        let entries: Vec<_> = items(&owner["spec"][key]).filter(|it| !is_of_hold(it)).cloned().chain(added).collect();
        set(owner, &path(&["spec", key]), &if entries.is_empty() { Value::Null } else { entries.into() });
    }
}

/// Before such an upgrade Flux uninstalls the release, which deletes its CRDs whatever their live annotations say.
fn check_is_not_reinstalled(release: &Value) -> Result<()> {
    let (spec, status) = (&release["spec"], &release["status"]);
    let Some(installed) = items(&status["history"]).next() else { return Ok(()) };
    let or_own = |key: &str| spec[key].as_str().or(object::namespace(release)).unwrap_or_default();
    let names_chart =
        source_of(release).kind == "HelmRepository" && spec["upgrade"]["chartNameChangeStrategy"] != "InPlaceUpdate";
    let parts = [
        ("release name", &installed["name"], Some(flux_release_name(release))),
        ("target namespace", &installed["namespace"], Some(or_own("targetNamespace").into())),
        ("storage namespace", &status["storageNamespace"], Some(or_own("storageNamespace").into())),
        ("chart name", &installed["chartName"], names_chart.then(|| text(&spec["chart"]["spec"]["chart"]).into())),
    ];
    for (part, before, now) in parts {
        if let (Some(before), Some(now)) = (before.as_str(), now) {
            ensure!(
                before == now,
                "its {part} has changed from {before} to {now}, so Flux would uninstall the release, and delete its CRDs with their objects"
            );
        }
    }
    Ok(())
}

impl Flux<'_> {
    fn is_release(&self) -> bool {
        self.0.owner.id.kind == Kind::HelmRelease
    }

    async fn wait_for_answer(&self, id: &ResourceId) -> Result<()> {
        let poll = async || {
            let is_answered = self.0.api.find(id).await?.is_none_or(|object| has_handled_request(&object));
            Ok(if is_answered { Poll::Ready(()) } else { Poll::Waiting("its controller has not answered".into()) })
        };
        self.0.session.wait_for(&format!("the {id} to be reconciled"), sync_limit(self.0.session), poll).await
    }

    async fn suspend(&self, mark: Option<&str>) -> Result<()> {
        let suspend = |object: &mut Value| {
            object["spec"]["suspend"] = true.into();
            request_reconciliation(object);
            if let Some(run) = mark {
                object["metadata"]["annotations"][&format!("{PAUSED_BY}{run}")] = "true".into();
            }
        };
        self.0.api.edit(&self.0.id(), suspend).await
    }

    /// Whether the revision in this field of its status is the one that its source has now.
    async fn is_at_latest_revision(&self, object: &Value, field: &str) -> Result<bool> {
        let id = chart_of(object).unwrap_or_else(|| source_of(object));
        let source = self.0.api.get(&id).await?;
        let status = &source["status"];
        let is_attempted = match object["status"]["lastAttemptedRevisionDigest"].as_str() {
            Some(digest) => text(&status["artifact"]["revision"]).ends_with(digest),
            // A release notes its chart's version, which only a HelmChart has as its revision.
            None if self.is_release() && id.kind != "HelmChart" => true,
            None => status["artifact"]["revision"] == object["status"][field],
        };
        // An ExternalArtifact reports no generation.
        let observed = &status["observedGeneration"];
        Ok(is_attempted && (observed.is_null() || *observed == source["metadata"]["generation"]))
    }

    /// Whether a Kustomization has applied its source's revision, and is at its health checks or has failed them.
    async fn is_past_applying(&self, object: &Value) -> Result<bool> {
        let (health, revision) = (condition(object, "Healthy"), text(&object["status"]["lastAttemptedRevision"]));
        let is_checking = health["status"] == "Unknown" && text(&health["message"]).contains(revision);
        Ok((is_checking || condition(object, "Ready")["reason"] == "HealthCheckFailed")
            && self.is_at_latest_revision(object, "lastAttemptedRevision").await?)
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let id = &self.0.owner.id;
        let poll = async || {
            let object = self.0.read().await?;
            let ready = condition(&object, "Ready");
            let message = text(&ready["message"]);
            if !has_handled_request(&object) {
                return Ok(Poll::Waiting("its controller has not answered".into()));
            }
            let has_failed = is_failing(&object) && !PASSING_REASONS.contains(&text(&ready["reason"]));
            if has_failed || condition(&object, "Stalled")["status"] == "True" {
                bail!("the sync of the {id} has failed: {message}");
            }
            let field = if self.is_release() { "lastAttemptedRevision" } else { "lastAppliedRevision" };
            let is_ready = ready["status"] == "True"
                && object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && self.is_at_latest_revision(&object, field).await?;
            Ok(if is_ready { Poll::Ready(()) } else { Poll::Waiting(message.to_owned()) })
        };
        self.0.session.wait_for(&format!("the {id} to be ready"), sync_limit(self.0.session), poll).await
    }

    /// Helm deletes a CRD that leaves the release, unless the live one says to keep it. The annotation stays, as a
    /// rollback to the revision without the CRD would delete it too.
    async fn keep_crd(&self, name: &str) -> Result<()> {
        let keep = |crd: &mut Value| crd["metadata"]["annotations"][RESOURCE_POLICY] = "keep".into();
        edit_crd(&self.0.session.cluster, name, keep).await.with_context(|| format!("cannot annotate {name}"))
    }
}

impl Tool for Flux<'_> {
    fn is_paused_by<'a>(&'a self, run: &'a str) -> Task<'a, bool> {
        Box::pin(async move { Ok(is_suspended_by(&self.0.read().await?, run)) })
    }

    fn pause<'a>(&'a self, run: &'a str) -> Task<'a, ()> {
        Box::pin(self.suspend(self.0.owner.is_paused_by_run().then_some(run)))
    }

    fn wait_until_idle(&self) -> Task<'_, ()> {
        Box::pin(async { self.wait_for_answer(&self.0.id()).await })
    }

    fn resume<'a>(&'a self, run: &'a str) -> Task<'a, ()> {
        let resume = move |object: &mut Value| {
            let was_marked = object::remove_annotation(object, &format!("{PAUSED_BY}{run}")).is_some();
            if was_marked && !is_suspended_by_a_run(object) {
                unsuspend(object);
            }
        };
        Box::pin(async move { self.0.api.edit(&self.0.id(), resume).await })
    }

    fn refresh(&self) -> Task<'_, ()> {
        Box::pin(async {
            let object = self.0.read().await?;
            // A HelmChart resolves a range of versions only at its own interval.
            for id in [source_of(&object)].into_iter().chain(chart_of(&object)) {
                let Some(source) = self.0.api.find(&id).await? else { continue };
                // No controller handles a HelmRepository of the type oci, and none of Flux's an ExternalArtifact.
                if !is_suspended(&source) && source["spec"]["type"] != "oci" && id.kind != "ExternalArtifact" {
                    self.0.api.edit(&id, request_reconciliation).await?;
                    self.wait_for_answer(&id).await?;
                }
            }
            Ok(())
        })
    }

    fn pinned(&self) -> Task<'_, Pinned> {
        Box::pin(async {
            let object = self.0.read().await?;
            let id = source_of(&object);
            let mut source = self.0.api.get(&id).await?;
            let mut revision = text(&object["spec"]["chart"]["spec"]["version"]).to_owned();
            if id.kind != "HelmRepository" {
                let fetched = source["status"]["artifact"]["revision"].as_str();
                revision = fetched.with_context(|| format!("Flux has not fetched its source, the {id}"))?.to_owned();
            }
            if id.kind == "GitRepository" {
                // As in `main@sha1:COMMIT`.
                let commit = revision.rsplit([':', '/']).next().unwrap_or_default();
                source["spec"]["ref"] = json!({"commit": commit});
                revision = commit.chars().take(12).collect();
            }
            Ok(Pinned { object, sources: vec![source], revision })
        })
    }

    /// A parent applies its children before it checks their health, and may be unhealthy for reasons of its own.
    fn wait_for_children(&self) -> Task<'_, ()> {
        Box::pin(async {
            if self.has_passed_on().await? {
                return Ok(());
            }
            self.0.api.edit(&self.0.id(), request_reconciliation).await?;
            let poll = async || {
                let object = self.0.read().await?;
                let is_over = self.is_past_applying(&object).await?
                    || (has_handled_request(&object)
                        && self.is_at_latest_revision(&object, "lastAttemptedRevision").await?);
                let message = text(&condition(&object, "Ready")["message"]);
                Ok(if is_over { Poll::Ready(()) } else { Poll::Waiting(message.to_owned()) })
            };
            let what = format!("the {} to sync", self.0.owner.id);
            self.0.session.wait_for(&what, sync_limit(self.0.session), poll).await
        })
    }

    fn has_passed_on(&self) -> Task<'_, bool> {
        Box::pin(async {
            let object = self.0.read().await?;
            if self.is_release() {
                return Ok(object["status"]["lastAttemptedGeneration"] == object["metadata"]["generation"]);
            }
            self.is_at_latest_revision(&object, "lastAppliedRevision").await
        })
    }

    fn hold<'a>(&'a self, held: &'a [Crd]) -> Task<'a, Option<Hold>> {
        Box::pin(async {
            let (object, id) = (self.0.read().await?, &self.0.owner.id);
            if self.is_release() {
                check_is_not_reinstalled(&object).with_context(|| format!("the {id} cannot sync"))?;
            }
            let with_value_now = |(path, _): (Vec<String>, Value)| {
                let value = path.iter().fold(&object, |value, key| &value[key]).clone();
                (path, value)
            };
            Ok(Some(Hold { replaced: settings_of_hold(id.kind, held).into_iter().map(with_value_now).collect() }))
        })
    }

    fn sync_once<'a>(&'a self, _: Scope, held: &'a [Crd]) -> Task<'a, ()> {
        Box::pin(async move {
            let Access { api, owner, .. } = self.0;
            for crd in held.iter().filter(|crd| self.is_release() && owner.crds.contains(&crd.name)) {
                self.keep_crd(&crd.name).await?;
            }
            let hold = |object: &mut Value| {
                set_patches_of_hold(object, owner.id.kind, held);
                settings_of_hold(owner.id.kind, held).iter().for_each(|(path, value)| set(object, path, value));
                request_reconciliation(object);
            };
            // A parent that had read the owner just before may still write it once, so the hold is made twice.
            api.edit(&self.0.id(), hold).await?;
            self.wait_until_idle().await?;
            let start = |object: &mut Value| {
                hold(object);
                unsuspend(object);
            };
            api.edit(&self.0.id(), start).await?;
            self.wait_until_ready().await
        })
    }

    fn release<'a>(&'a self, hold: &'a Hold) -> Task<'a, ()> {
        Box::pin(async {
            self.suspend(None).await?;
            self.wait_until_idle().await?;
            let restore = |object: &mut Value| {
                set_patches_of_hold(object, self.0.owner.id.kind, &[]);
                hold.replaced.iter().for_each(|(path, value)| set(object, path, value));
            };
            self.0.api.edit(&self.0.id(), restore).await
        })
    }

    fn wait_for_full_sync(&self) -> Task<'_, ()> {
        Box::pin(async {
            // After a failure, Flux would try again only at its interval, or never.
            let object = self.0.read().await?;
            if has_handled_request(&object) && is_failing(&object) {
                self.0.api.edit(&self.0.id(), request_reconciliation).await?;
            }
            self.wait_until_ready().await
        })
    }

    fn changing_resources(&self) -> Task<'_, Vec<ResourceId>> {
        Box::pin(async { Ok(inventory(&self.0.read().await?)) })
    }
}
