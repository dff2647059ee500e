//! Conversion webhooks at each kind of address that an API server accepts. Each renames `wait` to `dwell`.

mod operator;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Certificates, ControlPlane, Release, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::http::{Server, conversion_webhook_with, renamed, with_webhook};

const FLEET: usize = 3;

/// A webhook that is down would disturb the tests that list every kind, so these have a control plane to themselves.
pub fn tests() -> Vec<Test> {
    let addresses = Test::private("every_address_that_the_server_accepts_works", Release::Current, |plane| {
        let plane = &*plane;
        thread::scope(|scope| {
            for case in [self_signed, behind_a_service, behind_an_external_name, out_of_reach, moved] {
                scope.spawn(move || case(plane));
            }
        });
    });
    vec![addresses, operator::test()]
}

/// While `is_faulty` holds, the webhook drops `seats` on the way to `v1`.
fn webhook(certificates: Certificates, is_faulty: Arc<AtomicBool>) -> Server {
    conversion_webhook_with(certificates, move |mut object, version| {
        if version == "v1" && is_faulty.load(Ordering::SeqCst) {
            object["spec"].as_object_mut().unwrap().remove("seats");
        }
        Some(renamed(object, &["wait", "dwell"], if version == "v1" { "dwell" } else { "wait" }))
    })
}

fn two_versions(name: &str, webhook: &Server) -> Value {
    let versions = [("v1beta1", &fields(&["seats", "wait"])), ("v1*", &fields(&["seats", "dwell"]))];
    with_webhook(buses::crd(&format!("{name}.access.test"), &versions), webhook)
}

/// Plans the move to `v1`, through `service` if there is one.
fn plan_upgrade(plane: &ControlPlane, name: &str, webhook: &Server, service: Option<Value>) -> (Desk, Value) {
    let old = buses::crd(&format!("{name}.access.test"), &[("v1beta1*", &fields(&["seats", "wait"]))]);
    let (desk, old) = (Desk::new(plane, name), buses::fleet(plane, &old, FLEET, &["seats", "wait"]));
    let mut target = two_versions(name, webhook);
    if let Some(service) = service {
        let config = &mut target["spec"]["conversion"]["webhook"]["clientConfig"];
        *config = json!({"service": service, "caBundle": config["caBundle"]});
    }
    desk.plan(&[target], json!([])).exits(0);
    (desk, old)
}

#[track_caller]
fn assert_round_trip_and_migration(plane: &ControlPlane, (desk, old): (Desk, Value)) {
    desk.apply("").exits(0).says("3 objects went to v1 and back whole");
    assert_intact(plane, &old, FLEET, &["dwell"]);
}

fn self_signed(plane: &ControlPlane) {
    let webhook = webhook(Certificates::self_signed("127.0.0.1"), Arc::default());
    assert_round_trip_and_migration(plane, plan_upgrade(plane, "signed", &webhook, None));
}

fn behind_a_service(plane: &ControlPlane) {
    let webhook = webhook(Certificates::for_names(&["service.default.svc"]), Arc::default());
    let service = plane.expose("default", "service", webhook.port());
    assert_round_trip_and_migration(plane, plan_upgrade(plane, "service", &webhook, Some(service)));
}

fn behind_an_external_name(plane: &ControlPlane) {
    let webhook = webhook(Certificates::self_signed("external.default.svc"), Arc::default());
    let service = plane.expose_by_external_name("default", "external", webhook.port());
    assert_round_trip_and_migration(plane, plan_upgrade(plane, "external", &webhook, Some(service)));
}

/// Without endpoints the service proxy fails, while the API server's own calls to the cluster IP still arrive.
fn out_of_reach(plane: &ControlPlane) {
    let is_faulty = Arc::new(AtomicBool::new(true));
    let webhook = webhook(Certificates::for_names(&["private.default.svc"]), is_faulty.clone());
    let service = plane.expose("default", "private", webhook.port());
    plane.delete("/api/v1/namespaces/default/endpoints/private").ok();
    let (desk, old) = plan_upgrade(plane, "private", &webhook, Some(service));

    desk.apply("").exits(1).says("3 objects had values that do not appear in v1").says("--trust-conversion-webhook");
    assert_eq!(stored_versions(plane, &old), json!(["v1beta1"]));
    desk.apply("--dry-run --trust-conversion-webhook").exits(0).says("values of 3 were not checked");
    is_faulty.store(false, Ordering::SeqCst);
    desk.apply("").exits(0).says("through the API server, and every value was found again");
    assert_intact(plane, &old, FLEET, &["dwell"]);
    assert_intact(plane, &old, FLEET, &["seats"]);
}

fn moved(plane: &ControlPlane) {
    let installed = webhook(Certificates::generate(), Arc::default());
    let old = buses::fleet(plane, &two_versions("moved", &installed), FLEET, &["seats", "dwell"]);
    let is_deployed = Arc::new(AtomicBool::new(false));
    let is_up = is_deployed.clone();
    let next = conversion_webhook_with(Certificates::generate(), move |object, version| {
        let name = if version == "v1" { "dwell" } else { "wait" };
        is_up.load(Ordering::SeqCst).then(|| renamed(object, &["wait", "dwell"], name))
    });
    let (desk, target) = (Desk::new(plane, "moved"), two_versions("moved", &next));
    desk.plan(std::slice::from_ref(&target), json!([])).exits(0);
    let conversion = || plane.crd(crd::name(&old))["spec"]["conversion"].take();

    desk.run("apply plan.yaml --yes").exits(4);
    assert_eq!(conversion(), old["spec"]["conversion"]);
    desk.apply("--request-timeout 12s").exits(1).says("was not pointed at its new conversion webhook");
    assert_eq!(conversion(), old["spec"]["conversion"]);
    assert_eq!(plane.objects_at(&old, "v1beta1")[0]["spec"]["wait"], 1);
    is_deployed.store(true, Ordering::SeqCst);
    desk.apply("").exits(0);
    assert_eq!(conversion(), target["spec"]["conversion"]);
}
