//! Renders the Kustomizations, HelmReleases and Applications of one commit, and those that they install in turn.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use std::cmp::Reverse;

use anyhow::{Result, anyhow, ensure};

use super::context::{Lookup, Output, Root, Tools};
use super::flux;
use super::inputs::Inputs;
use super::job::Job;
use super::objects::{Id, Objects, is_installer_object};
use super::tree::Checkout;
use crate::crd::{Crd, object};
use crate::input::release_contents::holds_only_data;
use crate::installer::CrdSource;
use crate::json::Value;
use crate::manifest::Document;

/// A chart could generate Applications without end.
const MAX_OBJECTS: usize = 10_000;

pub struct Side {
    pub checkout: Checkout,
    pub objects: Objects,
    seen: HashSet<Id>,
    waiting: Vec<Waiting>,
    /// Whether `waiting` has the next one last.
    is_sorted: bool,
    pub units: BTreeMap<Id, Unit>,
}

struct Waiting {
    document: Document,
    /// What its parent could not substitute in it.
    missing: Vec<String>,
}

/// One object, or one source of an Application.
pub struct Unit {
    document: Option<Document>,
    pub job: Option<Job>,
    /// What it should have been rendered with, and that is neither in Git nor in the cluster.
    pub missing: Vec<String>,
    pub outcome: Outcome,
    /// Of a Kustomize build, for the other side to take if it has the same job.
    output: Option<Output>,
}

pub enum Outcome {
    /// It takes a download or a program, which is spared if the base has the same job.
    Postponed,
    Rendered {
        documents: Vec<Document>,
        unpatched: BTreeSet<String>,
    },
    Failed(anyhow::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jobs {
    /// The Kustomize builds in the checkout.
    Builds,
    All,
}

impl Outcome {
    pub fn documents(outcome: Option<&Self>) -> &[Document] {
        if let Some(Self::Rendered { documents, .. }) = outcome { documents } else { &[] }
    }
}

impl Unit {
    pub fn has_same_input(&self, other: &Self) -> bool {
        let spec = |unit: &Self| unit.document.as_ref().map(|document| document.value["spec"].clone());
        self.job == other.job && (self.job.is_some() || spec(self) == spec(other))
    }

    /// Those of a Kustomize build that has not run yet.
    fn postponed_inputs(&self) -> Option<&Inputs> {
        self.job.as_ref().filter(|_| matches!(self.outcome, Outcome::Postponed))?.inputs()
    }

    /// What a check of the upgrade rests on: its CRDs, and which objects it leads to. None if it has failed.
    fn essence(&self) -> Option<(Vec<&Value>, Vec<Id>)> {
        let values = Outcome::documents(Some(&self.outcome)).iter().map(|document| &document.value);
        let leads_to = values.clone().filter(|value| is_installer_object(value)).map(Id::of).collect();
        let crds = values.filter(|value| Crd::is_crd(value)).collect();
        (!matches!(self.outcome, Outcome::Failed(_))).then_some((crds, leads_to))
    }
}

impl Side {
    pub fn new(Root { documents, checkout }: Root) -> Self {
        let (objects, seen, waiting, units) = Default::default();
        let mut side = Self { checkout, objects, seen, waiting, is_sorted: false, units };
        let outcome = side.take_in(Output { documents, ..Output::default() });
        side.units
            .insert(Id::default(), Unit { document: None, job: None, missing: Vec::new(), outcome, output: None });
        side
    }

    /// Renders all that lies in the checkout and may lead to further objects.
    pub async fn expand(&mut self, other: Option<&Self>, tools: &mut Tools<'_>) -> Result<()> {
        while let Some(waiting) = self.next_waiting() {
            ensure!(self.seen.len() <= MAX_OBJECTS, "--to leads to more than {MAX_OBJECTS} objects of Flux or Argo CD");
            self.provide(flux::references(&waiting.document.value), other, tools).await;
            self.begin(waiting, other, tools).await;
        }
        Ok(())
    }

    /// A source or a ConfigMap can come from any other Kustomization, so the object that lacks the fewest goes first.
    fn next_waiting(&mut self) -> Option<Waiting> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.waiting.sort_by_cached_key(|Waiting { document, .. }| {
                let lacking = flux::references(&document.value).iter().filter(|id| !self.objects.is_in_git(id)).count();
                let kind = object::kind(&document.value);
                Reverse((lacking > 0 && kind != "Kustomization", lacking, Id::of(&document.value)))
            });
        }
        self.waiting.pop()
    }

    /// Runs the postponed builds that may define these objects, and those that they refer to, until each is found.
    async fn provide(&mut self, mut wanted: Vec<Id>, other: Option<&Self>, tools: &mut Tools<'_>) {
        let mut looked_for = HashSet::new();
        while let Some(id) = wanted.pop() {
            if !looked_for.insert(id.clone()) {
                continue;
            }
            while !self.objects.is_in_git(&id) {
                let builds = self.units.iter().filter_map(|(build, unit)| Some((build, unit.postponed_inputs()?)));
                let builds = builds.filter(|(_, inputs)| inputs.may_define(&id.kind));
                let Some((build, _)) = builds.max_by_key(|(_, inputs)| inputs.mentions(&id.name)) else { break };
                self.run(&build.clone(), other, tools).await;
            }
            wanted.extend(self.objects.get(&id).into_iter().flat_map(flux::references));
        }
    }

