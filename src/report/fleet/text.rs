//! A fleet's report for a terminal.

use textwrap::core::display_width;

use super::{Fleet, SharedFinding, notes_in_brief};
use crate::report::Options;
use crate::report::outline::{self, NAMED_IN_BRIEF};
use crate::report::screen::{BOLD, DIM, PLAIN, Screen, YELLOW};
use crate::report::text::{code_field, field, next_lines, style_of, style_of_mood};

pub fn render(fleet: &Fleet<'_>, options: &Options) -> String {
    let mut screen = Screen::new(options.width);
    screen.paragraph(0, &[(style_of_mood(fleet.mood()), &format!("{}.", fleet.headline()))]);
    screen.gap();
    let context_width = fleet.rows.iter().map(|row| display_width(row.context)).max().unwrap_or_default();
    let verdict_width = fleet.rows.iter().map(|row| row.verdict.len()).max().unwrap_or_default();
    for row in &fleet.rows {
        let label = format!("  {:<context_width$}  {:<verdict_width$}  ", row.context, row.verdict);
        screen.beside((style_of_mood(row.mood), &label), &[(PLAIN, &row.detail)]);
    }
    for caveat in fleet.caveats() {
        screen.beside((YELLOW, "Not covered: "), &[(PLAIN, &caveat)]);
    }

    let (shown, notes) = fleet.shown_and_folded(options);
    for shared in shown {
        finding(&mut screen, fleet, shared, options);
    }
    if !notes.is_empty() {
        screen.gap();
        screen.paragraph(0, &[(PLAIN, &notes_in_brief(&notes)), (DIM, "See --verbose.")]);
    }
    next_lines(&mut screen, &fleet.next(options));
    screen.finish()
}

fn finding(screen: &mut Screen, fleet: &Fleet<'_>, shared: &SharedFinding<'_>, options: &Options) {
    let first = shared.first();
    let title = format!("{}[{}]", shared.rank, first.check);
    let extent = format!("({})", shared.extent(fleet));
    screen.gap();
    screen.paragraph(0, &[(style_of(shared.rank), &title), (BOLD, &outline::subject(first)), (DIM, &extent)]);
    screen.paragraph(2, &[(PLAIN, &first.consequence)]);
    field(screen, 2, "evidence", shared.common_evidence());
    if shared.differs_by_cluster() {
        let most_names = if options.verbose { usize::MAX } else { NAMED_IN_BRIEF };
        for (index, (context, finding)) in shared.clusters.iter().enumerate() {
            let objects = outline::objects(finding, most_names, str::to_owned);
            let parts: Vec<_> =
                [&objects, shared.own_evidence(finding)].into_iter().filter(|it| !it.is_empty()).collect();
            field(screen, 2, if index == 0 { "clusters" } else { "" }, &format!("{context}: {}", parts.join(". ")));
        }
    } else {
        field(screen, 2, "clusters", &shared.contexts().join(", "));
    }
    field(screen, 2, "remedy", &first.remedy);
    field(screen, 2, "accepted", first.accepted.as_deref().unwrap_or_default());
    code_field(screen, 2, outline::rules_label(first), first.suggestions.iter().map(|rule| outline::rule_item(rule)));
}
