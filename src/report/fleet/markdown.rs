//! A fleet's report for a pull-request comment.

use super::{Fleet, SharedFinding, notes_in_brief};
use crate::report::Options;
use crate::report::markdown::{
    COMMENT_BYTES, Section, code, html, next_paragraph, row, sentence, sign, suggested_rules,
};
use crate::report::outline::{self, NAMED_IN_BRIEF};

pub fn render(fleet: &Fleet<'_>, options: &Options) -> String {
    let rows = fleet.rows.iter().map(|cluster| {
        row(&[code(cluster.context), format!("{} {}", sign(cluster.mood), cluster.verdict), sentence(&cluster.detail)])
    });
    let table = Section::new("| Cluster | Verdict | |\n|---|---|---|\n", rows);
    let caveats =
        Section::new("**Not covered:**\n\n", fleet.caveats().iter().map(|it| format!("- {}\n", sentence(it))));
    let (shown, notes) = fleet.shown_and_folded(options);
    let findings = Section::new("### Findings\n\n", shown.iter().map(|shared| finding(fleet, shared)));
    let notes = Section::new("", (!notes.is_empty()).then(|| format!("{}\n", sentence(&notes_in_brief(&notes)))));

    let mut text = format!("## {} crdplan: {}\n", sign(fleet.mood()), fleet.headline());
    text += &next_paragraph(&fleet.next(options));
    for section in [table, caveats, findings, notes] {
        text = section.within(COMMENT_BYTES.saturating_sub(text.len())).after(text);
    }
    text
}

fn finding(fleet: &Fleet<'_>, shared: &SharedFinding<'_>) -> String {
    let first = shared.first();
    let mut text = format!(
        "<details><summary><b>{}</b> <code>{}</code> <code>{}</code> ({})</summary>\n\n",
        shared.rank,
        html(&first.check),
        html(&outline::subject(first)),
        shared.extent(fleet)
    );
    let accepted = first.accepted.as_deref().unwrap_or_default();
    let facts = [
        ("Effect", &*first.consequence),
        ("Evidence", shared.common_evidence()),
        ("Remedy", &first.remedy),
        ("Accepted", accepted),
    ];
    for (name, fact) in facts.into_iter().filter(|(_, fact)| !fact.is_empty()) {
        text += &format!("- **{name}:** {}\n", sentence(fact));
    }
    if shared.differs_by_cluster() {
        text += "- **Clusters:**\n";
        for (context, finding) in &shared.clusters {
            let objects = outline::objects(finding, NAMED_IN_BRIEF, code);
            text += &format!("  - {}: {objects} {}\n", code(context), sentence(shared.own_evidence(finding)));
        }
    } else {
        text +=
            &format!("- **Clusters:** {}\n", shared.contexts().into_iter().map(code).collect::<Vec<_>>().join(", "));
    }
    text + &suggested_rules(first) + "\n</details>\n"
}
