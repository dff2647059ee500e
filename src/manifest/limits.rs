//! How much one document may hold. A list has no limit of its own: these apply to each item.

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of text, and bytes of strings once aliases are expanded.
    pub bytes: usize,
    /// Keys and values, once aliases are expanded.
    pub nodes: usize,
}

/// The API server takes 3 MiB of compact JSON at most. Indentation can make that ten times as long.
pub const MAX_OBJECT_BYTES: usize = 32 << 20;

pub const OBJECT: Limits = Limits { bytes: MAX_OBJECT_BYTES, nodes: 2_000_000 };

/// A plan holds many CRDs.
pub const OWN_FILE: Limits = Limits { bytes: 128 << 20, nodes: 4_000_000 };

/// The deepest CRD or stored value that a plan or a report quotes. Indented text grows with the square of the depth.
pub const QUOTABLE_DEPTH: usize = 1_000;

/// The most nodes that aliases may make of each byte of text.
pub const ALIAS_EXPANSION: usize = 100;

/// The nodes that this much YAML may expand to. kubectl too allows a hundredfold at first, and less as the text grows.
pub fn expanded_nodes(bytes: usize) -> usize {
    (bytes * ALIAS_EXPANSION).min(500_000 + 2 * bytes)
}
