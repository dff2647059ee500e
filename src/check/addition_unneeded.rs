use super::{Check, Context, Evidence, Finding, FindingKey, Hook, Probe, Severity, Test};
use crate::additions::{Addition, AdditionKind, AdditionsRecord};
use crate::json::Value;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "addition-unneeded",
    harm: None,
    title: "No object needs an addition of an earlier plan any more",
    what: "The CRD still has a marker, a declaration or `nullable` that kept values, and no object holds those values now. A marker lets misspelt fields be stored, and its installer has to keep patching it in.",
    why: "Additions outlive the run on purpose. Objects lose the old fields over time, as their manifests change.",
    example: "`spec.reDelivery` was kept by a marker, and every manifest has since been changed to `spec.redelivery`.",
    way_out: "Run `crdplan plan` with the installed release's own CRDs. Its plan takes the addition out. Then remove it from the installer's patches.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

/// The additions that the CRD has, and whose values an object would show if it held them.
fn checkable_additions(context: &Context) -> Vec<Addition> {
    let installed = context.installed();
    let Some(record) = AdditionsRecord::of(installed) else { return Vec::new() };
    if !context.is_audit() || !context.sees_everything() {
        return Vec::new();
    }
    let is_checkable = |kept: &Addition| {
        let lists_its_fields = kept.kind != AdditionKind::Marker || !kept.fields.is_empty();
        let was_added_unseen = record.unseen.iter().any(|(_, path)| kept.path.contains(path));
        lists_its_fields && !was_added_unseen && !kept.is_missing_from(installed)
    };
    record.kept.iter().filter(|kept| is_checkable(kept)).cloned().collect()
}

/// Counts the objects that use the addition.
fn key(kept: &Addition) -> FindingKey {
    FindingKey::new(&CHECK, "", kept.path.clone()).because(kept.kind)
}

fn probes(context: &Context) -> Vec<Probe> {
    let mut probes = Vec::new();
    for kept in checkable_additions(context) {
        match kept.kind {
            AdditionKind::Marker => {
                let probe =
                    |field: &String| Probe { path: kept.path.field(field), ..Probe::new(key(&kept), Test::Present) };
                probes.extend(kept.fields.iter().map(probe));
            }
            AdditionKind::Declaration => probes.push(Probe::new(key(&kept), Test::Present)),
            AdditionKind::Nullable => probes.push(Probe::new(key(&kept), Test::Equals(Value::Null))),
        }
    }
    probes
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let mut unneeded = checkable_additions(evidence.context);
    unneeded.retain(|kept| evidence.counts.get(&key(kept)).is_none());
    // A CRD whose objects could not be listed shows none either.
    if unneeded.is_empty() || evidence.objects.count == 0 {
        return Vec::new();
    }
    vec![evidence.context.finding(&CHECK, Severity::Warning).saying(
        "The CRD is laxer than its release, for values that no object holds any more.",
        format!("No object needs {}.", listed(&unneeded)),
        "Plan again with the installed release's own CRDs, which takes it out. Then remove it from the installer's patches.",
    )]
}
