//! Runs the commands of the manual's walks, as they stand on its pages, in a copy of `examples/couriers`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Helm, Test};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("with_manifests", with_manifests),
        Test::shared("with_helm", with_helm).needing(|| Helm::Four.program().map(drop)),
    ]
}

fn with_manifests(plane: &ControlPlane) {
    let walk = Walk::new(plane, "upgrade-with-manifests");
    walk.run(&walk.upgrade);
    walk.assert_is_at(2);
    walk.run(&walk.undo);
    walk.assert_is_at(1);
}

fn with_helm(plane: &ControlPlane) {
    let walk = Walk::new(plane, "upgrade-with-helm");
    walk.provide("helm", &Helm::Four.program().unwrap());
    walk.run(&walk.upgrade);
    walk.assert_is_at(2);
    walk.run(&walk.undo);
    walk.assert_is_at(1);
}

/// A line of a page's `sh` block. It ends in `# exits with N` unless it succeeds.
pub struct Line {
    command: String,
    exit_code: i32,
}

fn commands(text: &str) -> Vec<Line> {
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let line = |command: &str| Line {
        command: command.to_owned(),
        exit_code: command.split_once("# exits with ").map_or(0, |(_, code)| code.parse().unwrap()),
    };
    blocks.flat_map(str::lines).map(line).collect()
}

/// The walks share a control plane, so each has the page's name in place of `couriers`, in its commands and its files.
pub struct Walk<'a> {
    plane: &'a ControlPlane,
    desk: Desk,
    name: &'static str,
    pub upgrade: Vec<Line>,
    pub undo: Vec<Line>,
}

impl<'a> Walk<'a> {
    pub fn new(plane: &'a ControlPlane, name: &'static str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let page = fs::read_to_string(root.join(format!("docs/{name}.md"))).unwrap().replace("couriers", name);
        let (upgrade, undo) = page.split_once("## To undo it").unwrap();
        let walk = Self { plane, desk: Desk::new(plane, name), name, upgrade: commands(upgrade), undo: commands(undo) };
        walk.copy(&root.join("examples/couriers"), &walk.folder());
        fs::create_dir(walk.desk.path("bin")).unwrap();
        walk.provide("crdplan", Path::new(env!("CARGO_BIN_EXE_crdplan")));
        walk.provide("kubectl", Path::new(plane.kubectl().get_program()));
        walk
    }

    pub fn folder(&self) -> PathBuf {
        self.desk.path("example")
    }

    fn copy(&self, from: &Path, to: &Path) {
        if from.is_file() {
            return fs::write(to, fs::read_to_string(from).unwrap().replace("couriers", self.name)).unwrap();
        }
        fs::create_dir(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), &to.join(entry.file_name()));
        }
    }

    pub fn provide(&self, name: &str, program: &Path) {
        symlink(program, self.desk.path("bin").join(name)).unwrap();
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut shell = self.desk.program("/bin/sh");
        // The caches of kubectl and Helm lie below the home folder.
        shell.env("HOME", self.desk.path("")).env("PATH", format!("{}:/usr/bin:/bin", self.desk.path("bin").display()));
        shell.current_dir(self.folder()).args(["-c", script]);
        shell
    }

    pub fn run(&self, lines: &[Line]) {
        for Line { command, exit_code } in lines {
            let ran = Ran::of(&mut self.shell(command));
            assert_eq!(ran.code, Some(*exit_code), "{command}\n{}\n{}", ran.err, ran.out);
        }
    }

    /// The operator, the CRD and what etcd holds are all those of this release of the example.
    #[track_caller]
    pub fn assert_is_at(&self, release: u32) {
        let (version, field) = if release == 1 { ("v1alpha1", "reDelivery") } else { ("v1", "redelivery") };
        let operator = self.plane.get(&format!("/api/v1/namespaces/default/configmaps/{}-operator", self.name)).ok();
        assert_eq!(operator["data"]["version"], format!("{release}.0.0"));

        let crd = self.plane.crd(&format!("parcels.{}.example.com", self.name));
        assert_eq!(crd["status"]["storedVersions"], json!([version]));
        assert_eq!(crd["spec"]["versions"].as_array().unwrap().len(), 1);
        let specs: Value = self.plane.stored(&crd).into_iter().map(|mut parcel| parcel["spec"].take()).collect();
        assert_eq!(specs, json!([{"grams": 250, field: {"depot": "east", "attempts": 3}}, {"grams": 900}]));
    }
}
