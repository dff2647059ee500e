//! Runs the stages of planning in order.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use crate::additions::guard;
use crate::check::version_unserved::departing;
use crate::check::{Facts, Finding, InputEvidence, REGISTRY, Verdict};
use crate::crd::Coverage;
use crate::plan::findings;
use crate::plan::format::PLAN_API_VERSION;
use crate::plan::model::bodies::Bodies;
use crate::plan::model::file::Plan;
use crate::plan::model::identity::Identity;
use crate::plan::model::step::{Action, OwnerKind};
use crate::plan::model::wording;
use crate::plan::prove::Prover;
use crate::plan::purpose::Purpose;
use crate::plan::releases::CrdSet;
use crate::plan::request::{Input, ObjectRequest, Request};
use crate::plan::route::release_path::Route;
use crate::plan::scan::{Keep, Scanner, Unmatched};
use crate::plan::steps::candidate;
use crate::plan::steps::order::StepList;
use crate::plan::upgrade::{CrdUpgrade, ObjectState, ReleaseUpgrade};
use crate::plan::{summary, unreadable};

/// What the scan found apart from the objects of the installed CRDs.
pub(super) struct Scanned {
    unmatched: Unmatched,
    /// The resources that could not be listed.
    unlisted: Vec<String>,
}

pub(super) struct Planned {
    pub steps: StepList,
    pub findings: Vec<Finding>,
}

pub(super) fn plan_upgrade(request: Request<'_>, input: &mut dyn Input) -> Result<Plan> {
    let route = Route::new(request.installed, request.releases, request.rules);
    let build_steps = |upgrade: &mut ReleaseUpgrade<'_>| candidate::upgrade_steps(upgrade, route.stops() > 1);
    let mut first = first_upgrade(&request, &route);
    let scanned = scan_input(&object_request(&first), &mut first, &route, input)?;
    unreadable::cure_by_release(&mut first, input.unsimulated());
    let mut upgrades = vec![build_and_prove(first, &[], build_steps, input)?];
    for stop in 1..route.stops() {
        let next = scan_next(stop, &upgrades, &request, &route, input)?;
        upgrades.push(build_and_prove(next, &upgrades, build_steps, input)?);
    }
    let planned = steps_and_findings(&request, &upgrades);
    assemble(Purpose::Upgrade, request, &route, upgrades, scanned, planned, input)
}

/// Adds the findings about the input and the server's answers, and puts it all in a plan with its verdict and checksum.
pub(super) fn assemble(
    purpose: Purpose,
    request: Request<'_>,
    route: &Route<'_>,
    upgrades: Vec<ReleaseUpgrade<'_>>,
    Scanned { unmatched, unlisted }: Scanned,
    Planned { mut steps, mut findings }: Planned,
    input: &mut dyn Input,
) -> Result<Plan> {
    let unused = upgrades[0].crds.iter().filter(|crd| crd.scan.objects.count == 0);
    let without_objects = unused.flat_map(|crd| upgrades.iter().filter_map(|upgrade| upgrade.crd(crd.name())));
    findings.extend(REGISTRY.report_input(&InputEvidence {
        is_audit: purpose == Purpose::Audit,
        has_every_object: request.facts.provenance.coverage.is_complete() || request.facts.is_dump_complete,
        without_objects: without_objects.map(|crd| &*crd.context).collect(),
        installed_crds: request.installed.len(),
        concerns_any_crd: !request.installed.is_empty() || request.releases.iter().any(|it| !it.crds.is_empty()),
        objects: upgrades[0].crds.iter().map(|crd| crd.scan.objects.count).sum(),
        other_objects: unmatched.other_objects,
        without_crd: &unmatched.without_crd,
        unlisted: &unlisted,
        unsimulated: input.unsimulated(),
    }));
    if request.guards && guard::is_possible_on(request.facts.provenance.kube_version) {
        steps.add_guard(request.installed, purpose);
    }
    findings::ask_the_server(&steps, input, &mut findings)?;
    findings::accept(request.rules, &mut findings);
    findings::locate(&mut findings, &upgrades[upgrades.len() - 1].release.crds, |documents| input.lines_of(documents));
    for finding in &mut findings {
        finding.examples.truncate(request.facts.max_names);
    }

    let crds = summary::of_crds(&request, route, &upgrades);
    // The checksum takes a second copy of the plan, which can reuse this memory.
    drop(upgrades);
    let plan = Plan {
        api_version: PLAN_API_VERSION.into(),
        kind: "Plan".into(),
        checksum: String::new(),
        verdict: Verdict::NeedsDecision,
        kubernetes_version: request.facts.provenance.kube_version,
        cluster: request.facts.provenance.cluster,
        shows_values: request.show_values,
        purpose,
        helm: request.helm,
        is_from_git: request.is_from_git,
        identity: Identity { context: request.facts.provenance.context, ..request.identity },
        steps: steps.steps,
        findings,
        releases: request.releases_aside.into_iter().chain(route.choices()).collect(),
        crds,
        bodies: Bodies::pack(&steps.bodies),
    };
    drop(steps.bodies);
    Ok(plan.sealed())
}

