//! Shows the API server's `Warning` headers, and the refusals that no error may quote, each text once.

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
        for header in headers.get_all(http::header::WARNING) {
            // The form is `299 - "text"`, with JSON's escapes for quotes and backslashes.
            let quoted = header.as_bytes().strip_prefix(b"299 - ").unwrap_or_default();
            if let Ok(text) = serde_json::from_slice::<String>(quoted) {
                self.show_once(format!("warning from the API server: {text}"));
            }
        }
    }

    pub fn show_once(&self, line: String) {
        let Some(print) = self.print else { return };
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if shown.len() < MAX_SHOWN && shown.insert(line.clone()) {
            print(&line);
            if shown.len() == MAX_SHOWN {
                print("Further messages from the API server are not shown.");
            }
        }
    }
}
