//! Which part of a journal holds which entries.

use std::collections::{BTreeMap, HashMap};
use std::iter;
use std::ops::Bound;

use crate::plan::{Plan, Step};
use crate::stored::journal::format::Part;
use crate::stored::journal::{Entries, Records, Rollback};

/// About 100 kB. That leaves room for a rollback's records, for errors, and for the longest paths of backups.
const STEPS_PER_PART: usize = 300;

/// Neighbours in the order of names share a part, as they are the CRDs that run side by side.
#[derive(Default)]
pub struct Layout {
    part_of: HashMap<String, usize>,
    crds_by_part: Vec<Vec<String>>,
}

impl Layout {
    pub fn of(plan: &Plan) -> Self {
        let mut step_counts = BTreeMap::<&str, usize>::new();
        for crd in plan.steps.iter().filter_map(|step| step.crd.as_deref()) {
            *step_counts.entry(crd).or_default() += 1;
        }
        Self::of_step_counts(step_counts)
    }

    fn of_step_counts(step_counts: BTreeMap<&str, usize>) -> Self {
        let mut layout = Self::default();
        if step_counts.values().sum::<usize>() <= STEPS_PER_PART {
            return layout;
        }
        let mut earlier_steps = 0;
        for (crd, count) in step_counts {
            let part = earlier_steps / STEPS_PER_PART;
            layout.part_of.insert(crd.to_owned(), part);
            layout.crds_by_part.resize_with(part + 1, Vec::new);
            layout.crds_by_part[part].push(crd.to_owned());
            earlier_steps += count;
        }
        layout
    }

    pub fn part_count(&self) -> usize {
        self.crds_by_part.len()
    }

    /// None for a CRD whose entries are in the main ConfigMap.
    pub fn part_of(&self, crd: &str) -> Option<usize> {
        self.part_of.get(crd).copied()
    }

    /// This runs for every step, so it looks the part's entries up, and does not go through those of the other parts.
    pub fn part(&self, entries: &Entries, part: usize) -> Part {
        let crds = &self.crds_by_part[part];
        let steps_in = |records: &Records| {
            let ids = id_prefixes(records).flat_map(|prefix| crds.iter().map(move |crd| format!("{prefix}/{crd}")));
            look_up(records, ids)
        };
        Part {
            steps: steps_in(&entries.steps),
            rollback_steps: entries.rollback.as_ref().map(|rollback| steps_in(&rollback.steps)).unwrap_or_default(),
            backups: look_up(&entries.backups, crds.iter().cloned()),
            crds: look_up(&entries.crds, crds.iter().cloned()),
        }
    }

    /// The entries that are in no part.
    pub fn rest(&self, entries: &Entries) -> Entries {
        let has_crd = |crd: &str| self.part_of(crd).is_none();
        let has_step = |id: &str| Step::crd_in_id(id).is_none_or(has_crd);
        Entries {
            plan: entries.plan.clone(),
            step_count: entries.step_count,
            has_begun_last_step: entries.has_begun_last_step,
            steps: with_keys(&entries.steps, has_step),
            backups: with_keys(&entries.backups, has_crd),
            rollback: entries.rollback.as_ref().map(|rollback| Rollback {
                by: rollback.by.clone(),
                steps: with_keys(&rollback.steps, has_step),
                ..*rollback
            }),
            crds: with_keys(&entries.crds, has_crd),
            stopped_operator: entries.stopped_operator.clone(),
        }
    }
}

/// What the ids have before their slash, each once: `backup`, `bridge`, `bridge-2` and so on.
fn id_prefixes(records: &Records) -> impl Iterator<Item = &str> {
    let next_with_another_prefix = |id: &&String| {
        let start = match id.split_once('/') {
            // "0" is the character after "/".
            Some((prefix, _)) => Bound::Included(format!("{prefix}0")),
            None => Bound::Excluded(id.to_string()),
        };
        records.range((start, Bound::Unbounded)).next().map(|(id, _)| id)
    };
    iter::successors(records.keys().next(), next_with_another_prefix).filter_map(|id| Some(id.split_once('/')?.0))
}

fn look_up<T: Clone>(map: &BTreeMap<String, T>, keys: impl Iterator<Item = String>) -> BTreeMap<String, T> {
    keys.filter_map(|key| map.get(&key).cloned().map(|value| (key, value))).collect()
}

fn with_keys<T: Clone>(map: &BTreeMap<String, T>, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, T> {
    map.iter().filter(|(key, _)| is_wanted(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[test]
fn every_step_is_in_the_part_of_its_crd_or_else_in_the_main_config_map() {
    use crate::json::json;

    let layout = Layout::of_step_counts([("a.io", 200), ("a.io.b", 200), ("c.io", 200)].into());
    let in_first = ["bridge-2/a.io", "bridge/a.io", "bridge/a.io.b", "rewrite/a.io.b"];
    let in_second = ["bridge-2/c.io", "rewrite/c.io", "verify/c.io"];
    let in_main = ["bridge/unknown.io", "helm-upgrade", "rewrite/owner-references", "upgrade-operator-2"];
    let time = "2026-01-01T00:00:00Z";
    let record = json!({"state": "done", "by": "", "startedAt": time, "at": time, "detail": ""});
    let ids = in_first.iter().chain(&in_second).chain(&in_main);
    let steps: Records = ids.map(|id| (id.to_string(), record.decode().unwrap())).collect();
    let rollback = json!({"by": "", "at": time, "isFinished": false, "steps": steps});
    let entries = Entries { steps, rollback: rollback.decode().unwrap(), ..Entries::default() };

    let (first, second, rest) = (layout.part(&entries, 0), layout.part(&entries, 1), layout.rest(&entries));
    for (expected, steps, rollback_steps) in [
        (&in_first[..], first.steps, first.rollback_steps),
        (&in_second, second.steps, second.rollback_steps),
        (&in_main, rest.steps, rest.rollback.unwrap().steps),
    ] {
        assert_eq!(Vec::from_iter(steps.into_keys()), expected);
        assert_eq!(Vec::from_iter(rollback_steps.into_keys()), expected);
    }
}
