//! Puts the steps of all CRDs in one order, and gives each its id and wording.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use petgraph::Direction::Incoming;
use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::crd::Crd;
use crate::plan::model::planned::{Phase, PlannedStep};
use crate::plan::model::step::{Action, OwnerKind, Rewrite, Step};
use crate::plan::model::wording;

/// The steps towards one release, with what constrains their order.
pub struct StepGraph<'a> {
    /// The steps of each CRD, in their own order.
    pub chains: Vec<&'a [PlannedStep]>,
    /// Why the operator is upgraded in the middle, if it is.
    pub gate: Option<String>,
    /// The kinds whose dependents get their `ownerReferences` repaired.
    pub owners: Vec<OwnerKind>,
    /// Pairs of a CRD that gives up a name and one that then takes it.
    pub name_transfers: Vec<(&'a str, &'a str)>,
    pub release: Option<&'a str>,
}

#[derive(Default)]
pub struct StepList {
    pub steps: Vec<Step>,
    /// Each CRD with its key in the plan, in the order in which the plan comes to them.
    pub bodies: Vec<(String, Crd)>,
    /// How many steps of each action each CRD has so far, by the id of the first.
    counts: BTreeMap<String, usize>,
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Planned(&'a PlannedStep),
    Gate,
    OwnerReferences,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    BeforeGate,
    Gate,
    AfterGate,
}

impl StepList {
    /// `crd` is the CRD once the step is done, for a step that concerns one.
    pub fn push(&mut self, action: Action, crd: Option<&Crd>, why: &str, release: Option<&str>) {
        let suffix = match (crd, &action) {
            (Some(crd), _) => format!("/{}", crd.name),
            (None, Action::Rewrite(Rewrite::OwnerReferences { .. })) => "/owner-references".to_owned(),
            (None, _) => String::new(),
        };
        let first_id = format!("{action}{suffix}");
        let count = self.counts.entry(first_id.clone()).or_default();
        *count += 1;
        let id = if *count == 1 { first_id } else { format!("{action}-{count}{suffix}") };
        if let (Action::MakeReadable { .. } | Action::Bridge | Action::Install, Some(crd)) = (&action, crd) {
            self.add_body(id.clone(), crd);
        }
        self.steps.push(wording::step(id, action, crd, why, release));
    }

    /// A bridge that only widens the installed CRD, and so may come before the backup.
    pub fn push_uncovering(&mut self, crd: &Crd) {
        let why = "etcd probably holds values that the installed schema prunes. A backup would miss them, and a write would erase them.";
        self.push(Action::Bridge, Some(crd), why, None);
        if let Some(step) = self.steps.last_mut() {
            step.what = "Add markers to the installed CRD, so that hidden values can be read again.".into();
        }
    }

    pub fn add_body(&mut self, key: String, crd: &Crd) {
        self.bodies.push((key, crd.clone()));
    }

    /// Sorts the graph of steps topologically. Of those that are ready, the earliest phase goes first.
    pub fn extend(&mut self, steps: &StepGraph<'_>) {
        let graph = steps.dependencies();
        let priority = |index: NodeIndex| Reverse((steps.rank(graph[index]), index));
        let mut waiting_for: Vec<_> =
            graph.node_indices().map(|index| graph.neighbors_directed(index, Incoming).count()).collect();
        let mut ready: BinaryHeap<_> = graph.externals(Incoming).map(priority).collect();
        while let Some(Reverse((_, index))) = ready.pop() {
            self.push_node(graph[index], steps);
            for next in graph.neighbors(index) {
                waiting_for[next.index()] -= 1;
                if waiting_for[next.index()] == 0 {
                    ready.push(priority(next));
                }
            }
        }
    }

    fn push_node(&mut self, node: Node<'_>, steps: &StepGraph<'_>) {
        match node {
            Node::Planned(step) => self.push(step.action.clone(), Some(&step.crd), &step.why, steps.release),
            Node::Gate => {
                self.push(Action::UpgradeOperator, None, steps.gate.as_deref().unwrap_or_default(), steps.release)
            }
            Node::OwnerReferences => {
                let action = Action::Rewrite(Rewrite::OwnerReferences { owners: steps.owners.clone() });
                let why = "The garbage collector cannot find an owner through a version that is not served.";
                self.push(action, None, why, steps.release);
            }
        }
    }
}

impl<'a> StepGraph<'a> {
    fn rank(&self, node: Node<'a>) -> (Side, Phase, &'a str) {
        let side = |after_gate: bool| if after_gate { Side::AfterGate } else { Side::BeforeGate };
        match node {
            Node::Planned(step) => (side(step.after_gate), step.phase, &step.crd.name),
            Node::Gate => (Side::Gate, Phase::UnderInstalledCrd, ""),
            Node::OwnerReferences => (side(self.gate.is_some()), Phase::OwnerReferences, ""),
        }
    }

    /// An edge leads from a step to one that must wait for it.
    fn dependencies(&self) -> DiGraph<Node<'a>, ()> {
        let mut graph = DiGraph::new();
        let gate = self.gate.is_some().then(|| graph.add_node(Node::Gate));
        let owners = (!self.owners.is_empty()).then(|| graph.add_node(Node::OwnerReferences));
        let mut edges = Vec::from_iter(gate.zip(owners));
        let mut first_crd_write = BTreeMap::new();
        for chain in &self.chains {
            let mut previous = None;
            for step in *chain {
                let node = graph.add_node(Node::Planned(step));
                if let Some(previous) = previous.replace(node) {
                    edges.push((previous, node));
                }
                if let Some(gate) = gate {
                    edges.push(if step.after_gate { (gate, node) } else { (node, gate) });
                }
                let may_stop_serving_a_version = step.after_gate && step.phase == Phase::Install;
                if let Some(owners) = owners
                    && may_stop_serving_a_version
                {
                    edges.push((owners, node));
                }
                if matches!(step.phase, Phase::Bridge | Phase::Install) {
                    first_crd_write.entry(step.crd.name.as_str()).or_insert(node);
                }
            }
        }
        for (first, then) in edges {
            graph.add_edge(first, then, ());
        }
        for (holder, claimant) in &self.name_transfers {
            // Two CRDs that swap names cannot each go first. The server settles that once both are written.
            if let (Some(&first), Some(&then)) = (first_crd_write.get(holder), first_crd_write.get(claimant))
                && !has_path_connecting(&graph, then, first, None)
            {
                graph.add_edge(first, then, ());
            }
        }
        graph
    }
}
