//! Lays out a version graph: a column for each release, and a row for each version.

use kube::core::Version;

use crate::plan::model::file::{Passage, ReleaseChoice, VersionEdge, VersionGraph};
use crate::report::graph::{by_release, passage_name, release_title, roles};
use crate::words::clipped;

const MARGIN: usize = 2;
const HEADER: usize = 34;
const BOX_HEIGHT: usize = 38;
const ROW_GAP: usize = 40;
const COLUMN_GAP: usize = 76;
/// How far an arrow swings out to pass the boxes of its own column.
const SWING: usize = 36;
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
    /// The arrows of the route in words, in the order of their numbers. Words on the arrows would cross other arrows.
    pub route: Vec<String>,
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
    /// The arrow's number, if it is on the route.
    pub label: Option<Label>,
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
            route: Vec::new(),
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
        let mut edges: Vec<_> = graph.edges.iter().collect();
        edges.sort_by_key(|edge| {
            (edge.on_route, picture.boxes.get(edge.from).map(|from| from.x), column_of(&picture, edge))
        });
        for edge in edges {
            if edge.on_route {
                picture.route.extend(describe(graph, edge));
            }
            picture.arrows.extend(picture.arrow(edge, picture.route.len()));
        }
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

    /// Off the route, only the short way down a column or on to the next is drawn: a release converts between every
    /// pair of its versions, and so many lines would hide the route.
    fn arrow(&self, edge: &VersionEdge, number: usize) -> Option<Arrow> {
        let from = self.boxes.get(edge.from)?;
        let to = self.boxes.get(edge.to)?;
        let right = from.x + self.box_width;
        let start = from.y + BOX_HEIGHT / 2;
        let end = to.y + BOX_HEIGHT / 2;
        let bend = right + COLUMN_GAP / 2;
        let stays_in_release = from.x == to.x;
        let reaches_next_release = to.x == right + COLUMN_GAP;

        let (path, x, y) = if stays_in_release && edge.from.abs_diff(edge.to) == 1 {
            let centre = from.x + self.box_width / 2;
            let (start, end) = if from.y < to.y { (from.y + BOX_HEIGHT, to.y) } else { (from.y, to.y + BOX_HEIGHT) };
            (format!("M{centre} {start}V{end}"), centre, (3 * start + 2 * end) / 5)
        } else if stays_in_release {
            let out = right + SWING;
            // The number sits between two rows, where no arrow to the next release passes.
            let gap = if from.y < to.y { from.y + BOX_HEIGHT + ROW_GAP / 2 } else { from.y - ROW_GAP / 2 };
            let turn = if from.y < to.y { [start + 9, end - 9] } else { [start - 9, end + 9] };
            (format!("M{right} {}H{out}V{}H{right}", turn[0], turn[1]), out, gap)
        } else if reaches_next_release {
            (format!("M{right} {start}C{bend} {start} {bend} {end} {} {end}", to.x), bend, start.midpoint(end))
        } else {
            // Skipped releases are passed in the lane above the row of arrival.
            let lane = to.y - 10;
            let back = to.x.saturating_sub(COLUMN_GAP / 2);
            let leave = to.x.saturating_sub(COLUMN_GAP);
            let up = format!("M{right} {start}C{bend} {start} {bend} {lane} {} {lane}", right + COLUMN_GAP);
            (format!("{up}H{leave}C{back} {lane} {back} {end} {} {end}", to.x), leave, lane)
        };
        if edge.on_route {
            return Some(Arrow { path, label: Some(Label { x, y, text: number.to_string() }) });
        }
        let is_short =
            stays_in_release && edge.to == edge.from + 1 || reaches_next_release && edge.by == Passage::Unchanged;
        is_short.then_some(Arrow { path, label: None })
    }
}

/// Where an arrow ends, from left to right.
fn column_of(picture: &Picture, edge: &VersionEdge) -> Option<usize> {
    picture.boxes.get(edge.to).map(|to| to.x)
}

fn describe(graph: &VersionGraph, edge: &VersionEdge) -> Option<String> {
    let from = graph.nodes.get(edge.from)?;
    let to = graph.nodes.get(edge.to)?;
    Some(match edge.by {
        Passage::Unchanged => format!("{} stays, from {} to {}", from.version, from.release, to.release),
        means => format!("{} to {} in {}, by {}", from.version, to.version, to.release, passage_name(means)),
    })
}
