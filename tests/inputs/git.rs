//! `diff --base` reads the old commit as it reads the working tree.
#![cfg(unix)]

use std::os::unix::fs::symlink;

use super::*;

impl Workspace {
    fn git(&self, folder: &str, arguments: &str) {
        let mut git = Command::new("git");
        git.current_dir(self.0.path().join(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]);
        let output = git.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn commit(&self, folder: &str) {
        for step in ["init -q", "add .", "commit -q -m change"] {
            self.git(folder, step);
        }
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::remove_file(&path).ok();
        symlink(target, path).unwrap();
    }

    fn diff_with_head(&self, path: &str) -> Output {
        self.run(&["diff", "--base", "HEAD", "--to", path])
    }
}

#[test]
fn links_lead_where_they_led_at_that_commit() {
    let workspace = Workspace::new();
    workspace.write("bases/bus.yaml", OLD);
    workspace.write("next/bus.yaml", new_crd());
    workspace.link("chart/crds", "../bases");
    workspace.link("current", "bases");
    workspace.commit(".");
    let codes = || ["chart", "current", "current/"].map(|path| workspace.diff_with_head(path).status.code().unwrap());
    assert_eq!(codes(), [0, 0, 0]);
    workspace.link("current", "next");
    assert_eq!(codes(), [0, 3, 3]);
    workspace.write("bases/bus.yaml", new_crd());
    assert_eq!(codes(), [3, 3, 3]);
}

#[test]
fn a_link_to_the_working_tree_is_not_taken_for_the_past() {
    let workspace = Workspace::new();
    workspace.link("crds/bus.yaml", workspace.0.path().join("new.yaml"));
    workspace.commit(".");
    assert_refusal(&workspace.diff_with_head("crds"), "crds/bus.yaml", "outside the repository");
}

#[test]
fn a_submodule_is_read_at_the_commit_that_was_recorded() {
    let workspace = Workspace::new();
    workspace.write("upstream/bus.yaml", OLD);
    workspace.commit("upstream");
    workspace.write("fleet/README.md", "");
    workspace.commit("fleet");
    workspace.git("fleet", "submodule add -q ../upstream crds/operator");
    workspace.commit("fleet");
    assert_eq!(workspace.report(&["diff", "--base", "HEAD", "--to", "fleet/crds"]).1["verdict"], "safe-as-is");
    workspace.write("fleet/crds/operator/bus.yaml", new_crd());
    workspace.commit("fleet/crds/operator");
    assert_eq!(workspace.diff_with_head("fleet/crds").status.code(), Some(3));
}
