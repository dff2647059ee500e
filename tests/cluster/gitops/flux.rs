//! Upgrades and rollbacks under the stand-in for Flux.

use serde_json::{Value, json};

use super::flux_stand_in::{StandIn, object, path_of};
use super::repository::{APPLY, MERGE, PAUSED, ROLLBACK, Repository, Upgrade};
use crate::harness::{Helm, Test, crd, flux_program, wait_for};
use crate::support::buses;

type Scenario = (&'static str, Upgrade, fn(&Flux<'_>));

pub fn tests() -> Vec<Test> {
    let scenarios: [Scenario; 8] = [
        ("the_templates_of_a_release_are_held_both_ways", Upgrade::FieldMoves, |flux| release(flux, "templates")),
        ("the_crds_folder_of_a_release_is_held_both_ways", Upgrade::FieldMoves, |flux| release(flux, "crds")),
        ("kustomizations_sync_in_the_order_of_their_dependencies", Upgrade::FieldMoves, kustomizations),
        ("a_release_that_someone_has_suspended_stays_so", Upgrade::FieldLeaves, suspended),
        ("an_owner_that_cannot_be_paused_or_found_stops_the_run", Upgrade::FieldLeaves, refusals),
        ("a_root_that_holds_everything_changes_no_crd_that_the_plan_lacks", Upgrade::FieldMoves, one_kustomization),
        ("the_crds_folder_is_taken_over_as_fix_advises", Upgrade::FieldLeaves, taken_over),
        ("a_failed_release_of_another_cluster_is_finished_unrendered", Upgrade::FieldMoves, merged_first),
    ];
    let test = |(index, (name, upgrade, scenario)): (usize, Scenario)| {
        Test::shared(format!("flux::{name}"), move |plane| {
            let repository = Repository::new(plane, &format!("flux-run-{index}"), upgrade);
            StandIn::during(&repository, || scenario(&Flux { repository: &repository }));
        })
        .needing(|| Helm::Three.program().and(flux_program()).map(drop))
    };
    scenarios.into_iter().enumerate().map(test).collect()
}

/// A root Kustomization of the folder `cluster`, which holds itself.
struct Flux<'a> {
    repository: &'a Repository<'a>,
}

impl<'a> std::ops::Deref for Flux<'a> {
    type Target = Repository<'a>;

    fn deref(&self) -> &Self::Target {
        self.repository
    }
}

