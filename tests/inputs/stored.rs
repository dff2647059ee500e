//! Files that an earlier release wrote. Never regenerate them: they stand for what users have.

use super::*;

#[test]
fn a_fleet_folder_of_0_1_opens_whole() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/formats/v2-fleet");
    let (code, report) = Workspace::new().report(&["report", folder]);
    let [failed, planned] = &report["clusters"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((code, &failed["context"]), (1, &json!("staging")));
    assert!(failed["error"].as_str().unwrap().starts_with("cannot load the certificate authority"));
    assert_eq!(planned["context"], "arn:aws:eks:eu-west-1:1:cluster/prod");
    assert_eq!(planned["verdict"], "safe-with-plan");
    assert!(planned["steps"].as_array().unwrap().iter().any(|step| step["action"] == "transform"), "{planned}");
    assert_eq!(Workspace::new().report(&["report", folder, "--contexts", "arn*"]).0, 0);
}
