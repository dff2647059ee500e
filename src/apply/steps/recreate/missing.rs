//! The saved objects that the cluster lacks now, owners before their dependents.

use std::collections::HashSet;

use anyhow::{Context, Result};

use crate::apply::context::Run;
use crate::apply::steps::restore_values::read_saved_objects;
use crate::cluster::Resource;
use crate::crd::{ObjectName, object};
use crate::input::SavedObjects;
use crate::json::Value;
use crate::plan::Recreation;
use crate::plan::recover::{Backups, Recreator, is_unfinished};

pub struct Missing<'a> {
    saved: &'a SavedObjects,
    /// One for each kind of the step.
    pub recreators: Vec<Recreator>,
    /// No object has an owner in its own or a later round, unless their references form a cycle.
    pub rounds: Vec<Vec<MissingObject>>,
}

pub struct MissingObject {
    key: u64,
    /// Its position in `recreators`.
    pub kind: usize,
    uid: String,
    /// The uids of its owners among the kinds of the step.
    owners: Vec<String>,
}

impl<'a> Missing<'a> {
    /// For the step at `index`. Before its turn, the CRDs are taken as the earlier steps will leave them.
    pub async fn find(run: &Run<'a>, index: usize, recreation: &Recreation) -> Result<Self> {
        let cluster = &run.session.cluster;
        let saved = read_saved_objects(run).await?.context("the plan names no backup")?;
        let (mut recreators, mut existing) = (Vec::new(), HashSet::new());
        for (position, kind) in recreation.kinds.iter().enumerate() {
            let live = cluster.crd(&kind.crd).await?.map(|live| live.crd);
            if let Some(live) = &live {
                let mut pages = cluster.metadata_pages(&Resource::of(live, &live.request_version().name));
                while let Some(page) = pages.next().await? {
                    let finished = page.items.iter().filter(|it| !is_unfinished(it));
                    existing.extend(finished.map(|it| (position, ObjectName::of(it))));
                }
            }
            let is_yet_to_be_written = run.pending_steps().any(|(at, step)| at < index && step.concerns(&kind.crd));
            let crd = if is_yet_to_be_written { run.crd_before(index, &kind.crd) } else { live };
            let crd = crd.with_context(|| format!("{} has been deleted; run crdplan recover again", kind.crd))?;
            recreators.push(Recreator::new(kind.clone(), &crd, saved.crds().get(&kind.crd), run.session.kube_version));
        }

        let mut objects = Vec::new();
        for key in saved.keys() {
            // The Lease is renewed meanwhile.
            tokio::task::coop::consume_budget().await;
            let copies = saved.copies_at(key)?;
            let Some(kind) = recreation.kinds.iter().position(|it| recreation.kind_of(&copies[0]) == Some(it)) else {
                continue;
            };
            let latest = recreators[kind].latest(copies);
            let name = ObjectName::of(&latest);
            if recreation.filter.admits(&name)
                && !object::is_being_deleted(&latest)
                && !existing.contains(&(kind, name))
            {
                let references = object::meta_list(&latest, "ownerReferences").iter();
                let owners = references.filter(|reference| recreation.kind_of(reference).is_some());
                let owners = owners.filter_map(|reference| Some(reference["uid"].as_str()?.to_owned())).collect();
                objects.push(MissingObject { key, kind, uid: object::meta(&latest, "uid").to_owned(), owners });
            }
        }
        Ok(Self { saved, recreators, rounds: in_rounds(objects) })
    }

    pub fn read(&self, object: &MissingObject) -> Result<Value> {
        Ok(self.recreators[object.kind].latest(self.saved.copies_at(object.key)?))
    }
}

fn in_rounds(mut waiting: Vec<MissingObject>) -> Vec<Vec<MissingObject>> {
    let mut rounds = Vec::new();
    while !waiting.is_empty() {
        let owners: HashSet<_> = waiting.iter().flat_map(|object| &object.owners).collect();
        let awaited: HashSet<_> =
            waiting.iter().map(|it| &it.uid).filter(|uid| owners.contains(uid)).cloned().collect();
        let is_ready = |object: &mut MissingObject| !object.owners.iter().any(|uid| awaited.contains(uid));
        let ready: Vec<_> = waiting.extract_if(.., is_ready).collect();
        // In a cycle a reference awaits its owner, and is pointed at it with those of the other dependents.
        rounds.push(if ready.is_empty() { std::mem::take(&mut waiting) } else { ready });
    }
    rounds
}

#[test]
fn owners_come_first_and_a_cycle_comes_last() {
    let object = |(uid, owners): (&str, &str)| MissingObject {
        key: 0,
        kind: 0,
        uid: uid.into(),
        owners: owners.chars().map(String::from).collect(),
    };
    let objects = [("c", "ab"), ("b", "a"), ("x", "y"), ("a", "?"), ("y", "x"), ("d", "")].map(object);
    let uids = |round: Vec<MissingObject>| round.into_iter().map(|object| object.uid).collect::<String>();
    assert_eq!(in_rounds(objects.into()).into_iter().map(uids).collect::<Vec<_>>(), ["ad", "b", "c", "xy"]);
}
