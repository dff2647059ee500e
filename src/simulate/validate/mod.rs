//! Validation of objects against a version's schema, on create and on update (`customResourceStrategy`).

mod embedded;
mod field_error;
mod keywords;
mod lists;
mod node;
mod number;
mod ratchet;
mod rules;
mod scale;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub use embedded::check_metadata;
use field_error::{FieldError, Ratcheting};
use keywords::KeywordWalk;
use node::SchemaNode;
pub use number::bound_outside_format;
use ratchet::Ratchet;
use rules::{RuleResults, RuleWalk};
use scale::ScaleField;

use super::{ValidationResult, Violation, ViolationKind, format};
use crate::crd::schema::VALIDATIONS;
use crate::crd::{FieldPath, KubeVersion, Schema, Trail, Version};
use crate::json::Value;

const RATCHETS_SINCE: KubeVersion = KubeVersion(30);
const STATUS_RATCHETS_SINCE: KubeVersion = KubeVersion(33);

/// Judges the objects of one version as one release of the server does. It prepares nothing until it is used.
pub struct Validator {
    schema: Arc<Schema>,
    root: OnceLock<SchemaNode>,
    server: KubeVersion,
    scale: Vec<ScaleField>,
    /// With the status subresource, a create discards `status` before it validates.
    discards_status: bool,
    root_rules_read_status: bool,
}

impl Validator {
    pub fn new(version: &Version, server: KubeVersion) -> Self {
        let reads_status = |rule: &Value| rule["rule"].as_str().is_some_and(|text| text.contains("status"));
        Self {
            schema: Arc::clone(&version.schema),
            root: OnceLock::new(),
            server,
            scale: ScaleField::all_of(version),
            discards_status: version.has_status_subresource(),
            root_rules_read_status: version.schema.list(VALIDATIONS).iter().any(reads_status),
        }
    }

    /// The verdict on creating `new`, and on updating `old` to `new` through the main resource.
    /// Both are already pruned and defaulted.
    pub fn assess(&self, old: &Value, new: &Value) -> ValidationResult {
        let KeywordWalk { mut errors, mut not_evaluated, .. } = KeywordWalk::of(self.root(), new, Trail::Root);
        errors.extend(self.scale.iter().filter_map(|field| field.check(new)));
        let mut update = Update::new(self.root(), old, new, self.server >= RATCHETS_SINCE);
        let mut blocking = update.blocking_errors(&errors);
        let update_runs_rules = !blocking.iter().any(|error| error.stops_rules);

        let loses_status = self.discards_status && new.get("status").is_some();
        let requires_status = loses_status && self.root().required.iter().any(|name| name == "status");
        let is_discarded = |path: &FieldPath| loses_status && path.begins_with("status");
        let stoppers = || errors.iter().filter(|error| error.stops_rules).map(|error| &error.violation.path);
        let create_runs_rules = !requires_status && stoppers().all(is_discarded);

        let mut rules =
            if create_runs_rules || update_runs_rules { self.rules(old, new) } else { RuleResults::default() };
        if update_runs_rules {
            blocking.extend(update.blocking_errors(&rules.on_update));
        }
        let blocking = violations(blocking);
        not_evaluated.append(&mut rules.not_evaluated);

        let mut invalid = violations(errors.iter().collect());
        if requires_status {
            let rule = "is required, but a create discards it".into();
            invalid.push(FieldError::new(FieldPath::of(&["status"]), ViolationKind::Required, rule, None).violation);
        } else if create_runs_rules {
            let status_runs_rules = stoppers().next().is_none();
            rules.on_create.retain(|violation| status_runs_rules || !is_discarded(&violation.path));
            if loses_status && self.root_rules_read_status {
                rules.root_on_create = self.root_rules_without_status(new);
            }
            invalid.extend(rules.root_on_create.into_iter().chain(rules.on_create));
        }
        ValidationResult { invalid, blocking, not_evaluated }
    }

    /// Why a write to `/status` would be refused. It checks the schema of `status` alone, but every CEL rule.
    pub fn status_update(&self, old: &Value, new: &Value) -> Vec<Violation> {
        let mut errors = KeywordWalk::of(self.root(), new, Trail::Root).errors;
        errors.retain(|error| match error.ratcheting {
            Ratcheting::IfUnchanged(depth) => depth > 0 && error.violation.path.begins_with("status"),
            Ratcheting::IfOldObjectBreaksListTypes => true,
            Ratcheting::Never => false,
        });
        errors.extend(self.scale.iter().filter(|field| field.guards_status).filter_map(|field| field.check(new)));
        let mut update = Update::new(self.root(), old, new, self.server >= STATUS_RATCHETS_SINCE);
        let blocking = update.blocking_errors(&errors);
        if blocking.iter().any(|error| error.stops_rules) {
            return violations(blocking);
        }
        [violations(blocking), violations(update.blocking_errors(&self.rules(old, new).on_update))].concat()
    }

