//! The fields of an object, or whatever else is looked up by their keys.

use std::ops::Index;
use std::{iter, slice, vec};

use super::{Text, Value};

/// Up to this many keys, comparing lengths in a row beats bisecting.
const FEW: usize = 16;
/// How many of the first keys have a tag.
const TAGGED: usize = 8;
const EACH_BYTE: u64 = u64::from_le_bytes([1; TAGGED]);

/// Sorted by key, and each key once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map<V = Value> {
    /// A byte of hash for each of the first keys, which are then all tested at once. Most objects have no more keys.
    tags: u64,
    entries: Box<[(Text, V)]>,
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self { tags: 0, entries: Box::default() }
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

#[inline]
fn tag(key: &str) -> u8 {
    let bytes = key.as_bytes();
    let (Some(first), Some(last)) = (bytes.first(), bytes.last()) else { return 0 };
    first.wrapping_add(last.rotate_left(3)).wrapping_add((bytes.len() as u8).wrapping_mul(37))
}

impl<V> Map<V> {
    pub fn new() -> Self {
        Self::default()
    }

    fn of_sorted(entries: Vec<(Text, V)>) -> Self {
        let tagged = &entries[..entries.len().min(TAGGED)];
        let tags = tagged.iter().rfold(0, |tags, (key, _)| tags << 8 | u64::from(tag(key)));
        Self { tags, entries: entries.into_boxed_slice() }
    }

    /// `change` has to leave the entries sorted.
    fn edit<T>(&mut self, change: impl FnOnce(&mut Vec<(Text, V)>) -> T) -> T {
        let mut entries = std::mem::take(&mut self.entries).into_vec();
        let result = change(&mut entries);
        *self = Self::of_sorted(entries);
        result
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn position(&self, key: &str) -> Option<usize> {
        let differences = self.tags ^ (EACH_BYTE * u64::from(tag(key)));
        // The top bit of each byte that is zero, and sometimes of the bytes above it.
        let mut candidates = differences.wrapping_sub(EACH_BYTE) & !differences & (EACH_BYTE << 7);
        while candidates != 0 {
            let at = candidates.trailing_zeros() as usize / 8;
            if is_same(&self.entries.get(at)?.0, key) {
                return Some(at);
            }
            candidates &= candidates - 1;
        }
        if self.entries.len() > TAGGED { self.position_past_tags(key) } else { None }
    }

    #[inline(never)]
    fn position_past_tags(&self, key: &str) -> Option<usize> {
        if self.entries.len() > TAGGED + FEW {
            return self.bisect(key).ok();
        }
        self.entries[TAGGED..].iter().position(|(own, _)| is_same(own, key)).map(|at| TAGGED + at)
    }

    fn bisect(&self, key: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|(own, _)| own.as_str().cmp(key))
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&V> {
        self.position(key).map(|at| &self.entries[at].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        self.position(key).map(|at| &mut self.entries[at].1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    fn insert_at(&mut self, at: usize, key: &str, value: V) {
        self.edit(|entries| {
            entries.reserve_exact(1);
            entries.insert(at, (key.into(), value));
        });
    }

    pub fn get_or_insert_with(&mut self, key: &str, value: impl FnOnce() -> V) -> &mut V {
        let at = self.bisect(key).unwrap_or_else(|at| {
            self.insert_at(at, key, value());
            at
        });
        &mut self.entries[at].1
    }

    /// A new key may move all the entries, so many are better collected or given to `extend`.
    pub fn insert(&mut self, key: &str, value: V) {
        match self.bisect(key) {
            Ok(at) => self.entries[at].1 = value,
            Err(at) => self.insert_at(at, key, value),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        let at = self.position(key)?;
        Some(self.edit(|entries| entries.remove(at).1))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Text, &mut V) -> bool) {
        self.edit(|entries| entries.retain_mut(|(key, value)| keep(key, value)));
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Text, &V)> + Clone {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Text, &mut V)> {
        self.entries.iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> + Clone {
        self.entries.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.iter_mut().map(|(_, value)| value)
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
        Self::of_sorted(entries)
    }
}

impl<K: Into<Text>, V> FromIterator<(K, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().map(|(key, value)| (key.into(), value)).collect::<Vec<_>>().into()
    }
}

impl<K: Into<Text>, V> Extend<(K, V)> for Map<V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        let mut all = std::mem::take(&mut self.entries).into_vec();
        all.extend(entries.into_iter().map(|(key, value)| (key.into(), value)));
        *self = all.into();
    }
}

impl<V> IntoIterator for Map<V> {
    type Item = (Text, V);
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_vec().into_iter()
    }
}

impl<'a, V> IntoIterator for &'a Map<V> {
    type Item = (&'a Text, &'a V);
    type IntoIter = Iter<'a, V>;

    #[inline]
    fn into_iter(self) -> Iter<'a, V> {
        self.entries.iter().map(|(key, value)| (key, value))
    }
}

impl Index<&str> for Map {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }
}
