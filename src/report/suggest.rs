//! A rules file made of the findings' suggestions.

use std::collections::HashSet;

use super::escape::terminal_safe;
use super::outline::{rule_item, subject};
use crate::check::Finding;
use crate::plan::API_VERSION;
use crate::rules::PLACEHOLDER;

pub const HOW_TO_USE_RULES: &str = "Rules go into a file that starts with the lines below. Replace every `FILL-IN`, and \
    run the same command again with `--rules FILE`. `--suggest-rules FILE` writes that file with every suggested rule.";
const COMMENT_WIDTH: usize = 116;

pub fn file_header() -> String {
    format!("apiVersion: {API_VERSION}\nkind: Rules\nrules:\n")
}

/// The likeliest rule of each open decision is active. Every other suggestion is a comment.
pub fn suggested_rules(findings: &[Finding]) -> String {
    let mut file = format!(
        "# Suggested by crdplan. These are guesses, and some let data go: read each one before you use it.\n\
         # Replace every {PLACEHOLDER}. A rule in a comment is an alternative, or is optional.\n{}",
        file_header()
    );
    let decisions = || findings.iter().filter(|finding| finding.decision);
    let optional = findings.iter().filter(|it| !it.decision && it.accepted.is_none() && !it.suggestions.is_empty());
    let active: HashSet<_> = decisions().filter_map(|finding| finding.suggestions.first()).collect();
    let mut written = HashSet::new();
    for finding in decisions().chain(optional) {
        let role = if finding.decision { "Decides" } else { "Optional, for" };
        let mut lines = vec![format!("# {role} {}: {}", finding.check, subject(finding))];
        lines.extend(textwrap::wrap(&finding.consequence, COMMENT_WIDTH).iter().map(|line| format!("#   {line}")));
        if finding.suggestions.is_empty() {
            lines.push(format!("#   No rule settles this. {}", finding.remedy));
        }
        for (index, rule) in finding.suggestions.iter().enumerate() {
            let settles_the_decision = finding.decision && index == 0;
            if settles_the_decision && written.insert(rule) {
                lines.push(rule_item(rule));
            } else if active.contains(rule) {
                lines.push(format!("#   Active elsewhere in this file: {rule}"));
            } else {
                lines.push(format!("# {}", rule_item(rule)));
            }
        }
        file.push('\n');
        file.extend(lines.iter().map(|line| terminal_safe(line) + "\n"));
    }
    file
}
