//! The objects of one CRD that `--recreate` names: what they need of the CRD, and what keeps any from being created.

use std::collections::BTreeMap;

use anyhow::Result;

use super::backups::Backups;
use super::recreator::{Recreator, Refusal};
use crate::check::{
    Affected, Check, Finding, Need, Renames, Severity, field_pruned, field_renamed, object_invalid, objects_deleted,
    rule_failed, suggest, version_stranded,
};
use crate::crd::wording::named;
use crate::crd::{Crd, FieldPath};
use crate::json::Value;
use crate::plan::Request;
use crate::plan::model::planned::PlannedCrd;
use crate::plan::model::recreation::{ObjectFilter, RecreatedKind};
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::plan::schema::uncover::HiddenFields;
use crate::rules::Verb;
use crate::simulate::prune::PruneCause;

/// What the user asks to have created again.
#[derive(Default)]
pub struct Recreate {
    pub crds: Vec<String>,
    pub filter: ObjectFilter,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exported {
    Crd,
    Object,
    /// Of a built-in kind.
    Dependent,
}

/// Receives what the plan would create, and the collected dependents that the backup has whole.
pub type Export<'a> = &'a mut dyn FnMut(Exported, Value) -> Result<()>;

pub struct ToRecreate<'a> {
    /// As it is installed, or else as the backup has it.
    pub crd: &'a Crd,
    pub is_installed: bool,
    saved_crd: Option<&'a Crd>,
    recreator: Recreator,
    objects: Affected,
    /// What `crd` would prune, by the version that the backup has the objects in.
    pruned: BTreeMap<(FieldPath, String), Affected>,
    to_keep: HiddenFields,
    refused: BTreeMap<Refusal, Affected>,
    max_names: usize,
}

impl<'a> ToRecreate<'a> {
    pub fn new(request: &Request<'a>, crd: &'a Crd, backups: &'a dyn Backups) -> Self {
        let (saved_crd, source) = (backups.crds().get(&crd.name), backups.source_of(crd));
        let (old, new) = (&saved_crd.unwrap_or(crd).request_version().schema, &crd.request_version().schema);
        let leave_out = request.rules.of(&crd.name).filter_map(|rule| match rule {
            Verb::Accept { check, path, .. } if check == objects_deleted::CHECK.id => path.clone(),
            _ => None,
        });
        let kind = RecreatedKind {
            crd: crd.name.clone(),
            group: crd.group.clone(),
            kind: crd.kind.clone(),
            digest: source.map(|source| source.digest),
            objects: 0,
            rules: request.rules.clone().with_accepted_drops(&crd.name, old, &[new]).edits(&crd.name),
            leave_out: leave_out.collect(),
        };
        Self {
            crd,
            is_installed: request.installed.contains_key(&crd.name),
            saved_crd,
            recreator: Recreator::new(kind, crd, saved_crd, request.facts.provenance.kube_version),
            objects: Affected::naming(request.facts.max_names),
            pruned: BTreeMap::new(),
            to_keep: HiddenFields::default(),
            refused: BTreeMap::new(),
            max_names: request.facts.max_names,
        }
    }

    /// Records what one object requires of the CRD. The proof meets whatever fails here.
    pub fn scan(&mut self, copies: Vec<Value>) {
        let saved = self.recreator.latest(copies);
        let draft = self.recreator.draft(&saved);
        let mut paths = Vec::new();
        for (draft, field) in draft.iter().flat_map(|draft| draft.lost.iter().map(move |field| (draft, field))) {
            let path = draft.version.schema.generalise(&field.path);
            let kept = if field.cause == PruneCause::Null { &mut self.to_keep.nulls } else { &mut self.to_keep.fields };
            if !kept.contains(&path) {
                kept.push(path.clone());
            }
            paths.push(path);
        }
        paths.sort();
        paths.dedup();
        for path in paths {
            let pruned = self.pruned.entry((path, self.recreator.saved_as(&saved).name.clone()));
            pruned.or_insert_with(|| Affected::naming(self.max_names)).add_object(&saved, None);
        }
        self.objects.add_object(&saved, None);
    }

    pub fn has_work(&self) -> bool {
        !self.is_installed || self.objects.count > 0
    }

    /// Of a CRD that is installed.
    pub fn needs(&self) -> impl Iterator<Item = Need> {
        let HiddenFields { fields, nulls, .. } = &self.to_keep;
        fields.iter().cloned().map(Need::Uncover).chain(nulls.iter().cloned().map(Need::UncoverNull))
    }

