//! The steps that take one CRD from one release to the next, in order.

use std::collections::BTreeSet;

use crate::check::version_unserved::departing;
use crate::crd::diff::{self, Difference};
use crate::crd::{Crd, FieldPath, Version};
use crate::plan::model::planned::{Phase, PlannedStep};
use crate::plan::model::step::{Action, OwnerKind, Rewrite};
use crate::plan::schema::bridge::{Bridge, Direction, is_equivalent};
use crate::rules::Stage;
use crate::rules::Verb;
use crate::simulate::storage_is_migrated;
use crate::words::listed;

const WHY_PERSIST_DEFAULTS: &str = "An old default that is not in etcd would otherwise change with the schema.";

/// All that decides one CRD's steps, for an upgrade or for a rollback.
pub struct Transition<'a> {
    pub installed: &'a Crd,
    /// The target with its additions.
    pub result: &'a Crd,
    /// The version in which objects pass from the installed CRD to the result.
    pub handoff_version: &'a str,
    pub rules: &'a [Verb],
    /// Rules for fields that exist only after the new webhook has converted the objects.
    pub rules_after_conversion: &'a [Verb],
    /// The paths at which objects show a default that is about to change.
    pub defaults_to_persist: Vec<FieldPath>,
    /// The versions that `managedFields` name; none if that is unknown.
    pub manager_versions: Option<&'a BTreeSet<String>>,
    /// Whether `managedFields` may name a version that cannot describe the objects afterwards.
    pub has_stale_managers: bool,
    /// Versions that describe the objects, and that a rewrite takes out of `managedFields` all the same.
    pub outdated_manager_versions: Vec<String>,
    pub direction: Direction,
}

/// Why every object is written again once the storage version is the result's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RewriteFor {
    StorageMigration,
    ManagedFields,
}

