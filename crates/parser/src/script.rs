//! Cuts a script into statements, as Beeline does.

use crate::lexer::{quoted_length, raw_length, skip_blanks};
use crate::statement::first_word;

/// The statements of a script, without their semicolons and `--` comments, and without empty ones.
///
/// Between statements, a line that begins with `#` is a comment, and one that begins with `!` is a
/// command of the shell, which needs no semicolon.
pub fn split_script(script: &str) -> Vec<String> {
    let mut statements = Vec::new();
    let mut rest = script.strip_prefix('\u{feff}').unwrap_or(script);
    loop {
        rest = &rest[skip_blanks(rest, 0)..];
        let (statement, after) = match rest.as_bytes() {
            [] => return statements,
            [b'#', ..] => (String::new(), &rest[line_length(rest)..]),
            [b'!', ..] => {
                let (line, after) = rest.split_at(line_length(rest));
                (line.trim_end().trim_end_matches(';').to_owned(), after)
            }
            _ => first_statement(rest),
        };
        if !statement.is_empty() {
            statements.push(statement.trim_end().to_owned());
        }
        rest = after;
    }
}

fn first_statement(mut rest: &str) -> (String, &str) {
    // In a setting, `/*` is more likely the end of a path.
    let has_block_comments = first_word(rest).0 != "set";
    let mut statement = String::new();
    while let Some(special) = rest.find([';', '\'', '"', '`', '-', '/', '\\', '$']) {
        statement += &rest[..special];
        rest = &rest[special..];
        let kept = match rest.as_bytes() {
            [b';', ..] => return (statement, &rest[1..]),
            [b'-', b'-', ..] => {
                rest = &rest[line_length(rest)..];
                0
            }
            [b'\\', b';', ..] => {
                rest = &rest[1..];
                1
            }
            [b'/', b'*', ..] if has_block_comments => {
                rest[2..].find("*/").map_or(rest.len(), |length| length + 4)
            }
            [b'$', b'$', ..] if has_block_comments => raw_length(rest).unwrap_or(rest.len()),
            quoted @ [b'\'' | b'"' | b'`', ..] => quoted_length(quoted).unwrap_or(rest.len()),
            _ => 1,
        };
        statement += &rest[..kept];
        rest = &rest[kept..];
    }
    (statement + rest, "")
}

fn line_length(text: &str) -> usize {
    text.find(['\n', '\r']).unwrap_or(text.len())
}
