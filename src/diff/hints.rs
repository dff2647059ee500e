//! What a constraint mentions. A random value is far more likely to meet or break it when made of these parts.

use std::collections::BTreeSet;

use crate::crd::Schema;
use crate::crd::schema::{JUNCTORS, LOWER_BOUNDS, UPPER_BOUNDS, VALIDATIONS};
use crate::diff::strings::WantedString;
use crate::json::Value;
use crate::simulate::cel::Mentions;

#[derive(Clone, Default)]
pub struct Hints {
    pub fields: BTreeSet<String>,
    pub texts: Vec<String>,
    /// Used as values, as lengths of strings and as sizes of lists.
    pub numbers: Vec<f64>,
}

impl Hints {
    /// Adds what the node's own keywords and rules mention.
    pub fn with_node(mut self, schema: &Schema) -> Self {
        self.add_keywords(schema);
        self.fields.extend(schema.list_map_keys().map(str::to_owned));
        if ["minProperties", "maxProperties"].iter().any(|keyword| schema.keywords.contains_key(keyword)) {
            self.fields.extend(schema.properties.keys().map(ToString::to_string));
        }
        schema.list(VALIDATIONS).iter().fold(self, Self::with_rule)
    }

    pub fn with_rule(mut self, rule: &Value) -> Self {
        if let Some(mentions) = rule["rule"].as_str().and_then(Mentions::of) {
            self.fields.extend(mentions.properties);
            self.texts.extend(mentions.texts);
            self.numbers.extend(mentions.numbers);
            for pattern in &mentions.patterns {
                self.add_pattern(pattern);
            }
        }
        self
    }

    fn add_keywords(&mut self, schema: &Schema) {
        self.fields.extend(schema.required().map(str::to_owned));
        self.texts.extend(schema.list("enum").iter().filter_map(Value::as_str).map(str::to_owned));
        self.numbers.extend(schema.list("enum").iter().filter_map(Value::as_f64));
        let bounds = LOWER_BOUNDS.iter().chain(&UPPER_BOUNDS).chain(&["multipleOf"]);
        self.numbers.extend(bounds.filter_map(|keyword| schema.keywords.get(keyword)?.as_f64()));
        if let Some(pattern) = schema.text("pattern") {
            self.add_pattern(pattern);
        }
        let branches = JUNCTORS.iter().flat_map(|junctor| schema.list(junctor)).chain(schema.keywords.get("not"));
        for branch in branches {
            Schema::from_json(branch).walk(&mut |path, node| {
                self.fields.extend(path.name().map(str::to_owned));
                self.add_keywords(node);
            });
        }
    }

    fn add_pattern(&mut self, pattern: &str) {
        let any = WantedString::any().at_least(1);
        self.texts.extend(WantedString { matching: Some(pattern.into()), ..any.clone() }.find());
        self.texts.extend(WantedString { not_matching: Some(pattern.into()), ..any }.find());
    }
}
