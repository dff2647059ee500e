//! Time and peak memory of a process, and the rate of concurrent requests.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::ControlPlane;

const AT_ONCE: usize = 16;

pub struct Measured {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub megabytes: f64,
    pub log: String,
}

/// The kernel keeps the peak, so polling can miss only the last few milliseconds.
pub fn process(folder: &Path, command: &mut Command) -> Measured {
    let (log, start, mut peak) = (folder.join("log"), Instant::now(), 0.0);
    let cpu_before = cpu_seconds_of_ended_children();
    let mut child =
        command.current_dir(folder).stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap();
    let status = loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
        peak = kibibytes.unwrap_or(peak);
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None => thread::sleep(Duration::from_millis(10)),
        }
    };
    let log = fs::read_to_string(log).unwrap();
    assert!(status.success(), "{command:?} failed: {log}");
    let cpu_seconds = cpu_seconds_of_ended_children() - cpu_before;
    Measured { seconds: start.elapsed().as_secs_f64(), cpu_seconds, megabytes: peak * 1024.0 / 1e6, log }
}

/// The fastest of three runs each, taken in turn, for two jobs that list objects.
pub fn lists(plane: &ControlPlane, jobs: [&dyn Fn() -> Measured; 2]) -> [Measured; 2] {
    let run = |job: &dyn Fn() -> Measured| {
        // If the last write to etcd was one to the listed resource, a job would be served from the watch cache by chance.
        let unrelated = json!({"metadata": {"generateName": "unrelated-"}});
        plane.post("/api/v1/namespaces/default/configmaps", &unrelated).ok();
        job()
    };
    let faster = |one: Measured, other: Measured| if one.seconds <= other.seconds { one } else { other };
    (0..3).map(|_| jobs.map(run)).reduce(|[a, b], [c, d]| [faster(a, c), faster(b, d)]).unwrap()
}

/// `cutime` and `cstime` in proc_pid_stat(5), which count hundredths of a second.
fn cpu_seconds_of_ended_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1;
    after_name.split_whitespace().skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Requests a second, sixteen at once.
pub fn rate(numbers: Range<usize>, request: impl Fn(usize) + Sync) -> f64 {
    let (next, start) = (AtomicUsize::new(numbers.start), Instant::now());
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|number| *number < numbers.end)
            .for_each(&request)
    };
    thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    numbers.len() as f64 / start.elapsed().as_secs_f64()
}
