//! `crdplan post-render`, and the hidden command through which crdplan is the post-renderer of the Helm that it runs.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Outcome;
use super::terminal::{self, log};
use crate::additions;
use crate::cluster::{Cluster, Connection};
use crate::helm::{self, Manifest};
use crate::runtime::block_on;
use crate::words::listed;

pub fn run(connection: &Connection) -> Result<Outcome> {
    ensure!(
        !io::stdin().is_terminal(),
        "post-render reads manifests from standard input; see `crdplan post-render --help`"
    );
    let mut manifest = Manifest::parse(&read_standard_input()?)?;
    let mut live = Vec::new();
    if manifest.resources().any(|resource| resource.is_crd()) {
        let connection = helm::as_helm_connects(connection)?;
        live = block_on(async { helm::live_crds(&Cluster::connect(&connection).await?.0, &manifest).await })?;
    }
    manifest.edit_specs(&live, |live, rendered| {
        let made = additions::carry_over(live, rendered)?;
        if !made.is_empty() {
            log(&format!("{}: kept {}", live.name, listed(made)));
        }
        Ok(())
    })?;
    terminal::print_data(manifest.to_string().as_bytes())?;
    Ok(Outcome::Done)
}

pub fn run_for_own_helm(folder: &Path) -> Result<Outcome> {
    terminal::print_data(helm::follow_instructions(folder, read_standard_input()?)?.as_bytes())?;
    Ok(Outcome::Done)
}

fn read_standard_input() -> Result<String> {
    io::read_to_string(crate::manifest::decoded(io::stdin())).context("cannot read standard input")
}
