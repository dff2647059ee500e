//! The cluster holds the run: its plan, its journal, and the values that its writes erase.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Test, crd, wait_for};
use crate::support::buses::{self, fields};
use crate::support::http::{conversion_webhook, with_webhook};
use crate::support::operators::{NEW, OLD, Upgrade, initial_values};
use crate::support::{Desk, Ran, testdata};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("hidden_values_without_a_sign_are_saved_before_a_migration", hidden_without_a_sign),
        Test::shared("another_machine_undoes_a_drop_of_values_written_at_the_gate", another_machine),
        Test::shared("a_rollback_puts_back_what_a_conversion_webhook_dropped", lossy_webhook),
        Test::shared("a_run_over_the_limit_is_refused_and_large_values_take_several_secrets", large_values),
        Test::shared("a_kept_field_that_a_user_removes_at_the_gate_stays_removed", removed_by_a_user),
        Test::shared("an_edit_at_the_gate_survives_the_new_operator_and_a_rollback_from_there", abandoned_gate),
        Test::shared("an_object_from_the_gate_that_loses_its_old_field_late_raises_no_question", created_and_saved),
        Test::shared("a_missing_journal_or_secret_is_an_error", missing_state),
        Test::shared("the_manuals_role_runs_and_undoes_a_plan_and_needs_each_rule", manuals_role),
    ]
}

fn run_id(desk: &Desk) -> String {
    desk.run("status plan.yaml -o json").exits(0).json()["plan"].as_str().unwrap().to_owned()
}

/// The specs that the run has saved for this reason.
fn saved_specs(desk: &Desk, reason: &str) -> Vec<Value> {
    let lines = desk.run(&format!("saved {}", run_id(desk))).exits(0).out;
    let objects = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let has_reason = |object: &Value| object["metadata"]["annotations"]["crdplan.io/saved-as"] == reason;
    objects.filter(has_reason).map(|mut object| object["spec"].take()).collect()
}

fn secret_names(plane: &ControlPlane, desk: &Desk) -> Vec<String> {
    let secrets = plane.get(&format!("/api/v1/namespaces/{}/secrets", desk.namespace)).ok();
    secrets["items"].as_array().unwrap().iter().map(|secret| crd::name(secret).to_owned()).collect()
}

fn stored_specs(plane: &ControlPlane, crd: &Value) -> Value {
    plane.stored(crd).into_iter().map(|mut object| object["spec"].take()).collect()
}

fn hidden_without_a_sign(plane: &ControlPlane) {
    let (group, desk, seats) = ("sign.saved.test", Desk::new(plane, "saved-sign"), fields(&["seats"]));
    let wide = buses::crd(group, &[("v1alpha1*", &fields(&["seats", "doors"]))]);
    let old = buses::fleet(plane, &wide, 1, &["seats", "doors"]);
    plane.patch(&buses::path(&old, "v1alpha1", "bus-000"), &json!({"metadata": {"managedFields": [{}]}})).ok();
    let installed = plane.install(&buses::crd(group, &[("v1alpha1*", &seats)]));
    assert!(
        desk.plan(&[buses::crd(group, &[("v1*", &seats)])], json!([])).exits(0).findings("values-hidden").is_empty()
    );

    desk.apply("--step").exits(0).says("A write erases them, so they are saved");
    assert_eq!(plane.crd(crd::name(&old))["spec"], installed["spec"]);
    desk.apply("").exits(0);
    assert_eq!(stored_specs(plane, &old), json!([{"seats": 1}]));
    assert_eq!(saved_specs(&desk, "hidden"), [json!({"doors": 1})]);
}

