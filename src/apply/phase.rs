//! Which steps of a plan can run side by side.
//!
//! A plan lists its steps in one order, but they depend on each other in only three ways: a CRD's own steps follow
//! one another, a step that concerns more than one CRD separates those before it from those after it, and a CRD that
//! takes a name waits for the one that gives it up.

use std::collections::BTreeMap;

use super::context::Run;
use crate::crd::Crd;
use crate::crd::names::NameIndex;
use crate::plan::Step;

/// The indexes of the next step, and of each later one up to `last` that does the same to another CRD and waits for
/// no other. Empty if no step remains.
pub fn next_phase(run: &Run<'_>, last: usize) -> Vec<usize> {
    let mut pending = run.pending_steps().take_while(|(index, _)| *index <= last).peekable();
    let Some(&(first_index, first)) = pending.peek() else { return Vec::new() };
    if own_crd(first).is_none() {
        return vec![first_index];
    }
    let mut next_step_of = BTreeMap::new();
    for (index, step) in pending {
        let Some(crd) = own_crd(step).filter(|_| step.release == first.release) else { break };
        next_step_of.entry(crd).or_insert(index);
    }
    let does_the_same = |index: &usize| run.steps[*index].action.name() == first.action.name();
    let mut phase: Vec<_> = next_step_of.values().copied().filter(does_the_same).collect();
    phase.sort_unstable();
    if phase.len() > 1 && first.action.crd_role().is_some() {
        remove_steps_that_wait_for_a_name(run, &mut phase, &next_step_of);
    }
    phase
}

/// None for a step that reads or writes the objects of other CRDs too.
fn own_crd(step: &Step) -> Option<&str> {
    step.crd.as_deref().filter(|_| !step.action.copies())
}

fn remove_steps_that_wait_for_a_name(run: &Run<'_>, phase: &mut Vec<usize>, next_step_of: &BTreeMap<&str, usize>) {
    let without_schemas = |crd: Crd| Crd { versions: Vec::new(), ..crd };
    let holders: Vec<_> =
        next_step_of.iter().filter_map(|(name, index)| run.crd_before(*index, name)).map(without_schemas).collect();
    let claimants: Vec<_> = phase.iter().map(|index| run.timeline.written_by(*index).map(without_schemas)).collect();
    let names = NameIndex::new(&holders);
    let mut claimants = claimants.iter();
    phase.retain(|index| {
        let rivals = claimants.next().into_iter().flatten().flat_map(|claimant| names.rivals_of(claimant));
        !rivals.into_iter().any(|holder| next_step_of[holder.name.as_str()] < *index)
    });
}
