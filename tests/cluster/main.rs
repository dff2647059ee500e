//! Tests against a real control plane: etcd and kube-apiserver on loopback.

mod api_servers;
mod apply;
mod cel;
mod connection;
mod corners;
mod differential;
mod drift;
mod faults;
mod foreseen;
mod harness;
mod helm;
mod install;
mod manifest;
mod model;
mod plan;
mod refusal;
mod releases;
mod report;
mod rules;
mod simulate;
mod support;
mod webhook;
mod webhook_access;

fn main() -> std::process::ExitCode {
    harness::run(vec![
        ("api_servers", api_servers::tests()),
        ("apply", apply::tests()),
        ("cel", cel::tests()),
        ("connection", connection::tests()),
        ("corners", corners::tests()),
        ("differential", differential::tests()),
        ("drift", drift::tests()),
        ("faults", faults::tests()),
        ("foreseen", foreseen::tests()),
        ("harness", harness::tests()),
        ("helm", helm::tests()),
        ("install", install::tests()),
        ("manifest", manifest::tests()),
        ("model", model::tests()),
        ("plan", plan::tests()),
        ("refusal", refusal::tests()),
        ("releases", releases::tests()),
        ("report", report::tests()),
        ("rules", rules::tests()),
        ("simulate", simulate::tests()),
        ("webhook", webhook::tests()),
        ("webhook_access", webhook_access::tests()),
    ])
}
