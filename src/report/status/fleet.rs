//! How far each plan of a folder has got, or the runs of several clusters.

use serde::Serialize;
use textwrap::core::display_width;

use super::{RunState, Runs, Status};
use crate::json::{Value, json};
use crate::report::terminal_safe;

#[derive(Default, Serialize)]
pub struct FleetStatus {
    clusters: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    context: String,
    #[serde(skip)]
    lines: Vec<String>,
    /// The fields of the cluster's own status, or `error`.
    #[serde(flatten)]
    fields: Value,
}

impl FleetStatus {
    pub fn add(&mut self, context: &str, status: &Status) {
        let done = status.steps_done();
        let mut summary = format!("{}, {done} of {} steps done", status.state.words(), status.steps.len());
        if let Some(next) = status.next.as_ref().filter(|_| status.state == RunState::InProgress) {
            summary += &format!("; next: {next}");
        }
        if let Some(holder) = &status.running {
            summary += &format!("; a run is under way: {holder}");
        }
        if !status.missing_additions.is_empty() {
            summary += "; its additions to the CRDs have been removed since";
        }
        self.clusters.push(Row { context: context.to_owned(), lines: vec![summary], fields: json!(status) });
    }

    pub fn add_runs(&mut self, context: &str, runs: &Runs) {
        let lines = runs.text().lines().filter(|line| !line.is_empty()).map(str::to_owned).collect();
        self.clusters.push(Row { context: context.to_owned(), lines, fields: json!(runs) });
    }

    pub fn add_error(&mut self, context: &str, error: &str) {
        let lines = vec![format!("error: {error}")];
        self.clusters.push(Row { context: context.to_owned(), lines, fields: json!({"error": error}) });
    }

    pub fn text(&self) -> String {
        let width = self.clusters.iter().map(|row| display_width(&row.context)).max().unwrap_or_default();
        let mut text = String::new();
        for row in &self.clusters {
            for (position, line) in row.lines.iter().enumerate() {
                let context = if position == 0 { row.context.as_str() } else { "" };
                text += &format!("{}\n", terminal_safe(&format!("{context:<width$}  {line}")));
            }
        }
        text
    }
}
