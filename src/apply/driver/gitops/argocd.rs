//! Argo CD's side: an Application is paused by a sync window in its project, and synced through its `operation`.
//!
//! A window leaves the Application as it is. So neither a parent nor an ApplicationSet undoes the pause, and neither
//! has to be stopped.

use anyhow::{Context, Result, bail, ensure};

use super::api::{new_token, text};
use super::tool::{Access, Pinned, Scope, Tool, sync_limit};
use crate::apply::driver::interface::Task;
use crate::apply::session::Poll;
use crate::crd::{Crd, object};
use crate::installer::owner::{ARGO_CD_GROUP, ResourceId, inventory, items};
use crate::json::{Value, json};
use crate::stored::journal::{Hold, Role};
use crate::words::listed;

const REFRESH: &str = "argocd.argoproj.io/refresh";
/// With the run's id, it stands in a window's list of Applications. Before Argo CD 3 a window has no description.
const WINDOW_LABEL: &str = "paused-by-crdplan-";
/// Just after a CRD has changed, Argo CD may still ask for a version that has gone.
const SYNC_RETRIES: u32 = 2;

pub struct Application<'a>(pub Access<'a>);

pub fn is_automated(application: &Value) -> bool {
    let automated = &application["spec"]["syncPolicy"]["automated"];
    automated.is_object() && automated["enabled"] != false
}

pub fn is_failing(application: &Value) -> bool {
    let state = &application["status"]["operationState"];
    ["Failed", "Error"].contains(&text(&state["phase"])) || is_retrying(state)
}

pub fn project_of(application: &Value) -> ResourceId {
    let namespace = application["status"]["controllerNamespace"].as_str().or(object::namespace(application));
    ResourceId::new(ARGO_CD_GROUP, "AppProject", namespace.unwrap_or_default(), text(&application["spec"]["project"]))
}

/// Whether the owner of a project would take a run's windows out of it. An apply leaves a field that Git lacks alone.
pub fn would_remove_windows(project_owner: &Value, project: &Value) -> bool {
    let is_of_a_run = |window: &Value| items(&window["applications"]).any(|name| text(name).starts_with(WINDOW_LABEL));
    let own_options = object::annotation(project, "argocd.argoproj.io/sync-options").unwrap_or_default();
    !items(&project["spec"]["syncWindows"]).all(is_of_a_run)
        || own_options.contains("Replace=true")
        || items(&project_owner["spec"]["syncPolicy"]["syncOptions"]).any(|option| *option == "Replace=true")
}

fn window_names(application: &str, run: &str) -> Value {
    json!([application, format!("{WINDOW_LABEL}{run}")])
}

pub fn has_window(project: &Value, application: &str, run: &str) -> bool {
    items(&project["spec"]["syncWindows"]).any(|window| window["applications"] == window_names(application, run))
}

fn is_busy(application: &Value) -> bool {
    let phase = text(&application["status"]["operationState"]["phase"]);
    !application["operation"].is_null() || ["Running", "Terminating"].contains(&phase)
}

fn is_retrying(state: &Value) -> bool {
    state["phase"] == "Running" && state["retryCount"].as_u64().is_some_and(|count| count > 0)
}

fn has_several_sources(application: &Value) -> bool {
    items(&application["spec"]["sources"]).next().is_some()
}

/// From `status.sync`, or from the result of a sync.
fn revisions(application: &Value, holder: &Value) -> Vec<Value> {
    if has_several_sources(application) {
        items(&holder["revisions"]).cloned().collect()
    } else {
        vec![holder["revision"].clone()]
    }
}

fn entries(application: &Value) -> impl Iterator<Item = &Value> {
    items(&application["status"]["resources"])
}

fn out_of_sync(application: &Value) -> impl Iterator<Item = ResourceId> {
    entries(application).filter(|entry| entry["status"] != "Synced").map(ResourceId::of_entry)
}

fn has_synced_fully(application: &Value) -> bool {
    let (status, state) = (&application["status"], &application["status"]["operationState"]);
    state["phase"] == "Succeeded"
        && items(&state["operation"]["sync"]["resources"]).next().is_none()
        && revisions(application, &state["syncResult"]) == revisions(application, &status["sync"])
}

/// Argo CD leaves an automated sync that a window blocks as it is, even one that is to end. So it is made a manual one.
fn end_if_blocked(application: &mut Value) {
    let state = &application["status"]["operationState"];
    let is_blocked = state["phase"] == "Running" && text(&state["message"]).contains("blocked by sync window");
    if state["operation"]["initiatedBy"]["automated"] == true
        && (is_blocked || is_retrying(state) || state["phase"] == "Terminating")
    {
        let state = &mut application["status"]["operationState"];
        state["phase"] = "Terminating".into();
        state["operation"]["initiatedBy"]["automated"] = false.into();
    }
}

