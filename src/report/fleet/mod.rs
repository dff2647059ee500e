//! One report on many clusters: a row for each cluster, and each finding once, with the clusters that have it.

mod comments;
mod html;
mod markdown;
mod text;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::headline::Headline;
use super::json::{self, JsonReport};
use super::judgement::Mood;
use super::next::{self, Next};
use super::outline::{self, NAMED_IN_BRIEF, Rank};
use super::{Format, Options, Report, sarif};
use crate::check::Finding;
use crate::json::json;
use crate::plan::API_VERSION;
use crate::stored::fleet::ClusterPlan;
use crate::words::{counted, listed, shell_word};

pub struct ClusterReport<'a> {
    pub context: &'a str,
    /// Or why there is none.
    pub report: Result<Report<'a>, &'a str>,
}

impl<'a> ClusterReport<'a> {
    pub fn of_plan(cluster: &'a ClusterPlan) -> Self {
        Self { context: &cluster.context, report: cluster.plan.as_ref().map(Report::Plan).map_err(String::as_str) }
    }
}

/// The value of `--contexts` that matches this context, ready for a shell.
pub fn context_argument(context: &str) -> String {
    // A control character cannot be pasted, and `?` matches it.
    shell_word(&glob::Pattern::escape(context).replace(char::is_control, "?"))
}

pub fn render(clusters: &[ClusterReport<'_>], format: Format, options: &Options) -> String {
    let fleet = Fleet::of(clusters);
    match format {
        Format::Text => text::render(&fleet, options),
        Format::Markdown => markdown::render(&fleet, options),
        Format::Html => html::render(&fleet, options),
        Format::Json => render_json(clusters),
        Format::Sarif => render_sarif(&fleet, options),
        Format::Dot | Format::Mermaid => comments::graphs(&fleet, format),
        Format::Kustomize | Format::Flux | Format::Argocd | Format::Policy => {
            comments::manifests(&fleet, format, options)
        }
    }
}

struct Fleet<'a> {
    rows: Vec<Row<'a>>,
    /// The most pressing first, then those that most clusters have.
    findings: Vec<SharedFinding<'a>>,
}

struct Row<'a> {
    context: &'a str,
    report: Option<Report<'a>>,
    mood: Mood,
    verdict: &'static str,
    /// What was found and planned, or the error.
    detail: String,
    /// What the verdict does not cover.
    caveats: Vec<String>,
}

/// A finding as each cluster has it. Only its objects and its evidence differ among them.
struct SharedFinding<'a> {
    rank: Rank,
    clusters: Vec<(&'a str, &'a Finding)>,
}

