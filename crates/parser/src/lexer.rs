//! Cuts a statement into tokens, which borrow their text.

use llap_core::{Code, Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// In lower case and with any quotes, so only a bare word or a symbol can equal a keyword.
    pub text: &'a str,
    pub start: usize,
    /// For an opening parenthesis, the index of the token after its partner; otherwise 0.
    pub after_partner: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedName,
    String,
    Number,
    Symbol,
    End,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// `text` is in lower case. The last token is `End`.
pub fn tokenize(text: &str) -> Result<Vec<Token<'_>>> {
    tokenize_with(text, false)
}

pub fn tokenize_with(text: &str, has_parameters: bool) -> Result<Vec<Token<'_>>> {
    let bytes = text.as_bytes();
    let mut tokens = Vec::with_capacity(text.len() / 6 + 1);
    let mut open = Vec::new();
    let mut start = skip_blanks(text, 0);
    while start < bytes.len() {
        let unclosed = |what| syntax_error(text, start, format!("this {what} is never closed"));
        let (kind, length) = match &bytes[start..] {
            rest @ [b'0'..=b'9', ..] => number_or_word(rest),
            rest @ [b'a'..=b'z' | b'_', ..] => (Kind::Word, word_length(rest)),
            rest @ [b'\'' | b'"', ..] => {
                (Kind::String, quoted_length(rest).ok_or_else(|| unclosed("string"))?)
            }
            rest @ [b'`', ..] => {
                (Kind::QuotedName, quoted_length(rest).ok_or_else(|| unclosed("quoted name"))?)
            }
            [b'$', b'$', ..] => (Kind::String, raw_length(&text[start..]).ok_or_else(|| unclosed("string"))?),
            [b'/', b'*', ..] => return Err(unclosed("comment")),
            [b'<', b'=', b'>', ..] => (Kind::Symbol, 3),
            [b'<' | b'>' | b'=' | b'!', b'=', ..] | [b'<', b'>', ..] | [b'|', b'|', ..] => (Kind::Symbol, 2),
            [symbol, ..] if b"(),.=*+-/<>[]%&|^~!:;".contains(symbol) => (Kind::Symbol, 1),
            [b'?', ..] if has_parameters => (Kind::Symbol, 1),
            _ => return Err(unexpected_character(text, start)),
        };
        tokens.push(Token { kind, text: &text[start..start + length], start, after_partner: 0 });
        if bytes[start] == b'(' {
            open.push(tokens.len() - 1);
        } else if bytes[start] == b')'
            && let Some(partner) = open.pop()
        {
            tokens[partner].after_partner = tokens.len() as u32;
        }
        start = skip_blanks(text, start + length);
    }
    let start = tokens.last().map_or(0, Token::end);
    tokens.push(Token { kind: Kind::End, text: "", start, after_partner: 0 });
    Ok(tokens)
}

/// The first offset from `start` that is in no space, comment or hint.
pub fn skip_blanks(text: &str, mut start: usize) -> usize {
    loop {
        start += match &text.as_bytes()[start..] {
            [b' ' | b'\t' | b'\n' | b'\r' | b'\x0c', ..] => 1,
            rest @ [b'-', b'-', ..] => text[start..].find(['\n', '\r']).unwrap_or(rest.len()),
            [b'/', b'*', ..] => match text[start + 2..].find("*/") {
                Some(length) => length + 4,
                None => return start,
            },
            _ => return start,
        };
    }
}

pub fn word_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count()
}

/// The length of the string or the name that `bytes` begins with, if it is closed. A backslash
/// escapes in a string, and a doubled backtick in a name.
pub fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let (quote, mut length) = (bytes[0], 1);
    loop {
        length += match bytes.get(length..)? {
            [b'`', b'`', ..] if quote == b'`' => 2,
            [b'\\', ..] if quote != b'`' => 2,
            [byte, ..] if *byte == quote => return Some(length + 1),
            _ => 1,
        };
    }
}

/// The same for a string between `$$` and `$$`, in which nothing is an escape.
pub fn raw_length(text: &str) -> Option<usize> {
    text[2..].find("$$").map(|length| length + 4)
}

/// A name may begin with a digit, so the longer reading wins: `1y` is a number and `1yr` a name.
fn number_or_word(bytes: &[u8]) -> (Kind, usize) {
    let skip_digits =
        |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = skip_digits(0);
    let mut length = if bytes.get(whole) == Some(&b'.') { skip_digits(whole + 1) } else { whole };
    if let [b'e', b'0'..=b'9', ..] | [b'e', b'+' | b'-', b'0'..=b'9', ..] = bytes[length..] {
        length = skip_digits(length + 2);
    }
    length += match bytes[length..] {
        [b'b', b'd', ..] => 2,
        [b'd', ..] => 1,
        [b'y' | b's' | b'l', ..] if length == whole => 1,
        _ => 0,
    };
    let word = word_length(bytes);
    if word > length { (Kind::Word, word) } else { (Kind::Number, length) }
}

fn unexpected_character(text: &str, start: usize) -> Error {
    let character = text[start..].chars().next().unwrap_or_default();
    let hint =
        text[start..].starts_with("${").then(|| "Give the variable a value with --hivevar or SET".to_owned());
    syntax_error(text, start, format!("character {character:?} not supported here")).with_hint(hint)
}

/// `line:column`, as Hive counts them: lines from 1, and characters from 0.
pub fn position(text: &str, offset: usize) -> String {
    let before = &text[..offset];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    format!("{}:{}", before.matches('\n').count() + 1, before[line_start..].chars().count())
}

pub fn syntax_error(text: &str, offset: usize, problem: impl std::fmt::Display) -> Error {
    Error::new(Code::Syntax, format!("ParseException line {} {problem}", position(text, offset)))
}
