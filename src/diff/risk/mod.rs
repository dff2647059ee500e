//! Walks two schemas side by side, and lists each difference that is not known to be harmless.
//!
//! A risk is only a suspicion. `witness` then looks for an object that the difference really harms.

pub mod keywords;
mod rules;

use std::collections::BTreeSet;

use self::keywords::{AlteredFields, Tightened};
use super::node::Node;
use crate::crd::object::is_resource_field;
use crate::crd::schema::{LIST_TYPE, MAP_TYPE};
use crate::crd::{Additional, FieldPath, KubeVersion, Segment, Type};
use crate::json::Value;
use crate::simulate::equivalent::means_the_same;

pub struct Risk<'a> {
    /// Where an object of the old CRD holds the value.
    pub path: FieldPath,
    /// Where the new CRD judges it. The two differ only below a `move` rule.
    pub new_path: FieldPath,
    pub cause: Cause<'a>,
}

pub enum Cause<'a> {
    /// The new schema lacks the field, or declares nothing below it.
    FieldRemoved(Node<'a>),
    /// The old node keeps keys that it does not list, and the new one prunes them.
    UnknownFieldsPruned,
    NullRefused,
    /// `additionalProperties: false` rejects a key that the old schema admits.
    KeyForbidden(Node<'a>),
    TypeChanged {
        old: Node<'a>,
        new: Node<'a>,
    },
    Required,
    Tightened {
        old: Node<'a>,
        new: Node<'a>,
        tightened: Tightened,
    },
    /// A new `x-kubernetes-list-type` demands unique items or keys.
    ListTypeChanged {
        old: Node<'a>,
        new: Node<'a>,
    },
    /// A CEL rule that is new, or that reads a field whose default or type changes.
    Rule {
        old: Node<'a>,
        new: Node<'a>,
        rule: &'a Value,
    },
    DefaultChanged {
        old: &'a Value,
        new: Option<&'a Value>,
    },
    DefaultAdded {
        default: &'a Value,
        field_is_new: bool,
    },
    /// Server-side apply merges the list or map differently.
    MergeChanged,
}

/// The risks at and below a pair of nodes, parents first.
pub fn between<'a>(
    (old, path): (Node<'a>, &FieldPath),
    (new, new_path): (Node<'a>, &FieldPath),
    kube_version: KubeVersion,
) -> Vec<Risk<'a>> {
    let mut walk = Walk { path: path.clone(), new_path: new_path.clone(), kube_version, risks: Vec::new() };
    walk.compare(old, new);
    walk.risks.sort_by(|a, b| a.path.cmp(&b.path));
    walk.risks
}

struct Walk<'a> {
    path: FieldPath,
    new_path: FieldPath,
    kube_version: KubeVersion,
    risks: Vec<Risk<'a>>,
}

impl<'a> Walk<'a> {
    fn add(&mut self, cause: Cause<'a>) {
        self.risks.push(Risk { path: self.path.clone(), new_path: self.new_path.clone(), cause });
    }

    fn below<T>(&mut self, segment: Segment, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.0.push(segment.clone());
        self.new_path.0.push(segment);
        let result = visit(self);
        self.path.0.pop();
        self.new_path.0.pop();
        result
    }

    fn compare(&mut self, old: Node<'a>, new: Node<'a>) -> AlteredFields {
        let mut altered = AlteredFields::new();
        let prunes_alike =
            old.is_pruned == new.is_pruned && old.preserves_unknown_fields() == new.preserves_unknown_fields();
        if prunes_alike && old.schema == new.schema {
            return altered;
        }
        let (kept_types, lost_types): (Vec<_>, Vec<_>) = old.types().into_iter().partition(|kind| new.has_type(*kind));
        if !lost_types.is_empty() {
            self.add(Cause::TypeChanged { old, new });
            // One cause gives one finding: all that the new schema demands below a retyped field is part of it.
            if kept_types.is_empty() || old.is_undeclared() {
                return altered;
            }
        }
        let null_passes = new.schema.nullable || !new.is_pruned && new.schema.type_name() == "any";
        if old.admits_null() && !old.is_undeclared() && !null_passes {
            self.add(Cause::NullRefused);
        }
        let default_differs = self.compare_defaults(old, new);

        if kept_types.contains(&Type::Object) {
            altered.extend(self.compare_fields(old, new));
            self.compare_map_types(old, new);
        }
        if kept_types.contains(&Type::Array) && (old.schema.items.is_some() || new.schema.items.is_some()) {
            altered.extend(self.below(Segment::EachItem, |walk| walk.compare(old.items(), new.items())));
            self.compare_list_types(old, new);
        }
        let tightened = keywords::tightened(old, new, &altered, self.kube_version);
        if !tightened.keywords.is_empty() {
            self.add(Cause::Tightened { old, new, tightened });
        }
        let is_retyped = rules::cel_type(old) != rules::cel_type(new);
        for rule in rules::that_may_fail(old, new, &altered, is_retyped, self.kube_version) {
            self.add(Cause::Rule { old, new, rule });
        }
        if default_differs || is_retyped {
            let last_name = self.path.0.iter().rev().find_map(|segment| match segment {
                Segment::Field(name) => Some(name.clone()),
                _ => None,
            });
            altered.extend(last_name);
        }
        altered
    }

