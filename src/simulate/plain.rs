//! An object as it would read back after a forced server-side apply of the new CRD, with no plan.

use super::{ApplyError, Stored, Upgrade, ValidationResult};
use crate::crd::object::managed_fields;
use crate::crd::{Crd, FieldPath, KubeVersion, Version, object};
use crate::json::Value;

pub struct PlainApply {
    pub upgrade: Upgrade,
}

pub struct Simulated<'a> {
    pub crd: &'a str,
    pub before: &'a Value,
    pub after: Value,
    pub pruned: Vec<FieldPath>,
    pub defaulted: Vec<FieldPath>,
    /// None where a webhook would convert the object first. `after` is then in the version that it was read in.
    pub verdict: Option<ValidationResult>,
    /// Why a server-side apply of `after` would fail.
    pub apply_errors: Vec<ApplyError>,
    /// Whether the result would be another if the object were stored in another of the possible versions.
    pub may_differ: bool,
    /// Why the user's rules could not be applied to the object first.
    pub rule_error: Option<String>,
}

impl PlainApply {
    /// Without the installed CRD, objects are taken to be stored just as they are.
    pub fn new(installed: Option<&Crd>, target: &Crd, kube_version: KubeVersion) -> Self {
        let unknown = || {
            let versions = target
                .versions
                .iter()
                .map(|version| Version { schema: Default::default(), ..version.clone() })
                .collect();
            Crd { versions, legacy_preserve: true, stored_versions: None, ..target.clone() }
        };
        let legacy_preserve =
            target.legacy_preserve || installed.is_some_and(|installed| apply_leaves_legacy_flag(installed, target));
        let installed = installed.cloned().unwrap_or_else(unknown);
        let entry = installed.storage().name.clone();
        Self { upgrade: Upgrade::new(installed, Crd { legacy_preserve, ..target.clone() }, entry, kube_version) }
    }

    pub fn simulate<'a>(&'a self, stored: &'a Stored) -> Simulated<'a> {
        let (target, before) = (self.upgrade.target_crd(), &stored.object);
        let mut outcomes = self.upgrade.outcomes(stored).into_iter();
        let Some(likeliest) = outcomes.next() else {
            return Simulated {
                crd: &target.name,
                before,
                after: before.clone(),
                pruned: Vec::new(),
                defaulted: Vec::new(),
                verdict: None,
                apply_errors: Vec::new(),
                may_differ: false,
                rule_error: None,
            };
        };
        let may_differ = outcomes.any(|other| other.view.object != likeliest.view.object);
        let mut after = likeliest.view.object.into_owned();
        after["apiVersion"] = target.api_version(&likeliest.through.name).into();
        let is_converted = likeliest.through.name != target.request_version().name;
        let verdict = if is_converted { None } else { Some(likeliest.verdict) };
        let mut apply_errors = self.upgrade.target.apply_errors(&after, likeliest.through);
        apply_errors.extend(self.upgrade.target.managed_fields_errors(&after, likeliest.through));
        let pruned = likeliest.view.pruned_fields.into_iter().map(|pruned| pruned.path).collect();
        Simulated {
            crd: &target.name,
            before,
            after,
            pruned,
            defaulted: likeliest.view.defaulted,
            verdict,
            apply_errors,
            may_differ,
            rule_error: None,
        }
    }
}

/// An apply that omits `spec.preserveUnknownFields` leaves it on, unless an earlier apply set it. A CRD with
/// defaults or a webhook is accepted only with the flag off.
fn apply_leaves_legacy_flag(installed: &Crd, target: &Crd) -> bool {
    let holder = crate::json::json!({"metadata": installed.metadata});
    let set_it = |entry: &Value| {
        entry["operation"] == "Apply" && managed_fields::lists_field(entry, &["spec", "preserveUnknownFields"])
    };
    installed.legacy_preserve
        && !target.states_legacy_preserve
        && !target.needs_pruning()
        && !object::meta_list(&holder, "managedFields").iter().any(set_it)
}
