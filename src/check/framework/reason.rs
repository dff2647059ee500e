//! What tells apart the findings that one check makes about the same CRD, version and path.

use std::any::{Any, type_name};
use std::cmp::Ordering;
use std::fmt::Debug;
use std::sync::Arc;

/// A value of a type that the check defines in its own file, usually an enum. It never holds a stored value. Objects
/// are counted by it, and findings that several releases share are recognised by it.
#[derive(Clone, Debug, Default)]
pub struct Reason(Option<Arc<dyn AnyReason>>);

impl Reason {
    pub fn of(reason: impl Any + Ord + Debug + Send + Sync) -> Self {
        Self(Some(Arc::new(reason)))
    }

    /// The value, if it is of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        (self.0.as_deref()? as &dyn Any).downcast_ref()
    }
}

trait AnyReason: Any + Debug + Send + Sync {
    fn type_name(&self) -> &'static str;
    fn compare(&self, other: &dyn AnyReason) -> Ordering;
}

impl<T: Any + Ord + Debug + Send + Sync> AnyReason for T {
    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }

    /// Different types are ordered by their names, which keeps plans reproducible.
    fn compare(&self, other: &dyn AnyReason) -> Ordering {
        match (other as &dyn Any).downcast_ref::<T>() {
            Some(other) => self.cmp(other),
            None => type_name::<T>().cmp(other.type_name()),
        }
    }
}

impl Ord for Reason {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.0.as_deref(), other.0.as_deref()) {
            (Some(own), Some(other)) => own.compare(other),
            (own, other) => own.is_some().cmp(&other.is_some()),
        }
    }
}

impl PartialOrd for Reason {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Reason {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Reason {}

#[test]
fn reasons_are_equal_only_in_type_and_value() {
    assert_eq!(Reason::of(1_u8), Reason::of(1_u8));
    assert!(Reason::default() < Reason::of(1_u8) && Reason::of(1_u8) < Reason::of(2_u8));
    assert_ne!(Reason::of(1_u8), Reason::of(1_u16));
    assert_eq!((Reason::of(1_u8).get::<u8>(), Reason::of(1_u8).get::<u16>()), (Some(&1), None));
}
