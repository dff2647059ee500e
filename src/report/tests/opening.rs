//! What the first lines say, and where a reader finds each affected object.

use super::*;
use crate::check::{Handler, Harm};
use crate::crd::FieldPath;
use crate::manifest::Location;
use crate::plan::{Action, Step};

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn losing(path: &str, names: &[&str]) -> Finding {
    let example = |name: &&str| {
        let (namespace, name) = name.split_once('/').unwrap();
        Example::named(ObjectName { namespace: Some(namespace.into()), name: name.into() })
    };
    Finding {
        path: Some(path.parse::<FieldPath>().unwrap()),
        count: names.len() as u64,
        examples: names.iter().map(example).collect(),
        consequence: format!("Loses {path}."),
        ..finding("field-pruned", Severity::Error, "buses")
    }
}

fn plan_with(findings: Vec<Finding>) -> Plan {
    Plan { verdict: Verdict::SafeWithPlan, findings, ..plan_saying("buses") }
}

#[test]
fn the_opening_says_which_upgrade_what_it_costs_what_the_plan_does_and_what_is_left_to_do() {
    let mut plan = plan_with(vec![losing("spec.a", &["n/x", "n/y"]), losing("spec.b", &["n/y", "s/z"])]);
    plan.cluster = Some("3f2a91c0-0000".into());
    let gate = Step {
        action: Action::UpgradeOperator,
        crd: None,
        what: "Upgrade the operator.".into(),
        ..plan.steps[0].clone()
    };
    plan.steps.push(gate);
    let markup = regex::Regex::new("</?code>|`").unwrap();
    for (format, end) in [(Format::Text, "\n\n"), (Format::Markdown, "###"), (Format::Html, "</header>")] {
        let report = unstyled(&rendered(&plan, format)).replace("&#39;", "'");
        let opening = words(&markup.replace_all(report.split_once(end).unwrap().0, ""));
        for expected in [
            "buses buses → 2.0, on buses (cluster 3f2a91c0)",
            "3 objects would lose spec.a and spec.b.",
            "Saves spec.a and spec.b, which the objects hold only until the new operator updates them whole.",
            "The run stops for you at step 3. Upgrade the operator.",
            "Keep the plan's 1 addition",
        ] {
            assert!(opening.contains(expected), "{expected} is not in {opening}");
        }
    }
    let page = rendered(&plan, Format::Html);
    assert!(page.contains("<title>buses buses → 2.0, on buses") && page.contains("2030-01-02"));
}

#[test]
fn objects_without_a_name_are_not_counted_twice_and_not_cleared() {
    let unnamed = |path| Finding { count: 50, ..losing(path, &["n/x"]) };
    let plan = plan_with(vec![unnamed("spec.a"), unnamed("spec.b")]);
    assert!(text(&plan).contains("At least 50 objects would lose"));
    for (format, view) in
        [(Format::Text, View::Object), (Format::Markdown, View::Namespace), (Format::Html, View::Finding)]
    {
        let report = render(&Report::Plan(&plan), format, &Options { view, ..options() });
        assert!(report.contains("This list is incomplete for buses"), "{report}");
    }
}

#[test]
fn the_views_by_object_and_by_namespace_list_each_team_its_own() {
    let plan = plan_with(vec![losing("spec.a", &["n/x", "n/y"]), losing("spec.b", &["n/y", "s/z"])]);
    let listed = |view| words(&unstyled(&render(&Report::Plan(&plan), Format::Text, &Options { view, ..options() })));
    let by_object = "n (2 objects) n/x buses error[field-pruned] Loses spec.a. \
                     n/y buses error[field-pruned] Loses spec.a. error[field-pruned] Loses spec.b. \
                     s (1 object) s/z buses error[field-pruned] Loses spec.b.";
    assert!(listed(View::Object).contains(by_object), "{}", listed(View::Object));
    let by_namespace =
        "spec.a x, y error[field-pruned] buses buses spec.b y s (1 object) error[field-pruned] buses buses spec.b z";
    assert!(listed(View::Namespace).contains(by_namespace), "{}", listed(View::Namespace));
}

