//! A fleet's report as one page. It has no script: the browser's own search finds an object in any cluster.

use askama::Template;

use super::Fleet;
use crate::report::escape::safe_lines;
use crate::report::html::{content_hash, mood_class, style_sheet};
use crate::report::next::Next;
use crate::report::{Options, outline, prose};

#[derive(Template)]
#[template(path = "fleet.html")]
struct Page<'a> {
    fleet: &'a Fleet<'a>,
    options: &'a Options,
    style: String,
}

pub fn render(fleet: &Fleet<'_>, options: &Options) -> String {
    let page = Page { fleet, options, style: style_sheet() };
    safe_lines(&page.render().expect("the template only writes to a string"))
}

impl Page<'_> {
    fn policy(&self) -> String {
        format!("default-src 'none'; style-src 'sha256-{}'", content_hash(&self.style))
    }
}