impl Transition<'_> {
    /// Why the operator has to be upgraded in the middle of the steps, if it has.
    pub fn gate_reason(&self) -> Option<String> {
        let unserved: Vec<_> = departing(self.installed, self.result).collect();
        let adds_version = self.result.versions.iter().any(|version| self.installed.version(&version.name).is_none());
        // The webhook is part of the operator, so the new release's one converts only once the operator is upgraded.
        let moves_storage = self.installed.storage().name != self.result.storage().name;
        let needs_new_webhook =
            self.result.conversion.is_webhook() && (self.changes_conversion() || adds_version || moves_storage);
        if !unserved.is_empty() {
            Some(format!("stops serving {}", listed(unserved)))
        } else if needs_new_webhook {
            Some("needs the new operator's conversion webhook".into())
        } else if crate::rules::carry_values(self.rules) {
            Some("has a field that moves".into())
        } else {
            None
        }
    }

    fn changes_conversion(&self) -> bool {
        !self.installed.conversion.is_same_as(&self.result.conversion)
    }

    /// The kind, if dependents could name a version of it that stops being served.
    pub fn departing_owner(&self) -> Option<OwnerKind> {
        departing(self.installed, self.result).next().and_then(|_| OwnerKind::of(self.result))
    }

    /// The versions that can describe any object of the result, so that `managedFields` may go on naming them.
    pub fn sound_manager_versions(result: &Crd) -> Vec<String> {
        let main = &result.request_version().schema;
        let is_type_change =
            |change: &diff::Change| matches!(&change.difference, Difference::Keyword { name, .. } if name == "type");
        let describes_objects = |version: &Version| {
            diff::gaps(main, &version.schema).is_empty()
                && !diff::changes(main, &version.schema).iter().any(is_type_change)
        };
        let all_are_sound = result.conversion.is_webhook() || result.legacy_preserve;
        let sound = result.served().filter(|version| all_are_sound || describes_objects(version));
        sound.map(|version| version.name.clone()).collect()
    }

    /// `has_gate` says whether the plan stops for the operator upgrade, for this CRD's sake or another's.
    pub fn steps(&self, has_gate: bool) -> Vec<PlannedStep> {
        let mut chain = Chain { steps: Vec::new(), current: self.installed.clone(), after_gate: false };
        let has_rewritten = self.convert_under_installed_crd(&mut chain);
        let rewrite = self.rewrite_needed(&chain.current, has_rewritten);
        self.bridge_and_transform(&mut chain, rewrite.is_some(), has_gate);
        self.migrate_storage(&mut chain, rewrite);
        if differs(&chain.current, self.result) {
            chain.current = Crd { stored_versions: chain.current.stored_versions.clone(), ..self.result.clone() };
            chain.push(Phase::Install, Action::Install, "All stored objects are now compatible with the target CRD.");
        }
        chain.steps
    }

    /// Converts, while the installed conversion still works, whatever the next one could not. Returns whether it
    /// rewrites the objects.
    fn convert_under_installed_crd(&self, chain: &mut Chain) -> bool {
        let installed = self.installed;
        if !installed.conversion.is_webhook() && !self.result.conversion.is_webhook() {
            return false;
        }
        let becomes_inconvertible = |name: &str| {
            name != self.handoff_version && (self.changes_conversion() || self.result.version(name).is_none())
        };
        let moves_storage = self.handoff_version != installed.storage().name;
        let migrates = moves_storage || installed.possibly_stored().any(|version| becomes_inconvertible(&version.name));
        let repairs_managers = match self.manager_versions {
            Some(named) => named.iter().any(|name| becomes_inconvertible(name)),
            None => installed.versions.iter().any(|version| becomes_inconvertible(&version.name)),
        };
        if moves_storage && installed.conversion.is_webhook() {
            chain.check_conversion(Phase::UnderInstalledCrd, self.handoff_version);
        }
        chain.switch_storage(Phase::UnderInstalledCrd, self.handoff_version);
        if migrates || repairs_managers {
            let served = installed.served().map(|version| version.name.clone());
            chain.rewrite(
                Phase::UnderInstalledCrd,
                served.filter(|name| !becomes_inconvertible(name)).collect(),
                "Only the installed release can convert some of what is stored, so this comes before the operator is upgraded.",
            );
        }
        if migrates {
            chain.trim_stored_versions(Phase::UnderInstalledCrd);
        }
        migrates || repairs_managers
    }

    fn rewrite_needed(&self, current: &Crd, has_rewritten: bool) -> Option<RewriteFor> {
        // Before a change of conversion, the earlier rewrite has moved every field manager to the storage version.
        let managers_are_repaired =
            has_rewritten && self.changes_conversion() && current.storage().name == self.result.storage().name;
        if storage_is_migrated(current, self.result) {
            Some(RewriteFor::StorageMigration)
        } else if self.has_stale_managers && !managers_are_repaired {
            Some(RewriteFor::ManagedFields)
        } else {
            None
        }
    }

    /// A rollback always has a transform, which restores values from the backup.
    fn applies_rules(&self) -> bool {
        !self.rules.is_empty() || self.direction == Direction::Back
    }

    /// Installs the bridge, persists old defaults and applies the rules. The steps after these follow the gate if any
    /// of them depends on which operator runs.
    fn bridge_and_transform(&self, chain: &mut Chain, rewrites_later: bool, has_gate: bool) {
        let rewrite_persists_defaults = rewrites_later && !self.result.conversion.is_webhook();
        let mut pin = if rewrite_persists_defaults { Vec::new() } else { self.defaults_to_persist.clone() };
        let bridge = self.bridge(&chain.current, rewrites_later || !pin.is_empty());
        let waits_for_gate = has_gate && (self.gate_reason().is_some() || self.applies_rules() || bridge.is_some());

        let mut bridge_after_gate = None;
        if let Some(mut bridge) = bridge {
            if waits_for_gate && can_keep_installed_webhook(&chain.current, &bridge) {
                bridge_after_gate = Some(bridge.clone());
                bridge.conversion = chain.current.conversion.clone();
            }
            if !self.keeps_defaults_to_persist(&bridge) {
                let pin_first = self.defaults_to_persist.clone();
                let action = Action::Transform { stage: Stage::Contract, rules: Vec::new(), pin: pin_first };
                chain.push(Phase::UnderInstalledCrd, action, WHY_PERSIST_DEFAULTS);
                pin.clear();
            }
            let why = bridge_reason(&chain.current, &bridge);
            if !is_equivalent(&bridge, &chain.current) {
                chain.current = bridge;
                chain.push(Phase::Bridge, Action::Bridge, &why);
            }
        }
        let transform = |stage, pin| Action::Transform { stage, rules: self.rules.to_vec(), pin };
        if self.applies_rules() && waits_for_gate {
            let why = "The new operator needs the new fields, and the old one still reads the old.";
            chain.push(Phase::Transform, transform(Stage::Expand, pin), why);
            chain.after_gate = true;
            let why = "The old operator is gone, so the old fields can go too.";
            chain.push(Phase::Transform, transform(Stage::Contract, Vec::new()), why);
        } else if self.applies_rules() {
            let why = "The objects have to fit the new schema before it is installed.";
            chain.push(Phase::Transform, transform(Stage::Contract, pin), why);
        } else if !pin.is_empty() {
            chain.push(Phase::Transform, transform(Stage::Contract, pin), WHY_PERSIST_DEFAULTS);
        }
        chain.after_gate = waits_for_gate;
        if let Some(bridge) = bridge_after_gate {
            chain.current = bridge;
            let why = "The new conversion webhook comes with the new operator, so the CRD is pointed at it only now.";
            chain.push(Phase::Transform, Action::Bridge, why);
        }
    }

    /// The bridge, if one is needed and differs from `current`.
    fn bridge(&self, current: &Crd, writes_objects: bool) -> Option<Crd> {
        let reads_prune_stored_fields = |stored: &Version| {
            !current.conversion.is_webhook()
                && !diff::gaps(&stored.schema, &current.request_version().schema).is_empty()
        };
        let writes_could_erase_fields = writes_objects && current.possibly_stored().any(reads_prune_stored_fields);
        let has_rules = self.applies_rules() || !self.rules_after_conversion.is_empty();
        let switches_pruning = current.legacy_preserve != self.result.legacy_preserve;
        let moves_storage = current.storage().name != self.result.storage().name;
        let serves_two_operators = self.gate_reason().is_some();
        if !(has_rules || serves_two_operators || writes_could_erase_fields || switches_pruning || moves_storage) {
            return None;
        }
        let bridge = Bridge {
            current,
            result: self.result,
            rules: self.rules.iter().chain(self.rules_after_conversion).collect(),
            manager_versions: self.manager_versions,
            direction: self.direction,
        }
        .build();
        (!is_equivalent(&bridge, current)).then_some(bridge)
    }

    /// Whether objects still show the same old defaults under `crd`, so that they can be persisted under it.
    fn keeps_defaults_to_persist(&self, crd: &Crd) -> bool {
        let default = |version: &Version, path| version.schema.at(path).and_then(|node| node.default.clone());
        self.defaults_to_persist.iter().all(|path| {
            self.installed.possibly_stored().all(|old| {
                let Some(new) = crd.version(&old.name) else { return false };
                default(old, path).is_none_or(|was| default(new, path) == Some(was))
            })
        })
    }

    fn migrate_storage(&self, chain: &mut Chain, rewrite: Option<RewriteFor>) {
        if let Some(version) = self.conversion_to_check(&chain.current) {
            chain.check_conversion(Phase::CheckConversion, version);
        }
        chain.switch_storage(Phase::SwitchStorage, &self.result.storage().name);
        if let Some(purpose) = rewrite {
            let why = match purpose {
                RewriteFor::StorageMigration => "An object stays in its old version in etcd until it is written.",
                RewriteFor::ManagedFields => "managedFields may name a version that can no longer describe the object.",
            };
            let mut kept_versions = Self::sound_manager_versions(self.result);
            kept_versions.retain(|version| !self.outdated_manager_versions.contains(version));
            chain.rewrite(Phase::Rewrite, kept_versions, why);
        }
        if !self.rules_after_conversion.is_empty() {
            let rules = self.rules_after_conversion.to_vec();
            let action = Action::Transform { stage: Stage::Contract, rules, pin: Vec::new() };
            chain.push(Phase::Rewrite, action, "These fields exist only once the webhook has converted the objects.");
        }
        if rewrite == Some(RewriteFor::StorageMigration) {
            chain.trim_stored_versions(Phase::TrimStoredVersions);
        }
    }

    /// The version to send objects to through the result's webhook: the new storage version, or else another served one
    /// if the webhook is new.
    fn conversion_to_check(&self, current: &Crd) -> Option<&str> {
        let storage = self.result.storage().name.as_str();
        if !self.result.conversion.is_webhook() {
            None
        } else if current.storage().name != storage {
            Some(storage)
        } else if self.changes_conversion() {
            self.result.served().map(|version| version.name.as_str()).find(|name| *name != storage)
        } else {
            None
        }
    }
}

