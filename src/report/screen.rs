//! Wrapped, styled lines for a terminal. All text passes through `terminal_safe` here.

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use super::escape::terminal_safe;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const MAGENTA: Style = AnsiColor::Magenta.on_default().bold();
pub const CODE: Style = AnsiColor::Cyan.on_default();

/// Narrower lines leave no room beside a label, and wider ones are hard to read.
const WIDTHS: (usize, usize) = (40, 120);

pub struct Screen {
    text: String,
    width: usize,
}

impl Screen {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width: width.clamp(WIDTHS.0, WIDTHS.1) }
    }

    /// A paragraph of styled pieces with a space between them.
    pub fn paragraph(&mut self, indent: usize, pieces: &[(Style, &str)]) {
        self.beside((PLAIN, &" ".repeat(indent)), pieces);
    }

    /// A paragraph that hangs beside a label. Words stay whole, so that a name can be copied.
    pub fn beside(&mut self, (label_style, label): (Style, &str), pieces: &[(Style, &str)]) {
        let label = terminal_safe(label);
        let indent = display_width(&label);
        self.push(label_style, &label);
        let mut column = indent;
        for (style, piece) in pieces {
            let mut run = String::new();
            for word in terminal_safe(piece).split(' ').filter(|_| !piece.is_empty()) {
                if column > indent && column + 1 + display_width(word) > self.width {
                    self.push(*style, &std::mem::take(&mut run));
                    self.text.push('\n');
                    self.text.push_str(&" ".repeat(indent));
                    column = indent;
                }
                if column > indent {
                    run.push(' ');
                    column += 1;
                }
                run.push_str(word);
                column += display_width(word);
            }
            self.push(*style, &run);
        }
        self.text.push('\n');
    }

    /// A line to paste, which is never wrapped.
    pub fn code(&mut self, label: &str, line: &str) {
        self.push(DIM, &terminal_safe(label));
        self.push(CODE, &terminal_safe(line));
        self.text.push('\n');
    }

    /// A row of a table, which is never wrapped.
    pub fn unwrapped(&mut self, pieces: &[(Style, &str)]) {
        for (style, piece) in pieces {
            self.push(*style, &terminal_safe(piece));
        }
        self.text.push('\n');
    }

    pub fn gap(&mut self) {
        self.text.push('\n');
    }

    pub fn heading(&mut self, title: &str, remark: &str) {
        self.gap();
        self.paragraph(0, &[(BOLD, title), (DIM, remark)]);
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn push(&mut self, style: Style, text: &str) {
        let style = if text.trim().is_empty() { PLAIN } else { style };
        self.text.push_str(&format!("{style}{text}{style:#}"));
    }
}
