//! Shows the API server's `Warning` headers, each text once.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// An admission webhook can warn about every object in other words.
const MAX_SHOWN: usize = 20;

#[derive(Default)]
pub struct Warnings {
    print: Option<fn(&str)>,
    shown: Mutex<BTreeSet<String>>,
}

impl Warnings {
    pub fn new(print: Option<fn(&str)>) -> Self {
        Self { print, shown: Mutex::default() }
    }

    pub fn show(&self, headers: &http::HeaderMap) {
        let Some(print) = self.print else { return };
        for header in headers.get_all(http::header::WARNING) {
            // The form is `299 - "text"`, with JSON's escapes for quotes and backslashes.
            let quoted = header.as_bytes().strip_prefix(b"299 - ").unwrap_or_default();
            let Ok(text) = serde_json::from_slice::<String>(quoted) else { continue };
            let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
            if shown.len() < MAX_SHOWN && shown.insert(text.clone()) {
                print(&format!("warning from the API server: {text}"));
                if shown.len() == MAX_SHOWN {
                    print("Further warnings from the API server are not shown.");
                }
            }
        }
    }
}
