//! Objects of Flux and Argo CD in `--to`, with real Helm, Kustomize, Git and the `flux` command.

mod action;
mod additions;
mod argocd;
mod flux;
mod reach;
mod registry;
mod untrusted;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Helm, Test, flux_program};
use crate::support::buses::{self, fields};
use crate::support::http::{Reply, Server};
use crate::support::{Desk, Ran};

const ORIGIN: &str = "https://git.test/org/fleet.git";

type Scenario = (&'static str, Helm, fn(&Repository<'_>));

pub fn tests() -> Vec<Test> {
    let scenarios: [Scenario; _] = [
        ("a_kustomization_is_what_flux_builds", Helm::Three, flux::kustomization),
        ("a_release_has_the_values_that_flux_merges", Helm::Three, flux::values),
        ("helm3::a_bump_under_flux_is_checked", Helm::Three, flux::pull_request),
        ("helm4::a_bump_under_flux_is_checked", Helm::Four, flux::pull_request),
        ("applications_stand_for_their_sources", Helm::Four, argocd::sources),
        ("helm_charts_are_what_kustomize_builds", Helm::Three, argocd::helm_charts),
        ("a_changed_folder_that_cannot_be_built_is_a_decision", Helm::Three, argocd::unbuildable),
        ("a_pinned_or_foreign_repository_is_fetched", Helm::Three, argocd::revisions),
        ("a_pull_request_stays_inside_its_checkout", Helm::Three, untrusted::stays_inside),
        ("helm3::no_schema_of_a_chart_is_followed", Helm::Three, untrusted::values_schema),
        ("helm4::no_schema_of_a_chart_is_followed", Helm::Four, untrusted::values_schema),
        ("a_secret_of_the_cluster_switches_crds_and_goes_nowhere", Helm::Three, untrusted::secrets),
        ("helm3::oci_sources_are_pulled", Helm::Three, registry::sources),
        ("helm4::oci_sources_are_pulled", Helm::Four, registry::sources),
        ("an_unchanged_folder_is_built_only_if_it_is_reached", Helm::Three, reach::unchanged_folders),
        ("charts_come_from_git_and_from_generated_artifacts", Helm::Three, reach::charts_in_git),
        ("an_application_set_stands_for_the_clusters_applications", Helm::Three, argocd::application_set),
        ("fix_puts_additions_where_the_installer_finds_them", Helm::Three, additions::reach_the_installer),
        ("the_check_keeps_one_comment_up_to_date", Helm::Three, action::check),
        ("the_action_installs_only_a_release_with_its_checksum", Helm::Three, action::install),
    ];
    let test = |(index, (name, helm, scenario)): (usize, Scenario)| {
        Test::shared(name, move |plane| scenario(&Repository::new(plane, helm, &format!("gitops-{index}"))))
            .needing(move || helm.program().and(flux_program()).map(drop))
    };
    scenarios.into_iter().enumerate().map(test).collect()
}

/// A checkout in the folder `repo`, and a chart repository.
struct Repository<'a> {
    plane: &'a ControlPlane,
    desk: Desk,
    helm: PathBuf,
    charts: Server,
    downloads: Arc<AtomicUsize>,
}

impl<'a> Repository<'a> {
    fn new(plane: &'a ControlPlane, helm: Helm, name: &str) -> Self {
        let (desk, downloads) = (Desk::new(plane, name), Arc::new(AtomicUsize::new(0)));
        let (folder, count) = (desk.path("published"), downloads.clone());
        let charts = Server::replying(move |request| {
            count.fetch_add(usize::from(request.path.ends_with(".tgz")), Ordering::SeqCst);
            let file = fs::File::open(folder.join(request.path.trim_start_matches('/')));
            file.map_or(Reply::Json(404, Value::Null), |file| Reply::Stream(Box::new(file)))
        });
        fs::create_dir(desk.path("repo")).unwrap();
        let repository = Self { plane, desk, helm: helm.program().unwrap(), charts, downloads };
        repository.git("init -q -b main");
        repository.git(&format!("remote add origin {ORIGIN}"));
        repository
    }

    fn group(&self) -> String {
        format!("{}.test", self.desk.namespace)
    }

    /// A CRD in a group of its own.
    fn crd(&self, subgroup: &str, names: &[&str]) -> Value {
        buses::crd(&format!("{subgroup}.{}", self.group()), &[("v1*", &fields(names))])
    }

