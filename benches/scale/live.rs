//! `plan`, `apply` and `rollback` on a control plane, beside kubectl and bare patches.

use std::fs;
use std::ops::Range;
use std::process::Command;

use serde_json::json;

use crate::harness::crd;
use crate::measure::{self, Measured};
use crate::{NOTE, Workload, fields_of_spec};

const APPLY: &str = "apply plan.yaml --yes --verbose --operator-command true";
const ROLLBACK: &str = "rollback plan.yaml --yes --operator-command true";

pub fn create(workload: &Workload, numbers: Range<usize>) {
    measure::rate(numbers, |number| {
        let mut object = Workload::numbered(&workload.samples, number);
        object["apiVersion"] =
            format!("{}/{}", workload.old["spec"]["group"].as_str().unwrap(), crd::storage_version(&workload.old))
                .into();
        workload.plane.post(&crd::create_path(&workload.old, &object), &object).ok();
    });
}

pub fn run(workload: &Workload, size: usize) {
    create(workload, workload.samples.len()..size / 10);
    workload.crdplan("plan --to new.json --out plan.yaml");
    let small = [APPLY, ROLLBACK].map(|command| workload.crdplan(command));
    create(workload, size / 10..size);

    let get = || {
        measure::process(
            workload.folder.path(),
            workload.plane.kubectl().args(["get", &workload.resource(), "-A", "-o", "json"]),
        )
    };
    let [get, plan] =
        measure::lists(&workload.plane, [&get, &|| workload.crdplan("plan --to new.json --out plan.yaml")]);
    println!(
        "live plan, {size} objects: {:.1} s; kubectl get: {:.1} s; {:.2} times as fast",
        plan.seconds,
        get.seconds,
        get.seconds / plan.seconds
    );

    let large = [APPLY, ROLLBACK].map(|command| workload.crdplan(command));
    for ((name, small), large) in ["apply, with verify", "rollback"].iter().zip(&small).zip(&large) {
        println!(
            "{name}: {:.0} s and {:.0} MB; {:.0} MB with a tenth of the objects",
            large.seconds, large.megabytes, small.megabytes
        );
    }

    let dropping = apply_with_drop(workload);

    // Each baseline has a migration of its own to do: the patches to the new version, and kubectl back again.
    workload.plane.install(&workload.new);
    let path = format!(
        "/apis/{}/{}/namespaces/default",
        workload.new["spec"]["group"].as_str().unwrap(),
        crd::storage_version(&workload.new)
    );
    let plural = workload.new["spec"]["names"]["plural"].as_str().unwrap();
    let patches = measure::rate(0..size, |number| {
        drop(workload.plane.patch(&format!("{path}/{plural}/object-{number:07}"), &json!({})).ok())
    });
    let rewrite = size as f64 / seconds_of_rewrite(&large[0]);
    println!(
        "rewrite: {rewrite:.0} objects/s; bare patches: {patches:.0} objects/s; {:.2} times as fast",
        rewrite / patches
    );

    let replace = size as f64 / replace_all(workload).seconds;
    for (name, apply) in [("whole apply", &large[0]), ("whole apply with a drop rule", &dropping)] {
        let rate = size as f64 / apply.seconds;
        println!(
            "{name}: {rate:.0} objects/s and {:.0} MB; kubectl get | replace: {replace:.0} objects/s; {:.2} times as fast",
            apply.megabytes,
            rate / replace
        );
    }
}

/// The same upgrade, but a value of every object has to be saved and erased. It is rolled back afterwards.
fn apply_with_drop(workload: &Workload) -> Measured {
    let mut new = workload.new.clone();
    fields_of_spec(&mut new).for_each(|fields| drop(fields.as_object_mut().unwrap().remove(NOTE)));
    let rule = json!({"crd": workload.resource(), "drop": {"path": format!("spec.{NOTE}")}});
    let rules = json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": [rule]});
    fs::write(workload.path("narrower.json"), new.to_string()).unwrap();
    fs::write(workload.path("rules.json"), rules.to_string()).unwrap();
    workload.crdplan("plan --to narrower.json --rules rules.json --out plan.yaml");
    let apply = workload.crdplan(APPLY);
    workload.crdplan(ROLLBACK);
    apply
}

fn seconds_of_rewrite(apply: &Measured) -> f64 {
    let (_, after) = apply.log.split_once("] rewrite/").expect("an upgrade that moves the storage version");
    after.split_once("done in ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

fn replace_all(workload: &Workload) -> Measured {
    let mut back = workload.new.clone();
    back["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|version| version["storage"] = (version["name"] == crd::storage_version(&workload.old)).into());
    workload.plane.install(&back);
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#""$0" get "$1" -A -o json | "$0" replace -f -"#])
        .arg(workload.plane.kubectl().get_program())
        .arg(workload.resource());
    measure::process(
        workload.folder.path(),
        shell.env("KUBECONFIG", workload.plane.kubeconfig()).env("KUBECACHEDIR", workload.path("cache")),
    )
}