fn another_machine(plane: &ControlPlane) {
    let (group, desk) = ("machine.saved.test", Desk::new(plane, "saved-machine"));
    let old = buses::crd(group, &[("v1*", &fields(&["wait", "doors"]))]);
    buses::fleet(plane, &old, 2, &["wait", "doors"]);
    let rules = json!([
        {"crd": crd::name(&old), "move": {"from": "spec.wait", "to": "spec.dwell"}},
        {"crd": crd::name(&old), "drop": {"path": "spec.doors"}},
    ]);
    let new = buses::crd(group, &[("v1*", &fields(&["dwell"]))]);
    desk.plan(std::slice::from_ref(&new), rules).exits(0);
    desk.run("apply plan.yaml --yes").exits(4);
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": {"doors": 10}})).ok();
    plane.create(&old, &buses::bus(&old, "late", json!({"wait": 3, "doors": 30})));
    // Under an installer's CRD, even a user's edit erases the field without meaning to.
    plane.install(&new);
    let label = json!({"metadata": {"labels": {"line": "7"}}});
    plane.patch(&buses::path(&old, "v1", "late?fieldManager=kubectl-label"), &label).ok();
    let id = run_id(&desk);
    drop(desk);

    // The run is found although this user's namespace is another.
    let colleague = Desk::new(plane, "saved-elsewhere");
    colleague.run(&format!("apply {id} --yes --operator-upgraded")).exits(0);
    assert_eq!(stored_specs(plane, &old), json!([{"dwell": 1}, {"dwell": 2}, {"dwell": 3}]));
    colleague.run(&format!("rollback {id} --yes --operator-command true")).exits(0);
    let expected = json!([{"wait": 1, "doors": 10}, {"wait": 2, "doors": 2}, {"wait": 3, "doors": 30}]);
    assert_eq!(stored_specs(plane, &old), expected);

    let owner = Desk::new(plane, "saved-machine");
    assert_eq!(secret_names(plane, &owner).iter().filter(|name| name.contains("-plan-")).count(), 1);
    owner.run(&format!("forget {id}")).exits(0);
    assert_eq!(secret_names(plane, &owner), [""; 0]);
}

fn lossy_webhook(plane: &ControlPlane) {
    let (group, desk) = ("dropping.saved.test", Desk::new(plane, "saved-lossy"));
    let (before, after) = (fields(&["seats", "doors"]), fields(&["seats"]));
    let webhook = conversion_webhook(|mut object, _| {
        object["spec"].as_object_mut().unwrap().remove("doors");
        Some(object)
    });
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &before)]), 2, &["seats", "doors"]);
    let target = with_webhook(buses::crd(group, &[("v1beta1", &before), ("v1*", &after)]), &webhook);
    desk.plan(&[target], json!([])).exits(0);
    desk.apply("--until bridge/buses.dropping.saved.test").exits(0);
    for name in ["bus-000", "bus-001"] {
        plane.patch(&buses::path(&old, "v1", name), &json!({"metadata": {"labels": {"by": "new-operator"}}})).ok();
    }
    desk.apply("").exits(1).says("has dropped spec.doors");
    desk.rollback().exits(0);
    assert_eq!(stored_specs(plane, &old), json!([{"seats": 1, "doors": 1}, {"seats": 2, "doors": 2}]));

    desk.apply("--allow-conversion-loss spec.doors").exits(0);
    assert_eq!(stored_specs(plane, &old), json!([{"seats": 1}, {"seats": 2}]));

    plane.patch(&buses::path(&old, "v1", "bus-001"), &json!({"spec": {"seats": 20}})).ok();
    fs::remove_dir_all(desk.backup_folder().unwrap()).unwrap();
    desk.rollback().exits(0);
    assert_eq!(stored_specs(plane, &old), json!([{"seats": 1, "doors": 1}, {"seats": 20, "doors": 2}]));
}

