//! Parts of sentences about CRDs.

use super::FieldPath;

/// A path for a sentence.
pub fn named(path: &FieldPath) -> String {
    if path.is_root() { "the object root".into() } else { path.to_string() }
}
