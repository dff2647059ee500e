//! Lays out a version graph: a column for each release, and a row for each version.

use kube::core::Version;

use crate::plan::model::file::{Passage, ReleaseChoice, VersionEdge, VersionGraph};
use crate::report::graph::{by_release, passage_name, release_title, roles};
use crate::report::outline::clipped;

const MARGIN: usize = 2;
const HEADER: usize = 34;
const BOX_HEIGHT: usize = 38;
const ROW_GAP: usize = 28;
const COLUMN_GAP: usize = 76;
/// How far an arrow swings out to pass the boxes of its own column.
const SWING: usize = 30;
const LONGEST_NAME: usize = 24;

pub struct Picture {
    pub width: usize,
    pub height: usize,
    pub box_width: usize,
    pub box_height: usize,
    pub headings: Vec<Label>,
    pub boxes: Vec<VersionBox>,
    /// The route comes last, and so is drawn on top.
    pub arrows: Vec<Arrow>,
    /// The route in words, for a screen reader.
    pub description: String,
}

pub struct Label {
    pub x: usize,
    pub y: usize,
    pub text: String,
}

pub struct VersionBox {
    pub x: usize,
    pub y: usize,
    pub name: String,
    pub roles: String,
    pub served: bool,
    pub on_route: bool,
}

pub struct Arrow {
    /// SVG path data.
    pub path: String,
    pub on_route: bool,
    pub label: Label,
}

impl Picture {
    pub fn of(graph: &VersionGraph, choices: &[ReleaseChoice]) -> Self {
        let mut rows: Vec<_> = graph.nodes.iter().map(|node| node.version.as_str()).collect();
        rows.sort_by_cached_key(|version| (Version::parse(version).generation(), *version));
        rows.dedup();
        // SVG cannot size a box to its text, so widths are estimated from the two font sizes.
        let name_width = |name: &str| name.chars().count().min(LONGEST_NAME + 1) * 8;
        let widths = graph
            .nodes
            .iter()
            .flat_map(|it| [name_width(&it.version), name_width(&it.release), roles(it).len() * 11 / 2]);
        let box_width = widths.max().unwrap_or_default().max(90) + 16;

        let releases = by_release(graph);
        let mut picture = Self {
            width: 2 * MARGIN + releases.len() * (box_width + COLUMN_GAP),
            height: HEADER + rows.len() * (BOX_HEIGHT + ROW_GAP) - ROW_GAP + MARGIN,
            box_width,
            box_height: BOX_HEIGHT,
            headings: Vec::new(),
            boxes: Vec::new(),
            arrows: Vec::new(),
            description: describe(graph),
        };
        for (column, nodes) in releases.iter().enumerate() {
            let x = MARGIN + column * (box_width + COLUMN_GAP);
            picture.headings.push(Label {
                x: x + box_width / 2,
                y: 12,
                text: clipped(&release_title(&nodes[0].1.release, choices), LONGEST_NAME),
            });
            picture.boxes.extend(nodes.iter().map(|(index, node)| VersionBox {
                x,
                y: HEADER + rows.iter().take_while(|row| **row != node.version).count() * (BOX_HEIGHT + ROW_GAP),
                name: clipped(&node.version, LONGEST_NAME),
                roles: roles(node),
                served: node.served,
                on_route: graph.edges.iter().any(|edge| edge.on_route && [edge.from, edge.to].contains(index)),
            }));
        }
        picture.arrows = graph.edges.iter().filter_map(|edge| picture.arrow(edge)).collect();
        picture.arrows.sort_by_key(|arrow| arrow.on_route);
        picture
    }

    /// The narrowest page to which the picture can shrink and stay legible. On a narrower one it scrolls.
    pub fn fits(&self) -> &'static str {
        match self.headings.len() {
            0..=2 => "phone",
            3..=6 => "desktop",
            _ => "nothing",
        }
    }

    pub fn has_route(&self) -> bool {
        self.arrows.iter().any(|arrow| arrow.on_route)
    }

    /// Off the route, only the short way down a column or on to the next is drawn: a release converts between every
    /// pair of its versions, and so many lines would hide the route.
    fn arrow(&self, edge: &VersionEdge) -> Option<Arrow> {
        let (from, to) = (self.boxes.get(edge.from)?, self.boxes.get(edge.to)?);
        let (right, centre) = (from.x + self.box_width, from.x + self.box_width / 2);
        let (start, end) = (from.y + BOX_HEIGHT / 2, to.y + BOX_HEIGHT / 2);
        let bend = right + COLUMN_GAP / 2;
        let (path, x, y) = if from.x == to.x && edge.from.abs_diff(edge.to) == 1 {
            let (top, bottom) = (from.y.min(to.y) + BOX_HEIGHT, from.y.max(to.y));
            let (start, end) = if from.y < to.y { (top, bottom) } else { (bottom, top) };
            (format!("M{centre} {start}V{end}"), centre + 9, top.midpoint(bottom) + 4)
        } else if from.x == to.x {
            let (out, start, end) = (right + SWING, start + 9, end - 9);
            // The label sits between two rows, where the next column has no box.
            let gap = if from.y < to.y { from.y + BOX_HEIGHT + ROW_GAP / 2 } else { from.y - ROW_GAP / 2 };
            (format!("M{right} {start}C{out} {start} {out} {end} {right} {end}"), out - 2, gap + 4)
        } else if to.x == right + COLUMN_GAP {
            (format!("M{right} {start}C{bend} {start} {bend} {end} {} {end}", to.x), bend + 6, start.midpoint(end))
        } else {
            // Skipped releases are passed in the lane above the row of arrival.
            let (lane, back) = (to.y - 8, to.x.saturating_sub(COLUMN_GAP / 2));
            let (enter, leave) = (right + COLUMN_GAP, to.x.saturating_sub(COLUMN_GAP));
            let up = format!("M{right} {start}C{bend} {start} {bend} {lane} {enter} {lane}");
            (format!("{up}H{leave}C{back} {lane} {back} {end} {} {end}", to.x), leave + 12, lane - 4)
        };
        let is_short = (from.x == to.x && edge.to == edge.from + 1)
            || (to.x == right + COLUMN_GAP && edge.by == Passage::Unchanged);
        let text = if edge.on_route { passage_name(edge.by) } else { "" };
        (edge.on_route || is_short).then(|| Arrow {
            path,
            on_route: edge.on_route,
            label: Label { x, y, text: text.into() },
        })
    }
}

fn describe(graph: &VersionGraph) -> String {
    let name = |index: usize| graph.nodes.get(index).map(|node| format!("{} in {}", node.version, node.release));
    let leg = |edge: &VersionEdge| {
        let means =
            if edge.by == Passage::Unchanged { "unchanged".into() } else { format!("by {}", passage_name(edge.by)) };
        Some(format!(" From {} to {}, {means}.", name(edge.from)?, name(edge.to)?))
    };
    let route: String = graph.edges.iter().filter(|edge| edge.on_route).filter_map(leg).collect();
    format!("Version graph.{route}")
}
