//! What the findings add up to, in objects and fields.

use std::collections::{BTreeMap, BTreeSet};

use super::Report;
use super::outline::{gravity, unnamed};
use crate::check::{self, Check, Finding, Harm, Severity};
use crate::crd::ObjectName;
use crate::plan::model::file::{CrdSummary, VersionNode};
use crate::words::{counted, listed};

/// Up to this many fields are named in a sentence. Of more, the most widely affected are.
const FIELDS_NAMED: usize = 3;

/// A kind of harm to objects, and the checks that report it.
struct Stake {
    checks: &'static [&'static Check],
    /// Completes a sentence about objects.
    effect: &'static str,
    /// What joins the effect to the fields, if the sentence names them.
    before_fields: Option<&'static str>,
}

/// Of those that are equally grave, the worst first.
const STAKES: &[Stake] = &[
    Stake {
        checks: &[&check::values_hidden::CHECK],
        effect: "would lose, at their next write, hidden values",
        before_fields: None,
    },
    Stake { checks: &[&check::values_lost::CHECK], effect: "lost", before_fields: Some("") },
    Stake { checks: &[&check::crd_deleted::CHECK], effect: "would be deleted with their CRD", before_fields: None },
    Stake {
        checks: &[&check::dependents_stranded::CHECK],
        effect: "would be deleted with the originals that own them",
        before_fields: None,
    },
    Stake {
        checks: &[&check::field_pruned::CHECK, &check::field_renamed::CHECK, &check::conversion_lossy::CHECK],
        effect: "would lose",
        before_fields: Some(""),
    },
    Stake {
        checks: &[&check::crd_missing::CHECK],
        effect: "would be deleted with their CRD by an installer that prunes",
        before_fields: None,
    },
    Stake {
        checks: &[&check::objects_stranded::CHECK, &check::version_stranded::CHECK],
        effect: "would be left where the new operator cannot read them",
        before_fields: None,
    },
    Stake {
        checks: &[&check::served_version_narrower::CHECK],
        effect: "would lose, on a write through another served version,",
        before_fields: Some(""),
    },
    Stake {
        checks: &[&check::field_type_changed::CHECK],
        effect: "would hold the wrong type",
        before_fields: Some(" in"),
    },
    Stake { checks: &[&check::object_frozen::CHECK], effect: "could no longer be written", before_fields: None },
    Stake { checks: &[&check::object_invalid::CHECK], effect: "would be invalid", before_fields: Some(" in") },
    Stake {
        checks: &[&check::managed_fields_stale::CHECK, &check::server_side_apply_fails::CHECK],
        effect: "could no longer be applied server-side",
        before_fields: None,
    },
    Stake {
        checks: &[&check::owner_reference_stale::CHECK],
        effect: "would no longer be deleted with their owner",
        before_fields: None,
    },
    Stake { checks: &[&check::default_changed::CHECK], effect: "may get another default", before_fields: Some(" for") },
];

/// The checks whose errors mean that the API server refuses a CRD.
const REFUSALS: [&Check; 3] =
    [&check::crd_refused::CHECK, &check::stored_version_dropped::CHECK, &check::crd_too_large::CHECK];