impl Application<'_> {
    async fn edit_windows(&self, project: &ResourceId, change: impl Fn(&mut Vec<Value>)) -> Result<()> {
        let edit = |project: &mut Value| {
            let mut windows: Vec<_> = items(&project["spec"]["syncWindows"]).cloned().collect();
            change(&mut windows);
            project["spec"]["syncWindows"] = windows.into();
            if let Some(spec) = project["spec"].as_object_mut() {
                spec.retain(|key, value| key != "syncWindows" || items(value).next().is_some());
            }
        };
        self.0.api.edit(project, edit).await
    }

    /// Returns the Application once `waits_for` gives no reason to wait.
    async fn wait(&self, what: &str, waits_for: impl AsyncFn(&Value) -> Result<Option<String>>) -> Result<Value> {
        let poll = async || {
            let application = self.0.read().await?;
            Ok(waits_for(&application).await?.map_or(Poll::Ready(application), Poll::Waiting))
        };
        self.0.session.wait_for(&format!("the {} {what}", self.0.owner.id), sync_limit(self.0.session), poll).await
    }

    async fn idle(&self) -> Result<Value> {
        let waits_for = async |application: &Value| {
            if is_busy(application) && self.0.owner.is_paused_by_run() {
                self.0.api.edit(&self.0.id(), end_if_blocked).await?;
            }
            Ok(is_busy(application).then(|| text(&application["status"]["operationState"]["message"]).to_owned()))
        };
        self.wait("to end its sync", waits_for).await
    }

    async fn refreshed(&self) -> Result<Value> {
        let Access { session, api, owner } = self.0;
        let request = |application: &mut Value| application["metadata"]["annotations"][REFRESH] = "normal".into();
        api.edit(&self.0.id(), request).await?;
        let is_answered = async || {
            let application = self.0.read().await?;
            Ok(match object::annotation(&application, REFRESH) {
                Some(_) => Poll::Waiting("the application controller has not answered".into()),
                None => Poll::Ready(application),
            })
        };
        session.wait_for(&format!("a refresh of the {}", owner.id), session.options.wait_limit * 2, is_answered).await
    }

    fn stale_children(&self, application: &Value) -> Vec<ResourceId> {
        out_of_sync(application).filter(|resource| self.0.owner.children.contains(resource)).collect()
    }

    /// Syncs the revision that Argo CD last compared. With no `resources`, it syncs all of them, and runs the hooks.
    async fn sync(&self, resources: &[ResourceId]) -> Result<()> {
        loop {
            let token = json!([{"name": "Requested by crdplan at", "value": new_token()}]);
            let start = |application: &mut Value| {
                if is_busy(application) {
                    return;
                }
                let (policy, compared) = (&application["spec"]["syncPolicy"], &application["status"]["sync"]);
                let mut sync = json!({"prune": policy["automated"]["prune"] == true, "resources": resources});
                sync["syncOptions"] = items(&policy["syncOptions"]).cloned().collect();
                let key = if has_several_sources(application) { "revisions" } else { "revision" };
                sync[key] = compared[key].clone();
                let (by, retry) = (json!({"username": "crdplan"}), json!({"limit": SYNC_RETRIES}));
                application["operation"] = json!({"sync": sync, "initiatedBy": by, "retry": retry, "info": token});
                // As Argo CD's own client does. Its status is patched by merging, which would keep the old selection.
                application["status"].as_object_mut().map(|status| status.remove("operationState"));
            };
            self.0.api.edit(&self.0.id(), start).await?;
            let application = self.idle().await?;
            let state = &application["status"]["operationState"];
            if state["operation"]["info"] == token {
                let id = &self.0.owner.id;
                ensure!(state["phase"] == "Succeeded", "the sync of the {id} has failed: {}", text(&state["message"]));
                return Ok(());
            }
            // An automated sync came first, or has followed at once.
            if has_synced_fully(&application) {
                return Ok(());
            }
        }
    }
}

