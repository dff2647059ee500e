//! After `fix --plan`, what the installer renders has the plan's additions.

use super::argocd::application;
use super::flux::{flux_kustomization, helm_release, source};
use super::*;

impl Repository<'_> {
    /// Plans an upgrade that would prune a value in use, and so has a marker.
    fn plan_and_fix(&self, to: &str) -> Ran {
        let planned = self.run(&format!("plan --to {to} --out ../plan.yaml")).exits(0);
        assert_eq!(planned.findings("field-pruned").len(), 1, "{}{}", planned.err, planned.out);
        self.fix()
    }

    fn fix(&self) -> Ran {
        Ran::of(&mut self.program(env!("CARGO_BIN_EXE_crdplan"), "fix . --plan ../plan.yaml"))
    }

    #[track_caller]
    fn assert_keeps_the_value(&self, to: &str) {
        let planned = self.run(&format!("plan --to {to}")).exits(0);
        assert_eq!(
            (planned.findings("field-pruned"), &planned.json()["crds"][0]["change"]),
            (vec![], &json!("changed"))
        );
        self.fix().exits(0).says("No manifest needs a change");
    }
}

pub fn reach_the_installer(repository: &Repository<'_>) {
    buses::fleet(repository.plane, &repository.crd("kept", &["seats", "wait"]), 1, &["wait"]);
    let crd = yaml(&[repository.crd("kept", &["seats"])]);
    repository.publish("templated", "1.0.0", &[("templates/crd.yaml", &crd)]);
    repository.publish("folder", "1.0.0", &[("crds/crd.yaml", &crd)]);
    let charts = source("HelmRepository", "charts", &repository.charts.url());
    let served = format!("{}/crd.yaml", repository.charts.url());
    repository.write_text("../published/crd.yaml", &crd);
    repository.write("remote/kustomization.yaml", &[json!({"resources": [served]})]);

    // Neither another cluster's release of that name, nor a copy of the CRD that nothing installs, is the place.
    let release = [helm_release("templated", "1.0.0", json!({})), charts.clone()];
    ["prod", "staging"].iter().for_each(|cluster| repository.write(&format!("{cluster}/all.yaml"), &release));
    repository.write_text("examples/crd.yaml", &crd);
    assert_eq!(repository.plan_and_fix("prod").exits(0).out, "prod/all.yaml\n");
    repository.assert_keeps_the_value("prod");
    fs::remove_dir_all(repository.desk.path("repo/examples")).unwrap();

    repository.write("flux/crds.yaml", &[flux_kustomization("crds", json!({"path": "remote"}))]);
    repository.plan_and_fix("flux").exits(0);
    let build = "build kustomization crds --path remote --kustomization-file flux/crds.yaml --dry-run";
    assert!(repository.output(flux_program().unwrap(), build).contains("x-kubernetes-preserve-unknown-fields: true"));
    repository.assert_keeps_the_value("flux");

    let folder = |path: &str| json!({"repoURL": ORIGIN, "path": path});
    let lender = json!({"repoURL": ORIGIN, "ref": "values"});
    repository.write("argocd/crds.yaml", &[application("crds", json!([lender, folder("remote")]))]);
    repository.plan_and_fix("argocd").exits(0);
    repository.assert_keeps_the_value("argocd");

    // No patch reaches these two. Each follows the steps that `fix` prints.
    let chart = json!({"repoURL": repository.charts.url(), "chart": "templated", "targetRevision": "1.0.0"});
    repository.write("argocd/crds.yaml", &[application("crds", chart.clone())]);
    repository.plan_and_fix("argocd").exits(3).says("and then that folder under spec.sources");
    repository.write_text("taken/crd.yaml", &crd);
    repository.write("argocd/crds.yaml", &[application("crds", json!([chart, folder("taken")]))]);
    assert_eq!(repository.plan_and_fix("argocd").exits(0).out, "taken/crd.yaml\n");
    repository.assert_keeps_the_value("argocd");

    repository.write("prod/all.yaml", &[helm_release("folder", "1.0.0", json!({})), charts.clone()]);
    repository.plan_and_fix("prod").exits(3).says("spec.upgrade.crds to Skip");
    repository
        .write_text("prod/crds.yaml", &repository.output(&repository.helm, "show crds ../published/folder-1.0.0.tgz"));
    repository.write("prod/all.yaml", &[helm_release("folder", "1.0.0", json!({"upgrade": {"crds": "Skip"}})), charts]);
    assert_eq!(repository.plan_and_fix("prod").exits(0).out, "prod/crds.yaml\n");
    repository.assert_keeps_the_value("prod");
}
