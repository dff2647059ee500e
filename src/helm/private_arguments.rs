//! The arguments of a plan that can hold secrets: `--set`, `--helm-arg`, and URLs with credentials. The plan is shared
//! and reviewed, so they are kept in a file beside it that only its owner can read, and then with the run.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::input::ChartInput;
use crate::address;
use crate::plan::model::helm::HelmUpgrade;

/// The first has no `urls`.
const API_VERSIONS: [&str; 2] = ["crdplan/v1", "crdplan/v2"];
/// The plan itself says whether these were given.
const IN_THE_PLAN: [&str; 2] = ["--install", "--reset-values"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PrivateArguments {
    api_version: String,
    kind: String,
    /// The checksum of the plan that they belong to.
    plan: String,
    set: Vec<String>,
    helm_arguments: Vec<String>,
    /// Those of the chart and the values files that the plan has without their credentials.
    #[serde(default)]
    urls: Vec<String>,
}

impl PrivateArguments {
    /// None if the plan can hold all of the input.
    pub fn of(input: &ChartInput) -> Option<Self> {
        let places = input.values_files.iter().chain([&input.chart]);
        let arguments = Self {
            api_version: API_VERSIONS[1].into(),
            kind: "HelmArguments".into(),
            plan: String::new(),
            set: input.set.clone(),
            helm_arguments: input
                .helm_arguments
                .iter()
                .filter(|it| !IN_THE_PLAN.contains(&it.as_str()))
                .cloned()
                .collect(),
            urls: places.filter(|place| address::shown(place) != **place).cloned().collect(),
        };
        [&arguments.set, &arguments.helm_arguments, &arguments.urls]
            .iter()
            .any(|list| !list.is_empty())
            .then_some(arguments)
    }

    /// The planned upgrade's input, with what was `given` again in its place. Its `helm_arguments` come last.
    pub fn complete(&self, planned: &HelmUpgrade, given: &ChartInput) -> ChartInput {
        // Two URLs can differ in their query alone, and the list has them in this same order.
        let mut urls = self.urls.iter().peekable();
        let mut locate = |place: &String| match urls.next_if(|url| address::shown(url) == *place) {
            Some(url) => url.clone(),
            // A relative path is looked for here, and then where the plan was made. The digests show whether it is right.
            None if !Path::new(place).exists() && planned.folder.join(place).exists() => {
                planned.folder.join(place).display().to_string()
            }
            None => place.clone(),
        };
        let values_files = planned.values_files.iter().map(&mut locate).collect();
        let chart = locate(&planned.chart);
        let in_the_plan = [(planned.skips_hooks, "--no-hooks"), (planned.resets_values, "--reset-values")];
        let in_the_plan: Vec<_> =
            in_the_plan.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_string()).collect();
        ChartInput {
            chart: if given.chart.is_empty() { chart } else { given.chart.clone() },
            version: Some(planned.to.version.clone()),
            values_files: if given.values_files.is_empty() { values_files } else { given.values_files.clone() },
            set: if given.set.is_empty() { &self.set } else { &given.set }.clone(),
            helm_arguments: [self.helm_arguments.as_slice(), &in_the_plan, &given.helm_arguments].concat(),
            plan_file: None,
        }
    }

    pub fn path_beside(plan_file: &Path) -> PathBuf {
        plan_file.with_added_extension("helm-args")
    }

    pub fn to_json(&self, plan_checksum: &str) -> String {
        crate::json::json!(Self { plan: plan_checksum.into(), ..self.clone() }).to_string()
    }

    pub fn from_json(bytes: &[u8], plan_checksum: &str) -> Result<Self> {
        // The parser's own error could quote a value.
        let saved: Self = serde_json::from_slice(bytes).ok().context("it is damaged")?;
        ensure!(
            API_VERSIONS.contains(&saved.api_version.as_str()),
            "it is {}, and needs a newer crdplan",
            saved.api_version
        );
        ensure!(saved.plan == plan_checksum, "it belongs to another plan");
        Ok(saved)
    }

    pub fn save(&self, path: &Path, plan_checksum: &str) -> Result<()> {
        let write = || -> Result<()> {
            // A temporary file is created for its owner alone.
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
            writeln!(file, "{}", self.to_json(plan_checksum))?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("{}: cannot write it", path.display()))
    }

    /// None if there is no such file.
    pub fn load(path: &Path, plan_checksum: &str) -> Result<Option<Self>> {
        let read = || Self::from_json(&std::fs::read(path)?, plan_checksum);
        path.exists()
            .then(read)
            .transpose()
            .with_context(|| format!("{}: cannot use these Helm arguments", path.display()))
    }
}
