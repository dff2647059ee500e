//! The version graph and the route through it, as DOT and as Mermaid.

use super::escape;
use crate::plan::model::file::{CrdChange, CrdSummary, Passage, ReleaseChoice, VersionGraph, VersionNode};

pub fn worth_drawing(crds: &[CrdSummary]) -> Vec<&CrdSummary> {
    crds.iter().filter(|crd| is_worth_drawing(crd)).collect()
}

pub fn is_worth_drawing(crd: &CrdSummary) -> bool {
    crd.change != CrdChange::Missing && !crd.graph.nodes.is_empty()
}

pub fn has_several_versions(crd: &CrdSummary) -> bool {
    crd.graph.nodes.windows(2).any(|pair| pair[0].version != pair[1].version)
}

/// The nodes of each release, with their indexes.
pub fn by_release(graph: &VersionGraph) -> Vec<Vec<(usize, &VersionNode)>> {
    let nodes: Vec<_> = graph.nodes.iter().enumerate().collect();
    nodes.chunk_by(|(_, a), (_, b)| a.release == b.release).map(<[_]>::to_vec).collect()
}

pub fn release_title(name: &str, releases: &[ReleaseChoice]) -> String {
    let is_skipped = releases.iter().any(|release| release.name == name && release.skipped);
    if is_skipped { format!("{name}, skipped") } else { name.to_owned() }
}

/// What sets a version apart from one that is merely served.
pub fn roles(node: &VersionNode) -> String {
    let roles = [(node.storage, "storage"), (node.stored, "may hold data"), (!node.served, "not served")];
    roles.iter().filter(|(holds, _)| *holds).map(|(_, role)| *role).collect::<Vec<_>>().join(", ")
}

pub fn passage_name(passage: Passage) -> &'static str {
    match passage {
        Passage::Unchanged => "",
        Passage::None => "strategy None",
        Passage::Webhook => "webhook",
        Passage::Bridge => "bridge",
        Passage::Rule => "rules",
    }
}

fn label(node: &VersionNode, escape: fn(&str) -> String, line_break: &str) -> String {
    let roles = roles(node);
    format!("{}{}{roles}", escape(&node.version), if roles.is_empty() { "" } else { line_break })
}

pub fn dot(crds: &[&CrdSummary], releases: &[ReleaseChoice]) -> String {
    let mut lines = vec![
        "digraph versions {".to_owned(),
        "  graph [rankdir=LR, fontname=Helvetica, style=rounded, color=gray70]".to_owned(),
        "  node [shape=box, fontname=Helvetica, fontsize=11]".to_owned(),
        "  edge [fontname=Helvetica, fontsize=10, color=gray60, style=dashed]".to_owned(),
    ];
    for (c, crd) in crds.iter().enumerate() {
        lines.push(format!("  subgraph cluster_{c} {{\n    label=\"{}\"", escape::dot(&crd.name)));
        for (r, nodes) in by_release(&crd.graph).iter().enumerate() {
            lines.push(format!(
                "    subgraph cluster_{c}_{r} {{\n      label=\"{}\"",
                escape::dot(&release_title(&nodes[0].1.release, releases))
            ));
            for (n, node) in nodes {
                let style = if node.served { "rounded" } else { "rounded,dashed" };
                let (label, pen) = (label(node, escape::dot, "\\n"), if node.storage { 2 } else { 1 });
                lines.push(format!("      c{c}n{n} [label=\"{label}\", style=\"{style}\", penwidth={pen}]"));
            }
            lines.push("    }".into());
        }
        for edge in &crd.graph.edges {
            let route = if edge.on_route { ", style=solid, color=royalblue, penwidth=2.5" } else { "" };
            lines.push(format!(
                "    c{c}n{} -> c{c}n{} [label=\"{}\"{route}]",
                edge.from,
                edge.to,
                passage_name(edge.by)
            ));
        }
        lines.push("  }".into());
    }
    lines.join("\n") + "\n}\n"
}

/// The route is drawn with thick arrows, and other passages with dotted ones.
pub fn mermaid(crds: &[&CrdSummary], releases: &[ReleaseChoice]) -> String {
    let mut lines = vec!["flowchart LR".to_owned()];
    for (c, crd) in crds.iter().enumerate() {
        lines.push(format!("  subgraph c{c}[\"{}\"]\n    direction LR", escape::mermaid(&crd.name)));
        for (r, nodes) in by_release(&crd.graph).iter().enumerate() {
            lines.push(format!(
                "    subgraph c{c}r{r}[\"{}\"]",
                escape::mermaid(&release_title(&nodes[0].1.release, releases))
            ));
            lines.extend(
                nodes.iter().map(|(n, node)| format!("      c{c}n{n}(\"{}\")", label(node, escape::mermaid, "<br>"))),
            );
            lines.push("    end".into());
        }
        for edge in &crd.graph.edges {
            let arrow = if edge.on_route { "==>" } else { "-.->" };
            let name = Some(passage_name(edge.by)).filter(|name| !name.is_empty());
            let name = name.map(|name| format!("|{name}|")).unwrap_or_default();
            lines.push(format!("    c{c}n{} {arrow}{name} c{c}n{}", edge.from, edge.to));
        }
        lines.push("  end".into());
    }
    lines.join("\n") + "\n"
}