/// Whether the webhook moves to another address, and the installed one knows every version that the bridge serves.
fn can_keep_installed_webhook(current: &Crd, bridge: &Crd) -> bool {
    current.conversion.is_webhook()
        && bridge.conversion.is_webhook()
        && !current.conversion.has_endpoint_of(&bridge.conversion)
        && bridge.versions.iter().all(|version| current.version(&version.name).is_some())
}

fn bridge_reason(current: &Crd, bridge: &Crd) -> String {
    let mut why = "No value is pruned under it, whichever operator writes.".to_owned();
    if current.legacy_preserve && !bridge.legacy_preserve {
        why += " It switches spec.preserveUnknownFields off, with markers in its place.";
    }
    let unserved: Vec<_> = departing(current, bridge).collect();
    if !unserved.is_empty() {
        why += &format!(
            " It stops serving {} now: the old webhook has to go before a new version can be served.",
            listed(unserved)
        );
    }
    why
}

/// Whether writing `wanted` would change `live`. Labels and annotations that others added stay.
pub fn differs(live: &Crd, wanted: &Crd) -> bool {
    let adds_metadata = |field: &str| {
        let mut entries = wanted.metadata.get(field).and_then(|map| map.as_object()).into_iter().flatten();
        entries.any(|(key, value)| {
            key != crate::crd::object::LAST_APPLIED
                && live.metadata.get(field).and_then(|map| map.get(key)) != Some(value)
        })
    };
    !live.same_spec(wanted)
        || live.conversion != wanted.conversion
        || adds_metadata("labels")
        || adds_metadata("annotations")
}

