//! Which version of the old CRD is compared with which version of the new one.

use std::sync::Arc;

use super::node::Node;
use super::risk::{self, Cause, Risk};
use crate::crd::{FieldPath, Version};
use crate::rules::Verb;
use crate::simulate::Server;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// The version exists in both CRDs.
    SameVersion,
    /// Stored objects reach another version with strategy None, and their next write stores them in it.
    NewStorage,
    /// Another served version shows the stored objects with strategy None, which it did not do before.
    NewlyServed,
    /// A `copy` rule creates the objects anew in another CRD.
    Copy,
}

/// Objects that are created through `from` under the old CRD, and then meet `to` of the new CRD.
pub struct VersionPair<'a> {
    pub old: &'a Server,
    pub new: &'a Server,
    pub from: &'a Version,
    pub to: &'a Version,
    pub relation: Relation,
    /// False where no client sends these objects through `to`, so that only its pruning matters.
    is_validated: bool,
    /// Other versions of the new CRD for which the result is the same, as their schemas are.
    pub equal_versions: Vec<&'a str>,
}

/// The pairs on which stored data can be lost come first.
pub fn version_pairs<'a>(old: &'a Server, new: &'a Server) -> Vec<VersionPair<'a>> {
    let stored = old.crd.request_version();
    let pair = |from, to, relation, is_validated| VersionPair {
        old,
        new,
        from,
        to,
        relation,
        is_validated,
        equal_versions: Vec::new(),
    };
    let mut pairs = Vec::new();
    for from in old.crd.served() {
        if let Some(to) = new.crd.version(&from.name) {
            pairs.push(pair(from, to, Relation::SameVersion, to.served));
        }
    }
    if stored.served && !new.crd.conversion.is_webhook() {
        for to in new.crd.versions.iter().filter(|version| version.name != stored.name) {
            let showed_stored_objects = old.crd.serves(&to.name) && !old.crd.conversion.is_webhook();
            let clients_must_move = !new.crd.serves(&stored.name);
            let is_storage = to.storage || to.name == new.crd.request_version().name;
            if is_storage {
                let is_validated = to.served && (clients_must_move || !showed_stored_objects);
                pairs.push(pair(stored, to, Relation::NewStorage, is_validated));
            } else if to.served && !showed_stored_objects {
                pairs.push(pair(stored, to, Relation::NewlyServed, true));
            }
        }
    }
    pairs.sort_by_key(|pair| (pair.relation == Relation::NewlyServed, pair.from.name != stored.name));

    let mut distinct: Vec<VersionPair<'a>> = Vec::new();
    for pair in pairs {
        match distinct.iter_mut().find(|earlier| earlier.has_result_of(&pair)) {
            Some(earlier) => earlier.equal_versions.push(&pair.to.name),
            None => distinct.push(pair),
        }
    }
    distinct
}

pub fn copy_pair<'a>(old: &'a Server, destination: &'a Server) -> VersionPair<'a> {
    VersionPair {
        old,
        new: destination,
        from: old.crd.request_version(),
        to: destination.crd.request_version(),
        relation: Relation::Copy,
        is_validated: true,
        equal_versions: Vec::new(),
    }
}

impl<'a> VersionPair<'a> {
    fn has_result_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.from.schema, &other.from.schema)
            && Arc::ptr_eq(&self.to.schema, &other.to.schema)
            && self.relation == other.relation
            && self.is_validated == other.is_validated
    }

    pub fn old_root(&self) -> Node<'a> {
        Node::root(&self.old.crd, self.from)
    }

    fn new_root(&self) -> Node<'a> {
        Node::root(&self.new.crd, self.to)
    }

    pub fn risks(&self) -> Vec<Risk<'a>> {
        self.risks_between(&FieldPath::root(), &FieldPath::root())
    }

    /// The risks for the values that `move` rules carry to another field.
    pub fn risks_of_moves(&self, rules: &[Verb]) -> Vec<Risk<'a>> {
        let mut risks = Vec::new();
        for rule in rules {
            if let Verb::Move { from, to, .. } = rule {
                risks.extend(self.risks_between(from, to));
            }
        }
        risks.retain(|risk| {
            !matches!(risk.cause, Cause::DefaultAdded { .. } | Cause::DefaultChanged { .. } | Cause::MergeChanged)
        });
        risks
    }

    fn risks_between(&self, path: &FieldPath, new_path: &FieldPath) -> Vec<Risk<'a>> {
        let (Some(old), Some(new)) = (self.old_root().at(path), self.new_root().at(new_path)) else {
            return Vec::new();
        };
        let mut risks = risk::between((old, path), (new, new_path), self.new.kube_version);
        risks.retain(|risk| match risk.cause {
            Cause::FieldRemoved(_) | Cause::NullRefused => self.is_stored_today(&risk.path),
            Cause::UnknownFieldsPruned => self.is_stored_today(&risk.path.join(crate::crd::Segment::EachValue)),
            // Pruning empties an object where a scalar is declared, whether or not anything validates it.
            Cause::TypeChanged { .. } => self.is_validated || self.to.storage,
            _ => self.is_validated,
        });
        risks
    }

    /// With strategy None, a field that the old storage version lacks never reaches etcd, so it cannot be lost.
    fn is_stored_today(&self, path: &FieldPath) -> bool {
        let crd = &self.old.crd;
        crd.conversion.is_webhook() || Node::root(crd, crd.storage()).at(path).is_some()
    }
}
