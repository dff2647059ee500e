//! Holds the live objects against the backups: what comes back, what is left out, and whether it can be written.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use rayon::prelude::*;

use super::backups::Backups;
use super::recreator::is_unfinished;
use super::restore::{Restoration, Restorer};
use crate::check::values_not_restored::{self, Obstacle};
use crate::check::{Affected, Finding, removal_unknown, values_hidden, values_lost};
use crate::crd::{FieldPath, object};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::removals::Removals;
use crate::plan::upgrade::ReleaseUpgrade;
use crate::plan::{Action, Input, Request, Step};
use crate::rules::Verb;
use crate::simulate::Server;

pub struct Comparison<'a> {
    backups: &'a dyn Backups,
    /// The CRDs of which the backups hold objects, by name.
    crds: BTreeMap<&'a str, SavedCrd>,
    names_by_kind: HashMap<(&'a str, &'a str), &'a str>,
    /// The CRDs of which a saved object is still there.
    pub with_survivors: BTreeSet<&'a str>,
    max_names: usize,
    show_values: bool,
}

struct SavedCrd {
    installed: Server,
    rules: Vec<Verb>,
    removals: Removals,
    /// The fields that the installed schemas would prune from the objects once their values are back.
    to_uncover: BTreeSet<FieldPath>,
    affected: BTreeMap<(Fate, FieldPath), Affected>,
}

/// What becomes of the saved values at one path.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// The object has not been written since the backup, so etcd still holds them.
    Uncovered,
    Restored,
    /// With what a rule or the schema objects to.
    Refused(String),
    LeftOut(Obstacle),
    /// They may have been removed on purpose.
    Doubtful,
}

impl SavedCrd {
    fn restorer(&self) -> Restorer<'_> {
        Restorer { installed: &self.installed, rules: &self.rules, removals: &self.removals }
    }

    fn generalise(&self, path: &FieldPath) -> FieldPath {
        self.installed.crd.request_version().schema.generalise(path)
    }

    fn pruned_from(&self, object: &Value) -> Vec<FieldPath> {
        let mut paths = Vec::new();
        for version in self.restorer().pruning_versions() {
            let pruned = self.installed.pruned_fields(version, object);
            let lost = pruned.iter().filter(|field| LossPolicy::default().is_loss(field, object));
            paths.extend(lost.map(|field| version.schema.generalise(&field.path)));
        }
        paths
    }
}

/// What one object adds to its CRD's counts.
#[derive(Default)]
struct Compared {
    /// Each with the first value at that path.
    fates: BTreeMap<(Fate, FieldPath), Option<Value>>,
    to_uncover: Vec<FieldPath>,
    has_values_to_restore: bool,
    is_saved: bool,
}

impl<'a> Comparison<'a> {
    pub fn new(request: &Request<'a>, backups: &'a dyn Backups) -> Self {
        let mut crds = BTreeMap::new();
        let mut names_by_kind = HashMap::new();
        for crd in request.installed.values().filter(|crd| backups.source_of(crd).is_some()) {
            let installed = Server::new(crd.clone(), request.facts.provenance.kube_version);
            let schema = &*crd.request_version().schema;
            let rules = request.rules.clone().with_accepted_drops(&crd.name, schema, &[schema]).edits(&crd.name);
            crds.insert(
                &*crd.name,
                SavedCrd {
                    installed,
                    rules,
                    removals: Removals::new(crd, request.rules),
                    to_uncover: BTreeSet::new(),
                    affected: BTreeMap::new(),
                },
            );
            names_by_kind.insert((&*crd.group, &*crd.kind), &*crd.name);
        }
        Self {
            backups,
            crds,
            names_by_kind,
            with_survivors: BTreeSet::new(),
            max_names: request.facts.max_names,
            show_values: request.show_values,
        }
    }