#[test]
fn no_report_for_others_shows_the_folders_of_this_machine() {
    let at =
        |file: &str| Finding { location: Some(Location { file: file.into(), line: 7 }), ..losing("spec.a", &["n/x"]) };
    let plan = plan_with(vec![at("/repository/crds/a.yaml"), at("/home/someone/charts/b.yaml")]);
    for format in [Format::Markdown, Format::Html] {
        let report = rendered(&plan, format);
        assert!(report.contains("crds/a.yaml:7") && report.contains("…/charts/b.yaml:7"), "{report}");
        assert!(!report.contains("/repository") && !report.contains("someone"));
    }
    assert!(rendered(&plan, Format::Sarif).contains(r#""uri": "crds/a.yaml""#));
}

#[test]
fn every_format_says_that_a_rollback_undoes_the_whole_plan() {
    let verbose = Options { verbose: true, ..options() };
    for format in [Format::Text, Format::Markdown, Format::Html] {
        let report = words(&unstyled(&render(&Report::Plan(&plan_saying("buses")), format, &verbose)));
        assert!(report.contains("undoes the whole plan"), "{report}");
    }
}

#[test]
fn every_format_gives_the_next_command_and_names_the_plans_file() {
    let mut plan = plan_with(Vec::new());
    plan.steps[1].kubectl = Some("crdplan report PLAN --body install/buses | kubectl apply -f -".into());
    for format in [Format::Text, Format::Markdown, Format::Html] {
        let report = unstyled(&render(&Report::Plan(&plan), format, &Options { verbose: true, ..options() }));
        assert!(report.contains("crdplan apply plan.yaml") && !report.contains("PLAN"), "{report}");
    }
}

#[test]
fn the_commands_name_the_context_that_was_given_and_a_file_for_a_plan_that_is_not_saved() {
    let mut plan = plan_with(Vec::new());
    plan.steps[1].kubectl = Some("crdplan report PLAN --format policy | kubectl apply -f -".into());
    let options = Options { verbose: true, plan_file: None, context: Some("prod".into()), ..options() };
    for format in [Format::Text, Format::Markdown, Format::Html] {
        let report = unstyled(&render(&Report::Plan(&plan), format, &options));
        assert!(report.contains("crdplan apply plan.yaml --context prod") && !report.contains("PLAN"), "{report}");
    }
}

#[test]
fn what_is_at_stake_is_a_list_with_the_worst_first() {
    let harming = |check, severity, harm| Finding { harm: Some(harm), ..finding(check, severity, "buses") };
    let plan = plan_with(vec![
        harming("version-unserved", Severity::Warning, Harm::CutOff),
        harming("version-stranded", Severity::Error, Harm::Stranded),
        harming("crd-terminating", Severity::Error, Harm::Deleted),
    ]);
    let text = text(&plan);
    let lines: Vec<_> = text.lines().skip(2).take(3).filter_map(|line| line.split_once("- ")).collect();
    let expected = ["deleted", "cannot read them", "404"];
    assert!(lines.len() == 3 && lines.iter().zip(expected).all(|((_, line), words)| line.contains(words)), "{text}");
}

#[test]
fn a_finding_about_several_crds_is_not_titled_with_the_first() {
    let managed = Finding { handled_by: Some(Handler::User), ..finding("crd-managed", Severity::Warning, "aaa") };
    let plan = plan_with(vec![
        Finding { examples: Vec::new(), suggestions: Vec::new(), ..managed }.also_about(["bbb", "ccc"]),
    ]);
    for format in [Format::Text, Format::Markdown, Format::Html, Format::Sarif] {
        let report = rendered(&plan, format);
        assert!(report.contains("3 CRDs") && !report.contains("aaa"), "{report}");
    }
}

#[test]
fn a_plan_for_a_pull_request_is_fixed_and_run_before_the_merge() {
    let plan = Plan { is_from_git: true, ..plan_with(Vec::new()) };
    let next = "next: crdplan fix . --plan plan.yaml commit its edits to the pull request, and before the merge: \
                crdplan apply plan.yaml";
    assert!(words(&text(&plan)).ends_with(next), "{}", text(&plan));
    assert!(text(&Plan { verdict: Verdict::SafeAsIs, ..plan }).ends_with("next: merge as usual.\n"));
}
