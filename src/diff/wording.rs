//! What `diff` says about a risk. Its reader is the CRD's author, who can still change the CRD.

use super::risk::{Cause, Risk};
use super::version_pair::{Relation, VersionPair};
use super::witness::{Harm, Search, Witness};
use crate::check::Renames;
use crate::check::{self, Check, Finding, Severity, suggest};
use crate::crd::wording::named;
use crate::crd::{FieldPath, Type};
use crate::json::{Value, json};
use crate::simulate::cel::Mentions;
use crate::simulate::{Violation, ViolationKind};
use crate::words::{clipped, counted, listed};

/// The longest default, pattern or rule that a sentence quotes.
const LONGEST_QUOTE: usize = 200;

/// None where the search has ruled the risk out.
pub fn describe<'a>(
    pair: &VersionPair<'a>,
    risk: &Risk<'_>,
    search: &Search,
    renames: &Renames<'a>,
) -> Option<Finding> {
    let words = Words { pair, risk, renames };
    let mut finding = match search {
        Search::RuledOut => return None,
        Search::NotFound => words.without_witness()?,
        Search::Found(Witness { object, harm }) => Finding { witness: Some(object.clone()), ..words.proved(harm) },
    };
    if !pair.equal_versions.is_empty() {
        finding.evidence += &format!(" The same holds for {}.", listed(&pair.equal_versions));
    }
    if finding.severity == Severity::Note {
        finding.witness = None;
    }
    Some(finding.because(kind_of(risk, search)))
}

/// What tells findings at one path apart, whichever version they are about.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Loss,
    Type,
    Required,
    Keywords,
    ListType,
    Rule(String),
    Default,
    UsersRuleFails,
}

fn kind_of(risk: &Risk<'_>, search: &Search) -> Kind {
    match &risk.cause {
        _ if matches!(search, Search::Found(Witness { harm: Harm::RuleFails(_), .. })) => Kind::UsersRuleFails,
        Cause::FieldRemoved(_) | Cause::UnknownFieldsPruned | Cause::NullRefused => Kind::Loss,
        Cause::TypeChanged { .. } => Kind::Type,
        Cause::Required => Kind::Required,
        Cause::KeyForbidden(_) | Cause::Tightened { .. } => Kind::Keywords,
        Cause::ListTypeChanged { .. } | Cause::MergeChanged => Kind::ListType,
        Cause::Rule { rule, .. } => Kind::Rule(rule["rule"].to_string()),
        Cause::DefaultChanged { .. } | Cause::DefaultAdded { .. } => Kind::Default,
    }
}

pub fn despite_rules(mut finding: Finding) -> Finding {
    if !finding.is(&check::rule_failed::CHECK) {
        finding.evidence += " The rules do not cover the witness.";
    }
    finding
}

pub fn after_move(mut finding: Finding, risk: &Risk<'_>) -> Finding {
    finding.evidence += &format!(" A move rule brings the value there from {}.", risk.path);
    finding
}

pub fn merged_differently(pair: &VersionPair<'_>, paths: &[&FieldPath]) -> Option<Finding> {
    let first = *paths.iter().min_by_key(|path| path.0.len())?;
    let mut finding = Finding::new(&check::schema_change_unrecognised::CHECK, Severity::Warning, &pair.old.crd.name);
    if paths.len() == 1 {
        finding = finding.at(first);
    }
    Some(finding.in_version(&pair.to.name).saying(
        format!(
            "Server-side apply would merge {} differently. That is not simulated.",
            listed(paths.iter().map(|it| named(it)))
        ),
        format!(
            "The list type or map type changes at {}. No stored value changes.",
            counted(paths.len() as u64, "path")
        ),
        "Check this where several field managers write to one of these lists or maps.",
    ))
}

struct Words<'w, 'a> {
    pair: &'w VersionPair<'a>,
    risk: &'w Risk<'w>,
    renames: &'w Renames<'a>,
}

impl Words<'_, '_> {
    fn finding(&self, check: &Check, severity: Severity) -> Finding {
        Finding::new(check, severity, &self.pair.old.crd.name).in_version(&self.pair.to.name).at(&self.risk.new_path)
    }

