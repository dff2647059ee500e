use super::{Check, Context, Evidence, Finding, FindingKey, Harm, Hook, PreparedObserver, Severity};
use crate::crd::object::managed_fields::{self, Ownership};
use crate::crd::{FieldPath, object};
use crate::installer::field_manager;
use crate::rules::Verb;

pub const CHECK: Check = Check {
    id: "manifest-pruned",
    harm: None,
    title: "The CRD does not keep a field of a manifest",
    what: "The manifest sets a field that the schema does not declare. With `--to`, it is an error where the new CRD is the first to prune it. Where the installed CRD prunes it already, it is a note. `plan` reports it where a rule moves or drops a field that an installer has applied.",
    why: "A server-side apply, or a client that asks for strict field validation, is refused. Any other write succeeds without the field.",
    example: "`spec.reDelivery` is renamed to `spec.redelivery`. The plan moves the stored values, and the manifests in Git still have the old name.",
    way_out: "Rename or remove the field in Git, in the same change as the upgrade.",
};

pub const HOOKS: &[Hook] = &[Hook::PrepareObservers(observers), Hook::ReportUpgraded(report)];

/// One for each field that a rule takes out of the objects, and that the new schema lacks.
fn observers(context: &Context) -> Vec<PreparedObserver> {
    let new_schema = &context.target().request_version().schema;
    let removed = context.rules.of(&context.installed().name).filter_map(Verb::may_remove);
    let observer = |path: FieldPath| -> PreparedObserver {
        Box::new(move |seen, matches| {
            let (stored, schema) = (&seen.stored.object, &seen.context.handoff_version().schema);
            let entries = managed_fields::entries(stored);
            let appliers =
                || entries.iter().filter(|it| it["manager"].as_str().is_some_and(field_manager::applies_manifests));
            let is_applied = |concrete: &FieldPath| {
                appliers().any(|entry| managed_fields::ownership(entry, stored, schema, concrete) != Ownership::None)
                    || (entries.is_empty() && object::annotation(stored, object::LAST_APPLIED).is_some())
            };
            if path.expand(stored).iter().any(is_applied) {
                matches.add(FindingKey::new(&CHECK, "", path.clone()), None);
            }
        })
    };
    removed.filter(|path| new_schema.at(path).is_none()).cloned().map(observer).collect()
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each(&CHECK, Severity::Error, |finding, key| {
        finding.harming(Harm::ManifestsFail).left_to_user().saying(
            format!("After the run, an apply of these objects' manifests would be refused or would lose {}.", key.path),
            "An installer has applied the field, and a rule takes it out of the stored objects only.",
            "Change the manifests as the rule changes the objects, together with the upgrade.",
        )
    })
}

/// For `drift`.
pub fn describe(finding: Finding, is_new: bool, rename: Option<&str>) -> Finding {
    let path = finding.path.as_ref().map(ToString::to_string).unwrap_or_default();
    let guess = rename.map(|to| format!(" It may have become {to}.")).unwrap_or_default();
    if is_new {
        Finding { severity: Severity::Error, ..finding }.saying(
            format!("After the upgrade, an apply of these manifests would be refused or would lose {path}."),
            format!("The new CRD does not declare it in this version, or not in its storage version.{guess}"),
            "Rename or remove the field in Git, in the same change as the upgrade.",
        )
    } else {
        finding.saying(
            format!("{path} never reaches the objects, and a strict apply is refused."),
            "The installed CRD does not declare it in this version, or not in its storage version.",
            "Correct or remove the field in Git.",
        )
    }
}
