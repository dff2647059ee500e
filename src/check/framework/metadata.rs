//! What a check says about itself.

/// A check's id and explanation. `explain`, SARIF and the reference page are all made from these.
#[derive(Debug)]
pub struct Check {
    /// The name of the check's file, with dashes.
    pub id: &'static str,
    /// One line.
    pub title: &'static str,
    pub what: &'static str,
    pub why: &'static str,
    pub example: &'static str,
    pub way_out: &'static str,
}
