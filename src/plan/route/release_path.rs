//! Which of the releases ahead to stop at, and which rules apply at each.

use petgraph::algo::astar;
use petgraph::graph::DiGraph;

use super::version_graph::Conversions;
use crate::crd::{Crd, FieldPath, Schema};
use crate::plan::model::file::ReleaseChoice;
use crate::plan::releases::{CrdSet, Release};
use crate::rules::{Rule, Rules, Verb};

/// What reports call the CRDs before the first release.
pub const INSTALLED: &str = "installed";

// The costs of a route. Each is far above any sum of those before it.
const COST_OF_A_STOP: usize = 1 << 12;
const COST_OF_A_BRIDGE_WITHOUT_SHARED_VERSION: usize = 1 << 24;
const COST_OF_STRANDING_PER_RELEASE: usize = 1 << 36;

/// The way from the installed CRDs through the releases ahead. A *position* counts along them all: 0 is what is
/// installed, 1 the first release. A *stop* counts only the releases that are not skipped, from 0.
pub struct Route<'a> {
    installed: &'a CrdSet,
    releases: &'a [Release],
    rules: &'a Rules,
    /// The position of each stop.
    stops: Vec<usize>,
}

/// A CRD that shares no version with its form in a later release.
struct Obstacle<'a> {
    crd: &'a Crd,
    can_be_bridged: bool,
}

impl<'a> Route<'a> {
    /// `releases` are in the order of the upgrade, and there is at least one.
    pub fn new(installed: &'a CrdSet, releases: &'a [Release], rules: &'a Rules) -> Self {
        let mut route = Self { installed, releases, rules, stops: Vec::new() };
        route.stops = route.cheapest_stops();
        route
    }

    pub fn stops(&self) -> usize {
        self.stops.len()
    }

    pub fn release_at(&self, stop: usize) -> &'a Release {
        &self.releases[self.stops[stop] - 1]
    }

    /// `accept` rules apply at every stop, and each other rule at one.
    pub fn rules_at(&self, stop: usize) -> impl Iterator<Item = &'a Rule> {
        self.rules.0.iter().filter(move |rule| matches!(rule.verb, Verb::Accept { .. }) || self.stop_for(rule) == stop)
    }

    /// The first stop whose schema has, at the rule's path, the type that the last one has. Copies are made at the last.
    fn stop_for(&self, rule: &Rule) -> usize {
        let last = self.stops() - 1;
        let Some(path) = rule.verb.writes().or(rule.verb.subject()) else { return last };
        if last == 0 || self.rules.copy_of(&rule.crd).is_some() {
            return last;
        }
        let type_at = |stop: usize, path: &FieldPath| {
            self.release_at(stop).crds.get(&rule.crd).map(|crd| crd.storage().schema.at(path).map(Schema::type_name))
        };
        (0..last).find(|&stop| type_at(stop, path) == type_at(last, path)).unwrap_or(last)
    }

    pub fn conversions<'c>(&self, old: &'c Crd, new: &'c Crd) -> Conversions<'c> {
        let mut every_form = (0..=self.releases.len()).filter_map(|position| self.crd_at(position, &new.name));
        Conversions {
            old,
            new,
            ever_had_webhook: every_form.any(|crd| crd.conversion.is_webhook()),
            rules_convert: self.rules.has_move(&new.name)
                || self.rules.accepts(&new.name, crate::check::version_stranded::CHECK.id, None),
        }
    }

    /// Why each release is or is not skipped. It is empty if there is only one.
    pub fn choices(&self) -> Vec<ReleaseChoice> {
        if self.releases.len() == 1 {
            return Vec::new();
        }
        let choice = |position: usize| ReleaseChoice {
            name: self.name(position).to_owned(),
            skipped: !self.stops.contains(&position),
            reason: self.reason_for(position),
        };
        (1..=self.releases.len()).map(choice).collect()
    }

    fn reason_for(&self, position: usize) -> String {
        let before = self.stops.iter().copied().rfind(|&stop| stop < position).unwrap_or(0);
        let Some(after) = self.stops.iter().copied().find(|&stop| stop > position) else {
            return "It is the target.".to_owned();
        };
        if !self.stops.contains(&position) {
            return format!("Stored data can go from {} to {} without it.", self.name(before), self.name(after));
        }
        match self.obstacles(before, after).first() {
            Some(Obstacle { crd, .. }) => format!(
                "{} is stored as {} until then, and shares no version with {}.",
                crd.name,
                crd.storage().name,
                self.name(after)
            ),
            None => format!("It is needed to reach {}.", self.name(after)),
        }
    }

    fn name(&self, position: usize) -> &str {
        if position == 0 { INSTALLED } else { &self.releases[position - 1].name }
    }

    /// A release that lacks a CRD leaves the earlier one in place.
    fn crd_at(&self, position: usize, name: &str) -> Option<&'a Crd> {
        self.releases[..position].iter().rev().find_map(|release| release.crds.get(name)).or(self.installed.get(name))
    }

    fn obstacles(&self, from: usize, to: usize) -> Vec<Obstacle<'a>> {
        let mut obstacles = Vec::new();
        for new in self.releases[to - 1].crds.values() {
            let Some(crd) = self.crd_at(from, &new.name) else { continue };
            match self.conversions(crd, new).handoff() {
                Some(handoff) if handoff.shares_a_version => {}
                handoff => obstacles.push(Obstacle { crd, can_be_bridged: handoff.is_some() }),
            }
        }
        obstacles
    }

    /// The fewest stops at which each release shares a version with the next. Where no such route exists, the one that
    /// strands objects between the closest releases, so that the finding names those.
    fn cheapest_stops(&self) -> Vec<usize> {
        let last = self.releases.len();
        let mut graph = DiGraph::new();
        let nodes: Vec<_> = (0..=last).map(|position| graph.add_node(position)).collect();
        for from in 0..last {
            for to in from + 1..=last {
                // Of two routes with as many stops, the one through later releases wins.
                let mut cost = COST_OF_A_STOP + (last - to);
                for obstacle in self.obstacles(from, to) {
                    cost += if obstacle.can_be_bridged {
                        COST_OF_A_BRIDGE_WITHOUT_SHARED_VERSION
                    } else {
                        COST_OF_STRANDING_PER_RELEASE * (to - from)
                    };
                }
                graph.add_edge(nodes[from], nodes[to], cost);
            }
        }
        let route = astar(&graph, nodes[0], |node| node == nodes[last], |edge| *edge.weight(), |_| 0);
        route.into_iter().flat_map(|(_, path)| path).skip(1).map(|node| graph[node]).collect()
    }
}