/// The objects that the plan of an upgrade would ask for, so that they can be saved and planned for elsewhere.
pub fn objects_needed(request: &Request<'_>) -> ObjectRequest {
    object_request(&first_upgrade(request, &Route::new(request.installed, request.releases, request.rules)))
}

pub(super) fn first_upgrade<'a>(request: &Request<'a>, route: &Route<'a>) -> ReleaseUpgrade<'a> {
    upgrade_to(0, request.installed, request.facts.clone(), request, route)
}

fn upgrade_to<'a>(
    stop: usize,
    installed: &CrdSet,
    facts: Facts,
    request: &Request<'a>,
    route: &Route<'a>,
) -> ReleaseUpgrade<'a> {
    let mut upgrade = ReleaseUpgrade::new(installed, route, stop, Arc::new(facts), request.show_values);
    if stop + 1 == route.stops() {
        upgrade.converter = request.converter;
    }
    upgrade
}

pub(super) fn object_request(upgrade: &ReleaseUpgrade<'_>) -> ObjectRequest {
    let reads = upgrade.crds.iter().map(|crd| (crd.installed().clone(), crd.read_version().to_owned())).collect();
    let owner = |crd: &CrdUpgrade| {
        let owner = OwnerKind::of(crd.target())?;
        if crd.context.namespace_of_copies().is_some() {
            // Every dependent matters then, whichever version it names.
            return Some(OwnerKind { versions: Vec::new(), ..owner });
        }
        departing(crd.installed(), crd.target()).next().map(|_| owner)
    };
    ObjectRequest { reads, owners: upgrade.crds.iter().filter_map(owner).collect() }
}

pub(super) fn scan_input(
    wanted: &ObjectRequest,
    upgrade: &mut ReleaseUpgrade<'_>,
    route: &Route<'_>,
    input: &mut dyn Input,
) -> Result<Scanned> {
    // Which objects matter at a later stop is not known yet.
    let keep = if route.stops() > 1 { Keep::All } else { Keep::ForProof };
    let mut scanner = Scanner::new(upgrade, keep);
    let unlisted =
        input.scan(wanted, &mut |batch| scanner.scan(batch.into_iter().map(ObjectState::known).collect()))?;
    Ok(Scanned { unmatched: scanner.finish(), unlisted })
}

/// The upgrade to a later stop, with the objects scanned as the earlier upgrades leave them.
fn scan_next<'a>(
    stop: usize,
    earlier: &[ReleaseUpgrade<'a>],
    request: &Request<'a>,
    route: &Route<'a>,
    input: &mut dyn Input,
) -> Result<ReleaseUpgrade<'a>> {
    // The operator in between writes too, so predicted objects show no more than a dump does.
    let mut facts = request.facts.clone();
    facts.provenance.coverage = Coverage::Dump;
    let installed = earlier[stop - 1].end_state();
    let mut upgrade = upgrade_to(stop, &installed, facts, request, route);
    let mut scanner = Scanner::new(&mut upgrade, Keep::None);
    replay(earlier, input, &mut |batch| drop(scanner.scan(batch)))?;
    Ok(upgrade)
}

