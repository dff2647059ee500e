//! Generates upgrades, and compares the simulator with a real API server on each object.
//!
//! `CRDPLAN_SEEDS=1-100` runs those seeds instead of the few of CI. Each then gives 3,000 objects.

pub mod bridges;
pub mod compare;
mod plans;
pub mod schema;
pub mod shape;
pub mod texts;
mod witnesses;

use std::ops::RangeInclusive;

use compare::{Upgrade, observe};
use fastrand::Rng;
use schema::Dresser;
use serde_json::{Value, json};
use shape::{Random, Shape};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd};

const SCHEMAS_PER_SEED: usize = 20;
const OBJECTS_PER_SCHEMA: usize = 150;
const OBJECTS_PER_SCHEMA_IN_CI: usize = 25;
const SEEDS: &str = "CRDPLAN_SEEDS";
/// A server slows down as CRDs pile up, and starting another is cheaper than deleting them.
const SEEDS_PER_SERVER: usize = 6;
const REPORTED_DISAGREEMENTS: usize = 50;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("schemas", &[Release::Current], || run(Release::Current, seeds(1..=2), schemas)),
        Test::new("schemas_on_1_21", &[Release::LEGACY], || run(Release::LEGACY, seeds(1..=1), schemas)),
        Test::new("plans", &[Release::Current], || plans::run(seeds(1..=1))),
        Test::private("bridges", Release::Current, |plane| bridges::run(plane, seeds(1..=1))),
        Test::private("diff_has_true_witnesses_and_misses_no_harm", Release::Current, |plane| {
            witnesses::mutations(plane, seeds(1..=2))
        }),
        Test::private("diff_has_true_witnesses_for_a_release", Release::Current, |plane| witnesses::of_release(plane)),
        Test::new("diff_finds_what_a_webhook_loses", &[], witnesses::through_a_webhook),
        Test::new("strings", &[Release::Current], || run(Release::Current, seeds(1..=1), strings)),
    ]
}

pub fn seeds(in_ci: RangeInclusive<u64>) -> Vec<u64> {
    let Ok(range) = std::env::var(SEEDS) else { return in_ci.collect() };
    let (first, last) = range.split_once('-').unwrap_or((&range, &range));
    let [first, last] = [first, last].map(|seed| seed.parse::<u64>().expect("CRDPLAN_SEEDS is a range such as 1-100"));
    (first..=last).collect()
}

#[derive(Debug, Default)]
struct Tally {
    objects: usize,
    changed: usize,
    invalid: usize,
    frozen: usize,
    apply_fails: usize,
    schemas: usize,
    refused_schemas: usize,
    disagreements: usize,
}

fn run(release: Release, seeds: Vec<u64>, generate: fn(&ControlPlane, u64) -> Vec<Upgrade>) {
    let mut tally = Tally::default();
    for seeds in seeds.chunks(SEEDS_PER_SERVER) {
        let plane = ControlPlane::start(release);
        for seed in seeds {
            tally.add(&plane, &generate(&plane, *seed));
            eprintln!("Kubernetes {}, up to seed {seed}: {tally:?}", plane.version());
        }
    }
    assert_eq!(tally.disagreements, 0);
    assert!(tally.refused_schemas * 5 <= tally.schemas, "the generator makes too many bad schemas");
    assert!(tally.invalid > tally.objects / 10, "the generator makes too few invalid objects");
}

impl Tally {
    fn add(&mut self, plane: &ControlPlane, upgrades: &[Upgrade]) {
        for (upgrade, outcome) in upgrades.iter().zip(observe(plane, upgrades)) {
            self.schemas += 1;
            if let Err(refusal) = &outcome {
                self.refused_schemas += 1;
                eprintln!("passed over: {refusal:.300}");
            }
            for seen in outcome.unwrap_or_default() {
                self.objects += 1;
                self.changed += usize::from(seen.real.content != seen.stored);
                self.invalid += usize::from(!seen.real.invalid.is_empty());
                self.frozen += usize::from(!seen.real.writable);
                self.apply_fails += usize::from(seen.real.apply_error.is_some());
                let Some(what) = seen.disagreement(&upgrade.new) else { continue };
                self.disagreements += 1;
                if self.disagreements <= REPORTED_DISAGREEMENTS {
                    eprintln!(
                        "\n{}: {what}\n  versions: {}\n  stored: {}",
                        crd::name(&upgrade.new),
                        upgrade.new["spec"]["versions"],
                        seen.stored
                    );
                    eprintln!("  server: {}\n  crdplan: {}", seen.real, seen.simulated);
                }
            }
        }
    }
}