    /// The backup's CRD with the additions, for one that is not installed.
    pub fn as_new_crd(&self) -> PlannedCrd {
        let mut preserve = FieldsToPreserve::default();
        self.to_keep.preserve_in(self.crd, &mut preserve);
        let (result, additions) = preserve.apply(self.crd, &[]);
        PlannedCrd { additions, ..PlannedCrd::unchanged(&result) }.installed_anew("The CRD was deleted.")
    }

    pub fn create_under(&mut self, planned: &Crd) {
        let (kind, kube_version) = (self.recreator.kind.clone(), self.recreator.server.kube_version);
        self.recreator = Recreator::new(kind, planned, self.saved_crd, kube_version);
    }

    /// Returns the copy that counts.
    pub fn prove(&mut self, copies: Vec<Value>) -> Value {
        let saved = self.recreator.latest(copies);
        if let Err(refusal) = self.recreator.prove(&saved) {
            self.refused.entry(refusal).or_insert_with(|| Affected::naming(self.max_names)).add_object(&saved, None);
        }
        saved
    }

    /// An object that the rules or the schema refuse is exported too, for a person to correct.
    pub fn manifest(&self, saved: Value) -> Value {
        self.recreator.draft(&saved).map_or(saved, |draft| draft.object)
    }

    pub fn kind(&self) -> RecreatedKind {
        let left_out = self.refused.iter().filter(|(refusal, _)| matches!(refusal, Refusal::LeftOut(..)));
        let objects = self.objects.count - left_out.map(|(_, objects)| objects.count).sum::<u64>();
        RecreatedKind { objects, ..self.recreator.kind.clone() }
    }

    pub fn report(&self, step: &str, findings: &mut Vec<Finding>) {
        let name = &self.crd.name;
        findings.push(objects_deleted::report(name, self.is_installed, &self.objects, Some(step)));
        findings.extend(self.refused.iter().map(|(refusal, objects)| report_refusal(name, refusal, objects)));
        let (renames, new) = (Renames::default(), self.crd.request_version());
        for ((path, saved_as), objects) in &self.pruned {
            let finding = |check: &Check| {
                Finding::new(check, Severity::Error, name).in_version(&new.name).at(path).affecting(objects)
            };
            let pruned = finding(&field_pruned::CHECK).because(saved_as.clone()).saying(
                format!("Values at {} would be lost as the objects are created.", named(path)),
                "The backup has them, and the CRD prunes them.",
                "The plan adds to the CRD what keeps them.",
            );
            findings.push(pruned.averted());
            let old = self.saved_crd.and_then(|crd| crd.version(saved_as));
            findings.extend(
                old.and_then(|old| field_renamed::of_pruned(finding(&field_renamed::CHECK), &renames, old, new)),
            );
        }
    }
}

fn report_refusal(crd: &str, refusal: &Refusal, objects: &Affected) -> Finding {
    let cannot = |check: &Check, path: &FieldPath, remedy: &str| {
        let finding = Finding::new(check, Severity::Error, crd).at(path).because(refusal.clone()).affecting(objects);
        let cause = format!("In a simulation of the create: {refusal}.");
        finding.not_acceptable().saying("These objects cannot be created again.", cause, remedy)
    };
    match refusal {
        Refusal::Version(version) => {
            let remedy = format!("Install a CRD that serves {version}, with its webhook, and run recover again.");
            cannot(&version_stranded::CHECK, &FieldPath::root(), &remedy).in_version(version)
        }
        Refusal::Rule(path, _) => cannot(&rule_failed::CHECK, path, "Correct the rule."),
        Refusal::Pruned(path) => Finding {
            suggestions: vec![suggest::drop_rule(crd, path)],
            ..cannot(&field_pruned::CHECK, path, "No addition keeps the values. Move or drop them with a rule.")
        },
        Refusal::Invalid(path, _) => {
            let remedy = "Unlike an update, a create has no ratcheting. Add a rule that makes them valid (map, convert, \
                          move, set or drop), or accept objects-deleted at this path to leave them out.";
            let acceptance = (!path.is_root()).then(|| suggest::accept_rule(crd, objects_deleted::CHECK.id, path));
            Finding { suggestions: acceptance.into_iter().collect(), ..cannot(&object_invalid::CHECK, path, remedy) }
        }
        Refusal::LeftOut(path, cause) => objects_deleted::report_left_out(crd, path, objects, cause),
    }
}
