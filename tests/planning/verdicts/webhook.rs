//! Planning with a conversion webhook that runs in the test.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};

use super::only;
use crate::{findings, inputs, report};

const CASE: &str = "conversion-webhook-unreachable";

/// The command that plans a case whose webhook forgets the trees of the orchard `pears`.
pub fn plan_with_lossy_webhook() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(answer(&socket))));
    format!("plan {} --objects testdata/{CASE}/felled.yaml --conversion-webhook http://{address}", inputs(CASE))
}

fn answer(mut socket: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let review: Value = serde_json::from_reader(reader.take(length.unwrap_or(0)))?;
    let request = &review["request"];
    let mut objects = request["objects"].clone();
    for object in objects.as_array_mut().unwrap() {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
        if object["metadata"]["name"] == "pears" {
            object["spec"] = json!({});
        }
        // As a typed webhook does.
        if let Some(spec) = object["spec"].as_object_mut() {
            spec.retain(|_, value| *value != 0);
        }
    }
    let response = json!({"uid": request["uid"], "convertedObjects": objects, "result": {"status": "Success"}});
    let body = json!({"apiVersion": review["apiVersion"], "kind": "ConversionReview", "response": response});
    write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n{body}")
}

#[test]
fn a_lossy_webhook_is_caught_from_files() {
    let report = report(&plan_with_lossy_webhook());
    let lost = only(&report, "conversion-lossy");
    assert_eq!((&lost["path"], &lost["examples"][0]["name"]), (&json!("spec.trees"), &json!("pears")));
    assert_eq!(lost["count"], 1, "a zero value at the same path is no loss");
    assert_eq!(only(&report, "conversion-respelled")["examples"][0]["name"], "felled");
    assert_eq!(report["verdict"], "needs-decision");
    assert_eq!(findings(&report, "conversion-webhook-unverified").count(), 0);
}

#[test]
fn a_webhook_that_is_sent_nothing_is_reported() {
    let command = plan_with_lossy_webhook();
    let (_, address) = command.split_once("--conversion-webhook").unwrap();
    let report = report(&format!(
        "plan --from testdata/{CASE}/old.yaml --to testdata/{CASE}/new.yaml --conversion-webhook {address}"
    ));
    assert_eq!(only(&report, "conversion-verified")["severity"], "warning");
}