    fn place(&self) -> String {
        named(&self.risk.new_path)
    }

    fn pruning_check(&self) -> &'static Check {
        match self.pair.relation {
            Relation::NewlyServed => &check::served_version_narrower::CHECK,
            Relation::SameVersion | Relation::NewStorage | Relation::Copy => &check::field_pruned::CHECK,
        }
    }

    fn proved(&self, harm: &Harm) -> Finding {
        match harm {
            Harm::Lost => self.lost(),
            Harm::Invalid { violation, .. } if violation.kind == ViolationKind::WrongType => self.wrong_type(),
            Harm::Invalid { violation, is_frozen } => self.invalid(violation, *is_frozen),
            Harm::DefaultDiffers => self.other_default(),
            Harm::ApplyFails(error) => {
                let check = &check::server_side_apply_fails::CHECK;
                let finding = self.finding(check, Severity::Error).saying(
                    format!("Server-side apply of an unchanged manifest could fail at {}.", self.place()),
                    format!("{} In the witness, the list {}.", self.change(), error.kind),
                    "Keep the old list type, or accept this if no real object has such a list.",
                );
                self.offering(finding, Vec::new())
            }
            Harm::RuleFails(error) => self.finding(&check::rule_failed::CHECK, Severity::Warning).saying(
                format!("The rules cannot handle every value that {} can hold.", named(&self.risk.path)),
                format!("On the witness, a rule fails at {error}."),
                "Users who have such a value get a decision in their plan. A map rule can handle the values that you know of.",
            ),
        }
    }

    /// Adds the rules that could settle the finding, and the one that accepts it.
    fn offering(&self, mut finding: Finding, repairs: Vec<String>) -> Finding {
        finding.suggestions = repairs;
        finding.offer_acceptance(&self.risk.new_path);
        finding
    }

    fn lost(&self) -> Finding {
        let VersionPair { from, to, relation, old, .. } = self.pair;
        let path = &self.risk.path;
        let values = match self.risk.cause {
            Cause::UnknownFieldsPruned => format!("Keys of {} that the new schema does not list", self.place()),
            Cause::NullRefused => format!("A null at {path}"),
            _ => format!("Values at {path}"),
        };
        let (consequence, remedy) = match relation {
            Relation::SameVersion => (
                format!("{values} would be hidden at once, and lost at the object's next write."),
                "Keep it in the schema, or ship a rule that moves or drops it.".to_owned(),
            ),
            Relation::NewStorage => (
                format!("{values} would be lost at the object's next write, which stores it as {}.", to.name),
                format!("Declare it in {}, add a conversion webhook, or ship a rule that moves or drops it.", to.name),
            ),
            Relation::Copy => (
                format!("{values} would be missing from the copies."),
                "Declare it in the new CRD, or ship a rule that moves or drops it.".to_owned(),
            ),
            Relation::NewlyServed => (
                format!("{values} would be erased by any write through {}, even a label change.", to.name),
                format!("Declare it in {}, or add a conversion webhook.", to.name),
            ),
        };
        let mut finding =
            self.finding(self.pruning_check(), Severity::Error).saying(consequence, self.change(), remedy);
        if *relation == Relation::NewlyServed {
            return self.offering(finding, Vec::new());
        }
        // Nobody means to drop a whole `spec`, or a field that only loses its unknown keys or its null.
        if matches!(self.risk.cause, Cause::FieldRemoved(_)) && path.0.len() > 1 {
            if let Some(renamed) = self.renames.guess(&from.schema, &to.schema, path).map(|it| it.path) {
                finding.evidence += &format!(" It may have become {renamed}.");
                finding.suggestions.push(suggest::move_rule(&old.crd.name, path, &renamed));
            }
            finding.suggestions.push(suggest::drop_rule(&old.crd.name, path));
        } else {
            finding.remedy =
                "Keep the schema as it was here. A rule without a path accepts every pruned field of this \
                              CRD, and your users' plans then keep the values."
                    .into();
            finding.offer_acceptance(&FieldPath::root());
        }
        finding
    }

    fn wrong_type(&self) -> Finding {
        let check = &check::field_type_changed::CHECK;
        let finding = self.finding(check, Severity::Error).saying(
            format!("{} could hold a value of the wrong type, and a typed controller could then list no object of this kind.", self.place()),
            format!("{} The API server converts nothing.", self.change()),
            "Keep the type and add a field of the new type, or ship a rule that converts the values.",
        );
        let mut repairs = Vec::new();
        if let Cause::TypeChanged { old, new } = self.risk.cause
            && let Some(scalar @ (Type::String | Type::Integer | Type::Number | Type::Boolean)) = new.schema.kind
            && !old.admits(Type::Object)
            && !old.admits(Type::Array)
        {
            let arguments = [("path", json!(self.risk.new_path)), ("to", json!(scalar.name()))];
            repairs.push(suggest::rule(&finding.crd, "convert", &arguments));
        }
        self.offering(finding, repairs)
    }

    fn invalid(&self, violation: &Violation, is_frozen: bool) -> Finding {
        let (check, effect) = if is_frozen {
            (&check::object_frozen::CHECK, "every write would be refused, even to remove a finalizer")
        } else {
            (&check::object_invalid::CHECK, "changing that part, or creating the object again, would be refused")
        };
        let path = &self.risk.new_path;
        let crd = &self.pair.old.crd.name;
        let mut repairs = Vec::new();
        let mut evidence = self.change();
        let mut remedy = "Keep the old constraint, ship a rule that corrects the objects, or accept this if no real object breaks it.";
        match &self.risk.cause {
            Cause::Required => {
                let origin = check::renames::origin_of(&self.pair.from.schema, &self.pair.to.schema, path);
                repairs.extend(origin.map(|(from, to)| suggest::move_rule(crd, &from, &to)));
                repairs.push(suggest::set_rule(crd, path));
                remedy = "Make the field optional, give it a default, or ship a rule that sets it.";
            }
            Cause::Tightened { old, .. } => {
                if old.schema.children().next().is_none() && !path.begins_with("metadata") {
                    repairs.push(suggest::map_rule(crd, path));
                }
                evidence += &format!(" It {}.", clipped(&violation.rule, LONGEST_QUOTE));
            }
            _ => {
                let message = clipped(violation.message.trim_end_matches('.'), LONGEST_QUOTE);
                evidence += &format!(" The witness is refused with: {message}.");
            }
        }
        let consequence = format!("Objects could be invalid at {}: {effect}.", self.place());
        self.offering(self.finding(check, Severity::Error).saying(consequence, evidence, remedy), repairs)
    }

    fn other_default(&self) -> Finding {
        let place = self.place();
        // A controller writes the status anyway, and a new API version may choose new defaults.
        let is_intended = self.risk.path.begins_with("status") || self.pair.relation != Relation::SameVersion;
        let (check, severity, consequence) = match self.risk.cause {
            Cause::DefaultAdded { field_is_new, default } => (
                &check::default_added::CHECK,
                if field_is_new || is_intended || check::zero_value_defaulted::is_zero(default) {
                    Severity::Note
                } else {
                    Severity::Warning
                },
                format!("Objects without {place} would gain its default."),
            ),
            _ => (
                &check::default_changed::CHECK,
                if is_intended { Severity::Warning } else { Severity::Error },
                format!(
                    "A manifest without {place} would get another result, and so may objects that rely on the old default."
                ),
            ),
        };
        if severity == Severity::Note {
            let remedy = "Nothing, if the default means what an absent field meant.";
            return self.finding(check, severity).saying(consequence, self.change(), remedy);
        }
        let remedy = "Leave the default as it was, or accept the change if objects should follow it.";
        self.offering(self.finding(check, severity).saying(consequence, self.change(), remedy), Vec::new())
    }

    fn without_witness(&self) -> Option<Finding> {
        let place = self.place();
        let is_transition_rule =
            |rule: &Value| rule["rule"].as_str().and_then(Mentions::of).is_some_and(|it| it.uses_old_self);
        let (check, consequence) = match &self.risk.cause {
            Cause::FieldRemoved(_) | Cause::UnknownFieldsPruned | Cause::NullRefused => {
                (self.pruning_check(), format!("Values at {place} may be lost."))
            }
            Cause::TypeChanged { .. } => {
                (&check::field_type_changed::CHECK, format!("{place} may hold a value of the wrong type."))
            }
            Cause::ListTypeChanged { .. } => {
                (&check::server_side_apply_fails::CHECK, format!("Server-side apply may fail at {place}."))
            }
            Cause::Rule { rule, .. } if is_transition_rule(rule) => {
                (&check::object_invalid::CHECK, format!("An update of {place} that the old CRD allows may be refused."))
            }
            Cause::KeyForbidden(_) | Cause::Required | Cause::Tightened { .. } | Cause::Rule { .. } => {
                (&check::object_invalid::CHECK, format!("Objects may be invalid at {place}."))
            }
            Cause::DefaultChanged { .. } => {
                (&check::default_changed::CHECK, format!("Objects that rely on the default of {place} may change."))
            }
            Cause::DefaultAdded { .. } if self.was_required() => return None,
            Cause::DefaultAdded { .. } => return Some(self.other_default()),
            Cause::MergeChanged => return None,
        };
        let finding = self.finding(check, Severity::Warning).saying(
            consequence,
            format!("{} No witness was found, and harm could not be ruled out.", self.change()),
            "Check by hand whether an object that the old CRD accepts can be affected, and accept this if none can.",
        );
        let dropped_if_accepted = check.id == check::field_pruned::CHECK.id;
        Some(if dropped_if_accepted { finding } else { self.offering(finding, Vec::new()) })
    }

    fn was_required(&self) -> bool {
        let parent = self.risk.path.parent().and_then(|parent| self.pair.old_root().at(&parent));
        parent.zip(self.risk.path.name()).is_some_and(|(parent, name)| parent.always_has(name))
    }

    /// The difference between the schemas, as a sentence.
    fn change(&self) -> String {
        let VersionPair { old, from, to, relation, .. } = self.pair;
        let quoted = |value: &Value| clipped(&value.to_string(), LONGEST_QUOTE);
        let change = match &self.risk.cause {
            Cause::FieldRemoved(_) if to.schema.at(&self.risk.new_path).is_some() => "declares nothing below it".into(),
            Cause::FieldRemoved(_) => "does not declare this field".into(),
            Cause::UnknownFieldsPruned if old.crd.legacy_preserve => {
                "prunes unknown fields, which spec.preserveUnknownFields kept until now".into()
            }
            Cause::UnknownFieldsPruned => "prunes unknown keys here, and any key was kept until now".into(),
            Cause::NullRefused => "does not allow null here".into(),
            Cause::KeyForbidden(_) => "has `additionalProperties: false`, and does not list this key".into(),
            Cause::TypeChanged { old, new } => {
                let was = if old.is_undeclared() { "undeclared and preserved" } else { old.schema.type_name() };
                format!("declares it as {}, and it was {was}", new.schema.type_name())
            }
            Cause::Required => "requires this field, and has no default for it".into(),
            Cause::Tightened { tightened, .. } => format!("has a stricter {}", listed(&tightened.keywords)),
            Cause::ListTypeChanged { new, .. } => match new.schema.list_map_keys().collect::<Vec<_>>()[..] {
                [] => "makes the list a set".into(),
                ref keys => format!("makes the list a map by {}", listed(keys)),
            },
            Cause::Rule { rule, .. } => {
                let words: Vec<_> = rule["rule"].as_str().unwrap_or_default().split_whitespace().collect();
                format!("has the CEL rule `{}`", clipped(&words.join(" "), LONGEST_QUOTE))
            }
            Cause::DefaultChanged { old, new: Some(new) } => {
                format!("has the default {}, which was {}", quoted(new), quoted(old))
            }
            Cause::DefaultChanged { old, new: None } => format!("has no default, which was {}", quoted(old)),
            Cause::DefaultAdded { default, .. } => format!("has the new default {}", quoted(default)),
            Cause::MergeChanged => "has another list type or map type".into(),
        };
        match relation {
            Relation::SameVersion => format!("{} {change}.", to.name),
            Relation::Copy => format!("{}, which receives the copies, {change}.", self.pair.new.crd.name),
            Relation::NewStorage | Relation::NewlyServed => {
                format!("Unlike the old {}, {} {change}. No webhook converts between them.", from.name, to.name)
            }
        }
    }
}
