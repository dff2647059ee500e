//! What a plan expects of a CRD at each point of its run.

use crate::crd::Crd;
use crate::json::Value;
use crate::plan::{Action, Plan, Stage, Step};
use crate::rules::Verb;

impl Plan {
    fn earlier<'a>(&'a self, index: usize, crd: &'a str) -> impl DoubleEndedIterator<Item = &'a Step> + Clone {
        self.steps.iter().take(index).filter(move |step| step.concerns(crd))
    }

    /// The CRD once the steps before `index` are done; None if it does not exist then.
    pub fn crd_before(&self, index: usize, name: &str) -> Option<Crd> {
        let mut latest_switch = None;
        let mut written = self.earlier(index, name).rev().filter_map(|step| {
            if let Action::SwitchStorage { version } = &step.action {
                latest_switch.get_or_insert(version);
            }
            self.body(&step.id)
        });
        let mut crd = written.next().or_else(|| self.installed(name))?;
        if let Some(version) = latest_switch {
            crd.switch_storage(version);
        }
        Some(crd)
    }

    /// The CRD that the step at `index` writes, if it writes one.
    pub fn crd_written_by(&self, index: usize) -> Option<Crd> {
        let step = &self.steps[index];
        let writes = matches!(step.action, Action::Bridge | Action::SwitchStorage { .. } | Action::Install);
        self.crd_before(index + 1, step.crd.as_deref().filter(|_| writes)?)
    }

    pub fn has_additions(&self, name: &str) -> bool {
        self.crds.iter().any(|summary| summary.name == name && !summary.additions.is_empty())
    }

    /// The CRD as the new release has it, and as its installer would write it: the plan's result without additions.
    pub fn as_released(&self, name: &str) -> Option<Crd> {
        let mut manifest = self.result(name)?.to_manifest();
        let additions = self.crds.iter().filter(|summary| summary.name == name).flat_map(|summary| &summary.additions);
        for operation in additions.flat_map(|addition| &addition.patch).rev() {
            remove_at_pointer(&mut manifest, operation["path"].as_str()?);
        }
        Crd::from_json(&manifest).ok()
    }

    /// Every spec that the plan knows for a CRD: that of either release, and each that a step writes.
    pub fn known_crds(&self, name: &str) -> impl Iterator<Item = Crd> {
        let own_steps = (0..self.steps.len()).filter(move |index| self.steps[*index].concerns(name));
        let written = own_steps.filter_map(|index| self.crd_written_by(index));
        self.installed(name).into_iter().chain(self.as_released(name)).chain(written)
    }

    /// Whether the transform at `index` is the last thing that changes the form of its objects before `verify`.
    pub fn is_last_change_of_objects(&self, index: usize) -> bool {
        let step = &self.steps[index];
        let later: Vec<_> = self.steps[index + 1..].iter().filter(|later| later.crd == step.crd).collect();
        let changes_form = |later: &&Step| match later.action {
            Action::Verify => false,
            Action::CheckConversion { .. } | Action::Transform { .. } => true,
            _ => later.release != step.release,
        };
        later.iter().any(|later| later.action == Action::Verify) && !later.iter().any(changes_form)
    }

    /// The rules of each transform that is complete before `index`.
    pub fn rules_before<'a>(&'a self, index: usize, crd: &'a str) -> Vec<&'a [Verb]> {
        self.earlier(index, crd).filter_map(contracting_rules).collect()
    }

    /// The rules that still describe the objects at `index`: those of this release, unless a webhook has converted
    /// the objects since.
    pub fn rules_in_force<'a>(&'a self, index: usize, crd: &'a str) -> Option<&'a [Verb]> {
        let is_converted = |step: &Step| matches!(step.action, Action::CheckConversion { .. } | Action::Install);
        self.earlier(index, crd).rev().take_while(|step| !is_converted(step)).find_map(contracting_rules)
    }

    /// The version to back objects up in: the one that rules and later comparisons see them in.
    pub fn backup_version(&self, installed: &Crd) -> String {
        let before_any_new_crd = self
            .earlier(self.steps.len(), &installed.name)
            // Only a step that uncovers hidden values comes before the backup, and it changes no version.
            .skip_while(|step| step.action != Action::Backup)
            .take_while(|step| !self.bodies.contains_key(&step.id));
        let mut switches = before_any_new_crd.filter_map(|step| match &step.action {
            Action::SwitchStorage { version } if installed.conversion.is_webhook() && installed.serves(version) => {
                Some(version)
            }
            _ => None,
        });
        switches.next().unwrap_or(&installed.request_version().name).clone()
    }
}

/// Removes the key that a JSON Pointer ends in.
fn remove_at_pointer(document: &mut Value, pointer: &str) -> Option<Value> {
    let mut keys: Vec<_> = pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
    let last = keys.pop()?;
    let mut parent = document;
    for key in keys {
        parent = match parent {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?)?,
            other => other.get_mut(&key)?,
        };
    }
    parent.as_object_mut()?.remove(&last)
}

fn contracting_rules(step: &Step) -> Option<&[Verb]> {
    match &step.action {
        Action::Transform { stage: Stage::Contract, rules, .. } if !rules.is_empty() => Some(rules),
        _ => None,
    }
}
