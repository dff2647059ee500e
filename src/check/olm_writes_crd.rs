use super::helm_hook_writes_crds::is_unfinished_at_gate;
use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind};
use crate::crd::diff::Difference;
use crate::crd::wording::named;
use crate::installer::Installer;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "olm-writes-crd",
    harm: Some(Harm::Lost),
    title: "OLM replaces the CRD when it upgrades the operator",
    what: "A bridge CRD and the plan's additions are overwritten, and the values that they keep are pruned.",
    why: "An approved InstallPlan replaces each CRD whole with the bundle's, and nothing switches that off. OLM then writes `spec.conversion` from the ClusterServiceVersion.",
    example: "The plan keeps a removed field with a marker. OLM's upgrade takes the marker away.",
    way_out: "Approve the InstallPlan only when the run asks for that, or is over. Give each field that the bundle drops a `move` or `drop` rule, so that the plan needs no addition. If the migration needs the new operator's conversion webhook, upgrade first to a bundle that serves both versions.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    ConversionDeclared,
    Additions,
    Gate,
    OwnCheck,
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let bundle = evidence.release.packaging.olm.as_ref();
    let installer = evidence.release.packaging.installer_of(context.installed());
    if !installer.replaces_crds() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    if bundle.is_some_and(|bundle| bundle.converted_crds.contains(&context.installed().name)) {
        findings.push(context.finding(&CHECK, Severity::Note).because(Reason::ConversionDeclared).saying(
            "The CRD has a conversion webhook, although its manifest shows none.",
            "The bundle's ClusterServiceVersion declares the webhook, and OLM writes it into the CRD.",
            "Nothing: the plan keeps the webhook.",
        ));
    }
    let only_adds = context.schema_changes().iter().all(|change| matches!(change.difference, Difference::Added));
    if matches!(installer, Installer::OlmV1 { .. }) && !only_adds {
        findings
            .push(context.finding(&CHECK, Severity::Warning).harming(Harm::Unknown).because(Reason::OwnCheck).saying(
            "OLM v1 may refuse this CRD, whatever its objects hold.",
            "The schema changes by more than new fields, and OLM v1's own CRD upgrade safety check was not simulated.",
            "If it refuses, run this plan, and switch that check off in the ClusterExtension's spec.install.preflight.",
        ));
    }
    if !evidence.additions.is_empty() {
        let places = listed(evidence.additions.iter().map(|addition| named(&addition.path)));
        let finding = context.finding(&CHECK, Severity::Error).because(Reason::Additions).saying(
            "OLM's upgrade would remove the plan's additions, and the values that they keep would be pruned.",
            format!("OLM replaces the CRD with the bundle's, which lacks the additions at {places}."),
            "Give each of those fields a move or drop rule, as the field-pruned findings suggest.",
        );
        findings.push(finding);
    }
    if is_unfinished_at_gate(evidence.release, &context.installed().name) {
        let remedy = if installer == Installer::Olm {
            "The conversion webhook has to run, so upgrade first to a bundle that serves the old version and the new, and migrate storage under it."
        } else {
            "Accept this finding, stop the old operator, run the whole plan with --operator-command true, and only then change the ClusterExtension."
        };
        let finding = context.finding(&CHECK, Severity::Error).because(Reason::Gate).saying(
            "OLM writes the new CRD when it upgrades the operator, whether or not the objects are ready for it.",
            "OLM cannot upgrade an operator without replacing its CRDs.",
            remedy,
        );
        findings.push(finding.remedied_by(
            evidence.step(&[StepKind::ApproveInstallPlan]),
            "The plan migrates the objects first, with the old version still served, and then asks you to approve the InstallPlan.",
        ));
    }
    findings
}
