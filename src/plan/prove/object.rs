//! Simulates one CRD's steps for one object, and checks after each that nothing is lost and no write is refused.

use std::collections::{BTreeMap, BTreeSet};

use super::conversion::RoundTrip;
use crate::check::field_pruned::{self, reported_path};
use crate::check::{
    Constraint, EndState, Fate, FindingKey, ObjectMatches, REGISTRY, conversion_lossy, conversion_verified,
    rule_failed, step_unproved, violation,
};
use crate::crd::{Crd, FieldPath, Version, object};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::model::step::{Action, Rewrite};
use crate::rules::copy::is_copied;

use crate::plan::timeline::CrdTimeline;
use crate::plan::upgrade::CrdUpgrade;
use crate::rules::Stage;
use crate::rules::moves::Goal;
use crate::rules::{Problem, RuleError, Transform, Verb};
use crate::simulate::prune::PrunedField;
use crate::simulate::{Server, Stored, ValidationResult, Violation, ViolationKind, exceeded_limit};

pub struct StepSimulator<'a> {
    crd: &'a CrdUpgrade,
    timeline: CrdTimeline<'a>,
    /// The server as it is after each step.
    servers: Vec<Server>,
    /// By version, what counts as a loss when the final CRD goes in. A default that only an earlier step's CRD supplied
    /// was never the user's value.
    loss_at_install: BTreeMap<&'a str, LossPolicy>,
    /// The CRD that receives copies, as the plan leaves it.
    copy_destination: Option<Server>,
}

/// What the simulation of one object showed.
pub struct Observed {
    pub matches: ObjectMatches,
    /// The schema nodes at which a marker freezes the object.
    pub freezing_markers: BTreeSet<FieldPath>,
}

impl Observed {
    pub fn new(show_values: bool) -> Self {
        Self { matches: ObjectMatches::new(show_values), freezing_markers: BTreeSet::new() }
    }
}

/// An object in the simulated etcd, and what the steps so far have done to it.
struct InEtcd<'a> {
    content: Value,
    version: &'a str,
    written_by_rules: BTreeSet<FieldPath>,
    refused_writes: ObjectMatches,
}

impl<'a> InEtcd<'a> {
    /// Becomes what the webhook made of the object, if it was sent in the version that is held.
    fn take_conversion(&mut self, to_storage: Option<&RoundTrip<'a>>) {
        if let Some(RoundTrip { from, to, result: Ok((converted, _)), .. }) = to_storage
            && from.name == self.version
        {
            self.content = converted.clone();
            self.version = &to.name;
        }
    }
}

impl<'a> StepSimulator<'a> {
    pub fn new(crd: &'a CrdUpgrade, copy_destination: Option<&Crd>) -> Self {
        let server = |body: &Crd| Server::new(body.clone(), crd.context.facts.provenance.kube_version);
        let steps = &crd.planned.steps;
        let policy_for = |name: &str| {
            let schemas = steps.iter().filter_map(|step| step.crd.version(name)).map(|version| &version.schema);
            crd.own_loss().clone().with_defaults_of(schemas)
        };
        let final_versions = crd.planned.result.versions.iter().map(|version| version.name.as_str());
        let timeline = CrdTimeline::of_candidate(crd.installed(), steps);
        Self {
            crd,
            servers: timeline
                .actions()
                .filter_map(|(index, _)| timeline.before(index + 1))
                .map(|after| server(&after))
                .collect(),
            timeline,
            loss_at_install: final_versions.map(|name| (name, policy_for(name))).collect(),
            copy_destination: copy_destination.map(server),
        }
    }

    fn last_server(&self) -> &Server {
        self.servers.last().unwrap_or(&self.crd.context.upgrade.installed)
    }

