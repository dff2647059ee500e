//! Keeps moved values safe while an object has both the old and the new field.
//!
//! Between the `expand` and the `contract` transform, clients edit either field, and a typed client drops the one
//! that it does not know at each update. So crdplan notes what both fields held in an annotation on the object:
//!
//! - `fields` finds the old and the new field of each move in an object.
//! - `record` compares one revision after another with that note, and so knows which value is the latest.
//! - `computed` does the same for a field that an expression makes from dropped ones.
//! - `annotation` stores the note, sealed.
//! - `migration` makes the object that should be written next.

mod annotation;
mod computed;
mod fields;
mod known;
mod migration;
mod record;
#[cfg(test)]
mod tests;

pub use fields::Moves;
pub use known::Removal;
pub use migration::{Desired, Goal, Migration, MissingValues};
pub use record::{MoveRecord, Unseen};
