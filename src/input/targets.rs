//! The documents behind each argument of `--to`: plain files and folders, a Kustomize folder, or an address.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use crate::cluster;
use crate::manifest::{self, Document};
use crate::program::Command;

const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) async fn read_documents(arguments: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let mut plain_paths = Vec::new();
    for path in arguments {
        let text = path.to_string_lossy();
        if text.starts_with("oci://") || text.ends_with(".tgz") {
            bail!(
                "{text}: this is a Helm chart, which has to be rendered with a release's values; \
                 give it as --chart, with --helm-release [NAMESPACE/]NAME"
            );
        } else if text.starts_with("https://") || text.starts_with("http://") {
            let bytes = cluster::download(&text).await.with_context(|| format!("{text}: cannot fetch it"))?;
            let content = std::io::read_to_string(manifest::decoded(bytes.as_slice()))?;
            documents.extend(manifest::read_text(&text, content.as_bytes())?);
        } else if let Some(kustomization) = find_kustomization(path) {
            documents.extend(render_with_kustomize(path, &kustomization)?);
        } else {
            plain_paths.push(path.clone());
        }
    }
    documents.extend(manifest::read_all(&plain_paths)?);
    Ok(documents)
}

/// The outermost kustomization file at or below a path.
fn find_kustomization(path: &Path) -> Option<PathBuf> {
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| !is_hidden(entry)).flatten();
    let found = entries.filter(|entry| KUSTOMIZATION_NAMES.iter().any(|name| entry.file_name() == *name));
    found.min_by_key(walkdir::DirEntry::depth).map(walkdir::DirEntry::into_path)
}

/// Read as loose files, a base would lack what the patches add, such as its conversion webhook.
fn render_with_kustomize(argument: &Path, kustomization: &Path) -> Result<Vec<Document>> {
    let folder = kustomization.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let advice = format!("render it with `kubectl kustomize {}`, and pipe that to --to -", folder.display());
    ensure!(
        argument == folder || argument == kustomization,
        "{}: it holds the Kustomize folder {}, whose files cannot be read one by one; give that folder itself, or {advice}",
        argument.display(),
        folder.display()
    );
    let output = Command::new("kubectl").subcommand("kustomize").arg(std::path::absolute(folder)?).output_blocking();
    let output = output.with_context(|| {
        format!("{}: this is a Kustomize folder, and kubectl cannot be run; {advice}", folder.display())
    })?;
    ensure!(
        output.status.success(),
        "{}: this Kustomize folder must be rendered, and kubectl kustomize failed: {}",
        folder.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let mut documents = manifest::read_text(&kustomization.to_string_lossy(), &output.stdout)?;
    // The render's line numbers mean nothing in any file.
    for document in &mut documents {
        document.location.line = 1;
    }
    Ok(documents)
}
