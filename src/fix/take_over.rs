//! What a person has to do about additions that `fix` cannot put anywhere.

use super::additions::AdditionsOfCrd;
use crate::installer::CrdSource;
use crate::words::{listed, shell_word};

const PLAN_AGAIN: &str = "Plan again and run fix again, which puts the additions into those files.\n\
                          From then on, renew the files with each upgrade.";

/// One paragraph for each source.
pub fn advice(unplaced: &[AdditionsOfCrd], plan_file: &str) -> Vec<String> {
    let mut by_steps: Vec<(String, Vec<&str>)> = Vec::new();
    for additions in unplaced {
        let steps = steps(additions.source(), plan_file);
        match by_steps.iter_mut().find(|(known, _)| *known == steps) {
            Some((_, crds)) => crds.push(additions.crd()),
            None => by_steps.push((steps, vec![additions.crd()])),
        }
    }
    let paragraph = |(steps, crds): (String, Vec<&str>)| {
        format!(
            "The plan's additions to {} have no place in these paths, and the next sync would remove them. {steps}",
            listed(crds)
        )
    };
    by_steps.into_iter().map(paragraph).collect()
}

/// At no step is a CRD missing from what the installer renders, since it might then prune it with all its objects.
fn steps(source: Option<&CrdSource>, plan_file: &str) -> String {
    match source.filter(|source| !source.takes_patches) {
        Some(source) if source.kind == "Application" => format!(
            "Argo CD cannot patch that source of the {source}. Take the CRDs over, in this pull request:\n\
             1. Save the new release's CRDs in a folder of this repository. For a chart, `helm template --include-crds` with the same values prints them.\n\
             2. In the Application, list its present source and then that folder under spec.sources. Argo CD applies the last copy of a resource.\n\
             3. {PLAN_AGAIN}"
        ),
        Some(source) => format!(
            "No post-renderer of the {source} reaches the chart's crds/. Take the CRDs over, in this pull request:\n\
             1. Save all that `helm show crds` prints for the new chart beside the HelmRelease, as a resource of the same Kustomization.\n   \
             Annotate each with kustomize.toolkit.fluxcd.io/prune: disabled.\n\
             2. In the HelmRelease, set spec.install.crds and spec.upgrade.crds to Skip.\n\
             3. {PLAN_AGAIN}"
        ),
        None => format!(
            "The paths hold neither the new CRD nor {}. Add them where the CRD comes from:\n  crdplan report {} --format kustomize",
            source.map_or("an object of Flux or Argo CD that applies it".to_owned(), |source| format!("the {source}")),
            shell_word(plan_file)
        ),
    }
}
