use super::context::{Context, Evidence, Seen};
use super::probe::{Probe, Test};
use super::tally::{Affected, FindingKey, ObjectMatches};
use super::{Check, Finding, Severity};
use crate::crd::{FieldPath, Segment, Version, diff, object};
use crate::words::{listed, named};

pub const CHECK: Check = Check {
    id: "values-unseen",
    title: "Something that matters could not be seen",
    what: "The input hides part of what the cluster holds, so the plan assumes the worse case.",
    why: "`kubectl get` leaves out `managedFields`, and shows objects through the preferred version, which need not be the stored one. A CRD from Git has no `status.storedVersions`. A role may not allow every list.",
    example: "Objects are stored as `v1alpha1` and dumped through `v1`, which lacks `spec.legacy`. The dump cannot show whether any has it.",
    way_out: "Plan from the cluster or from `crdplan snapshot`. Either way, `apply` looks at the real objects again before each step that could lose data.",
};

const MANAGERS: &str = "managedFields";
const FOREIGN: &str = "foreign";

fn is_hidden_field(cause: &FindingKey) -> bool {
    ![MANAGERS, FOREIGN].contains(&cause.detail.as_str())
}

/// Fields that a stored version may hold, that the objects were not read through, and that the upgrade would lose.
/// The cause's version is the one that would prune them.
pub fn probes(context: &Context) -> Vec<Probe> {
    let (old, target) = (context.old(), context.target());
    let is_rewritten = crate::simulate::storage_is_migrated(old, target);
    let mut probes = Vec::new();
    if old.conversion.is_webhook() || old.legacy_preserve || !(context.changed || is_rewritten) {
        return probes;
    }
    for stored in old.possibly_stored().filter(|stored| !(context.sees_everything && stored.served)) {
        let moves_to = (is_rewritten && !target.conversion.is_webhook()).then(|| target.storage());
        let keepers: Vec<&Version> =
            target.version(&stored.name).filter(|v| v.served || !is_rewritten).into_iter().chain(moves_to).collect();
        for shown in old.served().filter(|shown| shown.name != stored.name) {
            for (gap, keeper) in diff::gaps(&stored.schema, &shown.schema)
                .iter()
                .flat_map(|gap| keepers.iter().map(move |keeper| (gap, keeper)))
            {
                let lost = match diff::first_undeclared(&keeper.schema, gap) {
                    Some(whole) => vec![whole],
                    None => diff::gaps(&stored.schema, &keeper.schema)
                        .into_iter()
                        .filter(|part| part.0.starts_with(&gap.0))
                        .collect(),
                };
                let (path, test) = match (gap.parent(), gap.0.last()) {
                    (Some(parent), Some(Segment::Field(name))) => (parent, Test::Lacks(name.clone())),
                    (parent, _) => (parent.unwrap_or_default(), Test::Present),
                };
                let detail = format!("stored as {}, but read through {}", stored.name, shown.name);
                probes.extend(lost.into_iter().map(|lost| Probe {
                    cause: FindingKey::new(&CHECK, &keeper.name, lost, &detail),
                    path: path.clone(),
                    test: test.clone(),
                    stored_as: Some(stored.name.clone()),
                    shown_through: Some(shown.name.clone()),
                }));
            }
        }
    }
    probes
}

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    let has_choice =
        seen.context.changed && (seen.context.old().versions.len() > 1 || seen.context.target().versions.len() > 1);
    if has_choice && !seen.context.sees_everything && object::meta_list(&seen.stored.object, MANAGERS).is_empty() {
        hits.add(FindingKey::new(&CHECK, "", FieldPath::root(), MANAGERS), None);
    }
    let target = &seen.context.target().request_version().schema;
    let at_risk = |path: &&FieldPath| !seen.context.sees_everything && diff::first_undeclared(target, path).is_some();
    for path in seen.stored.foreign.iter().filter(at_risk) {
        hits.add(FindingKey::new(&CHECK, "", seen.context.entry().schema.generalise(path), FOREIGN), None);
    }
}

pub fn hides_managers(evidence: &Evidence<'_>) -> bool {
    evidence.tally.of(&CHECK).any(|(cause, _)| cause.detail == MANAGERS)
}

/// The versions and paths that must be kept in case they are in use.
pub fn to_keep<'a>(evidence: &Evidence<'a>) -> impl Iterator<Item = (&'a str, &'a FieldPath)> {
    evidence
        .tally
        .of(&CHECK)
        .filter(|(cause, _)| is_hidden_field(cause))
        .map(|(cause, _)| (cause.version.as_str(), &cause.path))
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let (context, mut findings) = (evidence.context, Vec::new());
    if let Some((cause, affected)) =
        evidence.tally.of(&CHECK).filter(|(cause, _)| is_hidden_field(cause)).max_by_key(|(_, affected)| affected.count)
    {
        let paths: std::collections::BTreeSet<_> = to_keep(evidence).map(|(_, path)| path).collect();
        let finding = context.finding(&CHECK, Severity::Warning).in_version(&cause.version).affecting(affected);
        findings.push(if paths.len() == 1 { finding.at(&cause.path) } else { finding }.saying(
            format!("Values at {} may be stored and would be lost, but the input cannot show them.", listed(paths.into_iter().map(named))),
            format!("The objects may be {}, which lacks those fields.", cause.detail),
            "The plan keeps them as if they were in use. Planning from the cluster, while that version is served, tells whether they are.",
        ));
    }
    if let Some((_, affected)) = evidence.tally.of(&CHECK).find(|(cause, _)| cause.detail == MANAGERS) {
        findings.push(context.finding(&CHECK, Severity::Note).affecting(affected).saying(
            "It is unknown which versions these objects' managedFields name.",
            "The input has no managedFields: kubectl leaves them out without --show-managed-fields.",
            "The plan repairs them wherever they could name a version that goes.",
        ));
    }
    for (cause, affected) in evidence.tally.of(&CHECK).filter(|(cause, _)| cause.detail == FOREIGN) {
        findings.push(context.finding_for(&CHECK, Severity::Error, cause, affected).needing_decision(true).saying(
            format!("Values at {} would be lost, and were not planned for.", cause.path),
            "Stored objects have them, though the CRD given as installed would prune them. So it is not the installed one.",
            "Give --from the CRD as `kubectl get crd -o yaml` prints it.",
        ));
    }
    if context.old().stored_versions.is_none() && context.old().versions.len() > 1 {
        findings.push(context.finding(&CHECK, Severity::Note).saying(
            "It is unknown which versions etcd holds.",
            "The installed CRD has no status.storedVersions, as a manifest from Git has none.",
            format!(
                "The plan assumes that any of {} may be stored.",
                listed(context.old().versions.iter().map(|version| &version.name))
            ),
        ));
    }
    findings
}

/// Dependents that could not be looked at, by resource.
pub fn report_unlisted(resources: &[String]) -> Option<Finding> {
    (!resources.is_empty()).then(|| {
        Finding::new(&CHECK, Severity::Warning, "").saying(
            "Objects of other kinds may have ownerReferences to a version that goes.",
            format!("These could not be listed: {}.", listed(resources)),
            "The plan repairs them all the same, so whoever applies it needs to list and patch them.",
        )
    })
}

/// Objects exist, so their CRD is installed, whatever the input says.
pub fn report_without_crd(crd: &str, objects: &Affected) -> Finding {
    Finding::new(&CHECK, Severity::Error, crd).affecting(objects).needing_decision(true).saying(
        "These objects were not simulated, and the plan takes their CRD for a new one.",
        "The input has them, but not the CRD that is installed for them.",
        "Add that CRD to --from.",
    )
}