    async fn begin(&mut self, Waiting { document, missing }: Waiting, other: Option<&Self>, tools: &mut Tools<'_>) {
        let mut lookup = Lookup { objects: &self.objects, checkout: &self.checkout, tools, missing };
        let jobs = Job::all_of(&document.value, &mut lookup).await;
        let missing = lookup.missing;
        for (id, job) in jobs {
            let (job, outcome) = match job {
                Ok(job) => (Some(job), Outcome::Postponed),
                Err(error) => (None, Outcome::Failed(error)),
            };
            let runs_now = job.as_ref().is_some_and(|job| job.may_lead_to_checkout(&self.checkout));
            let unit = Unit { document: Some(document.clone()), job, missing: missing.clone(), outcome, output: None };
            self.units.insert(id.clone(), unit);
            if runs_now {
                self.run(&id, other, tools).await;
            }
        }
    }

    /// Runs the postponed jobs, apart from those that `other` has postponed too. Says whether there were any.
    pub async fn run_postponed(&mut self, jobs: Jobs, other: Option<&Self>, tools: &mut Tools<'_>) -> bool {
        let is_postponed = |unit: &Unit| matches!(unit.outcome, Outcome::Postponed);
        let is_due = |id: &Id, unit: &Unit| {
            let twin = other.and_then(|other| other.units.get(id));
            is_postponed(unit)
                && (jobs == Jobs::All || unit.postponed_inputs().is_some())
                && !twin.is_some_and(|twin| is_postponed(twin) && twin.job == unit.job)
        };
        self.run_each(is_due, other, tools).await
    }

    /// Runs the postponed builds whose HelmReleases may use a source, a ConfigMap or a Secret that differs in `other`.
    pub async fn run_affected(&mut self, other: Option<&Self>, tools: &mut Tools<'_>) -> bool {
        let names = other.map(|other| self.objects.differing(&other.objects)).unwrap_or_default();
        let is_affected =
            |inputs: &Inputs| inputs.may_define("HelmRelease") && names.iter().any(|it| inputs.mentions(it));
        self.run_each(|_, unit| unit.postponed_inputs().is_some_and(is_affected), other, tools).await
    }

    async fn run_each(
        &mut self,
        is_due: impl Fn(&Id, &Unit) -> bool,
        other: Option<&Self>,
        tools: &mut Tools<'_>,
    ) -> bool {
        let due: Vec<_> = self.units.iter().filter(|(id, unit)| is_due(id, unit)).map(|(id, _)| id.clone()).collect();
        for id in &due {
            self.run(id, other, tools).await;
        }
        !due.is_empty()
    }

    async fn run(&mut self, id: &Id, other: Option<&Self>, tools: &mut Tools<'_>) {
        let mut unit = self.units.remove(id).expect("only units are run");
        if let (Some(job), Some(document)) = (&unit.job, &unit.document) {
            let twin = other.and_then(|other| other.units.get(id)).filter(|twin| twin.job == unit.job);
            let output = match twin.and_then(|twin| twin.output.clone()) {
                Some(output) => Ok(output),
                None => job.run(&document.location, &self.checkout, tools).await,
            };
            unit.outcome = match output {
                Ok(mut output) => {
                    unit.output = job.inputs().filter(|inputs| inputs.is_complete()).map(|_| output.clone());
                    unit.missing.append(&mut output.missing);
                    self.take_in(output)
                }
                Err(error) => Outcome::Failed(error),
            };
        }
        self.units.insert(id.clone(), unit);
    }

    /// Fails each unit that comes out otherwise with the real values of the cluster's Secrets.
    pub fn hold_against(&mut self, with_real_values: &Self) {
        for (id, unit) in &mut self.units {
            if unit.essence().is_some_and(|own| Some(own) != with_real_values.units.get(id).and_then(Unit::essence)) {
                let cause = "its CRDs depend on a text in a Secret of the cluster, which no plan or report may hold";
                unit.outcome = Outcome::Failed(anyhow!(cause));
            }
        }
    }

    /// None for the paths of `--to` themselves.
    pub fn source_of(&self, id: &Id, crd: &str) -> Option<CrdSource> {
        let unit = self.units.get(id)?;
        Some(CrdSource {
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            position: id.source,
            folder: self.checkout.folder_of(&unit.document.as_ref()?.location.file),
            is_in_checkout: unit.job.as_ref()?.folder().is_some_and(|folder| folder.tree.is_local()),
            takes_patches: matches!(&unit.outcome, Outcome::Rendered { unpatched, .. } if !unpatched.contains(crd)),
        })
    }

    /// Notes what other objects may refer to, and keeps what planning reads.
    fn take_in(&mut self, Output { mut documents, mut missing_in, unpatched, .. }: Output) -> Outcome {
        self.is_sorted = false;
        for document in &documents {
            let id = Id::of(&document.value);
            let missing = missing_in.remove(&id).unwrap_or_default();
            self.objects.add(&document.value, &missing);
            if is_installer_object(&document.value) && self.seen.insert(id) {
                self.waiting.push(Waiting { document: document.clone(), missing });
            }
        }
        documents.retain(|document| !holds_only_data(&document.value));
        Outcome::Rendered { documents, unpatched }
    }
}
