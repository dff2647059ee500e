//! crdplan finds and reaches a cluster as kubectl does. Where a test says "both", kubectl is run beside it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Test, Tunnel, crd, wait_for};
use crate::support::buses::{self, fields};
use crate::support::http::{Reply, Server, forward};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("impersonation_is_never_dropped", impersonation),
        Test::shared("a_missing_file_is_skipped_and_a_broken_one_is_an_error", kubeconfig_files),
        Test::shared("proxy_variables_are_read_as_kubectl_reads_them", proxies),
        Test::shared("token_files_and_version_1_certificates_work", token_file_and_certificate),
        Test::shared("an_exec_plugin_runs_once_and_again_after_a_401", exec_plugin),
        Test::shared("an_admission_denial_is_not_a_missing_permission", admission_denial),
        Test::shared("each_warning_of_the_server_is_shown_once", warnings),
        Test::shared("the_log_has_requests_and_programs_and_no_secret", log),
        Test::shared("an_odd_answer_to_a_side_lookup_is_unknown", odd_answers),
        Test::shared("a_refusal_puts_no_value_into_the_journal", refusals),
        Test::new("a_hung_request_and_a_500_with_retry_after_are_repeated", &[], retries),
    ]
}

/// A working folder whose kubeconfig a test edits.
struct User<'a> {
    plane: &'a ControlPlane,
    desk: Desk,
    environment: Vec<(&'static str, String)>,
}

impl<'a> User<'a> {
    fn new(plane: &'a ControlPlane, name: &str) -> Self {
        let mut desk = Desk::new(plane, name);
        desk.write("new.json", &[buses::crd(&format!("{name}-user.test"), &[("v1*", &fields(&["seats"]))])]);
        desk.kubeconfig = desk.path("config");
        let user = Self { plane, desk, environment: Vec::new() };
        user.configure(|_| {});
        user
    }

    /// Writes the administrator's kubeconfig, with an edit.
    fn configure(&self, edit: impl FnOnce(&mut Value)) {
        let mut config = serde_json::from_slice(&fs::read(self.plane.kubeconfig()).unwrap()).unwrap();
        edit(&mut config);
        self.desk.write("config", &[config]);
    }

    fn log_in_with(&self, credentials: Value) {
        self.configure(|config| config["users"][0]["user"] = credentials);
    }

    fn run(&self, mut command: std::process::Command, flags: &str) -> Ran {
        command.current_dir(self.desk.path("")).env("KUBECONFIG", &self.desk.kubeconfig);
        Ran::of(command.envs(self.environment.iter().cloned()).args(flags.split_whitespace()))
    }

    fn plan(&self, flags: &str) -> Ran {
        self.run(self.plane.crdplan(), &format!("plan --to new.json --request-timeout 20s {flags}"))
    }

    /// Runs both, and requires that both succeed or both fail. Returns crdplan's run.
    #[track_caller]
    fn both(&self, flags: &str, code: i32) -> Ran {
        self.run(self.plane.kubectl(), &format!("get --raw {CRDS}?limit=1 {flags}")).exits(code);
        self.plan(flags).exits(code)
    }
}

fn impersonation(plane: &ControlPlane) {
    let user = User::new(plane, "impersonation");
    user.both("--as-group viewers", 1).says("add --as USER");
    user.both("--as-uid 7", 1).says("add --as USER");
    user.both("--as stranger --as-uid 7 --as-group system:masters", 0);
    user.log_in_with(json!({"token": "stale", "as": "stranger"}));
    user.both(&format!("--token {}", plane.token()), 1).says("User \"stranger\" cannot list");
    user.both(&format!("--token {} --as-group system:masters", plane.token()), 0);
}

fn kubeconfig_files(plane: &ControlPlane) {
    let mut user = User::new(plane, "files");
    user.environment = vec![("KUBECONFIG", "missing:config".into())];
    user.both("", 0);
    user.plan(&format!("--server 127.0.0.1:{}", plane.port())).exits(1).says("is not a URL such as https://");

    // In a pod, no error in a kubeconfig may lead to the pod's own cluster.
    user.environment =
        vec![("KUBERNETES_SERVICE_HOST", "127.0.0.1".into()), ("KUBERNETES_SERVICE_PORT", plane.port().to_string())];
    user.configure(|config| config["current-context"] = "elsewhere".into());
    user.plan("").exits(1).says("the kubeconfig has no context \"elsewhere\"");
    user.configure(|config| config["current-context"] = "".into());
    user.plan("").exits(1).says("no cluster was found");
    fs::write(user.desk.path("config"), "clusters: [").unwrap();
    user.plan("").exits(1).says("config: cannot use this kubeconfig");
    fs::remove_file(user.desk.path("config")).unwrap();
    user.plan("").exits(1).says("no file of KUBECONFIG=");
}

