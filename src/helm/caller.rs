//! Which cluster the Helm works on that has started this process as its post-renderer.
//!
//! Helm tells a command plugin its `--kubeconfig` and `--kube-context` in variables, and a post-renderer nothing. The CRDs
//! of another cluster record no additions, so a post-renderer that read those would keep none.

use std::fs;

use anyhow::{Result, ensure};

use super::arguments::last_value;
use crate::cluster::Connection;

/// `given` is what the post-renderer's own flags say, and it wins.
pub fn as_helm_connects(given: &Connection) -> Result<Connection> {
    let arguments = arguments_of_helm();
    let is_plugin = std::env::var_os("HELM_PLUGIN_NAME").is_some();
    ensure!(
        arguments.is_some() || !is_plugin || given.context.is_some() || std::env::var_os("HELM_KUBECONTEXT").is_some(),
        "post-render cannot tell which cluster Helm works on; add --post-renderer-args=--context=NAME"
    );
    let setting = |flag: &str, variable: &str| {
        let of_flag = arguments.as_deref().and_then(|arguments| last_value(arguments, flag));
        of_flag.or_else(|| std::env::var(variable).ok()).filter(|value| !value.is_empty())
    };
    ensure!(
        setting("--kube-apiserver", "HELM_KUBEAPISERVER").is_none(),
        "Helm was given --kube-apiserver, which post-render does not follow; use a kubeconfig context"
    );
    let kubeconfig = arguments.as_deref().and_then(|arguments| last_value(arguments, "--kubeconfig"));
    Ok(Connection {
        context: given.context.clone().or_else(|| setting("--kube-context", "HELM_KUBECONTEXT")),
        kubeconfig: given.kubeconfig.clone().or(kubeconfig.filter(|path| !path.is_empty()).map(Into::into)),
        ..given.clone()
    })
}

/// The command line of the nearest ancestor that was given a post-renderer, since a script may stand between the two.
/// None without Linux's `/proc`.
fn arguments_of_helm() -> Option<Vec<String>> {
    let mut process = "self".to_owned();
    loop {
        let status = fs::read(format!("/proc/{process}/status")).ok()?;
        process = String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().into();
        let command_line = fs::read(format!("/proc/{process}/cmdline")).ok()?;
        let arguments: Vec<_> = String::from_utf8_lossy(&command_line).split('\0').map(str::to_owned).collect();
        if last_value(&arguments, "--post-renderer").is_some() {
            return Some(arguments);
        }
    }
}