/// Passes the kept objects as the earlier upgrades leave them.
fn replay(earlier: &[ReleaseUpgrade<'_>], input: &mut dyn Input, each: &mut dyn FnMut(Vec<ObjectState>)) -> Result<()> {
    let provers: Vec<_> = earlier.iter().map(Prover::new).collect();
    let advance = |object| provers.iter().fold(ObjectState::known(object), |state, prover| prover.advance(state));
    input.rescan(&mut |batch| each(batch.into_par_iter().map(advance).collect()))
}

/// Builds and simulates the steps. Where preserve-unknown-fields would disable ratcheting and block updates, it declares
/// the fields explicitly and tries again.
pub(super) fn build_and_prove<'a>(
    mut upgrade: ReleaseUpgrade<'a>,
    earlier: &[ReleaseUpgrade<'_>],
    build_steps: impl Fn(&mut ReleaseUpgrade<'_>),
    input: &mut dyn Input,
) -> Result<ReleaseUpgrade<'a>> {
    loop {
        candidate::plan_results(&mut upgrade);
        build_steps(&mut upgrade);
        let mut prover = Prover::new(&upgrade);
        replay(earlier, input, &mut |batch| prover.prove(batch))?;
        let results = prover.finish()?;
        let mut is_revised = false;
        for (crd, proof) in upgrade.crds.iter_mut().zip(results) {
            for node in &proof.freezing_markers {
                is_revised |= crd.declare_at.insert(node.clone());
            }
            crd.proof = proof;
        }
        if !is_revised {
            return Ok(upgrade);
        }
    }
}

pub(super) fn steps_and_findings(request: &Request<'_>, upgrades: &[ReleaseUpgrade<'_>]) -> Planned {
    let has_steps =
        |name: &str| upgrades.iter().filter_map(|upgrade| upgrade.crd(name)).any(|crd| crd.planned.changes_anything());
    let changed: Vec<_> = request.installed.values().filter(|crd| has_steps(&crd.name)).collect();
    let mut list = StepList::default();
    // `fix` needs a CRD whose additions are in place too, since Git may lack them.
    let has_additions = |name: &str| upgrades[0].crd(name).is_some_and(|crd| !crd.planned.additions.is_empty());
    for crd in request.installed.values().filter(|crd| has_steps(&crd.name) || has_additions(&crd.name)) {
        list.add_body(Plan::installed_key(&crd.name), crd);
    }
    for readable in upgrades[0].crds.iter().filter_map(|crd| crd.readable.as_ref()) {
        let why = "Until then no object of this kind can be listed, checked or saved.";
        list.push(Action::make_readable(readable), Some(readable), why, None);
    }
    let readable_today = upgrades[0].crds.iter().filter(|crd| crd.readable.is_none());
    for uncovered in readable_today.filter_map(|crd| crd.planned.uncovered.as_ref()) {
        list.push_uncovering(uncovered);
    }
    for crd in &changed {
        let why = "A value that a new schema prunes can no longer be read, so this comes before any change.";
        list.push(Action::Backup, Some(crd), why, None);
    }
    let mut findings = Vec::new();
    for upgrade in upgrades {
        let release = (request.releases.len() > 1).then_some(upgrade.release.name.as_str());
        let first_step = list.steps.len();
        list.extend(&candidate::step_graph(upgrade, release));
        if let Some(helm) = &request.helm {
            list.add_helm_upgrade(helm);
        } else {
            list.order_for_olm(first_step, upgrade);
        }
        if request.is_from_git {
            list.steps[first_step..].iter_mut().for_each(wording::with_merge_as_gate);
        }
        findings::add_release(&mut findings, upgrade, release, &list.steps[first_step..]);
    }
    unreadable::report(&upgrades[0], &mut findings);
    let end = upgrades[upgrades.len() - 1].end_state();
    for crd in &changed {
        list.push(
            Action::Verify,
            end.get(&crd.name),
            "The plan was proved in a simulation; this checks the cluster.",
            None,
        );
    }
    Planned { steps: list, findings }
}