fn proxies(plane: &ControlPlane) {
    let mut user = User::new(plane, "proxies");
    let refusing_proxy = Server::plain(|_| (403, Value::Null));
    user.environment = vec![("HTTPS_PROXY", refusing_proxy.url())];
    user.both("", 0);

    // Only the tunnel knows this name.
    let tunnel = Tunnel::default();
    tunnel.route("api.invalid:6443", plane.port());
    user.environment =
        vec![("HTTPS_PROXY", format!("127.0.0.1:{}", tunnel.listen())), ("NO_PROXY", "other.invalid,".into())];
    user.both("--server https://api.invalid:6443 --tls-server-name localhost", 0);
    user.both("--server https://api.invalid:6443", 1).says("invalid peer certificate");
}

fn token_file_and_certificate(plane: &ControlPlane) {
    let user = User::new(plane, "certificate");
    fs::write(user.desk.path("token"), format!("{}\n", plane.token())).unwrap();
    user.log_in_with(json!({"tokenFile": "token"}));
    user.both("", 0);

    fs::write(user.desk.path("user.crt"), &plane.client_certificate().certificate).unwrap();
    fs::write(user.desk.path("user.key"), &plane.client_certificate().key).unwrap();
    user.log_in_with(json!({"client-certificate": "user.crt", "client-key": "user.key"}));
    user.both("", 0);
}

