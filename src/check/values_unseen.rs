use std::collections::BTreeSet;

use super::{
    Check, Context, Evidence, Finding, FindingKey, Harm, Hook, InputEvidence, Need, ObjectMatches, Probe, Seen,
    Severity, StepKind, Test,
};
use crate::crd::wording::named;
use crate::crd::{FieldPath, Segment, Unsimulated, Version, diff, object};
use crate::simulate::storage_is_migrated;
use crate::words::{counted, listed};

pub const CHECK: Check = Check {
    id: "values-unseen",
    harm: Some(Harm::Unknown),
    title: "Something that matters could not be seen",
    what: "The input hides part of what the cluster holds, so the plan assumes the worse case.",
    why: "`kubectl get` leaves out `managedFields`, and shows objects through the preferred version, which need not be the stored one. A CRD from Git has no `status.storedVersions`. A role may not allow every list.",
    example: "Objects are stored as `v1alpha1` and dumped through `v1`, which lacks `spec.legacy`. The dump cannot show whether any has it.",
    way_out: "Plan from the cluster or from `crdplan snapshot`. Either way, `apply` looks at the real objects again before each step that could lose data.",
};

pub const HOOKS: &[Hook] = &[
    Hook::Probes(probes),
    Hook::ObserveObject(observe),
    Hook::ReportUpgraded(report),
    Hook::ReportInput(report_input),
];

/// The version that objects were read through lacks a field of a version that they may be stored in.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ReadThroughNarrowerVersion {
    stored_as: String,
    read_through: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unseen {
    ManagedFields,
    /// In an audit, most of whose checks read `managedFields`.
    Writers,
    StoredVersions,
    /// An object has a field that the CRD given as installed would prune, so the real one is another.
    InstalledSchema,
}

/// Tests for fields that a stored version may hold, that the objects were not read through, and that the upgrade would
/// prune. Each key's version is the one that would prune the field.
fn probes(context: &Context) -> Vec<Probe> {
    let installed = context.installed();
    let target = context.target();
    let is_migrated = storage_is_migrated(installed, target);
    let reads_show_all_fields = installed.conversion.is_webhook() || installed.legacy_preserve;
    let mut probes = Vec::new();
    if reads_show_all_fields || !(context.changed || is_migrated) {
        return probes;
    }
    // From a cluster, objects are read through each stored version that is served.
    for stored in installed.possibly_stored().filter(|stored| !(context.sees_everything() && stored.served)) {
        let mut later_versions = Vec::new();
        later_versions.extend(target.version(&stored.name).filter(|same| same.served || !is_migrated));
        if is_migrated && !target.conversion.is_webhook() {
            later_versions.push(target.storage());
        }
        for read_through in installed.served().filter(|version| version.name != stored.name) {
            for later in &later_versions {
                probes.extend(probes_for_gaps(stored, read_through, later));
            }
        }
    }
    probes
}

