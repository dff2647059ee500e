//! What a record knows of one field.

use serde::{Deserialize, Serialize};

use crate::json::Value;
use crate::loss::has_no_scalar;
use crate::rules::elements::short_hash;

/// The last value that a field was seen to hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Known {
    #[serde(rename = "v")]
    Value(Value),
    /// Stands in for a value that is too large for the annotation.
    #[serde(rename = "h")]
    Hash(String),
}

impl Known {
    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Value(value) => Some(value),
            Self::Hash(_) => None,
        }
    }

    pub fn hash(&self) -> String {
        match self {
            Self::Value(value) => short_hash(value),
            Self::Hash(hash) => hash.clone(),
        }
    }

    pub fn is(&self, value: &Value) -> bool {
        self.value() == Some(value) || self.hash() == short_hash(value)
    }
}

impl PartialEq for Known {
    fn eq(&self, other: &Self) -> bool {
        match other {
            Self::Value(value) => self.is(value),
            Self::Hash(hash) => self.hash() == *hash,
        }
    }
}

/// A way in which a value went that a client may have intended. Other ways are known to be accidents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Both fields went together, or when nobody was watching.
    OfBothFields,
    /// The value went after the old field had been removed for good.
    OfOnlyField,
    /// One field changed to what the schema or an admission webhook fills in when a typed client drops it.
    ReplacedByDefault,
}

/// A Go client with `omitempty` leaves out a zero value even in a field that it knows.
pub(super) fn is_zero(known: &Known) -> bool {
    known.value().is_some_and(|value| *value == false || *value == 0 || *value == "" || has_no_scalar(value))
}
