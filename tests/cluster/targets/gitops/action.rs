//! The scripts of the GitHub Action and the GitLab job, against stand-ins for the two APIs.

use std::sync::Mutex;

use super::*;
use crate::support::http::Request;

const TOKEN: &str = "hunter2";

/// Keeps the comments of request 7, one a page. Only `TOKEN` may write.
fn forge(comments: Arc<Mutex<Vec<Value>>>) -> Server {
    Server::plain(move |Request { method, path, authorization, body, .. }| {
        let mut comments = comments.lock().unwrap();
        let (path, query) = path.split_once('?').unwrap_or((&path, ""));
        let is_list =
            ["/github/repos/org/fleet/issues/7/comments", "/gitlab/projects/3/merge_requests/7/notes"].contains(&path);
        let prefix = match method.as_str() {
            "PATCH" => "/github/repos/org/fleet/issues/comments/",
            _ => "/gitlab/projects/3/merge_requests/7/notes/",
        };
        match (method.as_str(), path.strip_prefix(prefix)) {
            ("GET", _) if path == "/gitlab/user" => (200, json!({"id": 5})),
            ("GET", _) if is_list => {
                let page: usize = query.rsplit('=').next().unwrap().parse().unwrap();
                (200, comments.iter().skip(page - 1).take(1).cloned().collect())
            }
            _ if authorization != format!("Bearer {TOKEN}") || path == "/github/user" => (403, json!({})),
            ("POST", _) if is_list => {
                let mut comment = json!({"id": comments.len(), "body": body["body"]});
                match path.starts_with("/github") {
                    true => comment["user"] = json!({"id": 5, "type": "Bot"}),
                    false => comment["author"] = json!({"id": 5}),
                }
                comments.push(comment);
                (201, json!({}))
            }
            ("PATCH" | "PUT", Some(id)) => {
                comments[id.parse::<usize>().unwrap()]["body"] = body["body"].clone();
                (200, json!({}))
            }
            _ => (404, json!({})),
        }
    })
}

fn script(repository: &Repository<'_>, name: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = repository.program("bash", "");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("action").join(name)).envs(variables.iter().copied());
    command
}

