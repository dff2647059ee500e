//! Helm's record of one revision of a release: JSON, gzipped, in base64.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::manifest::Manifest;
use crate::crd::digest;
use crate::installer::helm::HelmRelease;
use crate::json::{self, Value, json};
use crate::plan::model::helm::Digests;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A Secret holds 1 MiB, which real charts unpack to a few tens of MiB at most.
const MAX_UNPACKED_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Deployed,
    /// A Helm command is at work on this revision, or was killed while it was.
    Pending,
    /// `helm uninstall --keep-history` marks only the latest revision so.
    Uninstalled,
    /// Failed or superseded.
    Other,
}

impl Status {
    pub fn from_label(label: &str) -> Self {
        match label {
            "deployed" => Self::Deployed,
            "pending-install" | "pending-upgrade" | "pending-rollback" => Self::Pending,
            "uninstalled" => Self::Uninstalled,
            _ => Self::Other,
        }
    }
}

/// Also what `helm upgrade --output json` prints. It holds the release's values, so it is never shown or saved.
pub struct Record(Value);

impl Record {
    /// Lines about pulling a chart or updating its dependencies may come before the record.
    pub fn from_dry_run(printed: &str) -> Result<Self> {
        let json = printed.lines().rfind(|line| line.starts_with('{')).unwrap_or_default();
        Self::from_json(json.as_bytes()).context("Helm's dry run printed no release")
    }

    fn from_json(bytes: &[u8]) -> Result<Self> {
        Ok(Self(json::parse(bytes)?))
    }

    pub fn decode(text: &[u8]) -> Result<Self> {
        let packed = STANDARD.decode(text)?;
        if !packed.starts_with(&GZIP_MAGIC) {
            return Self::from_json(&packed);
        }
        let mut bytes = Vec::new();
        GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_UNPACKED_BYTES, "it unpacks to over {} MiB", MAX_UNPACKED_BYTES >> 20);
        Self::from_json(&bytes)
    }

    pub fn encode(&self) -> Result<String> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(self.0.to_string().as_bytes())?;
        Ok(STANDARD.encode(encoder.finish()?))
    }

    /// The size that the record would have in its Secret with this manifest.
    pub fn size_with(&self, manifest: &str) -> Result<usize> {
        let mut record = Self(self.0.clone());
        record.set_manifest(manifest);
        Ok(record.encode()?.len())
    }

    /// A release that is uninstalled and installed again has the same name and revision numbers.
    pub fn is_of_same_installation(&self, other: &Self) -> bool {
        self.0["info"]["first_deployed"] == other.0["info"]["first_deployed"] && self.digests() == other.digests()
    }

    pub fn release(&self) -> HelmRelease {
        HelmRelease { namespace: text(&self.0["namespace"]).to_owned(), name: text(&self.0["name"]).to_owned() }
    }

    pub fn chart_name(&self) -> &str {
        text(&self.0["chart"]["metadata"]["name"])
    }

    pub fn chart_version(&self) -> &str {
        text(&self.0["chart"]["metadata"]["version"])
    }

    /// The values that the user gave, without the chart's defaults.
    pub fn user_values(&self) -> Value {
        if self.0["config"].is_object() { self.0["config"].clone() } else { json!({}) }
    }

    /// The rendered templates, without hooks and without the files of crds/.
    pub fn manifest_text(&self) -> &str {
        text(&self.0["manifest"])
    }

    pub fn manifest(&self) -> Result<Manifest> {
        Manifest::parse(self.manifest_text()).with_context(|| format!("the manifest of the release {}", self.release()))
    }

    pub fn set_manifest(&mut self, manifest: &str) {
        self.0["manifest"] = manifest.into();
    }

    pub fn hooks(&self) -> Result<Vec<Value>> {
        let mut resources = Vec::new();
        for hook in self.0["hooks"].as_array().into_iter().flatten() {
            resources.extend(Manifest::parse(text(&hook["manifest"]))?.resources().map(|hook| hook.value.clone()));
        }
        Ok(resources)
    }

    pub fn mark_failed(&mut self, description: &str) {
        self.0["info"]["status"] = "failed".into();
        self.0["info"]["description"] = description.into();
    }

    /// Leaves out the times of the chart's files, which Helm 4 records. A record has no subchart's templates.
    pub fn digests(&self) -> Digests {
        let chart = &self.0["chart"];
        let files = |list: &Value| -> Value {
            list.as_array().into_iter().flatten().map(|file| (text(&file["name"]), file["data"].clone())).collect()
        };
        let content = Value::from(vec![
            self.chart_name().into(),
            self.chart_version().into(),
            chart["metadata"]["appVersion"].clone(),
            chart["values"].clone(),
            files(&chart["templates"]),
            files(&chart["files"]),
        ]);
        Digests { chart: digest(&content), values: digest(&self.user_values()) }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
