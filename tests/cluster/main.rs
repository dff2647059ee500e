//! Tests against a real control plane: etcd and kube-apiserver on loopback.

mod api_servers;
mod apply;
mod audit;
mod cel;
mod connection;
mod copies;
mod corners;
mod differential;
mod drift;
mod faults;
mod fleet;
mod foreseen;
mod formats;
mod gate;
mod harness;
mod helm;
mod hidden;
mod install;
mod journals;
mod kubernetes;
mod manifest;
mod many_crds;
mod model;
mod overwritten;
mod plan;
mod programs;
mod recover;
mod refusal;
mod releases;
mod report;
mod rules;
mod safe_as_is;
mod simulate;
mod support;
mod webhook;
mod webhook_access;

fn main() -> std::process::ExitCode {
    harness::run(vec![
        ("api_servers", api_servers::tests()),
        ("apply", apply::tests()),
        ("audit", audit::tests()),
        ("cel", cel::tests()),
        ("connection", connection::tests()),
        ("copies", copies::tests()),
        ("corners", corners::tests()),
        ("differential", differential::tests()),
        ("drift", drift::tests()),
        ("faults", faults::tests()),
        ("foreseen", foreseen::tests()),
        ("formats", formats::tests()),
        ("gate", gate::tests()),
        ("fleet", fleet::tests()),
        ("harness", harness::tests()),
        ("helm", helm::tests()),
        ("hidden", hidden::tests()),
        ("install", install::tests()),
        ("journals", journals::tests()),
        ("kubernetes", kubernetes::tests()),
        ("manifest", manifest::tests()),
        ("many_crds", many_crds::tests()),
        ("model", model::tests()),
        ("overwritten", overwritten::tests()),
        ("plan", plan::tests()),
        ("programs", programs::tests()),
        ("recover", recover::tests()),
        ("refusal", refusal::tests()),
        ("releases", releases::tests()),
        ("report", report::tests()),
        ("rules", rules::tests()),
        ("safe_as_is", safe_as_is::tests()),
        ("simulate", simulate::tests()),
        ("webhook", webhook::tests()),
        ("webhook_access", webhook_access::tests()),
    ])
}
