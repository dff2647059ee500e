//! A fleet's graphs and patches. These formats have no place for a table, so the clusters' rows are comments.

use std::collections::BTreeMap;

use super::Fleet;
use crate::json::json;
use crate::plan::model::file::CrdSummary;
use crate::report::{Format, Options, graph, terminal_safe};

/// One drawing, in which clusters that take the same route share a graph.
pub fn graphs(fleet: &Fleet<'_>, format: Format) -> String {
    let mut contexts_by_graph = BTreeMap::new();
    for row in &fleet.rows {
        for crd in graph::worth_drawing(row.report.map_or(&[], |report| report.crds())) {
            let key = (&crd.name, json!(crd.graph).to_string());
            contexts_by_graph.entry(key).or_insert((crd, Vec::new())).1.push(row.context);
        }
    }
    let titled: Vec<_> = contexts_by_graph
        .into_values()
        .map(|(crd, contexts)| CrdSummary { name: format!("{} on {}", crd.name, contexts.join(", ")), ..crd.clone() })
        .collect();
    let crds: Vec<_> = titled.iter().collect();
    if format == Format::Dot {
        graph::dot(&crds, &[]) + &rows(fleet, |line| format!("// {}\n", terminal_safe(line)))
    } else {
        // Mermaid reads directives inside comments too.
        graph::mermaid(&crds, &[]) + &rows(fleet, |line| format!("%% {}\n", crate::report::escape::mermaid(line)))
    }
}

/// One YAML document for each set of clusters that need the same additions.
pub fn manifests(fleet: &Fleet<'_>, format: Format, options: &Options) -> String {
    let comment = |line: &str| format!("# {}\n", terminal_safe(line));
    let mut contexts_by_text = BTreeMap::<_, Vec<_>>::new();
    for row in &fleet.rows {
        if let Some(report) = &row.report {
            let text = crate::report::render(report, format, options);
            contexts_by_text.entry(text).or_default().push(row.context);
        }
    }
    let mut output = rows(fleet, comment);
    for (text, contexts) in contexts_by_text {
        output += &format!("---\n{}{text}", comment(&format!("For {}.", contexts.join(", "))));
    }
    output
}

fn rows(fleet: &Fleet<'_>, comment: impl Fn(&str) -> String) -> String {
    fleet.rows.iter().map(|row| comment(&format!("{} - {}. {}", row.context, row.verdict, row.detail))).collect()
}
