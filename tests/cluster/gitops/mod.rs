//! Runs whose gate is a merge: under a real Argo CD, and under a stand-in for Flux's controllers.

mod argocd;
mod flux;
mod flux_stand_in;
mod killed;
mod repository;
mod walk;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    [argocd::tests(), killed::tests(), walk::tests(), flux::tests()].into_iter().flatten().collect()
}