fn exec_plugin(plane: &ControlPlane) {
    const API_VERSION: &str = "client.authentication.k8s.io/v1";
    let user = User::new(plane, "renewal");
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >> calls; cat "answer-$(grep -c . calls)""#;
    let exec =
        json!({"apiVersion": API_VERSION, "command": "sh", "args": ["-c", script], "interactiveMode": "IfAvailable"});
    user.log_in_with(json!({"exec": exec}));
    let calls_with = |answers: &[Value]| {
        fs::write(user.desk.path("calls"), "").unwrap();
        for (index, status) in answers.iter().enumerate() {
            let credential = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status});
            user.desk.write(&format!("answer-{}", index + 1), &[credential]);
        }
        user.plan("").exits(0);
        let calls = fs::read_to_string(user.desk.path("calls")).unwrap();
        assert!(calls.lines().all(|call| call.contains(r#""interactive":false"#)), "{calls}");
        calls.lines().count()
    };
    let token = json!({"token": plane.token()});
    let held = plane.client_certificate();
    let certificate = json!({"clientCertificateData": held.certificate, "clientKeyData": held.key});
    assert_eq!(calls_with(std::slice::from_ref(&token)), 1);
    assert_eq!(calls_with(&[json!({"token": "revoked"}), certificate.clone()]), 2);
    let mut expired = certificate;
    expired["expirationTimestamp"] = "2020-01-01T00:00:00Z".into();
    assert_eq!(calls_with(&[expired, token]), 2);
}

/// Authorization's own 403 has the word "cannot" too.
fn admission_denial(plane: &ControlPlane) {
    let (group, desk) = ("denial.connection.test", Desk::new(plane, "denial"));
    let old = plane.install(&buses::crd(group, &[("v1*", &fields(&["seats"]))]));
    let rule = json!({
        "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"],
        "resources": ["customresourcedefinitions"], "resourceNames": [crd::name(&old)],
    });
    let validation = json!({"expression": "false", "reason": "Forbidden", "message": "this CRD cannot be changed"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = json!({"policyName": "denial", "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let object = json!({"metadata": {"name": "denial"}, "spec": spec});
        plane.post(&format!("/apis/admissionregistration.k8s.io/v1/{plural}"), &object).ok();
    }
    wait_for("the policy", || plane.patch(&format!("{CRDS}/{}?dryRun=All", crd::name(&old)), &json!({})).status == 403);

    let report = desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats", "doors"]))])], json!([])).exits(3);
    assert!(report.findings("crd-refused")[0].to_string().contains("this CRD cannot be changed"));
    assert_eq!(report.findings("crd-refusal-unchecked"), [] as [Value; 0]);
}

fn warnings(plane: &ControlPlane) {
    let (group, desk) = ("warnings.connection.test", Desk::new(plane, "warnings"));
    let mut deprecated = buses::crd(group, &[("v1*", &fields(&["seats"]))]);
    deprecated["spec"]["versions"][0]["deprecated"] = true.into();
    deprecated["spec"]["versions"][0]["deprecationWarning"] = "take the \"tram\"".into();
    buses::fleet(plane, &deprecated, 1, &["seats"]);
    let ran = desk.plan(&[buses::crd(group, &[("v1*", &fields(&["doors"]))])], json!([])).exits(0);
    assert_eq!(ran.err.matches("warning from the API server: take the \"tram\"").count(), 1, "{}", ran.err);
}

fn log(plane: &ControlPlane) {
    const SECRET: &str = "hunter2zq";
    let (user, group) = (User::new(plane, "log"), "log.connection.test");
    let with = |field: &str| buses::crd(group, &[("v1*", &json!({field: {"type": "string"}}))]);
    let old = plane.install(&with("password"));
    plane.create(&old, &buses::bus(&old, "night", json!({"password": SECRET})));
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.password", "to": "spec.passphrase"}}]);
    user.desk.plan(&[with("passphrase")], rules).exits(0);

    let api_version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": plane.token()}});
    let exec = json!({"apiVersion": api_version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    user.log_in_with(json!({"exec": exec}));
    let mut apply = user.desk.command(&format!("apply plan.yaml --yes --settle 200ms --operator-command ': {SECRET}'"));
    let log = Ran::of(apply.env("CRDPLAN_LOG", "trace")).exits(0).err;

    let write = format!("127.0.0.1/apis/{group}/v1/namespaces/default/buses/night: 200 OK after");
    for line in ["GET 127.0.0.1/version: 200 OK after", &write, "starting echo", "sh: exit status: 0 after"] {
        assert!(log.contains(line), "no {line:?} in:\n{log}");
    }
    assert!(!log.contains(SECRET) && !log.contains(plane.token()), "{log}");
    assert!(!log.contains("TRACE"), "the events of a library are shown:\n{log}");
    Ran::of(apply.env("CRDPLAN_LOG", "kube=trace")).exits(1).says("set it to debug");
}

fn odd_answers(plane: &ControlPlane) {
    let (group, desk) = ("odd.connection.test", Desk::new(plane, "odd"));
    buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 1, &["seats"]);
    desk.write("new.json", &[buses::crd(group, &[("v1*", &fields(&["seats", "doors"]))])]);
    let plan_with = |path: &'static str, status: u16, body: Value| {
        let upstream = plane.upstream(plane.port());
        let proxy = Server::replying(move |request| match request.path.split('?').next().unwrap().ends_with(path) {
            true => Reply::Json(status, body.clone()),
            false => forward(&upstream, &request),
        });
        desk.run(&format!("plan --to new.json --format json --server {}", proxy.url())).exits(0)
    };
    let unseen = |ran: Ran| json!(ran.findings("values-unseen")).to_string();
    let policies = "/validatingadmissionpolicies";
    assert_eq!(unseen(plan_with(policies, 200, json!({"kind": "ValidatingAdmissionPolicyList"}))), "[]");
    assert!(unseen(plan_with(policies, 200, json!("sign in"))).contains(&policies[1..]));
    assert!(unseen(plan_with(policies, 406, json!({}))).contains(&policies[1..]));
    assert!(unseen(plan_with("/apis/admissionregistration.k8s.io", 200, json!([1]))).contains("the API groups"));
    plan_with("/namespaces/kube-system", 400, json!({})).says("the cluster's identity is unknown");
}

fn refusals(plane: &ControlPlane) {
    const SECRET: &str = "hunter2zq";
    let (group, desk) = ("refusals.connection.test", Desk::new(plane, "refusals"));
    let spec = json!({"password": {"type": "string"}});
    let old = plane.install(&buses::crd(group, &[("v1beta1*", &spec)]));
    plane.create(&old, &buses::bus(&old, "night", json!({"password": SECRET})));
    desk.plan(&[buses::crd(group, &[("v1beta1", &spec), ("v1*", &spec)])], json!([])).exits(0);
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["buses"]});
    let validation = json!({"expression": "false", "messageExpression": "object.spec.password + ' is too short'"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = json!({"policyName": "refusals", "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let object = json!({"metadata": {"name": "refusals"}, "spec": spec});
        plane.post(&format!("/apis/admissionregistration.k8s.io/v1/{plural}"), &object).ok();
    }
    wait_for("the policy", || !plane.patch(&buses::path(&old, "v1beta1", "night"), &json!({})).is_ok());

    let ran = desk.apply("").exits(1).says("ValidatingAdmissionPolicy 'refusals' with binding 'refusals' denied");
    let quoting: Vec<_> = ran.err.lines().filter(|line| line.contains(SECRET)).collect();
    assert!(quoting.len() == 1 && quoting[0].starts_with("the API server says"), "{}", ran.err);
    let journal = plane.get("/api/v1/namespaces/refusals/configmaps").ok().to_string();
    assert!(journal.contains("failed") && !journal.contains(SECRET), "{journal}");
}

fn retries() {
    let lists = Arc::new(AtomicUsize::new(0));
    let counted = lists.clone();
    let server = Server::plain(move |request| {
        if request.path == "/version" {
            return (200, json!({"gitVersion": "v1.34.0"}));
        }
        if request.method == "POST" {
            return (201, request.body);
        }
        if !request.path.starts_with(&format!("{CRDS}?")) {
            return (404, json!({"details": {"name": "anything"}}));
        }
        match counted.fetch_add(1, Ordering::SeqCst) {
            0 => (500, json!({"reason": "ServerTimeout", "details": {"retryAfterSeconds": 1}})),
            1 => loop {
                std::thread::park();
            },
            _ => (200, json!({"items": []})),
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("new.json");
    fs::write(&target, buses::crd("retries.connection.test", &[("v1*", &fields(&["seats"]))]).to_string()).unwrap();
    let mut plan = crate::harness::crdplan_offline();
    Ran::of(plan.args(["plan", "--request-timeout", "5s", "--server", &server.url(), "--to"]).arg(target)).exits(0);
    assert!(lists.load(Ordering::SeqCst) >= 3);
}
