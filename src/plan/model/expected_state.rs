//! What a plan expects of a CRD at each point of its run.

use crate::crd::Crd;
use crate::plan::rules::Verb;
use crate::plan::{Action, Plan, Stage, Step};

impl Plan {
    fn earlier<'a>(&'a self, index: usize, crd: &'a str) -> impl DoubleEndedIterator<Item = &'a Step> + Clone {
        self.steps.iter().take(index).filter(move |step| step.concerns(crd))
    }

    /// The CRD once the steps before `index` are done; nothing if it does not exist then.
    pub fn crd_before(&self, index: usize, name: &str) -> Option<Crd> {
        let mut latest_switch = None;
        let mut written = self.earlier(index, name).rev().filter_map(|step| {
            if let Action::SwitchStorage { version } = &step.action {
                latest_switch.get_or_insert(version);
            }
            self.body(&step.id)
        });
        let mut crd = written.next().or_else(|| self.installed(name))?;
        latest_switch.into_iter().for_each(|version| crd.switch_storage(version));
        Some(crd)
    }

    /// The CRD that the step at `index` writes, if it writes one.
    pub fn crd_written_by(&self, index: usize) -> Option<Crd> {
        let step = &self.steps[index];
        let writes = matches!(step.action, Action::Bridge | Action::SwitchStorage { .. } | Action::Install);
        self.crd_before(index + 1, step.crd.as_deref().filter(|_| writes)?)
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
        let before_any_new_crd =
            self.earlier(self.steps.len(), &installed.name).take_while(|step| !self.bodies.contains_key(&step.id));
        let mut switches = before_any_new_crd.filter_map(|step| match &step.action {
            Action::SwitchStorage { version } if installed.conversion.is_webhook() && installed.serves(version) => {
                Some(version)
            }
            _ => None,
        });
        switches.next().unwrap_or(&installed.request_version().name).clone()
    }
}

fn contracting_rules(step: &Step) -> Option<&[Verb]> {
    match &step.action {
        Action::Transform { stage: Stage::Contract, rules, .. } if !rules.is_empty() => Some(rules),
        _ => None,
    }
}
