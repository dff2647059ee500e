//! The report for a pull-request comment.

use askama::filters::{Html, escape};

use super::escape::terminal_safe;
use super::headline::{Headline, Mood};
use super::outline::{self, clipped};
use super::runs::StepRun;
use super::{Options, Report, graph, prose};
use crate::check::Finding;
use crate::plan::model::file::CrdChange;
use crate::words::counted;

/// GitHub takes 65,536 characters. Counting bytes errs on the safe side, and the rest is for a CI job's own lines.
const COMMENT_BYTES: usize = 64_000;
/// The most that a section other than the findings may take.
const SECTION_BYTES: usize = 6_000;
/// The longest name or sentence, in characters.
const LONGEST_TEXT: usize = 1_000;
/// Up to this many findings start unfolded.
const UNFOLDED: usize = 3;
/// A forge takes a while to draw each Mermaid graph.
const GRAPHS: usize = 5;

pub fn render(report: &Report, options: &Options) -> String {
    let (notes, findings): (Vec<_>, Vec<_>) = report.findings().iter().partition(|it| outline::is_minor(it));
    let opening = headline(report) + &overview(report).within(SECTION_BYTES);
    let closing = [releases(report), steps(report), undo(report), additions(report, options), graphs(report)];
    let closing: String = closing.iter().map(|section| section.within(SECTION_BYTES)).collect();
    let notes = note_list(&notes).within(SECTION_BYTES);
    let room = COMMENT_BYTES.saturating_sub(opening.len() + notes.len() + closing.len());
    opening + &finding_list(&findings, report).within(room) + &notes + &closing
}

/// A part of the report that can be cut short between its items.
struct Section {
    opening: String,
    items: Vec<String>,
    closing: String,
}

impl Section {
    fn new(opening: &str, items: impl IntoIterator<Item = String>) -> Self {
        Self { opening: opening.to_owned(), items: items.into_iter().collect(), closing: String::new() }
    }

    fn folded(self, summary: &str) -> Self {
        let opening = format!("<details><summary>{summary}</summary>\n\n{}", self.opening);
        Self { opening, closing: self.closing + "\n</details>\n", ..self }
    }

    fn within(&self, bytes: usize) -> String {
        if self.items.is_empty() {
            return String::new();
        }
        let omission = |count: usize| format!("\n_{count} more did not fit here. The HTML report has them all._\n");
        let room = bytes.saturating_sub(omission(self.items.len()).len() + self.closing.len());
        let (mut text, mut left_out) = (format!("\n{}", self.opening), 0);
        for item in &self.items {
            if left_out == 0 && text.len() + item.len() <= room {
                text.push_str(item);
            } else {
                left_out += 1;
            }
        }
        if left_out > 0 {
            text.push_str(&omission(left_out));
        }
        text + &self.closing
    }
}

fn headline(report: &Report) -> String {
    let headline = Headline::of(report);
    let sign = match headline.mood {
        Mood::Good => "✅",
        Mood::Careful => "⚠️",
        Mood::Stop => "⛔",
    };
    let caveats = headline.caveats.iter().map(|caveat| format!("\n> **Not covered:** {}\n", sentence(caveat)));
    let caveats: String = caveats.collect();
    format!("## {sign} crdplan: {}\n\n{} {}\n{caveats}", headline.verdict, headline.meaning, headline.scope)
}

/// One row for each kind of finding, so that a cut report still shows every kind.
fn overview(report: &Report) -> Section {
    let findings = report.findings().iter().filter(|finding| !outline::is_minor(finding));
    let row = |group: &Vec<&Finding>| {
        let mut crds: Vec<_> = group.iter().map(|finding| finding.crd.as_str()).collect();
        crds.sort_unstable();
        crds.dedup();
        let place = if let [only] = crds[..] { code(only) } else { counted(crds.len() as u64, "CRD") };
        row(&[outline::rank(group[0]).to_owned(), code(&group[0].check), group.len().to_string(), place])
    };
    let groups = if findings.clone().count() > UNFOLDED { outline::like_findings(findings) } else { Vec::new() };
    Section::new("| | Check | Findings | In |\n|---|---|--:|---|\n", groups.iter().map(row))
}

fn finding_list(findings: &[&Finding], report: &Report) -> Section {
    let open = if findings.len() <= UNFOLDED { " open" } else { "" };
    let details = |finding: &&Finding| {
        let count = if finding.count > 0 { format!(" · {}", counted(finding.count, "object")) } else { String::new() };
        let (rank, check, subject) = (outline::rank(finding), html(&finding.check), html(&outline::subject(finding)));
        let summary = format!("<b>{rank}</b> <code>{check}</code> · <code>{subject}</code>{count}");
        let summary = summary.replace(" · <code></code>", "");
        format!("<details{open}><summary>{summary}</summary>\n\n{}\n</details>\n", finding_body(finding, report))
    };
    Section::new("### Findings\n\n", findings.iter().map(details))
}