    /// Returns the object as it reads after the last step, if that is known. It is not once a webhook has converted it,
    /// unless `trips` has the result.
    pub fn simulate(&self, stored: &Stored, trips: &[RoundTrip<'_>], observed: &mut Observed) -> Option<Value> {
        for trip in trips {
            let returned = trip.result.as_ref().map(|(_, back)| back).map_err(String::as_str);
            conversion_lossy::count_round_trip(&trip.sent, returned, trip.from, &trip.to.name, &mut observed.matches);
            conversion_verified::count_sent(&trip.to.name, &mut observed.matches);
        }
        let to_storage = trips.iter().find(|trip| trip.to.storage);
        self.simulate_copy(&stored.object, observed);
        let known_versions = stored.versions.iter().filter(|version| self.can_simulate_from(version));
        let ends: Vec<_> =
            known_versions.map(|version| self.simulate_from(stored, version, to_storage, observed)).collect();
        ends.into_iter().next().flatten()
    }

    fn can_simulate_from(&self, stored_as: &str) -> bool {
        let context = &self.crd.context;
        let needs_old_webhook = context.installed().conversion.is_webhook()
            && stored_as != context.handoff_version().name
            && context.upgrade.judged_through(stored_as).is_none();
        context.fate != Fate::Stranded && !needs_old_webhook
    }

    /// The object as the release's conversion webhook first gets it, with its version and the server of that moment.
    pub fn before_conversion(&self, stored: &Stored) -> Option<(&Server, &Version, Value)> {
        let stored_as = stored.versions.iter().find(|version| self.can_simulate_from(version))?;
        let (held, converting) = self.simulate_steps(stored, stored_as, None, &mut Observed::new(false))?;
        let server = converting.unwrap_or(self.last_server());
        let has_release_webhook =
            server.crd.conversion.is_webhook() && server.crd.storage().name == self.crd.target().storage().name;
        if !has_release_webhook {
            return None;
        }
        let from = server.crd.version(held.version)?;
        let mut object = server.read(&held.content, held.version, from).object.into_owned();
        object["apiVersion"] = server.crd.api_version(&from.name).into();
        Some((server, from, object))
    }

    /// Stops at a write that needs a conversion which `to_storage` does not have, and then returns that step's server
    /// too. Returns None if the rules fail.
    fn simulate_steps<'s: 'h, 'h>(
        &'s self,
        stored: &Stored,
        stored_as: &'h str,
        to_storage: Option<&RoundTrip<'h>>,
        observed: &mut Observed,
    ) -> Option<(InEtcd<'h>, Option<&'s Server>)> {
        let mut held = InEtcd {
            content: stored.object.clone(),
            version: stored_as,
            written_by_rules: BTreeSet::new(),
            refused_writes: ObjectMatches::default(),
        };
        for ((index, action), server) in self.timeline.actions().zip(&self.servers) {
            match action {
                Action::Bridge | Action::Install => self.simulate_crd_write(action, server, &held, observed),
                Action::Transform { .. } | Action::Rewrite(Rewrite::Objects { .. }) => {
                    if write_calls_webhook(&server.crd, held.version) {
                        held.take_conversion(to_storage);
                    }
                    if write_calls_webhook(&server.crd, held.version) {
                        return Some((held, Some(server)));
                    }
                    self.simulate_object_write((index, action), server, &mut held, observed)?;
                }
                _ => {}
            }
        }
        held.take_conversion(to_storage);
        Some((held, None))
    }

    fn simulate_from(
        &self,
        stored: &Stored,
        stored_as: &str,
        to_storage: Option<&RoundTrip<'_>>,
        observed: &mut Observed,
    ) -> Option<Value> {
        let (held, unknown_conversion) = self.simulate_steps(stored, stored_as, to_storage, observed)?;
        let server = self.last_server();
        let Some(through) = version_showing(&server.crd, held.version) else {
            observed.matches.extend(held.refused_writes);
            return None;
        };
        let mut view = server.read(&held.content, held.version, through).object.into_owned();
        let context = &*self.crd.context;
        let end =
            EndState { context, stored, server, in_etcd: &held.content, stored_as: held.version, view: &view, through };
        REGISTRY.observe_end_state(&end, &mut observed.matches);
        let before = || context.existing_errors(stored, stored_as);
        let ends_frozen = self.validate_end_state(&view, through, &held.written_by_rules, before, observed);
        // A write that is refused for what newly freezes the object is one cause, which `object-frozen` reports.
        let is_newly_frozen = ends_frozen && before().blocking.is_empty();
        if !is_newly_frozen {
            observed.matches.extend(held.refused_writes);
        }
        view["apiVersion"] = server.crd.api_version(&through.name).into();
        unknown_conversion.is_none().then_some(view)
    }

    /// A new CRD prunes on the next read, by the stored version and by the version that is read through.
    fn simulate_crd_write(&self, action: &Action, server: &Server, held: &InEtcd<'_>, observed: &mut Observed) {
        let crd = &server.crd;
        let Some(stored_version) = crd.version(held.version) else { return };
        let read_through = (!crd.conversion.is_webhook()).then(|| crd.request_version());
        for version in [stored_version].into_iter().chain(read_through) {
            let pruned = server.pruned_fields(version, &held.content);
            self.count_losses(action, (crd, version), &pruned, &held.content, observed);
        }
    }

