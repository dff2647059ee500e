//! What the plan does, and what it leaves to a person.

use std::collections::{BTreeMap, BTreeSet};

use super::{Options, outline, stakes};
use crate::additions::guard;
use crate::check::{self, Finding, Harm, Severity, Verdict};
use crate::plan::{Action, Plan, Rewrite, Step};
use crate::rules::Verb;
use crate::words::{counted, listed};

pub struct Task<'a> {
    pub text: String,
    pub source: TaskSource<'a>,
}

/// Where the report says more about a task.
pub enum TaskSource<'a> {
    Finding(&'a Finding),
    Step(&'a Step),
    Additions { crd: &'a str },
}

/// Sentences that start with a verb, such as "Installs 2 CRDs."
pub fn what_the_plan_does(plan: &Plan) -> Vec<String> {
    let mut rules: BTreeMap<&str, Vec<&Verb>> = BTreeMap::new();
    let mut copies = BTreeSet::new();
    let mut migrated = BTreeSet::new();
    let mut installed = BTreeSet::new();
    let mut checks_conversion = false;
    for step in &plan.steps {
        let Some(crd) = step.crd.as_deref() else { continue };
        match &step.action {
            Action::Transform { rules: verbs, .. } => rules.entry(crd).or_default().extend(verbs),
            Action::Copy { to, .. } => drop(copies.insert(to)),
            Action::Rewrite(Rewrite::Objects { .. }) => drop(migrated.insert(crd)),
            Action::Install => drop(installed.insert(crd)),
            Action::CheckConversion { .. } => checks_conversion = true,
            _ => {}
        }
    }
    let is_kept = |finding: &&Finding| {
        let mut removed = rules.get(finding.crd.as_str()).into_iter().flatten().filter_map(|rule| rule.removes());
        let is_removed_by_rule = finding.path.as_ref().is_some_and(|path| removed.any(|it| it.touches(path)));
        finding.is(&check::field_pruned::CHECK) && finding.step.is_some() && !finding.decision && !is_removed_by_rule
    };
    let kept: Vec<_> = plan.findings.iter().filter(is_kept).collect();
    let rules: BTreeSet<_> = rules.values().flatten().map(|rule| rule.summary()).collect();

    let mut sentences = Vec::new();
    if plan.findings.iter().any(|finding| finding.is(&check::values_hidden::CHECK) && finding.step.is_some()) {
        sentences.push("Uncovers hidden values before anything writes.".into());
    }
    let restored: Vec<_> =
        plan.findings.iter().filter(|it| it.is(&check::values_lost::CHECK) && it.step.is_some()).collect();
    if !restored.is_empty() {
        sentences.push(format!("Restores {} from the backup.", stakes::fields(&restored)));
    }
    if !kept.is_empty() {
        sentences.push(format!(
            "Saves {}, which the objects hold only until the new operator updates them whole.",
            stakes::fields(&kept)
        ));
    }
    if !rules.is_empty() {
        sentences.push(format!("Applies your rules: {}.", listed(rules)));
    }
    if !copies.is_empty() {
        sentences.push(format!("Copies objects to {}.", listed(copies)));
    }
    if checks_conversion {
        sentences.push("Checks every object against the live conversion webhook.".into());
    }
    if !migrated.is_empty() {
        sentences.push(format!("Migrates the stored objects of {}.", counted(migrated.len() as u64, "CRD")));
    }
    if !installed.is_empty() {
        let has_backup = plan.steps.iter().any(|step| step.action == Action::Backup);
        let backup = if has_backup { ", after a backup" } else { "" };
        sentences.push(format!("Installs {}{backup}.", counted(installed.len() as u64, "CRD")));
    }
    if plan.helm.is_some() && !plan.steps.is_empty() {
        sentences.push("Runs `helm upgrade`.".into());
    }
    sentences
}

/// In the order in which they fall due.
pub fn tasks(plan: &Plan) -> Vec<Task<'_>> {
    let mut tasks = Vec::new();
    if let Some(first) = plan.decisions().next() {
        let decisions = counted(plan.decisions().count() as u64, "decision");
        let means = if plan.decisions().any(|it| !it.suggestions.is_empty()) { " with `--rules FILE`" } else { "" };
        let text = format!("Make {decisions}, and plan again{means}.");
        tasks.push(Task { text, source: TaskSource::Finding(first) });
    }
    let (with_a_task, others): (Vec<_>, Vec<_>) =
        plan.findings.iter().filter(|it| !it.decision && it.accepted.is_none()).partition(|it| it.is_task());
    if let Some((first, change)) = plan.findings_on_manifests().next().zip(plan.manifests_to_change()) {
        let pause = last_step_before_install(plan)
            .map(|step| format!(" `apply --until {}` stops while the old and the new both apply.", step.id));
        tasks.push(Task { text: change + &pause.unwrap_or_default(), source: TaskSource::Finding(first) });
    }
    for group in outline::like_findings(with_a_task.into_iter().filter(|it| it.harm != Some(Harm::ManifestsFail))) {
        let crds = outline::crds_of(&group).map(|crds| format!("For {crds}: ")).unwrap_or_default();
        let text = format!("{crds}{} ({})", group[0].remedy, group[0].check);
        tasks.push(Task { text, source: TaskSource::Finding(group[0]) });
    }
    let unhandled: Vec<_> =
        others.into_iter().filter(|it| it.severity > Severity::Note && it.handled_by.is_none()).collect();
    if let Some(first) = unhandled.first() {
        let checks: BTreeSet<_> = unhandled.iter().map(|finding| &finding.check).collect();
        let findings = counted(unhandled.len() as u64, "finding");
        let text = format!("Read {findings} that no step deals with ({}).", listed(checks));
        tasks.push(Task { text, source: TaskSource::Finding(first) });
    }
    if plan.verdict == Verdict::SafeAsIs {
        return tasks;
    }
    for (number, step) in (1..).zip(&plan.steps).filter(|(_, step)| is_done_by_hand(plan, step)) {
        let text = format!("The run stops for you at step {number}. {}", step.what);
        tasks.push(Task { text, source: TaskSource::Step(step) });
    }
    if let Some(first) = plan.crds.iter().find(|crd| !crd.additions.is_empty()) {
        let count = plan.crds.iter().map(|crd| crd.additions.len() as u64).sum();
        let text = format!(
            "Keep the plan's {} to the CRDs through later syncs and upgrades.{}",
            counted(count, "addition"),
            guard_sentence(plan)
        );
        tasks.push(Task { text, source: TaskSource::Additions { crd: &first.name } });
    }
    tasks
}

/// The last step under the bridge of a CRD whose manifests have to change.
fn last_step_before_install(plan: &Plan) -> Option<&Step> {
    let is_at_stake = |step: &Step| plan.findings_on_manifests().any(|finding| step.concerns(&finding.crd));
    let install = plan.steps.iter().position(|step| step.action == Action::Install && is_at_stake(step))?;
    let earlier = &plan.steps[..install];
    earlier.last().filter(|_| earlier.iter().any(|step| step.action == Action::Bridge && is_at_stake(step)))
}

/// Empty for a plan that has the step `guard`, and for one that finds its additions in place, and so knows nothing of their guard.
fn guard_sentence(plan: &Plan) -> String {
    let writes_additions = |step: &Step| {
        step.action.installs_crd() && plan.crds.iter().any(|crd| step.concerns(&crd.name) && !crd.additions.is_empty())
    };
    if !guard::is_possible_on(plan.kubernetes_version) {
        format!(" Nothing guards them, as Kubernetes {} has no ValidatingAdmissionPolicy.", plan.kubernetes_version)
    } else if plan.steps.iter().any(writes_additions)
        && !plan.steps.iter().any(|step| matches!(step.action, Action::Guard { .. }))
    {
        " Nothing guards them, as the plan was made with --no-guard.".into()
    } else {
        String::new()
    }
}

/// In a plan for a Helm release, the run upgrades the operator itself.
pub fn is_done_by_hand(plan: &Plan, step: &Step) -> bool {
    step.action == Action::UpgradeOperator && plan.helm.is_none()
}

/// What a person must do before a step, by the step's id.
///
/// The old controller has to be stopped before the first CRD update that switches the status subresource.
pub fn before_steps(plan: &Plan) -> BTreeMap<&str, String> {
    let mut tasks = BTreeMap::new();
    for finding in plan.findings.iter().filter(|finding| finding.is(&check::status_subresource_changed::CHECK)) {
        let has_subresource =
            |crd: crate::crd::Crd| Some(crd.version(finding.version.as_ref()?)?.has_status_subresource());
        let today = plan.installed(&finding.crd).and_then(has_subresource);
        let switches = |step: &&Step| {
            step.concerns(&finding.crd)
                && plan.body(&step.id).and_then(has_subresource).is_some_and(|then| Some(then) != today)
        };
        if let Some(step) = plan.steps.iter().find(switches) {
            let text =
                format!("Stop the old controller of {}. The next step switches its status subresource.", finding.crd);
            tasks.insert(step.id.as_str(), text);
        }
    }
    tasks
}

/// How to keep the plan's additions through later upgrades.
pub struct HowToKeep {
    pub advice: &'static str,
    pub command: String,
}

pub fn how_to_keep(plan: &Plan, options: &Options) -> HowToKeep {
    let (advice, format) = match plan.helm {
        Some(_) => (
            "Upgrade with crdplan again, or with `crdplan post-render` as Helm's post-renderer. This command prints their guard:",
            "policy",
        ),
        None => (
            "This command prints them as a Kustomize component. `--format flux` and `--format argocd` suit those tools, \
             and `crdplan post-render` suits Helm.",
            "kustomize",
        ),
    };
    HowToKeep { advice, command: format!("{} --format {format}", options.command("report")) }
}

/// There is no undo for a single step, so reports say this once, above the steps' own sentences.
pub fn rollback_sentence(options: &Options) -> String {
    format!(
        "`{}` undoes the whole plan, as far as it has run. No command undoes a single step.",
        options.command("rollback")
    )
}
