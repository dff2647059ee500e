//! Renders the Kustomizations, HelmReleases and Applications of one commit, and those that they install in turn.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};

use super::context::{Lookup, Output, Root, Tools};
use super::job::Job;
use super::objects::{Id, Objects, is_installer_object};
use super::tree::Checkout;
use super::{argocd, flux};
use crate::crd::object;
use crate::input::release_contents::holds_only_data;
use crate::manifest::Document;

/// A chart could generate Applications without end.
const MAX_OBJECTS: usize = 10_000;

pub struct Side {
    checkout: Checkout,
    objects: Objects,
    seen: HashSet<Id>,
    waiting: Vec<Waiting>,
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
    job: Option<Job>,
    /// What it should have been rendered with, and that is neither in Git nor in the cluster.
    pub missing: Vec<String>,
    pub outcome: Outcome,
}

pub enum Outcome {
    /// It takes a download or Helm, which is spared if the base has the same job.
    Postponed,
    Rendered(Vec<Document>),
    Failed(anyhow::Error),
}

impl Outcome {
    pub fn documents(outcome: Option<&Self>) -> &[Document] {
        if let Some(Self::Rendered(documents)) = outcome { documents } else { &[] }
    }
}

impl Unit {
    pub fn has_same_input(&self, other: &Self) -> bool {
        let spec = |unit: &Self| unit.document.as_ref().map(|document| document.value["spec"].clone());
        self.job == other.job && (self.job.is_some() || spec(self) == spec(other))
    }
}

impl Side {
    pub fn new(Root { documents, checkout }: Root) -> Self {
        let (objects, seen, waiting, units) = Default::default();
        let mut side = Self { checkout, objects, seen, waiting, units };
        let outcome = side.take_in(Output { documents, ..Output::default() });
        side.units.insert(Id::default(), Unit { document: None, job: None, missing: Vec::new(), outcome });
        side
    }

    /// Renders all that lies in the checkout and may lead to further objects.
    pub async fn expand(&mut self, tools: &mut Tools<'_>) -> Result<()> {
        // A source or a ConfigMap can come from any other Kustomization, so the object that lacks the fewest goes first.
        let rank = |side: &Self, Waiting { document, .. }: &Waiting| {
            let lacking = flux::references(&document.value).iter().filter(|id| !side.objects.is_in_git(id)).count();
            (lacking > 0 && object::kind(&document.value) != "Kustomization", lacking)
        };
        while !self.waiting.is_empty() {
            ensure!(self.seen.len() <= MAX_OBJECTS, "--to leads to more than {MAX_OBJECTS} objects of Flux or Argo CD");
            let next = (0..self.waiting.len()).min_by_key(|position| rank(self, &self.waiting[*position]));
            let waiting = self.waiting.remove(next.unwrap_or_default());
            self.begin(waiting, tools).await;
        }
        Ok(())
    }

    async fn begin(&mut self, Waiting { document, missing }: Waiting, tools: &mut Tools<'_>) {
        let mut lookup = Lookup { objects: &self.objects, checkout: &self.checkout, cluster: tools.cluster, missing };
        let (id, value) = (Id::of(&document.value), &document.value);
        let jobs = match object::kind(value) {
            "Kustomization" => vec![(id, flux::kustomization(value, &mut lookup).await.map(Job::Kustomization))],
            "HelmRelease" => vec![(id, flux::helm_release(value, &mut lookup).await.map(Job::HelmRelease))],
            "Application" => argocd::sources(value, &lookup)
                .into_iter()
                .map(|(id, source)| (id, source.map(Job::ApplicationSource)))
                .collect(),
            _ => vec![(id, argocd::application_set(value, &mut lookup).await.map(Job::Generated))],
        };
        let missing = lookup.missing;
        for (id, job) in jobs {
            let (job, outcome) = match job {
                Ok(job) => (Some(job), Outcome::Postponed),
                Err(error) => (None, Outcome::Failed(error)),
            };
            let runs_now = job.as_ref().is_some_and(|job| job.may_lead_to_checkout(&self.checkout));
            let unit = Unit { document: Some(document.clone()), job, missing: missing.clone(), outcome };
            self.units.insert(id.clone(), unit);
            if runs_now {
                self.run(&id, tools).await;
            }
        }
    }

    /// Runs the postponed jobs, apart from those that `other` has postponed too. Says whether there were any.
    pub async fn run_postponed(&mut self, other: Option<&Self>, tools: &mut Tools<'_>) -> bool {
        let is_postponed = |unit: &Unit| matches!(unit.outcome, Outcome::Postponed);
        let is_due = |(id, unit): &(&Id, &Unit)| {
            let twin = other.and_then(|other| other.units.get(id));
            is_postponed(unit) && !twin.is_some_and(|twin| is_postponed(twin) && twin.job == unit.job)
        };
        let due: Vec<_> = self.units.iter().filter(is_due).map(|(id, _)| id.clone()).collect();
        for id in &due {
            self.run(id, tools).await;
        }
        !due.is_empty()
    }

    async fn run(&mut self, id: &Id, tools: &mut Tools<'_>) {
        let mut unit = self.units.remove(id).expect("only units are run");
        if let (Some(job), Some(document)) = (&unit.job, &unit.document) {
            unit.outcome = match job.run(&document.location, &self.checkout, tools).await {
                Ok(mut output) => {
                    unit.missing.append(&mut output.missing);
                    self.take_in(output)
                }
                Err(error) => Outcome::Failed(error),
            };
        }
        self.units.insert(id.clone(), unit);
    }

    /// Notes what other objects may refer to, and keeps what planning reads.
    fn take_in(&mut self, Output { mut documents, mut missing_in, .. }: Output) -> Outcome {
        for document in &documents {
            let id = Id::of(&document.value);
            let missing = missing_in.remove(&id).unwrap_or_default();
            self.objects.add(&document.value, &missing);
            if is_installer_object(&document.value) && self.seen.insert(id) {
                self.waiting.push(Waiting { document: document.clone(), missing });
            }
        }
        documents.retain(|document| !holds_only_data(&document.value));
        Outcome::Rendered(documents)
    }
}
