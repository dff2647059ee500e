use super::context::{Context, Evidence, Seen};
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity, suggest};
use crate::crd::{Additional, Crd, FieldPath, Schema, Subtrees, Version};
use crate::json::Value;
use crate::simulate::prune::{self, PrunedField};
use crate::words::named;

pub const CHECK: Check = Check {
    id: "field-pruned",
    title: "Stored values would be lost",
    what: "The new schema does not admit a field that objects hold. The value vanishes from reads at once, and from etcd at the object's next write of any kind.",
    why: "The API server accepts a CRD without looking at its objects, and prunes each object by today's schema of the version that it is stored in, read through and written to.",
    example: "`spec.reDelivery` is renamed to `spec.redelivery`. After the upgrade, a label change erases the old value for good.",
    way_out: "The plan keeps the values with a preserve-unknown-fields marker, or declares the field again where a marker would do harm. A `move` rule carries them to a new field, and a `drop` rule lets them go.",
};

/// Whether a cut takes a value. A null is one only where the old schema said so.
pub fn is_loss(pruned: &PrunedField, content: &Value, old: &Schema) -> bool {
    match pruned.cause {
        prune::PruneCause::Null => old.at(&pruned.path).is_some_and(|node| node.nullable),
        _ => pruned.path.get(content).is_some_and(|value| !value.is_null()),
    }
}

impl Context {
    /// As [`is_loss`], for a cut by this version of `crd`, unless an open `field-type-changed` answers for it.
    pub fn loses(&self, pruned: &PrunedField, content: &Value, crd: &Crd, version: &Version) -> bool {
        let old = &self.entry().schema;
        let validated = &if crd.conversion.is_webhook() { version } else { crd.request_version() }.schema;
        let is_retyped = |path: FieldPath| {
            validated.at(&path).zip(path.get(content)).is_some_and(|(node, value)| {
                !node.has_type_of(value) && old.at(&path).is_none_or(|was| was.type_name() != node.type_name())
            })
        };
        let mut ancestors = (1..pruned.path.0.len()).map(|depth| FieldPath(pruned.path.0[..depth].to_vec()));
        is_loss(pruned, content, old) && (self.accepts_wrong_types || !ancestors.any(is_retyped))
    }
}

/// The highest node that the schema cuts or empties.
pub fn reported_path(pruned: &PrunedField, schema: &Schema) -> FieldPath {
    let declares_nothing =
        |node: &Schema| node.properties.is_empty() && node.additional == Additional::Absent && !node.embedded_resource;
    let emptied = |parent: &FieldPath| {
        pruned.cause == prune::PruneCause::Undeclared
            && !parent.is_root()
            && schema.at(parent).is_none_or(declares_nothing)
    };
    let mut path = pruned.path.parent().filter(emptied).unwrap_or_else(|| pruned.path.clone());
    if path != pruned.path && matches!(path.0.last(), Some(crate::crd::Segment::Index(_))) {
        path.0.pop();
    }
    schema.generalise(&path)
}

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    let (context, object) = (seen.context, &seen.stored.object);
    let mut reported = Subtrees::default();
    // The version that holds the object cuts first, and one cause gives one finding.
    let mut on_path: Vec<_> = seen.pruned_fields.iter().filter(|by| by.on_storage_path).collect();
    on_path.sort_by_key(|by| !seen.stored.versions.contains(&by.version.name));
    for by in on_path {
        for pruned in
            by.pruned_fields.iter().filter(|pruned| context.loses(pruned, object, context.target(), by.version))
        {
            if !reported.contain(&pruned.path) {
                reported.add(&pruned.path);
                let path = reported_path(pruned, &by.version.schema);
                hits.add_found(FindingKey::new(&CHECK, &by.version.name, path.clone(), ""), || {
                    path.find(object, |_| true)
                });
            }
        }
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each(&CHECK, Severity::Error, |finding, cause| describe(finding, cause, evidence.context))
}

pub fn describe(mut finding: Finding, cause: &FindingKey, context: &Context) -> Finding {
    let (old, target) = (context.old(), context.target());
    let (path, version) = (named(&cause.path), &cause.version);
    let only_if_stored_there = *version != target.request_version().name
        && *version != target.storage().name
        && old.possibly_stored().count() > 1;
    let consequence = if only_if_stored_there {
        format!(
            "Values at {path} may be lost: in objects still stored as {version} they are hidden at once, and erased by the next write."
        )
    } else if old.possibly_stored().any(|stored| stored.name == *version)
        || target.version(&context.entry().name).is_none()
    {
        format!("Values at {path} would be hidden at once, and lost at each object's next write.")
    } else {
        format!(
            "Values at {path} would not show in {version}, and would be lost at each object's next write, which stores it as {version}."
        )
    };
    let new = &target.version(version).unwrap_or(target.storage()).schema;
    let evidence = match new.at(&cause.path) {
        _ if old.legacy_preserve => {
            format!("Only spec.preserveUnknownFields keeps them today; {version} does not declare them.")
        }
        None => format!("{version} does not declare this field."),
        Some(node) if !node.nullable && context.entry().schema.at(&cause.path).is_some_and(|old| old.nullable) => {
            format!("{version} no longer allows the null that is stored here.")
        }
        Some(_) => format!("{version} declares nothing that is stored below it."),
    };
    let rename = suggest::rename_of(&context.entry().schema, new, &cause.path);
    let guess = rename.as_ref().map(|to| format!(" It may have become {to}.")).unwrap_or_default();
    finding.suggestions.extend(rename.map(|to| suggest::move_rule(&old.name, &cause.path, &to)));
    finding.suggestions.push(suggest::drop_rule(&old.name, &cause.path));
    finding.saying(
        consequence,
        evidence + &guess,
        "No schema can keep these values. Move them, or name them in a drop rule.",
    )
}
