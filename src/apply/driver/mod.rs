//! How a run talks to whatever installs the operator. `docs/development.md` says how to add a driver.

mod command;
mod gitops;
mod helm;
mod helm_objects;
pub mod helm_records;
mod interface;
mod olm;
mod olm_objects;
mod person;
pub mod stop_operator;

use anyhow::Result;

pub use self::gitops::check_has_paused_nothing;
pub use self::interface::{Driver, Evidence};
pub use self::person::Person;
use crate::apply::session::Session;
use crate::cluster::Connection;
use crate::plan::{Plan, Step};

pub async fn choose(session: &Session, connection: &Connection, plan: &Plan) -> Result<Box<dyn Driver>> {
    let command = session.options.operator_command.clone().map(command::OperatorCommand);
    let driver: Box<dyn Driver> = match (&plan.helm, command) {
        (Some(planned), command) => Box::new(helm::Helm::new(session, connection, plan, planned, command).await?),
        (None, Some(command)) => Box::new(command),
        (None, None) => Box::new(Person),
    };
    let is_under_olm = plan.steps.iter().any(Step::approves_install_plan);
    let driver = if is_under_olm { Box::new(olm::Olm { by: driver }) } else { driver };
    gitops::around(driver, session, connection, plan).await
}
