//! Notices objects that are in the API group of a CRD, but of a kind that no CRD defines.
//!
//! Objects of other groups are normal in a dump. These look as if they belonged to the upgrade, and are not simulated.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};

use crate::crd::{Crd, ObjectName, object};
use crate::drift::GroupKind;
use crate::json::Value;

pub fn kind_defined_by(crd: &Value) -> GroupKind {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    GroupKind { group: text(&crd["spec"]["group"]), kind: text(&crd["spec"]["names"]["kind"]) }
}

pub struct KindCheck {
    kinds_by_group: HashMap<String, Vec<String>>,
    /// The number of objects of each unknown kind, by group and kind.
    pub unknown: BTreeMap<(String, String), u64>,
}

impl KindCheck {
    /// `crds` give the groups to watch. `defined` are the kinds of all CRDs in the input.
    pub fn new<'a>(crds: impl Iterator<Item = &'a Crd>, defined: Vec<GroupKind>) -> Self {
        let mut kinds_by_group = HashMap::<_, Vec<_>>::new();
        for crd in crds {
            kinds_by_group.entry(crd.group.clone()).or_default().push(crd.kind.clone());
        }
        for GroupKind { group, kind } in defined {
            kinds_by_group.entry(group).and_modify(|kinds| kinds.push(kind));
        }
        for kinds in kinds_by_group.values_mut() {
            kinds.sort();
        }
        Self { kinds_by_group, unknown: BTreeMap::new() }
    }

    /// Refuses a kind that is misspelt only in its letter case, as an API server does, and counts the others.
    pub fn check(&mut self, objects: &[Value]) -> Result<()> {
        for object in objects {
            let group = object::group_version(object).0;
            let kind = object::kind(object);
            let Some(known) = self.kinds_by_group.get(group) else { continue };
            if known.binary_search_by(|known| known.as_str().cmp(kind)).is_ok() {
                continue;
            }
            if let Some(meant) = known.iter().find(|known| known.eq_ignore_ascii_case(kind)) {
                bail!(
                    "the object {} has `kind: {kind}`, which {group} does not define; kinds are case-sensitive, \
                     and its CRD says {meant}",
                    ObjectName::of(object)
                );
            }
            *self.unknown.entry((group.to_owned(), kind.to_owned())).or_default() += 1;
        }
        Ok(())
    }
}
