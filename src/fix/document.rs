//! Works out the value that one document should have.

use super::additions::AdditionsOfCrd;
use super::changes::Changes;
use super::outcome::{FixedText, Left, Obstacle, Role, steps};
use super::{json_patch, selectors, variables};
use crate::crd::object::{self, references};
use crate::crd::{Crd, FieldPath, Schema, Segment, Trail, Version};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::manifest::edit::Move;
use crate::rules::{Extent, ManifestConversion, Verb};
use crate::simulate::prune::pruned_fields;

const IN_VALUES: &str = "this is in a chart's values, and only the chart knows what becomes of them";
const MAY_BE_COPIED: &str = "the `when` of a copy rule decides whether what this names goes to the new CRD";
const WIDE_TARGET: &str = "the target of this patch names no single kind, and the rules change what it writes";
const OWNER_IS_COPIED: &str = "this owner is copied to another CRD, where it has another uid";
const IN_STRING: &str = "this manifest is inside a string";

pub struct Converter<'a> {
    changes: &'a Changes,
    additions: &'a [&'a AdditionsOfCrd],
    /// Converts the text of a patch that a document holds as a string.
    fix_patch: &'a dyn Fn(&str, &Value) -> FixedText,
    /// In rounds, of which each follows the one before.
    pub moves: Vec<Vec<Move>>,
    pub obstacles: Vec<Obstacle>,
    pub has_additions_of: Vec<String>,
}

/// What holds a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Manifest,
    ChartValues,
}

