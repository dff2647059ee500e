//! What a check says about itself.

use super::harm::Harm;

/// A check's id and explanation. `explain`, SARIF and the reference page are all made from these.
#[derive(Debug)]
pub struct Check {
    /// The name of the check's file, with dashes.
    pub id: &'static str,
    /// The harm of its errors and warnings, unless a finding states another. None for a check that only informs.
    pub harm: Option<Harm>,
    /// One line.
    pub title: &'static str,
    pub what: &'static str,
    pub why: &'static str,
    pub example: &'static str,
    pub way_out: &'static str,
}
