//! Plays one CRD's steps on an object, and checks after each that nothing is lost and no write is refused.

use std::collections::BTreeSet;

use crate::check::field_pruned::{self, reported_path};
use crate::check::tally::{FindingKey, ObjectMatches};
use crate::check::{Check, rule_failed, step_unproved, validity};
use crate::crd::{Crd, FieldPath, Version, object};
use crate::json::Value;
use crate::plan::crd_upgrade::CrdUpgrade;
use crate::plan::rules::{Problem, RuleError, Transform, Verb, gives_up};
use crate::plan::steps::per_crd::Planned;
use crate::plan::{Action, Stage, model::wording};
use crate::simulate::prune::PrunedField;
use crate::simulate::{Server, Stored, Verdict, ViolationKind};

pub struct Proof<'a> {
    subject: &'a CrdUpgrade,
    /// Each step with the server as it is afterwards.
    steps: Vec<(&'a Action, Server)>,
    /// The CRD that receives copies, as the plan leaves it.
    destination: Option<Server>,
}

/// What playing one object showed.
pub struct Trial {
    pub hits: ObjectMatches,
    /// The nodes at which a marker freezes it.
    pub harmful_markers: BTreeSet<FieldPath>,
}

/// An object in the simulated etcd.
struct Held<'a> {
    content: Value,
    version: &'a str,
}

impl<'a> Proof<'a> {
    pub fn new(subject: &'a CrdUpgrade, chain: &'a [Planned], destination: Option<&Crd>) -> Self {
        let server = |crd: &Crd| Server::new(crd.clone(), subject.context.upgrade.installed.kube_version);
        Self {
            subject,
            steps: chain.iter().map(|step| (&step.action, server(&step.crd))).collect(),
            destination: destination.map(server),
        }
    }

    fn last_server(&self) -> &Server {
        self.steps.last().map_or(&self.subject.context.upgrade.installed, |(_, server)| server)
    }

    /// Returns the object as it reads at the end, unless a webhook has converted it.
    pub fn play(&self, stored: &Stored, trial: &mut Trial) -> Option<Value> {
        self.play_copy(&stored.object, trial);
        let upgrade = &self.subject.context.upgrade;
        let is_known = |version: &&String| {
            !self.subject.is_stranded
                && (!upgrade.old().conversion.is_webhook()
                    || **version == upgrade.entry
                    || upgrade.judged_through(version).is_some())
        };
        let ends: Vec<_> =
            stored.versions.iter().filter(is_known).map(|version| self.play_from(stored, version, trial)).collect();
        ends.into_iter().next().flatten()
    }

    fn play_from(&self, stored: &Stored, stored_as: &str, trial: &mut Trial) -> Option<Value> {
        let mut held = Held { content: stored.object.clone(), version: stored_as };
        let (mut is_converted, mut written_by_rules) = (false, BTreeSet::new());
        let mut refused = ObjectMatches::new(false);
        for (action, server) in &self.steps {
            let (crd, through) = (&server.crd, server.crd.request_version());
            let is_write = matches!(action, Action::Transform { .. } | Action::Rewrite { .. });
            is_converted |=
                is_write && crd.conversion.is_webhook() && (through.name != held.version || !through.storage);
            if is_converted {
                break;
            }
            if let (Action::Bridge | Action::Install, Some(holder)) = (action, crd.version(held.version)) {
                let readers = [Some(holder), Some(through).filter(|_| !crd.conversion.is_webhook())];
                readers.into_iter().flatten().for_each(|version| {
                    self.note_losses(
                        action,
                        (crd, version),
                        &server.pruned_fields(version, &held.content),
                        &held.content,
                        trial,
                    )
                });
            }
            if !is_write {
                continue;
            }
            let view = server.read(&held.content, held.version, through);
            self.note_losses(action, (crd, through), &view.pruned_fields, &held.content, trial);
            let mut new = view.object.clone().into_owned();
            if let Action::Transform { stage, rules, pin } = action {
                let transform = Transform { rules, schema: &through.schema };
                written_by_rules.extend(self.contract(transform, &mut new, trial)?);
                if *stage == Stage::Expand {
                    transform.expand(&view.object, &mut new);
                }
                if new == *view.object && pin.iter().all(|path| path.find(&new, |_| true).is_none()) {
                    continue;
                }
            }
            let written = server.write(&view.object, &new, through);
            self.note_losses(action, (crd, through), &written.pruned_fields, &new, trial);
            for violation in &written.refusals {
                let detail = format!("The server would refuse its {action}: {}", violation.rule);
                refused
                    .add(FindingKey { detail, ..validity::cause_of(&step_unproved::CHECK, through, violation) }, None);
            }
            held = Held { content: written.stored, version: &crd.storage().name };
        }

        let server = self.last_server();
        let through = if server.crd.conversion.is_webhook() {
            server.crd.version(held.version).filter(|version| version.served)
        } else {
            Some(server.crd.request_version())
        };
        let mut end =
            through.map(|through| (through, server.read(&held.content, held.version, through).object.into_owned()));
        let verdict = end
            .as_ref()
            .map(|(through, view)| self.judge(stored, stored_as, (through, view), &written_by_rules, trial))
            .unwrap_or_default();
        // A write that is refused for what also freezes the object is one cause.
        if verdict.blocking.is_empty()
            || !self.subject.context.upgrade.verdict_before(stored, stored_as).blocking.is_empty()
        {
            trial.hits.extend(refused);
        }
        end.iter_mut().for_each(|(through, view)| view["apiVersion"] = server.crd.api_version(&through.name).into());
        end.filter(|_| !is_converted).map(|(_, view)| view)
    }

