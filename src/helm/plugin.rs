//! Helm 4's post-renderer plugins: the definition of crdplan's own, and the program behind the user's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::arguments::UserPostRenderer;
use super::program::Major;
use crate::json::{Value, json};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

/// Helm splits a plugin's command at spaces before it expands variables, so the program's path is given in one.
pub fn post_renderer_definition(name: &str, program_variable: &str, argument: &str) -> Value {
    let command = json!({"command": format!("${{{program_variable}}}"), "args": [argument]});
    json!({
        "apiVersion": "v1", "type": "postrenderer/v1", "name": name, "version": env!("CARGO_PKG_VERSION"),
        "runtime": "subprocess", "runtimeConfig": {"platformCommand": [command]},
    })
}

/// The program that this Helm would run for the user's `--post-renderer`.
pub fn resolve(renderer: &UserPostRenderer, major: &Major) -> Result<Program> {
    let mut program = match major {
        Major::Three => Program { command: renderer.name.clone(), arguments: Vec::new(), environment: BTreeMap::new() },
        Major::Four { plugin_folders } => find_plugin(&renderer.name, plugin_folders)?,
    };
    program.arguments.extend(renderer.arguments.iter().cloned());
    Ok(program)
}

fn find_plugin(name: &str, plugin_folders: &[PathBuf]) -> Result<Program> {
    for entry in plugin_folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten() {
        let folder = entry?.path();
        let Ok(text) = fs::read_to_string(folder.join("plugin.yaml")) else { continue };
        let Ok(definition) = serde_yaml::from_str::<Value>(&text) else { continue };
        if definition["name"] == name && definition["type"] == "postrenderer/v1" {
            return program_of(&definition, &folder)
                .with_context(|| format!("the Helm plugin in {}", folder.display()));
        }
    }
    bail!(
        "Helm 4 takes the name of a plugin as its --post-renderer, and `helm plugin list` has no post-renderer {name}"
    )
}

fn program_of(definition: &Value, folder: &Path) -> Result<Program> {
    ensure!(definition["runtime"] == "subprocess", "crdplan can run only a plugin with `runtime: subprocess`");
    let (os, architecture) = go_platform();
    let fits = |value: &Value, own: &str| value.as_str().is_none_or(|text| text.is_empty() || text == own);
    let commands = definition["runtimeConfig"]["platformCommand"].as_array().into_iter().flatten();
    let chosen = commands
        .filter(|command| fits(&command["os"], os) && fits(&command["arch"], architecture))
        .max_by_key(|command| (command["os"] == os, command["arch"] == architecture))
        .context("it has no platformCommand for this system")?;

    let environment = BTreeMap::from([
        ("HELM_PLUGIN_NAME".to_owned(), definition["name"].as_str().unwrap_or_default().to_owned()),
        ("HELM_PLUGIN_DIR".to_owned(), folder.display().to_string()),
    ]);
    let mut words: Vec<&str> = chosen["command"].as_str().unwrap_or_default().split_whitespace().collect();
    words.extend(chosen["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
    let mut words = words.into_iter().map(|word| expand_variables(word, &environment));
    let command = words.next().context("its platformCommand is empty")?;
    let arguments = words.collect();
    Ok(Program { command, arguments, environment })
}

fn go_platform() -> (&'static str, &'static str) {
    let os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    (os, architecture)
}

/// Replaces `$NAME` and `${NAME}`, as Helm does in a plugin's command.
fn expand_variables(text: &str, own: &BTreeMap<String, String>) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{(\w+)\}|\$(\w+)").expect("a valid pattern"));
    let value = |found: &Captures<'_>| {
        let (_, [name]) = found.extract();
        own.get(name).cloned().or_else(|| std::env::var(name).ok()).unwrap_or_default()
    };
    VARIABLE.replace_all(text, value).into_owned()
}
