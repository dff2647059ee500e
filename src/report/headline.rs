//! The opening of a report: what it is about, the verdict, what is at stake, and what the verdict does not cover.

use std::collections::BTreeSet;

use super::judgement::Judgement;
use super::outline::{self, change_name};
use super::tasks::{self, Task, TaskSource};
use super::{Report, stakes};
use crate::check::{self, Check, Finding, Severity, Verdict};
use crate::plan::model::file::{CrdChange, CrdSummary};
use crate::plan::model::identity::Identity;
use crate::plan::{Plan, Purpose};
use crate::words::{counted, listed};

/// The checks that report a gap in what crdplan knows, the severity from which the gap qualifies the verdict, and how.
const GAPS: &[(&Check, Severity, &str)] = &[
    (&check::objects_absent::CHECK, Severity::Note, "No stored objects were seen"),
    (&check::source_not_rendered::CHECK, Severity::Note, "Part of what would be installed was not rendered"),
    (&check::values_unseen::CHECK, Severity::Warning, "Part of what is stored could not be seen"),
    (&check::validation_not_evaluated::CHECK, Severity::Note, "Some validation was not evaluated"),
    (&check::conversion_webhook_unverified::CHECK, Severity::Note, "What a conversion webhook returns is unknown"),
    (&check::schema_change_unrecognised::CHECK, Severity::Warning, "A schema change was not simulated"),
    (&check::crd_refusal_unchecked::CHECK, Severity::Note, "The server may yet refuse a CRD"),
    (&check::kubernetes_version_untested::CHECK, Severity::Note, "This Kubernetes release is newer than those tested"),
    (&check::manifest_not_compared::CHECK, Severity::Note, "Some manifests were not compared"),
];

/// How much of a cluster's uid is enough to recognise it.
const UID_CHARACTERS: usize = 8;

pub struct Headline<'a> {
    pub judgement: Judgement,
    /// Which upgrade this is, and on which cluster. None for a report that is not about CRDs.
    pub subject: Option<String>,
    /// What would happen without the plan, and what the plan does about it, each a list under its label.
    pub summary: Vec<(&'static str, Vec<String>)>,
    pub tasks: Vec<Task<'a>>,
    /// What was not seen or not evaluated.
    pub caveats: Vec<Task<'a>>,
    /// What was looked at.
    pub scope: String,
}

impl<'a> Headline<'a> {
    pub fn of(report: &Report<'a>) -> Self {
        let mut summary = Vec::new();
        let mut tasks = Vec::new();
        let scope = match *report {
            Report::Plan(plan) if plan.purpose == Purpose::Audit => {
                let objects = counted(plan.crds.iter().map(|crd| crd.objects).sum(), "object");
                let source = source(plan);
                summary.push(("the plan", tasks::what_an_audit_mends(plan)));
                tasks = tasks::tasks(plan);
                let crds = counted(plan.crds.len() as u64, "CRD");
                format!("{crds} and {objects} from {source}, on Kubernetes {}.", plan.kubernetes_version)
            }
            Report::Plan(plan) if plan.purpose == Purpose::Recovery => {
                summary.push(("today", stakes::sentences(report, |_| true)));
                summary.push(("the plan", tasks::what_the_plan_does(plan)));
                tasks = tasks::tasks(plan);
                plan_scope(plan)
            }
            Report::Plan(plan) => {
                if plan.helm.is_some() {
                    summary.push(("helm upgrade", stakes::sentences(report, |it| !needs_crds_folder(plan, it))));
                    summary.push(("apply crds/", stakes::sentences(report, |it| needs_crds_folder(plan, it))));
                } else {
                    summary.push(("plain apply", stakes::sentences(report, |_| true)));
                }
                if plan.verdict != Verdict::SafeAsIs {
                    summary.push(("the plan", tasks::what_the_plan_does(plan)));
                }
                tasks = tasks::tasks(plan);
                plan_scope(plan)
            }
            Report::Diff(comparison) => {
                summary.push(("at stake", stakes::sentences(report, |_| true)));
                let crds = crd_counts(&comparison.crds);
                format!("{crds}, simulated for Kubernetes {}.", comparison.kubernetes_version)
            }
            Report::Drift { manifests, .. } => format!("{} compared.", counted(manifests, "manifest")),
        };
        summary.retain(|(_, sentences)| !sentences.is_empty());
        Self {
            judgement: Judgement::of(report),
            subject: subject(report),
            summary,
            tasks,
            caveats: caveats(report.findings()),
            scope,
        }
    }
}

/// Whether the harm comes only with a CRD of the chart's crds/ folder, which `helm upgrade` does not write.
fn needs_crds_folder(plan: &Plan, finding: &Finding) -> bool {
    let is_template = plan.helm.as_ref().is_some_and(|helm| helm.templates.contains_key(&finding.crd));
    let is_helms_doing =
        [&check::helm_skips_crd::CHECK, &check::crd_deleted::CHECK, &check::helm_hook_writes_crds::CHECK];
    let is_changed = plan.crds.iter().any(|crd| crd.name == finding.crd && crd.change == CrdChange::Changed);
    is_changed && !is_template && !is_helms_doing.iter().any(|check| finding.is(check))
}

