//! The command line: one file a command.

mod apply;
mod audit;
mod connection;
mod console;
mod conversion;
mod diff;
mod drift;
mod fix;
mod fleet;
mod forget;
mod helm_options;
mod job;
mod output;
mod plan;
mod planning_options;
mod post_render;
mod recover;
mod reference;
mod report;
mod role;
mod rollback;
mod rules;
mod run_options;
mod run_progress;
mod saved;
mod simulate;
mod snapshot;
mod source;
mod status;
mod step_lines;
mod target;
mod terminal;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::cluster::Connection;
use crate::threads;

const EXIT_CODES: &str = "\
Exit codes:
  0  Done. For plan: no decision is open
  1  Could not finish
  2  Wrong usage
  3  A person must decide something, --fail-on was met, or there is drift
  4  Stopped at the gate: merge and run it again, or upgrade the operator and add --operator-upgraded";

/// Plan and run Kubernetes CRD upgrades without losing stored data
#[derive(Parser)]
#[command(name = "crdplan", version, after_help = EXIT_CODES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: connection::ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say which object would lose which value, and write the plan that avoids it. Changes nothing
    Plan(plan::Args),
    /// For authors: say which changes to a CRD can harm some valid object. Needs no cluster and no objects
    Diff(diff::Args),
    /// Say what would block or damage the next upgrade of any CRD in a cluster. Changes nothing
    Audit(audit::Args),
    /// Plan the return of values that an earlier upgrade hid or erased. Changes nothing
    Recover(recover::Args),
    /// Show each object as it would read back if the new CRDs were applied with no plan
    Simulate(simulate::Args),
    /// Render a saved plan again, in any format
    Report(report::Args),
    /// Run a plan, asking before each phase. It can be stopped at any moment and run again
    Apply(apply::Args),
    /// Show which steps of a plan are done, by whom, and what comes next. With no plan, list the cluster's runs
    Status(status::Args),
    /// Remove all that the cluster holds of finished runs. They can then no longer be rolled back
    Forget(forget::Args),
    /// Print the values that a run has saved in the cluster, an object a line. They can be secrets
    Saved(saved::Args),
    /// Return to the CRDs and values from before a plan ran, keeping what others edited since
    Rollback(rollback::Args),
    /// Save the CRDs and objects that an upgrade concerns, for planning away from the cluster
    Snapshot(snapshot::Args),
    /// Compare the manifests kept in Git with the objects, and with the new CRDs
    Drift(drift::Args),
    /// Edit the manifests kept in Git in place, as an upgrade changes their objects
    Fix(fix::Args),
    /// Print the Job, volume and least-privilege role that run a plan inside the cluster
    Job(job::Args),
    /// Print a service account and a read-only role with which a CI job can plan
    Role(role::Args),
    /// Put the additions that the cluster's CRDs record into the manifests on standard input. A Helm post-renderer
    ///
    /// Helm 3: helm upgrade ... --post-renderer crdplan --post-renderer-args post-render
    ///
    /// Helm 4: install the plugin helm-plugins/helm4, then helm upgrade ... --post-renderer crdplan
    PostRender,
    #[command(name = crate::helm::POST_RENDERER_COMMAND, hide = true)]
    HelmPostRenderer { folder: std::path::PathBuf },
    /// Explain a check, or list them all
    Explain {
        /// The id in a finding, such as field-pruned
        #[arg(value_parser = reference::check_ids(), hide_possible_values = true)]
        check: Option<String>,
    },
    /// Print the JSON Schema of a file format
    Schema { format: crate::report::SchemaOf },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in roff
    Man,
}

/// How a command that finished has ended. One that could not finish is an error instead.
#[derive(Clone, Copy)]
enum Outcome {
    Done = 0,
    NeedsAPerson = 3,
    AtTheGate = 4,
}

impl Command {
    fn run(self, connection: &Connection) -> anyhow::Result<Outcome> {
        match self {
            Self::Plan(args) => plan::run(args, connection),
            Self::Diff(args) => diff::run(args, connection),
            Self::Audit(args) => audit::run(args, connection),
            Self::Recover(args) => recover::run(args, connection),
            Self::Simulate(args) => simulate::run(args, connection),
            Self::Report(args) => report::run(args, connection),
            Self::Apply(args) => apply::run(args, connection),
            Self::Status(args) => status::run(args, connection),
            Self::Saved(args) => saved::run(args, connection),
            Self::Forget(args) => forget::run(args, connection),
            Self::Rollback(args) => rollback::run(args, connection),
            Self::Job(args) => job::run(args, connection),
            Self::Role(args) => role::run(args, connection),
            Self::Snapshot(args) => snapshot::run(args, connection),
            Self::Drift(args) => drift::run(args, connection),
            Self::Fix(args) => fix::run(args),
            Self::PostRender => post_render::run(connection),
            Self::HelmPostRenderer { folder } => post_render::run_for_own_helm(&folder),
            Self::Explain { check } => reference::explain(check.as_deref()),
            Self::Schema { format } => reference::schema(format),
            Self::Completions { shell } => reference::completions(shell),
            Self::Man => reference::man(),
        }
    }
}

/// Runs the command in the process's arguments.
pub fn run() -> ExitCode {
    #[cfg(unix)]
    crate::program::supervise_if_asked();
    threads::size_allocator_arenas();
    let Cli { command, connection } = Cli::parse();
    let work = || -> anyhow::Result<Outcome> {
        crate::log::start()?;
        const CANNOT: &str = "cannot start a thread; is `ulimit -v` below 1 GB?";
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads::pool_size());
        pool.stack_size(threads::stack_size()).build_global().context(CANNOT)?;
        let worker = std::thread::Builder::new().stack_size(threads::stack_size());
        let worker = worker.spawn(move || command.run(&connection.into())).context(CANNOT)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    };
    work().map_or_else(
        |error| {
            terminal::log(&format!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |outcome| ExitCode::from(outcome as u8),
    )
}

#[test]
fn a_flag_is_spelt_alike_on_every_command_that_it_suits() {
    use clap::CommandFactory;
    let mut cli = Cli::command();
    cli.build();
    let mut by_flag = std::collections::BTreeMap::<_, Vec<_>>::new();
    for command in cli.get_subcommands() {
        for (flag, option) in command.get_arguments().filter_map(|option| Some((option.get_long()?, option))) {
            by_flag.entry(flag).or_default().push((command.get_name(), (option.get_short(), option.get_num_args())));
        }
    }
    for (flag, uses) in &by_flag {
        assert!(uses.iter().all(|(_, form)| *form == uses[0].1), "--{flag}: {uses:?}");
    }
    for (flag, commands) in [
        ("dry-run", "apply rollback"),
        ("verbose", "plan diff audit recover report apply rollback drift job"),
        ("rules", "plan diff audit recover simulate snapshot drift fix"),
        ("suggest-rules", "plan diff audit recover report"),
        ("contexts", "plan audit report apply status rollback drift"),
        ("helm-release", "plan simulate drift"),
        ("release", "plan simulate snapshot drift"),
    ] {
        for command in commands.split(' ') {
            assert!(by_flag[flag].iter().any(|(name, _)| *name == command), "{command} lacks --{flag}");
        }
    }
}
