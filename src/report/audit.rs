//! An audit for a terminal: one table, the worst finding first.

use super::headline::Headline;
use super::outline::{Rank, is_open_problem};
use super::screen::{BOLD, DIM, PLAIN, Screen};
use super::text::{caveat_lines, next_lines, style_of, style_of_mood};
use super::{Options, Report, next};
use crate::check::Finding;
use crate::plan::Plan;
use crate::words::counted;

const HEADER: [&str; 5] = ["SEVERITY", "CHECK", "CRD", "OBJECTS", "MENDED BY"];
/// The sentences under a row begin where its second column does.
const INDENT: usize = 10;

pub fn render(plan: &Plan, headline: &Headline<'_>, options: &Options) -> String {
    let mut screen = Screen::new(options.width);
    let judgement = &headline.judgement;
    screen.paragraph(
        0,
        &[(style_of_mood(judgement.mood), &format!("{}.", judgement.title)), (PLAIN, &judgement.meaning)],
    );
    caveat_lines(&mut screen, &headline.caveats);
    screen.paragraph(0, &[(DIM, &headline.scope)]);

    let (problems, minor): (Vec<_>, Vec<_>) = plan.findings.iter().partition(|finding| is_open_problem(finding));
    if !problems.is_empty() {
        screen.gap();
        table(&mut screen, &problems);
    }
    if !minor.is_empty() {
        let count = counted(minor.len() as u64, "note");
        screen.gap();
        screen.paragraph(0, &[(DIM, &format!("{count} not shown. -v lists every finding with its objects."))]);
    }
    next_lines(&mut screen, &next::of(&Report::Plan(plan), options));
    screen.finish()
}

fn table(screen: &mut Screen, findings: &[&Finding]) {
    let rows: Vec<_> = findings.iter().map(|finding| cells(finding)).collect();
    let widths: Vec<_> = (0..HEADER.len())
        .map(|column| rows.iter().map(|row| row[column].len()).chain([HEADER[column].len()]).max().unwrap_or_default())
        .collect();
    let padded = |column: usize, text: &str| {
        let is_last = column + 1 == HEADER.len();
        if is_last { text.to_owned() } else { format!("{text:<0$}  ", widths[column]) }
    };
    let header: String = HEADER.iter().enumerate().map(|(column, title)| padded(column, title)).collect();
    screen.unwrapped(&[(BOLD, &header)]);
    for (finding, row) in findings.iter().zip(&rows) {
        let rest: String = row.iter().enumerate().skip(1).map(|(column, cell)| padded(column, cell)).collect();
        screen.unwrapped(&[(style_of(Rank::of_severity(finding.severity)), &padded(0, &row[0])), (PLAIN, &rest)]);
        let remedy = if finding.step.is_some() { "" } else { &finding.remedy };
        screen.paragraph(INDENT, &[(DIM, &finding.consequence), (DIM, &finding.evidence), (PLAIN, remedy)]);
    }
}

fn cells(finding: &Finding) -> [String; 5] {
    let or_dash = |text: String, is_absent: bool| if is_absent { "-".to_owned() } else { text };
    [
        Rank::of_severity(finding.severity).name().to_owned(),
        finding.check.clone(),
        or_dash(finding.crd.clone(), finding.crd.is_empty()),
        or_dash(finding.count.to_string(), finding.count == 0),
        if finding.step.is_some() { "the plan" } else { "you" }.to_owned(),
    ]
}
