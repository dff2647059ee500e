//! The steps that take one CRD from one release to the next, in order.

use std::collections::BTreeSet;

use crate::check::version_unserved::departing;
use crate::crd::diff::{self, Difference};
use crate::crd::{Crd, FieldPath, Version};
use crate::plan::rules::Verb;
use crate::plan::schema::bridge::{bridge, is_equivalent};
use crate::plan::{Action, OwnerKind, Stage};
use crate::simulate::storage_is_migrated;
use crate::words::listed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// A rollback, which takes the newer defaults out again.
    Back,
}

pub struct Transition<'a> {
    pub installed: &'a Crd,
    /// The target with its additions.
    pub result: &'a Crd,
    /// The version in which the data leaves the installed release.
    pub entry: &'a str,
    pub rules: &'a [Verb],
    /// Rules for fields that exist only after the new webhook has converted the objects.
    pub late_rules: &'a [Verb],
    /// Paths at which an old default has to be stored.
    pub pins: &'a [FieldPath],
    /// The versions that `managedFields` name; none if that is unknown.
    pub managers: Option<&'a BTreeSet<String>>,
    pub has_stale_managers: bool,
    pub direction: Direction,
}

/// The order of steps across CRDs, on each side of the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// What has to happen under the installed CRD.
    Drain,
    Bridge,
    Transform,
    Check,
    Switch,
    Rewrite,
    Owners,
    Trim,
    Install,
    Copy,
}

pub struct Planned {
    pub action: Action,
    pub phase: Phase,
    pub after_gate: bool,
    /// The CRD once the step is done.
    pub crd: Crd,
    pub why: String,
}

