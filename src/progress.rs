//! How long work tells the user what it is doing, without knowing about terminals.

pub trait Progress: Send + Sync {
    /// Starts a count, which ends when it is dropped.
    fn meter(&self, label: &str) -> Box<dyn Meter>;

    /// Says something about the input that does not stop the reading.
    fn warn(&self, message: &str);
}

/// Counts one pass over objects.
pub trait Meter {
    /// Sets the number of objects in the whole pass.
    fn expect(&self, total: u64);

    fn advance(&self, count: u64);
}
