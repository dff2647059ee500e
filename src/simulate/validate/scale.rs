//! The values that the scale subresource points at.

use super::field_error::FieldError;
use crate::crd::{FieldPath, Version};
use crate::json::Value;
use crate::simulate::ViolationKind;

/// One of the paths in `subresources.scale`.
pub struct ScaleField {
    keys: Vec<String>,
    is_selector: bool,
    /// Whether a write to `/status` checks it too.
    pub guards_status: bool,
}

impl ScaleField {
    pub fn all_of(version: &Version) -> Vec<Self> {
        let field = |setting: &str| {
            let path = version.subresource("scale")?[setting].as_str()?;
            Some(Self {
                keys: path.strip_prefix('.').unwrap_or(path).split('.').map(str::to_owned).collect(),
                is_selector: setting == "labelSelectorPath",
                guards_status: setting != "specReplicasPath",
            })
        };
        ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"].into_iter().filter_map(field).collect()
    }

    pub fn check(&self, object: &Value) -> Option<FieldError> {
        let mut value = Some(object);
        for key in &self.keys {
            value = match value {
                Some(Value::Object(fields)) => Some(fields.get(key)?),
                Some(Value::Null) => return None,
                _ => None,
            };
        }
        let (is_valid, rule) = if self.is_selector {
            (value.is_some_and(Value::is_string), "must be a string, as the selector of the scale subresource")
        } else {
            let is_count = value.and_then(Value::as_i64).is_some_and(|count| (0..=i32::MAX.into()).contains(&count));
            (is_count, "must be an integer from 0 to 2147483647, as a replica count of the scale subresource")
        };
        (!is_valid).then(|| {
            let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
            FieldError::new(FieldPath::of(&keys), ViolationKind::Other, rule.into(), value)
        })
    }
}