impl<'a> Fleet<'a> {
    fn of(clusters: &[ClusterReport<'a>]) -> Self {
        let rows: Vec<_> = clusters.iter().map(Row::of).collect();
        let mut by_identity = BTreeMap::new();
        for row in &rows {
            let Some(report) = row.report else { continue };
            // Two findings of one cluster can differ in their evidence alone, and must stay two.
            let mut repeats = BTreeMap::<_, usize>::new();
            for finding in report.findings() {
                let rank = report.rank(finding);
                let wording = (&finding.consequence, &finding.remedy, &finding.accepted);
                let identity = (rank, &finding.check, &finding.crd, &finding.version, &finding.path, wording);
                let repeat = *repeats.entry(identity).and_modify(|count| *count += 1).or_default();
                let shared =
                    by_identity.entry((identity, repeat)).or_insert(SharedFinding { rank, clusters: Vec::new() });
                shared.clusters.push((row.context, finding));
            }
        }
        let mut findings: Vec<_> = by_identity.into_values().collect();
        findings.sort_by_key(|shared| (shared.rank, Reverse(shared.clusters.len())));
        Self { rows, findings }
    }

    /// The mood of the worst cluster.
    fn mood(&self) -> Mood {
        let is_present = |mood: &Mood| self.rows.iter().any(|row| row.mood == *mood);
        [Mood::Stop, Mood::Careful].into_iter().find(is_present).unwrap_or(Mood::Good)
    }

    /// Such as `3 clusters: Failed (1), Safe with this plan (2)`.
    fn headline(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for row in &self.rows {
            *counts.entry((row.report.is_some(), row.mood != Mood::Stop, row.verdict)).or_default() += 1;
        }
        let counts: Vec<_> = counts.iter().map(|((_, _, verdict), count)| format!("{verdict} ({count})")).collect();
        format!("{}: {}", counted(self.rows.len() as u64, "cluster"), counts.join(", "))
    }

    /// Each caveat once, with the clusters that it applies to.
    fn caveats(&self) -> Vec<String> {
        let mut contexts_by_caveat = BTreeMap::<_, Vec<_>>::new();
        for row in &self.rows {
            for caveat in &row.caveats {
                contexts_by_caveat.entry(caveat).or_default().push(row.context);
            }
        }
        contexts_by_caveat.into_iter().map(|(caveat, contexts)| format!("{caveat} On {}.", listed(contexts))).collect()
    }

    fn next(&self, options: &Options) -> Vec<Next> {
        let plans: Vec<_> = self.rows.iter().filter_map(|row| Some((row.context, row.report?.plan()?))).collect();
        if let Some((_, plan)) = plans.iter().find(|(_, plan)| plan.check_may_run().is_err()) {
            return next::of(&Report::Plan(plan), options);
        }
        let Some((canary, _)) = plans.iter().find(|(_, plan)| !plan.steps.is_empty()) else { return Vec::new() };
        let folder = options.plan_file.as_deref().map_or_else(|| "plans".to_owned(), super::escape::shell_path);
        let saving = if options.plan_file.is_none() { "save the plans with --out plans, and " } else { "" };
        vec![
            Next::Advice(format!("{saving}run one cluster first:")),
            Next::Command(format!("crdplan apply {folder} --contexts {}", context_argument(canary))),
            Next::advice("and then the rest:"),
            Next::Command(format!("crdplan apply {folder}")),
        ]
    }

    /// The findings to show in full, and the notes to fold.
    fn shown_and_folded(&self, options: &Options) -> (Vec<&SharedFinding<'a>>, Vec<&SharedFinding<'a>>) {
        self.findings.iter().partition(|shared| options.verbose || !outline::is_minor(shared.first()))
    }
}

impl<'a> Row<'a> {
    fn of(&ClusterReport { context, report }: &ClusterReport<'a>) -> Self {
        let report = match report {
            Ok(report) => report,
            Err(error) => {
                let detail = error.to_owned();
                return Self {
                    context,
                    report: None,
                    mood: Mood::Stop,
                    verdict: "Failed",
                    detail,
                    caveats: Vec::new(),
                };
            }
        };
        let mut parts = Vec::new();
        for rank in Rank::ALL {
            let count = report.findings().iter().filter(|finding| report.rank(finding) == rank).count();
            if count > 0 {
                parts.push(counted(count as u64, rank.name()));
            }
        }
        if let Report::Drift { manifests, .. } = report {
            parts.push(counted(manifests, "manifest"));
        } else {
            parts.push(counted(report.crds().iter().map(|crd| crd.objects).sum(), "object"));
            parts.push(counted(report.steps().len() as u64, "step"));
        }
        let Headline { judgement, caveats, .. } = Headline::of(&report);
        Self {
            context,
            report: Some(report),
            mood: judgement.mood,
            verdict: judgement.title,
            detail: parts.join(", "),
            caveats: caveats.into_iter().map(|caveat| caveat.text).collect(),
        }
    }
}

impl<'a> SharedFinding<'a> {
    fn first(&self) -> &'a Finding {
        self.clusters[0].1
    }

