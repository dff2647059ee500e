//! Example objects: each changed field today, after a plain apply, and after the plan.

use crate::json::Value;
use crate::plan::model::file::{FieldState, Sample};
use crate::words::clipped;

const LONGEST_VALUE: usize = 400;

pub const LEGEND: &str = "A type in angle brackets, such as ‹string›, stands for a stored value. Plan with `--show-values` to see the values.";

pub struct Row {
    pub path: String,
    /// Today, after a plain apply, and after the plan.
    pub cells: [Cell; 3],
}

pub struct Cell {
    pub text: String,
    pub tone: Tone,
    /// Whether the text is a type that stands for a stored value.
    pub hides_a_value: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    /// A value as it is today.
    Stored,
    Lost,
    /// A value that is new, moved or kept against the odds.
    Gained,
    /// Nothing is there, or nothing is known.
    Quiet,
}

impl Cell {
    fn new(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone, hides_a_value: false }
    }

    fn holding(kind: &str, value: Option<&Value>, tone: Tone) -> Self {
        match value {
            Some(value) => Self::new(clipped(&value.to_string(), LONGEST_VALUE), tone),
            None => Self { text: format!("‹{kind}›"), tone, hides_a_value: true },
        }
    }
}

pub fn rows(sample: &Sample) -> Vec<Row> {
    let mut rows = Vec::new();
    for field in &sample.fields {
        let was_present = field.before != FieldState::Absent;
        let cell = |state: &FieldState, tone, if_unchanged: Cell, if_lost: &str| match state {
            FieldState::Absent if was_present => Cell::new(if_lost, Tone::Lost),
            FieldState::Absent => Cell::new("absent", Tone::Quiet),
            FieldState::Holds { kind, value } => Cell::holding(kind, value.as_ref(), tone),
            FieldState::Unchanged => if_unchanged,
            FieldState::Moved { to } => Cell::new(format!("moved to {to}"), Tone::Gained),
            FieldState::Unknown => Cell::new("not simulated", Tone::Quiet),
        };
        let unchanged = || Cell::new("unchanged", Tone::Quiet);
        let is_at_stake = field.after_plain_apply != FieldState::Unchanged;
        let kept = if is_at_stake { Cell::new("not pruned", Tone::Gained) } else { unchanged() };
        let cells = [
            cell(&field.before, Tone::Stored, unchanged(), "absent"),
            cell(&field.after_plain_apply, Tone::Gained, unchanged(), "pruned"),
            cell(&field.after_plan, Tone::Gained, kept, "removed"),
        ];
        rows.push(Row { path: field.path.to_string(), cells });
    }
    rows
}

pub fn need_legend(rows: &[Row]) -> bool {
    rows.iter().flat_map(|row| &row.cells).any(|cell| cell.hides_a_value)
}
