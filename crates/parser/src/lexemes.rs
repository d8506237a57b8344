//! Cuts any text, however unfinished, into the pieces that an editor colours.

use std::ops::Range;

use crate::lexer::{quoted_length, raw_length, skip_blanks, word_length};

/// The common ones, in order. Most can also be names.
pub const KEYWORDS: &[&str] = &[
    "add",
    "all",
    "alter",
    "analyze",
    "and",
    "as",
    "asc",
    "between",
    "by",
    "case",
    "cast",
    "clustered",
    "columns",
    "comment",
    "create",
    "cross",
    "database",
    "databases",
    "delete",
    "desc",
    "describe",
    "distinct",
    "distribute",
    "drop",
    "else",
    "end",
    "except",
    "exists",
    "explain",
    "external",
    "false",
    "formatted",
    "from",
    "full",
    "function",
    "grant",
    "group",
    "having",
    "if",
    "in",
    "inner",
    "insert",
    "intersect",
    "interval",
    "into",
    "is",
    "join",
    "lateral",
    "left",
    "like",
    "limit",
    "load",
    "location",
    "matched",
    "materialized",
    "merge",
    "not",
    "null",
    "on",
    "or",
    "order",
    "outer",
    "over",
    "overwrite",
    "partition",
    "partitioned",
    "partitions",
    "qualify",
    "rename",
    "revoke",
    "right",
    "rlike",
    "select",
    "semi",
    "set",
    "show",
    "sort",
    "stored",
    "table",
    "tables",
    "tblproperties",
    "temporary",
    "then",
    "true",
    "truncate",
    "union",
    "update",
    "use",
    "using",
    "values",
    "view",
    "when",
    "where",
    "window",
    "with",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    Keyword,
    Name,
    String,
    Number,
    /// With the blanks after it.
    Comment,
    Other,
}

/// They cover all of `text`.
pub fn lexemes(text: &str) -> impl Iterator<Item = (Range<usize>, Lexeme)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (end, &text.as_bytes()[end..]);
        let quoted = || quoted_length(rest).unwrap_or(rest.len());
        let (lexeme, length) = match rest {
            [] => return None,
            [b'\'' | b'"', ..] => (Lexeme::String, quoted()),
            [b'$', b'$', ..] => (Lexeme::String, raw_length(&text[start..]).unwrap_or(rest.len())),
            [b'`', ..] => (Lexeme::Name, quoted()),
            [b'-', b'-', ..] | [b'/', b'*', ..] => {
                let length = skip_blanks(text, start) - start;
                (Lexeme::Comment, if length == 0 { rest.len() } else { length })
            }
            [b'0'..=b'9', ..] => (Lexeme::Number, word_length(rest)),
            _ => match &text[start..start + word_length(rest)] {
                "" => (Lexeme::Other, text.ceil_char_boundary(start + 1) - start),
                word if is_keyword(&word.to_ascii_lowercase()) => (Lexeme::Keyword, word.len()),
                word => (Lexeme::Name, word.len()),
            },
        };
        end += length;
        Some((start..end, lexeme))
    })
}

fn is_keyword(word: &str) -> bool {
    KEYWORDS.binary_search(&word).is_ok()
}

/// The keyword that a word in lower case misses by one slip.
pub(crate) fn near_keyword(word: &str) -> Option<&'static str> {
    let is_near =
        |keyword: &&str| keyword.len().abs_diff(word.len()) <= 1 && strsim::osa_distance(word, keyword) == 1;
    KEYWORDS
        .iter()
        .copied()
        .filter(|keyword| keyword.len() > 3 && word.len() > 2 && !is_keyword(word))
        .find(is_near)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_covered_once() {
        assert!(KEYWORDS.is_sorted());
        let pieces = ["'", "\"", "`", "\\", "$", "--", "/*", "*/", "\n", " ", "é", "1", "From", "x"];
        let mut random = fastrand::Rng::with_seed(12);
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(lexemes(&text).map(|(range, _)| &text[range]).collect::<String>(), text);
        }
    }
}
