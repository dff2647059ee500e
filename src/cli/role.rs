//! `crdplan role`.

use anyhow::Result;

use super::{Outcome, terminal};
use crate::cluster::{Cluster, Connection};
use crate::report::role;
use crate::runtime::block_on;
use crate::words::listed;

#[derive(clap::Args)]
pub struct Args {
    /// The namespace of the service account
    #[arg(long, short = 'n', default_value = "default")]
    namespace: String,
    /// Let it read Secrets too: Flux's values, Helm's records, and the dependents that are Secrets
    #[arg(long)]
    secrets: bool,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (cluster, _) = block_on(Cluster::connect(connection))?;
    let (mut resources, unavailable) = block_on(cluster.ownable_resources())?;
    resources.retain(|resource| args.secrets || !(resource.group.is_empty() && resource.kind == "Secret"));
    if !unavailable.is_empty() {
        terminal::log(&format!("warning: the role leaves out {}, which did not answer.", listed(unavailable)));
    }
    terminal::log("The role names the kinds that this cluster has now. Print and apply it again after a CRD is added.");
    terminal::print_data(role::render(&resources, &args.namespace).as_bytes())?;
    Ok(Outcome::Done)
}
