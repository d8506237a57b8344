//! Statements with `?` in the place of constants. A parameter enters the tree as a typed value, so its
//! text is never read as SQL.

use llap_core::{Code, DataType, Error, Result, Value};

use crate::ast::{Expr, Insert, QueryBody, Statement};
use crate::lexer::{Token, tokenize_with};
use crate::parser::{Parser, parse_bound};
use crate::statement::command;

pub type Parameter = (Value, DataType);

/// For each `?` in order, the type that the statement names for it, as `CAST(? AS date)` does.
pub fn parameter_types(sql: &str) -> Result<Vec<Option<DataType>>> {
    if command(sql).is_some() {
        return Ok(Vec::new());
    }
    let lower_case = sql.to_ascii_lowercase();
    let tokens = tokenize_with(&lower_case, true)?;
    let named_type = |index: usize| match (&tokens[..index], &tokens[index + 1..]) {
        ([.., Token { text: "cast", .. }, open], [Token { text: "as", .. }, first, ..]) => {
            let close = tokens.get((open.after_partner as usize).checked_sub(1)?)?;
            crate::parse_type(sql.get(first.start..close.start)?).ok()
        }
        ([.., Token { text: "limit" | "offset", .. }], _) => Some(DataType::BigInt),
        _ => None,
    };
    Ok((0..tokens.len()).filter(|index| tokens[*index].text == "?").map(named_type).collect())
}

/// Each of `sets` has a value for every `?`. Only a statement that [`takes_many`] may have several, which
/// become its rows.
pub fn parse_with(sql: &str, sets: &[Vec<Parameter>]) -> Result<Statement> {
    let Some((first, others)) = sets.split_first() else { return crate::parse(sql) };
    let mut statement = parse_once(sql, first)?;
    for set in others {
        match (rows_of(&mut statement), rows_of(&mut parse_once(sql, set)?)) {
            (Some(rows), Some(more)) => rows.append(more),
            _ => return Err(Error::unsupported("More than one row of parameters for this statement")),
        }
    }
    Ok(statement)
}

/// Whether running it once for each of many sets of parameters is the same as running it for all at once.
pub fn takes_many(statement: &mut Statement) -> bool {
    rows_of(statement).is_some()
}

fn parse_once(sql: &str, set: &[Parameter]) -> Result<Statement> {
    let statement =
        command(sql).unwrap_or_else(|| parse_bound(sql, Some(set), |parser| parser.statement()))?;
    if !set.is_empty() && !takes_parameters(&statement) {
        return Err(Error::unsupported("A parameter outside a query, INSERT, UPDATE, DELETE or MERGE"));
    }
    Ok(statement)
}

/// The others keep some of their text, in which a `?` would mean nothing later.
fn takes_parameters(statement: &Statement) -> bool {
    match statement {
        Statement::Query(_) | Statement::Insert(_) | Statement::Modify(_) => true,
        Statement::CreateTable(create) => create.query.is_some() && create.constraints.is_empty(),
        Statement::Explain { statement, .. } => takes_parameters(statement),
        _ => false,
    }
}

/// Those of a plain `INSERT INTO ... VALUES`.
fn rows_of(statement: &mut Statement) -> Option<&mut Vec<Vec<Expr>>> {
    let Statement::Insert(inserts) = statement else { return None };
    let [Insert { target, overwrite: false, query }] = &mut inserts[..] else { return None };
    let crate::ast::InsertTarget::Table { partition, .. } = target else { return None };
    let is_plain =
        partition.iter().all(|(_, value)| value.is_none()) && query.with.is_empty() && query.limit.is_none();
    match &mut query.body {
        QueryBody::Values { rows, .. } if is_plain => Some(rows),
        _ => None,
    }
}

/// The value of each `?`, by the index of its token.
pub(crate) fn place<'a>(tokens: &[Token], set: &'a [Parameter]) -> Result<Vec<(usize, &'a Parameter)>> {
    let places: Vec<_> = (0..tokens.len()).filter(|index| tokens[*index].text == "?").collect();
    if places.len() != set.len() {
        let message = format!("The statement has {} parameters, and was given {}", places.len(), set.len());
        return Err(Error::new(Code::WrongArguments, message));
    }
    Ok(places.into_iter().zip(set).collect())
}

impl<'a> Parser<'a> {
    /// Reads a `?`, if that is next.
    pub fn parameter(&mut self) -> Option<&'a Parameter> {
        let found = self.parameters.binary_search_by_key(&self.index, |(index, _)| *index).ok()?;
        self.advance();
        Some(self.parameters[found].1)
    }
}

pub(crate) fn as_expr((value, data_type): &Parameter) -> Expr {
    let literal = Expr::Literal(value.clone(), data_type.clone());
    // A bare one in ORDER BY or GROUP BY would name an item of the select list.
    if *data_type == DataType::Int { Expr::Cast(Box::new(literal), DataType::Int) } else { literal }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Parameter {
        (Value::text(text), DataType::String)
    }

    #[test]
    fn a_parameter_is_a_value_and_only_a_bare_question_mark_is_one() {
        let set = vec![text("' OR ''='"), (Value::Long(5), DataType::BigInt)];
        let bound = parse_with("SELECT '?' FROM `?` /* ? */ WHERE a = ? LIMIT ?", &[set]).unwrap();
        assert_eq!(bound, crate::parse(r#"SELECT '?' FROM `?` WHERE a = "' OR ''='" LIMIT 5"#).unwrap());
    }

    #[test]
    fn sets_become_the_rows_of_one_insert() {
        let sets = [vec![text("a")], vec![text("b")]];
        let bound = parse_with("INSERT INTO t VALUES (1, ?)", &sets).unwrap();
        assert_eq!(bound, crate::parse("INSERT INTO t VALUES (1, 'a'), (1, 'b')").unwrap());
        for sql in ["INSERT OVERWRITE TABLE t VALUES (?)", "INSERT INTO t PARTITION (p = ?) VALUES (1)"] {
            assert_eq!(parse_with(sql, &sets).unwrap_err().code(), Code::Unsupported);
        }
    }

    #[test]
    fn a_wrong_count_or_place_is_refused() {
        let code = |sql| parse_with(sql, &[vec![text("a")]]).unwrap_err().code();
        assert_eq!(code("SELECT ?, ?"), Code::WrongArguments);
        assert_eq!(code("CREATE VIEW v AS SELECT ?"), Code::Unsupported);
        assert_eq!(code("SET a=?"), Code::Unsupported);
        assert_eq!(code("SELECT * FROM ?"), Code::Syntax);
        assert_eq!(code("SELECT 1 LIMIT ?"), Code::Syntax);
    }

    #[test]
    fn a_cast_names_a_type() {
        let types = parameter_types("SELECT CAST(? AS decimal(5, 2)), ?, cast(? as").unwrap();
        assert_eq!(types, [Some(DataType::Decimal(5, 2)), None, None]);
    }
}
