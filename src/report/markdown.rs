//! The report for a pull-request comment.

use askama::filters::{Html, escape};

use super::by_object::{ByObject, Namespace};
use super::escape::terminal_safe;
use super::headline::Headline;
use super::judgement::Mood;
use super::next::{self, Next};
use super::outline::{self, NAMED_IN_BRIEF};
use super::step_groups::{Row, rows};
use super::{Options, Report, View, graph, prose, samples, suggest, tasks};
use crate::check::Finding;
use crate::plan::Plan;
use crate::plan::model::file::{CrdChange, Passage};
use crate::words::{clipped, counted};

/// GitHub takes 65,536 characters. Counting bytes errs on the safe side, and the rest is for a CI job's own lines.
pub const COMMENT_BYTES: usize = 64_000;
/// The most that a section other than the findings may take.
const SECTION_BYTES: usize = 5_000;
/// The longest name or sentence, in characters.
const LONGEST_TEXT: usize = 1_000;
/// Up to this many findings start unfolded.
const UNFOLDED: usize = 3;
/// A forge takes a while to draw each Mermaid graph.
const GRAPHS: usize = 3;
/// How many objects each finding names: the first of these with which all findings fit.
const NAME_LIMITS: [usize; 3] = [usize::MAX, 100, NAMED_IN_BRIEF];

pub fn render(report: &Report, options: &Options) -> String {
    let markdown = Markdown { report, options };
    let opening = markdown.headline();
    if options.view != View::Finding {
        return markdown.objects().within(COMMENT_BYTES.saturating_sub(opening.len())).after(opening);
    }
    let (notes, findings): (Vec<_>, Vec<_>) = report.findings().iter().partition(|it| outline::is_minor(it));
    let opening = markdown.overview(&findings).within(SECTION_BYTES).after(opening);
    let mut sections = vec![markdown.rules_file(&findings), markdown.notes(&notes)];
    if let Some(plan) = report.plan() {
        sections.push(releases(plan));
        // Nobody has to run a harmless plan, so its steps and their effects would only fill the screen.
        if !report.is_harmless() || options.verbose {
            sections.extend([markdown.namespaces(), examples(plan), markdown.steps(plan), markdown.additions(plan)]);
            sections.push(graphs(plan));
        }
    }
    let closing: String = sections.iter().map(|section| section.within(SECTION_BYTES).text).collect();
    let room = COMMENT_BYTES.saturating_sub(opening.len() + closing.len());
    let mut list = Fitted::default();
    for most_names in NAME_LIMITS {
        list = markdown.findings(&findings, most_names).within(room);
        if list.is_whole {
            break;
        }
    }
    list.after(opening) + &closing
}

/// A part of the report that can be cut short between its items.
pub struct Section {
    opening: String,
    items: Vec<String>,
    closing: String,
}

#[derive(Default)]
pub struct Fitted {
    text: String,
    is_whole: bool,
}

impl Fitted {
    pub fn after(self, earlier: String) -> String {
        earlier + &self.text
    }
}

impl Section {
    pub fn new(opening: &str, items: impl IntoIterator<Item = String>) -> Self {
        Self { opening: opening.to_owned(), items: items.into_iter().collect(), closing: String::new() }
    }

    fn ending_with(self, paragraph: Option<&str>) -> Self {
        Self { closing: paragraph.map(|text| format!("\n{}\n", sentence(text))).unwrap_or_default(), ..self }
    }

    fn folded(self, summary: &str) -> Self {
        let opening = format!("<details><summary>{summary}</summary>\n\n{}", self.opening);
        Self { opening, closing: self.closing + "\n</details>\n", ..self }
    }

    pub fn within(&self, bytes: usize) -> Fitted {
        if self.items.is_empty() {
            return Fitted { text: String::new(), is_whole: true };
        }
        let omission = |count: usize| format!("\n_{count} more did not fit here. The HTML report has them all._\n");
        let room = bytes.saturating_sub(omission(self.items.len()).len() + self.closing.len());
        let mut text = format!("\n{}", self.opening);
        let mut shown = 0;
        while let Some(item) = self.items.get(shown)
            && text.len() + item.len() <= room
        {
            text.push_str(item);
            shown += 1;
        }
        let is_whole = shown == self.items.len();
        if !is_whole {
            text.push_str(&omission(self.items.len() - shown));
        }
        Fitted { text: text + &self.closing, is_whole }
    }
}

struct Markdown<'a> {
    report: &'a Report<'a>,
    options: &'a Options,
}

