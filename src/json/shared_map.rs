//! A map whose clones share their entries until one of them is changed.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Map, Text, Value};

/// For the nodes of schemas: a plan holds several forms of each CRD, which differ in a few nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedMap<V = Value>(Arc<Map<V>>);

impl<V> Default for SharedMap<V> {
    fn default() -> Self {
        Map::new().into()
    }
}

impl<V> Deref for SharedMap<V> {
    type Target = Map<V>;

    fn deref(&self) -> &Map<V> {
        &self.0
    }
}

impl<V: Clone> DerefMut for SharedMap<V> {
    fn deref_mut(&mut self) -> &mut Map<V> {
        Arc::make_mut(&mut self.0)
    }
}

impl<V> From<Map<V>> for SharedMap<V> {
    fn from(map: Map<V>) -> Self {
        Self(Arc::new(map))
    }
}

impl<K: Into<Text>, V> FromIterator<(K, V)> for SharedMap<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Map::from_iter(entries).into()
    }
}

impl<'a, V> IntoIterator for &'a SharedMap<V> {
    type Item = (&'a Text, &'a V);
    type IntoIter = <&'a Map<V> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.as_ref().into_iter()
    }
}
