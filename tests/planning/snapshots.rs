//! The whole report of each case in `testdata`, so that no change of a finding, a remedy or a step goes unseen.

use super::{cases, crdplan, inputs, root};

#[test]
fn each_case_gives_its_recorded_report() {
    let mut runs = Vec::new();
    for case in cases() {
        let has_file = |name: &str| root().join("testdata").join(&case).join(name).exists();
        runs.push((case.clone(), format!("plan {}", inputs(&case))));
        if has_file("rules.yaml") {
            runs.push((
                format!("{case}-with-rules"),
                format!("plan {} --rules testdata/{case}/rules.yaml", inputs(&case)),
            ));
        }
        if has_file("manifests.yaml") {
            let drift = format!("drift {} --manifests testdata/{case}/manifests.yaml", inputs(&case));
            runs.push((format!("{case}-drift"), drift));
        }
    }
    for (name, arguments) in runs {
        let output = crdplan(&format!("{arguments} --verbose"));
        let report = format!(
            "{}{}\nexit status {}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
            output.status.code().unwrap()
        );
        insta::with_settings!({prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(name, report, &format!("crdplan {arguments} --verbose"));
        });
    }
}
