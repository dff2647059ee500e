//! Flux's side: a Kustomization or a HelmRelease is suspended, and syncs once by being resumed for that long.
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
/// With the value `disabled` on a live object, a Kustomization neither applies nor prunes it.
const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
/// With a run's id, the annotation of an object that this run has suspended.
const PAUSED_BY: &str = "crdplan.io/paused-by-";
/// Tells the post-renderer of a hold from the user's.
const HOLD_COMMENT: &str = "# crdplan holds this CRD for one upgrade.\n";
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

/// No post-renderer reaches `crds/`, and a remediation would write the old CRDs or delete them. The parent would put
/// each of these back.
fn settings_of_hold() -> [(Vec<String>, Value); 3] {
    [
        (path(&["spec", "upgrade", "crds"]), "Skip".into()),
        (path(&["spec", "upgrade", "remediation"]), json!({"retries": 0, "remediateLastFailure": false})),
        (path(&["metadata", "annotations", RECONCILE]), "disabled".into()),
    ]
}

/// Makes a last post-renderer take these CRDs out of the release. Their live specs would not fit into a HelmRelease.
fn leave_out(release: &mut Value, held: &[Crd]) {
    let is_of_hold = |renderer: &&Value| text(&renderer["kustomize"]["patches"][0]["patch"]).starts_with(HOLD_COMMENT);
    let mut renderers: Vec<_> =
        items(&release["spec"]["postRenderers"]).filter(|it| !is_of_hold(it)).cloned().collect();
    let patch = |crd: &Crd| {
        let deletion = json!({"apiVersion": CRD_API_VERSION, "kind": CRD_KIND, "metadata": {"name": crd.name}, "$patch": "delete"});
        // Kustomize reads a target's name as a regular expression.
        let target = json!({"kind": CRD_KIND, "name": crd.name.replace('.', "\\.")});
        json!({"target": target, "patch": format!("{HOLD_COMMENT}{}", crate::manifest::to_yaml(&deletion))})
    };
    if !held.is_empty() {
        renderers.push(json!({"kustomize": {"patches": held.iter().map(patch).collect::<Vec<_>>()}}));
    }
    let renderers = if renderers.is_empty() { Value::Null } else { renderers.into() };
    set(release, &path(&["spec", "postRenderers"]), &renderers);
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
        let source = match text(&object["status"]["helmChart"]).split_once('/') {
            Some((namespace, name)) => ResourceId::new(SOURCES, "HelmChart", namespace, name),
            None => source_of(object),
        };
        let source = self.0.api.get(&source).await?;
        let status = &source["status"];
        // For a chart of an OCIRepository, Flux notes the digest in a field of its own.
        let is_attempted = match object["status"]["lastAttemptedRevisionDigest"].as_str() {
            Some(digest) => text(&status["artifact"]["revision"]).ends_with(digest),
            None => status["artifact"]["revision"] == object["status"][field],
        };
        Ok(is_attempted && status["observedGeneration"] == source["metadata"]["generation"])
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

    async fn annotate_crd(&self, name: &str, key: &str, value: Value) -> Result<()> {
        let path = path(&["metadata", "annotations", key]);
        let annotated = edit_crd(&self.0.session.cluster, name, |crd| set(crd, &path, &value)).await;
        annotated.with_context(|| format!("cannot annotate {name}"))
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
            let id = source_of(&self.0.read().await?);
            let source = self.0.api.get(&id).await?;
            // No controller handles a HelmRepository of the type oci, and none of Flux's an ExternalArtifact.
            if is_suspended(&source) || source["spec"]["type"] == "oci" || id.kind == "ExternalArtifact" {
                return Ok(());
            }
            self.0.api.edit(&id, request_reconciliation).await?;
            self.wait_for_answer(&id).await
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
                let is_over = has_handled_request(&object)
                    && self.is_at_latest_revision(&object, "lastAttemptedRevision").await?;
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
            let mut hold = Hold::default();
            if self.is_release() {
                let release = self.0.read().await?;
                check_is_not_reinstalled(&release).with_context(|| format!("the {} cannot sync", self.0.owner.id))?;
                for (path, _) in settings_of_hold().into_iter().filter(|_| !held.is_empty()) {
                    let before = path.iter().fold(&release, |value, key| &value[key]).clone();
                    hold.replaced.push((path, before));
                }
            } else {
                let is_applied = |crd: &&Crd| crd.annotation(RECONCILE) != Some("disabled");
                hold.skipped_crds = held.iter().filter(is_applied).map(|crd| crd.name.clone()).collect();
            }
            Ok(Some(hold))
        })
    }

    fn sync_once<'a>(&'a self, _: Scope, held: &'a [Crd]) -> Task<'a, ()> {
        Box::pin(async move {
            // Helm deletes a CRD that leaves the release, unless the live one says to keep it. That annotation stays, as
            // the CRD is back in the release only after the next upgrade.
            let (key, value) = if self.is_release() { (RESOURCE_POLICY, "keep") } else { (RECONCILE, "disabled") };
            for crd in held {
                self.annotate_crd(&crd.name, key, value.into()).await?;
            }
            let start = |object: &mut Value| {
                if self.is_release() && !held.is_empty() {
                    leave_out(object, held);
                    settings_of_hold().iter().for_each(|(path, value)| set(object, path, value));
                }
                unsuspend(object);
            };
            self.0.api.edit(&self.0.id(), start).await?;
            self.wait_until_ready().await
        })
    }

    fn release<'a>(&'a self, hold: &'a Hold) -> Task<'a, ()> {
        Box::pin(async {
            self.suspend(None).await?;
            self.wait_until_idle().await?;
            for name in &hold.skipped_crds {
                self.annotate_crd(name, RECONCILE, Value::Null).await?;
            }
            let restore = |release: &mut Value| {
                if !hold.replaced.is_empty() {
                    leave_out(release, &[]);
                }
                hold.replaced.iter().for_each(|(path, value)| set(release, path, value));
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
