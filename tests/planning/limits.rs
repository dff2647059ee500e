//! The binary under the limits that shared machines set.
#![cfg(target_os = "linux")]

use std::process::Command;

#[test]
fn a_small_plan_works_in_any_address_space_from_one_gibibyte() {
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/stored-version-dropped");
    for mebibytes in [1024, 1100, 1280, 1536, 2048] {
        let script = format!(
            r#"ulimit -v {}; exec "$0" plan --from old.yaml --objects objects.yaml --to new.yaml"#,
            mebibytes << 10
        );
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_crdplan")]).current_dir(case).env("KUBECONFIG", "/dev/null");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{mebibytes} MiB: {}", String::from_utf8_lossy(&output.stderr));
    }
}
