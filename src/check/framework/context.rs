//! What observers are given: each installed CRD with its next form, and each object as it passes.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::affected::Affected;
use super::counts::FindingKey;
use super::facts::Facts;
use super::finding::{Finding, Severity};
use super::metadata::Check;
use crate::crd::diff::{self, Change};
use crate::crd::{Crd, FieldPath, ObjectName, Version, object};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::rules::{Rules, Verb};
use crate::simulate::prune::PrunedField;
use crate::simulate::{ObjectOutcome, PrunedByVersion, Server, Stored, Upgrade, ValidationResult};

/// What a release does with an installed CRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The release has the CRD, changed or not, and stored objects can reach its storage version.
    Upgraded,
    /// The release lacks the CRD. The context's target is then the installed CRD itself.
    Removed,
    /// The release has the CRD, but nothing can convert the stored objects to its versions.
    Stranded,
}

/// One installed CRD and its form in the next release.
pub struct Context {
    pub upgrade: Upgrade,
    pub fate: Fate,
    pub facts: Arc<Facts>,
    /// Whether the two specs differ.
    pub changed: bool,
    /// Whether a rule accepts `field-type-changed`. What such a value holds must then be preserved.
    pub accepts_wrong_types: bool,
    /// All the rules that name this CRD, `accept` rules included.
    pub rules: Rules,
    /// Which pruned fields a plain apply loses. Rules play no part in a plain apply.
    pub loss: LossPolicy,
    schema_changes: OnceLock<Vec<Change>>,
    other_changed_versions: OnceLock<Vec<String>>,
}

impl Context {
    pub fn new(upgrade: Upgrade, fate: Fate, facts: Arc<Facts>) -> Self {
        Self {
            changed: !upgrade.old().same_spec(upgrade.target_crd()),
            loss: LossPolicy::for_objects_of(&handoff_version(&upgrade).schema),
            upgrade,
            fate,
            facts,
            accepts_wrong_types: false,
            rules: Rules::default(),
            schema_changes: OnceLock::new(),
            other_changed_versions: OnceLock::new(),
        }
    }

    /// Whether objects come from a cluster or a snapshot, and so show all that can be read.
    pub fn sees_everything(&self) -> bool {
        self.facts.provenance.coverage.is_complete()
    }

    pub fn accepts(&self, check: &Check, at: Option<&FieldPath>) -> bool {
        self.rules.accepts(&self.installed().name, check.id, at)
    }

    /// The namespace into which a `copy` rule puts the objects, if they are cluster-scoped.
    pub fn namespace_of_copies(&self) -> Option<&str> {
        self.rules.copy_of(&self.installed().name)?.1.filter(|_| !self.installed().is_namespaced())
    }

    pub fn rules_remove(&self, path: &FieldPath) -> bool {
        self.rules.of(&self.installed().name).filter_map(Verb::removes).any(|removed| removed.contains(path))
    }

    /// An upgrade reports what it would make worse. An audit reports what is wrong today.
    pub fn is_audit(&self) -> bool {
        self.facts.audit.is_some()
    }

    /// How to rate a problem that the upgrade does not make worse.
    pub fn severity_of_existing_problem(&self) -> Severity {
        if self.is_audit() { Severity::Warning } else { Severity::Note }
    }

    /// Chooses the words for a CRD that changes, such as "would be", or those for one that stays, such as "are".
    pub fn tense<'w>(&self, if_changed: &'w str, today: &'w str) -> &'w str {
        if self.changed { if_changed } else { today }
    }

    /// The validation errors that do not count as new: those under the installed CRD, unless this is an audit.
    pub fn existing_errors(&self, stored: &Stored, stored_as: &str) -> ValidationResult {
        if self.is_audit() { ValidationResult::default() } else { self.upgrade.verdict_before(stored, stored_as) }
    }

    pub fn installed(&self) -> &Crd {
        self.upgrade.old()
    }

    pub fn target(&self) -> &Crd {
        self.upgrade.target_crd()
    }

    /// The version of the installed CRD in which objects pass to the next release.
    pub fn handoff_version(&self) -> &Version {
        handoff_version(&self.upgrade)
    }

    /// The handoff version, and the version of the new CRD that validates its content. There is none if a conversion
    /// webhook comes between them.
    pub fn compared_versions(&self) -> Option<(&Version, &Version)> {
        let old = self.handoff_version();
        Some((old, self.upgrade.judged_through(&old.name)?))
    }

    /// The differences between the schemas of [`Self::compared_versions`].
    pub fn schema_changes(&self) -> &[Change] {
        self.schema_changes.get_or_init(|| match self.compared_versions() {
            Some((old, new)) => diff::changes(&old.schema, &new.schema),
            None => Vec::new(),
        })
    }

    /// The versions that stay served and whose schema changes, apart from those that have the schema which validates the
    /// stored content.
    pub fn other_changed_versions(&self) -> &[String] {
        self.other_changed_versions.get_or_init(|| {
            let validating = self.compared_versions().map(|(_, new)| new);
            let is_other_and_changed = |new: &&Version| {
                let old = self.installed().version(&new.name).filter(|old| old.served);
                validating.is_none_or(|validating| !Arc::ptr_eq(&validating.schema, &new.schema))
                    && old.is_some_and(|old| !diff::changes(&old.schema, &new.schema).is_empty())
            };
            self.target().served().filter(is_other_and_changed).map(|version| version.name.clone()).collect()
        })
    }

