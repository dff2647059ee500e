//! A Git repository with a checkout, a chart repository, and two releases of an operator to put in them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Helm, crd};
use crate::support::buses::{self, fields};
use crate::support::http::{Reply, Server};
use crate::support::{Desk, Ran};

pub const MERGE: &str = "--operator-command 'git push -q origin HEAD:main'";
pub const PAUSED: &str = "Paused until this run is finished or rolled back";
pub const APPLY: &str = "apply ../plan.yaml --yes --settle 300ms";
pub const ROLLBACK: &str = "rollback ../plan.yaml --yes --settle 300ms";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upgrade {
    /// `v1beta1` with `seats` becomes `v1` with `places` and `decks`, so the plan has a gate in its middle.
    FieldMoves,
    /// `seats` leaves the schema, and an addition keeps it.
    FieldLeaves,
}

pub struct Repository<'a> {
    pub plane: &'a ControlPlane,
    pub desk: Desk,
    pub upgrade: Upgrade,
    pub charts: Server,
}

impl<'a> Repository<'a> {
    pub fn new(plane: &'a ControlPlane, name: &str, upgrade: Upgrade) -> Self {
        let desk = Desk::new(plane, name);
        let published = desk.path("published");
        let charts = Server::replying(move |request| {
            let file = fs::File::open(published.join(request.path.trim_start_matches('/')));
            file.map_or(Reply::Json(404, Value::Null), |file| Reply::Stream(Box::new(file)))
        });
        fs::create_dir(desk.path("checkout")).unwrap();
        let repository = Self { plane, desk, upgrade, charts };
        repository.git("init -q --bare -b main ../origin.git");
        repository.git("init -q -b main");
        repository.git(&format!("remote add origin {}", repository.origin()));
        repository
    }

    pub fn name(&self) -> &str {
        &self.desk.namespace
    }

    pub fn origin(&self) -> String {
        format!("file://{}", self.desk.path("origin.git").display())
    }

    /// In the checkout, with homes of its own, and with the harness's Helm and kubectl.
    pub fn program(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = self.desk.program(program.as_ref().to_str().unwrap());
        let own = [Helm::Three.program().unwrap(), self.plane.kubectl().get_program().into()];
        let system = std::env::var_os("PATH").unwrap();
        let path = own.iter().map(|program| program.with_file_name("")).chain(std::env::split_paths(&system));
        command.env("PATH", std::env::join_paths(path).unwrap()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for home in ["XDG_CACHE_HOME", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(home, self.desk.path("home"));
        }
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        command.current_dir(self.desk.path("checkout")).args(shlex::split(arguments).unwrap());
        command
    }

    #[track_caller]
    pub fn output(&self, program: impl AsRef<Path>, arguments: &str) -> String {
        Ran::of(&mut self.program(program, arguments)).exits(0).out.trim().to_owned()
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        self.output("git", arguments)
    }

    pub fn commit(&self) {
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
    }

    pub fn merge(&self) {
        self.commit();
        self.git("push -q origin HEAD:main");
    }

    /// Commits the files as an earlier commit had them.
    pub fn revert_to(&self, commit: &str) {
        self.git(&format!("read-tree -u --reset {commit}"));
        self.commit();
    }

    pub fn crdplan(&self, arguments: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_crdplan"), arguments)
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.crdplan(arguments))
    }

    /// As a colleague would, in a folder that has no file.
    pub fn run_elsewhere(&self, arguments: &str) -> Ran {
        let folder = tempfile::tempdir().unwrap();
        Ran::of(self.crdplan(arguments).current_dir(folder.path()))
    }

    pub fn write(&self, name: &str, documents: &[Value]) {
        let path = self.desk.path("checkout").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let texts: Vec<_> = documents.iter().map(|document| serde_yaml::to_string(document).unwrap()).collect();
        fs::write(path, texts.join("---\n")).unwrap();
    }

    pub fn crd(&self, release: u32) -> Value {
        let (version, names): (_, &[_]) = match (self.upgrade, release) {
            (Upgrade::FieldMoves, 1) => ("v1beta1*", &["doors", "seats"]),
            (Upgrade::FieldMoves, _) => ("v1*", &["doors", "places", "decks"]),
            (Upgrade::FieldLeaves, 1) => ("v1*", &["doors", "seats"]),
            (Upgrade::FieldLeaves, _) => ("v1*", &["doors"]),
        };
        buses::crd(&format!("{}.gitops.test", self.name()), &[(version, &fields(names))])
    }

