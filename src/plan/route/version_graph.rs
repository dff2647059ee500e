//! How stored objects get from the versions of one release's CRD to the storage version of the next.

use std::collections::BTreeMap;

use kube::core::Version as ApiVersion;
use petgraph::algo::astar;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::crd::{Crd, Version, diff};
use crate::plan::model::file::{Passage, VersionEdge, VersionGraph, VersionNode};

// The newer webhook is preferred to the older, and either to strategy None, which changes nothing but `apiVersion`.
const COST_OF_SAME_VERSION: u32 = 1;
const COST_OF_NEW_WEBHOOK: u32 = 2;
const COST_OF_OLD_WEBHOOK: u32 = 3;
const COST_OF_STRATEGY_NONE: u32 = 5;
const COST_OF_BRIDGE: u32 = 7;
const COST_OF_LAST_RESORT: u32 = 100;

/// The conversions that one CRD offers in two releases.
pub struct Conversions<'a> {
    pub old: &'a Crd,
    pub new: &'a Crd,
    /// Whether any release of this CRD has a webhook. Its versions then differ by more than their names.
    pub ever_had_webhook: bool,
    /// Whether the user's rules convert the objects where the releases share no version.
    pub rules_convert: bool,
}

/// Where the objects of the old storage version pass to the new release.
pub struct Handoff {
    /// The version of the old CRD that they are in by then.
    pub version: String,
    /// If not, a bridge has to serve a version of each release.
    pub shares_a_version: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Old,
    New,
}

type Node<'a> = (Side, &'a str);

/// Each version of both releases, with the cost of each conversion.
#[derive(Default)]
struct CostGraph<'a> {
    graph: DiGraph<Node<'a>, (Passage, u32)>,
    nodes: BTreeMap<Node<'a>, NodeIndex>,
}

impl<'a> Conversions<'a> {
    /// None if the objects are stranded.
    pub fn handoff(&self) -> Option<Handoff> {
        let costs = self.cost_graph();
        let path = costs.cheapest(&self.old.storage().name, &self.new.storage().name)?;
        let (_, last_old) = path.iter().map(|&node| costs.graph[node]).rfind(|(side, _)| *side == Side::Old)?;
        // Without a webhook, no version of the old CRD holds the objects better than the one they are in.
        let version = if self.has_no_webhook() { &self.old.storage().name } else { last_old };
        Some(Handoff { version: version.to_owned(), shares_a_version: self.shares_a_version() })
    }

    fn shares_a_version(&self) -> bool {
        let mut usable = self.old.versions.iter().filter(|version| version.served || version.storage);
        usable.any(|version| self.new.version(&version.name).is_some())
    }

    fn has_no_webhook(&self) -> bool {
        !self.old.conversion.is_webhook() && !self.new.conversion.is_webhook()
    }

    fn cost_graph(&self) -> CostGraph<'a> {
        let mut costs = CostGraph::default();
        costs.add_release(Side::Old, self.old, COST_OF_OLD_WEBHOOK);
        costs.add_release(Side::New, self.new, COST_OF_NEW_WEBHOOK);
        for Version { name, .. } in self.old.versions.iter().filter(|old| self.new.version(&old.name).is_some()) {
            costs.add_edge((Side::Old, name), (Side::New, name), (Passage::Unchanged, COST_OF_SAME_VERSION));
        }
        let from = &self.old.storage().name;
        let to = &self.new.storage().name;
        if from != to
            && let Some(bridge) = self.bridge()
        {
            costs.add_edge((Side::Old, from), (Side::New, to), bridge);
        }
        costs
    }

    /// Whether a bridge CRD with strategy None may lead straight from one storage version to the other.
    fn bridge(&self) -> Option<(Passage, u32)> {
        if self.shares_a_version() {
            return self.has_no_webhook().then_some((Passage::Bridge, COST_OF_BRIDGE));
        }
        let keeps_all_fields = || diff::gaps(&self.old.storage().schema, &self.new.storage().schema).is_empty();
        let needs_no_conversion = !self.ever_had_webhook || (self.has_no_webhook() && keeps_all_fields());
        if needs_no_conversion {
            Some((Passage::Bridge, COST_OF_LAST_RESORT))
        } else {
            self.rules_convert.then_some((Passage::Rule, COST_OF_LAST_RESORT))
        }
    }
}