fn large_values(plane: &ControlPlane) {
    let (group, desk) = ("bulky.saved.test", Desk::new(plane, "saved-large"));
    let old = plane.install(&buses::crd(group, &[("v1*", &json!({"route": {"type": "string"}}))]));
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..3 {
        let route: String = std::iter::repeat_with(|| random.alphanumeric()).take(700_000).collect();
        plane.create(&old, &buses::bus(&old, &buses::name(number), json!({"route": route})));
    }
    let before = stored_specs(plane, &old);
    let rules = json!([{"crd": crd::name(&old), "drop": {"path": "spec.route"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats"]))])], rules).exits(0);

    desk.apply("--saved-values-limit 2").exits(1).says("nothing was changed").says("--saved-values-limit 3");
    assert_eq!(secret_names(plane, &desk), [""; 0]);
    desk.apply("").exits(0);
    assert!(secret_names(plane, &desk).iter().filter(|name| name.contains("-values-")).count() > 1);
    fs::remove_dir_all(desk.backup_folder().unwrap()).unwrap();
    desk.rollback().exits(0);
    assert!(stored_specs(plane, &old) == before);
}

fn removed_by_a_user(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "saved-removed", &["edited", "removed"]);
    upgrade.desk.run("apply plan.yaml --yes").exits(4);
    upgrade.patch("edited?fieldManager=kubectl-patch", json!({"spec": {"bell": "steel"}}));
    upgrade.patch("removed?fieldManager=kubectl-patch", json!({"spec": {"bell": null}}));
    upgrade.reconcile_all(NEW);
    let bells = || ["edited", "removed"].map(|name| upgrade.stored(name)["spec"]["bell"].take());

    upgrade.desk.apply("").exits(0);
    assert_eq!(bells(), [json!("steel"), Value::Null]);
    upgrade.reconcile_all(NEW);
    upgrade.desk.rollback().exits(0);
    assert_eq!(bells(), [json!("steel"), Value::Null]);
}

fn abandoned_gate(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "saved-abandoned", &["night"]);
    upgrade.desk.run("apply plan.yaml --yes").exits(4);
    upgrade.patch("night", json!({"spec": {"bell": "steel"}}));
    upgrade.reconcile_all(NEW);
    upgrade.desk.rollback().exits(0);
    assert_eq!(upgrade.stored("night")["spec"]["bell"], "steel");
}

fn created_and_saved(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "saved-created", &["night"]);
    upgrade.desk.run("apply plan.yaml --yes").exits(4);
    upgrade.create("late");
    upgrade.desk.run("apply plan.yaml --yes --operator-upgraded --step").exits(0);
    upgrade.reconcile_all(NEW);
    upgrade.desk.apply("").exits(0);
    assert_eq!(NEW.values(&upgrade.stored("late")), initial_values());
}

fn missing_state(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "saved-missing", &["night"]);
    let (desk, id) = (&upgrade.desk, run_id(&upgrade.desk));
    desk.apply("").exits(0);
    plane.delete(&format!("/api/v1/namespaces/saved-missing/secrets/crdplan-{id}-values-1")).ok();
    desk.rollback().exits(1).says("values-1 is missing");
    plane.delete(&format!("/api/v1/namespaces/saved-missing/configmaps/crdplan-{id}")).ok();
    desk.rollback().exits(1).says("no journal");
    assert_eq!(NEW.values(&upgrade.stored("night")), initial_values());
}

/// The manual's roles are for `buses.example.com`, with the run in the namespace `crdplan`.
fn manuals_role(plane: &ControlPlane) {
    let mut upgrade = Upgrade::planned(plane, "saved-role", &["night"]);
    let page = fs::read_to_string(testdata("../docs/permissions.md")).unwrap();
    let yaml = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let yaml = yaml.replace("example.com", &upgrade.group).replace("namespace: crdplan", "namespace: saved-role");
    fs::write(upgrade.desk.path("roles.yaml"), yaml).unwrap();
    let roles = plane.read_manifests(&upgrade.desk.path("roles.yaml"));
    let token = plane.service_account_token("upgrader");
    upgrade.desk.kubeconfig = plane.kubeconfig_for(&token);
    let desk = &upgrade.desk;
    let grant = |roles: &[Value]| {
        let binding = |role: &Value| {
            json!({
                "apiVersion": role["apiVersion"], "kind": format!("{}Binding", role["kind"].as_str().unwrap()),
                "metadata": role["metadata"], "roleRef": {"kind": role["kind"], "name": crd::name(role)},
                "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "upgrader"}],
            })
        };
        desk.write("granted.json", &roles.iter().cloned().chain(roles.iter().map(binding)).collect::<Vec<_>>());
        Ran::of(plane.kubectl().args(["apply", "-f"]).arg(desk.path("granted.json"))).exits(0);
    };

    for (position, role) in roles.iter().enumerate() {
        for (index, rule) in role["rules"].as_array().unwrap().iter().enumerate() {
            let mut fewer = roles.clone();
            fewer[position]["rules"].as_array_mut().unwrap().remove(index);
            grant(&fewer);
            let resource = rule["resources"][0].as_str().unwrap();
            wait_for(&format!("the lack of {resource} to stop the run"), || {
                let ran = desk.run("apply plan.yaml --dry-run");
                ran.code == Some(1) && ran.err.contains(resource)
            });
        }
    }
    grant(&roles);
    wait_for("the roles", || desk.run("apply plan.yaml --dry-run").code == Some(0));
    desk.apply("").exits(0);
    assert_eq!(NEW.values(&upgrade.stored("night")), initial_values());
    desk.rollback().exits(0);
    assert_eq!(OLD.values(&upgrade.stored("night")), initial_values());
    assert_eq!(plane.get(&format!("{CRDS}/{}", crd::name(&upgrade.old))).ok()["spec"], upgrade.old["spec"]);
}
