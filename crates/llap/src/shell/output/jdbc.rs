//! Beeline prints Java's objects, whose text is not always the server's.

use llap_server::ColumnKind;

/// `BigDecimal` takes to an exponent below this one.
const LEAST_PLAIN_EXPONENT: isize = -6;

pub(super) fn respell(text: &mut String, kind: ColumnKind) {
    match kind {
        ColumnKind::Timestamp if !text.contains('.') => text.push_str(".0"),
        ColumnKind::Decimal => *text = with_exponent(text).unwrap_or_else(|| std::mem::take(text)),
        _ => {}
    }
}

fn with_exponent(plain: &str) -> Option<String> {
    let (sign, fraction) = plain.split_once("0.").filter(|(sign, _)| ["", "-"].contains(sign))?;
    let digits = Some(fraction.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let exponent = digits.len() as isize - 1 - fraction.len() as isize;
    let (first, rest) = digits.split_at_checked(1)?;
    let point = if rest.is_empty() { "" } else { "." };
    (exponent < LEAST_PLAIN_EXPONENT).then(|| format!("{sign}{first}{point}{rest}E{exponent}"))
}