impl<'a> CostGraph<'a> {
    fn add_release(&mut self, side: Side, crd: &'a Crd, webhook_cost: u32) {
        for version in &crd.versions {
            let node = (side, version.name.as_str());
            self.nodes.insert(node, self.graph.add_node(node));
        }
        let conversion = if crd.conversion.is_webhook() {
            (Passage::Webhook, webhook_cost)
        } else {
            (Passage::None, COST_OF_STRATEGY_NONE)
        };
        for from in &crd.versions {
            for to in crd.versions.iter().filter(|to| to.name != from.name && (to.served || to.storage)) {
                self.add_edge((side, &from.name), (side, &to.name), conversion);
            }
        }
    }

    fn add_edge(&mut self, from: Node<'a>, to: Node<'a>, conversion: (Passage, u32)) {
        self.graph.add_edge(self.nodes[&from], self.nodes[&to], conversion);
    }

    fn cheapest(&self, from: &'a str, to: &'a str) -> Option<Vec<NodeIndex>> {
        let goal = self.nodes[&(Side::New, to)];
        astar(&self.graph, self.nodes[&(Side::Old, from)], |node| node == goal, |edge| edge.weight().1, |_| 0)
            .map(|(_, path)| path)
    }
}

impl VersionGraph {
    /// As [`Self::add_release`], with the versions that etcd may hold marked.
    pub fn add_installed(&mut self, name: &str, crd: &Crd) {
        let first = self.nodes.len();
        self.add_release(name, crd);
        for node in &mut self.nodes[first..] {
            node.stored = crd.possibly_stored().any(|stored| stored.name == node.version);
        }
    }

    /// Adds a release's versions, in Kubernetes' order, which is not semver's.
    pub fn add_release(&mut self, release: &str, crd: &Crd) {
        let mut versions: Vec<_> = crd.versions.iter().collect();
        versions.sort_by_key(|version| ApiVersion::parse(&version.name).generation());
        self.nodes.extend(versions.into_iter().map(|version| VersionNode {
            release: release.to_owned(),
            version: version.name.clone(),
            served: version.served,
            storage: version.storage,
            stored: false,
        }));
    }

    /// Adds the route from every stored version, and the other ways from one release into the next.
    pub fn add_conversions(&mut self, old_release: &str, new_release: &str, conversions: &Conversions<'_>) {
        let costs = conversions.cost_graph();
        let goal = &conversions.new.storage().name;
        let routes: Vec<_> =
            conversions.old.possibly_stored().filter_map(|from| costs.cheapest(&from.name, goal)).collect();
        for edge in costs.graph.raw_edges() {
            let position = |node: NodeIndex| {
                let (side, version) = costs.graph[node];
                let release = if side == Side::Old { old_release } else { new_release };
                self.nodes.iter().position(|node| node.release == release && node.version == version)
            };
            let (Some(from), Some(to)) = (position(edge.source()), position(edge.target())) else { continue };
            let by = edge.weight.0;
            let on_route =
                routes.iter().any(|route| route.windows(2).any(|pair| pair == [edge.source(), edge.target()]));
            let leads_to_storage = self.nodes[to].storage && matches!(by, Passage::None | Passage::Webhook);
            if let Some(known) = self.edges.iter_mut().find(|known| known.from == from && known.to == to) {
                known.on_route |= on_route;
            } else if on_route || by == Passage::Unchanged || leads_to_storage {
                self.edges.push(VersionEdge { from, to, by, on_route });
            }
        }
    }
}
