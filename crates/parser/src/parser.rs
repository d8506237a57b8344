//! The cursor over tokens that every rule of the grammar uses, with its errors and its depth limit.

use std::fmt::Display;

use llap_core::{Code, Error, Result};

use crate::ast::ObjectName;
use crate::lexemes::near_keyword;
use crate::lexer::{Kind, Token, position, syntax_error, tokenize_with};
use crate::parameters::{Parameter, place};

/// How deep a statement may nest. A level is a pair of parentheses, a call, a subquery, or one more
/// link in a chain of joins or of operators other than `AND`, `OR`, `||` and a repeated set operator.
pub const MAX_DEPTH: usize = 1000;

pub struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    /// The value of each `?`, by the index of its token.
    pub parameters: Vec<(usize, &'a Parameter)>,
    /// The next token. It never passes `End`.
    pub index: usize,
    /// Whether `DEFAULT` is a keyword, and not a column.
    pub is_in_insert: bool,
    /// The level of the rule that is being read.
    depth: usize,
    /// The deepest level of the tree that this rule has built so far.
    deepest: usize,
}

/// Runs a rule that must read all of `source`.
pub fn parse_whole<T>(source: &str, rule: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    parse_bound(source, None, rule)
}

/// Without `parameters`, a `?` is no token.
pub fn parse_bound<T>(
    source: &str,
    parameters: Option<&[Parameter]>,
    rule: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<T> {
    let lower_case = source.to_ascii_lowercase();
    let tokens = tokenize_with(&lower_case, parameters.is_some())?;
    let mut parser = Parser {
        source,
        parameters: parameters.map_or(Ok(Vec::new()), |set| place(&tokens, set))?,
        tokens,
        index: 0,
        is_in_insert: false,
        depth: 0,
        deepest: 0,
    };
    let tree = rule(&mut parser).map_err(|error| parser.suggest_keyword(error))?;
    let has_semicolon = parser.eat(";");
    if parser.token().kind == Kind::End {
        return Ok(tree);
    }
    let (next, last) = (parser.quote(parser.index), parser.quote(parser.index.saturating_sub(1)));
    let hint = has_semicolon.then(|| "Send one statement at a time".to_owned());
    Err(parser.suggest_keyword(parser.error(format!("missing EOF at {next} near {last}")).with_hint(hint)))
}

impl<'a> Parser<'a> {
    /// A misspelled keyword is often read as an alias, so that the error comes one token later.
    fn suggest_keyword(&self, error: Error) -> Error {
        if error.code() != Code::Syntax || error.hint().is_some() {
            return error;
        }
        let tokens = [self.token(), self.token_at(self.index.saturating_sub(1))];
        let mut words = tokens.into_iter().filter(|token| token.kind == Kind::Word);
        let keyword = words.find_map(|word| near_keyword(word.text));
        error.with_hint(keyword.map(|keyword| format!("Did you mean {}?", keyword.to_uppercase())))
    }

    pub fn token_at(&self, index: usize) -> Token<'a> {
        self.tokens[index.min(self.tokens.len() - 1)]
    }

    pub fn token(&self) -> Token<'a> {
        self.tokens[self.index]
    }

    /// The text of the token that is `ahead` after the next.
    pub fn peek(&self, ahead: usize) -> &'a str {
        self.token_at(self.index + ahead).text
    }

    pub fn peek_kind(&self, ahead: usize) -> Kind {
        self.token_at(self.index + ahead).kind
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.token();
        self.index += usize::from(token.kind != Kind::End);
        token
    }

    /// Whether a keyword, in lower case, or a symbol is next.
    #[inline]
    pub fn at(&self, text: &str) -> bool {
        self.tokens[self.index].text == text
    }

    #[inline]
    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = self.at(text);
        self.index += usize::from(is_next);
        is_next
    }

    /// Reads all of the words, or none.
    #[inline]
    pub fn eat_all(&mut self, words: &[&str]) -> bool {
        let are_next = words.iter().enumerate().all(|(ahead, word)| self.peek(ahead) == *word);
        if are_next {
            self.index += words.len();
        }
        are_next
    }

    #[inline]
    pub fn eat_any(&mut self, words: &[&str]) -> bool {
        words.iter().any(|word| self.eat(word))
    }

    #[inline]
    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.mismatched(text)) }
    }

    pub fn expect_all(&mut self, words: &[&str]) -> Result<()> {
        words.iter().try_for_each(|word| self.expect(word))
    }

    /// Runs `rule` if the words that introduce it are next.
    pub fn after<T>(
        &mut self,
        words: &[&str],
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.eat_all(words) { rule(self).map(Some) } else { Ok(None) }
    }

    /// One or more, with commas between them.
    pub fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inside = rule(self)?;
        self.expect(")")?;
        Ok(inside)
    }

    pub fn parenthesized_list<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(rule))
    }

    /// Runs a rule one level down. Every cycle of the grammar passes through here.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_deepest = std::mem::replace(&mut self.deepest, self.depth);
        self.deepen()?;
        self.depth += 1;
        let tree = rule(self);
        self.depth -= 1;
        self.deepest = self.deepest.max(outer_deepest);
        tree
    }

    /// Counts a node that a loop puts above all that the current rule has built.
    pub fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest <= MAX_DEPTH {
            return Ok(());
        }
        Err(self
            .error_of(Code::LimitExceeded, format!("The statement nests more than {MAX_DEPTH} levels deep")))
    }

    pub fn at_identifier(&self) -> bool {
        let token = self.token();
        token.kind == Kind::QuotedName || (token.kind == Kind::Word && !is_reserved(token.text))
    }

    pub fn identifier(&mut self) -> Result<String> {
        if self.token().kind == Kind::Word && !self.at_identifier() {
            let hint = format!("Write `{}` in backticks to use it as a name", self.peek(0));
            return Err(self.unrecognized("identifier").with_hint(hint));
        }
        self.any_name()
    }

    /// A name in a place where no keyword could be meant, such as after a dot.
    pub fn any_name(&mut self) -> Result<String> {
        let Token { kind, text, .. } = self.token();
        let name = match kind {
            Kind::Word => text.to_owned(),
            Kind::QuotedName if text.len() > 2 => text[1..text.len() - 1].replace("``", "`").to_lowercase(),
            _ => return Err(self.unrecognized("identifier")),
        };
        self.advance();
        Ok(name)
    }

    pub fn identifiers(&mut self) -> Result<Vec<String>> {
        self.parenthesized_list(Self::identifier)
    }

    /// A list of names in parentheses, or none if there is no parenthesis.
    pub fn optional_identifiers(&mut self) -> Result<Vec<String>> {
        if self.at("(") { self.identifiers() } else { Ok(Vec::new()) }
    }

    pub fn object_name(&mut self) -> Result<ObjectName> {
        let first = self.identifier()?;
        if let Some(name) = self.after(&["."], Self::any_name)? {
            return Ok(ObjectName { database: Some(first), name });
        }
        Ok(ObjectName { database: None, name: first })
    }

    pub fn unsigned<T: std::str::FromStr>(&mut self) -> Result<T> {
        if let Some((value, data_type)) = self.parameter() {
            let number = value.as_long().filter(|_| data_type.is_integer());
            let number = number.and_then(|number| number.to_string().parse().ok());
            return number.ok_or_else(|| self.error("the parameter before this must be a whole number"));
        }
        let number = self.peek(0).parse().map_err(|_| self.unrecognized("whole number"))?;
        self.advance();
        Ok(number)
    }

    /// A token in the case in which it was written.
    pub fn source_of(&self, token: Token) -> &'a str {
        &self.source[token.start..token.end()]
    }

    /// Runs a rule, and also gives the text that it read.
    pub fn with_source<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let start = self.token().start;
        let tree = rule(self)?;
        Ok((tree, self.source[start..self.tokens[self.index - 1].end()].to_owned()))
    }

    /// Hive's error for input that begins none of the forms of `place`.
    #[cold]
    pub fn unrecognized(&self, place: &str) -> Error {
        let [first, second, third] = [0, 1, 2].map(|ahead| self.quote(self.index + ahead));
        self.error(format!("cannot recognize input near {first} {second} {third} in {place}"))
    }

    #[cold]
    fn mismatched(&self, expected: &str) -> Error {
        let (next, last) = (self.quote(self.index), self.quote(self.index.saturating_sub(1)));
        self.error(format!("mismatched input {next} expecting {} near {last}", expected.to_uppercase()))
    }

    #[cold]
    pub fn error(&self, problem: impl Display) -> Error {
        syntax_error(self.source, self.token().start, problem)
    }

    /// An error at the next token that is not one of syntax.
    #[cold]
    pub fn error_of(&self, code: Code, problem: impl Display) -> Error {
        Error::new(code, format!("Line {} {problem}", position(self.source, self.token().start)))
    }

    #[cold]
    pub fn unsupported(&self, what: impl Display) -> Error {
        self.error_of(Code::Unsupported, Error::unsupported(what))
    }

    pub fn quote(&self, index: usize) -> String {
        const MAX_BYTES: usize = 80;
        match self.source_of(self.token_at(index)) {
            "" => "'<EOF>'".to_owned(),
            text => format!("'{}'", &text[..text.floor_char_boundary(MAX_BYTES)]),
        }
    }
}

/// The words that would make the grammar ambiguous as bare names. Hive reserves all of them, and
/// others, such as `date` and `user`, that we do not need to.
#[rustfmt::skip]
fn is_reserved(word: &str) -> bool {
    matches!(
        word,
        "all" | "and" | "as" | "between" | "by" | "case" | "cast" | "constraint" | "create" | "cross"
            | "current_date" | "current_timestamp" | "distinct" | "div" | "else" | "end" | "except" | "exists"
            | "false" | "from" | "full" | "group" | "having" | "in" | "inner" | "insert" | "intersect"
            | "interval" | "into" | "is" | "join" | "lateral" | "left" | "like" | "minus" | "not" | "null"
            | "on" | "or" | "order" | "outer" | "over" | "partition" | "qualify" | "regexp" | "right"
            | "rlike" | "select" | "table" | "tablesample" | "then" | "true" | "union" | "using" | "values"
            | "when" | "where" | "window" | "with"
    )
}
