//! Backups as they are really saved: zipped, half written, partly failed.

use flate2::Compression;
use flate2::write::GzEncoder;
use zip::write::{SimpleFileOptions, ZipWriter};

use super::*;

const BACKUPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/backups");
const ETCD: &[u8] = include_bytes!("../../testdata/backups/etcd.db");
const SUM_BYTES: usize = 32;

impl Workspace {
    fn plan_from(&self, path: &str) -> Output {
        self.run(&["plan", "--from", path, "--to", &format!("{BACKUPS}/silos-new.yaml"), "--format", "json"])
    }
}

fn plan_from_bytes(bytes: &[u8]) -> Output {
    let workspace = Workspace::new();
    workspace.write("backup", bytes);
    workspace.plan_from("backup")
}

fn zipped(files: &[&[u8]]) -> Vec<u8> {
    let mut archive = ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (number, bytes) in files.iter().enumerate() {
        let options = SimpleFileOptions::default().large_file(true);
        archive.start_file(format!("etcd-snapshot-{number}"), options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The archive, with another size stated for its file.
fn with_stated_size(mut archive: Vec<u8>, size: u64) -> Vec<u8> {
    let real = (ETCD.len() as u64).to_le_bytes();
    let at = archive.windows(real.len()).rposition(|bytes| bytes == real).unwrap();
    archive[at..at + real.len()].copy_from_slice(&size.to_le_bytes());
    archive
}

#[test]
fn a_zipped_etcd_snapshot_gives_the_same_plan() {
    let (plain, archive) = (plan_from_bytes(ETCD), zipped(&[ETCD]));
    assert!(plain.stdout.starts_with(b"{") && archive.len() < ETCD.len() / 2);
    assert_eq!(plan_from_bytes(&archive), plain);
    for (bytes, cause) in [
        (archive[..archive.len() - 30].to_vec(), "cut short"),
        (with_stated_size(archive.clone(), 17 << 30), "over the limit of 16 GiB"),
        (with_stated_size(archive.clone(), 8192), "damaged"),
        (zipped(&[ETCD, ETCD]), "other than one etcd snapshot"),
        (zipped(&[OLD.as_bytes()]), "other than one etcd snapshot"),
        (b"SQLite format 3\0\x10\0".to_vec(), "as k3s keeps"),
    ] {
        assert_refusal(&plan_from_bytes(&bytes), "backup", cause);
    }
}

#[test]
fn one_valid_meta_page_is_enough() {
    let database = &ETCD[..ETCD.len() - SUM_BYTES];
    let torn = |pages: &[usize]| {
        let mut bytes = database.to_vec();
        pages.iter().for_each(|page| bytes[page * 4096..][..512].fill(0));
        plan_from_bytes(&bytes)
    };
    for page in [0, 1] {
        assert_eq!(torn(&[page]), plan_from_bytes(database), "{page}");
    }
    assert_eq!(torn(&[0, 1]).status.code(), Some(1));
}

#[test]
fn objects_under_another_prefix_are_counted() {
    let mut bytes = ETCD[..ETCD.len() - SUM_BYTES].to_vec();
    let (key, moved) = (b"/kubernetes.io/secrets/default/owned", b"/openshifts.io/secrets/default/owned");
    while let Some(at) = bytes.windows(key.len()).position(|window| window == key) {
        bytes[at..at + key.len()].copy_from_slice(moved);
    }
    let output = plan_from_bytes(&bytes);
    assert!(String::from_utf8_lossy(&output.stderr).contains("/openshifts.io (1)"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("the objects under /openshifts.io"), "{output:?}");
}

#[test]
fn a_velero_backup_that_partly_failed_says_so() {
    let workspace = Workspace::new();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append_dir_all("", format!("{BACKUPS}/velero")).unwrap();
    workspace.write("nightly/nightly.tar.gz", archive.into_inner().unwrap().finish().unwrap());
    let after = format!("{BACKUPS}/silos-after.yaml");
    for (status, has_failed) in
        [(json!({"phase": "Completed"}), false), (json!({"phase": "PartiallyFailed", "errors": 2}), true)]
    {
        workspace.write("nightly/velero-backup.json", json!({"kind": "Backup", "status": status}).to_string());
        for path in ["nightly", "nightly/nightly.tar.gz"] {
            let recovery = workspace.run(&["recover", "--from", &after, "--backup", path, "--format", "json"]);
            for (output, stops) in [(workspace.plan_from(path), true), (recovery, false)] {
                let report: Value = serde_json::from_slice(&output.stdout).unwrap();
                let findings = report["findings"].as_array().unwrap();
                let found = findings.iter().find(|it| it.to_string().contains("phase PartiallyFailed and 2 errors"));
                assert_eq!(found.map(|it| it["decision"] == true), has_failed.then_some(stops), "{report}");
            }
        }
    }
}

#[test]
fn an_archive_that_unpacks_without_end_is_refused() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let mut header = tar::Header::new_gnu();
    header.set_path("padding").unwrap();
    header.set_size(4 << 20);
    header.set_cksum();
    // gzip members may follow each other. These make 20 GiB.
    let entry = gzip(&[header.as_bytes().as_slice(), &vec![0; 4 << 20]].concat());
    assert_refusal(&plan_from_bytes(&entry.repeat(5 << 10)), "backup", "unpacks past the limit");
}
