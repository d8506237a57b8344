//! HiveQL text to syntax trees, by recursive descent with no backtracking.
//!
//! The grammar is that of Hive 4, with fewer reserved words. A clause is kept in the tree or refused
//! by name, never dropped, unless it cannot change a result.

mod access;
mod alter;
pub mod ast;
mod cache;
mod code;
mod constraint;
mod create;
mod delta;
mod expr;
mod function;
mod insert;
mod inspect;
mod lexemes;
mod lexer;
mod literal;
mod materialized;
mod modify;
mod parameters;
mod parser;
mod query;
mod relation;
mod script;
mod statement;
mod table_names;
#[cfg(test)]
mod tests;
mod transaction;
mod types;
mod workload;

use llap_core::{DataType, Result};

pub use lexemes::{KEYWORDS, Lexeme, lexemes};
pub use parameters::{Parameter, parameter_types, parse_with, takes_many};
pub use parser::MAX_DEPTH;
use parser::parse_whole;
pub use script::split_script;
pub use table_names::unqualified_names;

/// Parses one statement, which may end with a semicolon.
pub fn parse(sql: &str) -> Result<ast::Statement> {
    statement::command(sql).unwrap_or_else(|| parse_whole(sql, |parser| parser.statement()))
}

pub fn parse_query(sql: &str) -> Result<ast::Query> {
    parse_whole(sql, |parser| parser.query())
}

pub fn parse_expr(sql: &str) -> Result<ast::Expr> {
    parse_whole(sql, |parser| parser.expr())
}

/// Parses a type as a user or `DataType`'s `Display` writes it.
pub fn parse_type(text: &str) -> Result<DataType> {
    parse_whole(text, |parser| parser.data_type())
}