    /// Returns None if the rules fail, which ends the simulation of this object.
    fn simulate_object_write<'s>(
        &self,
        (index, action): (usize, &Action),
        server: &'s Server,
        held: &mut InEtcd<'s>,
        observed: &mut Observed,
    ) -> Option<()> {
        let crd = &server.crd;
        let through = crd.request_version();
        let view = server.read(&held.content, held.version, through);
        self.count_losses(action, (crd, through), &view.pruned_fields, &held.content, observed);
        let mut new = view.object.clone().into_owned();
        if let (Action::Transform { pin, .. }, Some(rules)) = (action, self.timeline.rules_in_force(index)) {
            let transform = Transform { rules: rules.forward, schema: &through.schema };
            held.written_by_rules.extend(apply_rules(transform, &mut new, observed)?);
            if rules.goal == Goal::Expanded {
                new = transform.at_stage(&view.object, Stage::Expand).ok()?;
            }
            let has_default_to_persist = pin.iter().any(|path| path.find(&new, |_| true).is_some());
            if new == *view.object && !has_default_to_persist {
                return Some(());
            }
        }
        if matches!(action, Action::Transform { .. })
            && let Some(limit) = exceeded_limit(&view.object, &new)
        {
            let key = FindingKey::for_crd(&step_unproved::CHECK).because(step_unproved::Failure::TooLarge(limit));
            observed.matches.add(key, None);
        }
        let written = server.write(&view.object, &new, through);
        self.count_losses(action, (crd, through), &written.pruned_fields, &new, observed);
        for refusal in &written.refusals {
            let failure =
                step_unproved::Failure::WriteRefused { action: action.name(), constraint: Constraint::of(refusal) };
            held.refused_writes.add(violation::key_at(&step_unproved::CHECK, through, refusal).because(failure), None);
        }
        held.content = written.stored;
        held.version = &crd.storage().name;
        Some(())
    }

    /// Validates the object as the plan leaves it, and returns whether it is frozen.
    fn validate_end_state(
        &self,
        view: &Value,
        through: &Version,
        written_by_rules: &BTreeSet<FieldPath>,
        before: impl FnOnce() -> ValidationResult,
        observed: &mut Observed,
    ) -> bool {
        let mut verdict = self.last_server().validate_noop_update(view, through);
        let blocking = &verdict.blocking;
        let is_rule_output = |invalid: &mut Violation| {
            let has_own_check = invalid.kind == ViolationKind::WrongType || blocking.contains(invalid);
            !has_own_check && written_by_rules.iter().any(|path| path.contains(&invalid.path))
        };
        for invalid in verdict.invalid.extract_if(.., is_rule_output) {
            let failure = rule_failed::Failure::WritesInvalidValue(Constraint::of(&invalid));
            let key = violation::key_at(&rule_failed::CHECK, through, &invalid).because(failure);
            observed.matches.add(key, invalid.path.get(view));
        }
        REGISTRY.count_violations(&verdict, before, through, view, &mut observed.matches);
        if verdict.blocking.is_empty() {
            return false;
        }
        observed.freezing_markers.extend(self.freezing_markers(view, through, &verdict.blocking));
        true
    }

    /// The markers to blame for errors that the release's own CRD, which prunes the unknown fields, would ratchet.
    fn freezing_markers(&self, view: &Value, through: &Version, blocking: &[Violation]) -> Vec<FieldPath> {
        let plain = &self.crd.context.upgrade.target;
        let Some(version) = plain.crd.version(&through.name) else { return Vec::new() };
        let pruned = plain.read(view, &version.name, version);
        let blocking_anyway = plain.validate_noop_update(&pruned.object, version).blocking;
        let mut markers = Vec::new();
        for violation in blocking.iter().filter(|violation| !blocking_anyway.contains(violation)) {
            // The path of an error can name a child of the node that raised it.
            let raised_at = violation.path.parent().unwrap_or_default();
            let marked_nodes = pruned.pruned_fields.iter().filter_map(|field| field.path.parent());
            markers.extend(
                marked_nodes.filter(|node| raised_at.contains(node)).map(|node| version.schema.generalise(&node)),
            );
        }
        markers
    }

    /// A loss under the final CRD is `field-pruned`. A loss at an earlier step is a fault of that step.
    fn count_losses(
        &self,
        action: &Action,
        (crd, version): (&Crd, &Version),
        pruned: &[PrunedField],
        content: &Value,
        observed: &mut Observed,
    ) {
        let is_final = *action == Action::Install;
        let policy = match self.loss_at_install.get(version.name.as_str()) {
            Some(policy) if is_final => policy,
            _ => self.crd.own_loss(),
        };
        for field in pruned.iter().filter(|field| self.crd.must_preserve(policy, field, content, crd, version)) {
            let path = reported_path(field, &version.schema);
            let key = if is_final {
                FindingKey::new(&field_pruned::CHECK, &version.name, path)
            } else {
                let failure = step_unproved::Failure::PrunesValue { action: action.name() };
                FindingKey::new(&step_unproved::CHECK, &version.name, path).because(failure)
            };
            observed.matches.add(key, field.path.get(content));
        }
    }

    /// A copy is a create, so no validation error in it is ratcheted.
    fn simulate_copy(&self, original: &Value, observed: &mut Observed) {
        let (Some(copier), Some(server)) = (self.crd.copier(), &self.copy_destination) else { return };
        if object::is_being_deleted(original) || self.crd.is_replaced_by_chart(original) {
            return;
        }
        match is_copied(copier.when, original) {
            Ok(true) => {}
            Ok(false) => return,
            Err(problem) => {
                let rule = format!("copy to {}", server.crd.name);
                let failure = rule_failed::Failure::Unhandled { rule, problem: problem.to_string() };
                return observed.matches.add(FindingKey::for_crd(&rule_failed::CHECK).because(failure), None);
            }
        }
        let copy = match copier.copy(original) {
            Ok(copy) => copy,
            Err(error) => return count_rule_error(&self.crd.edits, &error, original, observed),
        };
        let through = server.crd.request_version();
        let created = server.read(&copy, &through.name, through);
        for field in &created.pruned_fields {
            if self.crd.must_preserve(&self.crd.loss_after_edits, field, &copy, &server.crd, through) {
                let key = FindingKey::new(&field_pruned::CHECK, &through.name, reported_path(field, &through.schema));
                observed.matches.add(key, field.path.get(&copy));
            }
        }
        for invalid in server.validate_noop_update(&created.object, through).invalid {
            let destination = server.crd.name.clone();
            let failure = rule_failed::Failure::CopyRefused { destination, constraint: Constraint::of(&invalid) };
            let key = violation::key_at(&rule_failed::CHECK, through, &invalid).because(failure);
            observed.matches.add(key, invalid.path.get(&copy));
        }
    }
}