pub fn check(repository: &Repository<'_>) {
    let old = repository.crd("check", &["seats", "wait"]);
    buses::fleet(repository.plane, &old, 1, &["wait"]);
    repository.write("my crds/crd.yaml", &[old]);
    repository.commit();
    repository.git("checkout -q -b bump");
    repository.write("my crds/crd.yaml", &[repository.crd("check", &["seats"])]);
    repository.commit();
    // What the target branch gains later is no part of the change.
    repository.git("checkout -q main");
    repository.write("my crds/later.yaml", &[repository.crd("later", &["seats"])]);
    repository.commit();
    repository
        .git(&format!("clone -q --depth=1 --branch=bump file://{} ../job", repository.desk.path("repo").display()));
    repository.desk.write("event.json", &[json!({"pull_request": {"number": 7, "head": {"sha": "0abc"}}})]);

    let comments = Arc::new(Mutex::new(Vec::new()));
    let api = forge(comments.clone());
    let (github, gitlab) = (format!("{}/github", api.url()), format!("{}/gitlab", api.url()));
    let on_github = [
        ("GITHUB_API_URL", &*github),
        ("GITHUB_REPOSITORY", "org/fleet"),
        ("GITHUB_EVENT_NAME", "pull_request"),
        ("GITHUB_EVENT_PATH", "../event.json"),
        ("GITHUB_BASE_REF", "main"),
        ("GITHUB_STEP_SUMMARY", "../summary.md"),
        ("CRDPLAN_TO", "my crds\n"),
        ("CRDPLAN_TOKEN", TOKEN),
    ];
    let run = |more: &[(&str, &str)]| {
        let mut command = script(repository, "check.sh", &[&on_github, more].concat());
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
        let crdplan = Path::new(env!("CARGO_BIN_EXE_crdplan")).parent().unwrap().to_owned();
        let path = std::env::join_paths([crdplan].into_iter().chain(std::env::split_paths(path))).unwrap();
        let ran = Ran::of(command.env("PATH", path).current_dir(repository.desk.path("job")));
        assert!(!ran.out.contains(TOKEN) && !ran.err.contains(TOKEN));
        ran
    };
    let texts =
        || comments.lock().unwrap().iter().map(|it| it["body"].as_str().unwrap().to_owned()).collect::<Vec<_>>();

    run(&[("CRDPLAN_TOKEN", "of-a-fork")]).exits(3).says("may not write one");
    let summary = fs::read_to_string(repository.desk.path("summary.md")).unwrap();
    assert!(texts().is_empty() && summary.lines().next().unwrap().contains("crdplan: "), "{summary}");
    assert!(summary.contains("spec.wait") && !summary.contains("later"), "{summary}");
    assert!(summary.contains("--to=my\\ crds --out=plan.yaml\n    crdplan fix . --plan=plan.yaml"), "{summary}");

    // A person has copied the report, marker and all.
    let by_a_person = json!({"id": 0, "body": summary, "user": {"id": 9, "type": "User"}});
    comments.lock().unwrap().push(by_a_person.clone());
    run(&[]).exits(3);
    assert_eq!(texts(), [summary.clone(), summary.clone()]);

    let printed = repository.desk.run("role").exits(0).out;
    assert!(!printed.contains("secrets") && !printed.contains('*'), "{printed}");
    fs::write(repository.desk.path("role.yaml"), printed).unwrap();
    Ran::of(repository.plane.kubectl().args(["apply", "-f"]).arg(repository.desk.path("role.yaml"))).exits(0);
    let kubeconfig = repository.plane.kubeconfig_for(&repository.plane.service_account_token("crdplan-reader"));
    run(&[("CRDPLAN_KUBECONFIG", &fs::read_to_string(kubeconfig).unwrap())]).exits(0);
    assert!(
        matches!(&texts()[..], [copied, own] if *copied == summary && own.contains(&buses::name(0))),
        "{:?}",
        texts()
    );

    run(&[("CRDPLAN_RULES", "absent.yaml")]).exits(1).says("absent.yaml");
    assert!(matches!(&texts()[..], [_, own] if own.starts_with("## crdplan: Could not finish")));
    run(&[("GITHUB_EVENT_NAME", "pull_request_target")]).exits(1).says("Use the event pull_request");
    run(&[("GITHUB_REPOSITORY", "org/other"), ("CRDPLAN_TOKEN", TOKEN)]).exits(1).says("HTTP status 404");

    *comments.lock().unwrap() = vec![by_a_person];
    for commit in ["1def", "2def"] {
        let on_gitlab = [
            ("GITLAB_CI", "true"),
            ("CI_API_V4_URL", &gitlab),
            ("CI_MERGE_REQUEST_PROJECT_ID", "3"),
            ("CI_MERGE_REQUEST_IID", "7"),
            ("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main"),
            ("CI_COMMIT_SHA", commit),
        ];
        run(&on_gitlab).exits(3);
        assert_eq!(texts(), [summary.clone(), summary.replace("0abc", commit)]);
    }
}

pub fn install(repository: &Repository<'_>) {
    let version = env!("CARGO_PKG_VERSION");
    let (release, archive) = (
        format!("../published/org/crdplan/releases/download/v{version}"),
        format!("crdplan-v{version}-x86_64-unknown-linux-gnu.tar.gz"),
    );
    repository.write_text(&format!("{release}/stage/bin/crdplan"), "the program");
    let pack = format!("cd {release} && tar -czf {archive} -C stage .");
    repository.output("sh", &format!("-c '{pack} && sha256sum {archive} > SHA256SUMS'"));
    let (temp, added) = (repository.desk.path(""), repository.desk.path("path"));
    let variables = [
        ("PATH", "/usr/bin:/bin"),
        ("GITHUB_ACTION_PATH", env!("CARGO_MANIFEST_DIR")),
        ("GITHUB_SERVER_URL", &repository.charts.url()),
        ("CRDPLAN_REPOSITORY", "org/crdplan"),
        ("GITHUB_PATH", added.to_str().unwrap()),
        ("RUNNER_TEMP", temp.to_str().unwrap()),
        ("RUNNER_OS", "Linux"),
        ("RUNNER_ARCH", "X64"),
    ];
    let install = || Ran::of(&mut script(repository, "install.sh", &variables));
    install().exits(0);
    let folder = fs::read_to_string(&added).unwrap();
    assert_eq!(fs::read_to_string(format!("{}/crdplan", folder.trim_end())).unwrap(), "the program");

    repository.write_text(&format!("{release}/stage/bin/crdplan"), "another program");
    repository.output("sh", &format!("-c '{pack}'"));
    install().exits(1);
    assert_eq!(fs::read_to_string(&added).unwrap(), folder);
}