    pub fn live_crd(&self) -> Value {
        self.plane.crd(crd::name(&self.crd(1)))
    }

    /// No pod runs, so a ConfigMap stands for the operator.
    pub fn operator(&self, release: u32) -> Value {
        let metadata = json!({"name": "operator", "namespace": self.name()});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"release": release.to_string()}})
    }

    pub fn running_release(&self) -> u32 {
        let operator = self.plane.get(&format!("/api/v1/namespaces/{}/configmaps/operator", self.name())).ok();
        operator["data"]["release"].as_str().unwrap().parse().unwrap()
    }

    pub fn write_release(&self, folder: &str, release: u32) {
        self.write(&format!("{folder}/crd.yaml"), &[self.crd(release)]);
        self.write(&format!("{folder}/operator.yaml"), &[self.operator(release)]);
    }

    /// Publishes both releases as the chart `operator`, with the CRD in `templates` or in `crds`.
    pub fn publish_charts(&self, crd_folder: &str) {
        for release in [1, 2] {
            let (folder, version) = (format!("../charts/{release}.0.0"), format!("{release}.0.0"));
            let chart = json!({"apiVersion": "v2", "name": "operator", "version": version});
            self.write(&format!("{folder}/Chart.yaml"), &[chart]);
            self.write(&format!("{folder}/{crd_folder}/crd.yaml"), &[self.crd(release)]);
            self.write(&format!("{folder}/templates/operator.yaml"), &[self.operator(release)]);
        }
        self.output("helm", "package ../charts/1.0.0 ../charts/2.0.0 -d ../published");
        self.output("helm", &format!("repo index ../published --url {}", self.charts.url()));
    }

    pub fn write_bus(&self) {
        self.write("buses/in-git.yaml", &[buses::bus(&self.crd(1), "in-git", json!({"doors": 2, "seats": 40}))]);
    }

    pub fn create_bus_by_hand(&self) {
        let crd = self.plane.install(&self.live_crd());
        self.plane.create(&crd, &buses::bus(&crd, "by-hand", json!({"doors": 3, "seats": 50})));
    }

    /// Returns the run's id.
    #[track_caller]
    pub fn plan(&self, to: &str) -> String {
        let moved = json!({"crd": crd::name(&self.crd(1)), "move": {"from": "spec.seats", "to": "spec.places"}});
        let rules = Value::from_iter((self.upgrade == Upgrade::FieldMoves).then_some(moved));
        self.write("../rules.yaml", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);
        let plan =
            self.run(&format!("plan --to {to} --rules ../rules.yaml --out ../plan.yaml -o json")).exits(0).json();
        let status = self.run("status ../plan.yaml -o json").exits(0).json();
        status["plan"].as_str().unwrap_or_else(|| panic!("{plan}")).to_owned()
    }

    #[track_caller]
    pub fn fix(&self) {
        self.run("fix . --plan ../plan.yaml").exits(0);
        self.commit();
    }

    /// Runs the command with which a run has said to go on.
    #[track_caller]
    pub fn go_on(&self, stopped: &Ran) -> Ran {
        let (_, arguments) = stopped.err.trim_end().rsplit_once("go on: crdplan ").expect(&stopped.err);
        self.run(&format!("{arguments} --yes --settle 300ms"))
    }

    /// What `status` shows as paused.
    pub fn paused(&self) -> Value {
        self.run("status ../plan.yaml -o json").exits(0).json()["paused"].take()
    }

    /// The operator, and what etcd holds after one more write, which would erase a hidden value.
    #[track_caller]
    pub fn assert_is_at(&self, release: u32) {
        assert_eq!(self.running_release(), release);
        let crd = self.live_crd();
        assert_eq!(crd::storage_version(&crd), crd::storage_version(&self.crd(release)));
        for bus in self.plane.objects(&crd) {
            let label = json!({"metadata": {"labels": {"written": fastrand::u32(..).to_string()}}});
            self.plane.patch(&crd::object_path(&crd, &bus), &label).ok();
        }
        let field = if (self.upgrade, release) == (Upgrade::FieldMoves, 2) { "places" } else { "seats" };
        let specs: Vec<_> = self.plane.stored(&crd).iter().map(|bus| bus["spec"].clone()).collect();
        assert_eq!(specs, [json!({"doors": 3, field: 50}), json!({"doors": 2, field: 40})]);
    }
}
