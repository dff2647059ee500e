//! A value, and the ways into it.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

use super::{Map, Number, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Vec<Value>),
    Object(Map),
}

/// The test for a variant, and the accessor of its content.
macro_rules! accessors {
    ($($is:ident, $as:ident: $variant:ident($content:ident) => $found:expr, $type:ty;)*) => {$(
        #[inline]
        pub fn $as(&self) -> Option<$type> {
            if let Self::$variant($content) = self { $found } else { None }
        }

        #[inline]
        pub fn $is(&self) -> bool {
            self.$as().is_some()
        }
    )*};
}

impl Value {
    accessors! {
        is_boolean, as_bool: Bool(value) => Some(*value), bool;
        is_i64, as_i64: Number(number) => number.as_i64(), i64;
        is_number, as_f64: Number(number) => number.as_f64(), f64;
        is_string, as_str: String(text) => Some(text), &str;
        is_array, as_array: Array(items) => Some(items), &Vec<Value>;
        is_object, as_object: Object(fields) => Some(fields), &Map;
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_u64()
    }

    pub fn is_f64(&self) -> bool {
        self.as_number().is_some_and(Number::is_f64)
    }

    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.as_object_mut()?.get_mut(key)
    }

    /// The value under a chain of keys.
    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    pub fn at_mut(&mut self, keys: &[&str]) -> Option<&mut Self> {
        keys.iter().try_fold(self, |value, key| value.get_mut(key))
    }

    /// How many objects and arrays lie inside one another.
    pub fn depth(&self) -> usize {
        match self {
            Self::Array(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Object(fields) => 1 + fields.values().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Adds the fields that only `other` has, at any depth. List elements are paired by position.
    pub fn fill_in(&mut self, other: Self) {
        match (self, other) {
            (Self::Object(fields), Self::Object(more)) => {
                for (key, other) in more {
                    match fields.get_mut(&key) {
                        Some(own) => own.fill_in(other),
                        None => fields.insert(&key, other),
                    }
                }
            }
            (Self::Array(items), Self::Array(more)) => {
                for (own, other) in items.iter_mut().zip(more) {
                    own.fill_in(other);
                }
            }
            _ => {}
        }
    }

    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }
}

/// Null for a key that is absent, and in anything but an object.
impl<K: AsRef<str> + ?Sized> Index<&K> for Value {
    type Output = Self;

    #[inline]
    fn index(&self, key: &K) -> &Self {
        self.get(key.as_ref()).unwrap_or(&Self::Null)
    }
}

/// Adds a key that is absent. Anything but an object makes way for one.
impl<K: AsRef<str> + ?Sized> IndexMut<&K> for Value {
    fn index_mut(&mut self, key: &K) -> &mut Self {
        if !self.is_object() {
            *self = Map::new().into();
        }
        self.as_object_mut().expect("it is an object now").get_or_insert_with(key.as_ref(), Self::default)
    }
}

/// Null past the end, and in anything but an array.
impl Index<usize> for Value {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.as_array().and_then(|items| items.get(index)).unwrap_or(&Self::Null)
    }
}

impl IndexMut<usize> for Value {
    fn index_mut(&mut self, index: usize) -> &mut Self {
        &mut self.as_array_mut().expect("an array")[index]
    }
}

macro_rules! conversions {
    ($($variant:ident: $($type:ty),+;)*) => {$($(
        impl From<$type> for Value {
            #[inline]
            fn from(content: $type) -> Self {
                Self::$variant(content.into())
            }
        }
    )+)*};
}

conversions! {
    Bool: bool;
    Number: Number, i32, i64, u64, usize;
    String: Text, String, &str, Cow<'_, str>;
    Array: Vec<Value>;
    Object: Map;
}

/// Null for an infinity or a NaN.
impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Number::from_f64(number).into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(content: Option<T>) -> Self {
        content.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

impl<K: Into<Text>> FromIterator<(K, Self)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, Self)>>(entries: I) -> Self {
        Self::Object(entries.into_iter().collect())
    }
}

macro_rules! comparisons {
    ($($type:ty: $as:ident == |$other:ident| $content:expr;)*) => {$(
        impl PartialEq<$type> for Value {
            #[inline]
            fn eq(&self, $other: &$type) -> bool {
                self.$as() == Some($content)
            }
        }
    )*};
}

comparisons! {
    bool: as_bool == |other| *other;
    i64: as_i64 == |other| *other;
    str: as_str == |other| other;
    &str: as_str == |other| *other;
    String: as_str == |other| other.as_str();
}
