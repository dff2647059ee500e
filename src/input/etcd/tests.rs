//! The file is from `etcdctl snapshot save`, with the prefix `/kubernetes.io` and keys that were put and deleted.

use std::io::Cursor;

use super::*;
use crate::json::json;

const SNAPSHOT: &[u8] = include_bytes!("../../../testdata/backups/etcd.db");
const SUM_BYTES: usize = 32;

fn read(bytes: &[u8]) -> Result<(Provenance, Vec<Value>, Unread)> {
    let (mut snapshot, mut documents) = EtcdSnapshot::open("etcd.db".into(), Cursor::new(bytes))?;
    let unread = snapshot.read_objects(&mut |batch| {
        documents.extend(batch);
        Ok(())
    })?;
    Ok((snapshot.provenance, documents.into_iter().map(|document| document.value).collect(), unread))
}

fn refusal(bytes: &[u8]) -> String {
    format!("{:#}", read(bytes).map(drop).unwrap_err())
}

#[test]
fn only_the_latest_revision_of_each_key_counts() {
    let (_, objects, _) = read(SNAPSHOT).unwrap();
    let spec_of = |name: &str| -> Vec<_> {
        objects
            .iter()
            .filter(|it| it["kind"] == "Silo" && object::name(it) == name)
            .map(|it| it["spec"].clone())
            .collect()
    };
    assert_eq!(spec_of("east"), [json!({"auger": "long", "grain": "rye"})]);
    assert_eq!(spec_of("back"), [json!({"grain": "barley"})]);
    assert_eq!(spec_of("large"), [json!({"grain": "x".repeat(6000)})]);
    assert!(spec_of("gone").is_empty());
    assert_eq!(objects.iter().filter(|object| object["kind"] == "Silo").count(), 23);
}

#[test]
fn of_other_objects_only_metadata_is_taken() {
    let (provenance, objects, unread) = read(SNAPSHOT).unwrap();
    let expected = Provenance {
        cluster: Some("cluster-1".into()),
        context: None,
        kube_version: KubeVersion(29),
        coverage: Coverage::Etcd,
    };
    assert_eq!(provenance, expected);
    let owner = json!({"apiVersion": "silos.example.com/v1beta1", "kind": "Silo", "name": "east", "uid": "uid-east"});
    let metadata = json!({"name": "owned", "namespace": "default", "ownerReferences": [owner]});
    let built_in: Vec<_> = objects.iter().filter(|object| object["apiVersion"] == "v1").collect();
    assert_eq!(built_in, [&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})]);
    assert_eq!(unread.undecodable, [("secrets".into(), 1), ("vaults.silos.example.com".into(), 1)].into());
}

#[test]
fn a_copy_of_the_database_without_its_sum_is_read_too() {
    assert!(read(&SNAPSHOT[..SNAPSHOT.len() - SUM_BYTES]).unwrap().1 == read(SNAPSHOT).unwrap().1);
}

#[test]
fn a_cut_or_changed_snapshot_is_refused() {
    let cuts =
        (20..SNAPSHOT.len() - SUM_BYTES).step_by(509).chain([4096, 8192, 16384, 16384 + SUM_BYTES, SNAPSHOT.len() - 1]);
    for end in cuts {
        assert!(refusal(&SNAPSHOT[..end]).starts_with("etcd.db: the etcd snapshot is cut short"), "{end}");
    }
    for at in [40, 4096 + 40, 20_000, SNAPSHOT.len() - 1] {
        let mut changed = SNAPSHOT.to_vec();
        changed[at] ^= 1;
        assert!(refusal(&changed).starts_with("etcd.db: the etcd snapshot is damaged"), "{at}");
    }
}

#[test]
fn damage_that_no_sum_reveals_gives_an_error_and_never_a_panic() {
    let mut refused = 0;
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = SNAPSHOT[..SNAPSHOT.len() - SUM_BYTES].to_vec();
        for _ in 0..4 {
            // Headers and elements lie at the start of a page.
            let at = 4096 * random.usize(2..bytes.len() / 4096) + random.usize(0..80);
            bytes[at] = if random.bool() { random.u8(..) } else { random.u8(..12) };
        }
        if let Err(error) = read(&bytes) {
            assert!(format!("{error:#}").starts_with("etcd.db: "), "seed {seed}: {error:#}");
            refused += 1;
        }
    }
    assert!(refused > 100, "{refused}");
}