impl Transition<'_> {
    /// Why the operator has to be upgraded in the middle, if it has.
    pub fn gate_reason(&self) -> Option<String> {
        let (old, new) = (self.installed, self.result);
        let unserved: Vec<_> = departing(old, new).collect();
        let has_new_version = new.versions.iter().any(|version| old.version(&version.name).is_none());
        if !unserved.is_empty() {
            Some(format!("stops serving {}", listed(unserved)))
        } else if new.conversion.is_webhook() && (self.changes_conversion() || has_new_version) {
            Some("needs the new operator's conversion webhook".into())
        } else {
            self.rules.iter().any(|rule| matches!(rule, Verb::Move { .. })).then(|| "has a field that moves".into())
        }
    }

    fn changes_conversion(&self) -> bool {
        self.installed.conversion.with_ca_bundle(None) != self.result.conversion.with_ca_bundle(None)
    }

    /// The kind, if dependents could name a version of it that goes.
    pub fn departing_owner(&self) -> Option<OwnerKind> {
        departing(self.installed, self.result).next().and_then(|_| owner_kind(self.result))
    }

    /// The versions that can describe any object of the result, so that `managedFields` may go on naming them.
    pub fn sound_manager_versions(result: &Crd) -> Vec<String> {
        let main = &result.request_version().schema;
        let retyped = |version: &Version| {
            diff::changes(main, &version.schema)
                .iter()
                .any(|change| matches!(&change.difference, Difference::Keyword { name, .. } if name == "type"))
        };
        let is_sound = |version: &&Version| {
            result.conversion.is_webhook()
                || result.legacy_preserve
                || diff::gaps(main, &version.schema).is_empty() && !retyped(version)
        };
        result.served().filter(is_sound).map(|version| version.name.clone()).collect()
    }

    /// `has_gate` says whether the plan stops for the operator, for this CRD's sake or another's.
    pub fn steps(&self, has_gate: bool) -> Vec<Planned> {
        let mut chain = Chain { steps: Vec::new(), current: self.installed.clone(), after_gate: false };
        let result = self.result;
        let drained = self.drain(&mut chain);
        let migrates = storage_is_migrated(&chain.current, result);
        let rewrites = migrates
            || self.has_stale_managers
                && !(drained && chain.current.storage().name == result.storage().name && self.changes_conversion());
        let transforms = !self.rules.is_empty() || self.direction == Direction::Back;
        let pins = if rewrites && !result.conversion.is_webhook() { &[] } else { self.pins };

        let current = &chain.current;
        let hides = |stored: &Version| {
            !current.conversion.is_webhook()
                && !diff::gaps(&stored.schema, &current.request_version().schema).is_empty()
        };
        let writes_could_lose = (rewrites || !pins.is_empty()) && current.possibly_stored().any(hides);
        let is_gated = self.gate_reason().is_some();
        let needs_bridge = transforms
            || is_gated
            || writes_could_lose
            || !self.late_rules.is_empty()
            || current.legacy_preserve != result.legacy_preserve
            || current.storage().name != result.storage().name;
        let bridge = needs_bridge.then(|| bridge(current, self)).filter(|bridge| !is_equivalent(bridge, current));
        let waits = has_gate && (is_gated || transforms || bridge.is_some());

        let pins_first = !self.pins.is_empty() && bridge.as_ref().is_some_and(|bridge| !self.pins_survive(bridge));
        let pin_why = "Objects that only show the old default would otherwise change with the schema.";
        if pins_first {
            chain.push(
                Phase::Drain,
                Action::Transform { stage: Stage::Contract, rules: Vec::new(), pin: self.pins.to_vec() },
                pin_why,
            );
        }
        if let Some(bridge) = bridge {
            let why = self.bridge_reason(&chain.current, &bridge);
            chain.current = bridge;
            chain.push(Phase::Bridge, Action::Bridge, &why);
        }
        let pin = if pins_first { Vec::new() } else { pins.to_vec() };
        let transform = |stage, pin| Action::Transform { stage, rules: self.rules.to_vec(), pin };
        if transforms && waits {
            chain.push(
                Phase::Transform,
                transform(Stage::Expand, pin),
                "The new operator needs the new fields, and the old one still reads the old.",
            );
            chain.after_gate = true;
            chain.push(
                Phase::Transform,
                transform(Stage::Contract, Vec::new()),
                "The old operator is gone, so the old fields can go too.",
            );
        } else if transforms || !pin.is_empty() {
            chain.push(
                Phase::Transform,
                transform(Stage::Contract, pin),
                if transforms { "The objects have to fit the new schema before it goes in." } else { pin_why },
            );
        }
        chain.after_gate = waits;

        let storage = &result.storage().name;
        let converts_to = match chain.current.storage().name == *storage {
            false => Some(storage),
            true => result
                .served()
                .map(|version| &version.name)
                .find(|name| *name != storage)
                .filter(|_| self.changes_conversion()),
        };
        if let Some(version) = converts_to.filter(|_| result.conversion.is_webhook()) {
            chain.check_conversion(Phase::Check, version);
        }
        chain.switch_storage(Phase::Switch, storage);
        if rewrites {
            let why = if migrates {
                "An object stays in its old version until it is written."
            } else {
                "managedFields may name a version that can no longer describe the object."
            };
            chain.rewrite(Phase::Rewrite, Self::sound_manager_versions(result), why);
        }
        if !self.late_rules.is_empty() {
            let action = Action::Transform { stage: Stage::Contract, rules: self.late_rules.to_vec(), pin: Vec::new() };
            chain.push(Phase::Rewrite, action, "These fields exist only once the webhook has converted the objects.");
        }
        if migrates {
            chain.trim(Phase::Trim);
        }
        if differs(&chain.current, result) {
            chain.current = Crd { stored_versions: chain.current.stored_versions.clone(), ..result.clone() };
            chain.push(Phase::Install, Action::Install, "Nothing that is stored stands in its way any more.");
        }
        chain.steps
    }

    /// Converts, while the installed conversion still works, whatever the next one could not.
    fn drain(&self, chain: &mut Chain) -> bool {
        let (old, new) = (self.installed, self.result);
        if !old.conversion.is_webhook() && !new.conversion.is_webhook() {
            return false;
        }
        let is_left_behind =
            |name: &str| name != self.entry && (self.changes_conversion() || new.version(name).is_none());
        let stored =
            old.possibly_stored().any(|version| is_left_behind(&version.name)) || self.entry != old.storage().name;
        let named = match self.managers {
            Some(named) => named.iter().any(|name| is_left_behind(name)),
            None => old.versions.iter().any(|version| is_left_behind(&version.name)),
        };
        if self.entry != old.storage().name && old.conversion.is_webhook() {
            chain.check_conversion(Phase::Drain, self.entry);
        }
        chain.switch_storage(Phase::Drain, self.entry);
        if stored || named {
            let kept = old.served().map(|version| version.name.clone()).filter(|name| !is_left_behind(name)).collect();
            chain.rewrite(Phase::Drain, kept, "Only the installed release can convert some of what is stored, so this comes before the operator is upgraded.");
        }
        if stored {
            chain.trim(Phase::Drain);
        }
        stored || named
    }

    fn pins_survive(&self, crd: &Crd) -> bool {
        let default = |version: &Version, path| version.schema.at(path).and_then(|node| node.default.clone());
        let same = |old: &Version| {
            crd.version(&old.name).is_some_and(|new| {
                self.pins.iter().all(|path| default(old, path).is_none_or(|was| default(new, path) == Some(was)))
            })
        };
        self.installed.possibly_stored().all(same)
    }

    fn bridge_reason(&self, current: &Crd, bridge: &Crd) -> String {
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
}