impl Flux<'_> {
    fn path(&self, kind: &str, name: &str) -> String {
        path_of(&object(kind, self.name(), name, json!({})))
    }

    fn get(&self, kind: &str, name: &str) -> Value {
        self.plane.get(&self.path(kind, name)).body
    }

    fn kustomization(&self, name: &str, dependencies: &[&str]) -> Value {
        let depends_on: Vec<_> = dependencies.iter().map(|name| json!({"name": name})).collect();
        let spec = json!({"path": name, "prune": true, "dependsOn": depends_on, "sourceRef": {"kind": "GitRepository", "name": "git"}});
        object("Kustomization", self.name(), name, spec)
    }

    fn write_helm_release(&self, release: u32, more: Value) {
        let source = json!({"kind": "HelmRepository", "name": "charts"});
        let mut helm_release = object("HelmRelease", self.name(), "operator", more);
        helm_release["spec"]["chart"] =
            json!({"spec": {"chart": "operator", "version": format!("{release}.0.0"), "sourceRef": source}});
        self.write("cluster/operator.yaml", &[helm_release]);
    }

    /// Returns the commit of the old release.
    fn bootstrap(&self) -> String {
        // Flux's CRD takes no address of a file. Nothing serves this one, so each commit is read from the checkout.
        let url = format!("{}/fleet", self.charts.url());
        self.git(&format!("remote set-url origin {url}"));
        self.git(&format!("config url.{}.pushInsteadOf {url}", self.origin()));
        let own = [
            object("GitRepository", self.name(), "git", json!({"url": url, "ref": {"branch": "main"}})),
            object("HelmRepository", self.name(), "charts", json!({"url": self.charts.url()})),
            self.kustomization("cluster", &[]),
        ];
        self.write("cluster/flux.yaml", &own);
        self.merge();
        for object in &own {
            self.plane.post(path_of(object).rsplit_once('/').unwrap().0, object).ok();
        }
        let operator = format!("/api/v1/namespaces/{}/configmaps/operator", self.name());
        wait_for("the operator", || self.plane.get(&operator).is_ok());
        self.create_bus_by_hand();
        self.write_bus();
        self.write("cluster/buses.yaml", &[self.kustomization("buses", &[])]);
        self.merge_and_fetch();
        wait_for("the bus in Git", || self.get("Kustomization", "buses")["status"]["inventory"].is_object());
        self.git("rev-parse HEAD")
    }

    fn merge_and_fetch(&self) {
        self.merge();
        let commit = self.git("rev-parse HEAD");
        let request = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": commit}}});
        self.plane.patch(&self.path("GitRepository", "git"), &request).ok();
        let applied = || self.get("Kustomization", "cluster")["status"]["lastAppliedRevision"].to_string();
        wait_for("the root to sync", || applied().contains(&commit));
    }

    fn names(&self, owners: &[(&str, &str)]) -> Value {
        owners.iter().map(|(kind, name)| format!("{kind} {}/{name}", self.name())).collect()
    }

    /// Nothing of the run is left on Flux's objects or on the CRD.
    #[track_caller]
    fn assert_has_ended_at(&self, release: u32) {
        assert_eq!(self.paused(), json!([]));
        self.assert_is_at(release);
        let lists = ["Kustomization", "HelmRelease"].map(|kind| self.get(kind, "")["items"].take());
        for object in lists.iter().flat_map(|list| list.as_array().unwrap()).chain([&self.live_crd()]) {
            let annotations = object["metadata"]["annotations"].to_string();
            assert!(!annotations.contains("paused-by") && !annotations.contains("/reconcile\""), "{annotations}");
            assert!(
                object["spec"]["suspend"].is_null() && !object["spec"].to_string().contains("crdplan holds"),
                "{object}"
            );
            assert!(!buses::managers(object).contains(&"crdplan".into()), "{}", object["metadata"]);
        }
    }

    #[track_caller]
    fn run_undisturbed(&self, arguments: &str) {
        let log = self.run(arguments).exits(0).err;
        assert!(!log.contains("overwritten"), "{log}");
    }
}

fn release(flux: &Flux<'_>, crd_folder: &str) {
    let own_settings = json!({"upgrade": {"crds": "CreateReplace", "remediation": {"retries": 3}}});
    flux.publish_charts(crd_folder);
    flux.write_helm_release(1, own_settings.clone());
    let start = flux.bootstrap();
    let uid = flux.live_crd()["metadata"]["uid"].take();
    flux.write_helm_release(2, own_settings.clone());
    flux.plan("cluster");
    flux.fix();
    flux.run(APPLY).exits(4).says("at 1.0.0");
    assert_eq!(flux.paused(), flux.names(&[("HelmRelease", "operator"), ("Kustomization", "buses")]));
    // The old operator drops the field that it does not know, while no run watches.
    let by_hand = buses::path(&flux.crd(1), "v1beta1", "by-hand");
    flux.plane.patch(&by_hand, &json!({"spec": {"places": null}})).ok();
    flux.run_undisturbed(&format!("{APPLY} {MERGE}"));
    flux.assert_has_ended_at(2);
    assert_eq!(flux.get("HelmRelease", "operator")["spec"]["upgrade"], own_settings["upgrade"]);
    let manifest = flux.output("helm", &format!("get manifest operator -n {}", flux.name()));
    assert_eq!(manifest.contains(crd::name(&flux.crd(2))), crd_folder == "templates");

    flux.revert_to(&start);
    flux.run_undisturbed(&format!("{ROLLBACK} {MERGE}"));
    flux.assert_has_ended_at(1);
    assert_eq!(flux.live_crd()["metadata"]["uid"], uid);
}

