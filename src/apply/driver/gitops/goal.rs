//! What Git has to hold before its owners may sync, and how what they render differs from that.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::apply::context::Run;
use crate::apply::expected_crd::differences;
use crate::crd::{Crd, ObjectName, digest, object};
use crate::json::Value;
use crate::plan::model::file::CrdChange;
use crate::plan::timeline::CrdTimeline;
use crate::rules::{Extent, ManifestConversion, Verb};
use crate::simulate::{Server, drop_unsupported_fields};
use crate::words::listed;

/// Each but the first holds the reason, as a sentence.
pub enum InGit {
    AsPlanned,
    NotMerged(String),
    Differs(String),
    /// What the owners render does not tell.
    Unknown(String),
}

pub struct Goal<'a> {
    run: &'a Run<'a>,
    pub is_backwards: bool,
    /// Each of the plan's CRDs as it will be when the owners write it.
    pub crds: BTreeMap<&'a str, Crd>,
}

/// A chart may generate a certificate each time that it is rendered.
pub fn spec_digest(crd: &Crd) -> String {
    digest(&Crd { conversion: crd.conversion.with_ca_bundle(None), ..crd.clone() }.spec())
}

/// Of two copies of a CRD, an installer ends with the last.
pub fn crds_in<'d>(run: &Run<'_>, documents: &'d [Value]) -> Result<BTreeMap<&'d str, Crd>> {
    let parse = |document: &'d Value| {
        let name = object::name(document);
        let mut crd = Crd::from_json(document).with_context(|| format!("{name} in Git"))?;
        drop_unsupported_fields(&mut crd, run.upgrade.plan.installed(name).as_ref(), run.session.kube_version);
        Ok((name, crd))
    };
    documents.iter().filter(|it| Crd::is_crd(it)).map(parse).collect()
}

impl<'a> Goal<'a> {
    /// The CRDs as they are, once the steps are over.
    pub async fn as_live(run: &'a Run<'a>) -> Result<Self> {
        let read = async |name: &'a str| Ok(run.session.cluster.crd(name).await?.map(|live| (name, live.crd)));
        let live = run.session.for_each_crd(run.upgrade.timeline.crds().map(|(name, _)| read(name))).await?;
        // A run that is rolled back before it has changed anything has steps left.
        let is_backwards = run.undoes_through.is_some() || run.pending_steps().next().is_some();
        Ok(Self { run, is_backwards, crds: live.into_iter().flatten().collect() })
    }

    /// The CRDs as they will be after the steps towards the release of the gate at `index`.
    pub async fn of_gate(run: &'a Run<'a>, index: usize) -> Result<Self> {
        let mut goal = Self { is_backwards: run.undoes_through.is_some(), ..Self::as_live(run).await? };
        let release = &run.steps[index].release;
        let next_release = (index..run.steps.len()).find(|later| {
            let other = &run.steps[*later].release;
            other.is_some() && other != release
        });
        for (name, timeline) in run.timeline.crds() {
            goal.crds.extend(timeline.before(next_release.unwrap_or(usize::MAX)).map(|crd| (name, crd)));
        }
        Ok(goal)
    }

