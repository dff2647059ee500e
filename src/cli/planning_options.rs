//! The options that `plan`, `audit` and `recover` share.

use super::run_options::JournalArgs;
use crate::apply;
use crate::check::{DEFAULT_MAX_NAMES, Facts};
use crate::crd::Provenance;
use crate::input::ObjectSource;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct PlanningArgs {
    /// How many affected objects each finding names
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_NAMES)]
    max_names: usize,
    /// Put stored values in the plan and the report. They can be secrets
    #[arg(long)]
    pub show_values: bool,
    #[command(flatten)]
    journal: JournalArgs,
}

impl PlanningArgs {
    /// With what the journals say of earlier runs, if the objects come from a cluster.
    pub fn facts(&self, provenance: Provenance, objects: &ObjectSource) -> Facts {
        let mut facts = Facts::new(provenance);
        facts.max_names = self.max_names;
        if let Some(cluster) = objects.cluster() {
            facts.last_runs = block_on(apply::last_runs(cluster, &self.journal.journal_namespace));
        }
        facts
    }
}
