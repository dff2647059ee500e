//! What an upgrade makes of the manifests of one kind: another `apiVersion`, and the rules.

use super::apply::Applied;
use super::copy::is_copied;
use super::{Extent, Problem, RuleError, Rules, Transform, Verb};
use crate::crd::{Crd, FieldPath, Schema, Version, diff, object};
use crate::json::Value;
use crate::loss::has_no_scalar;
use crate::simulate::cel::Expression;
use crate::simulate::prune::{PrunedField, pruned_fields};

const OBJECTS_STRANDED: &str = "objects-stranded";

pub struct ManifestConversion {
    /// The CRD before the upgrade. It is the same as `new` if that is not known.
    pub old: Crd,
    /// The CRD that has the objects afterwards: with a `copy` rule, another one.
    pub new: Crd,
    pub rules: Vec<Verb>,
    /// Where copies of cluster-scoped objects go.
    pub namespace: Option<String>,
    pub copy_condition: Option<CopyCondition>,
}

pub struct CopyCondition {
    pub when: Expression,
    /// Whether the user has accepted that the other objects stay in the old CRD.
    pub may_leave_objects: bool,
}

impl ManifestConversion {
    /// `find` gives a CRD of the new release by name. None if the release has no CRD for these objects.
    pub fn of<'a>(old: &Crd, rules: &Rules, find: impl Fn(&str) -> Option<&'a Crd>) -> Option<Self> {
        let copy = rules.copy_of(&old.name);
        let is_only_edited = !rules.edits(&old.name).is_empty();
        let new =
            find(copy.map_or(&old.name, |(to, _)| to)).cloned().or_else(|| is_only_edited.then(|| old.clone()))?;
        let may_leave_objects = rules.accepts_anywhere(&old.name, OBJECTS_STRANDED);
        let copy_condition =
            rules.copy_condition(&old.name).map(|when| CopyCondition { when: when.clone(), may_leave_objects });
        let own = Rules(rules.0.iter().filter(|rule| rule.crd == old.name).cloned().collect());
        let pruning = Vec::from_iter((!new.legacy_preserve).then_some(&*new.request_version().schema));
        let rules = own.with_accepted_drops(&old.name, &old.request_version().schema, &pruning).edits(&old.name);
        let namespace = copy.and_then(|(_, to)| to).map(str::to_owned);
        Some(Self { old: old.clone(), new, rules, namespace, copy_condition })
    }

    pub fn changes_crd(&self) -> bool {
        self.old.name != self.new.name
    }

    /// The version that manifests and references of this version have to name instead. None if it can stay.
    ///
    /// It depends on no object, so that a patch's target and the manifests that it selects change together.
    pub fn replacement_of(&self, version: &str) -> Option<&Version> {
        let preferred = self.new.request_version();
        let Some(own) = self.new.version(version).filter(|own| own.served && !self.changes_crd()) else {
            return Some(preferred).filter(|preferred| preferred.served);
        };
        let declares = |version: &Version, path: &FieldPath| diff::first_undeclared(&version.schema, path).is_none();
        let mut written = self.rules.iter().filter_map(Verb::writes);
        let is_outdated = (own.is_deprecated() && !preferred.is_deprecated())
            || written.any(|path| declares(preferred, path) && !declares(own, path));
        (is_outdated && !self.new.conversion.is_webhook()).then_some(preferred)
    }

    /// The schema that manifests of this version were written for.
    pub fn old_schema(&self, version: &str) -> &Schema {
        &self.old.version(version).unwrap_or(self.old.request_version()).schema
    }

    /// The rules for a manifest of this version. Under a conversion webhook, each version has fields of its own.
    pub fn rules_for(&self, version: &str) -> Vec<Verb> {
        let has_webhook = self.old.conversion.is_webhook() || self.new.conversion.is_webhook();
        let after = self.replacement_of(version).or(self.new.version(version));
        let schemas: Vec<_> = self.old.version(version).into_iter().chain(after).map(|it| &it.schema).collect();
        let concerns_it = |rule: &&Verb| {
            let mut paths = rule.subject().into_iter().chain(rule.writes());
            let is_unknown = self.old.version(version).is_none();
            is_unknown || paths.any(|path| schemas.iter().any(|schema| diff::first_undeclared(schema, path).is_none()))
        };
        self.rules.iter().filter(|rule| !has_webhook || concerns_it(rule)).cloned().collect()
    }

    /// Applies the rules to a manifest of this version. It gets no status that it did not have.
    pub fn apply_rules(&self, manifest: &mut Value, version: &str, extent: Extent) -> Result<Applied, RuleError> {
        let mut rules = self.rules_for(version);
        let sets_status = |rule: &Verb| matches!(rule, Verb::Set { path, .. } if path.begins_with("status"));
        rules.retain(|rule| manifest.get("status").is_some() || !sets_status(rule));
        Transform { rules: &rules, schema: self.old_schema(version) }.apply_to(manifest, extent)
    }

    /// Applies the rules, and then gives the manifest its new `apiVersion`, and the kind and scope of its new CRD.
    pub fn convert(&self, manifest: &mut Value, extent: Extent) -> Result<Applied, RuleError> {
        if !self.takes(manifest, extent).map_err(|problem| RuleError { rule: 0, path: FieldPath::root(), problem })? {
            return Ok(Applied::default());
        }
        let version = object::group_version(manifest).1.to_owned();
        let applied = self.apply_rules(manifest, &version, extent)?;
        if let Some(replacement) = self.replacement_of(&version) {
            manifest["apiVersion"] = self.new.api_version(&replacement.name).into();
            manifest["kind"] = self.new.kind.as_str().into();
        }
        self.remove_emptied_parents(manifest);
        match (self.old.is_namespaced(), self.new.is_namespaced(), &self.namespace) {
            (true, false, _) => drop(FieldPath::of(&["metadata", "namespace"]).remove(manifest)),
            (false, true, Some(namespace)) => manifest["metadata"]["namespace"] = namespace.as_str().into(),
            _ => {}
        }
        Ok(applied)
    }

    /// False for a manifest that stays in the old CRD, as the user has accepted.
    fn takes(&self, manifest: &Value, extent: Extent) -> Result<bool, Problem> {
        let Some(condition) = &self.copy_condition else { return Ok(true) };
        // A patch has to follow its object, whatever its own fields say.
        if extent == Extent::Patch {
            return Err(Problem::NeedsWholeObject);
        }
        match is_copied(Some(&condition.when), manifest)? {
            false if !condition.may_leave_objects => Err(Problem::NotCopied),
            is_copied => Ok(is_copied),
        }
    }

    /// The server prunes a field that the rules have emptied and the new schema lacks, and a strict apply refuses it.
    fn remove_emptied_parents(&self, manifest: &mut Value) {
        let removed: Vec<_> = self.rules.iter().filter_map(Verb::may_remove).collect();
        let version = self.new.version(object::group_version(manifest).1);
        let Some(version) = version.filter(|_| !removed.is_empty() && !self.new.legacy_preserve) else { return };
        for PrunedField { path, .. } in pruned_fields(&version.schema, manifest) {
            if removed.iter().any(|inner| path.contains(inner)) && path.get(manifest).is_some_and(has_no_scalar) {
                path.remove(manifest);
            }
        }
    }
}
