//! The arguments that the user passes on to Helm with `--helm-arg`.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

const WRITES_OLD_CRDS: &str = "on a failure, Helm would write the old CRDs over objects that are being migrated. \
                               Use crdplan rollback instead";
const REPLACES_CRDS: &str = "replacing a CRD removes the annotations that protect it";
const CHOOSES_CLUSTER: &str = "Helm has to work on the same cluster and release as crdplan. Use crdplan's own flags";
const SKIPS_THE_UPGRADE: &str = "the release would not be upgraded. Use crdplan apply --dry-run";
const CHANGES_OUTPUT: &str = "crdplan reads Helm's output";

#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// Everything but the post-renderer, in the order given.
    pub passed_on: Vec<String>,
    /// Helm takes one post-renderer, which has to be crdplan. So crdplan runs the user's.
    pub post_renderer: Option<UserPostRenderer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserPostRenderer {
    /// A program for Helm 3, and the name of a plugin for Helm 4.
    pub name: String,
    pub arguments: Vec<String>,
}

impl Arguments {
    pub fn parse(given: &[String]) -> Result<Self> {
        let mut passed_on = Vec::new();
        let mut renderer = None;
        let mut renderer_arguments = Vec::new();
        let mut given = given.iter();
        while let Some(argument) = given.next() {
            let (flag, attached) = match argument.split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (argument.as_str(), None),
            };
            if let Some(reason) = objection_to(flag)
                && attached != Some("false")
            {
                bail!("--helm-arg {flag} cannot be used: {reason}");
            }
            let mut value = || {
                let value = attached.or_else(|| given.next().map(String::as_str));
                value.map(str::to_owned).with_context(|| format!("--helm-arg {flag} needs a value"))
            };
            match flag {
                "--post-renderer" => {
                    // A later post-renderer replaces an earlier one, as when `apply` repeats what `plan` was given.
                    if renderer.replace(value()?).is_some() {
                        renderer_arguments.clear();
                    }
                }
                "--post-renderer-args" => renderer_arguments.push(value()?),
                _ => passed_on.push(argument.clone()),
            }
        }
        let post_renderer = renderer.map(|name| UserPostRenderer { name, arguments: renderer_arguments });
        Ok(Self { passed_on, post_renderer })
    }

    pub fn skips_hooks(&self) -> bool {
        self.has_switch("--no-hooks")
    }

    pub fn takes_ownership(&self) -> bool {
        self.has_switch("--take-ownership")
    }

    fn has_switch(&self, flag: &str) -> bool {
        self.passed_on.iter().any(|argument| argument.strip_suffix("=true").unwrap_or(argument) == flag)
    }
}

fn objection_to(flag: &str) -> Option<&'static str> {
    match flag {
        "--atomic" | "--rollback-on-failure" => Some(WRITES_OLD_CRDS),
        "--force" | "--force-replace" => Some(REPLACES_CRDS),
        "--dry-run" => Some(SKIPS_THE_UPGRADE),
        "--output" | "-o" => Some(CHANGES_OUTPUT),
        "--namespace" | "-n" | "--kubeconfig" => Some(CHOOSES_CLUSTER),
        _ if flag.starts_with("--kube-") => Some(CHOOSES_CLUSTER),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Arguments> {
        Arguments::parse(&text.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn the_post_renderer_is_taken_out_in_either_spelling() {
        let parsed = parse("--timeout 1m --post-renderer ./mine --post-renderer-args=a=b --force-conflicts").unwrap();
        assert_eq!(parsed.passed_on, ["--timeout", "1m", "--force-conflicts"]);
        assert_eq!(
            parsed.post_renderer,
            Some(UserPostRenderer { name: "./mine".into(), arguments: vec!["a=b".into()] })
        );
    }

    #[test]
    fn flags_that_would_undo_the_protection_are_refused() {
        for flag in ["--atomic", "--rollback-on-failure=true", "--force", "--kube-context=other", "--dry-run=server"] {
            assert!(parse(flag).is_err(), "{flag}");
        }
        assert!(parse("--atomic=false").is_ok());
    }
}