    fn crd_name_of(&self, object: &Value) -> Option<&'a str> {
        self.names_by_kind.get(&(object::group_version(object).0, object::kind(object))).copied()
    }

    fn count(&mut self, crd: &str, key: (Fate, FieldPath), object: &Value, value: Option<Value>) {
        let crd = self.crds.get_mut(crd).expect("a CRD with saved objects");
        crd.affected.entry(key).or_insert_with(|| Affected::naming(self.max_names)).add_object(object, value);
    }

    /// Returns the objects that get values back.
    pub fn compare(&mut self, batch: &[Value]) -> Result<Vec<Value>> {
        // An object that an interrupted run has left unfinished still counts as deleted.
        let finished = batch.par_iter().filter(|live| !is_unfinished(live));
        let (of_saved_crds, others): (Vec<_>, Vec<_>) = finished.partition(|live| self.crd_name_of(live).is_some());
        // Asking for a dependent is what marks it as still there.
        others.into_iter().try_for_each(|live| self.backups.copies_of(live).map(drop))?;
        let of_saved_crds = of_saved_crds.into_par_iter().filter_map(|live| Some((self.crd_name_of(live)?, live)));
        let compared = of_saved_crds.map(|(crd, live)| Ok((crd, live, self.compare_one(&self.crds[crd], live)?)));
        let mut to_restore = Vec::new();
        for (crd, live, compared) in compared.collect::<Result<Vec<_>>>()? {
            for (key, value) in compared.fates {
                self.count(crd, key, live, value);
            }
            self.crds.get_mut(crd).expect("a CRD with saved objects").to_uncover.extend(compared.to_uncover);
            self.with_survivors.extend(compared.is_saved.then_some(crd));
            if compared.has_values_to_restore {
                to_restore.push(live.clone());
            }
        }
        Ok(to_restore)
    }

    fn compare_one(&self, crd: &SavedCrd, live: &Value) -> Result<Compared> {
        let copies = self.backups.copies_of(live)?;
        let Restoration { object, restored, left_out, doubtful } = crd.restorer().restore(live, &copies);
        let mut compared = Compared {
            has_values_to_restore: !restored.is_empty(),
            is_saved: !copies.is_empty(),
            ..Compared::default()
        };
        for (obstacle, path) in left_out {
            compared.fates.insert((Fate::LeftOut(obstacle), crd.generalise(&path)), None);
        }
        compared.fates.extend(doubtful.iter().map(|path| ((Fate::Doubtful, crd.generalise(path)), None)));
        if restored.is_empty() {
            return Ok(compared);
        }
        let revision = object::meta(live, "resourceVersion");
        let is_unwritten =
            !revision.is_empty() && copies.iter().any(|copy| object::meta(copy, "resourceVersion") == revision);
        compared.to_uncover = crd.pruned_from(&object);
        for path in restored {
            let general = crd.generalise(&path);
            let is_hidden = is_unwritten && compared.to_uncover.iter().any(|pruned| pruned.touches(&general));
            let value = if self.show_values { path.get(&object).cloned() } else { None };
            compared.fates.entry((if is_hidden { Fate::Uncovered } else { Fate::Restored }, general)).or_insert(value);
        }
        if let Ok(moved) = crd.restorer().with_rules_applied(object) {
            compared.to_uncover.extend(crd.pruned_from(&moved));
        }
        Ok(compared)
    }

    pub fn fields_to_uncover(&self, crd: &str) -> impl Iterator<Item = &FieldPath> {
        self.crds.get(crd).into_iter().flat_map(|crd| &crd.to_uncover)
    }

    pub fn restores_values(&self, crd: &str) -> bool {
        let mut fates = self.crds.get(crd).into_iter().flat_map(|crd| crd.affected.keys());
        fates.any(|(fate, _)| matches!(fate, Fate::Uncovered | Fate::Restored))
    }

    /// Simulates the `restore` step's write of each object, under the CRD with its markers.
    pub fn prove_writes(&mut self, upgrade: &ReleaseUpgrade<'_>, input: &mut dyn Input) -> Result<()> {
        let mut servers = BTreeMap::new();
        for crd in upgrade.crds.iter().filter(|crd| self.restores_values(crd.name())) {
            let uncovered = crd.planned.uncovered.as_ref().unwrap_or(crd.installed());
            servers.insert(crd.name(), Server::new(uncovered.clone(), upgrade.facts.provenance.kube_version));
        }
        let mut outcome = Ok(());
        input.rescan(&mut |batch| {
            let to_write = batch.par_iter().filter_map(|live| {
                let crd = self.crd_name_of(live)?;
                let refusal = self.refusal(&self.crds[crd], servers.get(crd)?, live).transpose()?;
                Some(refusal.map(|refusal| (crd, live, refusal)))
            });
            match to_write.collect::<Result<Vec<_>>>() {
                Ok(refused) => {
                    for (crd, live, (path, cause)) in refused {
                        self.count(crd, (Fate::Refused(cause), path), live, None);
                    }
                }
                Err(error) => outcome = Err(error),
            }
        })?;
        outcome
    }

    /// Where and why the write would fail. None if it would succeed, or there is nothing to write.
    fn refusal(&self, crd: &SavedCrd, server: &Server, live: &Value) -> Result<Option<(FieldPath, String)>> {
        let restoration = crd.restorer().restore(live, &self.backups.copies_of(live)?);
        if restoration.restored.is_empty() {
            return Ok(None);
        }
        let new = match crd.restorer().with_rules_applied(restoration.object) {
            Ok(new) => new,
            Err(error) => return Ok(Some((crd.generalise(&error.path), error.problem.to_string()))),
        };
        let written = server.write(live, &new, server.crd.request_version());
        if let Some(violation) = written.refusals.first() {
            return Ok(Some((crd.generalise(&violation.path), violation.rule.clone())));
        }
        let lost = written.pruned_fields.iter().find(|field| LossPolicy::default().is_loss(field, &new));
        Ok(lost.map(|field| (crd.generalise(&field.path), "the field would be pruned again".to_owned())))
    }

    /// Adds to the findings of `values-hidden`, which know only what the objects' metadata shows.
    pub fn report(self, steps: &[Step], findings: &mut Vec<Finding>) {
        let mut restore_steps = HashMap::new();
        let mut uncovering_steps = HashMap::new();
        for step in steps {
            match step.action {
                Action::Restore { .. } => restore_steps.insert(step.crd.as_deref(), step.id.as_str()),
                Action::Bridge => uncovering_steps.insert(step.crd.as_deref(), step.id.as_str()),
                _ => None,
            };
        }
        let hidden = findings.iter().filter(|finding| finding.is(&values_hidden::CHECK));
        let known_as_hidden: BTreeSet<_> =
            hidden.map(|finding| (finding.crd.clone(), finding.path.clone().unwrap_or_default())).collect();
        for (name, crd) in &self.crds {
            for ((fate, path), objects) in &crd.affected {
                findings.push(match fate {
                    Fate::Uncovered if known_as_hidden.contains(&(name.to_string(), path.clone())) => continue,
                    Fate::Uncovered => values_hidden::report_from_backup(
                        name,
                        path,
                        objects,
                        uncovering_steps.get(&Some(*name)).copied(),
                    ),
                    Fate::Restored => {
                        let moved_to = crd.rules.iter().find_map(|rule| match rule {
                            Verb::Move { from, to, .. } if from == path => Some(to),
                            _ => None,
                        });
                        values_lost::report(name, path, objects, moved_to, restore_steps.get(&Some(*name)).copied())
                    }
                    Fate::Doubtful => removal_unknown::report(name, path, objects),
                    Fate::Refused(cause) => values_lost::report_refused(name, path, objects, cause),
                    Fate::LeftOut(obstacle) => values_not_restored::report(name, *obstacle, path, objects),
                });
            }
        }
    }
}
