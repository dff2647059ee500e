//! What the targets in `fuzz/` run. Each takes any bytes, and panics only where crdplan is at fault.

use crate::check::Facts;
use crate::crd::{Crd, FieldPath, KubeVersion, Provenance, Schema};
use crate::input::etcd::EtcdSnapshot;
use crate::input::velero;
use crate::json::{self, Value, json};
use crate::manifest;
use crate::manifest::edit::{Editor, Move, Step, split_documents};
use crate::plan::releases::{Release, by_name};
use crate::plan::{self, Input, ObjectRequest, Request};
use crate::rules::Rules;
use crate::simulate::cel::{NodeRules, RequestBudget, validate_rules};
use crate::simulate::pattern;

/// A file. What is read has to come back the same from the writer.
pub fn reader(bytes: &[u8]) {
    let documents = manifest::read_text("bytes", bytes).into_iter().flatten();
    for document in documents.filter(|document| document.value.depth() <= manifest::QUOTABLE_DEPTH) {
        let again =
            manifest::read_text("bytes", manifest::to_yaml(&document.value).as_bytes()).expect("it can be read");
        assert_eq!(again[0].value, document.value);
    }
}

/// Two YAML documents. The first is edited to have the value of the second, and must then have it, or be refused.
pub fn editor(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let [before, after, ..] = split_documents(&text)[..] else { return };
    let (Ok(editor), Ok(wanted)) = (Editor::open(before), Editor::open(after)) else { return };
    assert_eq!(editor.rewrite(editor.value(), &[]).as_deref(), Ok(before));
    // Any moves will do, since they must not decide the value.
    let paths = |value: &Value| {
        let keys =
            |value: &Value| value.as_object().into_iter().flatten().map(|(key, _)| key.to_string()).collect::<Vec<_>>();
        let mut paths = Vec::new();
        for key in keys(value) {
            paths.push(vec![Step::Key(key.clone())]);
            paths.extend(keys(&value[&key]).into_iter().map(|inner| vec![Step::Key(key.clone()), Step::Key(inner)]));
        }
        paths
    };
    let pairs = paths(editor.value()).into_iter().rev().zip(paths(wanted.value()).into_iter().rev());
    let moves = pairs.take(bytes.len() % 4).map(|(from, to)| Move { from, to }).collect();
    if let Ok(edited) = editor.rewrite(wanted.value(), &[moves]) {
        assert_eq!(Editor::open(&edited).expect("it can be read").value(), wanted.value());
    }
}

/// An etcd snapshot. Without the SHA-256 at its end, a changed one gets past the first checks.
pub fn etcd(bytes: &[u8]) {
    if let Ok((mut snapshot, _)) = EtcdSnapshot::open("snapshot".into(), std::io::Cursor::new(bytes)) {
        snapshot.read_objects(&mut |_| Ok(())).ok();
    }
}

/// A Velero backup, as a tar archive that may be compressed.
pub fn velero(bytes: &[u8]) {
    velero::read_archive("backup", bytes, velero::Part::Everything, &mut |_| Ok(())).ok();
}

/// A field path, which has to survive being printed.
pub fn path(bytes: &[u8]) {
    if let Ok(path) = String::from_utf8_lossy(bytes).parse::<FieldPath>() {
        assert_eq!(path.to_string().parse().ok(), Some(path));
    }
}

/// One of Go's regular expressions.
pub fn pattern(bytes: &[u8]) {
    let source = String::from_utf8_lossy(bytes);
    if let Ok(translated) = pattern::translate(&source) {
        let fault = regex_syntax::ParserBuilder::new().nest_limit(u32::MAX).build().parse(&translated).err();
        assert_eq!(fault, None, "{source}");
    }
}

/// A CEL rule, over an object with a field of each type.
pub fn cel(bytes: &[u8]) {
    let fields = json::parse(include_bytes!("simulate/cel/tests/fields.json")).expect("valid JSON");
    let part = |name: &str| -> Value {
        let fields = fields.as_object().into_iter().flatten();
        fields.filter_map(|(key, field)| Some((key.clone(), field.get(name)?.clone()))).collect()
    };
    let rules = json!([{"rule": String::from_utf8_lossy(bytes)}]);
    let schema =
        Schema::from_json(&json!({"type": "object", "properties": part("schema"), "x-kubernetes-validations": rules}));
    validate_rules(&schema, None, KubeVersion::NEWEST);
    if let Some(rules) = NodeRules::compile(&schema, true, KubeVersion::NEWEST) {
        let object = part("value");
        rules.evaluate(&object, Some(&object), &mut RequestBudget::new(), &mut Vec::new());
    }
}

/// A whole upgrade in one file: the installed CRD, the new one, rules and objects.
pub fn upgrade(bytes: &[u8]) {
    let (mut crds, mut rules, mut objects) = (Vec::new(), Rules::default(), Vec::new());
    for manifest::Document { value, .. } in manifest::read_text("bytes", bytes).into_iter().flatten() {
        match Rules::from_json(&value) {
            Ok(read) => rules = read,
            Err(_) if Crd::is_crd(&value) => crds.extend(Crd::from_json(&value)),
            Err(_) => objects.push(value),
        }
    }
    let new = crds.split_off(crds.len() / 2);
    let (Ok(installed), Ok(crds)) = (by_name(crds), by_name(new)) else { return };
    let releases = [Release { name: "target".into(), crds, manifests: Vec::new(), packaging: Default::default() }];
    if crate::plan::check_rules(&rules, &installed, &releases).is_ok() {
        let request = Request::new(&installed, &releases, &rules, Facts::new(Provenance::UNKNOWN));
        let plan = plan::plan(Request { show_values: true, ..request }, &mut objects).expect("nothing is read");
        manifest::to_yaml(&plan);
    }
}

impl Input for Vec<Value> {
    fn scan(&mut self, _: &ObjectRequest, each: &mut dyn FnMut(Self) -> Self) -> anyhow::Result<Vec<String>> {
        *self = each(std::mem::take(self));
        Ok(Vec::new())
    }

    fn rescan(&mut self, each: &mut dyn FnMut(Self)) -> anyhow::Result<()> {
        each(self.clone());
        Ok(())
    }
}

#[test]
fn inputs_that_once_crashed_do_not() {
    type Target = fn(&[u8]);
    let targets: [(&str, Target); 8] = [
        ("editor", editor),
        ("reader", reader),
        ("etcd", etcd),
        ("velero", velero),
        ("path", path),
        ("pattern", pattern),
        ("cel", cel),
        ("upgrade", upgrade),
    ];
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/crashes")).unwrap() {
        let file = file.unwrap();
        let name = file.file_name().into_string().unwrap();
        let (_, target) = targets.iter().find(|(target, _)| name.starts_with(target)).expect("named after a target");
        let bytes = std::fs::read(file.path()).unwrap();
        assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok(), "{name}");
    }
}