    fn root(&self) -> &SchemaNode {
        self.root.get_or_init(|| SchemaNode::new(&self.schema, self.server))
    }

    fn rules(&self, old: &Value, new: &Value) -> RuleResults {
        if !self.root().leads_to_rules {
            return RuleResults::default();
        }
        RuleWalk::new(&self.schema, true, self.server).run(self.root(), Some(old), new)
    }

    fn root_rules_without_status(&self, object: &Value) -> Vec<Violation> {
        let fields = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "status");
        let created = fields.map(|(key, value)| (key.clone(), value.clone())).collect();
        RuleWalk::new(&self.schema, true, self.server).run_root_only(self.root(), &created)
    }
}

/// The verdict on a `default`, as the server reaches it when the CRD is written: `invalid` is all that it refuses.
pub fn assess_default(schema: &Schema, default: &Value, server: KubeVersion) -> ValidationResult {
    // Here the server forgets int-or-string, and keeps unknown formats, which act like one that any string has.
    let mut effective = schema.clone();
    effective.edit_all(&mut |node| {
        node.int_or_string = false;
        if node.text("format").is_some_and(|name| format::checker(name).is_none()) {
            node.keywords.insert("format", "password".into());
        }
    });
    let node = SchemaNode::new(&effective, server);
    let KeywordWalk { mut errors, mut not_evaluated, .. } = KeywordWalk::of(&node, default, Trail::Root);
    errors.retain(|error| error.ratcheting != Ratcheting::IfOldObjectBreaksListTypes);
    if schema.embedded_resource && default.is_object() {
        embedded::check(default, Trail::Root, &mut errors);
    }
    let mut invalid = violations(errors.iter().collect());
    if invalid.is_empty() && node.leads_to_rules {
        let mut rules = RuleWalk::new(schema, false, server).run(&node, Some(default), default);
        invalid.extend(rules.on_update.into_iter().map(|error| error.violation));
        invalid.extend(rules.root_on_create.into_iter().chain(rules.on_create));
        invalid.sort();
        invalid.dedup();
        not_evaluated.append(&mut rules.not_evaluated);
    }
    ValidationResult { invalid, blocking: Vec::new(), not_evaluated }
}

/// Tells the errors that refuse an update from those that ratcheting lets it keep.
struct Update<'a> {
    root: &'a SchemaNode,
    old: &'a Value,
    ratchet: Option<Ratchet<'a>>,
    /// Found out when first needed.
    old_lists_are_broken: Option<bool>,
}

impl<'a> Update<'a> {
    fn new(root: &'a SchemaNode, old: &'a Value, new: &'a Value, ratchets: bool) -> Self {
        Self { root, old, ratchet: ratchets.then(|| Ratchet::new(root, old, new)), old_lists_are_broken: None }
    }

    fn blocking_errors<'f>(&mut self, errors: &'f [FieldError]) -> Vec<&'f FieldError> {
        errors.iter().filter(|error| !self.may_keep(error)).collect()
    }

    fn may_keep(&mut self, error: &FieldError) -> bool {
        let Violation { path, kind, .. } = &error.violation;
        match error.ratcheting {
            Ratcheting::Never => false,
            _ if *kind != ViolationKind::Cel && (path.begins_with("apiVersion") || path.begins_with("kind")) => false,
            Ratcheting::IfUnchanged(depth) => self.ratchet.as_mut().is_some_and(|r| r.is_unchanged(&path.0[..depth])),
            Ratcheting::IfOldObjectBreaksListTypes => *self.old_lists_are_broken.get_or_insert_with(|| {
                let old_errors = KeywordWalk::of(self.root, self.old, Trail::Root).errors;
                old_errors.iter().any(|error| error.ratcheting == Ratcheting::IfOldObjectBreaksListTypes)
            }),
        }
    }
}

fn violations(errors: Vec<&FieldError>) -> Vec<Violation> {
    let violation = |error: &FieldError| match error.ratcheting {
        Ratcheting::IfUnchanged(validated_depth) => Violation { validated_depth, ..error.violation.clone() },
        Ratcheting::Never | Ratcheting::IfOldObjectBreaksListTypes => error.violation.clone(),
    };
    errors.into_iter().map(violation).collect()
}
