//! The state of planning: one [`ReleaseUpgrade`] for each release on the route, with one [`CrdUpgrade`] for each
//! installed CRD. The scan, the candidate plan and the proof each fill in their part.

mod crd;
mod release;
mod results;

pub use crd::CrdUpgrade;
pub use release::{ObjectState, ReleaseUpgrade};
pub use results::{ObjectScan, ProofResult, SampleInterest};
