//! `crdplan post-render`, and the hidden command through which crdplan is the post-renderer of the Helm that it runs.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Outcome;
use super::terminal::{self, log};
use crate::additions::ADDITIONS_ANNOTATION;
use crate::cluster::{Cluster, Connection};
use crate::crd::{Crd, object};
use crate::helm::{self, Manifest};
use crate::runtime::block_on;
use crate::words::listed;

pub fn run(connection: &Connection) -> Result<Outcome> {
    ensure!(
        !io::stdin().is_terminal(),
        "post-render reads manifests from standard input; see `crdplan post-render --help`"
    );
    let mut manifest = Manifest::parse(&read_standard_input()?)?;
    let live = block_on(crds_with_additions(&as_helm_connects(connection)?, &manifest))?;
    manifest.edit_crds(|rendered| {
        let Some(live) = live.get(object::name(rendered)) else { return Ok(()) };
        let made = helm::keep_additions(rendered, live)?;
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

/// Helm tells a plugin its `--kube-context` in a variable. Reading another cluster's CRDs would keep nothing.
fn as_helm_connects(connection: &Connection) -> Result<Connection> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    ensure!(
        variable("HELM_KUBEAPISERVER").is_none(),
        "Helm was given --kube-apiserver, which post-render does not follow; use a kubeconfig context"
    );
    Ok(match (&connection.context, variable("HELM_KUBECONTEXT")) {
        (None, Some(context)) => connection.for_context(&context),
        _ => connection.clone(),
    })
}

/// The live CRDs that the manifest holds too, and that record additions.
async fn crds_with_additions(connection: &Connection, manifest: &Manifest) -> Result<BTreeMap<String, Crd>> {
    let mut found = BTreeMap::new();
    let rendered: std::collections::BTreeSet<_> =
        manifest.resources().filter(|resource| resource.is_crd()).map(|crd| object::name(crd.value)).collect();
    if rendered.is_empty() {
        return Ok(found);
    }
    let (cluster, _) = Cluster::connect(connection).await?;
    for metadata in cluster.crd_index().await? {
        let name = object::name(&metadata);
        if rendered.contains(name)
            && object::annotation(&metadata, ADDITIONS_ANNOTATION).is_some()
            && let Some(live) = cluster.crd(name).await?
        {
            found.insert(name.to_owned(), live.crd);
        }
    }
    Ok(found)
}
