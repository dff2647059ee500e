//! Ends a program, and all that it has started, when crdplan ends in any way, `kill -9` included.
//!
//! A killed process runs no code, so a second crdplan process, the supervisor, starts the program and outlives the
//! first. Its standard output is a socket to the first: it writes there how the program ended, and kills whatever is
//! left once the socket closes. The program stays in the first one's process group, and so can use the terminal.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The first argument of a supervisor. The program and its arguments follow.
const SUPERVISE: &str = "--supervise";
/// A process that runs as another user, as under sudo, cannot be killed, and is not waited for longer.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `program` under a supervisor. Without `input`, it reads crdplan's own standard input. Without `output`, it
/// prints on crdplan's own standard error.
pub async fn run(
    program: &std::process::Command,
    input: Option<&[u8]>,
    output: Option<PipeWriter>,
) -> io::Result<ExitStatus> {
    let (own_end, other_end) = UnixStream::pair()?;
    let connection = Connection(own_end.try_clone()?);
    let mut supervisor = command_for(program)?
        .stdin(if input.is_some() { Stdio::piped() } else { Stdio::inherit() })
        .stdout(OwnedFd::from(other_end))
        .stderr(output.map_or_else(Stdio::inherit, Stdio::from))
        .spawn()?;
    if let Some((mut stdin, input)) = supervisor.stdin.take().zip(input.map(<[u8]>::to_vec)) {
        tokio::spawn(async move { stdin.write_all(&input).await });
    }
    own_end.set_nonblocking(true)?;
    let report = tokio::net::UnixStream::from_std(own_end)?.read_i32().await;
    // The program may still be writing, so crdplan must neither tidy up after it nor release the Lease.
    if report.is_err() && supervisor.wait().await?.signal() == Some(Signal::KILL.as_raw()) {
        process::kill_process(process::getpid(), Signal::KILL)?;
    }
    let status = match report.map_err(|_| io::Error::other("the process that watched over it was killed"))? {
        errno @ ..0 => return Err(io::Error::from_raw_os_error(-errno)),
        status => ExitStatus::from_raw(status),
    };
    // What a program that succeeded has left in the background may run for as long as crdplan does.
    if status.success() {
        tokio::spawn(async move { (supervisor.wait().await, connection) });
    }
    Ok(status)
}

fn command_for(program: &std::process::Command) -> io::Result<tokio::process::Command> {
    // Under these two names, `killall crdplan` spares the supervisor.
    let own_program = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { env::current_exe()? };
    let mut command = tokio::process::Command::new(own_program);
    command.arg0("supervisor").arg(SUPERVISE).arg(program.get_program()).args(program.get_args());
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(folder) = program.get_current_dir() {
        command.current_dir(folder);
    }
    Ok(command)
}

/// Has the supervisor kill what is left on drop, and waits for that, so that nothing writes once the Lease is released.
struct Connection(UnixStream);

impl Drop for Connection {
    fn drop(&mut self) {
        let mut wait_for_the_end = || {
            self.0.shutdown(Shutdown::Write)?;
            self.0.set_nonblocking(false)?;
            self.0.set_read_timeout(Some(KILL_TIMEOUT))?;
            self.0.read_to_end(&mut Vec::new())
        };
        wait_for_the_end().ok();
    }
}

/// Does the supervisor's work and exits, if this process was started as one.
pub fn supervise_if_asked() {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == SUPERVISE)
        && let Some(program) = arguments.next()
    {
        std::process::exit(supervise(program, arguments).is_err().into());
    }
}

/// Reports the program's wait status, or the negated `errno` if it cannot be started. Returns when nothing is left.
fn supervise(program: OsString, arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    // A process whose parent has ended then becomes this one's child, and is still found.
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    let program = match std::process::Command::new(program).args(arguments).stdout(io::stderr()).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
            return socket.write_all(&(-errno).to_be_bytes());
        }
    };
    // Outside the group, neither Ctrl-C nor a signal to the whole group reaches this process.
    process::setpgid(None, None).ok();

    let mut closes = socket.try_clone()?;
    thread::spawn(move || {
        closes.read_to_end(&mut Vec::new()).ok();
        loop {
            kill_descendants();
            thread::sleep(KILL_INTERVAL);
        }
    });
    loop {
        match process::wait(WaitOptions::empty()) {
            // If crdplan has gone, there is still the rest to kill.
            Ok(Some((pid, status))) if pid == program => drop(socket.write_all(&status.as_raw().to_be_bytes())),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return Ok(()),
        }
    }
}

/// Parents first, so that no shell goes on to its next command. SIGKILL, since Helm answers any other with more writes.
fn kill_descendants() {
    let all = processes_with_parents();
    let mut parents = vec![process::getpid()];
    while let Some(parent) = parents.pop() {
        for (child, _) in all.iter().filter(|(_, of)| *of == parent) {
            process::kill_process(*child, Signal::KILL).ok();
            parents.push(*child);
        }
    }
}

fn pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.trim().parse().ok()?)
}

#[cfg(target_os = "linux")]
fn processes_with_parents() -> Vec<(Pid, Pid)> {
    let read = |entry: std::fs::DirEntry| {
        let own = pid(entry.file_name().to_str()?)?;
        // "PID (NAME) STATE PARENT ...", where the name can hold any byte.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        Some((own, pid(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?)?))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

#[cfg(not(target_os = "linux"))]
fn processes_with_parents() -> Vec<(Pid, Pid)> {
    let listing = std::process::Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let read = |line: &str| line.trim().split_once(' ').and_then(|(own, parent)| pid(own).zip(pid(parent)));
    String::from_utf8_lossy(&listing).lines().filter_map(read).collect()
}
