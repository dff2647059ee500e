//! Upgrades and rollbacks under a real Argo CD.

use std::ops::Deref;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::repository::{APPLY, MERGE, PAUSED, ROLLBACK, Repository, Upgrade};
use crate::harness::{ARGO_CD, ControlPlane, Test, wait_for};
use crate::support::buses;

pub fn tests() -> Vec<Test> {
    vec![
        Test::with_argo_cd("argocd::a_chart_is_upgraded_and_rolled_back_while_its_parent_goes_on", chart),
        Test::with_argo_cd("argocd::a_merge_without_the_additions_stops_the_run", additions),
        Test::with_argo_cd("argocd::what_a_merge_has_hidden_is_uncovered", merged_first),
        Test::with_argo_cd("argocd::a_sync_that_the_server_refuses_is_ended_and_done_again", merged_and_refused),
        Test::with_argo_cd("argocd::the_pauses_of_others_stay_and_those_of_a_replaced_run_end", other_pauses),
        Test::with_argo_cd("argocd::an_owner_of_another_destination_takes_the_flags", elsewhere),
        Test::with_argo_cd("argocd::a_chart_is_taken_over_as_fix_advises_with_the_manuals_permissions", taken_over),
    ]
}

pub fn project(name: &str) -> Value {
    let anything = json!([{"server": "*", "namespace": "*"}]);
    let spec = json!({"sourceRepos": ["*"], "destinations": anything, "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
    let metadata = json!({"name": name, "namespace": "argocd"});
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata, "spec": spec})
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub has_chart: bool,
    pub applies_server_side: bool,
}

/// A root Application with two children: that of the operator with its CRD, and that of the objects.
pub struct Apps<'a> {
    repository: Repository<'a>,
    layout: Layout,
    /// The commit of the old release.
    pub start: String,
}

impl<'a> Deref for Apps<'a> {
    type Target = Repository<'a>;

    fn deref(&self) -> &Self::Target {
        &self.repository
    }
}

impl<'a> Apps<'a> {
    pub fn install(plane: &'a ControlPlane, name: &str, upgrade: Upgrade, layout: Layout) -> Self {
        let mut apps = Self { repository: Repository::new(plane, name, upgrade), layout, start: String::new() };
        plane.post(&format!("{ARGO_CD}/appprojects"), &apps.project()).ok();
        if layout.has_chart {
            apps.publish_charts("templates");
        }
        apps.write_operator(1);
        apps.merge();
        plane.post(&format!("{ARGO_CD}/applications"), &apps.application("root", apps.folder("apps"))).ok();
        apps.wait_until_synced(&["root", "operator"]);
        apps.create_bus_by_hand();
        apps.write_bus();
        apps.write("apps/buses.yaml", &[apps.application("buses", apps.folder("buses"))]);
        apps.merge();
        apps.wait_until_synced(&["root", "buses"]);
        apps.start = apps.git("rev-parse HEAD");
        apps
    }

    fn project(&self) -> Value {
        project(self.name())
    }

    fn folder(&self, path: &str) -> Value {
        json!({"repoURL": self.origin(), "path": path, "targetRevision": "main"})
    }

