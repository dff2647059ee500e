//! The report for a terminal.

use anstyle::Style;

use super::by_object::ByObject;
use super::headline::Headline;
use super::judgement::Mood;
use super::next::{self, Next};
use super::outline::{self, NAMED_IN_BRIEF, Rank};
use super::screen::{BOLD, DIM, GREEN, MAGENTA, PLAIN, RED, Screen, YELLOW};
use super::step_groups::{Row, rows};
use super::{Options, Report, View, samples, tasks};
use crate::check::{Finding, Verdict};
use crate::plan::{Plan, Step};
use crate::words::counted;

/// Up to this many findings are all shown in full. Past it, the first of each kind stands for the others.
const FINDINGS_IN_FULL: usize = 5;
/// How many lines a folded list keeps.
const LISTED: usize = 6;
const LABEL_WIDTH: usize = 10;
const HEADLINE_LABEL_WIDTH: usize = 13;

pub fn render(report: &Report, options: &Options) -> String {
    let mut text = Text { screen: Screen::new(options.width), report, options };
    text.headline();
    match options.view {
        View::Finding => text.findings(),
        View::Object | View::Namespace => text.objects(),
    }
    if let Some(plan) = report.plan().filter(|_| options.view == View::Finding) {
        text.samples(plan);
        text.releases(plan);
        text.steps(plan);
        text.additions(plan);
        text.optional_rules(plan);
    }
    if options.view == View::Finding {
        next_lines(&mut text.screen, &next::of(report, options));
    }
    text.screen.finish()
}

/// Everything about the steps of one phase, for the person who is about to approve them. They do the same to
/// different CRDs, so the first is shown in full, and the others by what they do.
pub fn phase_card(steps: &[&Step], report_command: &str, width: usize) -> String {
    let mut screen = Screen::new(width);
    let Some((first, others)) = steps.split_first() else { return String::new() };
    screen.paragraph(0, &[(BOLD, &first.id)]);
    step_details(&mut screen, first, outline::by_hand(first, report_command).as_deref(), 2);
    let mut ids_by_effect = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    for step in others {
        ids_by_effect.entry(&step.what).or_default().push(&step.id);
    }
    for (what, ids) in ids_by_effect {
        screen.paragraph(0, &[(BOLD, &ids.join(", "))]);
        screen.paragraph(2, &[(PLAIN, what)]);
    }
    screen.finish()
}

fn step_details(screen: &mut Screen, step: &Step, by_hand: Option<&str>, indent: usize) {
    screen.paragraph(indent, &[(PLAIN, &step.what)]);
    for (name, sentence) in [("why", &step.why), ("needs", &step.precondition), ("rollback", &step.undo)] {
        field(screen, indent, name, sentence);
    }
    code_field(screen, indent, "by hand", by_hand.into_iter().flat_map(str::lines));
}

fn label(indent: usize, name: &str) -> String {
    format!("{:indent$}{name:<LABEL_WIDTH$}", "")
}

pub fn field(screen: &mut Screen, indent: usize, name: &str, text: &str) {
    if !text.is_empty() {
        screen.beside((DIM, &label(indent, name)), &[(PLAIN, text)]);
    }
}

pub fn code_field(screen: &mut Screen, indent: usize, name: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for (index, line) in lines.into_iter().enumerate() {
        screen.code(&label(indent, if index == 0 { name } else { "" }), line.as_ref());
    }
}

pub fn style_of_mood(mood: Mood) -> Style {
    match mood {
        Mood::Good => GREEN,
        Mood::Careful => YELLOW,
        Mood::Stop => RED,
    }
}

pub fn style_of(rank: Rank) -> Style {
    match rank {
        Rank::Decision => MAGENTA,
        Rank::Error => RED,
        Rank::Warning => YELLOW,
        Rank::Note => BOLD,
    }
}

struct Text<'a> {
    screen: Screen,
    report: &'a Report<'a>,
    options: &'a Options,
}

