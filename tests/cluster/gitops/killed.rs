//! Runs under a real Argo CD that are killed at random moments, and resumed from a folder that has no file.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;

use super::argocd::{Apps, Layout};
use super::repository::Upgrade;
use crate::differential::seeds;
use crate::harness::{ControlPlane, Test};

/// For each kill of one command, the most writes that come before it.
const MOST_WRITES: [usize; 4] = [22, 40, 40, 25];

pub fn tests() -> Vec<Test> {
    let test = |seed| Test::with_argo_cd(format!("killed::seed_{seed}"), move |plane| round(plane, seed));
    seeds(1..=1).into_iter().map(test).collect()
}

fn round(plane: &ControlPlane, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let upgrade = if rng.u8(..3) == 0 { Upgrade::FieldLeaves } else { Upgrade::FieldMoves };
    // Additions to a chart in a chart repository have no place in Git.
    let layout = Layout { has_chart: upgrade == Upgrade::FieldMoves && rng.bool(), applies_server_side: rng.bool() };
    let apps = Apps::install(plane, &format!("killed-{seed}"), upgrade, layout);
    apps.write_operator(2);
    let id = apps.plan("apps");
    apps.fix();
    let mut kills = run_to_end(&apps, "apply", &id, rng);
    apps.assert_has_ended_at(2);
    apps.revert_to(&apps.start);
    kills.extend(run_to_end(&apps, "rollback", &id, rng));
    apps.assert_has_ended_at(1);
    assert!(!kills.is_empty());
    println!("seed {seed}: {upgrade:?}, {layout:?}, killed in {kills:?}");
    apps.remove();
}

/// Returns where each run was when it was killed.
fn run_to_end(apps: &Apps<'_>, verb: &str, id: &str, rng: &mut Rng) -> Vec<String> {
    let merge = format!("git -C {} push -q origin HEAD:main", apps.desk.path("checkout").display());
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/crdplan", apps.name());
    let mut kills = Vec::new();
    loop {
        // Until the cluster holds the plan, only its file does.
        let is_kept = apps.run_elsewhere(&format!("status {id}")).code == Some(0);
        let (folder, file) = (tempfile::tempdir().unwrap(), apps.desk.path("plan.yaml").display().to_string());
        let plan = if is_kept { id } else { &file };
        let arguments = format!("{verb} {plan} --yes --settle 300ms --backup-dir backup --operator-command '{merge}'");
        let mut command = apps.crdplan(&arguments);
        command.current_dir(folder.path()).env("CRDPLAN_LOG", "debug").stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut writes_left = MOST_WRITES.get(kills.len()).map_or(usize::MAX, |most| rng.usize(1..=*most));
        let mut said = Vec::new();
        for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
            let is_write = ["PUT ", "PATCH ", "POST "].iter().any(|method| line.contains(method));
            writes_left -=
                usize::from(is_write && !["/leases", "dryRun", "reviews"].iter().any(|part| line.contains(part)));
            said.extend((!line.contains("DEBUG")).then_some(line));
            if writes_left == 0 {
                // Between two writes, or while Argo CD works.
                let longest = if rng.bool() { 30 } else { 1000 };
                std::thread::sleep(Duration::from_millis(rng.u64(..longest)));
                child.kill().unwrap();
                break;
            }
        }
        let status = child.wait().unwrap();
        if status.code().is_some() {
            assert!(status.success(), "{verb}, after kills in {kills:?}:\n{}", said.join("\n"));
            return kills;
        }
        let mut stages =
            said.iter().filter(|line| ["[", "Paused", "Resumed"].iter().any(|start| line.starts_with(start)));
        let stage = stages.next_back().and_then(|line| line.split([':', ',']).next()?.split(" the ").next());
        kills.push(format!("{verb} {}", stage.unwrap_or("start")));
        // The next run would wait for it to expire.
        apps.plane.delete(&lease);
    }
}
