//! Shows the place in a statement that the server's error is about.

use std::ops::Range;

use llap_parser::{Lexeme, lexemes};

/// Hive's numbers for a table, a column, an alias or a function that is unknown or ambiguous.
const ABOUT_A_NAME: [i32; 7] = [10001, 10002, 10004, 10007, 10008, 10009, 10011];
/// A name that occurs more often than this is not pointed at.
const MOST_PLACES: usize = 3;
/// The characters that are shown on each side.
const CONTEXT: usize = 50;

/// For each place, its line and a line of carets.
pub fn point(statement: &str, message: &str, number: i32) -> Vec<String> {
    let places = match ABOUT_A_NAME.contains(&number) {
        // The server has counted in the text with its variables replaced.
        false if statement.contains("${") => None,
        false => position(statement, message).map(|place| vec![place]),
        true => occurrences(statement, message).filter(|places| places.len() <= MOST_PLACES),
    };
    places.into_iter().flatten().map(|place| excerpt(statement, place)).collect()
}

/// From `line 1:9`, in which lines count from 1 and characters from 0.
fn position(statement: &str, message: &str) -> Option<Range<usize>> {
    let (_, rest) = message.split_once(" line ")?;
    let (line, column) = rest.split_whitespace().next()?.split_once(':')?;
    let earlier = statement.split_inclusive('\n').take(line.parse::<usize>().ok()?.checked_sub(1)?);
    let line_start: usize = earlier.map(str::len).sum();
    let before = statement[line_start..].chars().take(column.parse().ok()?);
    let start = line_start + before.map(char::len_utf8).sum::<usize>();
    let lexeme = lexemes(statement).find(|(range, _)| range.contains(&start));
    Some(start..lexeme.map_or(start, |(range, _)| range.end))
}

fn occurrences(statement: &str, message: &str) -> Option<Vec<Range<usize>>> {
    let name = match message.split_once("Invalid function ") {
        Some((_, rest)) => rest.split([' ', '.']).next()?,
        None => message.split('\'').nth(1)?.rsplit('.').next()?,
    };
    let is_it = |(range, lexeme): &(Range<usize>, Lexeme)| {
        matches!(lexeme, Lexeme::Name | Lexeme::Keyword)
            && statement[range.clone()].trim_matches('`').eq_ignore_ascii_case(name)
    };
    Some(lexemes(statement).filter(is_it).map(|(range, _)| range).collect())
}

fn excerpt(statement: &str, place: Range<usize>) -> String {
    let (earlier, later) = statement.split_at(place.start);
    let label = format!("LINE {}: ", earlier.matches('\n').count() + 1);
    let visible = |it: char| if it.is_control() { ' ' } else { it };
    let mut before: Vec<_> =
        earlier.chars().rev().take_while(|it| *it != '\n').take(CONTEXT).map(visible).collect();
    before.reverse();
    let before = String::from_iter(before);
    let after: String = later.chars().take_while(|it| *it != '\n').take(CONTEXT).map(visible).collect();
    let indent = " ".repeat(label.len() + console::measure_text_width(&before));
    let carets = "^".repeat(statement[place].chars().count().min(after.chars().count()).max(1));
    format!("{label}{before}{after}\n{indent}{carets}")
}
