//! The report for a terminal.

use anstyle::Style;

use super::headline::{Headline, Mood};
use super::outline::{self};
use super::runs::StepRun;
use super::screen::{BOLD, DIM, GREEN, MAGENTA, PLAIN, RED, Screen, YELLOW};
use super::{Options, Report};
use crate::check::{Finding, Severity};
use crate::plan::model::file::Verdict;
use crate::plan::{Plan, Step};
use crate::words::counted;

/// Up to this many findings are all shown in full. Past it, the first of each kind stands for the others.
const FINDINGS_IN_FULL: usize = 5;
/// How many lines a folded list keeps.
const LISTED: usize = 6;

pub fn render(report: &Report, options: &Options) -> String {
    let mut text = Text { screen: Screen::new(options.width), report, options };
    text.headline();
    text.findings();
    if let Some(plan) = report.plan() {
        text.releases(plan);
        text.steps(plan);
        text.additions(plan);
        text.next(plan);
    }
    text.screen.finish()
}

/// Everything about one step, for the person who is about to approve it.
pub fn step_card(step: &Step, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.paragraph(0, &[(BOLD, &step.id)]);
    step_details(&mut screen, step, 2);
    screen.finish()
}

fn step_details(screen: &mut Screen, step: &Step, indent: usize) {
    screen.paragraph(indent, &[(PLAIN, &step.what)]);
    for (name, sentence) in [("why", &step.why), ("needs", &step.precondition), ("undo", &step.undo)] {
        field(screen, indent, name, sentence);
    }
    code_field(screen, indent, "by hand", step.kubectl.iter().flat_map(|command| command.lines()));
}

fn label(indent: usize, name: &str) -> String {
    format!("{:indent$}{name:<10}", "")
}

fn field(screen: &mut Screen, indent: usize, name: &str, text: &str) {
    if !text.is_empty() {
        screen.beside((DIM, &label(indent, name)), &[(PLAIN, text)]);
    }
}

fn code_field(screen: &mut Screen, indent: usize, name: &str, lines: impl Iterator<Item = impl AsRef<str>>) {
    for (index, line) in lines.enumerate() {
        screen.code(&label(indent, if index == 0 { name } else { "" }), line.as_ref());
    }
}

fn style_of(finding: &Finding) -> Style {
    match finding.severity {
        _ if finding.decision => MAGENTA,
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Note => BOLD,
    }
}

struct Text<'a> {
    screen: Screen,
    report: &'a Report<'a>,
    options: &'a Options,
}