impl Markdown<'_> {
    fn headline(&self) -> String {
        let Headline { judgement, subject, summary, tasks, caveats, scope } = Headline::of(self.report);
        let sign = sign(judgement.mood);
        if self.report.is_about_nothing() {
            return format!("{sign} **crdplan: {}.** {}\n", judgement.title, judgement.meaning);
        }
        let subject = subject.map(|subject| format!("{}. ", sentence(&subject))).unwrap_or_default();
        let mut text = format!("## {sign} crdplan: {}\n\n{subject}{}\n", judgement.title, judgement.meaning);
        if !summary.is_empty() || !tasks.is_empty() {
            text.push('\n');
        }
        for (label, sentences) in &summary {
            let joint = if sentences.len() > 1 { "\n  - " } else { " " };
            let lines: String = sentences.iter().map(|line| format!("{joint}{}", sentence(line))).collect();
            text += &format!("- **{}:**{lines}\n", prose::capitalised(label));
        }
        if let [task] = &tasks[..] {
            text += &format!("- **You:** {}\n", sentence(&task.text));
        } else if !tasks.is_empty() {
            text += "- **You:**\n";
            text.extend((1..).zip(&tasks).map(|(number, task)| format!("  {number}. {}\n", sentence(&task.text))));
        }
        for caveat in &caveats {
            text += &format!("\n> **Not covered:** {}\n", sentence(&caveat.text));
        }
        text + &next_paragraph(&next::of(self.report, self.options)) + &format!("\n{scope}\n")
    }

    /// One row for each kind of finding, so that a cut report still shows every kind.
    fn overview(&self, findings: &[&Finding]) -> Section {
        let mut rows = Vec::new();
        if findings.len() > UNFOLDED && !self.report.is_harmless() {
            for group in outline::like_findings(findings.iter().copied()) {
                let crds = sentence(&outline::crds_of(&group).unwrap_or_default());
                rows.push(row(&[
                    self.report.rank(group[0]).to_string(),
                    code(&group[0].check),
                    group.len().to_string(),
                    crds,
                ]));
            }
        }
        Section::new("| | Check | Findings | In |\n|---|---|--:|---|\n", rows)
    }

    fn findings(&self, findings: &[&Finding], most_names: usize) -> Section {
        if self.report.is_harmless() && !self.options.verbose && findings.len() > 1 {
            let line =
                |finding: &&Finding| format!("- **{}** {}\n", self.report.rank(finding), brief(finding, most_names));
            return Section::new("", findings.iter().map(line));
        }
        let open = if findings.len() <= UNFOLDED { " open" } else { "" };
        let details = |finding: &&Finding| {
            let mut summary = format!("<b>{}</b> <code>{}</code>", self.report.rank(finding), html(&finding.check));
            let subject = outline::subject(finding);
            if !subject.is_empty() {
                summary += &format!(" · <code>{}</code>", html(&subject));
            }
            if finding.count > 0 {
                summary += &format!(" · {}", counted(finding.count, "object"));
            }
            if finding.accepted.is_some() {
                summary += " · accepted";
            }
            format!("<details{open}><summary>{summary}</summary>\n\n{}\n</details>\n", self.body(finding, most_names))
        };
        Section::new("### Findings\n\n", findings.iter().map(details))
    }

    fn body(&self, finding: &Finding, most_names: usize) -> String {
        let step = outline::step_of(finding, self.report.steps());
        let step = step.map(|(number, step)| format!(" (step {number}, `{}`)", step.action)).unwrap_or_default();
        let mut objects = outline::objects(finding, most_names, code);
        if finding.examples.len() > most_names {
            objects += ", which the HTML report names";
        }
        let source = finding.location.as_ref().map(|location| code(&self.options.shortened(location)));
        let facts = [
            ("Effect", sentence(&finding.consequence)),
            ("Evidence", sentence(&finding.evidence)),
            ("Objects", objects),
            ("Source", source.unwrap_or_default()),
            ("Remedy", sentence(&finding.remedy) + &step),
            ("Accepted", sentence(finding.accepted.as_deref().unwrap_or_default())),
        ];
        let facts = facts.iter().filter(|(_, text)| !text.is_empty());
        let mut body: String = facts.map(|(name, text)| format!("- **{name}:** {text}\n")).collect();
        // The witness is one line that starts with a brace, so it cannot close the fence.
        if let Some(witness) = &finding.witness {
            let (line, is_whole) = outline::witness_line(witness);
            let remark = if is_whole { String::new() } else { format!(" {}", outline::WITNESS_IS_ABRIDGED) };
            body += &format!("\nThe old CRD accepts this witness.{remark}\n\n```yaml\n{}\n```\n", terminal_safe(&line));
        }
        body + &suggested_rules(finding)
    }

    fn rules_file(&self, findings: &[&Finding]) -> Section {
        let shows_rules = !self.report.is_harmless() || self.options.verbose || findings.len() == 1;
        let mut items = Vec::new();
        if shows_rules && findings.iter().any(|finding| !finding.suggestions.is_empty()) {
            items.push(format!("{}\n\n```yaml\n{}```\n", sentence(suggest::HOW_TO_USE_RULES), suggest::file_header()));
        }
        Section::new("", items).folded("The rules file")
    }

    /// One line for each check, unless the report is verbose.
    fn notes(&self, notes: &[&Finding]) -> Section {
        let mut items = Vec::new();
        for group in outline::like_findings(notes.iter().copied()) {
            if self.options.verbose || group.len() == 1 {
                items.extend(group.iter().map(|note| format!("- {}\n", brief(note, NAMED_IN_BRIEF))));
            } else {
                let crds = outline::crds_of(&group).map(|crds| format!(" in {}", sentence(&crds))).unwrap_or_default();
                let example = sentence(&group[0].consequence);
                items.push(format!("- {}, {} times{crds}. The first: {example}\n", code(&group[0].check), group.len()));
            }
        }
        Section::new("", items).folded(&counted(notes.len() as u64, "note"))
    }

    /// The whole report under `--by object` or `--by namespace`.
    fn objects(&self) -> Section {
        let view = ByObject::of(self.report.findings(), self.options.verbose);
        let mut items = Vec::new();
        for namespace in &view.namespaces {
            items.push(format!("\n### {}\n\n", code(namespace.title())));
            if self.options.view == View::Namespace {
                items.extend(self.findings_in(namespace));
                continue;
            }
            for object in &namespace.objects {
                let mut item = format!("- {} in {}\n", code(&object.name.to_string()), code(object.crd));
                for finding in &object.findings {
                    item += &format!("  - **{}** {}\n", self.report.rank(finding), sentence(&finding.consequence));
                }
                items.push(item);
            }
        }
        Section::new("", items).ending_with(view.caveat().as_deref())
    }

    fn findings_in(&self, namespace: &Namespace<'_>) -> Vec<String> {
        let mut lines = Vec::new();
        for (finding, objects) in &namespace.findings {
            let names: Vec<_> = objects.iter().map(|object| code(&object.name)).collect();
            let (check, subject) = (code(&finding.check), code(&outline::subject(finding)));
            lines.push(format!("- **{}** {check} {subject}: {}\n", self.report.rank(finding), names.join(", ")));
        }
        lines
    }

    /// Lets a team see at a glance whether the upgrade concerns it.
    fn namespaces(&self) -> Section {
        let view = ByObject::of(self.report.findings(), false);
        let mut rows = Vec::new();
        if view.namespaces.len() > 1 {
            for namespace in &view.namespaces {
                let groups = outline::like_findings(namespace.findings.iter().map(|(finding, _)| *finding));
                let checks: Vec<_> = groups.iter().map(|group| code(&group[0].check)).collect();
                rows.push(row(&[code(namespace.title()), namespace.objects.len().to_string(), checks.join(", ")]));
            }
        }
        Section::new("| Namespace | Affected objects | Checks |\n|---|--:|---|\n", rows)
            .ending_with(view.caveat().as_deref())
            .folded("By namespace")
    }

    fn steps(&self, plan: &Plan) -> Section {
        let line = |line: Row<'_>| match line {
            Row::Task(task) => row(&[String::new(), "**you**".into(), sentence(&task)]),
            Row::Steps(group) => {
                let first = &group.steps[0];
                let release = first.release.as_deref().map(|name| format!(" to {}", code(name))).unwrap_or_default();
                let who = if tasks::is_done_by_hand(plan, first) { "**You:** " } else { "" };
                let what = format!("{who}{}", sentence(&group.summary()));
                row(&[group.numbers(), format!("`{}`{release}", group.actions()), what])
            }
        };
        Section::new("### Steps\n\n| | Action | What |\n|--:|---|---|\n", rows(plan).into_iter().map(line))
            .ending_with(Some(&tasks::rollback_sentence(self.options)))
    }

    fn additions(&self, plan: &Plan) -> Section {
        let mut items = Vec::new();
        for crd in &plan.crds {
            for addition in &crd.additions {
                let place = code(&format!("{} {}", crd.name, outline::addition_place(addition)));
                items.push(format!("- {place} {}\n", outline::addition_effect(addition)));
            }
        }
        let how = tasks::how_to_keep(plan, self.options);
        let section =
            Section::new("### Keep in Git\n\nThe next sync would remove these additions to the CRDs.\n\n", items);
        Section { closing: format!("\n{} {}\n", sentence(how.advice), code(&how.command)), ..section }
    }
}

