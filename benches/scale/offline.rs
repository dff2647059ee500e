//! `plan` from dumps, beside the server's own validation.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use crate::Workload;
use crate::harness::crd;
use crate::measure::{self, Measured};

const DRY_RUNS: usize = 2_000;

pub fn run(workload: &Workload, size: usize) {
    let plan = |format: &str, size: usize| {
        let file = write_dump(workload, format, size);
        let measured = workload.crdplan(&format!("plan --from old.json --to new.json --objects {file}"));
        let bytes = workload.path(&file).metadata().unwrap().len() as usize / size;
        println!(
            "plan from {format}, {size} objects of {bytes} bytes: {:.1} s, {:.0} objects/s, {:.0} MB",
            measured.seconds,
            size as f64 / measured.seconds,
            measured.megabytes
        );
        fs::remove_file(workload.path(&file)).unwrap();
        measured
    };
    let compare = |small: &Measured, large: &Measured| {
        println!(
            "  ten times the objects: {:.1} times the time, {:.2} times the memory",
            large.seconds / small.seconds,
            large.megabytes / small.megabytes
        )
    };
    let (small, large) = (plan("json", size / 10), plan("json", size));
    compare(&small, &large);
    compare(&plan("yaml", size / 10), &plan("yaml", size));
    let (creates, updates) = dry_run_rates(workload);
    let both = 1.0 / (1.0 / creates + 1.0 / updates);
    for (requests, rate) in [("create", creates), ("update", updates), ("create and update", both)] {
        let ratio = size as f64 / large.seconds / rate;
        println!("dry-run {requests}: {rate:.0} objects/s; plan from json is {ratio:.0} times as fast");
    }
}

/// Repeats the items of a real `kubectl get` under new names, byte for byte as kubectl lays them out.
fn write_dump(workload: &Workload, format: &str, size: usize) -> String {
    let output = workload.plane.kubectl().args(["get", &workload.resource(), "-A", "-o", format]).output().unwrap();
    let dump = String::from_utf8(output.stdout).unwrap();
    let (opening, item_start, closing, joint) = match format {
        "json" => ("\"items\": [", "\n        {\n", "\n    ],\n", ","),
        _ => ("items:", "\n- ", "\nkind: List", ""),
    };
    let (start, end) = (dump.find(opening).unwrap() + opening.len(), dump.rfind(closing).unwrap());
    let items: Vec<_> = dump[start..end]
        .split(item_start)
        .skip(1)
        .map(|item| item.trim_end_matches(',').split_once("object-").unwrap())
        .collect();
    let name = format!("dump.{format}");
    let mut file = BufWriter::new(File::create(workload.path(&name)).unwrap());
    file.write_all(&dump.as_bytes()[..start]).unwrap();
    for (number, (before, after)) in items.iter().cycle().take(size).enumerate() {
        write!(file, "{}{item_start}{before}object-{number:07}{}", if number == 0 { "" } else { joint }, &after[7..])
            .unwrap();
    }
    file.write_all(&dump.as_bytes()[end..]).unwrap();
    file.into_inner().unwrap().sync_all().unwrap();
    name
}

/// The server's answers to what `plan` asks of each object: could it be created, and can it still be written?
/// They come from a copy of the new CRD in another group.
fn dry_run_rates(workload: &Workload) -> (f64, f64) {
    let mut copy = workload.new.clone();
    copy["spec"]["group"] = "baseline.test".into();
    copy["metadata"] = json!({"name": format!("{}.baseline.test", copy["spec"]["names"]["plural"].as_str().unwrap())});
    let (plane, copy, stored) = (&workload.plane, workload.plane.install(&copy), 64);
    let object = |number| {
        let mut object: Value = Workload::numbered(&workload.samples, number);
        object["apiVersion"] = format!("baseline.test/{}", crd::storage_version(&copy)).into();
        object
    };
    let collection = crd::create_path(&copy, &object(0));
    // This also outlasts the two seconds for which the server holds creates back after a CRD is established.
    measure::rate(0..stored, |number| drop(plane.post(&collection, &object(number)).ok()));
    let create = |number| drop(plane.post(&format!("{collection}?dryRun=All"), &object(number)).ok());
    let label = json!({"metadata": {"labels": {"probe": "1"}}});
    let update =
        |number| drop(plane.patch(&format!("{collection}/object-{:07}?dryRun=All", number % stored), &label).ok());
    (measure::rate(stored..stored + DRY_RUNS, create), measure::rate(0..DRY_RUNS, update))
}