    fn application(&self, name: &str, source: Value) -> Value {
        // No garbage collector runs, so a deletion in the foreground would never end.
        let mut options = vec!["PrunePropagationPolicy=background"];
        options.extend(self.layout.applies_server_side.then_some("ServerSideApply=true"));
        let policy = json!({"automated": {"prune": true, "selfHeal": true}, "syncOptions": options});
        let destination = json!({"server": "https://kubernetes.default.svc", "namespace": self.name()});
        let spec = json!({"project": self.name(), "source": source, "destination": destination, "syncPolicy": policy});
        let metadata = json!({"name": format!("{}-{name}", self.name()), "namespace": "argocd"});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec})
    }

    pub fn write_operator(&self, release: u32) {
        let source = if self.layout.has_chart {
            json!({"repoURL": self.charts.url(), "chart": "operator", "targetRevision": format!("{release}.0.0")})
        } else {
            self.write_release("operator", release);
            self.folder("operator")
        };
        self.write("apps/operator.yaml", &[self.application("operator", source)]);
    }

    fn path(&self, name: &str) -> String {
        format!("{ARGO_CD}/applications/{}-{name}", self.name())
    }

    fn get(&self, name: &str) -> Value {
        self.plane.get(&self.path(name)).body
    }

    fn refresh(&self, name: &str) {
        let request = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        wait_for("an Application", || self.plane.patch(&self.path(name), &request).is_ok());
        wait_for("a refresh", || self.get(name)["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null());
    }

    #[track_caller]
    fn wait_until_synced(&self, names: &[&str]) {
        for name in names {
            self.refresh(name);
            let start = Instant::now();
            wait_for(&format!("the sync of {name}"), || {
                let application = self.get(name);
                assert!(start.elapsed() < Duration::from_secs(100), "{name} is not synced: {}", application["status"]);
                application["status"]["sync"]["status"] == "Synced" && application["operation"].is_null()
            });
        }
    }

    fn windows(&self) -> Value {
        self.plane.get(&format!("{ARGO_CD}/appprojects/{}", self.name())).ok()["spec"]["syncWindows"].take()
    }

    fn names(&self, applications: &[&str]) -> Value {
        applications.iter().map(|name| format!("Application argocd/{}-{name}", self.name())).collect()
    }

    /// Nothing is paused, Argo CD sees no drift, and no value is lost.
    #[track_caller]
    pub fn assert_has_ended_at(&self, release: u32) {
        assert_eq!((self.windows(), self.paused()), (Value::Null, json!([])));
        self.wait_until_synced(&["root", "operator", "buses"]);
        self.assert_is_at(release);
        for object in ["root", "operator", "buses"].map(|name| self.get(name)).iter().chain([&self.live_crd()]) {
            assert!(!buses::managers(object).contains(&"crdplan".into()), "{}", object["metadata"]);
        }
    }

    /// Leaves less for Argo CD to do during the other tests.
    pub fn remove(self) {
        for name in ["root", "operator", "buses"] {
            self.plane.delete(&self.path(name));
        }
    }
}

fn chart(plane: &ControlPlane) {
    let apps = Apps::install(plane, "chart", Upgrade::FieldMoves, Layout { has_chart: true, ..Layout::default() });
    apps.write_operator(2);
    let id = apps.plan("apps");
    apps.run(&format!("{APPLY} --installer-paused")).exits(1).says("chart-operator").says("still syncs");
    apps.run(&format!("{APPLY} --dry-run")).exits(0).says("first pauses the Application");
    assert_eq!(apps.windows(), Value::Null);
    apps.run(APPLY).exits(4).says("at 1.0.0").says(PAUSED);
    assert_eq!(apps.paused(), apps.names(&["operator", "buses"]));
    apps.run(&format!("forget {id}")).exits(1);

    // The root deploys what else is merged, and the bump with it. The operator's Application does not follow.
    let mut other = apps.operator(1);
    other["metadata"]["name"] = "other".into();
    apps.write("apps/other.yaml", &[other]);
    apps.merge();
    apps.wait_until_synced(&["root"]);
    plane.get("/api/v1/namespaces/chart/configmaps/other").ok();
    apps.run(&format!("{APPLY} --operator-upgraded")).exits(1).says("Bus default/in-git as v1beta1");
    assert_eq!(apps.running_release(), 1);

    apps.fix();
    apps.merge();
    apps.run_elsewhere(&format!("apply {id} --yes --settle 300ms")).exits(0).says("Resumed");
    apps.assert_has_ended_at(2);
    // Only a full sync goes into the history.
    let history = apps.get("operator")["status"]["history"].take();
    assert_eq!(history.as_array().unwrap().last().unwrap()["revision"], "2.0.0", "{history}");

    apps.run(ROLLBACK).exits(4).says("of the new release");
    apps.revert_to(&apps.start);
    apps.run(&format!("{ROLLBACK} {MERGE}")).exits(0);
    apps.assert_has_ended_at(1);
    apps.remove();
}

fn additions(plane: &ControlPlane) {
    let layout = Layout { applies_server_side: true, ..Layout::default() };
    let apps = Apps::install(plane, "additions", Upgrade::FieldLeaves, layout);
    apps.write_operator(2);
    apps.plan("apps");
    apps.commit();
    apps.run(&format!("{APPLY} {MERGE}")).exits(1).says("without the plan's additions").says(PAUSED);
    // The manifests of the objects fit both releases.
    assert_eq!(apps.paused(), apps.names(&["operator"]));
    apps.assert_is_at(1);
    apps.fix();
    apps.run(&format!("{APPLY} {MERGE}")).exits(0);
    apps.assert_has_ended_at(2);

    // The guard lets a later sync of the CRD through.
    let file = apps.desk.path("checkout/operator/crd.yaml");
    let mut crd: Value = serde_yaml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    crd["spec"]["names"]["shortNames"] = json!(["coach"]);
    apps.write("operator/crd.yaml", &[crd]);
    apps.merge();
    apps.wait_until_synced(&["operator"]);
    assert_eq!(apps.live_crd()["spec"]["names"]["shortNames"], json!(["coach"]));
    apps.remove();
}

fn merged_first(plane: &ControlPlane) {
    let apps = Apps::install(plane, "hidden", Upgrade::FieldLeaves, Layout::default());
    // Its self-heal would write the one object that is in Git, which erases what is hidden in it.
    plane.delete(&apps.path("root")).ok();
    plane.delete(&apps.path("buses")).ok();
    apps.write_operator(2);
    apps.merge();
    apps.wait_until_synced(&["operator"]);
    wait_for("the values to be hidden", || plane.objects(&apps.live_crd())[0]["spec"]["seats"].is_null());
    apps.plan("apps");
    apps.run(APPLY).exits(4).says("without the plan's additions");
    apps.fix();
    apps.run(&format!("{APPLY} {MERGE}")).exits(0);
    assert_eq!(apps.windows(), Value::Null);
    apps.wait_until_synced(&["operator"]);
    apps.assert_is_at(2);
    apps.remove();
}

fn merged_and_refused(plane: &ControlPlane) {
    let apps = Apps::install(plane, "refused", Upgrade::FieldMoves, Layout::default());
    apps.write_operator(2);
    apps.merge();
    apps.refresh("operator");
    wait_for("a retry", || apps.get("operator")["status"]["operationState"]["retryCount"].is_u64());
    apps.plan("apps");
    apps.fix();
    apps.run(&format!("{APPLY} {MERGE}")).exits(0);
    apps.assert_has_ended_at(2);

    // The revert alone would prune what a client has written since.
    let by_hand = |version| buses::path(&apps.crd(2), version, "by-hand");
    plane.patch(&by_hand("v1"), &json!({"spec": {"decks": 2}})).ok();
    apps.revert_to(&apps.start);
    apps.run(&format!("{ROLLBACK} {MERGE}")).exits(1).says("crdplan plan --to PATH --out keep.yaml").says(PAUSED);
    apps.run("plan --to apps --out ../keep.yaml").exits(0);
    apps.run("fix . --plan ../keep.yaml").exits(0);
    apps.merge();
    apps.run(ROLLBACK).exits(0);
    assert_eq!((apps.windows(), apps.running_release()), (Value::Null, 1));
    assert_eq!(plane.get(&by_hand("v1beta1")).ok()["spec"], json!({"doors": 3, "seats": 50, "decks": 2}));
    apps.remove();
}

fn taken_over(plane: &ControlPlane) {
    let apps = Apps::install(plane, "taken", Upgrade::FieldLeaves, Layout { has_chart: true, ..Layout::default() });
    apps.write_operator(2);
    apps.plan("apps");
    let advice = apps.run("fix . --plan ../plan.yaml").exits(3);
    assert!(format!("{}{}", advice.out, advice.err).contains("Take the CRDs over"));

    apps.write("crds/crd.yaml", &[apps.crd(2)]);
    let chart = json!({"repoURL": apps.charts.url(), "chart": "operator", "targetRevision": "2.0.0"});
    let mut operator = apps.application("operator", Value::Null);
    operator["spec"].as_object_mut().unwrap().remove("source");
    operator["spec"]["sources"] = json!([chart, apps.folder("crds")]);
    apps.write("apps/operator.yaml", &[operator]);
    apps.plan("apps");
    apps.fix();

    let grant = |name: &str, rule: Value| {
        let (rbac, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": format!("taken-{name}")}));
        plane.post(&format!("{rbac}/clusterroles"), &json!({"metadata": metadata, "rules": [rule]})).ok();
        let (role, user) =
            (json!({"kind": "ClusterRole", "name": metadata["name"]}), json!({"kind": "User", "name": "taker"}));
        plane
            .post(
                &format!("{rbac}/clusterrolebindings"),
                &json!({"metadata": metadata, "roleRef": role, "subjects": [user]}),
            )
            .ok();
        let resource = format!("{}.{}", rule["resources"][0].as_str().unwrap(), rule["apiGroups"][0].as_str().unwrap());
        let question = ["auth", "can-i", rule["verbs"][0].as_str().unwrap(), &resource, "--as", "taker"];
        wait_for("the role", || plane.kubectl().args(question).output().unwrap().status.success());
    };
    let groups =
        json!(["coordination.k8s.io", "", "apiextensions.k8s.io", "admissionregistration.k8s.io", "taken.gitops.test"]);
    grant("run", json!({"apiGroups": groups, "resources": ["leases", "*"], "verbs": ["get", "*"]}));
    let apply = format!("{APPLY} {MERGE} --as taker");
    apps.run(&apply).exits(1).says("you may not list Applications");
    grant("search", json!({"apiGroups": ["argoproj.io"], "resources": ["applications"], "verbs": ["list", "get"]}));
    apps.run(&apply).exits(1).says("update applications").says("patch appprojects");
    assert_eq!(apps.windows(), Value::Null);
    let verbs = ["update", "patch", "get"];
    grant("pause", json!({"apiGroups": ["argoproj.io"], "resources": ["applications", "appprojects"], "verbs": verbs}));
    apps.run(&apply).exits(0);
    apps.assert_has_ended_at(2);
    apps.remove();
}

fn other_pauses(plane: &ControlPlane) {
    let apps = Apps::install(plane, "others", Upgrade::FieldMoves, Layout::default());
    // The root takes the project over, with a window that it would restore. The objects are synced by hand.
    let mut project = apps.project();
    let window = json!({"kind": "deny", "schedule": "0 0 1 1 *", "duration": "1h", "applications": ["none"]});
    project["spec"]["syncWindows"] = json!([window]);
    apps.write("apps/project.yaml", &[project]);
    let mut manual = apps.application("buses", apps.folder("buses"));
    manual["spec"]["syncPolicy"].as_object_mut().unwrap().remove("automated");
    apps.write("apps/buses.yaml", &[manual]);
    apps.merge();
    apps.wait_until_synced(&["root"]);
    let last_sync = || apps.get("buses")["status"]["operationState"].take();
    let before = last_sync();

    apps.write_operator(2);
    let first = apps.plan("apps");
    apps.run(&format!("{APPLY} --step")).exits(0).says(PAUSED);
    assert_eq!(apps.paused(), apps.names(&["root", "operator"]));
    apps.run(ROLLBACK).exits(0).says("Resumed");
    assert_eq!(apps.windows(), json!([window]));

    apps.run(APPLY).exits(4);
    assert_ne!(apps.plan("apps"), first);
    apps.fix();
    apps.run(&format!("{APPLY} {MERGE}")).exits(0);
    assert_eq!(apps.windows(), json!([window]));
    assert_eq!(apps.run(&format!("status {first} -o json")).json()["paused"], json!([]));
    assert!(apps.get("buses")["spec"]["syncPolicy"]["automated"].is_null());
    assert_eq!(last_sync(), before);
    apps.wait_until_synced(&["root", "operator"]);
    apps.assert_is_at(2);
    apps.remove();
}

/// One control plane has to be both clusters. Argo CD knows it by a second name.
fn elsewhere(plane: &ControlPlane) {
    let apps = Apps::install(plane, "elsewhere", Upgrade::FieldLeaves, Layout::default());
    let config = json!({"bearerToken": plane.token(), "tlsClientConfig": {"insecure": true}}).to_string();
    let server = format!("https://localhost:{}", plane.port());
    let metadata = json!({"name": "depot", "labels": {"argocd.argoproj.io/secret-type": "cluster"}});
    let secret = json!({"metadata": metadata, "stringData": {"name": "depot", "server": server, "config": config}});
    plane.post("/api/v1/namespaces/argocd/secrets", &secret).ok();
    let mut operator = apps.application("operator", apps.folder("operator"));
    operator["spec"]["destination"] = json!({"name": "depot", "namespace": "elsewhere"});
    apps.write("apps/operator.yaml", &[operator]);
    apps.merge();
    apps.wait_until_synced(&["root", "operator"]);

    apps.write_release("operator", 2);
    apps.plan("apps");
    apps.fix();
    apps.run(APPLY).exits(1).says("are for depot").says("--installer-context");
    let flags = "--installer-context local --installer-destination depot";
    let stopped = apps.run(&format!("{APPLY} {flags}")).exits(4);
    apps.run(APPLY).exits(1).says("was begun with --installer-context").says(PAUSED);
    apps.merge();
    apps.go_on(&stopped).exits(0);
    apps.assert_has_ended_at(2);
    apps.remove();
    plane.delete("/api/v1/namespaces/argocd/secrets/depot").ok();
}