/// One sentence for each kind of harm that would occur if nothing were done about it, the worst first.
pub fn sentences(report: &Report, is_included: impl Fn(&Finding) -> bool) -> Vec<String> {
    let counts = |finding: &&Finding| match report {
        // Of a comparison, only what has a witness and is still open.
        Report::Diff(_) => finding.decision,
        // A step that fails costs nothing to someone who runs no plan.
        _ => finding.severity > Severity::Note && !finding.is(&check::step_unproved::CHECK),
    };
    let mut rest: Vec<_> = report.findings().iter().filter(counts).filter(|it| is_included(it)).collect();
    let mut take =
        |is_wanted: &dyn Fn(&Finding) -> bool| -> Vec<&Finding> { rest.extract_if(.., |it| is_wanted(it)).collect() };

    let mut sentences = Vec::new();
    let mut say = |findings: &[&Finding], sentence: String| {
        sentences.extend(findings.iter().map(|finding| gravity(finding)).min().map(|worst| (worst, sentence)));
    };
    for stake in STAKES {
        let is_about_objects = |finding: &Finding| finding.count > 0 || finding.witness.is_some();
        let findings = take(&|finding| is_about_objects(finding) && stake.checks.iter().any(|check| finding.is(check)));
        if findings.is_empty() {
            continue;
        }
        let objects = if matches!(report, Report::Diff(_)) { "Some valid objects".into() } else { objects(&findings) };
        let fields = stake.before_fields.map(|joint| format!("{joint} {}", fields(&findings))).unwrap_or_default();
        say(&findings, format!("{objects} {}{fields}.", stake.effect));
    }
    // `diff` has one finding for a storage version that goes, which its clients lose too.
    let is_served_today = |it: &&Finding| {
        let old = if let Report::Diff(diff) = report { diff.old.get(&it.crd) } else { None };
        it.is(&check::stored_version_dropped::CHECK)
            && old.zip(it.version.as_ref()).is_some_and(|(old, it)| old.serves(it))
    };
    let mut unserved: Vec<_> = report.findings().iter().filter(counts).filter(is_served_today).collect();
    let refusals = take(&|it| it.severity == Severity::Error && REFUSALS.iter().any(|check| it.is(check)));
    let refused: BTreeSet<_> = refusals.iter().map(|finding| &finding.crd).collect();
    say(&refusals, format!("The API server would refuse {}.", counted(refused.len() as u64, "CRD")));
    let outdated = take(&|finding| finding.harm == Some(Harm::ManifestsFail));
    say(&outdated, format!("{} would have manifests that no longer apply.", objects(&outdated)));
    let skipped = take(&|finding| finding.is(&check::helm_skips_crd::CHECK));
    say(&skipped, "The CRDs of crds/ would stay as they are, under the new operator.".into());
    unserved.extend(take(&|finding| finding.is(&check::version_unserved::CHECK)));
    say(&unserved, format!("Clients of {} would get 404.", unserved_versions(report.crds(), &unserved)));
    // Any other harm is summed up by its check's title.
    let other_errors = take(&|it| it.severity == Severity::Error || it.harm.is_some_and(|harm| !harm.is_gap()));
    for group in super::outline::like_findings(other_errors) {
        let title = check::find(&group[0].check).map_or(group[0].check.as_str(), |check| check.title);
        let extent =
            if group.iter().any(|it| it.count > 0) { Some(objects(&group)) } else { super::outline::crds_of(&group) };
        say(&group, extent.map_or_else(|| format!("{title}."), |extent| format!("{title} ({extent}).")));
    }
    sentences.sort_by_key(|(worst, _)| *worst);
    sentences.into_iter().map(|(_, sentence)| sentence).collect()
}

/// The versions that these findings say are no longer served. A finding about several names none, so the CRD's graph is asked.
pub fn unserved_versions(crds: &[CrdSummary], findings: &[&Finding]) -> String {
    let mut versions: BTreeSet<_> = findings.iter().filter_map(|finding| finding.version.as_ref()).collect();
    let has_several = |crd: &&CrdSummary| findings.iter().any(|it| it.crd == crd.name && it.version.is_none());
    for nodes in crds.iter().filter(has_several).map(|crd| &crd.graph.nodes) {
        let served_at = |end: Option<&VersionNode>| -> BTreeSet<_> {
            let of_release = nodes.iter().filter(|node| end.is_some_and(|end| end.release == node.release));
            of_release.filter(|node| node.served).map(|node| &node.version).collect()
        };
        versions.extend(&served_at(nodes.first()) - &served_at(nodes.last()));
    }
    if versions.is_empty() { "the versions that go".into() } else { listed(versions) }
}

/// How many different objects the findings affect. Unnamed objects of two findings may be the same ones.
fn objects(findings: &[&Finding]) -> String {
    let mut by_crd: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for finding in findings {
        by_crd.entry(&finding.crd).or_default().push(finding);
    }
    let mut total = 0;
    let mut is_exact = true;
    for findings in by_crd.values() {
        let names: BTreeSet<&ObjectName> = findings.iter().flat_map(|it| &it.examples).map(|it| &it.object).collect();
        let largest = findings.iter().map(|finding| finding.count).max().unwrap_or_default();
        total += largest.max(names.len() as u64);
        is_exact &= findings.len() == 1 || findings.iter().all(|finding| unnamed(finding) == 0);
    }
    format!("{}{}", if is_exact { "" } else { "At least " }, counted(total, "object"))
}

/// The fields of the findings, the most widely affected first: `spec.a and spec.b`, or `9 fields, such as spec.a`.
pub fn fields(findings: &[&Finding]) -> String {
    let mut objects_by_field: BTreeMap<String, u64> = BTreeMap::new();
    for finding in findings {
        let name = match &finding.path {
            None => "the object's root".into(),
            Some(path) if path.0.len() == 1 && finding.is(&check::field_pruned::CHECK) && finding.witness.is_none() => {
                format!("the whole {path}")
            }
            Some(path) => path.to_string(),
        };
        *objects_by_field.entry(name).or_default() += finding.count;
    }
    let mut fields: Vec<_> = objects_by_field.into_iter().collect();
    fields.sort_by_key(|(name, objects)| (std::cmp::Reverse(*objects), name.len()));
    let names = fields.iter().map(|(name, _)| name);
    if fields.len() <= FIELDS_NAMED {
        return listed(names);
    }
    format!("{} fields, such as {}", fields.len(), listed(names.take(FIELDS_NAMED - 1)))
}
