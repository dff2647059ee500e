//! What each format says.

use super::*;
use crate::plan::model::file::{Passage, VersionEdge};
use crate::report::{phase_card, suggested_rules};
use crate::rules::RulesFile;

#[test]
fn every_format_for_people_opens_with_the_verdict_and_what_it_leaves_out() {
    let findings = vec![finding("objects-absent", Severity::Note, "buses")];
    let with_steps = Plan { findings: findings.clone(), ..plan_saying("buses") };
    let blind =
        |verdict| Plan { verdict, findings: vec![finding("objects-absent", Severity::Warning, "")], ..empty_plan() };
    for (plan, verdict) in [
        (Plan { findings, ..empty_plan() }, "Nothing to do"),
        (Plan { verdict: Verdict::SafeAsIs, ..with_steps.clone() }, "Safe to apply as it is"),
        (Plan { verdict: Verdict::SafeWithPlan, ..with_steps.clone() }, "Safe with this plan"),
        (with_steps, "Needs a decision"),
        (blind(Verdict::NeedsDecision), "Needs a decision"),
    ] {
        let (text, markdown, html) = (text(&plan), rendered(&plan, Format::Markdown), rendered(&plan, Format::Html));
        assert!(text.starts_with(verdict), "{text}");
        assert!(markdown.lines().next().unwrap().ends_with(verdict), "{markdown}");
        assert!(html.contains(&format!("<h1>{verdict}</h1>")));
        for (report, end_of_opening) in [(&text, "\n\n"), (&markdown, "<details"), (&html, "</header>")] {
            assert!(report.split_once(end_of_opening).unwrap().0.contains("No stored objects were seen"), "{report}");
        }
    }
    assert!(!text(&empty_plan()).contains("Not covered"));
}

#[test]
fn missing_metadata_is_not_called_missing_data() {
    let opening =
        |severity| text(&Plan { findings: vec![finding("values-unseen", severity, "buses")], ..empty_plan() });
    assert!(opening(Severity::Warning).contains("Not covered: Part of what is stored could not be seen"));
    let note = opening(Severity::Note);
    assert!(note.contains("lacks some metadata") && !note.contains("Not covered"), "{note}");
}

#[test]
fn a_finding_names_its_objects_its_step_and_its_rule() {
    let plan = Plan { findings: vec![finding("field-pruned", Severity::Error, "buses")], ..plan_saying("buses") };
    let text = text(&plan);
    for expected in [
        "error[field-pruned] buses buses spec.buses\n",
        "depot/bus-1, depot/bus-2, depot/bus-3, depot/bus-4, depot/bus-5 and 3 more (see\n",
        "(step 2, install)",
        r#"- {"crd":"buses","drop":"#,
        "crdplan report plan.yaml --format kustomize",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}

#[test]
fn only_a_plan_that_can_run_suggests_running_it() {
    let undecided = plan_saying("buses");
    assert!(!text(&undecided).contains("crdplan apply") && !text(&empty_plan()).contains("crdplan apply"));
    let decided = Plan { verdict: Verdict::SafeWithPlan, findings: Vec::new(), ..undecided };
    assert!(text(&decided).ends_with("next: crdplan apply plan.yaml\n"));
}

#[test]
fn a_phase_card_says_why_and_how_to_undo() {
    let mut step = plan_saying("buses").steps.remove(1);
    (step.why, step.precondition, step.undo) = ("Because.".into(), "A backup.".into(), "Roll back.".into());
    let expected = "install/buses\n  About buses here.\n  why       Because.\n  needs     A backup.\n  \
                    rollback  Roll back.\n  by hand   kubectl get buses\n";
    assert_eq!(unstyled(&phase_card(&[&step], "crdplan report plan.yaml", 80)), expected);
}

#[test]
fn only_a_difference_is_drift_and_nothing_compared_is_not_no_drift() {
    for (check, severity, manifests, verdict, opening) in [
        ("manifest-sets-status", Severity::Note, 4, "no-drift", "No drift."),
        ("manifest-not-compared", Severity::Warning, 4, "no-drift", "No drift."),
        ("manifest-not-compared", Severity::Warning, 0, "nothing-compared", "Nothing was compared."),
        ("manifest-refused", Severity::Error, 4, "no-drift", "No drift, but manifests need changes."),
        ("manifest-drift", Severity::Warning, 4, "drift", "Drift found."),
    ] {
        let report = Report::Drift { findings: &[finding(check, severity, "buses")], manifests };
        let json: Value = serde_json::from_str(&render(&report, Format::Json, &options())).unwrap();
        assert_eq!((&json["verdict"], &json["steps"]), (&json!(verdict), &json!([])));
        let text = unstyled(&render(&report, Format::Text, &options()));
        assert!(text.starts_with(opening) && text.contains("depot/bus-1"), "{text}");
        assert_eq!(text.contains("Not covered"), check == "manifest-not-compared");
        assert!(render(&report, Format::Html, &options()).contains("depot/bus-1"));
    }
}

#[test]
fn only_the_first_suggestion_of_each_decision_is_active_and_only_once() {
    let rule = |path: &str| format!("{{crd: buses, drop: {{path: {path}}}}}");
    let suggesting = |decision: bool, paths: &[&str]| Finding {
        decision,
        suggestions: paths.iter().map(|path| rule(path)).collect(),
        ..finding("field-pruned", Severity::Error, "buses")
    };
    let findings = vec![
        suggesting(true, &["first", "alternative", "second"]),
        suggesting(true, &["first"]),
        suggesting(true, &["second"]),
        suggesting(true, &[]),
        suggesting(false, &["optional"]),
    ];
    let file = suggested_rules(&findings);
    let paths = |file: &str| -> Vec<String> {
        let rules = serde_json::from_value::<RulesFile>(serde_yaml::from_str(file).unwrap()).unwrap().rules;
        rules.iter().flatten().map(|rule| rule.verb.subject().unwrap().to_string()).collect()
    };
    assert_eq!(paths(&file), ["first", "second"]);
    assert_eq!(paths(&file.replace("# - ", "- ")), ["first", "alternative", "second", "optional"]);
    assert!(paths(&suggested_rules(&[])).is_empty());
}

#[test]
fn the_route_stands_out_from_other_passages() {
    let mut plan = plan_saying("buses");
    plan.crds[0].graph.edges.push(VersionEdge { from: 1, to: 0, by: Passage::Unchanged, on_route: false });
    let (dot, mermaid) = (rendered(&plan, Format::Dot), rendered(&plan, Format::Mermaid));
    assert!(
        dot.contains("c0n0 -> c0n1 [label=\"bridge\", style=solid") && dot.contains("c0n1 -> c0n0 [label=\"\"]"),
        "{dot}"
    );
    assert!(mermaid.contains("c0n0 ==>|bridge| c0n1") && mermaid.contains("c0n1 -.-> c0n0"), "{mermaid}");
    assert!([dot, mermaid, rendered(&plan, Format::Html)].iter().all(|graph| graph.contains("buses, skipped")));
    assert_eq!(rendered(&plan, Format::Html).matches("<path class=\"route\"").count(), 1);
}

#[test]
fn the_page_compares_the_old_storage_version_with_the_new() {
    let page = rendered(&plan_saying("seats"), Format::Html).replace('\n', "").replace("&#34;", "\"");
    for expected in [
        "Schema diff of seats, v1beta1 → v1 <small>1 field added, 1 field removed, 1 keyword changed</small>",
        "<td class=\"path\">seats</td>",
        "<del>[…, \"m\"]</del>",
        "<ins>[…, \"seats\"]</ins>",
        "<ins>integer</ins>",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
}
