//! What the plan does, and what it leaves to a person.

use std::collections::{BTreeMap, BTreeSet};

use super::{Options, next, outline, stakes};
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
    let cured: Vec<_> = plan.steps.iter().filter(|it| it.action.makes_readable()).flat_map(|it| &it.crd).collect();
    if !cured.is_empty() {
        sentences.push(format!("Makes the objects of {} readable, and only then can check them.", listed(cured)));
    }
    if let Some(recreation) = plan.recreation() {
        sentences.push(format!("Creates {} from the backup.", counted(recreation.objects(), "object")));
    }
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

/// Sentences that start with a verb, the worst finding first.
pub fn what_an_audit_mends(plan: &Plan) -> Vec<String> {
    let mended = plan.findings.iter().filter(|finding| outline::is_open_problem(finding) && finding.step.is_some());
    let sentence = |group: Vec<&Finding>| {
        let crds = outline::crds_of(&group).map(|crds| format!(" in {crds}")).unwrap_or_default();
        format!("Mends {}{crds}.", group[0].check)
    };
    outline::like_findings(mended).into_iter().map(sentence).collect()
}

/// The decisions, then the remedies with the worst finding first, then what falls due during and after the run.
pub fn tasks(plan: &Plan) -> Vec<Task<'_>> {
    let mut tasks = Vec::from_iter(decisions(plan));
    let is_audit = plan.purpose == Purpose::Audit;
    let open = || plan.findings.iter().filter(|it| !it.decision && it.accepted.is_none());
    let is_unhandled = |it: &Finding| it.severity > Severity::Note && it.handled_by.is_none();
    // Whatever an audit finds and its plan leaves alone is the user's to mend.
    let mut remedied: Vec<_> = open().filter(|it| it.is_task() || (is_audit && is_unhandled(it))).collect();
    remedied.sort_by_key(|finding| outline::gravity(finding));
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in remedied {
        match groups.iter_mut().find(|group| is_same_task(group[0], finding)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    tasks.extend(
        groups.into_iter().map(|group| Task { text: remedy(plan, &group), source: TaskSource::Findings(group) }),
    );
    let unhandled: Vec<_> = open().filter(|it| !is_audit && is_unhandled(it)).collect();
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

fn decisions(plan: &Plan) -> Option<Task<'_>> {
    let mut decisions: Vec<_> = plan.decisions().collect();
    decisions.sort_by_key(|finding| outline::gravity(finding));
    let kind = |group: Vec<&Finding>| match group.len() {
        1 => group[0].check.clone(),
        count => format!("{} ({count})", group[0].check),
    };
    let kinds = listed(outline::like_findings(decisions.iter().copied()).into_iter().map(kind));
    let text = format!("Decide on {kinds}, and {} again.", next::command_name(plan.purpose));
    (!decisions.is_empty()).then_some(Task { text, source: TaskSource::Findings(decisions) })
}

fn is_about_manifests(finding: &Finding) -> bool {
    finding.is_task() && finding.harm == Some(Harm::ManifestsFail) && finding.count > 0
}

fn is_same_task(one: &Finding, other: &Finding) -> bool {
    let both = |holds: fn(&Finding) -> bool| holds(one) && holds(other);
    one.remedy == other.remedy || both(is_about_manifests) || both(|it| it.is(&check::version_unserved::CHECK))
}

/// One task for findings that `is_same_task` has put together.
fn remedy(plan: &Plan, group: &[&Finding]) -> String {
    let first = group[0];
    if let Some(change) = plan.manifests_to_change().filter(|_| is_about_manifests(first)) {
        let pause = last_step_before_install(plan)
            .filter(|_| !plan.is_from_git)
            .map(|step| format!(" `apply --until {}` stops while the old and the new both apply.", step.id));
        return format!("{change} `crdplan fix` does that.{}", pause.unwrap_or_default());
    }
    let switches = first.is(&check::status_subresource_changed::CHECK).then(|| status_switches(plan)).flatten();
    let sentence = match switches {
        _ if first.is(&check::version_unserved::CHECK) => {
            format!("Update any manifests and scripts that use {}", stakes::unserved_versions(&plan.crds, group))
        }
        Some(StatusSwitches { first: stop, start: Some(start), .. }) => {
            format!("Stop the old operator before step {}, and start the new one after step {start}", stop + 1)
        }
        _ => first.remedy.trim_end_matches('.').to_owned(),
    };
    format!("{sentence} ({}).", outline::check_and_crds(group))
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

/// Where a plan switches the status subresource of CRDs, by the indexes of its steps.
struct StatusSwitches {
    /// The old operator has to be stopped before this one.
    first: usize,
    /// The new operator is started before this one. None if a step of the plan starts it.
    start: Option<usize>,
    crds: String,
}

fn status_switches(plan: &Plan) -> Option<StatusSwitches> {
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
    let (&first, &last) = (switches.keys().next()?, switches.keys().last()?);
    let later = &plan.steps[last..];
    let starts_operator = |step: &Step| step.action.changes_operator() && step.action != Action::StopOperator;
    let next_phase = later.iter().position(|step| step.action != later[0].action);
    Some(StatusSwitches {
        first,
        start: next_phase.filter(|_| !later.iter().any(starts_operator)).map(|position| last + position),
        crds: outline::crds_of(&switches.into_values().collect::<Vec<_>>())?,
    })
}

/// What a person must do before a step, by the step's id.
pub fn before_steps(plan: &Plan) -> BTreeMap<&str, String> {
    let Some(StatusSwitches { first, start, crds }) = status_switches(plan) else { return BTreeMap::new() };
    let stop = (first, format!("Stop the old operator. The status subresource of {crds} is switched next."));
    let tasks = [stop].into_iter().chain(start.map(|start| (start, "Start the new operator.".into())));
    tasks.map(|(index, task)| (plan.steps[index].id.as_str(), task)).collect()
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
        options.cluster_command("rollback")
    )
}
