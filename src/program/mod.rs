//! The only code that starts another program: Helm, git, kubectl, an exec plugin or the operator command.

#[cfg(unix)]
mod supervisor;

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::path::Path;
use std::pin::pin;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use futures::future::{self, Either};
#[cfg(unix)]
pub use supervisor::supervise_if_asked;
use tokio::io::AsyncWriteExt;

use crate::log::Entry;

/// How long to read on once a program has ended, if something that it left in the background keeps its output open.
const LAST_LINES: Duration = Duration::from_secs(2);

/// A program to run. Any argument or variable can hold a secret, so the log has only its name and subcommand.
pub struct Command {
    inner: tokio::process::Command,
    subcommand: &'static str,
    /// None where it reads crdplan's own standard input.
    input: Option<Vec<u8>>,
}

impl Command {
    /// Its standard input is empty, since crdplan's own may carry manifests. What it prints is captured.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut inner = tokio::process::Command::new(program);
        inner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Self { inner, subcommand: "", input: Some(Vec::new()) }
    }

    /// Adds the one argument that is logged.
    pub fn subcommand(&mut self, name: &'static str) -> &mut Self {
        self.subcommand = name;
        self.arg(name)
    }

    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.inner.args(arguments);
        self
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.envs([(name, value)])
    }

    pub fn envs(&mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> &mut Self {
        self.inner.envs(variables);
        self
    }

    pub fn env_remove(&mut self, name: &str) -> &mut Self {
        self.inner.env_remove(name);
        self
    }

    pub fn current_dir(&mut self, folder: &Path) -> &mut Self {
        self.inner.current_dir(folder);
        self
    }

    /// What it reads on standard input. A program that does not read it all is judged by its exit status.
    pub fn input(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.input = Some(bytes.into());
        self
    }

    /// Lets it read crdplan's own standard input, as for a prompt.
    pub fn inherit_stdin(&mut self) -> &mut Self {
        self.inner.stdin(Stdio::inherit());
        self.input = None;
        self
    }

    /// Lets it print its messages on crdplan's own standard error.
    pub fn inherit_stderr(&mut self) -> &mut Self {
        self.inner.stderr(Stdio::inherit());
        self
    }

    /// Runs a program that changes nothing. It is killed if the future is dropped.
    pub async fn output(&mut self) -> io::Result<Output> {
        let entry = self.log_start();
        let mut child = self.inner.spawn()?;
        let stdin = child.stdin.take();
        let feed = async { stdin?.write_all(self.input.as_ref()?).await.ok() };
        let (_, output) = tokio::join!(feed, child.wait_with_output());
        output.inspect(|output| entry.end(output.status))
    }

    /// As `output`, for code that is not asynchronous.
    pub fn output_blocking(&mut self) -> io::Result<Output> {
        let entry = self.log_start();
        let mut child = self.inner.as_std_mut().spawn()?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            scope.spawn(|| stdin?.write_all(self.input.as_ref()?).ok());
            child.wait_with_output()
        });
        output.inspect(|output| entry.end(output.status))
    }

    /// Runs a program that may change the cluster, with all that it prints on crdplan's standard error. It ends, with
    /// all that it has started, when the future is dropped or crdplan ends.
    pub async fn run(&mut self) -> io::Result<ExitStatus> {
        self.run_printing_to(None).await
    }

    /// As `run`, but each line that the program prints goes to `print`.
    pub async fn run_by_line(&mut self, print: impl Fn(&str)) -> io::Result<ExitStatus> {
        let (reader, writer) = io::pipe()?;
        let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
        std::thread::spawn(move || {
            BufReader::new(reader).split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut print_all = pin!(async {
            while let Some(line) = lines.recv().await {
                print(&String::from_utf8_lossy(&line));
            }
        });
        let run = pin!(self.run_printing_to(Some(writer)));
        match future::select(run, &mut print_all).await {
            Either::Left((status, _)) => {
                tokio::time::timeout(LAST_LINES, print_all).await.ok();
                status
            }
            Either::Right(((), run)) => run.await,
        }
    }

    #[cfg(unix)]
    async fn run_printing_to(&mut self, output: Option<PipeWriter>) -> io::Result<ExitStatus> {
        let entry = self.log_start();
        supervisor::run(self.inner.as_std(), self.input.as_deref(), output).await.inspect(|status| entry.end(status))
    }

    /// Here only the program itself is killed, and only when the future is dropped.
    #[cfg(not(unix))]
    async fn run_printing_to(&mut self, output: Option<PipeWriter>) -> io::Result<ExitStatus> {
        match output {
            Some(pipe) => self.inner.stdout(pipe.try_clone()?).stderr(pipe),
            None => self.inherit_stderr().inner.stdout(io::stderr()),
        };
        Ok(self.output().await?.status)
    }

    fn log_start(&self) -> Entry {
        let name = format!("{} {}", self.inner.as_std().get_program().display(), self.subcommand);
        tracing::debug!("starting {}", name.trim_end());
        Entry::begin(|| name.trim_end().to_owned())
    }
}
