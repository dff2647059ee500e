pub use crate::crd::object::shortfall::*;
