//! How a reader tells the user what it is doing, without knowing about terminals.

pub trait Progress: Send + Sync {
    /// Starts a count, which ends when it is dropped.
    fn counter(&self, label: &str) -> Box<dyn Counter>;

    /// Says something about the input that does not stop the reading.
    fn warn(&self, message: &str);
}

pub trait Counter: Send + Sync {
    /// Says how many are still to come.
    fn expect(&self, more: u64);

    fn advance(&self, count: u64);
}