impl Text<'_> {
    fn headline(&mut self) {
        let headline = Headline::of(self.report);
        let style = match headline.mood {
            Mood::Good => GREEN,
            Mood::Careful => YELLOW,
            Mood::Stop => RED,
        };
        self.screen.paragraph(0, &[(style, &format!("{}.", headline.verdict)), (PLAIN, &headline.meaning)]);
        for caveat in &headline.caveats {
            self.screen.beside((YELLOW, "Not covered: "), &[(PLAIN, caveat)]);
        }
        self.screen.paragraph(0, &[(DIM, &headline.scope)]);
    }

    fn findings(&mut self) {
        // A drift report has no steps to make room for, and its notes are what the reader came to learn.
        let shows_notes = self.options.verbose || self.report.plan().is_none();
        let (shown, folded): (Vec<_>, Vec<_>) =
            self.report.findings().iter().partition(|finding| shows_notes || !outline::is_minor(finding));
        let in_full = self.options.verbose || shown.len() <= FINDINGS_IN_FULL;
        for group in outline::like_findings(shown) {
            let (full, brief) = group.split_at(if in_full { group.len() } else { 1 });
            full.iter().for_each(|finding| self.finding(finding));
            self.also(group[0], brief);
        }
        if !folded.is_empty() {
            let kinds = outline::like_findings(folded.iter().copied());
            let kinds: Vec<_> = kinds.iter().map(|group| format!("{} ({})", group[0].check, group.len())).collect();
            let title = format!("{}:", counted(folded.len() as u64, "note"));
            self.screen.gap();
            self.screen
                .paragraph(0, &[(BOLD, &title), (PLAIN, &format!("{}.", kinds.join(", "))), (DIM, "See --verbose.")]);
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let screen = &mut self.screen;
        let title = format!("{}[{}]", outline::rank(finding), finding.check);
        screen.gap();
        screen.paragraph(0, &[(style_of(finding), &title), (BOLD, &outline::subject(finding))]);
        screen.paragraph(2, &[(PLAIN, &finding.consequence)]);
        field(screen, 2, "evidence", &finding.evidence);
        let named = if self.options.verbose { usize::MAX } else { outline::NAMED };
        field(screen, 2, "objects", &outline::objects(finding, named, str::to_owned));
        if let Some(location) = finding.location.as_ref().filter(|_| self.options.verbose) {
            field(screen, 2, "source", &location.to_string());
        }
        let step = outline::step_of(finding, self.report.steps());
        let step = step.map(|(number, step)| format!(" (step {number}, {})", step.action)).unwrap_or_default();
        field(screen, 2, "remedy", &format!("{}{step}", finding.remedy));
        field(screen, 2, "accepted", finding.accepted.as_deref().unwrap_or_default());
        let rules = finding.suggestions.iter().map(|rule| outline::rule_item(rule));
        code_field(screen, 2, outline::rules_label(finding), rules);
    }

    /// More findings of the same kind as `first`, a line each. An open decision keeps its likeliest rule.
    fn also(&mut self, first: &Finding, others: &[&Finding]) {
        for (index, finding) in others.iter().take(LISTED).enumerate() {
            let objects = outline::objects(finding, 1, str::to_owned);
            let objects = if objects.is_empty() { objects } else { format!("({objects})") };
            let label = label(2, if index == 0 { "also at" } else { "" });
            self.screen.beside((DIM, &label), &[(BOLD, &outline::subject(finding)), (PLAIN, &objects)]);
            if finding.decision {
                field(&mut self.screen, 4, "", if finding.evidence == first.evidence { "" } else { &finding.evidence });
                code_field(
                    &mut self.screen,
                    4,
                    "",
                    finding.suggestions.iter().take(1).map(|it| outline::rule_item(it)),
                );
            }
        }
        self.more(label(2, "").len(), others.len().saturating_sub(LISTED));
    }

    fn more(&mut self, indent: usize, hidden: usize) {
        if hidden > 0 {
            self.screen.paragraph(indent, &[(DIM, &format!("and {hidden} more; see --verbose"))]);
        }
    }

    fn releases(&mut self, plan: &Plan) {
        let Some(widest) = plan.releases.iter().map(|release| release.name.chars().count()).max() else { return };
        self.screen.heading("Releases", "");
        for release in &plan.releases {
            let (style, choice) = if release.skipped { (DIM, "skip") } else { (BOLD, "install") };
            self.screen
                .beside((style, &format!("  {choice:<8}{:<widest$}  ", release.name)), &[(PLAIN, &release.reason)]);
        }
    }

    fn steps(&mut self, plan: &Plan) {
        let runs = StepRun::digest(&plan.steps);
        let Some(numbers) = runs.iter().map(|run| run.numbers().len()).max() else { return };
        let actions = plan.steps.iter().map(|step| step.action.name().len()).max().unwrap_or_default();
        let remark = match plan.verdict {
            Verdict::NeedsDecision => "(so far; the decisions may change them)",
            Verdict::SafeAsIs => "(if crdplan is to do it)",
            Verdict::NoObjectsChecked => "(for CRDs with no objects)",
            Verdict::SafeWithPlan => "",
        };
        self.screen.heading("Steps", remark);
        let mut release = None;
        for run in runs {
            if let Some(name) = run.steps[0].release.as_ref().filter(|name| release != Some(*name)) {
                self.screen.paragraph(2, &[(DIM, &format!("to {name}:"))]);
                release = Some(name);
            }
            if !self.options.verbose {
                let label = format!("  {:>numbers$} {:<actions$}  ", run.numbers(), run.actions());
                self.screen.beside((BOLD, &label), &[(PLAIN, &run.summary())]);
                continue;
            }
            for (number, step) in (run.start..).zip(run.steps) {
                self.screen.beside((BOLD, &format!("  {number:>numbers$} ")), &[(BOLD, &step.id)]);
                step_details(&mut self.screen, step, numbers + 3);
            }
        }
    }

    fn additions(&mut self, plan: &Plan) {
        let additions: Vec<_> =
            plan.crds.iter().flat_map(|crd| crd.additions.iter().map(move |it| (crd, it))).collect();
        if additions.is_empty() {
            return;
        }
        self.screen.heading("Keep in Git", "(or the next sync removes these additions to the CRDs)");
        let listed = if self.options.verbose { additions.len() } else { LISTED };
        for (crd, addition) in additions.iter().take(listed) {
            let place = format!("{} {}", crd.name, outline::addition_place(addition));
            self.screen.paragraph(2, &[(PLAIN, &place), (DIM, outline::addition_effect(addition))]);
        }
        self.more(2, additions.len().saturating_sub(listed));
        self.screen.code("  as a patch: ", &self.options.kustomize_command());
    }

    fn next(&mut self, plan: &Plan) {
        let advice = match (plan.verdict, &self.options.plan_file) {
            (Verdict::NeedsDecision, _) if plan.decisions().any(|finding| !finding.suggestions.is_empty()) => {
                "write the rules to a file with --suggest-rules FILE, review them, and plan again with --rules FILE."
            }
            (Verdict::NeedsDecision, _) => "follow the remedy of each decision, and plan again.",
            (Verdict::NoObjectsChecked, _) => "check the input, as objects-absent says, before you rely on this plan.",
            _ if plan.steps.is_empty() => return,
            (Verdict::SafeAsIs, None) => "apply the new CRDs as usual, or save this plan with --out PLAN and run it.",
            (_, None) => "save the plan with --out PLAN, and run it with crdplan apply PLAN.",
            (_, Some(_)) => {
                self.screen.gap();
                return self.screen.code("next: ", &self.options.command("apply"));
            }
        };
        self.screen.gap();
        self.screen.beside((DIM, "next: "), &[(PLAIN, advice)]);
    }
}
