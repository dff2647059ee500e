//! Which of a release's values are credentials, and how values are kept out of what Helm prints.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::address;
use crate::crd::{FieldPath, Segment};
use crate::installer::helm::HelmRelease;
use crate::json::Value;

/// A shorter value is more likely to be a word of Helm's own message than a secret, unless its name says otherwise.
const SHORTEST_SECRET: usize = 6;
const SHORTEST_CREDENTIAL: usize = 4;
const CREDENTIAL_ENDINGS: [&str; 11] =
    ["code", "key", "pass", "passphrase", "passwd", "password", "pin", "pwd", "salt", "secret", "token"];
const CREDENTIAL_PARENTS: [&str; 5] = ["credentials", "passwords", "secret", "secrets", "tokens"];

/// Judges by the name of the value, such as `auth.rootPassword`, or of the map or list that holds it.
pub fn is_credential(path: &FieldPath, text: &str) -> bool {
    let name = |path: &FieldPath| path.name().unwrap_or_default().to_lowercase();
    text.len() >= SHORTEST_CREDENTIAL
        && (CREDENTIAL_ENDINGS.iter().any(|ending| name(path).ends_with(ending))
            || path.parent().is_some_and(|parent| CREDENTIAL_PARENTS.contains(&name(&parent).as_str())))
}

/// The forms in which Helm can quote values, longest first.
#[derive(Default)]
pub struct Redaction(Vec<String>);

impl Redaction {
    /// The release's own name and namespace stay readable, even where a value repeats them.
    pub fn of(values: &Value, release: &HelmRelease) -> Self {
        let mut forms = Vec::new();
        visit_leaves(values, &FieldPath::root(), &mut |path, leaf| {
            let whole = leaf.as_str().map_or_else(|| leaf.to_string(), str::to_owned);
            let is_secret = |text: &&str| text.len() >= SHORTEST_SECRET || is_credential(path, text);
            let is_public = |text: &&str| ["true", "false", "null", &release.name, &release.namespace].contains(text);
            for text in whole.lines().map(str::trim).chain([&*whole]).filter(is_secret).filter(|it| !is_public(it)) {
                let quoted = Value::from(text).to_string();
                forms.extend([text.to_owned(), STANDARD.encode(text), quoted[1..quoted.len() - 1].to_owned()]);
            }
        });
        forms.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        forms.dedup();
        Self(forms)
    }

    /// Prints a message of Helm's on standard error, without the values and without the credentials of any URL.
    pub fn print(&self, message: &str) {
        let hidden = self.0.iter().fold(message.to_owned(), |message, form| message.replace(form, "<value>"));
        anstream::eprintln!("{}", address::scrub(&hidden));
    }
}

pub fn visit_leaves(value: &Value, path: &FieldPath, visit: &mut impl FnMut(&FieldPath, &Value)) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, child)| visit_leaves(child, &path.field(name), visit)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit_leaves(item, &path.join(Segment::Index(index)), visit);
            }
        }
        leaf => visit(path, leaf),
    }
}
