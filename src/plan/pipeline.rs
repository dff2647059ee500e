//! Runs the stages of planning in order.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use crate::check::version_unserved::departing;
use crate::check::{Facts, Finding, InputEvidence, REGISTRY};
use crate::crd::Coverage;
use crate::plan::audit;
use crate::plan::findings::{self, Findings};
use crate::plan::format::PLAN_API_VERSION;
use crate::plan::model::bodies::Bodies;
use crate::plan::model::file::{Plan, Verdict};
use crate::plan::model::identity::Identity;
use crate::plan::model::step::{Action, OwnerKind};
use crate::plan::prove::Prover;
use crate::plan::releases::CrdSet;
use crate::plan::request::{Input, ObjectRequest, Request};
use crate::plan::route::release_path::Route;
use crate::plan::scan::{Keep, Scanner, Unmatched};
use crate::plan::steps::candidate;
use crate::plan::steps::order::StepList;
use crate::plan::summary;
use crate::plan::upgrade::{ObjectState, ReleaseUpgrade};

/// The finished plan, with its verdict and checksum.
pub fn plan(request: Request<'_>, input: &mut dyn Input) -> Result<Plan> {
    let route = Route::new(request.installed, request.releases, request.rules);
    let mut first = first_upgrade(&request, &route);
    let scanned = scan_input(&mut first, &route, input)?;
    let mut upgrades = vec![build_and_prove(first, &[], &route, input)?];
    for stop in 1..route.stops() {
        let next = scan_next(stop, &upgrades, &request, &route, input)?;
        upgrades.push(build_and_prove(next, &upgrades, &route, input)?);
    }

    if request.facts.audit.is_some() {
        let (_, mut findings) = steps_and_findings(&request, &upgrades);
        findings::accept(request.rules, &mut findings);
        audit::leave_unsafe_crds_alone(&mut upgrades[0], &findings, input.unsimulated());
    }
    let planned = steps_and_findings(&request, &upgrades);
    let plan = assemble(request, &route, &upgrades, scanned, planned, input)?;
    // The checksum takes a second copy of the plan, which can reuse this memory.
    drop(upgrades);
    Ok(plan.sealed())
}

/// Adds the findings about the input and the server's answers, and puts it all in a plan that is yet to be sealed.
pub(super) fn assemble(
    request: Request<'_>,
    route: &Route<'_>,
    upgrades: &[ReleaseUpgrade<'_>],
    (unmatched, unlisted): (Unmatched, Vec<String>),
    (steps, mut findings): (StepList, Vec<Finding>),
    input: &mut dyn Input,
) -> Result<Plan> {
    let is_audit = request.facts.audit.is_some();
    findings.extend(REGISTRY.report_input(&InputEvidence {
        is_audit,
        sees_everything: request.facts.provenance.coverage.is_complete(),
        installed_crds: request.installed.len(),
        objects: upgrades[0].crds.iter().map(|crd| crd.scan.objects.count).sum(),
        other_objects: unmatched.other_objects,
        without_crd: &unmatched.without_crd,
        unlisted: &unlisted,
        unsimulated: input.unsimulated(),
    }));
    findings::ask_the_server(&steps, input, &mut findings)?;
    findings::accept(request.rules, &mut findings);
    findings::locate(&mut findings, &upgrades[upgrades.len() - 1].release.crds, |documents| input.lines_of(documents));
    for finding in &mut findings {
        finding.examples.truncate(request.facts.max_names);
    }

    let crds = summary::of_crds(&request, route, upgrades);
    Ok(Plan {
        api_version: PLAN_API_VERSION.into(),
        kind: "Plan".into(),
        checksum: String::new(),
        verdict: Verdict::of(&findings, &steps.steps, &crds),
        kubernetes_version: request.facts.provenance.kube_version,
        cluster: request.facts.provenance.cluster,
        shows_values: request.show_values,
        is_audit,
        is_recovery: false,
        helm: request.helm,
        identity: Some(Identity { context: request.facts.provenance.context, ..request.identity }),
        steps: steps.steps,
        findings,
        releases: request.releases_aside.into_iter().chain(route.choices()).collect(),
        crds,
        bodies: Bodies::pack(&steps.bodies),
    })
}

/// The objects that [`plan`] would ask for, so that they can be saved and planned for elsewhere.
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

fn object_request(upgrade: &ReleaseUpgrade<'_>) -> ObjectRequest {
    let reads = upgrade.crds.iter().map(|crd| (crd.installed().clone(), crd.read_version().to_owned())).collect();
    // A version that was removed earlier has left no trace in its CRD, so an audit looks at the dependents of them all.
    let may_have_stale_dependents = upgrade
        .crds
        .iter()
        .filter(|crd| crd.context.is_audit() || departing(crd.installed(), crd.target()).next().is_some());
    ObjectRequest { reads, owners: may_have_stale_dependents.filter_map(|crd| OwnerKind::of(crd.target())).collect() }
}

/// Scans every object of the input. Also returns the resources that could not be listed.
pub(super) fn scan_input(
    upgrade: &mut ReleaseUpgrade<'_>,
    route: &Route<'_>,
    input: &mut dyn Input,
) -> Result<(Unmatched, Vec<String>)> {
    let wanted = object_request(upgrade);
    // Which objects matter at a later stop is not known yet.
    let keep = if route.stops() > 1 { Keep::All } else { Keep::ForProof };
    let mut scanner = Scanner::new(upgrade, keep);
    let unlisted =
        input.scan(&wanted, &mut |batch| scanner.scan(batch.into_iter().map(ObjectState::known).collect()))?;
    Ok((scanner.finish(), unlisted))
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
    route: &Route<'_>,
    input: &mut dyn Input,
) -> Result<ReleaseUpgrade<'a>> {
    loop {
        candidate::build(&mut upgrade, route.stops() > 1);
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

pub(super) fn steps_and_findings(request: &Request<'_>, upgrades: &[ReleaseUpgrade<'_>]) -> (StepList, Vec<Finding>) {
    let has_steps =
        |name: &str| upgrades.iter().filter_map(|upgrade| upgrade.crd(name)).any(|crd| crd.planned.changes_anything());
    let changed: Vec<_> = request.installed.values().filter(|crd| has_steps(&crd.name)).collect();
    let mut list = StepList::default();
    for crd in &changed {
        list.add_body(Plan::installed_key(&crd.name), crd);
    }
    for uncovered in upgrades[0].crds.iter().filter_map(|crd| crd.planned.uncovered.as_ref()) {
        list.push_uncovering(uncovered);
    }
    for crd in &changed {
        let why = "A value that a new schema prunes can no longer be read, so this comes before any change.";
        list.push(Action::Backup, Some(crd), why, None);
    }
    let mut findings = Findings::default();
    for upgrade in upgrades {
        let release = (request.releases.len() > 1).then_some(upgrade.release.name.as_str());
        let first_step = list.steps.len();
        list.extend(&candidate::step_graph(upgrade, release));
        if let Some(helm) = &request.helm {
            list.add_helm_upgrade(helm);
        }
        findings.add_release(upgrade, release, &list.steps[first_step..]);
    }
    let end = upgrades[upgrades.len() - 1].end_state();
    for crd in &changed {
        list.push(
            Action::Verify,
            end.get(&crd.name),
            "The plan was proved in a simulation; this checks the cluster.",
            None,
        );
    }
    (list, findings.into_vec())
}