impl<'a> Converter<'a> {
    pub fn new(
        changes: &'a Changes,
        additions: &'a [&'a AdditionsOfCrd],
        fix_patch: &'a dyn Fn(&str, &Value) -> FixedText,
    ) -> Self {
        Self { changes, additions, fix_patch, moves: Vec::new(), obstacles: Vec::new(), has_additions_of: Vec::new() }
    }

    pub fn document(&mut self, document: &mut Value, role: Role<'_>) {
        let root = FieldPath::root();
        if let Role::Patch(target) = role
            && self.changes.of(document).is_none()
            && selectors::of_wide_target(self.changes, target)
                .into_iter()
                .any(|it| self.would_change(it, document, target))
        {
            return self.obstacles.push(Obstacle::at(root, WIDE_TARGET));
        }
        match (role, document) {
            (Role::Patch(target), Value::Array(operations)) => {
                // Under a copy rule with a `when`, the target is named as left to a person.
                let conversion = selectors::of_target(self.changes, target).filter(|it| it.copy_condition.is_none());
                if let Some(conversion) = conversion {
                    let version = selectors::version_of(target).unwrap_or(&conversion.old.request_version().name);
                    self.obstacles.extend(json_patch::convert(conversion, version, operations));
                }
            }
            (Role::Patch(target), patch) => self.merge_patch(patch, target),
            (Role::Kustomization, kustomization) => self.children(kustomization, &root, Within::Manifest),
            (_, manifest) if is_typed(manifest) => self.manifest(manifest, &root, Extent::Whole),
            (_, other) => self.node(other, &root, Within::ChartValues),
        }
    }

    /// Whether the patch would have to change if its target were of this kind.
    fn would_change(&self, conversion: &ManifestConversion, patch: &Value, target: &Value) -> bool {
        let mut narrowed = target.clone();
        (narrowed["group"], narrowed["kind"]) =
            (conversion.old.group.as_str().into(), conversion.old.kind.as_str().into());
        let (mut probe, mut converted) = (Converter::new(self.changes, &[], self.fix_patch), patch.clone());
        probe.document(&mut converted, Role::Patch(&narrowed));
        converted != *patch || !probe.obstacles.is_empty()
    }

    /// With a target, Kustomize ignores what the patch says of its own kind.
    fn merge_patch(&mut self, patch: &mut Value, target: &Value) {
        let root = FieldPath::root();
        let by_target = selectors::of_target(self.changes, target);
        let Some(conversion) = by_target.filter(|_| self.changes.of(patch).is_none() && patch.is_object()) else {
            return self.manifest(patch, &root, Extent::Patch);
        };
        self.children(patch, &root, Within::Manifest);
        let version = selectors::version_of(target).unwrap_or(&conversion.old.request_version().name);
        self.convert_as(conversion, version, patch, &root, Extent::Patch);
    }

    /// For a mapping that is of this kind and version whatever it says itself.
    fn convert_as(
        &mut self,
        conversion: &ManifestConversion,
        version: &str,
        value: &mut Value,
        at: &FieldPath,
        extent: Extent,
    ) {
        let mut typed = value.clone();
        typed["apiVersion"] = conversion.old.api_version(version).into();
        self.convert(conversion, &mut typed, at, extent);
        for key in ["apiVersion", "kind"] {
            match value.get(key) {
                Some(own) => typed[key] = own.clone(),
                None => drop(FieldPath::of(&[key]).remove(&mut typed)),
            }
        }
        *value = typed;
    }

    /// The items of a list such as `BusList` need not repeat its version and kind.
    fn list(&mut self, list: &mut Value, at: &FieldPath, extent: Extent) {
        let (group, version) = object::group_version(list);
        let of_items = self.changes.find(Some(group), object::kind(list).trim_end_matches("List"));
        let (version, obstacles, original) = (version.to_owned(), self.obstacles.len(), list.clone());
        for (index, item) in list["items"].as_array_mut().into_iter().flatten().enumerate() {
            let at = at.field("items").join(Segment::Index(index));
            self.manifest(item, &at, extent);
            if let Some(conversion) = of_items.filter(|_| item.is_object() && !is_typed(item)) {
                self.convert_as(conversion, &version, item, &at, extent);
            }
        }
        let Some(conversion) = of_items else { return };
        if self.obstacles.len() > obstacles {
            *list = original;
        } else if let Some(replacement) = conversion.replacement_of(&version) {
            list["apiVersion"] = conversion.new.api_version(&replacement.name).into();
            list["kind"] = format!("{}List", conversion.new.kind).into();
        }
    }

    fn owner_references(&mut self, manifest: &mut Value, at: &FieldPath) {
        let path = FieldPath::of(&["metadata", "ownerReferences"]);
        for owner in path.get_mut(manifest).and_then(Value::as_array_mut).into_iter().flatten() {
            match self.changes.of(owner) {
                Some(conversion) if conversion.changes_crd() => {
                    self.obstacles.push(Obstacle::at(path.clone(), OWNER_IS_COPIED).below(at));
                }
                Some(conversion) => selectors::mend(conversion, owner),
                None => {}
            }
        }
    }

    fn manifest(&mut self, manifest: &mut Value, at: &FieldPath, extent: Extent) {
        let placed = self.additions.iter().filter(|it| extent == Extent::Whole && it.put_into(manifest));
        self.has_additions_of.extend(placed.map(|it| it.crd().to_owned()));
        if Crd::is_crd(manifest) {
            return;
        }
        if object::kind(manifest).ends_with("List") && manifest["items"].is_array() {
            return self.list(manifest, at, extent);
        }
        self.owner_references(manifest, at);
        let is_helm_release = object::kind(manifest) == "HelmRelease";
        for (key, child) in manifest.as_object_mut().into_iter().flat_map(|fields| fields.iter_mut()) {
            match child.as_object_mut().filter(|_| is_helm_release && key == "spec") {
                Some(spec) => spec.iter_mut().for_each(|(key, child)| {
                    let within = if key == "values" { Within::ChartValues } else { Within::Manifest };
                    self.node(child, &at.field("spec").field(key), within);
                }),
                None if references::can_lie_below(key) => self.node(child, &at.field(key), Within::Manifest),
                None => {}
            }
        }
        if let Some(conversion) = self.changes.of(manifest) {
            self.convert(conversion, manifest, at, extent);
        }
    }

    /// Leaves the manifest as it is if any of it cannot be converted.
    fn convert(&mut self, conversion: &ManifestConversion, manifest: &mut Value, at: &FieldPath, extent: Extent) {
        let mut converted = manifest.clone();
        let result = match (variables::read_by_rule(conversion, manifest), conversion.convert(&mut converted, extent)) {
            (Some(path), _) => Err(Obstacle::at(path, "a rule has to see this value, which a ${VARIABLE} stands for")),
            (None, Err(error)) => Err(Obstacle::at(error.path.clone(), error.to_string())),
            (None, Ok(_)) if conversion.changes_crd() && converted == *manifest => return,
            (None, Ok(applied)) => misfit(conversion, manifest, &converted).map_or(Ok(applied), Err),
        };
        match result {
            Ok(mut applied) => {
                applied.moves.push(replaced_fields(&conversion.rules, manifest, &converted));
                applied.moves.retain(|round| !round.is_empty());
                self.moves.resize_with(self.moves.len().max(applied.moves.len()), Vec::new);
                let below = |path: &FieldPath| [steps(at), steps(path)].concat();
                for (round, moves) in self.moves.iter_mut().zip(&applied.moves) {
                    round.extend(moves.iter().map(|(from, to)| Move { from: below(from), to: below(to) }));
                }
                *manifest = converted;
            }
            Err(obstacle) => self.obstacles.push(obstacle.below(at)),
        }
    }

    fn node(&mut self, value: &mut Value, at: &FieldPath, within: Within) {
        match value {
            Value::String(text) if text.contains(['\n', '{']) && self.changes.may_concern(text) => {
                if let Some(line) = self.changes.outdated_line_in(text) {
                    let lines_below = if text.contains('\n') { line } else { 0 };
                    self.obstacles.push(Obstacle { lines_below, ..Obstacle::at(at.clone(), IN_STRING) });
                }
            }
            Value::Object(_) if within == Within::ChartValues && value["kind"].is_string() => {
                let mut probe = Converter::new(self.changes, &[], self.fix_patch);
                let mut converted = value.clone();
                probe.mapping(&mut converted, at, Within::Manifest);
                if converted != *value || !probe.obstacles.is_empty() {
                    self.obstacles.push(Obstacle::at(at.field("kind"), IN_VALUES));
                }
            }
            Value::Object(_) => self.mapping(value, at, within),
            Value::Array(_) => self.children(value, at, within),
            _ => {}
        }
    }

    fn mapping(&mut self, mapping: &mut Value, at: &FieldPath, within: Within) {
        // An embedded manifest may be completed by whatever creates it.
        if is_typed(mapping) && (mapping["spec"].is_object() || mapping["metadata"].is_object()) {
            return self.manifest(mapping, at, Extent::Patch);
        }
        if let Some(removed) = selectors::removed_field_in(self.changes, mapping) {
            self.obstacles
                .push(Obstacle::at(at.clone(), format!("this names {removed}, which the rules move or drop")));
        }
        let is_target = at.0.iter().rev().take(2).any(|segment| {
            matches!(segment, Segment::Field(key) if ["target", "select", "reject", "source"].contains(&key.as_str()))
        });
        if at.name() == Some("target") && selectors::is_outdated_for_some_kind(self.changes, mapping) {
            self.obstacles
                .push(Obstacle::at(at.clone(), "this target has a version that goes, and names no single kind"));
        }
        self.children(mapping, at, within);
        match selectors::of_reference(self.changes, mapping, is_target) {
            Some(conversion) if conversion.copy_condition.is_some() => {
                self.obstacles.push(Obstacle::at(at.field("kind"), MAY_BE_COPIED));
            }
            Some(conversion) => selectors::mend(conversion, mapping),
            None => {}
        }
    }

    fn children(&mut self, parent: &mut Value, at: &FieldPath, within: Within) {
        let takes_patches = within == Within::Manifest;
        let target = if parent["patch"].is_string() { parent["target"].clone() } else { Value::Null };
        for (index, item) in parent.as_array_mut().into_iter().flatten().enumerate() {
            let path = at.join(Segment::Index(index));
            if takes_patches && at.name() == Some("patchesStrategicMerge") && item.is_string() {
                self.inline_patch(item, &path, &target);
            } else {
                self.node(item, &path, within);
            }
        }
        for (key, child) in parent.as_object_mut().into_iter().flat_map(|fields| fields.iter_mut()) {
            match key.as_str() {
                "patch" if takes_patches && child.is_string() => self.inline_patch(child, &at.field(key), &target),
                "valuesObject" | "valuesInline" => self.node(child, &at.field(key), Within::ChartValues),
                _ if child.is_string() || child.is_object() || child.is_array() => {
                    self.node(child, &at.field(key), within)
                }
                _ => {}
            }
        }
    }

    fn inline_patch(&mut self, patch: &mut Value, at: &FieldPath, target: &Value) {
        let fixed = (self.fix_patch)(patch.as_str().unwrap_or_default(), target);
        let in_document = |left: Left| Obstacle { path: at.clone(), lines_below: left.line, reason: left.reason };
        self.obstacles.extend(fixed.left.into_iter().map(in_document));
        if let Some(text) = fixed.text {
            *patch = text.into();
        }
    }
}

