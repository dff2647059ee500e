//! The arguments that the user passes on to Helm with `--helm-arg`, and which of Helm's commands gets each.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::assignments::SetFlag;
use crate::address;

const WRITES_OLD_CRDS: &str = "on a failure, Helm would write the old CRDs over objects that are being migrated. \
                               Use crdplan rollback instead";
const REPLACES_CRDS: &str = "replacing a CRD removes the annotations that protect it";
const CHOOSES_CLUSTER: &str = "Helm has to work on the same cluster and release as crdplan. Use crdplan's own flags";
const SKIPS_THE_UPGRADE: &str = "the release would not be upgraded. Use crdplan apply --dry-run";
const CHANGES_OUTPUT: &str = "crdplan reads Helm's output";
const SHOWS_PASSWORD: &str = "every local user could read the password on Helm's command line. \
                              Give it to helm repo add or helm registry login, with --password-stdin";

/// `helm template` refuses these, or takes other values for them. None changes what is rendered.
const NOT_FOR_TEMPLATE: [&str; 5] =
    ["--cleanup-on-fail", "--hide-notes", "--history-max", "--render-subchart-notes", "--server-side"];
/// The flags of an upgrade that `helm rollback` and `helm uninstall` take too.
const FOR_EVERY_CHANGE: [&str; 6] = ["--burst-limit", "--debug", "--no-hooks", "--qps", "--timeout", "--wait"];
const FOR_ROLLBACK: [&str; 4] = ["--cleanup-on-fail", "--force-conflicts", "--server-side", "--wait-for-jobs"];

/// What the user's values go on top of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BaseValues {
    /// The release's own values, and the new chart's defaults.
    #[default]
    Release,
    /// `--reuse-values`: the release's own values, and the old chart's defaults.
    ReleaseAndOldChart,
    /// `--reset-values`: the new chart's defaults alone.
    Chart,
}

#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// The flags that crdplan need not know, in the order given.
    passed_on: Vec<Flag>,
    /// Helm takes one post-renderer, which has to be crdplan. So crdplan runs the user's.
    pub post_renderer: Option<UserPostRenderer>,
    pub values_files: Vec<String>,
    pub assignments: Vec<(SetFlag, String)>,
    pub base_values: BaseValues,
    pub may_install: bool,
}

#[derive(Clone, Debug)]
struct Flag {
    name: String,
    value: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserPostRenderer {
    /// A program for Helm 3, and the name of a plugin for Helm 4.
    pub name: String,
    pub arguments: Vec<String>,
}

impl Arguments {
    pub fn parse(given: &[String]) -> Result<Self> {
        let mut parsed = Self::default();
        let mut renderer = None;
        let mut renderer_arguments = Vec::new();
        for flag in flags(given) {
            let name = flag.name.as_str();
            if let Some(reason) = objection_to(name).filter(|_| flag.is_on()) {
                bail!("--helm-arg {name} cannot be used: {reason}");
            }
            let value = || flag.value.clone().with_context(|| format!("--helm-arg {name} needs a value"));
            match name {
                "--post-renderer" => {
                    // A later post-renderer replaces an earlier one, as when `apply` repeats what `plan` was given.
                    if renderer.replace(value()?).is_some() {
                        renderer_arguments.clear();
                    }
                }
                "--post-renderer-args" => renderer_arguments.push(value()?),
                "--values" | "-f" => parsed.values_files.extend(value()?.split(',').map(str::to_owned)),
                "--set" => parsed.assignments.push((SetFlag::Typed, value()?)),
                "--set-json" => parsed.assignments.push((SetFlag::Json, value()?)),
                "--set-string" => parsed.assignments.push((SetFlag::String, value()?)),
                "--set-literal" => parsed.assignments.push((SetFlag::Literal, value()?)),
                "--install" | "-i" => parsed.may_install = flag.is_on(),
                "--reset-values" if flag.is_on() => parsed.base_values = BaseValues::Chart,
                "--reuse-values" if flag.is_on() => parsed.base_values = BaseValues::ReleaseAndOldChart,
                "--reset-values" | "--reuse-values" | "--reset-then-reuse-values" => {}
                _ => parsed.passed_on.push(flag),
            }
        }
        parsed.post_renderer = renderer.map(|name| UserPostRenderer { name, arguments: renderer_arguments });
        Ok(parsed)
    }

