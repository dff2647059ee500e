//! Runs the tests, and decides what becomes of those whose servers cannot be had.

use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex, PoisonError};

use libtest_mimic::{Arguments, Trial};

use super::argocd::ArgoCd;
use super::{ControlPlane, Release};

static SHARED: Mutex<Option<Arc<ControlPlane>>> = Mutex::new(None);
static ARGO_CD: Mutex<Option<ArgoCd>> = Mutex::new(None);
/// Set in the copy of this program that has a network namespace of its own.
const ONLY_LOOPBACK: &str = "CRDPLAN_TESTS_HAVE_ONLY_LOOPBACK";

pub struct Test {
    name: String,
    needs: Vec<Release>,
    /// Says why another program that the test runs cannot be had.
    find_program: Box<dyn Fn() -> Result<(), String>>,
    ignored: Option<String>,
    needs_own_network: bool,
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
            needs_own_network: false,
            body: Box::new(body),
        }
    }

    /// A test on the control plane that all such tests share. It must keep to an API group of its own.
    pub fn shared(name: impl Into<String>, body: impl FnOnce(&ControlPlane) + Send + 'static) -> Self {
        Self::new(name, &[Release::Current], || body(&shared_plane()))
    }

    /// A test on the control plane and the Argo CD that all such tests share. It must keep to a project of its own.
    pub fn with_argo_cd(name: impl Into<String>, body: impl FnOnce(&ControlPlane) + Send + 'static) -> Self {
        let test = Self::shared(name, |plane| {
            ARGO_CD.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| ArgoCd::start(plane));
            body(plane);
        });
        Self { needs_own_network: true, ..test }.needing(find_argo_cd)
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

fn with_only_loopback() -> Command {
    let mut command = Command::new("unshare");
    command.args(["-rn", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).env(ONLY_LOOPBACK, "1");
    command
}

fn find_argo_cd() -> Result<(), String> {
    ArgoCd::programs()?;
    let can_isolate = with_only_loopback().arg("true").output().is_ok_and(|output| output.status.success());
    can_isolate.then_some(()).ok_or_else(|| "`unshare -rn` and `ip` cannot make a network namespace here".into())
}

/// Runs this program again, with the same arguments. It then takes only the tests that need a network of their own.
fn run_with_only_loopback() -> Result<(), String> {
    let mut command = with_only_loopback();
    command.arg(std::env::current_exe().unwrap()).args(std::env::args_os().skip(1));
    let output = command.output().map_err(|error| error.to_string())?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        return Err(format!("{err}{out}"));
    }
    println!("{out}");
    Ok(())
}

pub fn run(modules: Vec<(&str, Vec<Test>)>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    // libtest-mimic reads only the flag.
    arguments.test_threads = arguments.test_threads.or_else(|| std::env::var("RUST_TEST_THREADS").ok()?.parse().ok());
    let (mut trials, mut isolated) = (Vec::new(), Vec::new());
    let is_copy = std::env::var_os(ONLY_LOOPBACK).is_some();
    for (module, tests) in modules {
        for test in tests.into_iter().filter(|test| test.needs_own_network || !is_copy) {
            let is_for_copy = test.needs_own_network && !is_copy && !arguments.list;
            let trial = test.into_trial(module, &arguments);
            if is_for_copy && !arguments.is_filtered_out(&trial) && find_argo_cd().is_ok() {
                isolated.push(trial.name().to_owned());
            } else {
                trials.push(trial);
            }
        }
    }
    // It takes longest, so it starts first. Its name has to pass the filter that the others have passed.
    if let Some(first) = isolated.first() {
        let name = if isolated.len() == 1 { first.clone() } else { format!("{first} and {} more", isolated.len() - 1) };
        trials.insert(0, Trial::test(name, || run_with_only_loopback().map_err(Into::into)));
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    // Statics are never dropped, and the plane has a folder to remove.
    ARGO_CD.lock().unwrap_or_else(PoisonError::into_inner).take();
    SHARED.lock().unwrap_or_else(PoisonError::into_inner).take();
    conclusion.exit_code()
}
