//! A person changes the operator's version, while the run waits on a terminal or after it has exited.

use std::time::Duration;

use super::interface::{Driver, Evidence, Task};
use crate::apply::context::StepContext;
use crate::apply::events::Question;
use crate::stored::journal::State;

pub struct Person;

impl Driver for Person {
    fn has_changed<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        let has_waited = cx.earlier_state == Some(State::Waiting);
        Box::pin(async move { Ok(has_waited.then(|| Evidence("taken as done by hand".into()))) })
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async {
            let answer = cx.session.observer.ask(Question::IsOperatorChanged);
            let is_changed = cx.session.stop.unless_stopped(Duration::ZERO, answer).await?;
            Ok(is_changed.then(|| Evidence("changed by hand".into())))
        })
    }
}
