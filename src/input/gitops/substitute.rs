//! Flux's `postBuild` substitution, which replaces `${NAME}` in the text of each manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

use crate::crd::object;
use crate::json::Value;
use crate::manifest;

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";

#[derive(Default, PartialEq)]
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// Whether some of them are in a ConfigMap or a Secret that could not be read.
    pub is_incomplete: bool,
}

impl Variables {
    /// Returns the expressions whose value is not known.
    pub fn substitute_in(&self, manifest: &mut Value) -> Result<BTreeSet<String>> {
        let mut unknown = BTreeSet::new();
        let is_switched_off = manifest["metadata"]["labels"][SWITCH] == "disabled"
            || object::annotation(manifest, SWITCH) == Some("disabled");
        if is_switched_off || (self.values.is_empty() && !self.is_incomplete) {
            return Ok(unknown);
        }
        let text = manifest::to_yaml(manifest);
        let substituted = self.substitute(&text, &mut unknown);
        if substituted != text {
            let name = format!("{} {}", object::kind(manifest), object::name(manifest));
            *manifest = manifest::read_value(&name, &substituted)
                .with_context(|| format!("{name} is not valid once its variables are substituted"))?;
        }
        Ok(unknown)
    }

    pub fn substitute(&self, text: &str, unknown: &mut BTreeSet<String>) -> String {
        // A default may hold an expression in turn.
        static EXPRESSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\$|\$\{(#?\w+)((?:[^{}]|\{[^{}]*\})*)\}").expect("a valid pattern"));
        let replaced = EXPRESSION.replace_all(text, |found: &Captures<'_>| {
            let Some(name) = found.get(1).map(|name| name.as_str()) else { return "$".to_owned() };
            let (value, operation) = (self.values.get(name).map_or("", String::as_str), &found[2]);
            let default = [":=", ":-", "="].iter().find_map(|operator| operation.strip_prefix(operator));
            let result = match (operation, default) {
                _ if name.starts_with('#') => None,
                (_, Some(default)) if value.is_empty() => Some(self.substitute(default, unknown)),
                ("", _) | (_, Some(_)) => Some(value.to_owned()),
                ("^^", _) => Some(value.to_uppercase()),
                (",,", _) => Some(value.to_lowercase()),
                _ => None,
            };
            if result.is_none() || (self.is_incomplete && !self.values.contains_key(name)) {
                unknown.insert(format!("the value of ${{{name}}}"));
            }
            result.unwrap_or_else(|| value.to_owned())
        });
        replaced.into_owned()
    }
}