fn schemas(plane: &ControlPlane, seed: u64) -> Vec<Upgrade> {
    let mut random = Rng::with_seed(seed);
    let is_modern = !plane.version().starts_with("1.21.");
    let objects = if std::env::var_os(SEEDS).is_some() { OBJECTS_PER_SCHEMA } else { OBJECTS_PER_SCHEMA_IN_CI };
    let generate = |number| upgrade(&format!("n{number}.seed{seed}.test"), is_modern, objects, &mut random.fork());
    (0..SCHEMAS_PER_SEED).map(generate).collect()
}

/// One version, or a second that takes over storage while the objects stay in the first.
pub fn upgrade(group: &str, is_modern: bool, objects: usize, random: &mut Rng) -> Upgrade {
    let depth = if random.percent(35) { 2 } else { 1 };
    let (mut spec, mut status) = (Shape::fields(random, depth), Shape::fields(random, depth - 1));
    let mut subresources = if random.bool() { json!({"status": {}}) } else { json!({}) };
    if random.percent(15) {
        spec.push(("replicas", Shape::Integer));
        status.extend([("replicas", Shape::Integer), ("selector", Shape::Text)]);
        subresources["scale"] = json!({
            "specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector",
        });
    }
    let names = if random.percent(40) { &["v1", "v2"][..] } else { &["v1"] };
    let mut dresser = Dresser { random, is_modern };
    let version = |name: &&str| {
        let schema = json!({"openAPIV3Schema": dresser.root(&spec, &status)});
        json!({"name": name, "served": true, "storage": Some(name) == names.last(), "schema": schema, "subresources": subresources})
    };
    let mut new = crd::with_schema(group, Value::Null);
    new["spec"]["versions"] = names.iter().map(version).collect();
    let root = vec![("spec", Shape::Object(spec)), ("status", Shape::Object(status))];
    Upgrade { new, contents: (0..objects).map(|_| shape::object(&root, random).into()).collect() }
}

/// Formats and patterns, in bulk: each object has a field for every one of them.
fn strings(plane: &ControlPlane, seed: u64) -> Vec<Upgrade> {
    let mut random = Rng::with_seed(seed);
    let with_fields = |name: &str, fields: Value| {
        crd::with_schema(&format!("{name}.seed{seed}.test"), json!({"type": "object", "properties": fields}))
    };
    let formats = || texts::FORMATS.iter().map(|(format, _)| *format);
    let samples =
        |random: &mut Rng| formats().enumerate().map(|(at, name)| (name, texts::sample(at, random))).collect();
    let formats = Upgrade {
        new: with_fields("formats", formats().map(|name| (name, json!({"type": "string", "format": name}))).collect()),
        contents: (0..300).map(|_| samples(&mut random)).collect(),
    };

    let is_accepted =
        |field: &Value| plane.post(&format!("{CRDS}?dryRun=All"), &with_fields("trial", json!({"a": field}))).is_ok();
    let candidates = (0..200).map(|_| json!({"type": "string", "pattern": texts::pattern(&mut random)}));
    let fields: Vec<_> =
        candidates.filter(is_accepted).enumerate().map(|(at, field)| (format!("p{at}"), field)).collect();
    let haystacks = |random: &mut Rng| fields.iter().map(|(name, _)| (name, texts::haystack(random))).collect();
    let contents = (0..100).map(|_| haystacks(&mut random)).collect();
    vec![formats, Upgrade { new: with_fields("patterns", fields.into_iter().collect()), contents }]
}
