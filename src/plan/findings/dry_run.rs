//! Asks the API server whether it would accept the CRDs that the plan writes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::check::{Finding, crd_refusal_unchecked, crd_refused};
use crate::plan::model::step::Action;
use crate::plan::request::{DryRun, Input};
use crate::plan::steps::order::StepList;

/// A refusal that the simulator foresaw gains the server's own words. Any other becomes a finding.
pub fn ask_the_server(list: &StepList, input: &mut dyn Input, findings: &mut Vec<Finding>) -> Result<()> {
    let bodies: BTreeMap<_, _> = list.bodies.iter().map(|(key, crd)| (key, crd)).collect();
    let mut refused = BTreeSet::new();
    let mut is_forbidden = false;
    // The last CRD goes first: it is the release's own, and explains a refusal of its bridge.
    for step in list.steps.iter().rev() {
        let Some(crd) = bodies.get(&step.id).copied() else { continue };
        if refused.contains(&crd.name) {
            continue;
        }
        let answer = match input.dry_run(crd)? {
            DryRun::NoServer => return Ok(()),
            DryRun::Accepted => continue,
            DryRun::Forbidden => {
                is_forbidden = true;
                continue;
            }
            DryRun::Refused(answer) => answer,
        };
        match findings.iter_mut().find(|finding| finding.crd == crd.name && finding.is(&crd_refused::CHECK)) {
            Some(foreseen) => crd_refused::confirm(foreseen, &answer),
            None if step.action == Action::Bridge => {
                findings.push(crd_refused::report_dry_run_of_bridge(&crd.name, &step.id, &answer))
            }
            None => findings.push(crd_refused::report_dry_run(&crd.name, &step.id, &answer)),
        }
        refused.insert(crd.name.clone());
    }
    if is_forbidden {
        findings.push(crd_refusal_unchecked::report_dry_run_forbidden());
    }
    Ok(())
}
