//! Literals, with the types that Hive gives them.

use llap_core::text::calendar::NANOS_PER_SECOND;
use llap_core::{Code, DataType, Layout, Result, Value, text};

use crate::ast::Expr;
use crate::lexer::Kind;
use crate::parser::Parser;

pub fn string_literal(text: &str) -> Expr {
    Expr::Literal(Value::text(text), DataType::String)
}

impl Parser<'_> {
    /// Strings that follow one another are joined.
    pub fn string(&mut self) -> Result<String> {
        let mut text = self.single_string()?;
        while self.token().kind == Kind::String {
            text += &self.single_string()?;
        }
        Ok(text)
    }

    pub fn single_string(&mut self) -> Result<String> {
        if self.token().kind != Kind::String {
            return Err(self.unrecognized("string literal"));
        }
        let token = self.advance();
        if token.text.starts_with('$') {
            return Ok(self.source_of(token)[2..token.text.len() - 2].to_owned());
        }
        Ok(unescape(&self.source_of(token)[1..token.text.len() - 1]))
    }

    /// A number or a string, or an interval such as `14 days`.
    pub fn constant(&mut self) -> Result<Expr> {
        if interval_unit(self.peek(1)).is_some() {
            let amount = self.interval_amount()?;
            return self.interval(&amount);
        }
        if self.token().kind == Kind::String {
            return Ok(string_literal(&self.string()?));
        }
        let invalid = || {
            self.error_of(Code::Semantic, format!("Invalid numerical constant {}", self.quote(self.index)))
        };
        let literal = number(self.peek(0)).ok_or_else(invalid)?;
        self.advance();
        Ok(literal)
    }

    /// `DATE '...'`, `TIMESTAMP '...'` or `TIMESTAMPLOCALTZ '...'`.
    pub fn time_literal(&mut self) -> Result<Expr> {
        let (start, keyword) = (self.index, self.advance().text);
        let written = self.single_string()?;
        let literal = match keyword {
            "date" => text::parse_date(written.as_bytes())
                .map(|days| Expr::Literal(Value::Long(days), DataType::Date)),
            "timestamp" => text::parse_timestamp(written.as_bytes())
                .filter(|_| written.contains(':'))
                .map(|nanos| Expr::Literal(Value::Wide(nanos), DataType::Timestamp)),
            // Its value depends on the session's zone.
            _ => text::parse_instant(written.as_bytes(), &text::TimeZone::UTC)
                .map(|_| Expr::Cast(Box::new(string_literal(&written)), DataType::TimestampLocalTz)),
        };
        literal.ok_or_else(|| {
            self.index = start;
            self.error_of(
                Code::Semantic,
                format!("Unable to convert time literal {} to time value", self.quote(start + 1)),
            )
        })
    }

    /// What follows `INTERVAL`.
    pub fn interval_expr(&mut self) -> Result<Expr> {
        if !self.at("(") {
            let amount = self.interval_amount()?;
            return self.interval(&amount);
        }
        if let Some(interval) = self.parenthesized_interval()? {
            return Ok(interval);
        }
        let amount = self.parenthesized(Self::expr)?;
        Ok(Expr::Operator("internal_interval", vec![string_literal(self.interval_qualifier()?), amount]))
    }

    /// `(14) DAYS`, if that is next.
    pub fn parenthesized_interval(&mut self) -> Result<Option<Expr>> {
        let is_constant = matches!(self.peek_kind(1), Kind::Number | Kind::String) && self.peek(2) == ")";
        if !is_constant || interval_unit(self.peek(3)).is_none() {
            return Ok(None);
        }
        let amount = self.parenthesized(Self::interval_amount)?;
        self.interval(&amount).map(Some)
    }

    fn interval_amount(&mut self) -> Result<String> {
        match self.token().kind {
            Kind::Number => Ok(self.advance().text.to_owned()),
            Kind::String => self.single_string(),
            _ => Err(self.unrecognized("interval")),
        }
    }

    fn interval_qualifier(&mut self) -> Result<&'static str> {
        let unit = interval_unit(self.peek(0)).ok_or_else(|| self.unrecognized("interval qualifier"))?;
        self.advance();
        Ok(match (unit, self.peek(0), interval_unit(self.peek(1))) {
            ("year", "to", Some("month")) => {
                self.index += 2;
                "year to month"
            }
            ("day", "to", Some("second")) => {
                self.index += 2;
                "day to second"
            }
            _ => unit,
        })
    }

    fn interval(&mut self, amount: &str) -> Result<Expr> {
        let unit = self.interval_qualifier()?;
        let invalid = format!("Unable to convert interval literal {amount:?} to {unit} interval value");
        interval(amount, unit).ok_or_else(|| self.error_of(Code::Semantic, invalid))
    }
}