fn finding_body(finding: &Finding, report: &Report) -> String {
    let step = outline::step_of(finding, report.steps());
    let step = step.map(|(number, step)| format!(" (step {number}, `{}`)", step.action)).unwrap_or_default();
    let facts = [
        ("Effect", sentence(&finding.consequence)),
        ("Evidence", sentence(&finding.evidence)),
        ("Objects", outline::objects(finding, outline::NAMED, code)),
        ("Source", finding.location.as_ref().map(|location| code(&location.to_string())).unwrap_or_default()),
        ("Remedy", sentence(&finding.remedy) + &step),
        ("Accepted", sentence(finding.accepted.as_deref().unwrap_or_default())),
    ];
    let facts = facts.iter().filter(|(_, text)| !text.is_empty());
    let mut body: String = facts.map(|(name, text)| format!("- **{name}:** {text}\n")).collect();
    if !finding.suggestions.is_empty() {
        // Each line starts with a dash, so none can close the fence.
        let rules = finding.suggestions.iter().map(|rule| format!("{}\n", terminal_safe(&outline::rule_item(rule))));
        let lead = if finding.decision { "To decide it, add" } else { "You may add" };
        let which = if finding.suggestions.len() > 1 { "one of these rules" } else { "this rule" };
        body += &format!("\n{lead} {which}:\n\n```yaml\n{}```\n", rules.collect::<String>());
    }
    body
}

fn note_list(notes: &[&Finding]) -> Section {
    let item = |note: &&Finding| {
        let objects = Some(outline::objects(note, outline::NAMED, code)).filter(|objects| !objects.is_empty());
        let objects = objects.map(|objects| format!(" ({objects})")).unwrap_or_default();
        format!("- {} {}: {}{objects}\n", code(&note.check), code(&outline::subject(note)), sentence(&note.consequence))
    };
    Section::new("", notes.iter().map(item)).folded(&counted(notes.len() as u64, "note"))
}

fn releases(report: &Report) -> Section {
    let rows = report.releases().iter().map(|release| {
        row(&[
            code(&release.name),
            if release.skipped { "skip" } else { "**install**" }.into(),
            sentence(&release.reason),
        ])
    });
    Section::new("### Releases\n\n| Release | | Why |\n|---|---|---|\n", rows)
}

fn steps(report: &Report) -> Section {
    let rows = StepRun::digest(report.steps()).into_iter().map(|run| {
        let release = run.steps[0].release.as_deref().map(|name| format!(" to {}", code(name))).unwrap_or_default();
        row(&[run.numbers(), format!("`{}`{release}", run.actions()), sentence(&run.summary())])
    });
    Section::new("### Steps\n\n| | Action | What |\n|--:|---|---|\n", rows)
}

fn undo(report: &Report) -> Section {
    let items =
        (1..).zip(report.steps()).map(|(n, step)| format!("{n}. {}: {}\n", code(&step.id), sentence(&step.undo)));
    Section::new("", items).folded("How to undo each step")
}

fn additions(report: &Report, options: &Options) -> Section {
    let items = report.crds().iter().flat_map(|crd| {
        crd.additions.iter().map(|addition| {
            let place = code(&format!("{} {}", crd.name, outline::addition_place(addition)));
            format!("- {place} {}\n", outline::addition_effect(addition))
        })
    });
    let opening = format!(
        "### Keep in Git\n\nThe next sync would remove these additions to the CRDs. {} prints them as a patch.\n\n",
        code(&options.kustomize_command())
    );
    Section::new(&opening, items)
}

fn graphs(report: &Report) -> Section {
    let mut crds = graph::worth_drawing(report.crds());
    crds.retain(|crd| crd.change == CrdChange::Changed);
    crds.sort_by_key(|crd| std::cmp::Reverse(crd.graph.edges.iter().filter(|edge| edge.on_route).count()));
    let pictures =
        crds.iter().take(GRAPHS).map(|crd| format!("```mermaid\n{}```\n", graph::mermaid(&[crd], report.releases())));
    let part = if crds.len() > GRAPHS { format!(" ({GRAPHS} of {} CRDs)", crds.len()) } else { String::new() };
    Section::new("Thick arrows are the route that stored data takes.\n\n", pictures)
        .folded(&format!("Version graph{part}"))
}

fn row(cells: &[String]) -> String {
    cells.iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
}

/// Escapes would not do: a forge finds mentions, issue numbers and links in escaped text too, but never in code.
fn sentence(text: &str) -> String {
    let spans = prose::spans(&terminal_safe(&clipped(text, LONGEST_TEXT)));
    spans.into_iter().map(|span| if span.is_code { code(&span.text) } else { span.text }).collect()
}

fn code(text: &str) -> String {
    let text = terminal_safe(&clipped(text, LONGEST_TEXT)).into_owned();
    match text.split(|character| character != '`').map(str::len).max().unwrap_or_default() {
        _ if text.is_empty() => text,
        0 => format!("`{text}`"),
        longest_run => format!("{fence} {text} {fence}", fence = "`".repeat(longest_run + 1)),
    }
}

fn html(text: &str) -> String {
    let Ok(escaped) = escape(terminal_safe(&clipped(text, LONGEST_TEXT)).into_owned(), Html);
    escaped.to_string()
}