    /// Refuses the arguments that hold a password and that Helm can take in no other way.
    pub fn check_for_passwords(given: &[String]) -> Result<()> {
        let shows_password = |flag: &Flag| {
            flag.name == "--password"
                || (flag.name == "--repo" && flag.value.as_deref().is_some_and(|url| address::shown(url) != url))
        };
        match flags(given).into_iter().find(shows_password) {
            Some(flag) => bail!("--helm-arg {} cannot be used: {SHOWS_PASSWORD}", flag.name),
            None => Ok(()),
        }
    }

    /// What `helm VERB` is given of an upgrade's flags.
    pub fn passed_to(&self, verb: &str) -> Vec<String> {
        let is_taken = |flag: &&Flag| {
            let name = flag.name.as_str();
            match verb {
                "upgrade" => true,
                "template" => !NOT_FOR_TEMPLATE.contains(&name),
                _ => FOR_EVERY_CHANGE.contains(&name) || (verb == "rollback" && FOR_ROLLBACK.contains(&name)),
            }
        };
        let spelt =
            |flag: &Flag| flag.value.as_ref().map_or(flag.name.clone(), |value| format!("{}={value}", flag.name));
        self.passed_on.iter().filter(is_taken).map(spelt).collect()
    }

    pub fn skips_hooks(&self) -> bool {
        self.has_switch("--no-hooks")
    }

    pub fn takes_ownership(&self) -> bool {
        self.has_switch("--take-ownership")
    }

    fn has_switch(&self, name: &str) -> bool {
        self.passed_on.iter().rfind(|flag| flag.name == name).is_some_and(Flag::is_on)
    }
}

impl Flag {
    fn is_on(&self) -> bool {
        self.value.as_deref() != Some("false")
    }
}

/// crdplan gives Helm all its positional arguments, so a word without a dash is the value of the flag before it.
fn flags(given: &[String]) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut given = given.iter().peekable();
    while let Some(argument) = given.next() {
        flags.push(match argument.split_once('=') {
            Some((name, value)) => Flag { name: name.into(), value: Some(value.into()) },
            None => {
                let is_value =
                    |next: &&String| !next.starts_with('-') || *next == "-" || argument == "--post-renderer-args";
                Flag { name: argument.clone(), value: given.next_if(is_value).cloned() }
            }
        });
    }
    flags
}

/// The value that Helm takes for a flag of its command line.
pub fn last_value(given: &[String], name: &str) -> Option<String> {
    flags(given).into_iter().rfind(|flag| flag.name == name)?.value
}

fn objection_to(flag: &str) -> Option<&'static str> {
    match flag {
        "--atomic" | "--rollback-on-failure" => Some(WRITES_OLD_CRDS),
        "--force" | "--force-replace" => Some(REPLACES_CRDS),
        "--dry-run" => Some(SKIPS_THE_UPGRADE),
        "--output" | "-o" | "--hide-secret" => Some(CHANGES_OUTPUT),
        "--namespace" | "-n" | "--kubeconfig" => Some(CHOOSES_CLUSTER),
        _ if flag.starts_with("--kube-") => Some(CHOOSES_CLUSTER),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn each_command_gets_the_flags_that_it_takes() {
        let given =
            "--timeout 1m --post-renderer ./mine --post-renderer-args -a=b --history-max 3 --repo=x --force-conflicts";
        let parsed = Arguments::parse(&words(given)).unwrap();
        assert_eq!(parsed.passed_to("template"), ["--timeout=1m", "--repo=x", "--force-conflicts"]);
        assert_eq!(parsed.passed_to("rollback"), ["--timeout=1m", "--force-conflicts"]);
        assert_eq!(parsed.passed_to("uninstall"), ["--timeout=1m"]);
        assert_eq!(parsed.post_renderer, Some(UserPostRenderer { name: "./mine".into(), arguments: words("-a=b") }));
    }

    #[test]
    fn flags_that_would_undo_the_protection_or_show_a_password_are_refused() {
        for flag in ["--atomic", "--rollback-on-failure=true", "--force", "--kube-context=other", "--dry-run=server"] {
            assert!(Arguments::parse(&words(flag)).is_err(), "{flag}");
        }
        assert!(Arguments::parse(&words("--atomic=false")).is_ok());
        for flags in ["--password hunter2", "--repo=https://ci:hunter2@example.com"] {
            assert!(!Arguments::check_for_passwords(&words(flags)).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
