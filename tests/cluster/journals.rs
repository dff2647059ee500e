//! `status` with no plan, and `forget`.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Test};
use crate::support::Desk;
use crate::support::buses::{self, fields};

pub fn tests() -> Vec<Test> {
    vec![Test::shared("runs_are_listed_and_only_finished_ones_are_forgotten", list_and_forget)]
}

fn list_and_forget(plane: &ControlPlane) {
    let desk = Desk::new(plane, "journals");
    let config_maps = "/api/v1/namespaces/journals/configmaps";
    let runs = || desk.run("status --format json").exits(0).json()["runs"].as_array().unwrap().clone();
    let states = || runs().iter().map(|run| run["state"].clone()).collect::<Value>();
    let begin = |group: &str, flags: &str| {
        plane.install(&buses::crd(group, &[("v1*", &fields(&["seats"]))]));
        desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats", "doors"]))])], json!([])).exits(0);
        desk.run(&format!("apply plan.yaml --yes {flags}")).exits(0);
        runs()[0]["plan"].as_str().unwrap().to_owned()
    };
    assert_eq!(states(), json!([]));
    let finished = begin("finished.journals.test", "");
    let begun = begin("begun.journals.test", "--until install/buses.begun.journals.test");
    let metadata = json!({"name": "crdplan-damaged", "labels": {"app.kubernetes.io/managed-by": "crdplan"}});
    plane.post(config_maps, &json!({"metadata": metadata, "data": {"journal.json": "{"}})).ok();
    assert_eq!(states(), json!(["in-progress", "finished", null]));
    let text = desk.run("status").exits(0).out;
    for words in ["in progress, 2 of 3 steps done", "buses.finished.journals.test", "the journal is damaged"] {
        assert!(text.contains(words), "{text}");
    }

    // Earlier releases did not record the number of steps.
    for id in [&finished, &begun] {
        let path = format!("{config_maps}/crdplan-{id}");
        let text = plane.get(&path).ok()["data"]["journal.json"]
            .as_str()
            .unwrap()
            .replace("stepCount", "unknown")
            .replace("crdplan/v3", "crdplan/v1");
        plane.patch(&path, &json!({"data": {"journal.json": text}})).ok();
    }
    assert_eq!(states(), json!(["in-progress", "finished", null]));

    desk.run(&format!("forget {finished} {begun}")).exits(1).says("nothing was removed");
    desk.run("forget --finished").exits(0).says(&finished);
    assert_eq!(states(), json!(["in-progress", null]));
    desk.run("rollback plan.yaml --yes").exits(0);
    desk.run(&format!("forget {begun}")).exits(0);
    assert_eq!(states(), json!([null]));
}
