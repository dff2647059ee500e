//! What happens to the fields of a few objects under a plain apply, and under the plan.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::check::quotable;
use crate::crd::{FieldPath, ObjectName, Segment, Type};
use crate::json::Value;
use crate::plan::model::file::{FieldState, Sample, SampleField};
use crate::plan::prove::Prover;
use crate::plan::upgrade::{CrdUpgrade, ObjectState, ReleaseUpgrade};
use crate::rules::Verb;
use crate::simulate::{ObjectOutcome, Stored};

const MAX_FIELDS: usize = 12;

/// The samples of each installed CRD, by its name.
pub fn of_crds<'u>(upgrades: &'u [ReleaseUpgrade<'_>]) -> BTreeMap<&'u str, Vec<Sample>> {
    let provers: Vec<_> = upgrades.iter().map(Prover::new).collect();
    let show_values = upgrades[0].show_values;
    let samples_of = |(position, crd): (usize, &'u CrdUpgrade)| {
        let crds = upgrades.iter().filter_map(|upgrade| upgrade.crd(crd.name()));
        let rules: Vec<_> = crds.flat_map(CrdUpgrade::own_edits).collect();
        let mut samples = Vec::new();
        for object in crd.scan.samples.values() {
            let stored = &upgrades[0].stored(position, object.clone());
            let outcomes = crd.context.upgrade.outcomes(stored);
            let Some(plain) = outcomes.first() else { continue };
            let start = ObjectState::known(stored.object.clone());
            let end = provers.iter().fold(start, |state, prover| prover.advance(state));
            let planned = (!end.is_converted).then_some(&end.object);
            samples.push(Sampler { stored, plain, planned, rules: &rules, show_values }.sample());
        }
        samples.retain(|sample| !sample.fields.is_empty());
        (crd.name(), samples)
    };
    upgrades[0].crds.par_iter().enumerate().map(samples_of).collect()
}

struct Sampler<'a> {
    stored: &'a Stored,
    plain: &'a ObjectOutcome<'a>,
    /// The object as the plan leaves it. None if a webhook converts it, or a rule fails on it.
    planned: Option<&'a Value>,
    rules: &'a [&'a Verb],
    show_values: bool,
}

impl Sampler<'_> {
    fn sample(&self) -> Sample {
        let today = &self.stored.object;
        let view = &self.plain.view;
        let pruned = view.pruned_fields.iter().map(|field| &field.path);
        let changed_by_rules = self.changed_by_rules();
        let paths = changed_by_rules.iter().chain(pruned).chain(&view.defaulted);
        let mut seen = BTreeSet::new();
        let fields = paths.map(|path| self.field(path)).filter(|field| seen.insert(field.path.clone()));
        Sample { object: ObjectName::of(today), fields: fields.take(MAX_FIELDS).collect() }
    }

    fn changed_by_rules(&self) -> Vec<FieldPath> {
        let today = &self.stored.object;
        let Some(planned) = self.planned else { return Vec::new() };
        let mut paths = Vec::new();
        for rule in self.rules {
            let holder = if matches!(rule, Verb::Set { .. }) { planned } else { today };
            paths.extend(rule.subject().into_iter().flat_map(|path| path.expand(holder)));
        }
        paths.retain(|path| path.get(today) != path.get(planned));
        paths
    }

    fn field(&self, path: &FieldPath) -> SampleField {
        let today = path.get(&self.stored.object);
        let state = |value: Option<&Value>| match value {
            None => FieldState::Absent,
            Some(_) => FieldState::Holds { kind: type_name(value), value: self.shown_value(path, value) },
        };
        let later = |value: Option<&Value>| {
            if value.is_some() && value == today { FieldState::Unchanged } else { state(value) }
        };
        let after_plan = match self.planned {
            None => FieldState::Unknown,
            Some(planned) => match self.destination_of(path) {
                Some(to) if today.is_some() && path.get(planned) != today => FieldState::Moved { to },
                _ => later(path.get(planned)),
            },
        };
        SampleField {
            path: self.shown_path(path),
            before: state(today),
            after_plain_apply: later(path.get(&self.plain.view.object)),
            after_plan,
        }
    }

    /// Where a `move` rule takes the value at this path.
    fn destination_of(&self, path: &FieldPath) -> Option<FieldPath> {
        self.rules.iter().find_map(|rule| match rule {
            Verb::Move { from, to, .. } if from.contains(path) => {
                let below: Vec<Segment> = self.shown_path(path).0.split_off(from.0.len());
                Some(FieldPath([to.0.clone(), below].concat()))
            }
            _ => None,
        })
    }

    /// A map key can be as secret as a value.
    fn shown_path(&self, path: &FieldPath) -> FieldPath {
        if self.show_values { path.clone() } else { self.plain.through.schema.generalise(path) }
    }

    /// A default is no secret, as anyone can read it in the CRD.
    fn shown_value(&self, path: &FieldPath, value: Option<&Value>) -> Option<Value> {
        let view = &self.plain.view;
        let is_default = view.defaulted.contains(path) && value == path.get(&view.object);
        if self.show_values || is_default { value.and_then(quotable) } else { None }
    }
}

fn type_name(value: Option<&Value>) -> String {
    value.and_then(Type::of).map_or("null", Type::name).to_owned()
}
