//! Reports stay readable, whatever the size of the upgrade.

use super::*;
use crate::plan::model::file::CrdSummary;
use crate::plan::{Action, Step};

fn large_plan(crds: usize, word: &str) -> Plan {
    let one = plan_saying(word);
    let names: Vec<_> = (0..crds).map(|n| format!("kind{n}.example.com")).collect();
    let findings =
        one.findings.iter().flat_map(|it| names.iter().map(|crd| Finding { crd: crd.clone(), ..it.clone() }));
    let steps = [Action::Bridge, Action::Install, Action::Bridge].into_iter().flat_map(|action| {
        let step = Step { action, ..one.steps[0].clone() };
        names.iter().map(move |crd| Step { crd: Some(crd.clone()), ..step.clone() })
    });
    Plan {
        findings: findings.collect(),
        steps: steps.collect(),
        crds: names.iter().map(|name| CrdSummary { name: name.clone(), ..one.crds[0].clone() }).collect(),
        ..one
    }
}

#[test]
fn text_folds_like_findings_and_steps_and_verbose_unfolds_them() {
    let plan = large_plan(200, "buses");
    let short = text(&plan);
    assert!(short.lines().count() < 80, "{short}");
    for expected in
        ["and 193 more; see --verbose", "200 notes: default-added (200)", "201-400 install", "401-600 bridge"]
    {
        assert!(short.contains(expected), "{expected} is not in {short}");
    }
    let long = unstyled(&render(&Report::Plan(&plan), Format::Text, &Options { verbose: true, ..options() }));
    assert_eq!(long.matches("  evidence ").count(), plan.findings.len());
    assert_eq!(long.matches("  rollback ").count(), plan.steps.len());
}

#[test]
fn steps_that_alternate_fold_too_and_a_lone_step_names_its_crd() {
    let mut plan = large_plan(8, "buses");
    let step = |action: &Action, n: usize| Step {
        action: action.clone(),
        crd: Some(format!("kind{n}.example.com")),
        ..plan.steps[0].clone()
    };
    let mut steps: Vec<_> = (0..8).map(|n| step(&Action::Backup, n)).collect();
    steps.extend((0..5).flat_map(|n| [step(&Action::Bridge, n), step(&Action::Install, n)]));
    steps.push(step(&Action::Verify, 7));
    plan.steps = steps;
    let text = text(&plan).split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = "1-8 backup Each of the 8 CRDs: About buses here. \
                    9-18 bridge, install kind0, kind1, kind2 and 2 more: About buses here. About buses here. \
                    19 verify kind7.example.com: About buses here.";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn a_drift_finding_with_every_manifest_is_cut_unless_verbose() {
    let mut finding = finding("manifest-drift", Severity::Error, "buses");
    (finding.examples, finding.count) = (vec![finding.examples[0].clone(); 5_000], 5_000);
    let report = Report::Drift { findings: &[finding], manifests: 5_000 };
    for (format, named) in [(Format::Text, 10), (Format::Markdown, 100)] {
        let output = render(&report, format, &options());
        assert!(output.matches("bus-1").count() == named && output.contains(&(5_000 - named).to_string()), "{output}");
    }
    assert_eq!(render(&report, Format::Text, &Options { verbose: true, ..options() }).matches("bus-1").count(), 5_000);
}

#[test]
fn sentences_wrap_to_the_terminal() {
    let mut plan = Plan { findings: vec![finding("field-pruned", Severity::Error, "buses")], ..empty_plan() };
    plan.findings[0].remedy = "幅の広い 文字 and narrow ones ".repeat(20);
    plan.findings[0].suggestions.clear();
    for width in [40, 61, 80] {
        let text = unstyled(&render(&Report::Plan(&plan), Format::Text, &Options { width, ..options() }));
        let widest = text.lines().map(textwrap::core::display_width).max().unwrap();
        assert!((width - 8..=width).contains(&widest), "{text}");
    }
}

#[test]
fn markdown_fits_a_comment_and_says_what_it_left_out() {
    for (crds, word) in [(400, "buses".to_owned()), (20, "`é ".repeat(700)), (2, "<".repeat(40_000))] {
        let markdown = rendered(&large_plan(crds, &word), Format::Markdown);
        assert!(markdown.len() <= 65_536, "{} bytes", markdown.len());
        assert!(markdown.contains("more did not fit here") && markdown.contains("### Steps"));
        assert_eq!(markdown.matches("<details").count(), markdown.matches("</details>").count());
    }
    let markdown = rendered(&large_plan(400, "buses"), Format::Markdown);
    let findings = markdown.split_once("### Findings").unwrap().1;
    let left_out = findings.split_once(" more did not fit").unwrap().0.rsplit_once('_').unwrap().1;
    assert_eq!(findings.matches("**Evidence:**").count() + left_out.parse::<usize>().unwrap(), 800);
    assert!(!rendered(&large_plan(3, "buses"), Format::Markdown).contains("did not fit"));
}