fn probes_for_gaps(stored: &Version, read_through: &Version, later: &Version) -> Vec<Probe> {
    let mut probes = Vec::new();
    let pruned_later = diff::gaps(&stored.schema, &later.schema);
    for unseen in diff::gaps(&stored.schema, &read_through.schema) {
        let at_risk = match diff::first_undeclared(&later.schema, &unseen) {
            Some(whole) => vec![whole],
            None => pruned_later.iter().filter(|part| part.0.starts_with(&unseen.0)).cloned().collect(),
        };
        let test = match unseen.0.last() {
            Some(Segment::Field(name)) => Test::Lacks(name.clone()),
            _ => Test::Present,
        };
        for path in at_risk {
            let reason =
                ReadThroughNarrowerVersion { stored_as: stored.name.clone(), read_through: read_through.name.clone() };
            probes.push(Probe {
                key: FindingKey::new(&CHECK, &later.name, path.clone()).because(reason),
                need: Some(Need::PreserveUnseen { version: later.name.clone(), path }),
                path: unseen.parent().unwrap_or_default(),
                test: test.clone(),
                stored_as: Some(stored.name.clone()),
                read_through: Some(read_through.name.clone()),
            });
        }
    }
    probes
}

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let context = seen.context;
    if context.sees_everything() {
        return;
    }
    let has_several_versions = context.installed().versions.len() > 1 || context.target().versions.len() > 1;
    let lacks_managed_fields = || object::meta_list(&seen.stored.object, "managedFields").is_empty();
    if context.changed && has_several_versions && lacks_managed_fields() {
        matches.add(FindingKey::for_crd(&CHECK).because(Unseen::ManagedFields), None);
        matches.need(Need::AssumeAnyManagerVersion);
    } else if context.is_audit() && lacks_managed_fields() {
        matches.add(FindingKey::for_crd(&CHECK).because(Unseen::Writers), None);
    }
    for path in &seen.stored.undeclared_fields {
        if diff::first_undeclared(&context.target().request_version().schema, path).is_some() {
            let path = context.handoff_version().schema.generalise(path);
            matches.add(FindingKey::new(&CHECK, "", path).because(Unseen::InstalledSchema), None);
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::from_iter(report_unseen_fields(evidence));
    if let Some(affected) = evidence.counts.get(&FindingKey::for_crd(&CHECK).because(Unseen::ManagedFields)) {
        let finding =
            context.finding(&CHECK, Severity::Note).because(Unseen::ManagedFields).affecting(affected).saying(
                "It is unknown which versions these objects' managedFields name.",
                "The input has no managedFields: kubectl leaves them out without --show-managed-fields.",
                "Nothing: each version that they could name can still describe the objects.",
            );
        findings.push(finding.remedied_by(
            evidence.step(&[StepKind::RewriteObjects]),
            "The plan repairs them wherever they could name a version that is removed.",
        ));
    }
    if let Some(affected) = evidence.counts.get(&FindingKey::for_crd(&CHECK).because(Unseen::Writers)) {
        findings.push(context.finding(&CHECK, Severity::Warning).because(Unseen::Writers).affecting(affected).saying(
            "It is unknown whether etcd hides values of these objects, and which versions their clients write.",
            "The input has no managedFields.",
            "Audit the cluster itself, or a dump that was made with --show-managed-fields.",
        ));
    }
    for (key, unseen, affected) in evidence.counts.with_reason::<Unseen>(&CHECK) {
        if *unseen == Unseen::InstalledSchema {
            findings.push(wrong_installed_crd(context.finding_for(&CHECK, Severity::Error, key, affected)).saying(
                format!("Values at {} would be lost, and were not planned for.", key.path),
                "Stored objects have them, though the CRD given as installed would prune them. So it is not the installed one.",
                "Give --from the CRD as `kubectl get crd -o yaml` prints it.",
            ));
        }
    }
    let installed = context.installed();
    if installed.stored_versions.is_none() && installed.versions.len() > 1 {
        let versions = listed(installed.versions.iter().map(|version| &version.name));
        findings.push(
            context.finding(&CHECK, context.severity_of_existing_problem()).because(Unseen::StoredVersions).saying(
                "It is unknown which versions etcd holds.",
                "The installed CRD has no status.storedVersions, as a manifest from Git has none.",
                if context.is_audit() {
                    "Audit the cluster itself, or give --from the CRDs as `kubectl get crd -o yaml` prints them."
                        .to_owned()
                } else {
                    format!("The plan assumes that any of {versions} may be stored.")
                },
            ),
        );
    }
    findings
}

/// A plan that starts from the wrong CRDs says nothing about the cluster, so no rule can accept that.
fn wrong_installed_crd(finding: Finding) -> Finding {
    finding.harming(Harm::Unchecked).not_acceptable()
}

/// One finding for all the fields, about the largest group of objects.
fn report_unseen_fields(evidence: &Evidence<'_>) -> Option<Finding> {
    let unseen = || evidence.counts.with_reason::<ReadThroughNarrowerVersion>(&CHECK);
    let (key, reason, affected) = unseen().max_by_key(|(_, _, affected)| affected.count)?;
    let paths: BTreeSet<&FieldPath> = unseen().map(|(key, ..)| &key.path).collect();
    let mut finding = evidence.context.finding_for(&CHECK, Severity::Warning, key, affected);
    if paths.len() > 1 {
        finding.path = None;
    }
    let advice = "Planning from the cluster, while that version is served, tells whether they are in use.";
    let is_any_preserved = paths.iter().any(|path| evidence.rule_that_removes(path).is_none());
    let finding = finding.saying(
        format!(
            "Values at {} may be stored and would be lost, but the input cannot show them.",
            listed(paths.into_iter().map(named))
        ),
        format!(
            "The objects may be stored as {}, but read through {}, which lacks those fields.",
            reason.stored_as, reason.read_through
        ),
        advice,
    );
    if is_any_preserved {
        let step = evidence.step(&[StepKind::Bridge, StepKind::Install]);
        Some(finding.remedied_by(step, format!("The plan keeps them as if they were in use. {advice}")))
    } else {
        Some(finding.remedied_by(evidence.step(&[StepKind::ApplyRules]), "The rules move or drop them."))
    }
}

fn report_unsimulated(unsimulated: &Unsimulated) -> Option<Finding> {
    Some(match unsimulated {
        // Those are `kind-unreadable` and `objects-deleted`.
        Unsimulated::Unreadable { .. } | Unsimulated::SavedWithoutCrd { .. } => return None,
        Unsimulated::Undecodable { crd, objects } => {
            Finding { count: *objects, ..Finding::new(&CHECK, Severity::Error, crd) }.harming(Harm::Unchecked).saying(
                "These objects were not simulated, so the plan may lack what keeps their values.",
                "The etcd snapshot holds them encrypted at rest, or in another encoding than JSON.",
                "Plan from the cluster, from a Velero backup or from a dump.",
            )
        }
        Unsimulated::Unlistable { crd, cause } => Finding::new(&CHECK, Severity::Warning, crd).saying(
            "Its objects could not be listed, so they were not checked and the plan leaves them alone.",
            format!("The list failed: {cause}"),
            "Use a role that may list them, or mend what makes the list fail.",
        ),
        Unsimulated::OutsideSnapshot { crds } => Finding::new(&CHECK, Severity::Warning, "").saying(
            format!("The input lacks {} of the cluster.", counted(crds.len() as u64, "CRD")),
            format!("The snapshot was taken for one upgrade, and leaves out {}.", listed(crds)),
            "Read from the cluster, from an etcd snapshot or from a Velero backup.",
        ),
        Unsimulated::MayBeInstalled { crd, has_relative } => Finding::new(&CHECK, Severity::Warning, crd).harming(if *has_relative { Harm::Unknown } else { Harm::Unchecked }).saying(
            "The plan takes this CRD for a new one, and it may be installed and have objects.",
            "The snapshot is of crdplan 0.1, and does not say which of the cluster's CRDs it leaves out.",
            "Take the snapshot again, or accept this if the CRD is not installed.",
        ),
        Unsimulated::DependentsOutsideSnapshot { kinds } => Finding::new(&CHECK, Severity::Warning, "").saying(
            "Objects of other kinds may name a version that is no longer served.",
            format!("The snapshot was taken for another upgrade, and did not search for dependents of {}.", listed(kinds)),
            "Take the snapshot again, with this --to.",
        ),
        // A recovery is worth running with whatever the backup has.
        Unsimulated::BackupFailed { cause, is_installed_side } => Finding::new(&CHECK, Severity::Warning, "")
            .harming(if *is_installed_side { Harm::Unchecked } else { Harm::Unknown })
            .not_acceptable()
            .saying(
                "The Velero backup may lack objects, and nothing is known about those.",
                format!("It did not succeed: {cause}."),
                "Use a backup that completed. If `velero backup logs` shows that no custom resource failed, give a copy of the archive alone.",
            ),
        Unsimulated::UnknownKind { group, kind, objects } => {
            let finding = Finding::new(&CHECK, Severity::Warning, "").harming(Harm::Unchecked).not_acceptable();
            Finding { count: *objects, ..finding }.saying(
                format!("Objects of the kind {kind} were not simulated."),
                format!("They are in the API group {group}, and no CRD in the input defines that kind."),
                "Correct their kind, add their CRD to --from, or leave them out of the dump.",
            )
        }
    })
}

fn report_input(input: &InputEvidence<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    // Objects exist, so their CRD is installed, whatever the input says.
    for (crd, objects) in input.without_crd {
        findings.push(wrong_installed_crd(Finding::new(&CHECK, Severity::Error, crd).affecting(objects)).saying(
            "These objects were not simulated, and the plan takes their CRD for a new one.",
            "The input has them, but not the CRD that is installed for them.",
            "Add that CRD to --from.",
        ));
    }
    findings.extend(input.unsimulated.iter().filter_map(report_unsimulated));
    if !input.unlisted.is_empty() {
        findings.push(Finding::new(&CHECK, Severity::Warning, "").saying(
            "Objects of other kinds may depend on these CRDs, as through ownerReferences to a version that goes.",
            format!("These could not be read: {}.", listed(input.unlisted)),
            "Use a role that may read them. Whoever repairs references also needs to patch them.",
        ));
    }
    findings
}