    fn contexts(&self) -> Vec<&'a str> {
        self.clusters.iter().map(|(context, _)| *context).collect()
    }

    fn object_count(&self) -> u64 {
        self.clusters.iter().map(|(_, finding)| finding.count).sum()
    }

    /// Such as `2 of 30 clusters, 14 objects`.
    fn extent(&self, fleet: &Fleet<'_>) -> String {
        let clusters = format!("{} of {}", self.clusters.len(), counted(fleet.rows.len() as u64, "cluster"));
        match self.object_count() {
            0 => clusters,
            count => format!("{clusters}, {}", counted(count, "object")),
        }
    }

    /// The evidence that every cluster has alike, or nothing if it differs.
    fn common_evidence(&self) -> &'a str {
        let evidence = &self.first().evidence;
        if self.clusters.iter().all(|(_, finding)| finding.evidence == *evidence) { evidence } else { "" }
    }

    /// The evidence of one cluster, unless `common_evidence` has it.
    fn own_evidence(&self, finding: &'a Finding) -> &'a str {
        if self.common_evidence().is_empty() { &finding.evidence } else { "" }
    }

    /// Whether the clusters differ in anything, so that each needs a line.
    fn differs_by_cluster(&self) -> bool {
        self.object_count() > 0 || self.common_evidence().is_empty()
    }
}

/// Such as `3 notes: schema-changed, default-added.`
fn notes_in_brief(notes: &[&SharedFinding<'_>]) -> String {
    let checks: BTreeSet<_> = notes.iter().map(|shared| shared.first().check.as_str()).collect();
    format!("{}: {}.", counted(notes.len() as u64, "note"), checks.into_iter().collect::<Vec<_>>().join(", "))
}

fn render_json(clusters: &[ClusterReport<'_>]) -> String {
    #[derive(Serialize)]
    struct Cluster<'a> {
        context: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
        #[serde(flatten)]
        report: Option<JsonReport<'a>>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct FleetReport<'a> {
        api_version: &'static str,
        kind: &'static str,
        clusters: Vec<Cluster<'a>>,
    }
    let clusters = clusters.iter().map(|cluster| Cluster {
        context: cluster.context,
        error: cluster.report.err(),
        report: cluster.report.ok().map(JsonReport::of),
    });
    json::pretty(&FleetReport { api_version: API_VERSION, kind: "FleetReport", clusters: clusters.collect() })
}

/// One run for the whole fleet, since code scanning would show a result of each run as an alert of its own.
fn render_sarif(fleet: &Fleet<'_>, options: &Options) -> String {
    let mut findings = Vec::new();
    for shared in &fleet.findings {
        let mut evidence = vec![shared.common_evidence().to_owned()];
        for (context, finding) in &shared.clusters {
            let objects = outline::objects(finding, NAMED_IN_BRIEF, str::to_owned);
            let objects = if objects.is_empty() { objects } else { format!(": {objects}") };
            evidence.push(format!("On {context}{objects}. {}", shared.own_evidence(finding)).trim_end().to_owned());
        }
        let evidence = evidence.join(" ").trim_start().to_owned();
        findings.push(Finding {
            evidence,
            count: shared.object_count(),
            examples: Vec::new(),
            ..shared.first().clone()
        });
    }
    let identity = fleet.rows.iter().find_map(|row| row.report?.identity());
    let mut run = sarif::run(&findings, identity, options);
    run["properties"]["clusters"] = fleet
        .rows
        .iter()
        .map(|row| json!({"context": row.context, "verdict": row.verdict, "detail": row.detail}))
        .collect();
    let failures: Vec<_> = fleet.rows.iter().filter(|row| row.report.is_none()).collect();
    let notification = |row: &&Row<'_>| json!({"level": "error", "message": {"text": sarif::plain_line(&format!("{}: {}", row.context, row.detail))}});
    run["invocations"] = json!([{
        "executionSuccessful": failures.is_empty(),
        "toolExecutionNotifications": failures.iter().map(notification).collect::<Vec<_>>(),
    }]);
    sarif::log(run)
}
