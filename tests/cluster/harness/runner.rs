//! Runs the tests, and decides what becomes of those whose servers cannot be had.

use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use libtest_mimic::{Arguments, Trial};

use super::{ControlPlane, Release};

static SHARED: Mutex<Option<Arc<ControlPlane>>> = Mutex::new(None);

pub struct Test {
    name: String,
    needs: Vec<Release>,
    /// Says why another program that the test runs cannot be had.
    find_program: Box<dyn Fn() -> Result<(), String>>,
    ignored: Option<String>,
    body: Box<dyn FnOnce() + Send>,
}

impl Test {
    /// A test that starts its own control planes, of the releases in `needs`.
    pub fn new(name: impl Into<String>, needs: &[Release], body: impl FnOnce() + Send + 'static) -> Self {
        Self {
            name: name.into(),
            needs: needs.to_vec(),
            find_program: Box::new(|| Ok(())),
            ignored: None,
            body: Box::new(body),
        }
    }

    /// A test on the control plane that all such tests share. It must keep to an API group of its own.
    pub fn shared(name: impl Into<String>, body: impl FnOnce(&ControlPlane) + Send + 'static) -> Self {
        Self::new(name, &[Release::Current], || body(&shared_plane()))
    }

    /// A test with a control plane to itself.
    pub fn private(
        name: impl Into<String>,
        release: Release,
        body: impl FnOnce(&mut ControlPlane) + Send + 'static,
    ) -> Self {
        Self::new(name, &[release], move || body(&mut ControlPlane::start(release)))
    }

    /// The test also needs a program, and is treated as one without its servers if `find` fails.
    pub fn needing(self, find: impl Fn() -> Result<(), String> + 'static) -> Self {
        Self { find_program: Box::new(find), ..self }
    }

    /// Reports the test as ignored, in CI too: for tests whose input is optional.
    pub fn ignored(self, reason: impl Into<String>) -> Self {
        Self { ignored: Some(reason.into()), ..self }
    }

    fn into_trial(self, module: &str, arguments: &Arguments) -> Trial {
        let name = format!("{module}::{}", self.name);
        let placeholder = Trial::test(&name, || Ok(()));
        if arguments.list || arguments.is_filtered_out(&placeholder) {
            return placeholder;
        }
        let missing =
            self.needs.iter().find_map(|release| release.binaries().err()).or_else(|| (self.find_program)().err());
        let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
        match (self.ignored, missing) {
            (None, Some(reason)) if in_ci => Trial::test(name, move || Err(reason.into())),
            (Some(reason), _) | (None, Some(reason)) => {
                Trial::ignorable_test(name, move || Ok(libtest_mimic::Completion::ignored_with(reason)))
            }
            (None, None) => Trial::test(name, move || {
                (self.body)();
                Ok(())
            }),
        }
    }
}

fn shared_plane() -> Arc<ControlPlane> {
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.get_or_insert_with(|| Arc::new(ControlPlane::start(Release::Current))).clone()
}

pub fn run(modules: Vec<(&str, Vec<Test>)>) -> ExitCode {
    let arguments = Arguments::from_args();
    let mut trials = Vec::new();
    for (module, tests) in modules {
        trials.extend(tests.into_iter().map(|test| test.into_trial(module, &arguments)));
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    // Statics are never dropped, and the plane has a folder to remove.
    SHARED.lock().unwrap_or_else(PoisonError::into_inner).take();
    conclusion.exit_code()
}
