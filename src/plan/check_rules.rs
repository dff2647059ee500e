//! Checks a rules file against the CRDs and the checks that exist.

use std::collections::BTreeMap;

use super::releases::{CrdSet, Release, is_installed_as};
use crate::check;
use crate::crd::{Crd, FieldPath, diff};
use crate::rules::read::{error, unknown};
use crate::rules::{Rules, RulesError, Verb};

/// Refuses rules that name a CRD, a path or a check that does not exist.
pub fn check_rules(rules: &Rules, installed: &CrdSet, releases: &[Release]) -> Result<(), RulesError> {
    let known = KnownCrds { installed, releases };
    let mut by_crd = BTreeMap::<&str, Vec<&Verb>>::new();
    for rule in &rules.0 {
        by_crd.entry(&rule.crd).or_default().push(&rule.verb);
    }
    for (index, rule) in rules.0.iter().enumerate() {
        let refuse = |key: &str, message: String| Err(error(&["rules", &index.to_string(), key], message));
        let Some(source) = known.forms_of(&rule.crd).next() else {
            return refuse("crd", unknown("CRD", &rule.crd, known.names()));
        };
        if let Verb::Accept { check, .. } = &rule.verb
            && check::find(check).is_none()
        {
            return refuse("accept", unknown("check", check, check::ALL.iter().map(|check| check.id)));
        }
        let siblings = &by_crd[rule.crd.as_str()];
        if let Some(message) = known.objection_to_copy(&rule.verb, source, siblings) {
            return refuse("copy", message);
        }
        for path in rule.verb.subject().into_iter().chain(rule.verb.writes()) {
            if !known.may_have_path(&rule.crd, path, siblings) {
                let message = format!("neither the installed nor the new schema of {} has {path}", rule.crd);
                return refuse(rule.verb.name(), message);
            }
        }
    }
    Ok(())
}

/// The CRDs that rules may name. `siblings` are all the rules for one CRD.
struct KnownCrds<'a> {
    installed: &'a CrdSet,
    releases: &'a [Release],
}

impl KnownCrds<'_> {
    fn sets(&self) -> impl Iterator<Item = &CrdSet> {
        [self.installed].into_iter().chain(self.releases.iter().map(|release| &release.crds))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.sets().flat_map(CrdSet::keys).map(String::as_str)
    }

    fn forms_of(&self, name: &str) -> impl Iterator<Item = &Crd> {
        self.sets().filter_map(move |set| set.get(name))
    }

    fn target(&self, name: &str) -> Option<&Crd> {
        self.releases.last()?.crds.get(name)
    }

    fn objection_to_copy(&self, verb: &Verb, source: &Crd, siblings: &[&Verb]) -> Option<String> {
        let Verb::Copy { to, namespace, .. } = verb else { return None };
        let Some(destination) = self.target(to) else {
            return Some(unknown("CRD in the new release", to, self.names().filter(|name| name != to)));
        };
        if *to == source.name {
            Some("a copy needs a CRD of another name".into())
        } else if destination.is_namespaced() && !source.is_namespaced() && namespace.is_none() {
            Some(format!("{to} is namespaced and {} is not: add `namespace`", source.name))
        } else if siblings.iter().filter(|other| matches!(other, Verb::Copy { .. })).count() > 1 {
            Some(format!("{} has more than one copy rule", source.name))
        } else {
            None
        }
    }

    fn may_have_path(&self, name: &str, path: &FieldPath, siblings: &[&Verb]) -> bool {
        let is_declared_by = |name: &str| self.forms_of(name).any(|crd| has_path(crd, path));
        let copy_declares_it = siblings.iter().any(|rule| matches!(rule, Verb::Copy { to, .. } if is_declared_by(to)));
        if is_declared_by(name) || copy_declares_it {
            return true;
        }
        let is_removed_by_a_rule = siblings.iter().filter_map(|rule| rule.may_remove()).any(|gone| gone.contains(path));
        let is_inside_a_moved_value =
            siblings.iter().any(|rule| matches!(rule, Verb::Move { to, .. } if to.contains(path) && to != path));
        // Once the target is installed, a field that a rule removes is in neither schema.
        let is_upgraded = || {
            self.installed.get(name).zip(self.target(name)).is_some_and(|(live, target)| is_installed_as(target, live))
        };
        is_removed_by_a_rule && (is_inside_a_moved_value || is_upgraded())
    }
}

fn has_path(crd: &Crd, path: &FieldPath) -> bool {
    crd.legacy_preserve || crd.versions.iter().any(|version| diff::first_undeclared(&version.schema, path).is_none())
}
