//! The options that `apply` and `rollback` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Outcome;
use super::connection::cluster_flags;
use super::console::{Questions, Terminal, stop_on_signal};
use super::fleet::{self, ContextArgs, Member, Order};
use super::terminal::log;
use crate::apply::run_id::DEFAULT_NAMESPACE;
use crate::apply::{Ending, InstallerOptions, Options, StopReason};
use crate::cluster::{Connection, duration};
use crate::crd::{FieldPath, ObjectName};
use crate::helm;
use crate::ops::run::{self, Operation, RunRequest};
use crate::ops::runs;
use crate::plan::model::wording;
use crate::plan::{Plan, Step};
use crate::report;
use crate::rules::moves::MissingValues;
use crate::runtime::block_on;
use crate::stored::saved_plan::SavedPlan;

const DEFAULT_CONCURRENCY: u16 = 16;
/// A step mostly waits for its CRD to be reloaded, and updates that come together cost the API server less in all.
const DEFAULT_PARALLEL_CRDS: u16 = 128;
/// About what a step sends while it waits for the API servers. With less, its waits would run out of time.
const REQUESTS_A_SECOND_PER_STEP: u32 = 10;

#[derive(Clone, clap::Args)]
pub struct JournalArgs {
    /// Where a new run keeps its journal, Lease, plan and saved values. Everyone must use the same
    #[arg(long, value_name = "NAMESPACE", default_value = DEFAULT_NAMESPACE, env = "CRDPLAN_JOURNAL_NAMESPACE")]
    pub journal_namespace: String,
}

/// How the steps run. `job` passes these on to the `apply` in its pod.
#[derive(Clone, clap::Args)]
pub struct StepArgs {
    /// Show every step and its result, and not only a line for each phase
    #[arg(long, short = 'v', overrides_with = "verbose")]
    verbose: bool,
    /// How many objects are written at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CONCURRENCY, value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: u16,
    /// How many CRDs have a step running at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PARALLEL_CRDS, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel_crds: u16,
    /// The most requests a second, on average; 0 leaves the pace to the server
    #[arg(long, value_name = "N", default_value_t = 0)]
    qps: u32,
    /// The wait before a storage version migration [default: 2s, or 30s if some API servers cannot be asked]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    settle: Option<Duration>,
    /// Go on although some kinds cannot be searched for dependents
    #[arg(long)]
    allow_unlisted: bool,
    /// A path that the conversion webhook may drop or change
    #[arg(long, value_name = "PATH")]
    allow_conversion_loss: Vec<FieldPath>,
    /// Go on although crdplan itself cannot call a conversion webhook, to see that it answers and loses nothing
    #[arg(long)]
    trust_conversion_webhook: bool,
    /// What to do about a moved value that has gone, where a client may have removed it on purpose
    #[arg(long, value_enum, value_name = "ACTION", default_value = "stop")]
    missing_values: MissingValuesArg,
    /// Put this run's CRDs back even where someone has written a spec that the plan does not know
    #[arg(long)]
    restore_crds: bool,
    /// Pass the gate, since you have changed the operator's version yourself. It counts for one gate
    #[arg(long)]
    operator_upgraded: bool,
    /// You have paused Flux or Argo CD, and do its part yourself. An owner that is seen to sync still stops the run
    #[arg(long, help_heading = "Flux and Argo CD")]
    installer_paused: bool,
    /// Write objects without first saving the values that their CRD hides, which the writes then erase
    #[arg(long)]
    allow_hidden_loss: bool,
    /// The most MiB of values that a run may save in Secrets, before compression
    #[arg(long, value_name = "MIB", default_value_t = 512)]
    saved_values_limit: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum MissingValuesArg {
    /// Name the objects, and exit with 1
    Stop,
    /// Put back the last value that is known
    Restore,
    /// Leave the objects as they are, and put back no preserved field either
    Accept,
}

fn namespaced_name(text: &str) -> Result<ObjectName, &'static str> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(ObjectName { namespace: Some(namespace.into()), name: name.into() })
        }
        _ => Err("give it as NAMESPACE/DEPLOYMENT"),
    }
}

impl StepArgs {
    fn parallel_crds(&self) -> usize {
        let allowed_by_rate = if self.qps == 0 { u32::MAX } else { self.qps.div_ceil(REQUESTS_A_SECOND_PER_STEP) };
        allowed_by_rate.min(self.parallel_crds.into()) as usize
    }
}

