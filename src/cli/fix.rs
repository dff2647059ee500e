//! `crdplan fix`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;

use super::rules::RulesArg;
use super::{Outcome, terminal};
use crate::fix::take_over;
use crate::ops::fix::{FixRequest, FixedFile, Upgrade, fix};
use crate::report::terminal_safe;
use crate::words::counted;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("upgrade").required(true).args(["plan", "to"]))]
pub struct Args {
    /// The manifests to edit: files or folders. What .gitignore names in a folder is left out
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Change the manifests as this plan changes their objects, and add its additions to the CRDs
    #[arg(long, value_name = "PLAN", conflicts_with_all = ["from", "rules"])]
    plan: Option<PathBuf>,
    /// The new CRDs: files or folders
    #[arg(long, value_name = "PATH", num_args = 1..)]
    to: Vec<PathBuf>,
    /// The old CRDs. A copy rule needs them
    #[arg(long, value_name = "PATH", num_args = 1..)]
    from: Vec<PathBuf>,
    #[command(flatten)]
    rules: RulesArg,
    /// Print the diff and write nothing. Exits 3 if there is one
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let upgrade = match &args.plan {
        Some(plan) => Upgrade::Plan(plan.clone()),
        None => Upgrade::Crds { from: args.from, to: args.to, rules: args.rules.read()? },
    };
    let (mut changed, mut left) = (0, 0);
    let request = FixRequest { paths: args.paths, upgrade, only_checks: args.check };
    let without_place = fix(&request, &terminal::ReadingProgress, |file| {
        changed += u64::from(file.is_changed);
        left += file.left.len() as u64;
        print(&file)
    })?;

    for paragraph in take_over::advice(&without_place, &args.plan.unwrap_or_default().to_string_lossy()) {
        terminal::log(&paragraph.lines().map(terminal_safe).collect::<Vec<_>>().join("\n"));
    }
    let edits = match (changed, args.check) {
        (0, _) if left == 0 && without_place.is_empty() => "No manifest needs a change.".to_owned(),
        (_, true) => format!("{} would be edited.", counted(changed, "file")),
        (_, false) => format!("Edited {}.", counted(changed, "file")),
    };
    let by_hand =
        if left > 0 { format!(" Edit {} by hand, as named above.", counted(left, "place")) } else { String::new() };
    terminal::log(&(edits + &by_hand));
    let needs_a_person = left > 0 || !without_place.is_empty() || (args.check && changed > 0);
    Ok(if needs_a_person { Outcome::NeedsAPerson } else { Outcome::Done })
}

/// The diff, or else the name of a file that was edited, goes to standard output.
fn print(file: &FixedFile) -> Result<()> {
    let name = file.path.strip_prefix(".").unwrap_or(&file.path).to_string_lossy();
    let name = terminal_safe(&name);
    for left in &file.left {
        terminal::log(&format!("{name}:{}: not edited: {}", left.line, terminal_safe(&left.reason)));
    }
    let text = match (file.is_changed, &*file.diff) {
        (false, _) => return Ok(()),
        (true, "") => format!("{name}\n"),
        // In a pipe the diff is exact, so that it can be applied.
        (true, diff) if std::io::stdout().is_terminal() => {
            diff.lines().map(|line| terminal_safe(line) + "\n").collect()
        }
        (true, diff) => diff.to_owned(),
    };
    terminal::print_data(text.as_bytes()).map(drop)
}