fn kustomizations(flux: &Flux<'_>) {
    let write = |release| {
        let rule =
            json!({"apiGroups": [flux.crd(1)["spec"]["group"]], "resources": ["buses/status"], "verbs": ["update"]});
        let metadata = json!({"name": "operator", "namespace": flux.name()});
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata, "rules": [rule]});
        let labels = json!({"app": "operator"});
        let containers = json!([{"name": "manager", "image": format!("operator:{release}")}]);
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
        flux.write("crds/crd.yaml", &[flux.crd(release)]);
        flux.write("operator/operator.yaml", &[role, deployment.clone(), flux.operator(release)]);
        path_of(&deployment)
    };
    write(1);
    flux.write("cluster/operator.yaml", &[flux.kustomization("crds", &[]), flux.kustomization("operator", &["crds"])]);
    flux.bootstrap();
    let deployment = write(2);
    let id = flux.plan("cluster");
    flux.fix();
    flux.run(APPLY).exits(4);
    assert_eq!(flux.paused(), flux.names(&["crds", "buses", "operator"].map(|name| ("Kustomization", name))));

    // Killed while the operator's Kustomization runs, and the CRD is held.
    let mut killed = flux.crdplan(&format!("{APPLY} {MERGE}")).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_for("the new operator", || flux.running_release() == 2);
    killed.kill().unwrap();
    killed.wait().unwrap();
    flux.plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/crdplan", flux.name())).ok();

    flux.run(&format!("{APPLY} --request-timeout 1s")).exits(1).says("the rollout of the Deployment");
    assert_eq!(flux.plane.stored(&flux.live_crd())[0]["spec"]["seats"], 50, "the old operator may still run");
    let status = json!({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    flux.plane.patch(&format!("{deployment}/status"), &json!({"status": status})).ok();
    flux.run_undisturbed(&format!("apply {id} --yes --settle 300ms --backup-dir ../backup"));
    flux.assert_has_ended_at(2);
}

fn suspended(flux: &Flux<'_>) {
    flux.publish_charts("templates");
    flux.write_helm_release(1, json!({}));
    flux.bootstrap();
    flux.plane.patch(&flux.path("HelmRelease", "operator"), &json!({"spec": {"suspend": true}})).ok();

    flux.write_helm_release(2, json!({"releaseName": "renamed"}));
    flux.plan("cluster");
    flux.fix();
    flux.run(&format!("{APPLY} {MERGE}")).exits(1).says("Flux would uninstall the release");
    assert_eq!((flux.paused(), flux.running_release()), (json!([]), 1));

    flux.write_helm_release(2, json!({}));
    flux.fix();
    flux.merge();
    flux.run_undisturbed(APPLY);
    flux.assert_is_at(2);
    assert_eq!(flux.get("HelmRelease", "operator")["spec"]["suspend"], true);
}

fn refusals(flux: &Flux<'_>) {
    flux.write_release("operator", 1);
    let mut owner = flux.kustomization("operator", &[]);
    owner["spec"]["suspend"] = false.into();
    flux.write("cluster/operator.yaml", &[owner]);
    flux.bootstrap();
    flux.write_release("operator", 2);
    flux.plan("operator/crd.yaml");
    let generation = flux.live_crd()["metadata"]["generation"].take();
    flux.run(APPLY).exits(1).says("says suspend: false");

    flux.write_release("operator", 1);
    flux.git("rm -q cluster/operator.yaml");
    flux.merge_and_fetch();
    flux.run(APPLY).exits(1).says("name the Kustomization flux-run-4/operator, which was not found");
    assert_eq!(flux.live_crd()["metadata"]["generation"], generation);
    let stopped = flux.run(&format!("{APPLY} --installer-paused --step")).exits(0);
    flux.go_on(&stopped).exits(0).says("Upgrade the operator").says("crdplan fix . --plan ../plan.yaml");
    flux.write_release("operator", 2);
    flux.fix();
    assert!(flux.git("show HEAD:operator/crd.yaml").contains("x-kubernetes-preserve-unknown-fields"));
}

fn one_kustomization(flux: &Flux<'_>) {
    let other = |group: &str, names: &[&str]| {
        buses::crd(&format!("{group}.{}.gitops.test", flux.name()), &[("v1*", &buses::fields(names))])
    };
    flux.write_release("cluster", 1);
    flux.write("cluster/stays.yaml", &[other("flux-stays", &["seats"])]);
    flux.write("cluster/leaves.yaml", &[other("flux-leaves", &["seats"])]);
    flux.bootstrap();
    flux.git("rm -q cluster/buses.yaml");
    flux.merge_and_fetch();
    flux.git("mv buses/in-git.yaml cluster/");
    flux.merge_and_fetch();

    // A plan from a file, which knows nothing of Git.
    flux.write_release("cluster", 2);
    flux.plan("cluster/crd.yaml");
    flux.fix();
    flux.write("cluster/stays.yaml", &[other("flux-stays", &["doors"])]);
    flux.git("rm -q cluster/leaves.yaml");
    flux.commit();
    flux.run(&format!("{APPLY} {MERGE}")).exits(1).says("a change of buses.flux-stays").says(PAUSED);
    assert_eq!((flux.paused(), flux.running_release()), (flux.names(&[("Kustomization", "cluster")]), 1));

    flux.write("cluster/stays.yaml", &[other("flux-stays", &["seats"])]);
    flux.merge();
    flux.run(&format!("{APPLY} --until upgrade-operator")).exits(0).says("has left its owner's source");
    assert_eq!(flux.running_release(), 2);
    assert_eq!(flux.plane.stored(&flux.live_crd())[1]["spec"]["seats"], 40, "the objects are held with their CRD");
    flux.run_undisturbed(APPLY);
    flux.assert_has_ended_at(2);
    assert!(flux.plane.crd(crd::name(&other("flux-leaves", &[])))["metadata"]["deletionTimestamp"].is_null());
}

fn taken_over(flux: &Flux<'_>) {
    flux.publish_charts("crds");
    flux.write_helm_release(1, json!({}));
    flux.bootstrap();
    flux.write_helm_release(2, json!({}));
    flux.plan("cluster");
    let advice = flux.run("fix . --plan ../plan.yaml").exits(3);
    assert!(format!("{}{}", advice.out, advice.err).contains("Take the CRDs over"));

    let mut crd: Value = serde_yaml::from_str(&flux.output("helm", "show crds ../charts/2.0.0")).unwrap();
    crd["metadata"]["annotations"] = json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"});
    flux.write("cluster/crd.yaml", &[crd]);
    flux.write_helm_release(2, json!({"install": {"crds": "Skip"}, "upgrade": {"crds": "Skip"}}));
    flux.plan("cluster");
    flux.fix();
    let stopped = flux.run(APPLY).exits(4);
    // The root has never written the CRD, and would with the merge.
    assert_eq!(flux.paused(), flux.names(&[("Kustomization", "cluster"), ("HelmRelease", "operator")]));
    flux.merge();
    flux.go_on(&stopped).exits(0);
    flux.assert_has_ended_at(2);
}

/// One control plane has to be both clusters.
fn merged_first(flux: &Flux<'_>) {
    let remote = json!({"kubeConfig": {"secretRef": {"name": "depot"}}});
    flux.publish_charts("templates");
    flux.write_helm_release(1, remote.clone());
    flux.bootstrap();
    flux.write_helm_release(2, remote);
    flux.merge_and_fetch();
    wait_for("the failure", || flux.get("HelmRelease", "operator")["status"]["conditions"][0]["status"] == "False");
    flux.plan("cluster");
    flux.fix();
    flux.run(APPLY).exits(1).says("name the HelmRelease flux-run-7/operator").says("--installer-context");

    for charts in ["published", "home"] {
        std::fs::remove_dir_all(flux.desk.path(charts)).unwrap();
    }
    let apply = format!("{APPLY} --installer-context local");
    flux.run(&apply).exits(1).says("cannot see what the HelmRelease").says("--allow-unrendered");
    assert_eq!(flux.paused(), json!([]));
    flux.run(&format!("{apply} --allow-unrendered")).exits(1).says("add --operator-upgraded").says(PAUSED);
    flux.merge_and_fetch();
    flux.run_undisturbed(&format!("{apply} --operator-upgraded"));
    flux.assert_has_ended_at(2);
}