#[derive(Clone, clap::Args)]
pub struct RunArgs {
    /// A plan saved by `crdplan plan --out`, the id of a run, or a folder of plans
    pub plan: PathBuf,
    #[command(flatten)]
    contexts: ContextArgs,
    /// Set while one cluster of a folder is run.
    #[arg(skip)]
    member: Option<Member>,
    /// The flags that chose the cluster, for the commands that the run prints.
    #[arg(skip)]
    cluster_flags: String,
    /// Do not ask
    #[arg(long, short = 'y')]
    pub yes: bool,
    /// Ask the server about each step that can be tried now, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// A shell command that changes the operator's version, or that merges under Flux or Argo CD. Without one, the run waits there on a terminal, and exits with 4 under --yes
    #[arg(long, value_name = "COMMAND")]
    pub operator_command: Option<String>,
    /// Scale this Deployment to 0 at the gate, so that the two versions of the operator never write at the same time
    #[arg(long, value_name = "NAMESPACE/DEPLOYMENT", value_parser = namespaced_name)]
    stop_operator: Option<ObjectName>,
    /// The folder of the backup [default: crdplan-backup-ID, beside the plan]
    #[arg(long, value_name = "FOLDER")]
    backup_dir: Option<PathBuf>,
    /// For a plan from `recover`: where its backups are now, if they have moved
    #[arg(long, value_name = "PATH")]
    restore_from: Vec<PathBuf>,
    #[command(flatten)]
    steps: StepArgs,
    #[command(flatten)]
    journal: JournalArgs,
    /// The kubeconfig context of the cluster that Flux or Argo CD runs in, if that is another one
    #[arg(long, value_name = "CONTEXT", help_heading = "Flux and Argo CD")]
    installer_context: Option<String>,
    /// This cluster's name or address in the Applications [default: the context's name, or its server]
    #[arg(long, value_name = "DESTINATION", help_heading = "Flux and Argo CD")]
    installer_destination: Option<String>,
    /// Begin although an owner cannot be rendered here, as with a plugin. The gate then needs --operator-upgraded
    #[arg(long, help_heading = "Flux and Argo CD")]
    allow_unrendered: bool,
    /// An argument that goes last on Helm's command line, for a plan made with --helm-release
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = "Helm")]
    pub helm_arg: Vec<String>,
}

impl RunArgs {
    /// Calls `run` for the plan, or for each plan of the folder with its cluster's connection.
    pub fn for_each_plan(
        &self,
        connection: &Connection,
        order: Order,
        run: impl Fn(Self, &Connection) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let args = Self { cluster_flags: cluster_flags(connection), ..self.clone() };
        if !self.contexts.is_for_folder(&self.plan)? {
            return run(args, connection);
        }
        // The user's word is for the cluster that waits at its gate, and not for those that have yet to reach theirs.
        let has_word = std::cell::Cell::new(self.steps.operator_upgraded);
        fleet::run_each(&self.plan, &self.contexts, connection, order, |member, connection| {
            let waits = || {
                runs::status(connection, &self.journal.journal_namespace, &crate::stored::plan::read(&member.plan)?)
                    .map(|status| status.is_at_a_gate())
            };
            let steps =
                StepArgs { operator_upgraded: has_word.get() && waits()? && has_word.take(), ..self.steps.clone() };
            let backup_dir = self.backup_dir.as_ref().map(|folder| folder.join(member.file_name()));
            run(Self { plan: member.plan.clone(), backup_dir, steps, member: Some(member), ..args.clone() }, connection)
        })
    }

