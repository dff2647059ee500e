//! From installed CRDs, releases, rules and objects to a proved plan.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

use crate::check::version_unserved::departing;
use crate::check::{self, Finding};
use crate::crd::{Crd, FieldPath, Schema};
use crate::json::Value;
use crate::plan::crd_upgrade::Settings;
use crate::plan::findings::builder::FindingBuilder;
use crate::plan::model::file::{CrdChange, CrdSummary, ReleaseChoice, VersionGraph};
use crate::plan::objects::{Distinct, Objects};
use crate::plan::release_upgrade::{ObjectScans, ReleaseUpgrade, Trials};
use crate::plan::releases::{CrdSet, Release};
use crate::plan::route::release_path::ReleasePath;
use crate::plan::rules::{Rule, Rules, Verb};
use crate::plan::scan::ObjectScan;
use crate::plan::steps::candidate::{self, CandidatePlan};
use crate::plan::steps::order::StepList;
use crate::plan::steps::per_crd::owner_kind;
use crate::plan::{API_VERSION, Action, OwnerKind, Plan, model::wording};

pub struct Planner<'a> {
    history: ReleasePath<'a>,
    stops: Vec<usize>,
    first: ReleaseUpgrade<'a>,
}

/// One stretch, planned and proved.
struct Leg<'a> {
    hop: ReleaseUpgrade<'a>,
    surveys: Vec<ObjectScan>,
    draft: CandidatePlan,
    trials: Trials,
}

impl<'a> Planner<'a> {
    /// `releases` are in the order of travel, and there is at least one.
    pub fn new(installed: &'a CrdSet, releases: &'a [Release], rules: &'a Rules, settings: Settings) -> Self {
        let history = ReleasePath { installed, releases, rules };
        let stops = history.stops();
        let first = hop(&history, &stops, 0, installed, settings);
        Self { history, stops, first }
    }

    /// Each installed CRD, with the version to read its objects through.
    pub fn reads(&self) -> Vec<(Crd, String)> {
        self.first
            .subjects
            .iter()
            .map(|subject| (subject.installed().clone(), subject.read_version().to_owned()))
            .collect()
    }

    /// The kinds of which a version goes, so that their dependents have to be looked at.
    pub fn departing_owners(&self) -> Vec<OwnerKind> {
        let contexts = self.first.subjects.iter().map(|subject| &subject.context);
        contexts
            .filter(|context| departing(context.old(), context.target()).next().is_some())
            .filter_map(|context| owner_kind(context.target()))
            .collect()
    }

    /// The plan is not sealed yet, so that findings from a cluster can be added.
    pub fn plan(self, objects: &mut dyn Objects) -> Result<Plan> {
        let Self { history, stops, first } = self;
        let (settings, has_stops) = (first.settings, stops.len() > 1);
        let (mut distinct, mut surveys) = (Distinct::default(), ObjectScans::default());
        objects.scan(&mut |mut batch| {
            batch.retain(|object| distinct.is_new(object));
            first.survey(batch, &mut surveys, has_stops)
        })?;
        drop(distinct);
        let (other_objects, without_crd) = (surveys.other_objects, std::mem::take(&mut surveys.without_crd));

        let mut legs = vec![prove(first, surveys, &[], objects, has_stops)?];
        for position in 1..stops.len() {
            let hop = hop(
                &history,
                &stops,
                position,
                &legs[position - 1].draft.end_state(),
                Settings { sees_everything: false, ..settings },
            );
            let mut surveys = ObjectScans::default();
            replay(&legs, objects, &mut |batch| drop(hop.survey(batch, &mut surveys, true)))?;
            legs.push(prove(hop, surveys, &legs, objects, true)?);
        }

        let (list, mut findings) = steps_and_findings(&history, &legs);
        if legs[0].surveys.iter().all(|survey| survey.objects.count == 0) {
            findings.push(check::objects_absent::report(
                other_objects,
                settings.sees_everything,
                !history.installed.is_empty(),
            ));
        }
        findings
            .extend(without_crd.iter().map(|(crd, objects)| check::values_unseen::report_without_crd(crd, objects)));
        accept(history.rules, &mut findings);
        let releases: Vec<ReleaseChoice> =
            if history.releases.len() > 1 { history.choices(&stops) } else { Vec::new() };
        Ok(Plan {
            api_version: API_VERSION.into(),
            kind: "Plan".into(),
            checksum: String::new(),
            verdict: crate::plan::model::file::Verdict::NeedsDecision,
            kubernetes_version: settings.kube_version,
            cluster: None,
            shows_values: settings.show_values,
            crds: summaries(&history, &stops, &legs),
            steps: list.steps,
            bodies: list.bodies,
            findings,
            releases,
        })
    }
}

