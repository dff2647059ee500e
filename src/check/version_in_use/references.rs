//! The objects that refer to a custom resource by an outdated `apiVersion` and its `kind`.

use super::{CHECK, Outdated, replacement};
use crate::check::{Context, Contexts, Evidence, Fate, Finding, FindingKey, MatchesByCrd, Severity, StepKind, suggest};
use crate::crd::object::references::{self, Reference};
use crate::crd::{FieldPath, Segment, diff, object};
use crate::json::{Value, json};
use crate::rules::Verb;

/// The objects that hold a reference, and where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Referrer {
    kind: String,
    /// The name of the referrers' own CRD, if they have one and the input tells it.
    crd: Option<String>,
    path: FieldPath,
    outdated: Outdated,
    is_changed_by_rule: bool,
}

pub fn observe(referrer: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
    // An Event records what happened, and nothing follows its reference.
    if !contexts.may_have_outdated_references() || object::kind(referrer) == "Event" {
        return;
    }
    references::visit(referrer, &mut |reference| {
        let Some(context) = contexts.of(reference.value).filter(|context| context.fate == Fate::Upgraded) else {
            return;
        };
        let version = object::group_version(reference.value).1;
        if let Some(outdated) = Outdated::of(context, version)
            && let Some(found) = examine(referrer, contexts.of(referrer), &reference, outdated)
        {
            let key = FindingKey::new(&CHECK, version, FieldPath::root()).because(found);
            matches.of(context.installed()).add(key, None);
        }
    });
}

/// `own` is the context of the referrer's own CRD. None if that CRD drops the field, so that nothing will read it.
fn examine(referrer: &Value, own: Option<&Context>, reference: &Reference<'_>, outdated: Outdated) -> Option<Referrer> {
    let kind = object::kind(referrer).to_owned();
    let concrete = reference.path();
    let Some(own) = own else {
        let any_item = |segment| if matches!(segment, Segment::Index(_)) { Segment::EachItem } else { segment };
        let path = FieldPath(concrete.0.into_iter().map(any_item).collect());
        return Some(Referrer { kind, crd: crd_in_self_link(referrer), path, outdated, is_changed_by_rule: false });
    };
    let api_version = concrete.field("apiVersion");
    let target = own.target();
    if !target.legacy_preserve && diff::first_undeclared(&target.storage().schema, &api_version).is_some() {
        return None;
    }
    let named = reference.value["apiVersion"].as_str().unwrap_or_default();
    let replaces_it = |rule: &Verb| matches!(rule, Verb::Map { path, values, .. } if path.contains(&api_version) && values.contains_key(named));
    Some(Referrer {
        kind,
        crd: Some(own.installed().name.clone()),
        path: own.handoff_version().schema.generalise(&concrete),
        outdated,
        is_changed_by_rule: own.rules_remove(&api_version) || own.rules.of(&own.installed().name).any(replaces_it),
    })
}

/// A `selfLink` ends in the plural and the name.
fn crd_in_self_link(referrer: &Value) -> Option<String> {
    let plural = object::meta(referrer, "selfLink").rsplit('/').nth(1)?;
    let group = object::group_version(referrer).0;
    let is_built_in = !group.contains('.') || group == crate::crd::admission::GROUP;
    (!is_built_in).then(|| format!("{plural}.{group}"))
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence
        .each_with_reason(&CHECK, Severity::Note, |finding, key, referrer| describe(finding, key, referrer, evidence))
}

fn describe(mut finding: Finding, key: &FindingKey, referrer: &Referrer, evidence: &Evidence<'_>) -> Finding {
    let context = evidence.context;
    let Referrer { kind, path, outdated, .. } = referrer;
    let old = context.installed().api_version(&key.version);
    let new = replacement(context);
    // Kubernetes' own autoscaler finds its target by group and kind.
    let tolerates_any_version = kind == "HorizontalPodAutoscaler";
    finding.severity = match outdated {
        Outdated::StopsBeingServed if !tolerates_any_version => Severity::Error,
        Outdated::StopsBeingServed | Outdated::NewlyDeprecated => Severity::Warning,
        Outdated::AlreadyDeprecated | Outdated::AlreadyUnserved => context.severity_of_existing_problem(),
        Outdated::Superseded => Severity::Note,
    };
    let breaks = finding.severity == Severity::Error;
    finding = finding.harmless_if(!breaks).saying(
        format!("These {kind} objects refer to a {} as {old}, which {}.", context.installed().kind, outdated.predicate()),
        format!("The reference is at {path}. A client that looks it up by that apiVersion gets 404 once the version is not served."),
        format!("Change {path}.apiVersion to {new}, in these objects and in their manifests."),
    );
    if let Some(crd) = &referrer.crd
        && referrer.is_changed_by_rule
    {
        let step = evidence.release.steps.find(crd, &[StepKind::ApplyRules, StepKind::Copy]);
        finding = finding.remedied_by(
            step,
            format!("A rule changes the references. Change {path}.apiVersion in their manifests too."),
        );
    }
    if finding.step.is_some() {
        return finding;
    }
    if let Some(crd) = &referrer.crd
        && suits_every_kind(evidence, &key.version, &new)
    {
        let values = json!({old.as_str(): new});
        finding.suggestions.push(suggest::rule(
            crd,
            "map",
            &[("path", json!(path.field("apiVersion"))), ("values", values)],
        ));
    }
    if finding.severity == Severity::Error {
        finding.offer_acceptance(&FieldPath::root());
    }
    finding
}

/// A `map` rule goes by `apiVersion` alone, so it also changes references to the group's other kinds.
fn suits_every_kind(evidence: &Evidence<'_>, old_version: &str, new_api_version: &str) -> bool {
    let group = &evidence.context.installed().group;
    let new_version = new_api_version.rsplit('/').next().unwrap_or_default();
    let of_group = evidence.release.contexts.iter().filter(|other| other.installed().group == *group);
    of_group.filter(|other| other.target().serves(old_version)).all(|other| other.target().serves(new_version))
}
