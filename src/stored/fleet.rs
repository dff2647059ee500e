//! A folder with a plan for each cluster, and an index that gives their contexts and their order.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::file::write_text;
use crate::manifest;
use crate::plan::{API_VERSION, Plan};

const INDEX_FILE: &str = "fleet.json";
const INDEX_KIND: &str = "Fleet";
/// A context's name can hold anything: on EKS it is an ARN, with colons and a slash.
const NOT_IN_A_FILE_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@');

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    api_version: String,
    kind: String,
    clusters: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    context: String,
    /// Why the latest attempt gave no plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// What became of planning for one kubeconfig context.
pub struct ClusterPlan {
    pub context: String,
    /// The plan, or why there is none.
    pub plan: Result<Plan, String>,
}

pub struct Folder {
    pub path: PathBuf,
    index: Index,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let file = path.join(INDEX_FILE);
        ensure!(
            file.exists(),
            "{}: this folder has no {INDEX_FILE}, so `plan --contexts --out` did not write it; name a plan's file",
            path.display()
        );
        let document = manifest::read_one(&file)?.value;
        ensure!(
            document["apiVersion"] == API_VERSION && document["kind"] == INDEX_KIND,
            "{}: this crdplan reads a {INDEX_KIND} of {API_VERSION}, and the file is not one",
            file.display()
        );
        let index = document.decode().with_context(|| format!("{}: it is damaged", file.display()))?;
        Ok(Self { path: path.to_owned(), index })
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        if path.join(INDEX_FILE).exists() {
            return Self::open(path);
        }
        fs::create_dir_all(path).with_context(|| format!("{}: cannot create a folder there", path.display()))?;
        let index = Index { api_version: API_VERSION.into(), kind: INDEX_KIND.into(), clusters: Vec::new() };
        Ok(Self { path: path.to_owned(), index })
    }

    pub fn plan_path(&self, context: &str) -> PathBuf {
        self.path.join(format!("{}.yaml", file_name(context)))
    }

    pub fn contexts(&self) -> Vec<String> {
        self.index.clusters.iter().map(|entry| entry.context.clone()).collect()
    }

    /// Lists a cluster whose plan has been saved, or whose planning failed. It keeps its place in the order.
    pub fn record(&mut self, cluster: &ClusterPlan) {
        let entry = Entry { context: cluster.context.clone(), error: cluster.plan.as_ref().err().cloned() };
        match self.index.clusters.iter_mut().find(|earlier| earlier.context == entry.context) {
            Some(earlier) => *earlier = entry,
            None => self.index.clusters.push(entry),
        }
    }

    pub fn remove(&mut self, context: &str) {
        self.index.clusters.retain(|entry| entry.context != context);
    }

    pub fn save(&self) -> Result<()> {
        write_text(&self.path.join(INDEX_FILE), &(serde_json::to_string_pretty(&self.index)? + "\n"))
    }

    /// The plans of the selected clusters, in the folder's order.
    pub fn read(&self, is_selected: impl Fn(&String) -> bool) -> Result<Vec<ClusterPlan>> {
        let mut clusters = Vec::new();
        for entry in self.index.clusters.iter().filter(|entry| is_selected(&entry.context)) {
            let plan = match &entry.error {
                Some(error) => Err(error.clone()),
                None => Ok(super::plan::read(&self.plan_path(&entry.context))?),
            };
            clusters.push(ClusterPlan { context: entry.context.clone(), plan });
        }
        Ok(clusters)
    }
}

pub fn file_name(context: &str) -> String {
    let name = utf8_percent_encode(context, NOT_IN_A_FILE_NAME).to_string();
    // A leading dot would hide the file, and `..` would name the parent folder.
    name.strip_prefix('.').map_or_else(|| name.clone(), |rest| format!("%2E{rest}"))
}

#[test]
fn a_context_is_one_file_name() {
    assert_eq!(file_name("admin@prod-1"), "admin@prod-1");
    assert_eq!(file_name("arn:aws:eks:eu-west-1:1:cluster/a"), "arn%3Aaws%3Aeks%3Aeu-west-1%3A1%3Acluster%2Fa");
    assert_eq!(file_name("../up"), "%2E.%2Fup");
}
