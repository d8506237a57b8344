//! Keeps a value from being read as part of the format around it.

use std::borrow::Cow;

use llap_server::ColumnKind;
use serde_json::value::RawValue;

/// RFC 4180. An empty string is quoted, which tells it from NULL.
pub(super) fn csv(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty() && !text.contains([',', '"', '\n', '\r']);
    if is_plain { text.into() } else { format!("\"{}\"", text.replace('"', "\"\"")).into() }
}

/// Always quoted, since some spreadsheets also split at semicolons and tabs.
pub(super) fn spreadsheet(text: &str) -> Cow<'_, str> {
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\"")).into()
}

/// What is no JSON, such as NaN or a map with numbers for keys, becomes a string.
pub(super) fn json(cell: Option<&str>, kind: ColumnKind, embeds_nested: bool) -> Cow<'_, str> {
    let is_bare =
        kind.is_number() || kind == ColumnKind::Boolean || kind == ColumnKind::Nested && embeds_nested;
    match cell {
        Some(text) if is_bare && serde_json::from_str::<&RawValue>(text).is_ok() => text.into(),
        cell => serde_json::Value::from(cell).to_string().into(),
    }
}

pub(super) fn markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("<br>"),
            '\r' => escaped.push_str("&#13;"),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '<' | '&' | '~' | '$' => {
                escaped.extend(['\\', character])
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

pub(super) fn xml(text: &str) -> String {
    let text = controls(text).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    text.replace("]]>", "]]&gt;").replace('\n', "&#10;").replace('\t', "&#9;")
}

pub(super) fn xml_name(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_alphanumeric() && character != '.', "_");
    if name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        name
    } else {
        format!("_{name}")
    }
}

/// Shows the characters that a terminal would obey, other than tabs and new lines.
pub(super) fn controls(text: &str) -> Cow<'_, str> {
    let is_obeyed = |character: char| character.is_control() && character != '\n' && character != '\t';
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let shown = |it: char| if is_obeyed(it) { it.escape_default().to_string() } else { it.to_string() };
    text.chars().map(shown).collect::<String>().into()
}
