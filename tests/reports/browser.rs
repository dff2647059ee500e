//! Drives headless Chromium over its DevTools pipe, so that no port is opened.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use super::*;

const FLAGS: [&str; 8] = [
    "--headless",
    "--remote-debugging-pipe",
    // Its sandbox does not start as root, which is how containers run tests.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    folder: TempDir,
    events: Vec<Value>,
}

impl Browser {
    /// None where Chromium is not installed. In CI that is a failure.
    pub fn showing(page: &str) -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let mut programs = std::env::split_paths(&path).flat_map(|folder| names.map(|name| folder.join(name)));
        let Some(program) = programs.find(|program| program.is_file()) else {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "Chromium is not on PATH");
            // The test runner hides what `eprintln!` prints.
            std::io::stderr().write_all(b"skipped: Chromium is not on PATH\n").unwrap();
            return None;
        };
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("report.html");
        fs::write(&file, page).unwrap();
        // Chromium reads commands from descriptor 3, and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1"#])
            .arg(program)
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, answers, session: None, folder, events: Vec::new() };

        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.load();
        Some(browser)
    }

    /// Shows another page from now on.
    pub fn show(&mut self, page: &str) {
        fs::write(self.folder.path().join("report.html"), page).unwrap();
        self.load();
    }

    pub fn load(&mut self) {
        self.load_at("");
    }

    /// `fragment` is empty, or starts with `#`.
    pub fn load_at(&mut self, fragment: &str) {
        // A change of the fragment alone would not load the page again.
        self.call("Page.navigate", json!({"url": "about:blank"}));
        self.events.clear();
        let url = format!("file://{}{fragment}", self.folder.path().join("report.html").display());
        let loader = self.call("Page.navigate", json!({"url": url}))["loaderId"].take();
        assert!(loader.is_string());
        while self.evaluate("location.protocol + document.readyState") != "file:complete" {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut command = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            let mut message: Value = serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium ended")).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// How many of the elements that match can be seen.
    pub fn visible(&mut self, selector: &str) -> u64 {
        let script = format!("[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility()).length");
        self.evaluate(&script).as_u64().unwrap()
    }

    /// Clicks the first element that matches and whose text is `text`, or starts with it and a space.
    pub fn click(&mut self, selector: &str, text: &str) {
        let has_text = format!("(it) => `${{it.textContent.trim()}} `.startsWith({:?})", format!("{text} "));
        self.evaluate(&format!("[...document.querySelectorAll({selector:?})].find({has_text}).click()"));
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            " " => (32, " "),
            character => (0, character),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` closes the pipe, at which Chromium ends and takes its children along.
        self.process.wait().ok();
    }
}
