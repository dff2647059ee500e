//! crdplan as the post-renderer of the Helm that it runs.
//!
//! The parent process leaves [`Instructions`] in a private folder, and tells Helm to run this same program with a hidden
//! command. That child runs the user's own post-renderer first, and then follows the instructions. It needs no cluster.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::live_specs;
use super::manifest::{Manifest, is_hook};
use super::plugin::{self, Program};
use super::private_folder::PrivateFolder;
use super::program::{Helm, Major};
use crate::crd::{Crd, object};
use crate::json::Value;
use crate::manifest;
use crate::program::Command;
use crate::words::listed;

/// The hidden command of crdplan that Helm runs. Its one argument is the private folder.
pub const COMMAND: &str = "helm-post-renderer";
const PLUGIN_NAME: &str = "crdplan-run";
const PROGRAM_VARIABLE: &str = "CRDPLAN_EXECUTABLE";
const INSTRUCTIONS_FILE: &str = "instructions.json";
const CAPTURE_FILE: &str = "rendered.yaml";

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Records the render, and gives Helm none of it to check.
    Capture,
    /// Records the render, and gives Helm all of it to check but the CRDs and the objects of their API groups. Helm
    /// would refuse those before the plan has installed the CRDs and made the release their owner.
    CaptureAndCheck { groups: BTreeSet<String> },
    /// Gives each CRD its live spec. `live` holds the manifest of every CRD that the chart is expected to render.
    SubstituteLiveSpecs { live: Vec<Value> },
}

impl Task {
    pub fn substituting(live: &[Crd]) -> Self {
        Self::SubstituteLiveSpecs { live: live.iter().map(Crd::to_manifest).collect() }
    }
}

#[derive(Serialize, Deserialize)]
struct Instructions {
    user_renderer: Option<Program>,
    task: Task,
}

/// The parent's side. The folder is private, as a render holds the release's Secrets.
pub struct PostRenderer {
    pub folder: PrivateFolder,
}

impl PostRenderer {
    pub fn new(user_renderer: Option<Program>, task: Task) -> Result<Self> {
        let mut folder = PrivateFolder::new()?;
        folder.write(INSTRUCTIONS_FILE, &serde_json::to_vec(&Instructions { user_renderer, task })?)?;
        folder.write(CAPTURE_FILE, b"")?;
        Ok(Self { folder })
    }

    pub fn attach(&self, helm: &Helm, command: &mut Command) -> Result<()> {
        let this_program = std::env::current_exe().context("cannot find crdplan's own executable")?;
        match &helm.major {
            Major::Three => {
                command.arg("--post-renderer").arg(this_program).args(["--post-renderer-args", COMMAND]);
            }
            Major::Four { plugin_folders } => {
                let own_plugins = self.folder.path().join("plugins");
                let plugin = own_plugins.join(PLUGIN_NAME);
                fs::create_dir_all(&plugin)?;
                let definition = plugin::post_renderer_definition(PLUGIN_NAME, PROGRAM_VARIABLE, COMMAND);
                fs::write(plugin.join("plugin.yaml"), manifest::to_yaml(&definition))?;
                // The user's plugins stay in reach, since one may be what downloads the chart.
                let all: OsString = std::env::join_paths([&own_plugins].into_iter().chain(plugin_folders))?;
                command
                    .env("HELM_PLUGINS", all)
                    .env(PROGRAM_VARIABLE, this_program)
                    .args(["--post-renderer", PLUGIN_NAME]);
            }
        }
        command.arg("--post-renderer-args").arg(self.folder.path());
        Ok(())
    }

    /// What Helm rendered, after the user's post-renderer. Helm 4 runs no post-renderer for a chart without templates.
    pub fn captured(&self) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join(CAPTURE_FILE))?)
    }
}

/// The child's side: returns what Helm is to go on with.
pub fn follow_instructions(folder: &Path, mut rendered: String) -> Result<String> {
    let file = folder.join(INSTRUCTIONS_FILE);
    let bytes = fs::read(&file).with_context(|| format!("{}: cannot read it", file.display()))?;
    let instructions: Instructions = crate::json::parse(&bytes)?.decode()?;
    if let Some(program) = &instructions.user_renderer {
        rendered = run_user_renderer(program, &rendered)?;
    }
    let output = match instructions.task {
        Task::Capture => {
            fs::write(folder.join(CAPTURE_FILE), &rendered)?;
            String::new()
        }
        Task::CaptureAndCheck { groups } => {
            fs::write(folder.join(CAPTURE_FILE), &rendered)?;
            without_crds_and_their_objects(&rendered, groups)?
        }
        Task::SubstituteLiveSpecs { live } => with_live_specs(&rendered, &live)?,
    };
    // Helm takes empty output for a failure.
    Ok(if output.trim().is_empty() { "# No resources.\n".to_owned() } else { output })
}

fn without_crds_and_their_objects(rendered: &str, mut groups: BTreeSet<String>) -> Result<String> {
    let mut manifest = Manifest::parse(rendered)?;
    let crds = manifest.resources().filter(|resource| resource.is_crd());
    groups.extend(crds.filter_map(|crd| crd.value["spec"]["group"].as_str()).map(str::to_owned));
    manifest.retain(|resource| {
        let waits_for_the_plan = Crd::is_crd(resource) || groups.contains(object::group_version(resource).0);
        is_hook(resource) || !waits_for_the_plan
    });
    Ok(manifest.to_string())
}

fn with_live_specs(rendered: &str, live: &[Value]) -> Result<String> {
    let live: Vec<_> = live.iter().map(Crd::from_json).collect::<Result<_, _>>()?;
    let mut manifest = Manifest::parse(rendered)?;
    let found = manifest.templated_crd_names();
    let expected: BTreeSet<_> = live.iter().map(|crd| crd.name.clone()).collect();
    ensure!(
        found == expected,
        "the chart does not render the same CRDs each time: {} came or went",
        listed(found.symmetric_difference(&expected))
    );
    live_specs::substitute(&mut manifest, &live)?;
    Ok(manifest.to_string())
}

fn run_user_renderer(program: &Program, input: &str) -> Result<String> {
    let output = Command::new(&program.command)
        .args(&program.arguments)
        .envs(&program.environment)
        .input(input)
        .inherit_stderr()
        .output_blocking()
        .with_context(|| format!("cannot start the post-renderer {}", program.command))?;
    ensure!(output.status.success(), "the post-renderer {} failed ({})", program.command, output.status);
    let text = String::from_utf8(output.stdout)?;
    ensure!(!text.trim().is_empty(), "the post-renderer {} printed nothing", program.command);
    Ok(text)
}