    /// Validates the object as the plan leaves it.
    fn judge(
        &self,
        stored: &Stored,
        stored_as: &str,
        (through, view): (&Version, &Value),
        written: &BTreeSet<FieldPath>,
        trial: &mut Trial,
    ) -> Verdict {
        let upgrade = &self.subject.context.upgrade;
        let mut verdict = self.last_server().validate_noop_update(view, through);
        let whole = verdict.clone();
        let by_a_rule = |violation: &mut crate::simulate::Violation| {
            violation.kind != ViolationKind::WrongType
                && !whole.blocking.contains(violation)
                && written.iter().any(|path| path.contains(&violation.path))
        };
        for violation in verdict.invalid.extract_if(.., by_a_rule) {
            let detail = format!("What a rule writes there would be invalid: {}", violation.rule);
            trial.hits.add(
                FindingKey { detail, ..validity::cause_of(&rule_failed::CHECK, through, &violation) },
                violation.path.get(view),
            );
        }
        validity::observe(&verdict, || upgrade.verdict_before(stored, stored_as), through, view, &mut trial.hits);
        if let Some(plain) = upgrade.new_crd().version(&through.name).filter(|_| !verdict.blocking.is_empty()) {
            let pruned = upgrade.target.read(view, &plain.name, plain);
            let frozen_anyway = upgrade.target.validate_noop_update(&pruned.object, plain).blocking;
            for violation in verdict.blocking.iter().filter(|violation| !frozen_anyway.contains(violation)) {
                // The path of an error can name a child of the node that raised it.
                let raised_at = violation.path.parent().unwrap_or_default();
                let markers = pruned
                    .pruned_fields
                    .iter()
                    .filter_map(|pruned| pruned.path.parent())
                    .filter(|node| raised_at.contains(node));
                trial.harmful_markers.extend(markers.map(|node| plain.schema.generalise(&node)));
            }
        }
        whole
    }

    /// Applies rules and returns the paths that they wrote; nothing if they fail.
    fn contract(&self, transform: Transform<'_>, object: &mut Value, trial: &mut Trial) -> Option<Vec<FieldPath>> {
        let original = object.clone();
        let matched = transform
            .contract(object)
            .map_err(|error| self.note_rule_error(transform.rules, &error, &original, trial))
            .ok()?;
        let mut again = object.clone();
        let repeated = transform
            .contract(&mut again)
            .map_or_else(|error| Some(error.rule), |matched| matched.first().copied().filter(|_| again != *object));
        if let Some(rule) = repeated.map(|position| &transform.rules[position]) {
            let detail = format!("{}: a second run of the rules would change the result again", wording::summary(rule));
            trial.hits.add(
                FindingKey::new(&rule_failed::CHECK, "", rule.subject().cloned().unwrap_or_default(), detail),
                None,
            );
            return None;
        }
        Some(matched.into_iter().filter_map(|position| transform.rules[position].writes().cloned()).collect())
    }

    fn note_rule_error(&self, rules: &[Verb], error: &RuleError, object: &Value, trial: &mut Trial) {
        let rule = &rules[error.rule];
        let prefix = if error.problem == Problem::Inconvertible {
            rule_failed::INCONVERTIBLE.to_owned()
        } else {
            format!("{}:", wording::summary(rule))
        };
        let cause = FindingKey::new(
            &rule_failed::CHECK,
            "",
            rule.subject().cloned().unwrap_or_default(),
            format!("{prefix} {}", error.problem),
        );
        trial.hits.add(cause, error.path.get(object));
    }

    fn note_losses(
        &self,
        action: &Action,
        (crd, version): (&Crd, &Version),
        pruned_fields: &[PrunedField],
        content: &Value,
        trial: &mut Trial,
    ) {
        let rules = &self.subject.rules;
        let is_final = matches!(action, Action::Install | Action::Copy { .. });
        // A default that only the bridge supplied was never the user's.
        let is_bridge_default = |pruned: &PrunedField| {
            let default = self
                .steps
                .iter()
                .find_map(|(_, server)| server.crd.version(&version.name)?.schema.at(&pruned.path)?.default.as_ref());
            is_final && default.is_some() && default == pruned.path.get(content)
        };
        for pruned in pruned_fields.iter().filter(|pruned| {
            self.subject.context.loses(pruned, content, crd, version)
                && !gives_up(rules, &pruned.path, content)
                && !is_bridge_default(pruned)
        }) {
            let (check, detail): (&Check, _) = match is_final {
                true => (&field_pruned::CHECK, String::new()),
                false => (
                    &step_unproved::CHECK,
                    format!("Its {action} would prune the value, which {} does not declare.", version.name),
                ),
            };
            trial.hits.add(
                FindingKey::new(check, &version.name, reported_path(pruned, &version.schema), detail),
                pruned.path.get(content),
            );
        }
    }

    /// A copy is created anew, so nothing in it is forgiven.
    fn play_copy(&self, original: &Value, trial: &mut Trial) {
        let (Some(copier), Some(server)) = (self.subject.copier(), &self.destination) else { return };
        if object::is_being_deleted(original) {
            return;
        }
        let copy = match copier.copy(original) {
            Ok(copy) => copy,
            Err(error) => return self.note_rule_error(&self.subject.rules, &error, original, trial),
        };
        let through = server.crd.request_version();
        let created = server.read(&copy, &through.name, through);
        self.note_losses(
            &Action::Copy { to: String::new(), namespace: None, rules: Vec::new() },
            (&server.crd, through),
            &created.pruned_fields,
            &copy,
            trial,
        );
        for violation in server.validate_noop_update(&created.object, through).invalid {
            let detail = format!("{} would refuse the copy: {}", server.crd.name, violation.rule);
            trial.hits.add(
                FindingKey { detail, ..validity::cause_of(&rule_failed::CHECK, through, &violation) },
                violation.path.get(&copy),
            );
        }
    }
}
