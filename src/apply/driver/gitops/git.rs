//! Looks at what Git holds: each owner is rendered at the revision that its controller has fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::find::syncs_by_itself;
use super::goal::{Goal, InGit, crds_in, spec_digest};
use super::owners::Owners;
use super::tool::Scope;
use crate::apply::hand_back::edit_crd;
use crate::crd::{digest, object};
use crate::input::render_live;
use crate::installer::owner::{Kind, ResourceId, inventory};
use crate::installer::{Installer, Pruning};
use crate::json::{Value, json};
use crate::stored::journal::{Owner, Role};
use crate::words::listed;

/// Whether the run has to know what this owner would write.
fn is_read(owner: &Owner) -> bool {
    !owner.crds.is_empty() || (owner.has(Role::Objects) && owner.is_paused_by_run())
}

struct Rendered {
    documents: Rc<Vec<Value>>,
    /// Such as `the Application argocd/buses has, at 1.2.0,`.
    subject: String,
}

/// What one look has seen so far.
#[derive(Default)]
struct Seen {
    crds: BTreeSet<String>,
    shows_merge: bool,
}

impl Owners<'_> {
    /// `earlier` stands for what else the rendering may depend on, such as a ConfigMap that a parent has applied.
    async fn render(&self, owner: &Owner, earlier: &str) -> Result<Rendered> {
        let render = async {
            let pinned = self.tool(owner).pinned().await?;
            let specs: Vec<_> = pinned.sources.iter().chain([&pinned.object]).map(|it| &it["spec"]).collect();
            let input = digest(&json!([earlier, specs]));
            let known = self.shared.rendered.borrow().get(&owner.id).filter(|(from, _)| *from == input).cloned();
            let documents = match known {
                Some((_, documents)) => documents,
                None => {
                    let (cluster, version) = (&self.shared.place.api.cluster, self.run.session.kube_version);
                    Rc::new(render_live(&pinned.object, &pinned.sources, cluster, version).await?)
                }
            };
            self.shared.rendered.borrow_mut().insert(owner.id.clone(), (input, Rc::clone(&documents)));
            let at = if pinned.revision.is_empty() { String::new() } else { format!(", at {},", pinned.revision) };
            anyhow::Ok(Rendered { documents, subject: format!("the {} has{at}", owner.id) })
        };
        render.await.with_context(|| format!("cannot see what the {} would install", owner.id))
    }

    /// By name, the digest of each CRD as its owner has it now. Changes nothing.
    pub async fn crds_in_git(&self) -> Result<BTreeMap<String, String>> {
        let mut digests = BTreeMap::new();
        for owner in self.all().iter().filter(|owner| is_read(owner)) {
            let rendered = self.render(owner, "").await?;
            let crds = crds_in(self.run, &rendered.documents)?;
            digests.extend(crds.into_values().map(|crd| (crd.name.clone(), spec_digest(&crd))));
        }
        Ok(digests)
    }

    /// Goes through the owners from the top. A parent passes on what Git has for its children before they are read.
    pub async fn look_at_git(&self, goal: &Goal<'_>) -> Result<InGit> {
        let has_word_of_user = self.run.session.options.is_operator_changed;
        self.pause().await?;
        let (mut seen, mut revisions) = (Seen::default(), String::new());
        for owner in self.all() {
            if is_read(&owner) || owner.has(Role::Prerequisite) || owner.installs_release() {
                self.tool(&owner).refresh().await?;
            }
            if is_read(&owner) {
                match self.render(&owner, &revisions).await {
                    Ok(rendered) => match self.compare(&owner, &rendered, goal, &mut seen).await? {
                        InGit::AsPlanned => {}
                        other => return Ok(other),
                    },
                    Err(error) if has_word_of_user => self.run.session.say(&format!("  warning: {error:#}")),
                    Err(error) => anyhow::bail!(
                        "{error:#}\nMend that. Or see for yourself that Git holds the release, with the plan's additions and manifests, and add --operator-upgraded"
                    ),
                }
            }
            if owner.has(Role::Prerequisite) {
                self.pass_on(&owner, goal).await?;
                if owner.id.kind != Kind::Application {
                    revisions += &self.read(&owner).await?["status"]["lastAttemptedRevision"].to_string();
                }
            }
        }
        let unseen: Vec<_> = goal.expected_names().filter(|name| !seen.crds.contains(*name)).collect();
        // A plan from files may have CRDs that no owner ever installs.
        let is_enough = unseen.is_empty() || (seen.shows_merge && !self.run.upgrade.plan.is_from_git);
        Ok(if is_enough || has_word_of_user {
            InGit::AsPlanned
        } else {
            InGit::Unknown(format!("no owner installs {}", listed(unseen)))
        })
    }

    async fn compare(&self, owner: &Owner, rendered: &Rendered, goal: &Goal<'_>, seen: &mut Seen) -> Result<InGit> {
        let subject = &rendered.subject;
        let crds = crds_in(self.run, &rendered.documents)?;
        let mut not_merged = None;
        let (planned, others): (Vec<_>, Vec<_>) = crds.iter().partition(|(name, _)| goal.has_steps_for(name));
        for (name, crd) in planned {
            match goal.compare_crd(crd) {
                InGit::Differs(reason) => return Ok(InGit::Differs(format!("{subject} {reason}"))),
                InGit::NotMerged(reason) => not_merged = not_merged.or(Some(reason)),
                _ => seen.shows_merge |= goal.tells_releases_apart(name),
            }
            seen.crds.insert(crd.name.clone());
        }
        if let Some(reason) = not_merged {
            return Ok(InGit::NotMerged(format!("{subject} {reason}")));
        }
        for (_, crd) in others {
            match goal.unplanned_change(crd).await? {
                Some(change) if self.run.session.options.is_operator_changed => {
                    self.run.session.say(&format!("  warning: {subject} {change}"));
                }
                Some(change) => return Ok(InGit::Differs(format!("{subject} {change}"))),
                None => {}
            }
        }
        let outdated = goal.outdated_manifests(&rendered.documents);
        if !outdated.is_empty() {
            let remedy =
                if goal.is_backwards { "Revert those too" } else { "`crdplan fix . --plan PLAN` converts them" };
            let reason = format!("{subject} manifests that do not fit the CRDs: {}. {remedy}", listed(outdated));
            return Ok(if seen.shows_merge { InGit::Differs(reason) } else { InGit::NotMerged(reason) });
        }
        let resources = inventory(&self.read(owner).await?);
        // A HelmRelease lists nothing before Flux 2.8.
        let applied = match resources.is_empty() {
            true => owner.crds.clone(),
            false => resources.into_iter().filter(ResourceId::is_crd).map(|crd| crd.name).collect(),
        };
        for name in applied.iter().filter(|name| !crds.contains_key(name.as_str())) {
            self.keep_from_pruning(name).await?;
        }
        Ok(InGit::AsPlanned)
    }

    /// A run deletes no CRD, and neither does a sync that it starts.
    async fn keep_from_pruning(&self, name: &str) -> Result<()> {
        let cluster = &self.run.session.cluster;
        let Some(live) = cluster.crd(name).await? else { return Ok(()) };
        let Pruning::Unless { annotation } = Installer::of(&live.crd).pruning(&live.crd) else { return Ok(()) };
        let (key, value) = annotation.split_once('=').unwrap_or_default();
        let protect = |crd: &mut Value| {
            // Argo CD's annotation is a list of options.
            let others = object::annotation(crd, key).filter(|_| value.contains('='));
            crd["metadata"]["annotations"][key] = others.map_or(value.into(), |it| format!("{it},{value}")).into();
        };
        edit_crd(cluster, name, protect).await.with_context(|| format!("cannot keep {name} from being pruned"))?;
        self.run.session.say(&format!("  {name} has left its owner's source, and is annotated {annotation}"));
        Ok(())
    }

    async fn pass_on(&self, parent: &Owner, goal: &Goal<'_>) -> Result<()> {
        let tool = self.tool(parent);
        if parent.pause.is_none() && syncs_by_itself(&parent.id, &self.read(parent).await?) {
            return tool.wait_for_children().await;
        }
        if tool.has_passed_on().await? {
            return Ok(());
        }
        // Flux would sync all of it, which is not for the run to decide.
        if parent.id.kind != Kind::Application && !parent.is_paused_by_run() && !parent.installs_release() {
            self.run.session.say(&format!("  someone else has suspended the {}, so no merge gets past it", parent.id));
            return Ok(());
        }
        self.sync_holding(parent, Scope::Children, goal).await
    }

    pub async fn sync_holding(&self, owner: &Owner, scope: Scope, goal: &Goal<'_>) -> Result<()> {
        let held = goal.held().await?;
        let rendered = self.shared.rendered.borrow().get(&owner.id).map(|(_, documents)| Rc::clone(documents));
        if owner.id.kind == Kind::HelmRelease {
            // Helm refuses a release that its post-renderer leaves empty.
            let is_held = |it: &Value| held.iter().any(|crd| crd.name == object::name(it));
            if !held.is_empty() && rendered.is_some_and(|documents| documents.iter().all(is_held)) {
                return Ok(());
            }
        }
        self.sync_once(owner, scope, &held).await
    }
}
