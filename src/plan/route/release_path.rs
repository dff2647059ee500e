//! Which of the releases ahead to stop at.

use petgraph::algo::astar;
use petgraph::graph::DiGraph;

use crate::crd::Crd;
use crate::plan::model::file::ReleaseChoice;
use crate::plan::releases::{CrdSet, Release};
use crate::plan::route::version_graph::Crossing;
use crate::plan::rules::Rules;

/// The installed CRDs and the releases ahead, as one sequence: position 0 is what is installed.
pub struct ReleasePath<'a> {
    pub installed: &'a CrdSet,
    pub releases: &'a [Release],
    pub rules: &'a Rules,
}

impl ReleasePath<'_> {
    pub fn name(&self, position: usize) -> &str {
        if position == 0 { "installed" } else { &self.releases[position - 1].name }
    }

    /// A release that lacks a CRD leaves the earlier one in place.
    fn crd_at(&self, position: usize, name: &str) -> Option<&Crd> {
        self.releases[..position].iter().rev().find_map(|release| release.crds.get(name)).or(self.installed.get(name))
    }

    pub fn crossing<'c>(&self, old: &'c Crd, new: &'c Crd) -> Crossing<'c> {
        let mut all = (0..=self.releases.len()).filter_map(|position| self.crd_at(position, &new.name));
        Crossing {
            old,
            new,
            has_webhook_history: all.any(|crd| crd.conversion.is_webhook()),
            vouched_for: self.rules.vouch_for(&new.name),
        }
    }

    /// The CRDs that cannot go straight from one position to another, each with whether a bridge could carry it.
    fn obstacles(&self, from: usize, to: usize) -> Vec<(&Crd, bool)> {
        let pairs = self.releases[to - 1].crds.values().filter_map(|new| Some((self.crd_at(from, &new.name)?, new)));
        let obstacle = |(old, new)| match self.crossing(old, new).route() {
            Some(route) => route.improvised.then_some((old, true)),
            None => Some((old, false)),
        };
        pairs.filter_map(obstacle).collect()
    }

    /// The fewest stops that keep to versions that the releases share. Where there is a gap, the route crosses it
    /// at its narrowest, and planning that stretch says what is stranded.
    pub fn stops(&self) -> Vec<usize> {
        let last = self.releases.len();
        let mut graph = DiGraph::new();
        let nodes: Vec<_> = (0..=last).map(|position| graph.add_node(position)).collect();
        for (from, to) in (0..last).flat_map(|from| (from + 1..=last).map(move |to| (from, to))) {
            let penalty = |(_, bridgeable): &(&Crd, bool)| if *bridgeable { 1 << 24 } else { (to - from) << 36 };
            // Of two routes with as many stops, the one through later releases wins.
            let cost = (1 << 12) + (last - to) + self.obstacles(from, to).iter().map(penalty).sum::<usize>();
            graph.add_edge(nodes[from], nodes[to], cost);
        }
        let route = astar(&graph, nodes[0], |node| node == nodes[last], |edge| *edge.weight(), |_| 0);
        route.into_iter().flat_map(|(_, path)| path).skip(1).map(|node| graph[node]).collect()
    }

    pub fn choices(&self, stops: &[usize]) -> Vec<ReleaseChoice> {
        let choice = |position: usize| {
            let before = stops.iter().copied().rfind(|&stop| stop < position).unwrap_or(0);
            let skipped = !stops.contains(&position);
            let reason = match stops.iter().copied().find(|&stop| stop > position) {
                None => "It is the target.".to_owned(),
                Some(after) if skipped => {
                    format!("Stored data can go from {} to {} without it.", self.name(before), self.name(after))
                }
                Some(after) => match self.obstacles(before, after).first() {
                    Some((crd, _)) => format!(
                        "{} is stored as {} until then, and shares no version with {}.",
                        crd.name,
                        crd.storage().name,
                        self.name(after)
                    ),
                    None => format!("It is needed to reach {}.", self.name(after)),
                },
            };
            ReleaseChoice { name: self.name(position).to_owned(), skipped, reason }
        };
        (1..=self.releases.len()).map(choice).collect()
    }
}