fn is_typed(value: &Value) -> bool {
    value["apiVersion"].is_string() && value["kind"].is_string()
}

/// Each dropped field, with the one that a `set` has computed from it beside it. That one gets its place and its comments.
fn replaced_fields(rules: &[Verb], manifest: &Value, converted: &Value) -> Vec<(FieldPath, FieldPath)> {
    let dropped = rules.iter().filter(|rule| matches!(rule, Verb::Drop { .. })).filter_map(Verb::subject);
    let replacement = |place: FieldPath| {
        let sets = rules
            .iter()
            .filter(|it| matches!(it, Verb::Set { .. }) && place.name().is_some_and(|name| it.mentions(name)));
        let mut written = sets.filter_map(Verb::subject).flat_map(|path| path.expand(converted));
        let new = written.find(|new| new.parent() == place.parent() && new.get(manifest).is_none())?;
        place.get(converted).is_none().then_some((place, new))
    };
    dropped.flat_map(|path| path.expand(manifest)).filter_map(replacement).collect()
}

/// What the converted manifest has that its new version would not take, and that its old one did.
fn misfit(conversion: &ManifestConversion, manifest: &Value, converted: &Value) -> Option<Obstacle> {
    let old_name = object::group_version(manifest).1;
    let new = conversion.replacement_of(old_name).filter(|_| !conversion.new.legacy_preserve)?;
    let lost = |version: &Version, object: &Value| -> Vec<FieldPath> {
        let pruned = pruned_fields(&version.schema, object).into_iter();
        let is_directive = |path: &FieldPath| path.name().is_some_and(|key| key.starts_with('$') || key == "sops");
        pruned
            .filter(|it| LossPolicy::default().is_loss(it, object) && !is_directive(&it.path))
            .map(|it| it.path)
            .collect()
    };
    let old = conversion.old.version(old_name).filter(|_| !conversion.old.legacy_preserve);
    let lost_before = old.map(|old| lost(old, manifest)).unwrap_or_default();
    let has_webhook = conversion.new.conversion.is_webhook() || conversion.old.conversion.is_webhook();
    let webhook = if has_webhook { ", as the conversion webhook does" } else { "" };
    if let Some(path) = lost(new, converted).into_iter().find(|path| !lost_before.contains(path)) {
        let reason = format!("{} has no {path}; add a rule that moves or drops it{webhook}", new.name);
        return Some(Obstacle::at(path, reason));
    }
    let (path, wanted) = retyped(converted, &new.schema, old.map(|old| &*old.schema), Trail::Root)?;
    let reason = format!("{path} is of type {wanted} in {}; add a rule that converts it{webhook}", new.name);
    Some(Obstacle::at(path, reason))
}

/// The first value that is not of the type that `new` declares, unless it was not of the type in `old` either.
fn retyped(value: &Value, new: &Schema, old: Option<&Schema>, trail: Trail<'_>) -> Option<(FieldPath, &'static str)> {
    if !value.is_null() && !new.has_type_of(value) {
        return (!variables::is_variable(value) && old.is_none_or(|old| old.has_type_of(value)))
            .then(|| (trail.to_path(), new.type_name()));
    }
    let mut fields = value.as_object().into_iter().flatten();
    let in_field = fields.find_map(|(key, child)| {
        retyped(child, new.field(key)?, old.and_then(|old| old.field(key)), Trail::Field(&trail, key))
    });
    in_field.or_else(|| {
        let (new, old) = (new.items.as_deref()?, old.and_then(|old| old.items.as_deref()));
        value
            .as_array()?
            .iter()
            .enumerate()
            .find_map(|(index, item)| retyped(item, new, old, Trail::Index(&trail, index)))
    })
}