fn interval_unit(word: &str) -> Option<&'static str> {
    let singular = word.strip_suffix('s').unwrap_or(word);
    ["year", "month", "day", "hour", "minute", "second"].into_iter().find(|unit| *unit == singular)
}

fn interval(amount: &str, unit: &str) -> Option<Expr> {
    let months = |months: i64| Expr::Literal(Value::Long(months), DataType::IntervalYearMonth);
    let nanos = |nanos: i128| Expr::Literal(Value::Wide(nanos), DataType::IntervalDayTime);
    let count = amount.parse::<i32>().ok();
    let seconds = |each: i128| Some(nanos(i128::from(count?) * each * i128::from(NANOS_PER_SECOND)));
    match unit {
        "year" => Some(months(count?.checked_mul(12)?.into())),
        "month" => Some(months(count?.into())),
        "year to month" => text::parse_year_month(amount.as_bytes()).map(months),
        "day" => seconds(86_400),
        "hour" => seconds(3600),
        "minute" => seconds(60),
        "second" => text::parse_decimal(amount.as_bytes(), 19, 9).map(nanos),
        _ => text::parse_day_time(amount.as_bytes()).map(nanos),
    }
}

/// A number without a suffix takes the first of `INT`, `BIGINT`, `DECIMAL` and `DOUBLE` that holds it.
fn number(text: &str) -> Option<Expr> {
    let integer = |digits: &str, data_type: DataType| {
        let value = digits.parse().ok().filter(|value| text::integer_range(&data_type).contains(value))?;
        Some(Expr::Literal(Value::Long(value), data_type))
    };
    let double = |digits: &str| Some(Expr::Literal(Value::Double(digits.parse().ok()?), DataType::Double));
    let (digits, suffix) = text.split_at(text.trim_end_matches(['y', 's', 'l', 'b', 'd']).len());
    match suffix {
        "y" => integer(digits, DataType::TinyInt),
        "s" => integer(digits, DataType::SmallInt),
        "l" => integer(digits, DataType::BigInt),
        "bd" => decimal(digits),
        "" if !digits.contains('e') => integer(digits, DataType::Int)
            .or_else(|| integer(digits, DataType::BigInt))
            .or_else(|| decimal(digits))
            .or_else(|| double(digits)),
        _ => double(digits),
    }
}

/// The narrowest decimal: zeros at the end of the fraction do not count.
fn decimal(digits: &str) -> Option<Expr> {
    // The largest scale at which the whole part fits keeps the most of the fraction.
    let is_plain = !digits.contains('e');
    let fraction = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let most =
        if is_plain { fraction.min(DataType::MAX_PRECISION.into()) as u8 } else { DataType::MAX_PRECISION };
    let at_scale =
        |scale| Some((text::parse_decimal(digits.as_bytes(), DataType::MAX_PRECISION, scale)?, scale));
    let (mut unscaled, mut scale) = (0..=most).rev().find_map(at_scale)?;
    while scale > 0 && unscaled % 10 == 0 {
        (unscaled, scale) = (unscaled / 10, scale - 1);
    }
    let data_type = DataType::Decimal((unscaled.checked_ilog10().unwrap_or(0) as u8 + 1).max(scale), scale);
    let value =
        if data_type.layout() == Layout::Long { Value::Long(unscaled as i64) } else { Value::Wide(unscaled) };
    Some(Expr::Literal(value, data_type))
}

fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        text += plain;
        let (character, length) = match *escape.as_bytes() {
            [b'u', ..] if let Some(decoded) = unicode_escape(escape) => decoded,
            [high @ b'0'..=b'1', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                (char::from(((high - b'0') << 6) | ((middle - b'0') << 3) | (low - b'0')), 3)
            }
            [b'0', ..] => ('\0', 1),
            [b'b', ..] => ('\u{8}', 1),
            [b'n', ..] => ('\n', 1),
            [b'r', ..] => ('\r', 1),
            [b't', ..] => ('\t', 1),
            [b'Z', ..] => ('\u{1a}', 1),
            // These keep their backslash, for LIKE.
            [b'%' | b'_', ..] => ('\\', 0),
            _ => escape.chars().next().map_or(('\\', 0), |other| (other, other.len_utf8())),
        };
        text.push(character);
        rest = &escape[length..];
    }
    text + rest
}

/// Decodes `uXXXX`, or a surrogate pair of two. Java writes half a pair as a question mark.
fn unicode_escape(escape: &str) -> Option<(char, usize)> {
    let unit = |hex: &str| {
        let hex = hex.get(..4).filter(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u16::from_str_radix(hex, 16).ok()
    };
    let first = unit(&escape[1..])?;
    let second = escape[5..].strip_prefix("\\u").and_then(unit);
    let character = char::decode_utf16([first].into_iter().chain(second)).next()?.unwrap_or('?');
    Some((character, if character.len_utf16() == 2 { 11 } else { 5 }))
}