/// Whether reading an object that is stored in this version, or storing it again, goes through a conversion webhook.
fn write_calls_webhook(crd: &Crd, stored_as: &str) -> bool {
    let through = crd.request_version();
    crd.conversion.is_webhook() && (through.name != stored_as || !through.storage)
}

/// The version through which an object that is stored in this version is read without a webhook.
fn version_showing<'c>(crd: &'c Crd, stored_as: &str) -> Option<&'c Version> {
    if crd.conversion.is_webhook() {
        crd.version(stored_as).filter(|version| version.served)
    } else {
        Some(crd.request_version())
    }
}

/// Applies rules and returns the paths that they wrote. Returns None if they fail, or if a second run would change the
/// result, since a run that is resumed applies them again.
fn apply_rules(transform: Transform<'_>, object: &mut Value, observed: &mut Observed) -> Option<Vec<FieldPath>> {
    let original = object.clone();
    let matched = match transform.simulate(object) {
        Ok(matched) => matched,
        Err(error) => {
            count_rule_error(transform.rules, &error, &original, observed);
            return None;
        }
    };
    let mut again = object.clone();
    let not_idempotent = match transform.simulate(&mut again) {
        Ok(_) if again == *object => None,
        Ok(matched_again) => matched_again.first().copied(),
        Err(error) => Some(error.rule),
    };
    if let Some(position) = not_idempotent {
        let rule = &transform.rules[position];
        observed.matches.add(rule_key(rule, rule_failed::Failure::NotIdempotent { rule: rule.summary() }), None);
        return None;
    }
    Some(matched.into_iter().filter_map(|position| transform.rules[position].writes().cloned()).collect())
}

fn count_rule_error(rules: &[Verb], error: &RuleError, object: &Value, observed: &mut Observed) {
    let rule = &rules[error.rule];
    let failure = match &error.problem {
        Problem::Inconvertible => rule_failed::Failure::Inconvertible,
        problem => rule_failed::Failure::Unhandled { rule: rule.summary(), problem: problem.to_string() },
    };
    observed.matches.add(rule_key(rule, failure), error.path.get(object));
}

fn rule_key(rule: &Verb, failure: rule_failed::Failure) -> FindingKey {
    FindingKey::new(&rule_failed::CHECK, "", rule.subject().cloned().unwrap_or_default()).because(failure)
}