    fn upgrade_of(&self, name: &str) -> &CrdTimeline<'a> {
        self.run.upgrade.timeline.crd(name)
    }

    /// The CRDs that the release in Git has to have.
    pub fn expected_names(&self) -> impl Iterator<Item = &'a str> {
        let absent = if self.is_backwards { CrdChange::Added } else { CrdChange::Missing };
        self.crds.keys().copied().filter(move |name| self.upgrade_of(name).summary.is_none_or(|it| it.change != absent))
    }

    /// Whether the plan changes this CRD's spec, so that the CRD shows which release Git holds.
    pub fn tells_releases_apart(&self, name: &str) -> bool {
        let upgrade = self.upgrade_of(name);
        upgrade.installed().zip(upgrade.as_released()).is_none_or(|(old, new)| !old.same_spec(&new))
    }

    /// Whether Git differs in these CRDs before and after the merge.
    pub fn can_show_merge(&self) -> bool {
        self.crds.keys().any(|name| self.tells_releases_apart(name) || self.upgrade_of(name).has_additions())
    }

    pub fn has_steps_for(&self, name: &str) -> bool {
        self.upgrade_of(name).actions().next().is_some()
    }

    fn is_as_at_start(&self, in_git: &Crd) -> bool {
        self.run.upgrade.journal.entries().crds_in_git.get(&in_git.name) == Some(&spec_digest(in_git))
    }

    /// For a CRD that has no steps: how a sync would change it. Nobody has checked what that does to its objects.
    pub async fn unplanned_change(&self, in_git: &Crd) -> Result<Option<String>> {
        if self.is_as_at_start(in_git) {
            return Ok(None);
        }
        let live = self.run.session.cluster.crd(&in_git.name).await?.filter(|live| !live.crd.same_spec(in_git));
        Ok(live
            .map(|live| format!("a change of {} that the plan lacks: {}", in_git.name, differences(&live.crd, in_git))))
    }

    /// The live CRDs that are not yet as in Git.
    pub async fn held(&self) -> Result<Vec<Crd>> {
        let live = Self::as_live(self.run).await?.crds;
        let is_under_way = |crd: &Crd| self.crds.get(crd.name.as_str()).is_some_and(|goal| !goal.same_spec(crd));
        Ok(live.into_values().filter(is_under_way).collect())
    }

    pub fn compare_crd(&self, in_git: &Crd) -> InGit {
        let (name, upgrade) = (&in_git.name, self.upgrade_of(&in_git.name));
        let Some(goal) = self.crds.get(name.as_str()).filter(|goal| !goal.same_spec(in_git)) else {
            return InGit::AsPlanned;
        };
        let is_same = |crd: Option<Crd>| crd.is_some_and(|crd| crd.same_spec(in_git));
        let is_as_at_start = self.is_as_at_start(in_git);
        let is_known = upgrade.known_crds().any(|known| known.same_spec(in_git));
        let is_as_installed = upgrade.installed().is_some_and(|installed| installed.same_spec(goal));
        let lacks_additions = !self.is_backwards && upgrade.has_additions() && is_same(upgrade.as_released());
        if lacks_additions {
            let reason = format!(
                "{name} without the plan's additions. `crdplan fix . --plan PLAN` puts them in, or says how to take the CRD over"
            );
            if is_as_at_start { InGit::NotMerged(reason) } else { InGit::Differs(reason) }
        } else if is_as_at_start && is_as_installed && !is_known {
            // The two differed before the run, as they do where the installer never updates CRDs.
            InGit::AsPlanned
        } else if self.is_backwards && is_same(upgrade.installed()) {
            InGit::Differs(format!(
                "{name} without what keeps the values that clients have written since the upgrade: {}. `crdplan plan --to PATH --out keep.yaml` and `crdplan fix . --plan keep.yaml` add that to the revert",
                differences(goal, in_git)
            ))
        } else if is_as_at_start || is_known {
            InGit::NotMerged(format!("{name} of the {} release", if self.is_backwards { "new" } else { "old" }))
        } else {
            InGit::Differs(format!("{name} in another form than planned: {}", differences(goal, in_git)))
        }
    }

    /// For each manifest that a sync would fail on, or that would erase what the run has converted, what is wrong.
    pub fn outdated_manifests(&self, documents: &[Value]) -> Vec<String> {
        let mut outdated = Vec::new();
        for (name, goal) in &self.crds {
            let is_of_crd = |it: &&Value| object::kind(it) == goal.kind && object::group_version(it).0 == goal.group;
            let mut manifests = documents.iter().filter(is_of_crd).peekable();
            if manifests.peek().is_none() {
                continue;
            }
            let upgrade = self.upgrade_of(name);
            let other = if self.is_backwards { upgrade.before(usize::MAX) } else { upgrade.installed() };
            let server = |crd: Crd| Server::new(crd, self.run.session.kube_version);
            let (server, other) = (server(goal.clone()), other.map(server));
            let mut rules = if self.is_backwards { Vec::new() } else { upgrade.all_rules() };
            // A sync leaves a field that its manifest lacks alone.
            rules.retain(|rule| !matches!(rule, Verb::Set { .. }));
            let (old, new) = (upgrade.installed().unwrap_or_else(|| goal.clone()), goal.clone());
            let conversion = ManifestConversion { old, new, rules, namespace: None, copy_condition: None };
            for manifest in manifests {
                let version = object::group_version(manifest).1;
                let pruned_by = |server: &Server| -> Vec<_> {
                    let version = server.crd.version(version).unwrap_or(server.crd.request_version());
                    server.pruned_fields(version, manifest).into_iter().map(|pruned| pruned.path).collect()
                };
                // A field that both releases prune is no matter of this upgrade.
                let never_stored = other.as_ref().map(pruned_by).unwrap_or_default();
                // What a rule fails on is `fix`'s to report.
                let applied = conversion.apply_rules(&mut manifest.clone(), version, Extent::Whole).unwrap_or_default();
                let rules = conversion.rules_for(version);
                let mut fields: Vec<_> =
                    applied.matched.iter().filter_map(|it| rules[*it].subject().cloned()).collect();
                if fields.is_empty() {
                    fields.extend(pruned_by(&server).into_iter().filter(|path| !never_stored.contains(path)));
                }
                let subject = format!("{} {}", goal.kind, ObjectName::of(manifest));
                if !goal.serves(version) {
                    outdated.push(format!("{subject} as {version}"));
                } else if !fields.is_empty() {
                    outdated.push(format!("{subject} with {}", listed(fields)));
                }
            }
        }
        outdated
    }
}
