//! Input that shows only a part of the cluster says so.

use super::*;

fn crd(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn as_trams(text: &str) -> String {
    text.replace("buses", "trams").replace("Bus", "Tram")
}

fn snapshot(api_version: &str, scope: Value) -> String {
    let header = json!({"apiVersion": api_version, "kind": "Snapshot", "cluster": "a", "kubernetesVersion": "1.34"});
    let end = json!({"apiVersion": api_version, "kind": "SnapshotEnd", "documents": 2, "unlisted": [], "scope": scope});
    format!("{header}\n{}\n{}\n{end}\n", crd(OLD), buses()[1])
}

/// The exit status, and the CRD and check of each decision.
#[track_caller]
fn decisions(workspace: &Workspace, arguments: &str) -> (i32, Vec<String>) {
    let (code, report) = workspace.report(&arguments.split(' ').collect::<Vec<_>>());
    assert_eq!(report["verdict"] == "needs-decision", code == 3, "{report}");
    let open = report["findings"].as_array().unwrap().iter().filter(|finding| finding["decision"] == true);
    (code, open.map(|it| format!("{} {}", it["check"].as_str().unwrap(), it["crd"].as_str().unwrap())).collect())
}

const FROM_DUMP: &str = "plan --from old.yaml --objects objects.yaml --to new.yaml";

#[test]
fn one_page_of_a_list_is_refused() {
    let page = |metadata: Value, count: usize| {
        let items = vec![buses()[1].clone(); count];
        json!({"apiVersion": "example.com/v1", "kind": "BusList", "metadata": metadata, "items": items})
    };
    // A long list is split into its items before it is parsed.
    for count in [0, 2, 6000] {
        for metadata in [json!({"continue": "ey"}), json!({"remainingItemCount": 4999})] {
            assert_refused(page(metadata.clone(), count).to_string(), "this list is one page");
            assert_refused(serde_yaml::to_string(&page(metadata, count)).unwrap(), "this list is one page");
        }
    }
    let workspace = Workspace::new();
    workspace.write("objects.yaml", page(json!({"continue": "", "remainingItemCount": 0}), 1).to_string());
    assert_eq!(decisions(&workspace, FROM_DUMP), (0, vec![]));
    assert_refused(
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure"}).to_string(),
        "request that failed",
    );
}

#[test]
fn a_dump_without_objects_of_the_crds_is_a_decision() {
    let workspace = Workspace::new();
    for dump in ["", "{apiVersion: v1, kind: List, items: []}", "{apiVersion: v1, kind: Pod, metadata: {name: a}}"] {
        workspace.write("objects.yaml", dump);
        assert_eq!(decisions(&workspace, FROM_DUMP), (3, vec!["objects-absent ".into()]), "{dump}");
        assert_eq!(decisions(&workspace, &format!("{FROM_DUMP} --complete-dump")), (0, vec![]), "{dump}");
    }
}

#[test]
fn a_kind_that_the_dump_lacks_is_a_decision_if_its_change_can_do_harm() {
    let workspace = Workspace::new();
    workspace.write("old.yaml", format!("{OLD}---\n{}", as_trams(OLD)));
    let plan_for = |trams: &str, more: &str| {
        workspace.write("new.yaml", format!("{OLD}---\n{}", as_trams(trams)));
        decisions(&workspace, &format!("{FROM_DUMP}{more}"))
    };
    let with_field = |schema: &str| format!("{OLD}              colour: {schema}\n");
    let unknown = (3, vec!["objects-absent trams.example.com".to_owned()]);
    assert_eq!(plan_for(&new_crd(), ""), unknown);
    assert_eq!(plan_for(&with_field("{type: string, default: red}"), ""), unknown);
    assert_eq!(plan_for(&OLD.replace("{type: string}", "{type: string, maxLength: 3}"), ""), unknown);
    assert_eq!(plan_for(&with_field("{type: string}"), ""), (0, vec![]));
    assert_eq!(plan_for(&OLD.replace("{type: string}", "{type: string, description: Its number.}"), ""), (0, vec![]));

    assert_eq!(plan_for(&new_crd(), " --complete-dump"), (0, vec![]));
    let rule = "{crd: trams.example.com, accept: {check: objects-absent, reason: there are no trams}}";
    workspace.write("rules.yaml", format!("apiVersion: crdplan/v1\nkind: Rules\nrules: [{rule}]"));
    assert_eq!(plan_for(&new_crd(), " --rules rules.yaml"), (0, vec![]));
}

#[test]
fn an_object_of_no_known_crd_is_a_decision() {
    let workspace = Workspace::new();
    workspace.write("new.yaml", OLD);
    workspace.write("objects.yaml", format!("{DUMP}---\n{}", as_trams(HEAD)));
    assert_eq!(decisions(&workspace, FROM_DUMP), (3, vec!["values-unseen ".into()]));
}

#[test]
fn a_crd_outside_a_snapshot_is_not_taken_for_a_new_one() {
    let workspace = Workspace::new();
    workspace.write("trams.yaml", as_trams(OLD).replace("example.com", "example.org"));
    let plan = "plan --from snapshot.json --to old.yaml trams.yaml";
    let scope = |other: &str| json!({"otherCrds": [{"metadata": {"name": other}}], "dependentsOf": []});

    workspace.write("snapshot.json", snapshot("crdplan/v2", scope("ferries.example.net")));
    assert_eq!(decisions(&workspace, plan), (0, vec![]));
    let (_, audit) = workspace.report(&["audit", "--from", "snapshot.json"]);
    assert!(audit["findings"].to_string().contains("ferries.example.net"), "{audit}");
    assert_ne!(audit["verdict"], "safe-as-is");

    workspace.write("snapshot.json", snapshot("crdplan/v2", scope("trams.example.org")));
    for plan in [plan, "plan --from old.yaml --objects snapshot.json --to old.yaml trams.yaml"] {
        assert_refusal(&workspace.run(&plan.split(' ').collect::<Vec<_>>()), "snapshot.json", "trams.example.org");
    }

    workspace.write("snapshot.json", snapshot("crdplan/v1", Value::Null));
    assert_eq!(decisions(&workspace, plan), (3, vec!["values-unseen trams.example.org".into()]));
    assert_eq!(decisions(&workspace, "plan --from snapshot.json --to old.yaml"), (0, vec![]));
}

#[test]
fn a_snapshot_tells_whose_dependents_it_has() {
    let workspace = Workspace::new();
    workspace.write("new.yaml", OLD.replace("name: v1", "name: v2"));
    let says_unsearched = |dependents_of: Value| {
        let scope = json!({"otherCrds": [], "dependentsOf": dependents_of});
        workspace.write("snapshot.json", snapshot("crdplan/v2", scope));
        let (_, report) = workspace.report(&["plan", "--from", "snapshot.json", "--to", "new.yaml"]);
        report["findings"].to_string().contains("did not search for dependents of Bus")
    };
    assert!(says_unsearched(json!([])));
    assert!(says_unsearched(json!([{"group": "example.com", "kind": "Bus", "versions": ["v1", "v2"]}])));
    assert!(!says_unsearched(json!([{"group": "example.com", "kind": "Bus", "versions": ["v2"]}])));
}
