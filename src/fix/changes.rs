//! What an upgrade changes in manifests, by kind.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use regex::Regex;

use crate::check::objects_stranded;
use crate::crd::object;
use crate::json::Value;
use crate::plan::releases::CrdSet;
use crate::plan::timeline::Timeline;
use crate::plan::{Action, Plan, Stage};
use crate::rules::{CopyCondition, ManifestConversion, Rules, Verb};

pub struct Changes {
    by_kind: HashMap<String, Vec<ManifestConversion>>,
    /// Matches every text in which something may have to change, and little else.
    names: Regex,
}

impl Changes {
    pub fn new(conversions: Vec<ManifestConversion>) -> Self {
        let names: BTreeSet<_> = conversions.iter().flat_map(|it| [&*it.old.group, &it.old.kind]).collect();
        let alternatives: Vec<_> = names.into_iter().map(regex::escape).collect();
        let names = Regex::new(&alternatives.join("|")).expect("a list of words");
        let mut by_kind = HashMap::<_, Vec<_>>::new();
        for conversion in conversions {
            by_kind.entry(conversion.old.kind.clone()).or_default().push(conversion);
        }
        Self { by_kind, names }
    }

    pub fn between(old: &CrdSet, new: &CrdSet, rules: &Rules) -> Self {
        let conversions = old.values().filter_map(|crd| ManifestConversion::of(crd, rules, |name| new.get(name)));
        Self::new(conversions.collect())
    }

    /// As the plan's steps change the objects.
    pub fn of_plan(plan: &Plan) -> Result<Self> {
        let timeline = Timeline::of(plan);
        let after = |name: &str| plan.result(name).or_else(|| plan.installed(name));
        let mut conversions = Vec::new();
        for (name, steps) in timeline.crds() {
            let (Some(old), Some(new)) = (steps.installed(), after(name)) else { continue };
            let mut conversion =
                ManifestConversion { old, new, rules: Vec::new(), namespace: None, copy_condition: None };
            for (_, action) in steps.actions() {
                match action {
                    Action::Transform { stage: Stage::Contract, rules, .. } => conversion.rules.extend(rules.clone()),
                    Action::Copy { to, namespace, rules, when } => {
                        let may_leave_objects = steps.accepted(&objects_stranded::CHECK).next().is_some();
                        conversion.copy_condition = when.clone().map(|when| CopyCondition { when, may_leave_objects });
                        let missing = || format!("the plan does not hold the CRD {to}; use --to and --rules instead");
                        conversion.new = after(to).with_context(missing)?;
                        (conversion.rules, conversion.namespace) = (rules.clone(), namespace.clone());
                    }
                    _ => {}
                }
            }
            conversions.push(conversion);
        }
        Ok(Self::new(conversions))
    }

    pub fn may_concern(&self, text: &str) -> bool {
        !self.by_kind.is_empty() && self.names.is_match(text)
    }

    pub fn all(&self) -> impl Iterator<Item = &ManifestConversion> {
        self.by_kind.values().flatten()
    }

    /// Without a group, the kind has to be that of only one CRD.
    pub fn find(&self, group: Option<&str>, kind: &str) -> Option<&ManifestConversion> {
        match (group, &self.by_kind.get(kind)?[..]) {
            (Some(group), all) => all.iter().find(|it| it.old.group == group),
            (None, [only]) => Some(only),
            (None, _) => None,
        }
    }

    /// For anything with an `apiVersion` and a `kind`.
    pub fn of(&self, typed: &Value) -> Option<&ManifestConversion> {
        self.find(Some(object::group_version(typed).0), object::kind(typed))
    }

    /// In text that cannot be parsed: the first line, counted from 1, that shows a manifest which has to change.
    pub fn outdated_line_in(&self, text: &str) -> Option<usize> {
        let line_in = |conversion: &ManifestConversion| {
            let group = format!("{}/", conversion.old.group);
            if !text.contains(&group) || words(text, &conversion.old.kind).next().is_none() {
                return None;
            }
            let is_outdated = |at: &usize| {
                let version =
                    text[at + group.len()..].split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
                let is_version =
                    version.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
                is_version && conversion.replacement_of(version).is_some()
            };
            let is_whole_group =
                |at: &usize| !text[..*at].ends_with(|c: char| c.is_alphanumeric() || c == '.' || c == '-');
            let old_version = text.match_indices(&group).map(|(at, _)| at).filter(is_whole_group).find(is_outdated);
            let old_keys = conversion.rules.iter().filter_map(Verb::may_remove).filter_map(|path| path.name());
            let is_key =
                |at: &usize, key: &str| text[at + key.len()..].trim_start_matches(['"', '\'']).starts_with(':');
            old_version.or_else(|| old_keys.filter_map(|key| words(text, key).find(|at| is_key(at, key))).min())
        };
        let position = self.all().filter(|_| text.contains("apiVersion")).filter_map(line_in).min()?;
        Some(text[..position].matches('\n').count() + 1)
    }
}

/// Where a word stands on its own.
fn words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let stands_alone = move |at: &usize| {
        !text[..*at].ends_with(char::is_alphanumeric) && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(word).map(|(at, _)| at).filter(stands_alone)
}