pub fn next_paragraph(lines: &[Next]) -> String {
    let part = |line: &Next| match line {
        Next::Advice(advice) => format!(" {}", sentence(advice)),
        Next::Command(command) => format!(" {}", code(command)),
    };
    if lines.is_empty() {
        String::new()
    } else {
        format!("\n**Next:**{}\n", lines.iter().map(part).collect::<String>())
    }
}

/// A finding on one line.
fn brief(finding: &Finding, most_names: usize) -> String {
    let objects = outline::objects(finding, most_names, code);
    let objects = if objects.is_empty() { objects } else { format!(" ({objects})") };
    format!(
        "{} {}: {}{objects}",
        code(&finding.check),
        code(&outline::subject(finding)),
        sentence(&finding.consequence)
    )
}

fn examples(plan: &Plan) -> Section {
    let mut lines = Vec::new();
    let mut needs_legend = false;
    for crd in &plan.crds {
        // One object for each CRD shows the pattern.
        let Some(sample) = crd.samples.first() else { continue };
        let rows = samples::rows(sample);
        needs_legend |= samples::need_legend(&rows);
        for (index, field) in rows.into_iter().enumerate() {
            let object = if index == 0 {
                code(&format!("{} {}", outline::plural(&crd.name), sample.object))
            } else {
                String::new()
            };
            let [today, plain, planned] = field.cells.map(|cell| code(&cell.text));
            lines.push(row(&[object, code(&field.path), today, plain, planned]));
        }
    }
    Section::new("| Object | Field | Today | After a plain apply | After the plan |\n|---|---|---|---|---|\n", lines)
        .ending_with(needs_legend.then_some(samples::LEGEND))
        .folded("Examples")
}