    /// Runs the operation. Unless that finishes the plan or its dry run, says how to go on from where it has stopped.
    pub fn run(
        &self,
        connection: &Connection,
        saved: &SavedPlan,
        operation: Operation,
        questions: Questions,
        installer_input: helm::ChartInput,
    ) -> Result<Ending> {
        let plan = &saved.plan;
        ensure!(plan.helm.is_some() || self.helm_arg.is_empty(), "--helm-arg is for a plan made with --helm-release");
        let options = Options {
            journal_namespace: self.journal.journal_namespace.clone(),
            backup_folder: self.backup_folder(plan),
            concurrency: self.steps.concurrency.into(),
            parallel_crds: self.steps.parallel_crds(),
            settle: self.steps.settle.unwrap_or(Duration::from_secs(2)),
            settle_for_unseen_servers: self.steps.settle.unwrap_or(Duration::from_secs(30)),
            wait_limit: connection.limit(),
            restore_from: self.restore_from.clone(),
            operator_environment: self.member.as_ref().map(|member| member.environment.clone()).unwrap_or_default(),
            operator_to_stop: self.stop_operator.clone(),
            installer: InstallerOptions {
                context: self.installer_context.clone(),
                destination: self.installer_destination.clone(),
                is_paused_by_user: self.steps.installer_paused,
                allows_unrendered: self.allow_unrendered,
            },
            missing_values: match self.steps.missing_values {
                MissingValuesArg::Stop => MissingValues::Stop,
                MissingValuesArg::Restore => MissingValues::Restore,
                MissingValuesArg::Accept => MissingValues::Accept,
            },
            restores_any_crd: self.steps.restore_crds,
            operator_command: self.operator_command.clone(),
            qps: self.steps.qps,
            is_operator_changed: self.steps.operator_upgraded,
            allows_hidden_loss: self.steps.allow_hidden_loss,
            saved_values_limit: u64::from(self.steps.saved_values_limit) << 20,
            installer_input,
            allow_unlisted: self.steps.allow_unlisted,
            trusts_conversion_webhook: self.steps.trust_conversion_webhook,
            allowed_conversion_losses: self.steps.allow_conversion_loss.clone(),
        };
        let is_rollback = matches!(operation, Operation::RollBack(_) | Operation::DryRunOfRollback(_));
        let again = self.command(if is_rollback { "rollback" } else { "apply" });
        let is_approval =
            matches!(operation, Operation::Apply(_)) && saved.plan.steps.iter().any(Step::approves_install_plan);
        let stop = block_on(stop_on_signal())?;
        let request = RunRequest { plan: saved, operation, options, stop: stop.clone() };
        let tasks = report::tasks_before_steps(plan).into_iter().filter(|_| !is_rollback);
        let tasks = tasks.map(|(step, task)| (step.to_owned(), task)).collect();
        let terminal = Terminal::new(questions, self.steps.verbose, self.report_command(), tasks);
        let ending = match run::run(connection, request, Box::new(terminal)) {
            Err(error) if stop.check().is_err() => {
                bail!("{error:#}\nEvery step is safe to run again. To go on: {again}")
            }
            // A fleet that stopped at its canary has clusters that its run never reached.
            Err(error)
                if self.member.is_some()
                    && matches!(error.downcast_ref(), Some(StopReason::NoJournal { is_as_planned: true, .. })) =>
            {
                log(
                    "There is nothing to roll back: this cluster has no journal of the plan, and its CRDs are as at planning.",
                );
                Ending::Finished
            }
            ending => ending?,
        };
        match ending {
            Ending::Finished | Ending::Synced => {}
            Ending::AwaitingMerge if is_rollback => log(&format!("Merge the revert now. Then go on: {again}")),
            Ending::AwaitingMerge => log(&format!("Merge the pull request now. Then go on: {again}")),
            Ending::Paused if self.dry_run => {
                log("The dry run found no obstacle in what it could try. Nothing was changed.")
            }
            Ending::Paused => log(&format!("Stopped as asked. To go on: {again}")),
            Ending::Declined => bail!("stopped at your request. To go on: {again}"),
            Ending::AtTheGate if is_approval => log(&format!("Once OLM has upgraded the operator, go on: {again}")),
            Ending::AtTheGate => log(&format!(
                "Change the operator's version now, without letting its installer touch the CRDs. Then go on: {again} --operator-upgraded"
            )),
        }
        Ok(ending)
    }

    pub fn backup_folder(&self, plan: &Plan) -> PathBuf {
        self.backup_dir.clone().unwrap_or_else(|| self.plan.with_file_name(format!("crdplan-backup-{}", plan.id())))
    }

    /// It names the plan itself, even if that is one of a folder.
    pub fn report_command(&self) -> String {
        format!("crdplan report {}", wording::quote(&self.plan.display().to_string()))
    }

    pub fn fix_command(&self) -> String {
        format!("crdplan fix . --plan {}", wording::quote(&self.plan.display().to_string()))
    }

    pub fn says_operator_is_upgraded(&self) -> bool {
        self.steps.operator_upgraded
    }

    pub fn open_plan(&self, connection: &Connection) -> Result<SavedPlan> {
        runs::open_plan(connection, &self.journal.journal_namespace, &self.plan)
    }

    pub fn command(&self, name: &str) -> String {
        let plan =
            self.member.as_ref().map_or_else(|| wording::quote(&self.plan.display().to_string()), Member::arguments);
        format!("crdplan {name} {plan}{}{}", self.cluster_flags, self.installer_flags())
    }

    /// Each later run of the plan needs them too.
    fn installer_flags(&self) -> String {
        let values =
            [("installer-context", &self.installer_context), ("installer-destination", &self.installer_destination)];
        let switches = [("installer-paused", self.steps.installer_paused), ("allow-unrendered", self.allow_unrendered)];
        let values =
            values.iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", wording::quote(value.as_ref()?))));
        values.chain(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| format!(" --{flag}"))).collect()
    }
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        if matches!(ending, Ending::AtTheGate | Ending::AwaitingMerge) { Self::AtTheGate } else { Self::Done }
    }
}