pub fn owner_kind(crd: &Crd) -> Option<OwnerKind> {
    let mut versions: Vec<_> = crd.served().map(|version| version.name.clone()).collect();
    versions.sort_by_key(|name| *name != crd.request_version().name);
    (!versions.is_empty()).then(|| OwnerKind { group: crd.group.clone(), kind: crd.kind.clone(), versions })
}

/// Whether writing `wanted` would change `live`. Labels and annotations that others added stay.
pub fn differs(live: &Crd, wanted: &Crd) -> bool {
    let metadata = wanted.to_manifest()["metadata"].take();
    let lacks = |field: &str| {
        metadata[field]
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, value)| live.metadata.get(field).and_then(|map| map.get(key)) != Some(value))
    };
    !live.same_spec(wanted) || live.conversion != wanted.conversion || lacks("labels") || lacks("annotations")
}

struct Chain {
    steps: Vec<Planned>,
    current: Crd,
    after_gate: bool,
}

impl Chain {
    fn push(&mut self, phase: Phase, action: Action, why: &str) {
        self.steps.push(Planned {
            action,
            phase,
            after_gate: self.after_gate,
            crd: self.current.clone(),
            why: why.to_owned(),
        });
    }

    fn check_conversion(&mut self, phase: Phase, version: &str) {
        self.push(
            phase,
            Action::CheckConversion { version: version.to_owned() },
            "Once storage depends on a webhook, what it drops is gone.",
        );
    }

    fn switch_storage(&mut self, phase: Phase, version: &str) {
        if self.current.storage().name != version {
            self.current.switch_storage(version);
            self.push(
                phase,
                Action::SwitchStorage { version: version.to_owned() },
                "Writes are stored in the storage version, whichever one they come through.",
            );
        }
    }

    fn rewrite(&mut self, phase: Phase, keep_managers_of: Vec<String>, why: &str) {
        self.push(phase, Action::Rewrite { keep_managers_of, owners: Vec::new() }, why);
    }

    fn trim(&mut self, phase: Phase) {
        let version = self.current.storage().name.clone();
        self.current.stored_versions = Some(vec![version.clone()]);
        self.push(
            phase,
            Action::TrimStoredVersions { version },
            "The server refuses to remove a version that is still listed.",
        );
    }
}
