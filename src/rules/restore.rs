//! Puts values of an earlier revision back into an object: the one walk for catch-up, rollback and recovery, which differ
//! only in their [`RestorePolicy`].

use super::elements::Pairing;
use crate::crd::{FieldPath, Segment};
use crate::json::Value;

/// One field in both revisions. The paths differ where a list has been reordered.
#[derive(Default)]
pub struct FieldPair {
    pub earlier: FieldPath,
    pub current: FieldPath,
}

pub trait RestorePolicy {
    /// What to put into a field that only the earlier revision has.
    fn value_for(&mut self, field: &FieldPair, earlier: &Value) -> Option<Value>;

    /// Sees a field that both revisions have, and returns whether anything inside it may need restoring.
    fn enters(&mut self, field: &FieldPair, earlier: &Value, current: &mut Value) -> bool;

    /// Asks [`super::Elements::pair`], with the two lists in a form in which they can be compared.
    fn pair(&mut self, list: &FieldPair, earlier: &[Value], current: &[Value]) -> Pairing;

    /// Returns the paths of the fields that `current` has gained.
    fn restore(&mut self, earlier: &Value, current: &mut Value) -> Vec<FieldPath> {
        let mut restored = Vec::new();
        walk(self, &FieldPair::default(), earlier, current, &mut restored);
        restored
    }
}

fn walk(
    policy: &mut (impl RestorePolicy + ?Sized),
    at: &FieldPair,
    earlier: &Value,
    current: &mut Value,
    restored: &mut Vec<FieldPath>,
) {
    if earlier == current || !policy.enters(at, earlier, current) {
        return;
    }
    match (earlier, current) {
        (Value::Object(earlier), Value::Object(current)) => {
            for (key, earlier) in earlier {
                let field = FieldPair { earlier: at.earlier.field(key), current: at.current.field(key) };
                if let Some(current) = current.get_mut(key) {
                    walk(policy, &field, earlier, current, restored);
                } else if let Some(value) = policy.value_for(&field, earlier) {
                    current.insert(key, value);
                    restored.push(field.current);
                }
            }
        }
        (Value::Array(earlier), Value::Array(current)) => {
            for (index, partner) in policy.pair(at, earlier, current).earlier_of.into_iter().enumerate() {
                let Some(partner) = partner else { continue };
                let element = FieldPair {
                    earlier: at.earlier.join(Segment::Index(partner)),
                    current: at.current.join(Segment::Index(index)),
                };
                walk(policy, &element, &earlier[partner], &mut current[index], restored);
            }
        }
        _ => {}
    }
}
