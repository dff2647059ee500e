//! A person changes the operator's version, while the run waits on a terminal or after it has exited.

use std::time::Duration;

use super::interface::{Driver, Evidence, Task};
use super::stop_operator;
use crate::apply::context::StepContext;
use crate::apply::events::Question;

pub struct Person;

impl Driver for Person {
    fn has_changed<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async {
            if let Some(evidence) = word_of_user(cx) {
                return Ok(Some(evidence));
            }
            Ok(stop_operator::changed_deployment(cx).await?.map(Evidence))
        })
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async {
            let answer = cx.session.observer.ask(Question::IsOperatorChanged);
            let is_changed = cx.session.stop.unless_stopped(Duration::ZERO, answer).await?;
            if is_changed {
                cx.run.upgrade.journal.edit(|entries| entries.is_operator_command_due = false);
            }
            Ok(is_changed.then(|| Evidence("changed by hand".into())))
        })
    }
}

/// `--operator-upgraded`.
pub fn word_of_user(cx: &StepContext<'_>) -> Option<Evidence> {
    cx.session.is_operator_changed.take().then(|| Evidence("changed already, as --operator-upgraded says".into()))
}