/// Such as `strimzi 0.45.0 → 1.0.0, on prod-1 (cluster 3f2a91c0)`.
fn subject(report: &Report) -> Option<String> {
    let crds = report.crds();
    if crds.is_empty() {
        return None;
    }
    let identity = report.identity()?;
    let mut subject = match report.plan().and_then(|plan| plan.helm.as_ref()) {
        Some(helm) => {
            format!(
                "Helm release {}: {} {} → {}",
                helm.release,
                helm.to.name,
                helm.from.as_ref().map_or("not installed", |from| &from.version),
                helm.to.version
            )
        }
        // A recovery looks at every CRD of the cluster, and is about those that it has found something for.
        None if let Some(plan) = report.plan().filter(|plan| plan.purpose == Purpose::Recovery)
            && plan.findings.iter().any(|finding| !finding.crd.is_empty()) =>
        {
            api_groups(plan.findings.iter().map(|finding| &finding.crd))
        }
        None => operator_and_versions(identity, crds),
    };
    let context = identity.context.as_deref();
    let uid = report.plan().and_then(|plan| plan.cluster.as_ref());
    let uid = uid.map(|uid| uid.chars().take(UID_CHARACTERS).collect::<String>());
    match (context, uid) {
        (Some(context), Some(uid)) => subject += &format!(", on {context} (cluster {uid})"),
        (Some(context), None) => subject += &format!(", on {context}"),
        (None, Some(uid)) => subject += &format!(", on cluster {uid}"),
        (None, None) if let Some(plan) = report.plan() => subject += &format!(", from {}", source(plan)),
        (None, None) => {}
    }
    Some(subject)
}

fn operator_and_versions(identity: &Identity, crds: &[CrdSummary]) -> String {
    let name = identity.name.clone().unwrap_or_else(|| api_groups(crds.iter().map(|crd| &crd.name)));
    match (identity.from.as_deref(), identity.to.as_deref()) {
        (Some(from), Some(to)) if from != to => format!("{name} {from} → {to}"),
        (None, Some(to)) => format!("{name}, to {to}"),
        (Some(only), _) => format!("{name} {only}"),
        (None, None) => storage_moves(crds).map(|moves| format!("{name}, storage {moves}")).unwrap_or(name),
    }
}

/// The API groups of the CRDs. A group below another one is left out.
fn api_groups<'a>(crds: impl Iterator<Item = &'a String>) -> String {
    let groups: BTreeSet<_> = crds.filter_map(|name| Some(name.split_once('.')?.1)).collect();
    let has_parent = |group: &str| group.match_indices('.').any(|(dot, _)| groups.contains(&group[dot + 1..]));
    listed(groups.iter().filter(|group| !has_parent(group)))
}

/// Such as `v1beta1 → v1`, for a CRD whose storage version changes.
pub fn storage_move(crd: &CrdSummary) -> Option<String> {
    let mut versions: Vec<_> =
        crd.graph.nodes.iter().filter(|node| node.storage).map(|it| it.version.as_str()).collect();
    versions.dedup();
    (versions.len() > 1).then(|| versions.join(" → "))
}

fn storage_moves(crds: &[CrdSummary]) -> Option<String> {
    let moves: BTreeSet<_> = crds.iter().filter_map(storage_move).collect();
    (!moves.is_empty()).then(|| listed(moves))
}

/// Such as `5 CRDs (3 changed, 2 new)`.
fn crd_counts(crds: &[CrdSummary]) -> String {
    let mut parts = Vec::new();
    for change in [CrdChange::Changed, CrdChange::Added, CrdChange::Missing, CrdChange::Unchanged] {
        match crds.iter().filter(|crd| crd.change == change).count() {
            0 => {}
            all if all == crds.len() => parts.push(format!("all {}", change_name(change))),
            some => parts.push(format!("{some} {}", change_name(change))),
        }
    }
    let total = counted(crds.len() as u64, "CRD");
    if crds.len() > 1 { format!("{total} ({})", parts.join(", ")) } else { total }
}

/// A role that may not read `kube-system` leaves the cluster's uid unknown, but not those of its CRDs.
fn source(plan: &Plan) -> &'static str {
    let is_live =
        plan.cluster.is_some() || plan.identity.context.is_some() || plan.crds.iter().any(|crd| crd.uid.is_some());
    if is_live { "a cluster" } else { "files" }
}

fn plan_scope(plan: &Plan) -> String {
    let objects = counted(plan.crds.iter().map(|crd| crd.objects).sum(), "object");
    let source = source(plan);
    let lacks_metadata =
        plan.findings.iter().any(|it| it.is(&check::values_unseen::CHECK) && it.severity == Severity::Note);
    let assumption =
        if lacks_metadata { " The input lacks some metadata, so the plan assumes the worse case." } else { "" };
    let crds = crd_counts(&plan.crds);
    format!("{crds} and {objects} from {source}, simulated for Kubernetes {}.{assumption}", plan.kubernetes_version)
}

fn caveats(findings: &[Finding]) -> Vec<Task<'_>> {
    let mut caveats = Vec::new();
    for (check, least, gap) in GAPS {
        let gaps: Vec<_> = findings.iter().filter(|finding| finding.is(check) && finding.severity >= *least).collect();
        if !gaps.is_empty() {
            let text = format!("{gap} ({}).", outline::check_and_crds(&gaps));
            caveats.push(Task { text, source: TaskSource::Findings(gaps) });
        }
    }
    caveats
}
