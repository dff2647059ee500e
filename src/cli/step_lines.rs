//! The lines that a run prints about its steps: one for each phase, or under `--verbose` one for each step.

use std::collections::BTreeMap;

use crate::apply::{NumberedStep, Trial};
use crate::plan::Step;

/// Such as `[3/9] bridge/buses.example.com: Install ...`, or `[6/30] bridge, 5 CRDs: Install ...`.
pub fn begun(phase: &[NumberedStep<'_>]) -> String {
    let steps: Vec<_> = phase.iter().map(|numbered| numbered.step).collect();
    format!("[{}/{}] {}", phase[0].number, phase[0].steps, what_they_do(&steps))
}

/// The steps of a rollback, which no report has shown.
pub fn planned(steps: &[Step], verbose: bool) -> Vec<String> {
    let line = |indexes: Vec<usize>| {
        let phase: Vec<_> = indexes.iter().map(|index| &steps[*index]).collect();
        format!("  {:>2} {}", indexes[0] + 1, what_they_do(&phase))
    };
    phases(steps.iter().map(|step| (step, ())), verbose).into_iter().map(line).collect()
}

/// What a dry run has found. Steps with different results never share a line.
pub fn tried(trials: &[(NumberedStep<'_>, Trial)], verbose: bool) -> Vec<String> {
    let line = |indexes: Vec<usize>| {
        let (first, trial) = &trials[indexes[0]];
        let result = match trial {
            Trial::Passed(_) if indexes.iter().any(|index| trials[*index].1 != *trial) => "no obstacle was found",
            Trial::Passed(detail) => detail,
            Trial::NotTried if first.step.action.changes_operator() => "not tried: a dry run leaves the operator alone",
            Trial::NotTried => "not tried: it needs the earlier steps to have run",
            Trial::Failed => "it would fail",
        };
        format!("[{}/{}] {}: {result}", first.number, first.steps, name(first.step, indexes.len()))
    };
    let results = trials.iter().map(|(numbered, trial)| (numbered.step, std::mem::discriminant(trial)));
    phases(results, verbose).into_iter().map(line).collect()
}

fn name(first: &Step, steps: usize) -> String {
    if steps == 1 { first.id.clone() } else { format!("{}, {steps} CRDs", first.action) }
}

fn what_they_do(phase: &[&Step]) -> String {
    let (first, name) = (phase[0], name(phase[0], phase.len()));
    if phase.iter().all(|step| step.what == first.what) { format!("{name}: {}", first.what) } else { name }
}

/// The positions of the steps that do the same to different CRDs, and have the same `result`. A step that concerns all
/// CRDs separates those before it from those after it.
fn phases<'a, T: PartialEq>(steps: impl Iterator<Item = (&'a Step, T)>, verbose: bool) -> Vec<Vec<usize>> {
    let (mut keys, mut phases) = (Vec::new(), Vec::<Vec<usize>>::new());
    let mut separators = 0;
    let mut repeats = BTreeMap::new();
    for (position, (step, result)) in steps.enumerate() {
        if verbose || step.crd.is_none() {
            separators += 1;
            repeats.clear();
        }
        let repeat = repeats.entry((&step.crd, step.action.name())).and_modify(|count| *count += 1).or_insert(0);
        let key = (separators, step.crd.is_some(), step.action.name(), *repeat, result);
        match keys.iter().rposition(|other| *other == key) {
            Some(phase) => phases[phase].push(position),
            None => {
                keys.push(key);
                phases.push(vec![position]);
            }
        }
    }
    phases
}
