//! Speed and memory, each beside a baseline that is measured in the same run. Linux only.
//!
//! `cargo bench --bench scale -- --help` lists the options.

mod bump;
mod fix;
#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;
#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/cluster/support/http.rs"]
mod http;
mod live;
mod many_crds;
mod measure;
mod offline;
mod recreate;
mod schemas;

use std::path::PathBuf;

use clap::Parser;
use harness::{ControlPlane, Release, crd};
use serde_json::{Value, json};

/// A field of `spec` that is added to the CRDs and to every sample, so that a rule can drop a value from each object.
const NOTE: &str = "note";

#[derive(Parser)]
struct Options {
    /// The installed CRDs
    #[arg(long, default_value = "testdata/benchmark/old.yaml")]
    old: PathBuf,
    /// The new CRDs
    #[arg(long, default_value = "testdata/benchmark/new.yaml")]
    new: PathBuf,
    /// Sample objects, which are repeated under new names
    #[arg(long, default_value = "testdata/benchmark/objects.yaml")]
    objects: PathBuf,
    /// The kind to measure
    #[arg(long, default_value = "Bus")]
    kind: String,
    /// Objects in the larger dump. The smaller has a tenth. 0 leaves the dumps out
    #[arg(long, default_value_t = 1_000_000)]
    dumped: usize,
    /// Objects in the cluster. Memory is also measured with a tenth. 0 leaves the cluster out
    #[arg(long, default_value_t = 10_000)]
    stored: usize,
    /// CRDs in the larger release that is planned from files, with twenty times as many fields in the larger schema.
    /// The smaller ones have a tenth. 0 leaves them out
    #[arg(long, default_value_t = 1_000)]
    crds_in_files: usize,
    /// CRDs in the larger upgrade that is applied, and in the audit with 100 objects each. 0 leaves them out
    #[arg(long, default_value_t = 100)]
    crds_in_cluster: usize,
    /// Manifests that `fix` converts, beside `flux migrate`. It is also measured with ten times as many. 0 leaves it out
    #[arg(long, default_value_t = 10_000)]
    manifests: usize,
    /// Releases in the Flux repository in which `diff --base` checks the bump of one. 0 leaves it out
    #[arg(long, default_value_t = 200)]
    releases: usize,
    /// Deleted objects that are created again, beside `kubectl create`. 0 leaves it out
    #[arg(long, default_value_t = 10_000)]
    recreated: usize,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

/// One CRD's upgrade, on a control plane of its own.
struct Workload {
    plane: ControlPlane,
    folder: tempfile::TempDir,
    old: Value,
    new: Value,
    samples: Vec<Value>,
}

impl Workload {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// One of `samples` under the name that goes with `number`.
    fn numbered(samples: &[Value], number: usize) -> Value {
        let mut object = samples[number % samples.len()].clone();
        object["metadata"]["name"] = format!("object-{number:07}").into();
        object["metadata"]["namespace"] = "default".into();
        object
    }

    fn crdplan(&self, arguments: &str) -> measure::Measured {
        measure::process(self.folder.path(), self.plane.crdplan().args(arguments.split(' ')))
    }

    fn resource(&self) -> String {
        crd::name(&self.old).to_owned()
    }
}

fn main() {
    let options = Options::parse();
    println!("{} cores", std::thread::available_parallelism().unwrap());
    if options.crds_in_files > 0 {
        schemas::run(options.crds_in_files);
    }
    if options.manifests > 0 {
        fix::run(options.manifests);
    }
    if options.releases > 0 {
        bump::run(options.releases);
    }
    if options.crds_in_cluster > 0 {
        many_crds::run(options.crds_in_cluster);
    }
    if options.dumped > 0 || options.stored > 0 || options.recreated > 0 {
        run_one_crd(&options);
    }
}

fn with_note(mut crd: Value) -> Value {
    fields_of_spec(&mut crd).for_each(|fields| fields[NOTE] = json!({"type": "string"}));
    crd
}

/// The `properties` of each version's `spec`.
fn fields_of_spec(crd: &mut Value) -> impl Iterator<Item = &mut Value> {
    let versions = crd["spec"]["versions"].as_array_mut().unwrap().iter_mut();
    versions.map(|version| &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])
}

fn run_one_crd(options: &Options) {
    let plane = ControlPlane::start(Release::Current);
    let definition = |file| {
        plane
            .read_manifests(file)
            .into_iter()
            .find(|crd| crd["spec"]["names"]["kind"] == options.kind)
            .expect("a CRD of that kind")
    };
    let (old, new) = (plane.install(&with_note(definition(&options.old))), with_note(definition(&options.new)));
    let mut samples = plane.read_manifests(&options.objects);
    samples.retain(|object| object["kind"] == options.kind);
    samples.iter_mut().for_each(|object| object["spec"][NOTE] = "reviewed by the platform team".into());
    let workload = Workload { plane, folder: tempfile::tempdir().unwrap(), old, new, samples };
    std::fs::write(workload.path("old.json"), workload.old.to_string()).unwrap();
    std::fs::write(workload.path("new.json"), workload.new.to_string()).unwrap();
    println!("{} on Kubernetes {}", workload.resource(), workload.plane.version());

    live::create(&workload, 0..workload.samples.len());
    if options.dumped > 0 {
        offline::run(&workload, options.dumped);
    }
    if options.stored > 0 {
        live::run(&workload, options.stored);
    }
    if options.recreated > 0 {
        recreate::run(&workload, options.recreated);
    }
}
