//! Where a plan and its rollback install the guard of the additions, and where they remove it.

use std::collections::{BTreeMap, BTreeSet};

use crate::additions::{Addition, AdditionsRecord};
use crate::crd::Crd;
use crate::plan::model::step::{Action, Step};
use crate::plan::model::wording;
use crate::plan::purpose::Purpose;
use crate::plan::releases::CrdSet;
use crate::plan::steps::order::StepList;

impl StepList {
    /// To be called last. A guard that an earlier plan left stays for as long as it would refuse nothing.
    pub fn add_guard(&mut self, installed: &CrdSet, purpose: Purpose) {
        let mut first_refused = self.steps.len();
        let (mut removed, mut guarded) = (Vec::new(), Vec::new());
        for (name, writes) in self.crd_writes() {
            let earlier = installed.get(name).map(recorded).unwrap_or_default();
            let refused = writes.iter().find(|(_, crd)| earlier.iter().any(|addition| takes_away(crd, addition)));
            let has_additions = writes.last().is_some_and(|(_, crd)| !recorded(crd).is_empty());
            if refused.is_some() || (!earlier.is_empty() && !has_additions) {
                removed.push(name.to_owned());
                first_refused = first_refused.min(refused.unwrap_or(&writes[writes.len() - 1]).0);
            }
            let run_may_add = purpose.leaves_additions_to_run() && self.steps[writes[0].0].action.makes_readable();
            guarded.extend((has_additions || run_may_add).then(|| name.to_owned()));
        }
        // The guard would refuse OLM's write of the same CRD.
        let release = self.steps.get(first_refused).map(|step| &step.release);
        let is_approval = |step: &Step| step.approves_install_plan() && Some(&step.release) == release;
        let approval = self.steps[..first_refused].iter().position(is_approval);
        self.insert_guard_steps(approval.unwrap_or(first_refused), removed, guarded);
        if purpose.leaves_additions_to_run() && self.steps.iter().any(|step| step.action.makes_readable()) {
            let guard = self.steps.iter_mut().filter(|step| matches!(step.action, Action::Guard { .. }));
            guard.for_each(|step| {
                step.what =
                    "If a CRD has additions by now, install an admission policy that refuses to remove them.".into()
            });
        }
    }

    /// To be called last, for the rollback of `planned`. `goal` gives each CRD as the rollback leaves it.
    pub fn undo_guard(
        &mut self,
        planned: &[Step],
        is_begun: &dyn Fn(&Step) -> bool,
        goal: impl Fn(&str) -> Option<Crd>,
    ) {
        // With several releases, the rollback of a later one may have installed a guard.
        let may_have_run = planned.iter().filter(|step| is_begun(step) || step.release.is_some());
        let crds = Vec::from_iter(may_have_run.flat_map(Step::guard_changes).cloned().collect::<BTreeSet<_>>());
        let first_write = self.steps.iter().position(|step| step.action.crd_role().is_some());
        let had_additions = |name: &&String| goal(name).is_some_and(|crd| !recorded(&crd).is_empty());
        let guarded = crds.iter().filter(had_additions).cloned().collect();
        self.insert_guard_steps(first_write.unwrap_or(self.steps.len()), crds, guarded);
    }

    fn insert_guard_steps(&mut self, removal_index: usize, removed: Vec<String>, guarded: Vec<String>) {
        let step =
            |action: Action, why, release: Option<&str>| wording::step(action.to_string(), action, None, why, release);
        if !removed.is_empty() {
            let release = self.steps.get(removal_index).and_then(|next| next.release.as_deref());
            let why = "The additions that it guards are about to go, and it would refuse that.";
            self.steps.insert(removal_index, step(Action::RemoveGuard { crds: removed }, why, release));
        }
        if !guarded.is_empty() {
            let release = self.steps.iter().rev().find_map(|earlier| earlier.release.as_deref());
            let why = "A plain upgrade or a sync would remove the additions, and each object's next write would erase the values that they keep.";
            self.steps.push(step(Action::Guard { crds: guarded }, why, release));
        }
    }

    /// For each CRD, the steps that write a whole CRD, by their index.
    fn crd_writes(&self) -> BTreeMap<&str, Vec<(usize, &Crd)>> {
        let bodies: BTreeMap<_, _> = self.bodies.iter().map(|(key, crd)| (key, crd)).collect();
        let mut writes = BTreeMap::<_, Vec<_>>::new();
        for (index, crd) in
            self.steps.iter().enumerate().filter_map(|(index, step)| Some((index, *bodies.get(&step.id)?)))
        {
            writes.entry(crd.name.as_str()).or_default().push((index, crd));
        }
        writes
    }
}

impl Step {
    /// The CRDs whose guard this step installs or removes.
    pub fn guard_changes(&self) -> &[String] {
        match &self.action {
            Action::Guard { crds } | Action::RemoveGuard { crds } => crds,
            _ => &[],
        }
    }
}

fn recorded(crd: &Crd) -> Vec<Addition> {
    AdditionsRecord::of(crd).map(|record| record.kept).unwrap_or_default()
}

/// Any version counts, since a later step may make it the storage version without writing a whole CRD.
fn takes_away(crd: &Crd, addition: &Addition) -> bool {
    crd.versions.iter().any(|version| !addition.is_kept_by(&version.schema))
}
