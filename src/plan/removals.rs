//! Whether a value that a schema prunes had been removed on purpose before that.
//!
//! `managedFields` go on listing a pruned field through every later write, except a server-side apply by the field's own
//! manager. A client that removes a field takes it out of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check::{removal_unknown, values_not_restored};
use crate::crd::object::managed_fields::{self, Ownership, is_same_manager, ownership};
use crate::crd::{Crd, FieldPath, Schema};
use crate::json::Value;
use crate::rules::{FieldPair, Rules, Verb};
use crate::simulate::hidden::LastChange;

/// What the `restore` step needs in order to decide as the planning did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Removals {
    /// Of the CRD, before this plan.
    last_change: LastChange,
    /// Where the rules say to restore a value that may have been removed on purpose.
    put_back: Vec<FieldPath>,
    /// Where they say not to.
    leave_out: Vec<FieldPath>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WasRemoved {
    No,
    Unknown,
    Yes,
}

impl Removals {
    pub fn new(installed: &Crd, rules: &Rules) -> Self {
        let accepted = |id: &str| {
            let path_of = |rule: &Verb| match rule {
                Verb::Accept { check, path, .. } if check == id => Some(path.clone().unwrap_or_default()),
                _ => None,
            };
            rules.of(&installed.name).filter_map(path_of).collect()
        };
        Self {
            last_change: LastChange::of(installed),
            put_back: accepted(removal_unknown::CHECK.id),
            leave_out: accepted(values_not_restored::CHECK.id),
        }
    }

    /// Whether to restore a value of which it is unknown. None if no rule says.
    pub fn decision_at(&self, path: &FieldPath) -> Option<bool> {
        let is_named = |paths: &[FieldPath]| paths.iter().any(|named| named.contains(path));
        is_named(&self.put_back).then_some(true).or(is_named(&self.leave_out).then_some(false))
    }

    /// What a `later` revision, which has been edited since `saved` and lacks the field, shows.
    pub fn evidence(&self, field: &FieldPair, saved: &Value, later: &Value, schema: &Schema) -> WasRemoved {
        let owned_before = |entry: &Value| ownership(entry, saved, schema, &field.earlier);
        let owners: Vec<_> =
            managed_fields::entries(saved).iter().filter(|it| owned_before(it) != Ownership::None).collect();
        let entries = managed_fields::entries(later);
        let shows_it_untouched = |entry: &Value| match ownership(entry, later, schema, &field.current) {
            Ownership::Listed => true,
            Ownership::OfAtomicAncestor => {
                owners.iter().any(|it| is_same_manager(it, entry) && it["time"] == entry["time"])
            }
            Ownership::None => false,
        };
        let was_only_a_default = owners.is_empty() && !managed_fields::entries(saved).is_empty();
        if was_only_a_default || entries.iter().any(shows_it_untouched) {
            return WasRemoved::No;
        }
        let is_comparable = |owner: &&Value| {
            owned_before(owner) == Ownership::Listed
                && entries.iter().any(|entry| entry["apiVersion"] == owner["apiVersion"])
        };
        let is_from_before_the_change = self.last_change.is_known() && !self.last_change.precedes(later);
        let would_still_list_it = |owner: &Value| owner["operation"] == "Update" || is_from_before_the_change;
        if owners.into_iter().filter(is_comparable).any(would_still_list_it) {
            WasRemoved::Yes
        } else {
            WasRemoved::Unknown
        }
    }
}