impl Text<'_> {
    fn headline(&mut self) {
        let Headline { judgement, subject, summary, tasks, caveats, scope } = Headline::of(self.report);
        let style = style_of_mood(judgement.mood);
        let screen = &mut self.screen;
        screen.paragraph(0, &[(style, &format!("{}.", judgement.title)), (PLAIN, &judgement.meaning)]);
        if self.report.is_about_nothing() {
            return;
        }
        if let Some(subject) = &subject {
            screen.paragraph(0, &[(BOLD, subject)]);
        }
        let label = |name: &str| format!("{name:<HEADLINE_LABEL_WIDTH$}");
        for (name, sentences) in &summary {
            for (index, line) in sentences.iter().enumerate() {
                let bullet = if sentences.len() > 1 { "- " } else { "" };
                screen.beside((DIM, &(label(if index == 0 { name } else { "" }) + bullet)), &[(PLAIN, line)]);
            }
        }
        for (number, task) in (1..).zip(&tasks) {
            let name = label(if number == 1 { "you" } else { "" });
            let bullet = if tasks.len() > 1 { format!("{number}. ") } else { String::new() };
            screen.beside((DIM, &(name + &bullet)), &[(PLAIN, &task.text)]);
        }
        caveat_lines(screen, &caveats);
        screen.paragraph(0, &[(DIM, &scope)]);
    }

    fn findings(&mut self) {
        // A drift report has no steps to make room for, and its notes are what the reader came to learn.
        let shows_notes = self.options.verbose || matches!(self.report, Report::Drift { .. });
        let (shown, folded): (Vec<_>, Vec<_>) =
            self.report.findings().iter().partition(|finding| shows_notes || !outline::is_minor(finding));
        let fits_in_full = shown.len() <= FINDINGS_IN_FULL && !self.report.is_harmless();
        let in_full = self.options.verbose || fits_in_full;
        for group in outline::like_findings(shown) {
            let (full, brief) = group.split_at(if in_full { group.len() } else { 1 });
            for finding in full {
                self.finding(finding);
            }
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

    fn title(&self, finding: &Finding) -> (Style, String) {
        let rank = self.report.rank(finding);
        (style_of(rank), format!("{rank}[{}]", finding.check))
    }

    fn finding(&mut self, finding: &Finding) {
        let (style, title) = self.title(finding);
        let screen = &mut self.screen;
        screen.gap();
        screen.paragraph(0, &[(style, &title), (BOLD, &outline::subject(finding))]);
        screen.paragraph(2, &[(PLAIN, &finding.consequence)]);
        field(screen, 2, "evidence", &finding.evidence);

        let most = if self.options.verbose { usize::MAX } else { NAMED_IN_BRIEF };
        let mut objects = outline::objects(finding, most, str::to_owned);
        if finding.examples.len() > most {
            objects += " (see --verbose)";
        } else if outline::unnamed(finding) > 0 && !finding.examples.is_empty() {
            objects += " (see --max-names)";
        }
        field(screen, 2, "objects", &objects);
        if let Some(witness) = &finding.witness {
            let (line, is_whole) = outline::witness_line(witness);
            code_field(screen, 2, "witness", [line]);
            field(screen, 2, "", if is_whole { "" } else { outline::WITNESS_IS_ABRIDGED });
        }
        // An author goes straight to the line. The reader of a plan seldom has the CRD's file open.
        let shows_source = self.options.verbose || matches!(self.report, Report::Diff(_));
        if shows_source && let Some(location) = &finding.location {
            field(screen, 2, "source", &self.options.relative(location).to_string());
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
            let subject = outline::subject(finding);
            let has_same_subject = subject == outline::subject(first);
            let title =
                if subject.is_empty() { (PLAIN, finding.consequence.as_str()) } else { (BOLD, subject.as_str()) };
            self.screen.beside((DIM, &label), &[title, (PLAIN, &objects)]);
            if (finding.decision || has_same_subject) && finding.evidence != first.evidence {
                field(&mut self.screen, 4, "", &finding.evidence);
            }
            if finding.accepted != first.accepted {
                field(&mut self.screen, 4, "", finding.accepted.as_deref().unwrap_or_default());
            }
            if finding.decision {
                code_field(&mut self.screen, 4, "", finding.suggestions.first().map(|it| outline::rule_item(it)));
            }
        }
        self.more(2 + LABEL_WIDTH, others.len().saturating_sub(LISTED));
    }

    fn more(&mut self, indent: usize, hidden: usize) {
        if hidden > 0 {
            self.screen.paragraph(indent, &[(DIM, &format!("and {hidden} more; see --verbose"))]);
        }
    }

    fn objects(&mut self) {
        let view = ByObject::of(self.report.findings(), self.options.verbose);
        for namespace in &view.namespaces {
            self.screen.heading(namespace.title(), &format!("({})", counted(namespace.objects.len() as u64, "object")));
            if self.options.view == View::Namespace {
                for (finding, objects) in &namespace.findings {
                    let (style, title) = self.title(finding);
                    self.screen.paragraph(2, &[(style, &title), (BOLD, &outline::subject(finding))]);
                    let names: Vec<_> = objects.iter().map(|object| object.name.as_str()).collect();
                    self.screen.paragraph(4, &[(PLAIN, &names.join(", "))]);
                }
                continue;
            }
            for object in &namespace.objects {
                self.screen.paragraph(2, &[(BOLD, &object.name.to_string()), (DIM, object.crd)]);
                for finding in &object.findings {
                    let (style, title) = self.title(finding);
                    self.screen.paragraph(4, &[(style, &title), (PLAIN, &finding.consequence)]);
                }
            }
        }
        self.screen.gap();
        if let Some(caveat) = view.caveat() {
            self.screen.paragraph(0, &[(YELLOW, &caveat)]);
        }
        let left_out = if self.options.verbose { "Findings" } else { "Notes, and findings" };
        self.screen.paragraph(0, &[(DIM, &format!("{left_out} that name no object, are not in this view."))]);
    }

    fn samples(&mut self, plan: &Plan) {
        if !self.options.verbose || plan.crds.iter().all(|crd| crd.samples.is_empty()) {
            return;
        }
        self.screen.heading("Examples", "(today | after a plain apply | after the plan)");
        let mut needs_legend = false;
        for crd in &plan.crds {
            for sample in &crd.samples {
                self.screen.paragraph(2, &[(BOLD, &sample.object.to_string()), (DIM, &crd.name)]);
                let rows = samples::rows(sample);
                needs_legend |= samples::need_legend(&rows);
                for row in rows {
                    let cells = row.cells.map(|cell| cell.text).join(" | ");
                    self.screen.paragraph(4, &[(PLAIN, &format!("{}: {cells}", row.path))]);
                }
            }
        }
        if needs_legend {
            self.screen.paragraph(2, &[(DIM, samples::LEGEND)]);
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
        if plan.steps.is_empty() || self.report.is_harmless() && !self.options.verbose {
            return;
        }
        let rows = rows(plan);
        let numbers = rows.iter().map(|row| row.numbers().len()).max().unwrap_or_default();
        let actions = plan.steps.iter().map(|step| step.action.name().len()).max().unwrap_or_default();
        let remark = match plan.verdict {
            Verdict::NeedsDecision => "(so far; the decisions may change them)",
            Verdict::SafeAsIs => "(if crdplan is to do it)",
            Verdict::SafeWithPlan => "",
        };
        self.screen.heading("Steps", remark);
        let mut release = None;
        for row in &rows {
            let group = match row {
                Row::Steps(group) => group,
                Row::Task(task) => {
                    self.screen
                        .beside((YELLOW, &format!("  {:numbers$} {:<actions$}  ", "", "you")), &[(YELLOW, task)]);
                    continue;
                }
            };
            let first = &group.steps[0];
            if first.release.is_some() && first.release.as_ref() != release {
                release = first.release.as_ref();
                self.screen.paragraph(2, &[(DIM, &format!("to {}:", first.release.as_deref().unwrap_or_default()))]);
            }
            let (style, who) = if tasks::is_done_by_hand(plan, first) { (YELLOW, "You:") } else { (BOLD, "") };
            if !self.options.verbose {
                let label = format!("  {:>numbers$} {:<actions$}  ", group.numbers(), group.actions());
                self.screen.beside((style, &label), &[(style, who), (PLAIN, &group.summary())]);
                continue;
            }
            for (number, step) in (group.start..).zip(group.steps) {
                self.screen.beside((style, &format!("  {number:>numbers$} ")), &[(style, &step.id)]);
                step_details(&mut self.screen, step, self.options.by_hand(step).as_deref(), numbers + 3);
            }
        }
        if self.options.verbose {
            self.screen.paragraph(2, &[(DIM, &tasks::rollback_sentence(self.options))]);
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
        let how = tasks::how_to_keep(plan, self.options);
        self.screen.paragraph(2, &[(DIM, how.advice)]);
        self.screen.code("    ", &how.command);
    }

    fn optional_rules(&mut self, plan: &Plan) {
        let offers_rules = plan.findings.iter().any(|it| !it.suggestions.is_empty() && !outline::is_minor(it));
        if offers_rules && plan.verdict != Verdict::NeedsDecision {
            self.screen.gap();
            let advice = "--suggest-rules FILE writes the optional rules to a file, which --rules FILE reads.";
            self.screen.paragraph(0, &[(DIM, advice)]);
        }
    }
}

pub fn caveat_lines(screen: &mut Screen, caveats: &[tasks::Task<'_>]) {
    for caveat in caveats {
        screen.beside((YELLOW, "Not covered: "), &[(PLAIN, &caveat.text)]);
    }
}

pub fn next_lines(screen: &mut Screen, lines: &[Next]) {
    if !lines.is_empty() {
        screen.gap();
    }
    for (index, line) in lines.iter().enumerate() {
        let label = if index == 0 { "next: " } else { "      " };
        match line {
            Next::Advice(advice) => screen.beside((DIM, label), &[(PLAIN, advice)]),
            Next::Command(command) => screen.code(label, command),
        }
    }
}