/// The steps so far, and the CRD as they leave it.
struct Chain {
    steps: Vec<PlannedStep>,
    current: Crd,
    after_gate: bool,
}

impl Chain {
    fn push(&mut self, phase: Phase, action: Action, why: &str) {
        let crd = self.current.clone();
        self.steps.push(PlannedStep { action, phase, after_gate: self.after_gate, crd, why: why.to_owned() });
    }

    fn check_conversion(&mut self, phase: Phase, version: &str) {
        let why = "Once objects are stored through a webhook, any field that it drops is gone.";
        self.push(phase, Action::CheckConversion { version: version.to_owned() }, why);
    }

    fn switch_storage(&mut self, phase: Phase, version: &str) {
        if self.current.storage().name != version {
            self.current.switch_storage(version);
            let why = "Writes are stored in the storage version, whichever one they come through.";
            self.push(phase, Action::SwitchStorage { version: version.to_owned() }, why);
        }
    }

    fn rewrite(&mut self, phase: Phase, keep_managers_of: Vec<String>, why: &str) {
        self.push(phase, Action::Rewrite(Rewrite::Objects { keep_managers_of }), why);
    }

    fn trim_stored_versions(&mut self, phase: Phase) {
        let version = self.current.storage().name.clone();
        self.current.stored_versions = Some(vec![version.clone()]);
        let why = "The server refuses to remove a version that is still listed.";
        self.push(phase, Action::TrimStoredVersions { version }, why);
    }
}
