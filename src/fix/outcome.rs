//! What a file is to the repository, and what becomes of it.

use crate::crd::{FieldPath, Segment};
use crate::json::Value;
use crate::manifest::edit::Step;

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Manifests,
    Kustomization,
    /// A strategic merge patch or a JSON patch, with its `target`, which is null if it has none.
    Patch(&'a Value),
    /// Text from which a program makes manifests. It is never edited.
    Template,
}

/// Something that has to change, and that a person has to edit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Left {
    pub line: usize,
    pub reason: String,
}

#[derive(Default)]
pub struct FixedText {
    /// None if nothing in it changes.
    pub text: Option<String>,
    pub left: Vec<Left>,
    /// The CRDs whose additions it has, now or from before.
    pub has_additions_of: Vec<String>,
}

/// As [`Left`], before its line is known.
pub struct Obstacle {
    pub path: FieldPath,
    /// Where the node is a string with lines of its own: how far below its key the obstacle lies.
    pub lines_below: usize,
    pub reason: String,
}

impl Obstacle {
    pub fn at(path: FieldPath, reason: impl Into<String>) -> Self {
        Self { path, lines_below: 0, reason: reason.into() }
    }

    /// For an obstacle that was found in the value at `parent`.
    pub fn below(self, parent: &FieldPath) -> Self {
        Self { path: FieldPath([&parent.0[..], &self.path.0].concat()), ..self }
    }
}

pub fn steps(path: &FieldPath) -> Vec<Step> {
    let step = |segment: &Segment| match segment {
        Segment::Field(key) => Some(Step::Key(key.clone())),
        Segment::Index(index) => Some(Step::Index(*index)),
        Segment::EachItem | Segment::EachValue => None,
    };
    path.0.iter().map_while(step).collect()
}
