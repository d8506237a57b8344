//! Site files that we write: one with given values, and one that explains every setting.

use std::collections::BTreeMap;

use llap_core::{Code, Error, Result};

use super::{Kind, Scope, Setting, keys};

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
const INTRODUCTION: &str = "\
<!--
  Every setting of llap, each in a comment. To change one, remove the two lines around its property.
  llap reads this file as hive-site.xml in its data directory, or in $HIVE_CONF_DIR.
-->
";

pub fn site_file(values: &BTreeMap<String, String>) -> Result<String> {
    let is_illegal = |c: char| (c < ' ' && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    let mut text = format!("{DECLARATION}<configuration>\n");
    for (key, value) in values {
        if key.contains(is_illegal) || value.contains(is_illegal) {
            let message = format!("The setting {key:?} has a control character, which XML cannot hold");
            return Err(Error::new(Code::InvalidSetting, message));
        }
        text +=
            &format!("  <property><name>{}</name><value>{}</value></property>\n", escape(key), escape(value));
    }
    Ok(text + "</configuration>\n")
}

/// It changes nothing as it stands.
pub fn annotated_site_file() -> String {
    let mut text = format!("{DECLARATION}{INTRODUCTION}<configuration>\n");
    for (title, scope) in [
        ("Read when the daemon starts", Scope::Daemon),
        ("Defaults for sessions, which SET overrides", Scope::Session),
    ] {
        text += &format!("\n  <!-- ======== {title} ======== -->\n");
        text.extend(keys::ACTING.iter().filter(|setting| setting.scope == scope).map(|it| annotate(it)));
    }
    text + "</configuration>\n"
}

fn annotate(setting: &Setting) -> String {
    let mut description = without_links(setting.description).replace('`', "");
    if !matches!(setting.kind, Kind::Text | Kind::Flag) {
        description += &format!(" It takes {}.", setting.kind.expectation());
    }
    let parts = [("name", setting.key), ("value", setting.default), ("description", &description)];
    let parts = parts.map(|(tag, text)| format!("    <{tag}>{}</{tag}>\n", escape(text)));
    let property = format!("  <property>\n{}  </property>", parts.concat());
    // A comment cannot hold two hyphens in a row.
    format!("\n  <!--\n{}\n  -->\n", property.replace("--", "-&#45;"))
}

/// Turns Markdown's `[words](page.md)` into `words (docs/page.md)`.
fn without_links(mut markdown: &str) -> String {
    let mut text = String::new();
    while let Some((before, after)) = markdown.split_once("](") {
        let (lead, words) = before.rsplit_once('[').unwrap_or(("", before));
        text += &format!("{lead}{words} (docs/");
        markdown = after;
    }
    text + markdown
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;")
}
