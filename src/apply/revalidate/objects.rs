//! The pass over every object that comes just before a CRD is written.

use std::cell::RefCell;

use anyhow::Result;

use super::loss::LossCheck;
use crate::apply::for_each_object::{Failure, PassResult};
use crate::apply::session::Session;
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::words::listed;

/// What to do about an object that the next CRD would harm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnLoss {
    /// Refuse it if it would lose a value.
    Refuse,
    /// Also refuse it if it could no longer be updated or decoded.
    RefuseAlsoIfBroken,
    /// Note the fields that the CRD has to preserve, and refuse only an object that would break.
    Preserve,
}

pub struct Revalidation<'a> {
    pub session: &'a Session,
    pub live: &'a Crd,
    pub check: LossCheck<'a>,
    pub on_loss: OnLoss,
}

#[derive(Default)]
pub struct Revalidated {
    pub pass: PassResult,
    pub to_preserve: FieldsToPreserve,
}

impl Revalidation<'_> {
    /// Simulates every object against the next CRD, and writes nothing.
    pub async fn check_all(&self) -> Result<Revalidated> {
        if self.on_loss == OnLoss::Refuse && self.check.is_lossless() {
            return Ok(Revalidated::default());
        }
        self.pass("simulate", async |object| Ok(object)).await
    }

    /// Lets `update` write each object first, and simulates the object that it returns.
    pub async fn update_and_check_all(
        &self,
        update: impl AsyncFn(Value) -> Result<Value, Failure>,
    ) -> Result<Revalidated> {
        self.pass("update and simulate", update).await
    }

    async fn pass(&self, label: &str, update: impl AsyncFn(Value) -> Result<Value, Failure>) -> Result<Revalidated> {
        if self.live.served().next().is_none() {
            return Ok(Revalidated::default());
        }
        let to_preserve = RefCell::new(FieldsToPreserve::default());
        let check = async |object: Value| {
            let harm = self.check.examine(update(object).await?);
            if !harm.lost.is_empty() && self.on_loss != OnLoss::Preserve {
                return Err(Failure::Object(format!("would lose {}", listed(harm.lost))));
            }
            to_preserve.borrow_mut().merge(harm.to_preserve);
            match harm.breakage {
                Some(breakage) if self.on_loss != OnLoss::Refuse => Err(Failure::Object(breakage)),
                _ => Ok(false),
            }
        };
        let pass = self.session.for_each_object(label, self.live, &check).await?;
        Ok(Revalidated { pass, to_preserve: to_preserve.take() })
    }
}
