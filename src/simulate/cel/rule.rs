//! One entry of `x-kubernetes-validations`.

use crate::crd::schema::VALIDATIONS;
use crate::crd::{FieldPath, KubeVersion, Schema, Segment};
use crate::json::Value;

/// The first release that enforces rules by default.
const FIRST_RELEASE: KubeVersion = KubeVersion(25);

#[derive(Debug)]
pub struct ValidationRule {
    pub text: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
    pub reason: Option<String>,
    pub field_path: Option<String>,
    pub old_self_is_optional: bool,
}

impl ValidationRule {
    /// The rules of a node, without the settings that this server does not know and so drops.
    pub fn all_of(node: &Schema, server: KubeVersion) -> Vec<Self> {
        let read = |json: &Value| {
            let setting = |name: &str, since: u32| if server.0 >= since { json.get(name) } else { None };
            let text = |name: &str, since: u32| setting(name, since).and_then(Value::as_str).map(str::to_owned);
            Self {
                text: text("rule", 0).unwrap_or_default(),
                message: text("message", 0),
                message_expression: text("messageExpression", 27),
                reason: text("reason", 28),
                field_path: text("fieldPath", 28),
                old_self_is_optional: setting("optionalOldSelf", 30) == Some(&Value::Bool(true)),
            }
        };
        if server < FIRST_RELEASE { Vec::new() } else { node.list(VALIDATIONS).iter().map(read).collect() }
    }

    /// What the server calls the rule in an error.
    pub fn name(&self) -> &str {
        self.message.as_ref().unwrap_or(&self.text).trim()
    }

    /// Where a failure is reported, below the node. None if `fieldPath` is malformed or leaves the schema.
    pub fn target(&self, node: &Schema) -> Option<FieldPath> {
        let (mut rest, mut node) = (self.field_path.as_deref().unwrap_or_default(), node);
        let mut path = FieldPath::root();
        while !rest.is_empty() {
            let (name, after) = match rest.strip_prefix('.') {
                Some(plain) => {
                    let (name, after) = plain.split_at(plain.find(['.', '[', ']']).unwrap_or(plain.len()));
                    (Some(name.to_owned()).filter(|name| !name.is_empty())?, after)
                }
                None => quoted_key(rest.strip_prefix("['")?)?,
            };
            (rest, node) = (after, node.field(&name)?);
            path.0.push(Segment::Field(name));
        }
        Some(path)
    }
}

/// Reads up to the closing `']`.
fn quoted_key(text: &str) -> Option<(String, &str)> {
    let (mut name, mut chars) = (String::new(), text.chars());
    loop {
        name.push(match chars.next()? {
            '\'' => return Some((name, chars.as_str().strip_prefix(']')?)),
            '\\' => match chars.next()? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                same @ ('\'' | '\\') => same,
                _ => return None,
            },
            plain => plain,
        });
    }
}