    fn write(&self, name: &str, documents: &[Value]) {
        let texts: Vec<_> = documents.iter().map(|document| serde_yaml::to_string(document).unwrap()).collect();
        self.write_text(name, &texts.join("---\n"));
    }

    fn write_text(&self, name: &str, text: &str) {
        let path = self.desk.path("repo").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// With homes of its own, and with the harness's `flux`, and its kubectl for Kustomize.
    fn program(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = self.desk.program(program.as_ref().to_str().unwrap());
        let programs = [self.plane.kubectl().get_program().into(), flux_program().unwrap()];
        let folders = programs.map(|program: PathBuf| program.parent().unwrap().to_owned());
        let system = std::env::var_os("PATH").unwrap();
        command.env("PATH", std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&system))).unwrap());
        for home in ["XDG_CACHE_HOME", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(home, self.desk.path("home"));
        }
        command.env("HELM_BIN", &self.helm).env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.current_dir(self.desk.path("repo")).args(shlex::split(arguments).unwrap());
        command
    }

    #[track_caller]
    fn output(&self, program: impl AsRef<Path>, arguments: &str) -> String {
        Ran::of(&mut self.program(program, arguments)).exits(0).out
    }

    #[track_caller]
    fn git(&self, arguments: &str) {
        self.output("git", &format!("-c user.name=test -c user.email=test@example.com {arguments}"));
    }

    fn commit(&self) {
        self.git("add -A");
        self.git("commit -q -m change");
    }

    fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.program(env!("CARGO_BIN_EXE_crdplan"), &format!("{arguments} --format json")))
    }

    /// `folder` is relative to the checkout. The chart has the name of its last part.
    fn write_chart(&self, folder: &str, version: &str, files: &[(&str, &str)]) {
        let name = folder.rsplit('/').next().unwrap();
        self.write(&format!("{folder}/Chart.yaml"), &[json!({"apiVersion": "v2", "name": name, "version": version})]);
        let config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: operator}\n";
        for (file, text) in [("templates/operator.yaml", config_map)].iter().chain(files) {
            self.write_text(&format!("{folder}/{file}"), text);
        }
    }

    fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) {
        let folder = format!("../charts/{version}/{name}");
        self.write_chart(&folder, version, files);
        self.output(&self.helm, &format!("package {folder} -d ../published"));
        self.output(&self.helm, &format!("repo index ../published --url {}", self.charts.url()));
    }

    /// A CRD whose one default is this text.
    fn crd_showing(&self, subgroup: &str, text: &str) -> Value {
        let shown = json!({"shown": {"type": "string", "default": text}});
        buses::crd(&format!("{subgroup}.{}", self.group()), &[("v1*", &shown)])
    }

    /// A template of that CRD, with the release's name, namespace and values as the text.
    fn template_showing_values(&self, subgroup: &str) -> String {
        let action = "{{ list .Release.Name .Release.Namespace .Values | toJson | quote }}";
        serde_yaml::to_string(&self.crd_showing(subgroup, "SHOWN")).unwrap().replace("SHOWN", action)
    }

    /// Asserts that `to` stands for exactly the CRDs in `expected`, a file beside the checkout.
    #[track_caller]
    fn assert_renders(&self, to: &str, expected: &str) {
        self.write_text("../expected.yaml", expected);
        let compared = self.run(&format!("diff --from ../expected.yaml --to {to}"));
        let report = compared.json();
        let changes: Vec<_> = report["crds"].as_array().unwrap().iter().map(|crd| &crd["change"]).collect();
        let count = expected.matches("CustomResourceDefinition").count();
        assert_eq!(changes, vec!["unchanged"; count], "{}\n{report:#}", compared.err);
        assert_eq!(report["findings"], json!([]), "{}", compared.err);
    }
}

/// The evidence of each finding about what was not rendered, and whether it is a decision.
fn not_rendered(ran: &Ran) -> Vec<(String, bool)> {
    let describe = |it: &Value| (format!("{} {}", it["consequence"], it["evidence"]), it["decision"] == true);
    ran.findings("source-not-rendered").iter().map(describe).collect()
}

fn yaml(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{}", serde_yaml::to_string(document).unwrap())).collect()
}
