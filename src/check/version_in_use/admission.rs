//! The admission policies and webhooks whose rules name only outdated versions of a CRD.

use super::{CHECK, Outdated};
use crate::check::{Context, Contexts, Evidence, Fate, Finding, FindingKey, MatchesByCrd, Severity};
use crate::crd::admission::{self, Matcher};
use crate::crd::{FieldPath, KubeVersion, object};
use crate::installer::helm::HelmRelease;
use crate::json::Value;

/// Until this release, `matchPolicy: Equivalent` also converts a request to a version that is listed but not served.
const UNSERVED_VERSIONS_HAVE_NO_HANDLER_SINCE: KubeVersion = KubeVersion(35);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AdmissionObject {
    kind: String,
    name: String,
    enforcement: Enforcement,
    /// The versions of the CRD that its rules name.
    versions: Vec<String>,
    /// Whether it seems to be installed with the operator, whose upgrade then replaces it.
    comes_with_operator: bool,
}

/// What becomes of rules that match no current version. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Enforcement {
    Stops,
    /// Another webhook of the same configuration still matches, as where there is one for each version.
    StopsInPart,
    /// The rules match until a later release removes the version, which this one deprecates or stops serving.
    StopsLater,
    /// As `StopsLater`, and so today too.
    StopsLaterAsToday,
    HasStopped,
}

pub fn observe(holder: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
    if object::group_version(holder).0 != admission::GROUP {
        return;
    }
    for context in contexts.iter() {
        if let Some(found) = examine(holder, context) {
            matches.of(context.installed()).add(FindingKey::for_crd(&CHECK).because(found), None);
        }
    }
}

fn examine(holder: &Value, context: &Context) -> Option<AdmissionObject> {
    if context.fate != Fate::Upgraded {
        return None;
    }
    let mut matchers = admission::matchers(holder);
    matchers.retain(|matcher| matcher.names_resource(context.installed()));
    let judged: Vec<_> = matchers.iter().map(|matcher| (enforcement(matcher, context), matcher)).collect();
    let outdated = judged.iter().filter_map(|(enforcement, matcher)| Some(((*enforcement)?, *matcher)));
    let (mut enforcement, matcher) = outdated.min_by_key(|(enforcement, _)| *enforcement)?;
    if judged.iter().any(|(enforcement, _)| enforcement.is_none()) {
        if enforcement != Enforcement::Stops {
            return None;
        }
        enforcement = Enforcement::StopsInPart;
    }
    Some(AdmissionObject {
        kind: object::kind(holder).to_owned(),
        name: object::name(holder).to_owned(),
        enforcement,
        versions: matcher.named_versions(context.installed()).into_iter().map(str::to_owned).collect(),
        comes_with_operator: comes_with_operator(holder, matcher, context),
    })
}

/// None if the rules match a version that is served and not deprecated.
fn enforcement(matcher: &Matcher<'_>, context: &Context) -> Option<Enforcement> {
    let converts_to_unserved =
        matcher.matches_equivalent && context.facts.provenance.kube_version < UNSERVED_VERSIONS_HAVE_NO_HANDLER_SINCE;
    let enforced_through = |crd| -> Vec<_> {
        matcher.versions_of(crd).into_iter().filter(|version| version.served || converts_to_unserved).collect()
    };
    let after = enforced_through(context.target());
    if after.is_empty() {
        let is_enforced_today = !enforced_through(context.installed()).is_empty();
        return Some(if is_enforced_today { Enforcement::Stops } else { Enforcement::HasStopped });
    }
    let states: Vec<_> = after.iter().map(|version| Outdated::of(context, &version.name)).collect::<Option<_>>()?;
    let is_new = states.iter().any(|state| matches!(state, Outdated::StopsBeingServed | Outdated::NewlyDeprecated));
    Some(if is_new { Enforcement::StopsLater } else { Enforcement::StopsLaterAsToday })
}

fn comes_with_operator(holder: &Value, matcher: &Matcher<'_>, context: &Context) -> bool {
    let release = HelmRelease::owning(holder);
    let is_of_same_release = release.is_some() && release == HelmRelease::owning_crd(context.installed());
    let calls_conversion_service = matcher.service().is_some_and(|service| {
        [context.installed(), context.target()].iter().any(|crd| crd.conversion.service().as_ref() == Some(&service))
    });
    is_of_same_release || calls_conversion_service
}

/// An object that the release brings takes the place of the cluster's object of the same kind and name.
pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let released = &evidence.release.admission_objects;
    let is_replaced = |found: &AdmissionObject| {
        released.iter().any(|new| object::kind(new) == found.kind && object::name(new) == found.name)
    };
    let in_cluster = evidence.counts.with_reason::<AdmissionObject>(&CHECK).map(|(_, found, _)| found);
    let mut all: Vec<_> = in_cluster.filter(|found| !is_replaced(found)).cloned().collect();
    let in_release = released.iter().filter_map(|holder| examine(holder, evidence.context));
    all.extend(in_release.map(|found| AdmissionObject { comes_with_operator: false, ..found }));
    all.into_iter().map(|found| describe(found, evidence.context)).collect()
}

fn describe(found: AdmissionObject, context: &Context) -> Finding {
    let subject = format!("The {} {}", found.kind, found.name);
    let plural = &context.target().plural;
    let (severity, consequence) = match found.enforcement {
        Enforcement::Stops => (
            if found.comes_with_operator { Severity::Warning } else { Severity::Error },
            format!("{subject} would match no served version of {plural}, and stop enforcing with no error."),
        ),
        Enforcement::StopsInPart => (
            Severity::Warning,
            format!("{subject} has a webhook that would match no served version of {plural}, and no longer be called."),
        ),
        Enforcement::StopsLater | Enforcement::StopsLaterAsToday => (
            if found.enforcement == Enforcement::StopsLater { Severity::Warning } else { Severity::Note },
            format!("{subject} will stop enforcing for {plural} once a release removes the versions that it names."),
        ),
        Enforcement::HasStopped => (
            context.severity_of_existing_problem(),
            format!("{subject} matches no served version of {plural}, so it enforces nothing today."),
        ),
    };
    let current = &context.target().request_version().name;
    let remedy = if found.comes_with_operator {
        format!("It seems to be the operator's own. Check that the new release adds {current} to its rules.")
    } else {
        format!("Add {current} to apiVersions in its rules, and check its logic against that version's schema.")
    };
    let cause = format!("Its rules name only {}.", crate::words::listed(&found.versions));
    let mut finding = context.finding(&CHECK, severity).saying(consequence, cause, remedy);
    if let [only] = &found.versions[..] {
        finding = finding.in_version(only);
    }
    if severity == Severity::Error {
        finding.offer_acceptance(&FieldPath::root());
    }
    let stops = found.enforcement <= Enforcement::StopsInPart;
    if stops && severity == Severity::Warning {
        finding = finding.left_to_user();
    }
    finding.harmless_if(!stops).because(found)
}
