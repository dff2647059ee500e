//! What a version has beside its schema: subresources, printer columns, selectable fields and deprecation.

use super::errors::{CrdErrors, Requirement};
use crate::crd::{Crd, FieldPath, KubeVersion, Schema, Type, Version};
use crate::json::Value;

const SELECTABLE_FIELDS_SINCE: KubeVersion = KubeVersion(31);
/// From this release, an update may keep too many selectable fields if it leaves them unchanged.
const SELECTABLE_FIELDS_RATCHET_SINCE: KubeVersion = KubeVersion(35);
const DEPRECATION_SINCE: KubeVersion = KubeVersion(19);
const MAX_SELECTABLE_FIELDS: usize = 8;
const MAX_WARNING_BYTES: usize = 256;
const COLUMN_TYPES: [&str; 5] = ["integer", "number", "string", "boolean", "date"];
const COLUMN_FORMATS: [&str; 8] = ["int32", "int64", "float", "double", "byte", "date", "date-time", "password"];
/// At the root, these keywords would tie `status` to the rest of the object, and the server validates it apart.
const BARRED_WITH_STATUS: [&str; 11] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "enum",
    "default",
    "minProperties",
    "maxProperties",
    "x-kubernetes-map-type",
    "x-kubernetes-int-or-string",
    "x-kubernetes-embedded-resource",
];

pub fn check(version: &Version, server: KubeVersion, errors: &mut CrdErrors) {
    let list = |key: &str| version.settings.get(key).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    if version.has_status_subresource() {
        let root = version.schema.own_keywords();
        for keyword in BARRED_WITH_STATUS.iter().filter(|keyword| root.contains_key(keyword)) {
            let reason = format!("{keyword} is not allowed at the root of a version with the status subresource");
            errors.raise(Requirement::Strict, Some(&FieldPath::root()), reason);
        }
    }
    if let Some(scale) = version.subresource("scale") {
        check_scale(scale, errors);
    }
    for column in list("additionalPrinterColumns") {
        check_column(column, errors);
    }
    if server >= SELECTABLE_FIELDS_SINCE {
        check_selectable_fields(list("selectableFields"), &version.schema, errors);
    }
    if server >= DEPRECATION_SINCE
        && let Some(warning) = version.settings.get("deprecationWarning").and_then(Value::as_str)
    {
        if !version.settings.contains_key("deprecated") {
            errors.refuse("deprecationWarning needs deprecated: true");
        } else if warning.len() > MAX_WARNING_BYTES || warning.contains(char::is_control) {
            errors.refuse(format!("deprecationWarning must be printable, in at most {MAX_WARNING_BYTES} bytes"));
        }
    }
}

/// The server holds a part that all versions share once for the whole CRD, as v1beta1 did. It then looks for the schema
/// of selectable fields only on their own level, and so refuses a CRD whose versions share just one of the two.
pub enum SharedAlone {
    Schema,
    SelectableFields,
}

impl SharedAlone {
    pub fn of(crd: &Crd) -> Option<Self> {
        let fields: Vec<_> = crd.versions.iter().map(|version| version.settings.get("selectableFields")).collect();
        fields.iter().find_map(|listed| *listed)?;
        let shares_schema = crd.versions.iter().all(|version| version.schema == crd.versions[0].schema);
        match (shares_schema, fields.iter().all(|listed| *listed == fields[0])) {
            (true, false) => Some(Self::Schema),
            (false, true) => Some(Self::SelectableFields),
            _ => None,
        }
    }
}

pub fn check_selectable_fields_across_versions(crd: &Crd, server: KubeVersion, errors: &mut CrdErrors) {
    if let Some(shared) = SharedAlone::of(crd).filter(|_| server >= SELECTABLE_FIELDS_SINCE) {
        errors.refuse(match shared {
            SharedAlone::Schema => "if all versions have the same schema, they must have the same selectableFields",
            SharedAlone::SelectableFields => {
                "if all versions have the same selectableFields, they must have the same schema"
            }
        });
    }
}

pub fn check_selectable_field_count(
    version: &Version,
    installed: Option<&Version>,
    server: KubeVersion,
    errors: &mut CrdErrors,
) {
    let fields = version.settings.get("selectableFields");
    let has_too_many = fields.and_then(Value::as_array).is_some_and(|fields| fields.len() > MAX_SELECTABLE_FIELDS);
    let is_ratcheted = server >= SELECTABLE_FIELDS_RATCHET_SINCE
        && installed.is_some_and(|installed| installed.settings.get("selectableFields") == fields);
    if server >= SELECTABLE_FIELDS_SINCE && has_too_many && !is_ratcheted {
        errors.refuse(format!("selectableFields may have at most {MAX_SELECTABLE_FIELDS} entries"));
    }
}

fn check_scale(scale: &Value, errors: &mut CrdErrors) {
    let paths: [(&str, &[&str], bool); 3] = [
        ("specReplicasPath", &[".spec."], false),
        ("statusReplicasPath", &[".status."], false),
        ("labelSelectorPath", &[".spec.", ".status."], true),
    ];
    for (setting, prefixes, is_optional) in paths {
        if !scale[setting].as_str().map_or(is_optional, |path| prefixes.iter().any(|prefix| path.starts_with(prefix))) {
            errors.refuse(format!("subresources.scale.{setting} must begin with {}", prefixes.join(" or ")));
        }
    }
}

fn check_column(column: &Value, errors: &mut CrdErrors) {
    let text = |key: &str| column[key].as_str().unwrap_or_default();
    let lack = if text("name").is_empty() {
        "a name".into()
    } else if !COLUMN_TYPES.contains(&text("type")) {
        format!("one of the types {}", COLUMN_TYPES.join(", "))
    } else if !text("format").is_empty() && !COLUMN_FORMATS.contains(&text("format")) {
        format!("no format or one of {}", COLUMN_FORMATS.join(", "))
    } else if !text("jsonPath").starts_with('.') {
        "a jsonPath that begins with a dot".into()
    } else {
        return;
    };
    errors.refuse(format!("the printer column {:?} needs {lack}", text("name")));
}

fn check_selectable_fields(fields: &[Value], schema: &Schema, errors: &mut CrdErrors) {
    for (position, field) in fields.iter().enumerate() {
        let path = field["jsonPath"].as_str().unwrap_or_default();
        let keys = path.strip_prefix('.').filter(|keys| !keys.contains(['[', ']']) && !keys.starts_with("metadata."));
        let kind = keys.and_then(|keys| keys.split('.').try_fold(schema, Schema::field)?.kind);
        if !matches!(kind, Some(Type::String | Type::Integer | Type::Boolean)) {
            errors.refuse(format!(
                "the selectable field {path:?} must be a declared string, integer or boolean outside metadata"
            ));
        } else if fields[..position].contains(field) {
            errors.refuse(format!("the selectable field {path:?} is listed twice"));
        }
    }
}