    /// Whether a version of the installed CRD is, or becomes, unserved or deprecated.
    fn has_outdated_version(&self) -> bool {
        let is_current = |name: &str| self.target().version(name).is_some_and(|new| new.served && !new.is_deprecated());
        !self.installed().versions.iter().all(|version| is_current(&version.name))
    }

    /// Whether a plain apply loses data when this version of the target prunes `field` from `object`.
    pub fn plain_apply_loses(&self, field: &PrunedField, object: &Value, version: &Version) -> bool {
        self.loss.is_loss(field, object) && !self.awaits_type_decision(field, object, self.target(), version)
    }

    /// Whether `field` is pruned only because a value above it has the wrong type for `crd`. `field-type-changed`
    /// then asks for a decision about that value, and one cause gives one finding.
    pub fn awaits_type_decision(&self, field: &PrunedField, object: &Value, crd: &Crd, version: &Version) -> bool {
        if self.accepts_wrong_types {
            return false;
        }
        let old_schema = &self.handoff_version().schema;
        let validating_version = if crd.conversion.is_webhook() { version } else { crd.request_version() };
        (1..field.path.0.len()).any(|depth| {
            let ancestor = FieldPath(field.path.0[..depth].to_vec());
            let (Some(node), Some(value)) = (validating_version.schema.at(&ancestor), ancestor.get(object)) else {
                return false;
            };
            let type_is_new = old_schema.at(&ancestor).is_none_or(|old| old.type_name() != node.type_name());
            type_is_new && !node.has_type_of(value)
        })
    }

    pub fn finding(&self, check: &Check, severity: Severity) -> Finding {
        Finding::new(check, severity, &self.installed().name)
    }

    /// A finding with the version, path and reason of `key`, about the objects that were counted under it.
    pub fn finding_for(&self, check: &Check, severity: Severity, key: &FindingKey, affected: &Affected) -> Finding {
        let finding = self.finding(check, severity).in_version(&key.version).at(&key.path).affecting(affected);
        Finding { reason: key.reason.clone(), ..finding }
    }
}

fn handoff_version(upgrade: &Upgrade) -> &Version {
    upgrade.old().version(&upgrade.handoff_version).unwrap_or(upgrade.old().storage())
}

/// The contexts of all installed CRDs, to look up by group and kind.
#[derive(Default)]
pub struct Contexts {
    all: Vec<Arc<Context>>,
    /// Positions in `all`. A kind is rarely in more than one group.
    by_kind: HashMap<String, Vec<usize>>,
    /// By the Service of the new CRD's conversion webhook.
    by_service: HashMap<ObjectName, Vec<usize>>,
    may_have_outdated_references: bool,
}

impl FromIterator<Arc<Context>> for Contexts {
    fn from_iter<I: IntoIterator<Item = Arc<Context>>>(all: I) -> Self {
        let mut contexts = Self { all: all.into_iter().collect(), ..Self::default() };
        let changes_nothing = !contexts.iter().any(|context| context.changed);
        let has_outdated_version = contexts.iter().any(Context::has_outdated_version);
        contexts.may_have_outdated_references = changes_nothing || has_outdated_version;
        for (position, context) in contexts.all.iter().enumerate() {
            contexts.by_kind.entry(context.installed().kind.clone()).or_default().push(position);
            if let Some(service) = context.target().conversion.service() {
                contexts.by_service.entry(service).or_default().push(position);
            }
        }
        contexts
    }
}

impl Contexts {
    pub fn iter(&self) -> impl Iterator<Item = &Context> {
        self.all.iter().map(Arc::as_ref)
    }

    /// The position, in the order of collection, of the CRD that defines a kind.
    pub fn position(&self, group: &str, kind: &str) -> Option<usize> {
        self.by_kind.get(kind)?.iter().copied().find(|&position| self.all[position].installed().group == group)
    }

    /// The CRDs whose new conversion webhook is behind this Service.
    pub fn converted_by(&self, service: &ObjectName) -> impl Iterator<Item = &Context> {
        self.by_service.get(service).into_iter().flatten().map(|&position| &*self.all[position])
    }

    /// Whether every object is worth searching for references. An upgrade that leaves all versions current is spared
    /// that walk. With no change at all, references to versions that went earlier are all that there is to find.
    pub fn may_have_outdated_references(&self) -> bool {
        self.may_have_outdated_references
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> Option<&Context> {
        Some(&self.all[self.position(group, kind)?])
    }

    /// The CRD of anything that has `apiVersion` and `kind`: an object, or a reference to one.
    pub fn of(&self, typed: &Value) -> Option<&Context> {
        self.of_kind(object::group_version(typed).0, object::kind(typed))
    }
}

/// One object, simulated under a plain apply.
pub struct Seen<'a> {
    pub context: &'a Context,
    pub stored: &'a Stored,
    /// One for each version that the object may be stored in, where that makes a difference.
    pub outcomes: &'a [ObjectOutcome<'a>],
    pub pruned_fields: &'a [PrunedByVersion<'a>],
}

/// One object, as the plan's steps leave it.
pub struct EndState<'a> {
    pub context: &'a Context,
    /// The object before the steps.
    pub stored: &'a Stored,
    /// Has the CRD as the plan leaves it.
    pub server: &'a Server,
    pub in_etcd: &'a Value,
    pub stored_as: &'a str,
    /// The object as it reads through `through`.
    pub view: &'a Value,
    pub through: &'a Version,
}