    /// Returns whether the defaults differ.
    fn compare_defaults(&mut self, old: Node<'a>, new: Node<'a>) -> bool {
        // The default of a list item or a map value only replaces a null, which no stored object holds.
        if self.path.name().is_none() || old.schema.default == new.schema.default {
            return false;
        }
        match (&old.schema.default, &new.schema.default) {
            (Some(before), Some(after)) if means_the_same(old.schema, before, after) => {}
            (Some(old), new) => self.add(Cause::DefaultChanged { old, new: new.as_ref() }),
            (None, Some(default)) => self.add(Cause::DefaultAdded { default, field_is_new: old.is_undeclared() }),
            (None, None) => {}
        }
        true
    }

    fn compare_fields(&mut self, old: Node<'a>, new: Node<'a>) -> AlteredFields {
        let mut altered = AlteredFields::new();
        let declares_nothing = new.schema.properties.is_empty()
            && new.schema.additional == Additional::Absent
            && !new.preserves_unknown_fields()
            && !new.is_resource();
        let is_emptied = declares_nothing && !old.schema.properties.is_empty();
        if is_emptied {
            self.add(Cause::FieldRemoved(old));
            return altered;
        }

        let mut old = old;
        match (old.other_keys(), new.other_keys()) {
            (Some(old_values), None) if new.schema.additional == Additional::Allowed(false) => {
                self.below(Segment::EachValue, |walk| walk.add(Cause::KeyForbidden(old_values)));
            }
            (Some(_), None) => {
                self.add(Cause::UnknownFieldsPruned);
                // When `spec.preserveUnknownFields` goes, that holds for every object below too. Once is enough.
                old.is_pruned |= !old.is_root;
            }
            (Some(old_values), Some(new_values)) => {
                let keeps_everything = new_values.is_undeclared() && new_values.preserves_unknown_fields();
                if !(keeps_everything && old_values.is_undeclared()) {
                    altered.extend(self.below(Segment::EachValue, |walk| walk.compare(old_values, new_values)));
                }
            }
            (None, _) => {}
        }

        let names: BTreeSet<_> = old.schema.properties.keys().chain(new.schema.properties.keys()).collect();
        for name in names {
            let segment = Segment::Field(name.to_string());
            altered.extend(self.below(segment, |walk| walk.compare_field(old, new, name)));
        }
        for name in new.schema.required() {
            let has_new_default = new.schema.properties.get(name).is_some_and(|field| field.default.is_some());
            let is_object_name = name == "name" && self.path == FieldPath::of(&["metadata"]);
            if !old.always_has(name) && !has_new_default && !is_object_name {
                self.below(Segment::Field(name.to_owned()), |walk| walk.add(Cause::Required));
            }
        }
        altered
    }

    fn compare_field(&mut self, old_parent: Node<'a>, new_parent: Node<'a>, name: &str) -> AlteredFields {
        let declared = new_parent.schema.properties.get(name);
        let mut new = new_parent.field(name);
        if new_parent.is_resource() && is_resource_field(name) {
            // These are never pruned, so only what the new schema itself demands of them matters. The type fields of
            // the root have one possible value, which `crd_level` checks.
            let is_constrained = declared.is_some_and(|field| name != "metadata" || !field.properties.is_empty());
            if !is_constrained || new_parent.is_root && name != "metadata" {
                return AlteredFields::new();
            }
            new = new.map(Node::without_pruning);
        }
        match (old_parent.field(name), new) {
            (Some(old), Some(new)) => return self.compare(old, new),
            (Some(old), None) if new_parent.schema.additional == Additional::Allowed(false) => {
                self.add(Cause::KeyForbidden(old));
            }
            (Some(old), None) => self.add(Cause::FieldRemoved(old)),
            (None, _) => {
                if let Some(default) = declared.and_then(|field| field.default.as_ref()) {
                    self.add(Cause::DefaultAdded { default, field_is_new: true });
                    return AlteredFields::from([name.to_owned()]);
                }
            }
        }
        AlteredFields::new()
    }

    fn compare_map_types(&mut self, old: Node<'a>, new: Node<'a>) {
        let is_atomic = |node: Node<'_>| node.schema.text(MAP_TYPE) == Some("atomic");
        if is_atomic(old) != is_atomic(new) && !old.is_undeclared() {
            self.add(Cause::MergeChanged);
        }
    }

    fn compare_list_types(&mut self, old: Node<'a>, new: Node<'a>) {
        let identity = |node: Node<'a>| {
            (node.schema.text(LIST_TYPE).unwrap_or("atomic"), node.schema.list_map_keys().collect::<BTreeSet<_>>())
        };
        let (old_type, old_keys) = identity(old);
        let (new_type, new_keys) = identity(new);
        if (old_type, &old_keys) == (new_type, &new_keys) {
            return;
        }
        let keys_stay_unique = old_type == "map" && new_type == "map" && old_keys.is_subset(&new_keys);
        if new_type == "atomic" || keys_stay_unique {
            self.add(Cause::MergeChanged);
        } else {
            self.add(Cause::ListTypeChanged { old, new });
        }
    }
}