fn releases(plan: &Plan) -> Section {
    let rows = plan.releases.iter().map(|release| {
        let choice = if release.skipped { "skip" } else { "**install**" };
        row(&[code(&release.name), choice.into(), sentence(&release.reason)])
    });
    Section::new("### Releases\n\n| Release | | Why |\n|---|---|---|\n", rows)
}

/// The graphs of CRDs whose stored objects change version. Those with the same graph share one.
fn graphs(plan: &Plan) -> Section {
    let mut crds = graph::worth_drawing(&plan.crds);
    crds.retain(|crd| {
        crd.change == CrdChange::Changed && crd.graph.edges.iter().any(|it| it.on_route && it.by != Passage::Unchanged)
    });
    let total = crds.len();
    crds.sort_by_key(|crd| std::cmp::Reverse(crd.graph.edges.iter().filter(|edge| edge.on_route).count()));
    crds.dedup_by(|a, b| a.graph == b.graph);
    crds.truncate(GRAPHS);
    let pictures = crds.iter().map(|crd| format!("```mermaid\n{}```\n", graph::mermaid(&[crd], &plan.releases)));
    let part = if total > crds.len() { format!(" ({} of {total} CRDs)", crds.len()) } else { String::new() };
    Section::new("Thick arrows are the route that stored data takes.\n\n", pictures)
        .folded(&format!("Version graph{part}"))
}

pub fn sign(mood: Mood) -> &'static str {
    match mood {
        Mood::Good => "✅",
        Mood::Careful => "⚠️",
        Mood::Stop => "⛔",
    }
}

/// Each line of the block starts with a dash, so none can close the fence.
pub fn suggested_rules(finding: &Finding) -> String {
    if finding.suggestions.is_empty() {
        return String::new();
    }
    let rules = finding.suggestions.iter().map(|rule| format!("{}\n", terminal_safe(&outline::rule_item(rule))));
    let lead = if finding.decision { "To settle it, add" } else { "You may add" };
    let which = if finding.suggestions.len() > 1 { "one of these rules" } else { "this rule" };
    format!("\n{lead} {which} to the rules file:\n\n```yaml\n{}```\n", rules.collect::<String>())
}

pub fn row(cells: &[String]) -> String {
    cells.iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
}

/// Escapes would not do: a forge finds mentions, issue numbers and links in escaped text too, but never in code.
pub fn sentence(text: &str) -> String {
    let spans = prose::spans(&terminal_safe(&clipped(text, LONGEST_TEXT)));
    spans.into_iter().map(|span| if span.is_code { code(&span.text) } else { span.text }).collect()
}

pub fn code(text: &str) -> String {
    let text = terminal_safe(&clipped(text, LONGEST_TEXT)).into_owned();
    match text.split(|character| character != '`').map(str::len).max().unwrap_or_default() {
        _ if text.is_empty() => text,
        0 => format!("`{text}`"),
        longest_run => format!("{fence} {text} {fence}", fence = "`".repeat(longest_run + 1)),
    }
}

pub fn html(text: &str) -> String {
    let Ok(escaped) = escape(terminal_safe(&clipped(text, LONGEST_TEXT)).into_owned(), Html);
    escaped.to_string()
}
