//! Exit 0 means that no value was lost: seeded upgrades and rollbacks, with operators, users, an installer and kills.
//!
//! Each round keeps a ledger of the writes that the API server acknowledged, and compares etcd with it after every exit 0.
//! The seed fixes what is drawn. How the clients' writes interleave with crdplan's is up to the machine.

mod clients;
mod leaks;
mod ledger;
mod replay;
mod round;
mod scenario;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use round::Ending;

use crate::differential::seeds;
use crate::harness::{ControlPlane, Test};

/// A round spends most of its time waiting for the API server to reload a CRD.
const ROUNDS_AT_ONCE: usize = 6;

pub fn tests() -> Vec<Test> {
    vec![Test::shared("no_acknowledged_write_is_lost", no_acknowledged_write_is_lost)]
}

fn no_acknowledged_write_is_lost(plane: &ControlPlane) {
    let waiting = Mutex::new(seeds(1..=12).into_iter());
    let seeds_by_ending = Mutex::new(BTreeMap::<_, Vec<u64>>::new());
    let failed_seeds = Mutex::new(Vec::new());
    let next_seed = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..ROUNDS_AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let Ok(endings) = catch_unwind(AssertUnwindSafe(|| round::play(plane, seed))) else {
                        failed_seeds.lock().unwrap().push(seed);
                        continue;
                    };
                    for ending in endings {
                        seeds_by_ending.lock().unwrap().entry(ending).or_default().push(seed);
                    }
                }
            });
        }
    });

    let mut finished = 0;
    let mut stopped = 0;
    for ((command, ending), seeds) in seeds_by_ending.into_inner().unwrap() {
        println!("{command:?}, {ending:?}: {} rounds, seeds {seeds:?}", seeds.len());
        match ending {
            Ending::Finished => finished += seeds.len(),
            Ending::SafeStop(_) => stopped += seeds.len(),
            Ending::Abandoned => {}
        }
    }
    let failed_seeds = failed_seeds.into_inner().unwrap();
    assert!(failed_seeds.is_empty(), "the rounds with these seeds failed: {failed_seeds:?}");
    // A crdplan that always stopped would lose nothing either.
    assert!(finished > 2 * stopped, "{stopped} runs stopped, and only {finished} finished");
}
