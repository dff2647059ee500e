//! What the plan does, and what it leaves to a person.

use std::collections::{BTreeMap, BTreeSet};

use super::{Options, outline, stakes};
use crate::additions::guard;
use crate::check::{self, Finding, Harm, Severity, Verdict};
use crate::plan::{Action, Plan, Purpose, Rewrite, Step};
use crate::rules::Verb;
use crate::words::{counted, listed};

pub struct Task<'a> {
    pub text: String,
    pub source: TaskSource<'a>,
}

/// Where the report says more about a task.
pub enum TaskSource<'a> {
    /// At least one.
    Findings(Vec<&'a Finding>),
    Step(&'a Step),
    /// The CRDs that have additions, at least one.
    Additions(Vec<&'a str>),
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
        let saved_bytes: u64 = plan.crds.iter().filter_map(|crd| crd.saved_bytes).map(u64::from).sum();
        let backup = match saved_bytes.div_ceil(1 << 10) {
            _ if !has_backup => String::new(),
            0 => ", after a backup".into(),
            kibibytes @ ..1024 => format!(", after a backup that puts about {kibibytes} KiB of values in Secrets"),
            kibibytes => {
                format!(", after a backup that puts about {} MiB of values in Secrets", kibibytes.div_ceil(1024))
            }
        };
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
    let decisions: Vec<_> = plan.decisions().collect();
    if !decisions.is_empty() {
        let means = if decisions.iter().any(|it| !it.suggestions.is_empty()) { " with `--rules FILE`" } else { "" };
        let again = if plan.purpose == Purpose::Audit { "audit" } else { "plan" };
        let text = format!("Make {}, and {again} again{means}.", counted(decisions.len() as u64, "decision"));
        tasks.push(Task { text, source: TaskSource::Findings(decisions) });
    }
    if let Some(change) = plan.manifests_to_change() {
        let pause = last_step_before_install(plan)
            .map(|step| format!(" `apply --until {}` stops while the old and the new both apply.", step.id));
        let source = TaskSource::Findings(plan.findings_on_manifests().collect());
        tasks.push(Task { text: change + &pause.unwrap_or_default(), source });
    }
    let (with_a_task, others): (Vec<_>, Vec<_>) =
        plan.findings.iter().filter(|it| !it.decision && it.accepted.is_none()).partition(|it| it.is_task());
    let mut by_remedy: Vec<Vec<&Finding>> = Vec::new();
    for finding in with_a_task.into_iter().filter(|it| it.harm != Some(Harm::ManifestsFail)) {
        match by_remedy.iter_mut().find(|group| group[0].remedy == finding.remedy) {
            Some(group) => group.push(finding),
            None => by_remedy.push(vec![finding]),
        }
    }
    for group in by_remedy {
        // One finding stands for all the CRDs of an installer, and is filed under the first.
        let crds = outline::crds_of(&group).filter(|_| !group[0].is(&check::crd_managed::CHECK));
        let crds = crds.map(|crds| format!("For {crds}: ")).unwrap_or_default();
        let text = format!("{crds}{} ({})", group[0].remedy, group[0].check);
        tasks.push(Task { text, source: TaskSource::Findings(group) });
    }
    let unhandled: Vec<_> =
        others.into_iter().filter(|it| it.severity > Severity::Note && it.handled_by.is_none()).collect();
    if !unhandled.is_empty() {
        let checks: BTreeSet<_> = unhandled.iter().map(|finding| &finding.check).collect();
        let findings = counted(unhandled.len() as u64, "finding");
        let text = format!("Read {findings} that no step deals with ({}).", listed(checks));
        tasks.push(Task { text, source: TaskSource::Findings(unhandled) });
    }
    if plan.verdict == Verdict::SafeAsIs {
        return tasks;
    }
    for (number, step) in (1..).zip(&plan.steps).filter(|(_, step)| is_done_by_hand(plan, step)) {
        let text = format!("The run stops for you at step {number}. {}", step.what);
        tasks.push(Task { text, source: TaskSource::Step(step) });
    }
    let with_additions: Vec<_> =
        plan.crds.iter().filter(|crd| !crd.additions.is_empty()).map(|crd| &*crd.name).collect();
    if !with_additions.is_empty() {
        let count = plan.crds.iter().map(|crd| crd.additions.len() as u64).sum();
        let text = format!(
            "Keep the plan's {} to the CRDs through later syncs and upgrades.{}",
            counted(count, "addition"),
            guard_sentence(plan)
        );
        tasks.push(Task { text, source: TaskSource::Additions(with_additions) });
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
    (step.action == Action::UpgradeOperator && plan.helm.is_none()) || step.approves_install_plan()
}

/// What a person must do before a step, by the step's id.
///
/// The old controller has to be stopped before the first CRD update that switches the status subresource, and the new
/// one started after the last.
pub fn before_steps(plan: &Plan) -> BTreeMap<&str, String> {
    let mut switches = BTreeMap::new();
    for finding in plan.findings.iter().filter(|finding| finding.is(&check::status_subresource_changed::CHECK)) {
        let has_subresource =
            |crd: crate::crd::Crd| Some(crd.version(finding.version.as_ref()?)?.has_status_subresource());
        let today = plan.installed(&finding.crd).and_then(has_subresource);
        let is_switch = |step: &Step| {
            step.concerns(&finding.crd)
                && plan.body(&step.id).and_then(has_subresource).is_some_and(|then| Some(then) != today)
        };
        switches.extend(plan.steps.iter().position(is_switch).map(|position| (position, finding)));
    }
    let mut tasks = BTreeMap::new();
    let (Some(&first), Some(&last)) = (switches.keys().next(), switches.keys().last()) else { return tasks };
    let crds = outline::crds_of(&switches.into_values().collect::<Vec<_>>()).unwrap_or_default();
    tasks.insert(
        &*plan.steps[first].id,
        format!("Stop the old operator. The status subresource of {crds} is switched next."),
    );
    let later = &plan.steps[last..];
    let starts_operator = |step: &Step| step.action.changes_operator() && step.action != Action::StopOperator;
    if !later.iter().any(starts_operator)
        && let Some(next) = later.iter().find(|step| step.action != later[0].action)
    {
        tasks.insert(&next.id, "Start the new operator.".into());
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