fn hop<'a>(
    history: &ReleasePath<'a>,
    stops: &[usize],
    position: usize,
    installed: &CrdSet,
    settings: Settings,
) -> ReleaseUpgrade<'a> {
    let release = |position: usize| &history.releases[stops[position] - 1];
    let belongs_here = |rule: &&Rule| {
        let node = |position: usize, path: &FieldPath| {
            release(position).crds.get(&rule.crd).map(|crd| crd.storage().schema.at(path).map(Schema::type_name))
        };
        // A rule applies at the first stop whose schema has, at the rule's path, what the last one's has.
        let first_fit = rule
            .verb
            .writes()
            .or(rule.verb.subject())
            .and_then(|path| (0..stops.len()).find(|&stop| node(stop, path) == node(stops.len() - 1, path)));
        let is_copied = history.rules.copy_of(&rule.crd).is_some();
        matches!(rule.verb, Verb::Accept { .. })
            || first_fit.filter(|_| !is_copied).unwrap_or(stops.len() - 1) == position
    };
    ReleaseUpgrade::new(
        installed,
        release(position),
        history,
        Rules(history.rules.0.iter().filter(belongs_here).cloned().collect()),
        settings,
    )
}

/// Passes the kept objects as the earlier stretches leave them.
fn replay(earlier: &[Leg<'_>], objects: &mut dyn Objects, each: &mut dyn FnMut(Vec<Value>)) -> Result<()> {
    let proofs: Vec<_> = earlier.iter().map(|leg| (&leg.hop, leg.hop.proofs(&leg.draft))).collect();
    let advance = |object| proofs.iter().fold(object, |object, (hop, proofs)| hop.advance(proofs, object));
    objects.rescan(&mut |batch| each(batch.into_par_iter().map(advance).collect()))
}

/// Drafts and plays the stretch until no marker freezes an object that a declaration would not.
fn prove<'a>(
    hop: ReleaseUpgrade<'a>,
    surveys: ObjectScans,
    earlier: &[Leg<'_>],
    objects: &mut dyn Objects,
    is_a_stop: bool,
) -> Result<Leg<'a>> {
    let surveys = surveys.into_list(hop.subjects.len());
    let mut keeps = candidate::keeps(&hop, &surveys);
    loop {
        let (draft, mut trials) = (CandidatePlan::new(&hop, &surveys, &keeps, is_a_stop), Trials::new());
        let proofs = hop.proofs(&draft);
        replay(earlier, objects, &mut |batch| hop.prove(&proofs, batch, &mut trials))?;
        drop(proofs);
        let mut is_revised = false;
        for (index, (_, harmful)) in &trials {
            is_revised |=
                keeps.entry(hop.subjects[*index].installed().name.clone()).or_default().declare_at(harmful.clone());
        }
        if !is_revised {
            return Ok(Leg { hop, surveys, draft, trials });
        }
    }
}

