//! The graph of version transitions, and the routes that stored data takes through it.

use std::collections::BTreeMap;

use kube::core::Version as ApiVersion;
use petgraph::algo::astar;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::crd::{Crd, diff};
use crate::plan::model::file::{Passage, VersionEdge, VersionGraph, VersionNode};

/// One CRD in two releases.
pub struct Crossing<'a> {
    pub old: &'a Crd,
    pub new: &'a Crd,
    /// Whether any release of this CRD has a webhook: its versions then differ by more than their names.
    pub has_webhook_history: bool,
    /// Whether the user's rules say how the data crosses.
    pub vouched_for: bool,
}

/// How the data in the old storage version reaches the new one.
pub struct Route {
    /// The version in which it leaves the old release.
    pub entry: String,
    /// Whether it needs a bridge between releases that share no version.
    pub improvised: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Old,
    New,
}

type Node<'a> = (Side, &'a str);

struct Transitions<'a> {
    graph: DiGraph<Node<'a>, (Passage, u32)>,
    nodes: BTreeMap<Node<'a>, NodeIndex>,
}

impl<'a> Crossing<'a> {
    fn shares_a_version(&self) -> bool {
        self.old
            .versions
            .iter()
            .any(|version| (version.served || version.storage) && self.new.version(&version.name).is_some())
    }

    /// The costs prefer the newer webhook to the older, and either to relabelling, which converts nothing.
    fn transitions(&self) -> Transitions<'a> {
        let mut graph = DiGraph::new();
        let mut nodes = BTreeMap::new();
        for (side, crd, webhook_cost) in [(Side::Old, self.old, 3), (Side::New, self.new, 2)] {
            let conversion =
                if crd.conversion.is_webhook() { (Passage::Webhook, webhook_cost) } else { (Passage::None, 5) };
            nodes.extend(
                crd.versions.iter().map(|v| ((side, v.name.as_str()), graph.add_node((side, v.name.as_str())))),
            );
            for from in &crd.versions {
                for to in crd.versions.iter().filter(|to| to.name != from.name && (to.served || to.storage)) {
                    graph.add_edge(nodes[&(side, &*from.name)], nodes[&(side, &*to.name)], conversion);
                }
            }
        }
        for name in self.old.versions.iter().map(|version| version.name.as_str()) {
            if let Some(&to) = nodes.get(&(Side::New, name)) {
                graph.add_edge(nodes[&(Side::Old, name)], to, (Passage::Unchanged, 1));
            }
        }
        let (from, to) = (self.old.storage(), self.new.storage());
        let relabels = !self.old.conversion.is_webhook() && !self.new.conversion.is_webhook();
        let bridge = match self.shares_a_version() {
            true => relabels.then_some((Passage::Bridge, 7)),
            false if !self.has_webhook_history || diff::gaps(&from.schema, &to.schema).is_empty() && relabels => {
                Some((Passage::Bridge, 100))
            }
            false => self.vouched_for.then_some((Passage::Rule, 100)),
        };
        if let Some(bridge) = bridge.filter(|_| from.name != to.name) {
            graph.add_edge(nodes[&(Side::Old, &*from.name)], nodes[&(Side::New, &*to.name)], bridge);
        }
        Transitions { graph, nodes }
    }

    /// None if the data is stranded.
    pub fn route(&self) -> Option<Route> {
        let transitions = self.transitions();
        let path = transitions.cheapest(&self.old.storage().name, &self.new.storage().name)?;
        let entry = path.iter().map(|&node| transitions.graph[node]).rfind(|(side, _)| *side == Side::Old)?;
        let relabels = !self.old.conversion.is_webhook() && !self.new.conversion.is_webhook();
        let entry = if relabels { &self.old.storage().name } else { entry.1 };
        Some(Route { entry: entry.to_owned(), improvised: !self.shares_a_version() })
    }
}

impl<'a> Transitions<'a> {
    fn cheapest(&self, from: &'a str, to: &'a str) -> Option<Vec<NodeIndex>> {
        let goal = self.nodes[&(Side::New, to)];
        astar(&self.graph, self.nodes[&(Side::Old, from)], |node| node == goal, |edge| edge.weight().1, |_| 0)
            .map(|(_, path)| path)
    }
}

impl VersionGraph {
    /// Adds a release's versions, in Kubernetes' order, which is not semver's.
    pub fn add_release(&mut self, release: &str, crd: &Crd, is_installed: bool) {
        let mut versions: Vec<_> = crd.versions.iter().collect();
        versions.sort_by_key(|version| ApiVersion::parse(&version.name).generation());
        self.nodes.extend(versions.into_iter().map(|version| VersionNode {
            release: release.to_owned(),
            version: version.name.clone(),
            served: version.served,
            storage: version.storage,
            stored: is_installed && crd.possibly_stored().any(|stored| stored.name == version.name),
        }));
    }

    /// Adds the route from every stored version, and the other ways from one release into the next.
    pub fn add_crossing(&mut self, old_release: &str, new_release: &str, crossing: &Crossing<'_>) {
        let transitions = crossing.transitions();
        let stored = crossing.old.possibly_stored();
        let routes: Vec<_> =
            stored.filter_map(|from| transitions.cheapest(&from.name, &crossing.new.storage().name)).collect();
        for edge in transitions.graph.raw_edges() {
            let on_route =
                routes.iter().any(|route| route.windows(2).any(|pair| pair == [edge.source(), edge.target()]));
            let position = |node: NodeIndex| {
                let (side, version) = transitions.graph[node];
                let release = if side == Side::Old { old_release } else { new_release };
                self.nodes.iter().position(|node| node.release == release && node.version == version)
            };
            let (Some(from), Some(to), by) = (position(edge.source()), position(edge.target()), edge.weight.0) else {
                continue;
            };
            let leads_to_storage = self.nodes[to].storage && matches!(by, Passage::None | Passage::Webhook);
            match self.edges.iter_mut().find(|known| (known.from, known.to) == (from, to)) {
                Some(known) => known.on_route |= on_route,
                None if on_route || by == Passage::Unchanged || leads_to_storage => {
                    self.edges.push(VersionEdge { from, to, by, on_route })
                }
                None => {}
            }
        }
    }
}
