//! Puts the steps of all CRDs in one order, and words them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use petgraph::Direction::Incoming;
use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::crd::Crd;
use crate::json::Value;
use crate::plan::steps::per_crd::{Phase, Planned};
use crate::plan::{Action, OwnerKind, Step, model::wording};

/// Everything that has to happen between two releases.
#[derive(Default)]
pub struct Stretch<'a> {
    pub chains: Vec<&'a [Planned]>,
    /// Why the operator is upgraded in the middle, if it is.
    pub gate: Option<String>,
    pub owners: Vec<OwnerKind>,
    /// Pairs of a CRD that gives up a name and one that then takes it.
    pub handovers: Vec<(&'a str, &'a str)>,
    pub release: Option<&'a str>,
}

#[derive(Default)]
pub struct StepList {
    pub steps: Vec<Step>,
    pub bodies: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Default)]
enum Node<'a> {
    Planned(&'a Planned),
    #[default]
    Gate,
    Owners,
}

impl StepList {
    pub fn push(&mut self, action: Action, crd: Option<&Crd>, why: &str, release: Option<&str>) {
        let subject =
            crd.map(|crd| crd.name.as_str()).or(matches!(action, Action::Rewrite { .. }).then_some("owner-references"));
        let subject = subject.map(|subject| format!("/{subject}")).unwrap_or_default();
        let candidates =
            (1..).map(|n| if n == 1 { format!("{action}{subject}") } else { format!("{action}-{n}{subject}") });
        let id = candidates.into_iter().find(|id| self.steps.iter().all(|step| step.id != *id)).unwrap_or_default();
        if let (Action::Bridge | Action::Install, Some(crd)) = (&action, crd) {
            self.bodies.insert(id.clone(), crd.to_manifest());
        }
        self.steps.push(wording::step(id, action, crd, why, release));
    }

    /// Sorts the graph of steps topologically. Of those that are ready, the earliest phase goes first.
    pub fn extend(&mut self, stretch: &Stretch<'_>) {
        let graph = stretch.graph();
        let priority = |index: NodeIndex| {
            let key = match graph[index] {
                Node::Planned(step) => (if step.after_gate { 2 } else { 0 }, step.phase, step.crd.name.as_str()),
                Node::Gate => (1, Phase::Drain, ""),
                Node::Owners => (if stretch.gate.is_some() { 2 } else { 0 }, Phase::Owners, ""),
            };
            Reverse((key, index))
        };
        let mut waiting_for: Vec<_> =
            graph.node_indices().map(|index| graph.neighbors_directed(index, Incoming).count()).collect();
        let mut ready: BinaryHeap<_> = graph.externals(Incoming).map(priority).collect();
        while let Some(Reverse((_, index))) = ready.pop() {
            match graph[index] {
                Node::Planned(step) => self.push(step.action.clone(), Some(&step.crd), &step.why, stretch.release),
                Node::Gate => self.push(
                    Action::UpgradeOperator,
                    None,
                    stretch.gate.as_deref().unwrap_or_default(),
                    stretch.release,
                ),
                Node::Owners => {
                    let action = Action::Rewrite { keep_managers_of: Vec::new(), owners: stretch.owners.clone() };
                    self.push(
                        action,
                        None,
                        "The garbage collector cannot find an owner through a version that is not served.",
                        stretch.release,
                    );
                }
            }
            for next in graph.neighbors(index) {
                waiting_for[next.index()] -= 1;
                ready.extend((waiting_for[next.index()] == 0).then(|| priority(next)));
            }
        }
    }
}

impl<'a> Stretch<'a> {
    fn graph(&self) -> DiGraph<Node<'a>, ()> {
        let mut graph = DiGraph::new();
        let gate = self.gate.as_ref().map(|_| graph.add_node(Node::Gate));
        let owners = (!self.owners.is_empty()).then(|| graph.add_node(Node::Owners));
        graph.extend_with_edges(gate.zip(owners));
        let mut first_write = BTreeMap::new();
        for chain in &self.chains {
            let mut previous = None;
            for step in *chain {
                let node = graph.add_node(Node::Planned(step));
                graph.extend_with_edges(previous.replace(node).map(|previous| (previous, node)));
                graph.extend_with_edges(gate.map(|gate| if step.after_gate { (gate, node) } else { (node, gate) }));
                graph.extend_with_edges(
                    owners.filter(|_| step.after_gate && step.phase == Phase::Install).map(|owners| (owners, node)),
                );
                if matches!(step.phase, Phase::Bridge | Phase::Install) {
                    first_write.entry(step.crd.name.as_str()).or_insert(node);
                }
            }
        }
        for (holder, claimant) in &self.handovers {
            // Two CRDs that swap names cannot each go first. The server settles that once both are written.
            if let (Some(&from), Some(&to)) = (first_write.get(holder), first_write.get(claimant))
                && !has_path_connecting(&graph, to, from, None)
            {
                graph.add_edge(from, to, ());
            }
        }
        graph
    }
}