fn steps_and_findings(history: &ReleasePath<'_>, legs: &[Leg<'_>]) -> (StepList, Vec<Finding>) {
    let (mut list, mut findings) = (StepList::default(), Vec::new());
    let touched: Vec<_> = history
        .installed
        .values()
        .filter(|crd| legs.iter().any(|leg| !leg.draft.chains[&crd.name].is_empty()))
        .collect();
    for crd in &touched {
        list.push(
            Action::Backup,
            Some(crd),
            "A value that a new schema hides can no longer be read, so this comes before any change.",
            None,
        );
        list.bodies.insert(Plan::installed_key(&crd.name), crd.to_manifest());
    }
    for leg in legs {
        let start = list.steps.len();
        list.extend(&leg.draft.stretch(&leg.hop, (history.releases.len() > 1).then_some(&leg.hop.release.name)));
        let found = FindingBuilder {
            hop: &leg.hop,
            surveys: &leg.surveys,
            draft: &leg.draft,
            trials: &leg.trials,
            steps: &list.steps[start..],
        }
        .findings();
        // What holds for several stretches is said once.
        let is_repeat = |finding: &Finding| {
            findings.iter().any(|earlier: &Finding| {
                (&earlier.crd, &earlier.consequence, earlier.decision)
                    == (&finding.crd, &finding.consequence, finding.decision)
            })
        };
        findings.extend(found.into_iter().filter(|finding| !is_repeat(finding)).collect::<Vec<_>>());
    }
    let end = legs[legs.len() - 1].draft.end_state();
    touched.iter().for_each(|crd| {
        list.push(Action::Verify, end.get(&crd.name), "The proof was a simulation; this is the cluster.", None)
    });
    (list, findings)
}

fn accept(rules: &Rules, findings: &mut Vec<Finding>) {
    // No reason makes a plan run that the server would refuse, or that would lose what nobody named.
    let stands = [&check::rule_failed::CHECK, &check::step_unproved::CHECK, &check::field_pruned::CHECK];
    for finding in findings.iter_mut() {
        finding.accepted = rules.acceptance(&finding.crd, &finding.check, finding.path.as_ref()).map(str::to_owned);
        if finding.accepted.is_some() && !stands.iter().any(|check| finding.is(check)) {
            finding.decision = false;
            finding.suggestions.clear();
        }
    }
    for rule in &rules.0 {
        if let Verb::Accept { check, path, reason } = &rule.verb
            && ![check::version_stranded::CHECK.id, check::field_pruned::CHECK.id].contains(&check.as_str())
            && !findings.iter().any(|finding| {
                finding.crd == rule.crd && finding.check == *check && finding.accepted.as_ref() == Some(reason)
            })
        {
            findings.push(check::rule_unused::report(&rule.crd, &wording::summary(&rule.verb), path.as_ref()));
        }
    }
}

fn summaries(history: &ReleasePath<'_>, stops: &[usize], legs: &[Leg<'_>]) -> Vec<CrdSummary> {
    let (first, last) = (&legs[0], &legs[legs.len() - 1]);
    let surveys: BTreeMap<_, _> =
        first.hop.subjects.iter().map(|subject| &subject.installed().name).zip(&first.surveys).collect();
    let summary = |(name, result): (&String, &Crd)| {
        let installed = history.installed.get(name);
        let change = match installed {
            None => CrdChange::Added,
            Some(_) if !last.hop.release.crds.contains_key(name) => CrdChange::Missing,
            Some(installed) if installed.same_spec(result) => CrdChange::Unchanged,
            Some(_) => CrdChange::Changed,
        };
        CrdSummary {
            name: name.clone(),
            change,
            uid: None,
            generation: None,
            stored_versions: installed.and_then(|crd| crd.stored_versions.clone()),
            objects: surveys.get(name).map_or(0, |survey| survey.objects.count),
            graph: graph(history, stops, legs, name),
            additions: last.draft.additions.get(name).cloned().unwrap_or_default(),
            samples: surveys.get(name).map(|survey| survey.samples.values().cloned().collect()).unwrap_or_default(),
        }
    };
    last.draft.results.iter().map(summary).collect()
}

fn graph(history: &ReleasePath<'_>, stops: &[usize], legs: &[Leg<'_>], name: &str) -> VersionGraph {
    let mut graph = VersionGraph::default();
    history.installed.get(name).into_iter().for_each(|crd| graph.add_release(history.name(0), crd, true));
    for release in history.releases {
        release.crds.get(name).into_iter().for_each(|crd| graph.add_release(&release.name, crd, false));
    }
    let mut from = 0;
    for (leg, &stop) in legs.iter().zip(stops).filter(|(leg, _)| leg.hop.release.crds.contains_key(name)) {
        if let Some(subject) = leg.hop.subjects.iter().find(|subject| subject.installed().name == name) {
            graph.add_crossing(
                history.name(from),
                history.name(stop),
                &history.crossing(subject.installed(), subject.context.target()),
            );
        }
        from = stop;
    }
    graph
}
