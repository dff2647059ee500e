//! The fields of an object, or whatever else is looked up by their keys.

use std::ops::Index;
use std::{iter, slice, vec};

use super::{Text, Value};

/// Up to this many keys, comparing lengths in a row beats bisecting.
const FEW: usize = 16;

/// Sorted by key, and each key once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map<V = Value>(Vec<(Text, V)>);

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

type Iter<'a, V> = iter::Map<slice::Iter<'a, (Text, V)>, fn(&(Text, V)) -> (&Text, &V)>;

/// `==` without the call to `memcmp`, which costs more than comparing a short key does.
#[inline]
fn is_same(own: &Text, key: &str) -> bool {
    #[inline]
    fn ends_agree<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    own.len() == key.len()
        && match key.len() {
            4..=8 => ends_agree::<4>(own.as_bytes(), key.as_bytes()),
            9..=16 => ends_agree::<8>(own.as_bytes(), key.as_bytes()),
            _ => own == key,
        }
}

impl<V> Map<V> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        if self.0.len() <= FEW { self.0.iter().position(|(own, _)| is_same(own, key)) } else { self.bisect(key).ok() }
    }

    fn bisect(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.as_str().cmp(key))
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&V> {
        self.position(key).map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        self.position(key).map(|at| &mut self.0[at].1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    pub fn get_or_insert_with(&mut self, key: &str, value: impl FnOnce() -> V) -> &mut V {
        let at = self.bisect(key).unwrap_or_else(|at| {
            self.0.insert(at, (key.into(), value()));
            at
        });
        &mut self.0[at].1
    }

    pub fn insert(&mut self, key: &str, value: V) {
        match self.bisect(key) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (key.into(), value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        self.position(key).map(|at| self.0.remove(at).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Text, &mut V) -> bool) {
        self.0.retain_mut(|(key, value)| keep(key, value));
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Text, &V)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Text, &mut V)> {
        self.0.iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}

/// Of two entries with one key, the later wins.
impl<V> From<Vec<(Text, V)>> for Map<V> {
    fn from(mut entries: Vec<(Text, V)>) -> Self {
        // The API server and kubectl write keys in order, so the first byte mostly settles it.
        let in_order = |(a, _): &(Text, V), (b, _): &(Text, V)| a.bytes().lt(b.bytes());
        if !entries.is_sorted_by(in_order) {
            entries.reverse();
            entries.sort_by(|(a, _), (b, _)| a.cmp(b));
            entries.dedup_by(|(a, _), (b, _)| a == b);
        }
        Self(entries)
    }
}

impl<K: Into<Text>, V> FromIterator<(K, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().map(|(key, value)| (key.into(), value)).collect::<Vec<_>>().into()
    }
}

impl<K: Into<Text>, V> Extend<(K, V)> for Map<V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        self.0.extend(entries.into_iter().map(|(key, value)| (key.into(), value)));
        *self = std::mem::take(&mut self.0).into();
    }
}

impl<V> IntoIterator for Map<V> {
    type Item = (Text, V);
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, V> IntoIterator for &'a Map<V> {
    type Item = (&'a Text, &'a V);
    type IntoIter = Iter<'a, V>;

    #[inline]
    fn into_iter(self) -> Iter<'a, V> {
        self.0.iter().map(|(key, value)| (key, value))
    }
}

impl Index<&str> for Map {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }
}
