//! What the server charges for a call. The same formulas serve its estimate and its tracker.

use super::value::{List, Val, characters};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallCost {
    Unit,
    /// One pass over the first argument.
    Scan,
    /// One pass over the first argument, giving text no longer than it.
    Trim,
    /// Two passes over the first argument.
    ScanTwice,
    /// A fixed cost, and a pass over the second argument if that is text.
    Address(u64),
    /// A check against a named format.
    Validate,
    /// One pass over the second argument.
    Affix,
    Equality,
    Order,
    Sum,
    Membership,
    Contains,
    Regex,
    Replace,
    Split,
    Join,
    /// One pass over a list and the strings in it.
    Traverse,
    /// Each element of one list against each of another, this many times.
    Pairs(u64),
    /// Each element of a list against every other, twice.
    Sort,
    /// A list is made, as long as the result.
    Copy,
    /// A conversion, which is a pass only between text and bytes.
    Convert,
}

/// Reading ten characters costs one unit.
pub fn scan(size: u64) -> u64 {
    size.div_ceil(10)
}

pub fn regex(text: u64, pattern: u64) -> u64 {
    scan(text.saturating_add(1)).saturating_mul(pattern.div_ceil(4))
}

impl CallCost {
    pub fn sorting(length: u64) -> u64 {
        length.saturating_mul(length).saturating_mul(2).saturating_add(11)
    }

    /// The cost of a call with these arguments.
    #[inline]
    pub fn of(self, args: &[Val]) -> u64 {
        match (self, args) {
            (Self::Unit, _) => 1,
            (Self::Equality | Self::Order, [Val::String(a), Val::String(b)]) => Self::of_comparing(a, b),
            _ => self.by_size(args),
        }
    }

    #[inline]
    pub fn of_comparing(a: &str, b: &str) -> u64 {
        match a.len().min(b.len()) {
            // Nearly every comparison is with a short literal.
            shorter @ ..=10 => u64::from(shorter > 0),
            _ => scan(characters(a).min(characters(b)) as u64),
        }
    }

    fn by_size(self, args: &[Val]) -> u64 {
        let size = |index: usize| args.get(index).and_then(Val::size).unwrap_or(1) as u64;
        match (self, args) {
            (Self::Scan | Self::Trim, _) | (Self::Convert, [Val::Bytes(_)]) => scan(size(0)),
            (Self::Affix, _) => scan(size(1)),
            (Self::Equality | Self::Order, _) => scan(size(0).min(size(1))),
            (Self::Sum, [Val::String(_) | Val::Bytes(_), _]) => scan(size(0) + size(1)),
            // A list of literals is made into a set beforehand.
            (Self::Membership, [_, Val::List(List::Constant(_))]) => 0,
            (Self::Membership, [_, Val::List(_)]) => size(1),
            (Self::Contains, _) => scan(size(0)) * scan(size(1)),
            (Self::Regex, _) => regex(size(0), size(1)),
            (Self::Address(fixed), [_, Val::String(_)]) => fixed + scan(size(1)),
            (Self::Replace | Self::Split | Self::ScanTwice, _) => scan(2 * size(0)),
            (Self::Join, [Val::List(list), ..]) => {
                let separators = if args.len() > 1 { size(1) * size(0).saturating_sub(1) } else { 0 };
                scan(2 * (list.iter().flatten().filter_map(|item| item.size()).sum::<usize>() as u64 + separators))
            }
            (Self::Traverse, [Val::List(list), ..]) => list.iter().flatten().map(|item| traversal(&item)).sum(),
            (Self::Traverse, [text, ..]) => traversal(text),
            (Self::Pairs(times), _) => 1 + times * size(0) * size(1),
            (Self::Sort, _) => Self::sorting(size(0)),
            (Self::Validate, _) => regex(size(1), 30),
            (Self::Copy, _) => 11 + size(0),
            _ => 1,
        }
    }
}

fn traversal(value: &Val) -> u64 {
    match value {
        Val::String(text) => text.len() as u64 / 10,
        Val::Bytes(bytes) => bytes.len() as u64 / 10,
        _ => 1,
    }
}
