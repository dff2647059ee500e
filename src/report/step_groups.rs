//! Folds a long plan into groups of neighbouring steps that do the same thing to one CRD after another.

use std::collections::BTreeSet;
use std::mem::discriminant;

use super::{outline, tasks};
use crate::plan::{Plan, Step};

/// Up to this many steps each get their own line.
const STEPS_IN_FULL: usize = 14;
/// The most steps that a group repeats for each CRD, such as a rewrite and then a trim.
const LONGEST_PATTERN: usize = 3;
/// How many CRDs a group names.
const NAMED: usize = 3;

/// One line in a list of steps.
pub enum Row<'a> {
    Steps(StepGroup<'a>),
    /// Something that a person must do before the next step, and that the run does not stop for.
    Task(String),
}

pub struct StepGroup<'a> {
    /// The first step's number, counted from 1.
    pub start: usize,
    pub steps: &'a [Step],
    /// How many steps each CRD has in this group.
    pattern: usize,
    /// How many CRDs the whole plan has steps for.
    crds_in_plan: usize,
}

/// A short plan step by step, and a long one in groups.
pub fn rows(plan: &Plan) -> Vec<Row<'_>> {
    let steps = &plan.steps;
    let mut tasks = tasks::before_steps(plan);
    let crds_in_plan = steps.iter().filter_map(|step| step.crd.as_ref()).collect::<BTreeSet<_>>().len();
    let mut rows = Vec::new();
    let mut done = 0;
    while done < steps.len() {
        let rest = &steps[done..];
        let mut patterns = (1..=LONGEST_PATTERN).map(|pattern| (pattern, repeats(rest, pattern)));
        let repeated = patterns.find(|(_, crds)| *crds > 1 && steps.len() > STEPS_IN_FULL);
        let (pattern, crds) = repeated.unwrap_or((1, 1));
        let group = StepGroup { start: done + 1, steps: &rest[..pattern * crds], pattern, crds_in_plan };
        rows.extend(group.steps.iter().filter_map(|step| tasks.remove(step.id.as_str())).map(Row::Task));
        done += group.steps.len();
        rows.push(Row::Steps(group));
    }
    rows
}

impl Row<'_> {
    pub fn numbers(&self) -> String {
        match self {
            Self::Steps(group) => group.numbers(),
            Self::Task(_) => String::new(),
        }
    }
}

impl StepGroup<'_> {
    /// Such as `3` or `3-9`.
    pub fn numbers(&self) -> String {
        match self.steps.len() {
            1 => self.start.to_string(),
            length => format!("{}-{}", self.start, self.start + length - 1),
        }
    }

    pub fn actions(&self) -> String {
        self.steps[..self.pattern].iter().map(|step| step.action.name()).collect::<Vec<_>>().join(", ")
    }

    /// The CRDs, unless the plan has only one, and what happens to them.
    pub fn summary(&self) -> String {
        let crds: Vec<_> = self.steps.iter().step_by(self.pattern).filter_map(|step| step.crd.as_deref()).collect();
        let first = &self.steps[..self.pattern];
        let what = first.iter().map(|step| step.what.as_str()).collect::<Vec<_>>().join(" ");
        let plurals = || crds.iter().take(NAMED).map(|crd| outline::plural(crd)).collect::<Vec<_>>().join(", ");
        let subject = match crds.len() {
            count if count == 0 || self.crds_in_plan == 1 => return what,
            1 => crds[0].to_owned(),
            count if count == self.crds_in_plan => format!("Each of the {count} CRDs"),
            count if count <= NAMED => plurals(),
            count => format!("{} and {} more", plurals(), count - NAMED),
        };
        let all_say_the_same = self.steps.iter().zip(first.iter().cycle()).all(|(a, b)| a.what == b.what);
        if all_say_the_same {
            format!("{subject}: {what}")
        } else {
            format!("{subject}. For {}: {what}", outline::plural(crds[0]))
        }
    }
}

/// For how many CRDs in a row the first `pattern` steps come again.
fn repeats(steps: &[Step], pattern: usize) -> usize {
    let alike = |(a, b): (&Step, &Step)| discriminant(&a.action) == discriminant(&b.action) && a.release == b.release;
    let mut crds = BTreeSet::new();
    for turn in steps.chunks_exact(pattern) {
        let Some(crd) = turn[0].crd.as_deref() else { break };
        let is_repeat = turn.iter().zip(steps).all(alike) && turn.iter().all(|step| step.concerns(crd));
        if !is_repeat || !crds.insert(crd) {
            break;
        }
    }
    crds.len()
}
