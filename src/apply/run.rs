//! Runs the steps of a plan, forwards or as a rollback, and records each in the journal.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::apply::backup::{self, Backup};
use crate::apply::journal::{Journal, Record, Records, State, is_done};
use crate::apply::session::Session;
use crate::crd::Crd;
use crate::plan::rules::Undo;
use crate::plan::{Action, Plan, Step};

/// How long writes in flight get to finish after a stop.
const GRACE: Duration = Duration::from_secs(5);

pub struct Run<'a> {
    pub session: &'a Session,
    pub plan: &'a Plan,
    pub journal: &'a mut Journal,
    /// Those that are on this machine, by CRD.
    pub backups: &'a mut BTreeMap<String, Backup>,
    /// In a rollback, what to take back in each CRD's objects.
    pub undo: Option<&'a BTreeMap<String, Undo>>,
    /// CRDs that a rollback wrote with markers that its plan does not have.
    pub amended: BTreeMap<String, Crd>,
    /// Whether an earlier run began the current step.
    pub was_begun_earlier: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// As far as the user asked for, with steps still to come.
    Paused,
    Declined,
    AtTheGate,
}

/// How a step ended, what it did, and the CRD's generation where that matters.
type Done = (State, String, Option<i64>);

impl<'a> Run<'a> {
    pub fn new(
        session: &'a Session,
        plan: &'a Plan,
        journal: &'a mut Journal,
        backups: &'a mut BTreeMap<String, Backup>,
    ) -> Self {
        Self { session, plan, journal, backups, undo: None, amended: BTreeMap::new(), was_begun_earlier: false }
    }

    pub fn records(&self) -> &Records {
        let entries = &self.journal.entries;
        entries.rollback.as_ref().filter(|_| self.undo.is_some()).map_or(&entries.steps, |rollback| &rollback.steps)
    }

    async fn record(&mut self, step: &Step, (state, detail, generation): Done) -> Result<()> {
        let (at, entries) = (Timestamp::now(), &mut self.journal.entries);
        let records = entries
            .rollback
            .as_mut()
            .filter(|_| self.undo.is_some())
            .map_or(&mut entries.steps, |rollback| &mut rollback.steps);
        let started_at = records.get(&step.id).map_or(at, |earlier| earlier.started_at);
        records.insert(
            step.id.clone(),
            Record { state, by: self.session.who.clone(), started_at, at, detail, generation },
        );
        self.journal.save().await
    }

    /// Runs the steps that are not done yet, up to and including the one at `last`.
    pub async fn through(&mut self, last: usize) -> Result<Ending> {
        let (session, steps) = (self.session, &self.plan.steps);
        for (index, step) in steps.iter().enumerate().take(last + 1) {
            if is_done(self.records(), step) {
                continue;
            }
            if !session
                .stop
                .unless_stopped(Duration::ZERO, session.console.confirm(step, index + 1, steps.len()))
                .await?
            {
                return Ok(Ending::Declined);
            }
            session.stop.check()?;
            let (start, earlier) = (Instant::now(), self.records().get(&step.id).map(|record| record.state));
            self.was_begun_earlier = earlier.is_some();
            let outcome = match step.action {
                Action::UpgradeOperator => self.gate(step, earlier).await,
                _ => session.stop.unless_stopped(GRACE, self.execute(index, step)).await,
            };
            let done = match outcome {
                Ok(done) => done,
                Err(error) => {
                    // The step's own error matters more than one from the journal, and a lost server will not take it.
                    let summary =
                        format!("{error:#}").lines().take(4).collect::<Vec<_>>().join(" ").chars().take(600).collect();
                    if self.records().contains_key(&step.id) {
                        tokio::time::timeout(GRACE, self.record(step, (State::Failed, summary, None))).await.ok();
                    }
                    return Err(error.context(format!("step {} did not finish", step.id)));
                }
            };
            let (state, detail) = (done.0, done.1.clone());
            self.record(step, done).await?;
            if state == State::Waiting {
                return Ok(Ending::AtTheGate);
            }
            session.console.say(&format!("  done in {:.1} s: {detail}", start.elapsed().as_secs_f32()));
        }
        Ok(if steps.iter().all(|step| is_done(self.records(), step)) { Ending::Finished } else { Ending::Paused })
    }

    async fn execute(&mut self, index: usize, step: &Step) -> Result<Done> {
        let live = match &step.crd {
            Some(name) => self.expected_crd(index, name).await?,
            None => None,
        };
        self.record(step, (State::Started, String::new(), None)).await?;
        let done = |detail: String| (State::Done, detail, None);
        let done_at = |(detail, generation): (String, i64)| (State::Done, detail, Some(generation));
        Ok(match (&step.action, live) {
            (Action::Bridge | Action::Install | Action::SwitchStorage { .. }, live) => {
                let next = self.plan.crd_written_by(index).context("the plan lacks this step's CRD")?;
                done_at(self.write_crd(index, live, next).await?)
            }
            (Action::Rewrite { owners, .. }, None) => done(self.repair_owners(owners).await?),
            (Action::Backup, Some(live)) => {
                let note = backup::take(self.session, self.plan, &live, &self.plan.backup_version(&live.crd)).await?;
                let detail = format!("{} in {}", crate::words::counted(note.objects, "object"), note.folder.display());
                self.backups.extend(
                    Backup::find(&self.session.options.backup_folder, &live.crd.name, &note)?
                        .map(|backup| (live.crd.name.clone(), backup)),
                );
                self.journal.entries.backups.insert(live.crd.name, note);
                done(detail)
            }
            (Action::Transform { stage, rules, pin }, Some(live)) => {
                done(self.transform(&live, *stage, rules, pin).await?)
            }
            (Action::Copy { to, namespace, rules }, Some(live)) => {
                done(self.copy(index, &live.crd, to, namespace.as_deref(), rules).await?)
            }
            (Action::CheckConversion { version }, Some(live)) => done(self.check_conversion(&live.crd, version).await?),
            (Action::Rewrite { keep_managers_of, .. }, Some(live)) => {
                done_at(self.rewrite(index, live, keep_managers_of).await?)
            }
            (Action::TrimStoredVersions { version }, Some(live)) => done(self.trim(index, live, version).await?),
            (Action::Verify, Some(live)) => done(self.verify(&live.crd).await?),
            (action, _) => anyhow::bail!("the CRD to {action} is not installed"),
        })
    }

    /// Without a command, the first run stops here and the next takes the upgrade as done.
    async fn gate(&mut self, step: &Step, earlier: Option<State>) -> Result<Done> {
        let Some(command) = &self.session.options.operator_command else {
            let is_passed = earlier == Some(State::Waiting);
            return Ok(if is_passed {
                (State::Done, "taken as done by hand".into(), None)
            } else {
                (State::Waiting, "waiting for the operator".into(), None)
            });
        };
        self.record(step, (State::Started, String::new(), None)).await?;
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut process = tokio::process::Command::new(shell);
        process.args([flag, command]).stdout(std::io::stderr()).kill_on_drop(true);
        process
            .env("CRDPLAN_RELEASE", step.release.as_deref().unwrap_or_default())
            .env("CRDPLAN_DIRECTION", if self.undo.is_some() { "rollback" } else { "apply" });
        let status = self
            .session
            .stop
            .unless_stopped(GRACE, async { process.status().await.context("cannot start the operator command") })
            .await?;
        ensure!(status.success(), "the operator command failed ({status})");
        Ok((State::Done, "the operator command succeeded".into(), None))
    }
}
