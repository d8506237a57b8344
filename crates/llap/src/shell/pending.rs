//! Collects lines until they end a statement.

use llap_parser::split_script;

/// Beyond this, a statement is looked at again only when it has doubled. Otherwise one with a
/// quoted semicolon on every line would take quadratic time.
const ALWAYS_CHECKED_BYTES: usize = 1 << 14;

#[derive(Default)]
pub struct Pending {
    text: String,
    /// The length at which the text was last found unfinished.
    checked_bytes: usize,
}

impl Pending {
    /// Returns all that was collected, once it is a `!` command or ends a statement.
    pub fn add(&mut self, line: &str) -> Option<String> {
        let trimmed = line.trim();
        if self.is_empty() && trimmed.starts_with('!') {
            return Some(trimmed.to_owned());
        }
        // The prompt hands over pasted text whole, so a "line" may go on after a comment.
        let is_comment = |line: &str| line.is_empty() || line.starts_with("--") || line.starts_with('#');
        if self.is_empty() && trimmed.split(['\n', '\r']).all(is_comment) {
            return None;
        }
        self.text.push_str(line);
        self.text.push('\n');
        let may_end = trimmed.ends_with(';') || (trimmed.contains(';') && trimmed.contains("--"));
        let is_due = self.checked_bytes < ALWAYS_CHECKED_BYTES || self.text.len() > 2 * self.checked_bytes;
        if !(may_end && is_due) {
            return None;
        }
        self.checked_bytes = self.text.len();
        // The semicolon counts only outside quotes and comments: then a further word is a new statement.
        let is_finished = split_script(&format!("{}x", self.text)).len() > split_script(&self.text).len();
        is_finished.then(|| self.take())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn take(&mut self) -> String {
        std::mem::take(self).text
    }
}