impl Tool for Application<'_> {
    fn is_paused_by<'a>(&'a self, run: &'a str) -> Task<'a, bool> {
        Box::pin(async {
            let project = self.0.api.get(&project_of(&self.0.read().await?)).await?;
            Ok(has_window(&project, &self.0.owner.id.name, run))
        })
    }

    fn pause<'a>(&'a self, run: &'a str) -> Task<'a, ()> {
        Box::pin(async {
            if !self.0.owner.is_paused_by_run() || self.is_paused_by(run).await? {
                return Ok(());
            }
            // The window would cut a sync off between two waves. One that only tries again is not worth the wait.
            let is_making_progress = async |application: &Value| {
                let state = &application["status"]["operationState"];
                let is_stuck = is_retrying(state) || text(&state["message"]).contains("blocked by sync window");
                Ok((is_busy(application) && !is_stuck).then(|| text(&state["message"]).to_owned()))
            };
            let project = project_of(&self.wait("to end its sync", is_making_progress).await?);
            let names = window_names(&self.0.owner.id.name, run);
            let window = json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "manualSync": true, "applications": names});
            let add = |windows: &mut Vec<Value>| windows.extend((!windows.contains(&window)).then(|| window.clone()));
            self.edit_windows(&project, add).await
        })
    }

    fn wait_until_idle(&self) -> Task<'_, ()> {
        Box::pin(async {
            // One Application is compared by one worker at a time, so a comparison that knew no window is over then.
            if self.0.owner.is_paused_by_run() {
                self.refreshed().await?;
            }
            self.idle().await.map(drop)
        })
    }

    fn resume<'a>(&'a self, run: &'a str) -> Task<'a, ()> {
        Box::pin(async {
            let names = window_names(&self.0.owner.id.name, run);
            for project in &self.0.owner.projects {
                self.edit_windows(project, |windows| windows.retain(|window| window["applications"] != names)).await?;
            }
            Ok(())
        })
    }

    fn refresh(&self) -> Task<'_, ()> {
        Box::pin(async { self.refreshed().await.map(drop) })
    }

    fn pinned(&self) -> Task<'_, Pinned> {
        Box::pin(async {
            let live = self.0.read().await?;
            let revisions = revisions(&live, &live["status"]["sync"]);
            let mut object = live.clone();
            let sources = match object["spec"]["sources"].as_array_mut().filter(|sources| !sources.is_empty()) {
                Some(sources) => sources.as_mut_slice(),
                None => std::slice::from_mut(&mut object["spec"]["source"]),
            };
            for (index, source) in sources.iter_mut().enumerate() {
                let is_chart = source["chart"].is_string() || text(&source["repoURL"]).starts_with("oci://");
                let is_commit = |name: &str| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
                match revisions.get(index).map(text) {
                    // For an OCI source, Argo CD reports a digest, and Helm takes a version.
                    Some(digest) if is_chart && digest.starts_with("sha256:") => {}
                    Some(name) if is_commit(name) || (is_chart && !name.is_empty()) => {
                        source["targetRevision"] = name.into();
                    }
                    _ => {
                        let problems = items(&live["status"]["conditions"]).map(|it| text(&it["message"]));
                        bail!("Argo CD has not resolved its source: {}", listed(problems));
                    }
                }
            }
            let revision = listed(revisions.iter().map(|it| text(it).chars().take(12).collect::<String>()));
            Ok(Pinned { object, sources: Vec::new(), revision })
        })
    }

    fn wait_for_children(&self) -> Task<'_, ()> {
        Box::pin(async {
            let waits_for = async |application: &Value| {
                let stale = self.stale_children(application);
                // Without self-heal, a child stays as someone has edited it.
                let is_over = has_synced_fully(application) && !is_busy(application);
                Ok((!stale.is_empty() && !is_over).then(|| format!("it has not synced the {}", listed(stale))))
            };
            self.wait("to sync", waits_for).await.map(drop)
        })
    }

    fn has_passed_on(&self) -> Task<'_, bool> {
        Box::pin(async { Ok(self.stale_children(&self.0.read().await?).is_empty()) })
    }

    fn hold<'a>(&'a self, _: &'a [Crd]) -> Task<'a, Option<Hold>> {
        Box::pin(async { Ok(None) })
    }

    fn sync_once<'a>(&'a self, scope: Scope, held: &'a [Crd]) -> Task<'a, ()> {
        Box::pin(async move {
            let application = self.idle().await?;
            let is_held = |resource: &ResourceId| {
                let is_of = |crd: &Crd| resource.group == crd.group && resource.kind == crd.kind;
                held.iter().any(|crd| is_of(crd) || (resource.is_crd() && resource.name == crd.name))
            };
            let all = inventory(&application);
            let chosen = match scope {
                Scope::Children => self.stale_children(&application),
                Scope::Everything if all.iter().any(is_held) => all.into_iter().filter(|it| !is_held(it)).collect(),
                Scope::Everything if has_synced_fully(&application) && out_of_sync(&application).next().is_none() => {
                    return Ok(());
                }
                Scope::Everything => {
                    // An empty list is also that of an Application whose source cannot be rendered.
                    ensure!(!all.is_empty(), "the {} lists no resources", self.0.owner.id);
                    return self.sync(&[]).await;
                }
            };
            if chosen.is_empty() { Ok(()) } else { self.sync(&chosen).await }
        })
    }

    fn release<'a>(&'a self, _: &'a Hold) -> Task<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// A sync of chosen resources counts as the attempt at its revision, so Argo CD would not make the full one itself.
    fn wait_for_full_sync(&self) -> Task<'_, ()> {
        Box::pin(async {
            self.refreshed().await?;
            let (application, owner) = (self.idle().await?, self.0.owner);
            // Objects that the run has converted are as in Git, but their last applied configuration is not.
            let is_due = owner.is_partly_synced || owner.has(Role::Objects);
            let is_synced = application["status"]["sync"]["status"] == "Synced";
            if is_synced && (!is_due || has_synced_fully(&application)) {
                return Ok(());
            }
            self.sync(&[]).await
        })
    }

    fn changing_resources(&self) -> Task<'_, Vec<ResourceId>> {
        Box::pin(async { Ok(out_of_sync(&self.0.read().await.context("cannot see what it would change")?).collect()) })
    }
}
