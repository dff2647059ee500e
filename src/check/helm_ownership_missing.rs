use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind};
use crate::installer::helm::HelmRelease;
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "helm-ownership-missing",
    harm: Some(Harm::Refused),
    title: "Helm would refuse a CRD that its release does not own",
    what: "`helm upgrade` fails with `invalid ownership metadata`.",
    why: "Helm writes an existing resource only if its `meta.helm.sh` annotations name the release, and its `app.kubernetes.io/managed-by` label is `Helm`. A CRD that was installed from `crds/` has none of these.",
    example: "A chart moves its CRDs from `crds/` to `templates/`.",
    way_out: "A plan made with `--helm-release` makes the release the owner of a CRD that has none. If another release owns it, switch it off in this chart's values, or plan with `--helm-arg=--take-ownership`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let installed = evidence.context.installed();
    let Some(chart) = &evidence.release.packaging.helm else { return Vec::new() };
    let is_owned = chart.release.as_ref().is_some_and(|release| release.owns(installed));
    if is_owned || !chart.templates.contains(&installed.name) || !chart.is_installed_by_helm(installed) {
        return Vec::new();
    }
    let finding = evidence.context.finding(&CHECK, Severity::Error);
    let consequence = "helm upgrade would fail with `invalid ownership metadata`.";
    let other_owner = HelmRelease::owning_crd(installed).filter(|owner| Some(owner) != chart.release.as_ref());
    let cause = match &other_owner {
        Some(owner) => format!("The new chart has this CRD as a template, and it belongs to the release {owner}."),
        None => "The new chart has this CRD as a template, and no release owns it.".to_owned(),
    };
    if chart.run.as_ref().is_some_and(|run| other_owner.is_none() || run.takes_ownership) {
        let remedy =
            "The plan makes the release its owner before it runs Helm. From then on, helm uninstall deletes it.";
        return vec![
            finding.saying(consequence, cause, "").averted().remedied_by(evidence.step(&[StepKind::RunHelm]), remedy),
        ];
    }
    let remedy = if other_owner.is_some() {
        "Switch this CRD off in the chart's values. To take it from that release, give Helm --take-ownership."
            .to_owned()
    } else {
        adoption_advice(&installed.name, chart.release.as_ref())
    };
    let decision = finding.saying(consequence, cause, remedy);
    // The run itself would fail, whatever reason a rule gave.
    vec![if chart.run.is_some() { decision.not_acceptable() } else { decision }]
}

fn adoption_advice(crd: &str, release: Option<&HelmRelease>) -> String {
    let crd = shell_word(crd);
    let name = shell_word(release.map_or("NAME", |release| &release.name));
    let namespace = shell_word(release.map_or("NAMESPACE", |release| &release.namespace));
    format!(
        "Plan with --helm-release, which makes the release its owner. Or do that first: kubectl label crd {crd} app.kubernetes.io/managed-by=Helm --overwrite && kubectl annotate crd {crd} meta.helm.sh/release-name={name} meta.helm.sh/release-namespace={namespace}"
    )
}
