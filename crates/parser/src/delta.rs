//! The statements of Delta Lake, and the clauses that read a table's past, in Hive's spelling and Spark's.

use llap_core::Result;

use crate::ast::{AsOf, Delta, DeltaAction, Expr, ObjectName, Past, Relation, Statement};
use crate::lexer::Kind;
use crate::parser::{Parser, parse_whole};

impl Parser<'_> {
    /// `DESCRIBE history id` is about a column too, and takes backticks or a database to mean that.
    pub fn at_delta(&self) -> bool {
        match self.peek(0) {
            "optimize" | "restore" | "vacuum" => true,
            "describe" | "desc" => {
                self.peek(1) == "history"
                    && matches!(self.peek_kind(2), Kind::Word | Kind::QuotedName)
                    && self.peek(2) != "partition"
            }
            _ => false,
        }
    }

    pub fn delta(&mut self) -> Result<Statement> {
        let verb = self.advance().text;
        self.eat(if verb.starts_with("desc") { "history" } else { "table" });
        let table = self.object_name()?;
        let action = match verb {
            "optimize" => {
                let filter = self.after(&["where"], Self::expr)?;
                if self.at("zorder") || self.at("full") {
                    return Err(self.unsupported_after("OPTIMIZE", 0));
                }
                DeltaAction::Optimize { filter }
            }
            "restore" => {
                self.eat("to");
                DeltaAction::Restore(self.as_of()?.ok_or_else(|| self.unrecognized("restore statement"))?)
            }
            "vacuum" => {
                let retained_hours = self.after(&["retain"], |parser| {
                    let hours = parser.unsigned()?;
                    parser.expect("hours").map(|()| hours)
                })?;
                DeltaAction::Vacuum { retained_hours, is_dry_run: self.eat_all(&["dry", "run"]) }
            }
            _ => DeltaAction::History { limit: self.after(&["limit"], Self::unsigned)? },
        };
        Ok(Statement::Delta(Box::new(Delta { table, action })))
    }

    /// What follows a name in `FROM`, if it asks for the past.
    pub fn past(&mut self, name: &ObjectName) -> Result<Option<Relation>> {
        let (name, past) = if name.database.is_none() && name.name == "table_changes" && self.at("(") {
            self.parenthesized(Self::changes)?
        } else if let Some(as_of) = self.as_of()? {
            (name.clone(), Past::Rows(as_of))
        } else {
            return Ok(None);
        };
        Ok(Some(Relation::Past { name, alias: self.alias()?, past: Box::new(past) }))
    }

    fn changes(&mut self) -> Result<(ObjectName, Past)> {
        let name = parse_whole(&self.string()?, |parser| parser.object_name())?;
        self.expect(",")?;
        Ok((name, Past::Changes { first: self.expr()?, last: self.after(&[","], Self::expr)? }))
    }

    fn as_of(&mut self) -> Result<Option<AsOf>> {
        let ahead = usize::from(self.at("for"));
        let kind: fn(Expr) -> AsOf = match self.peek(ahead) {
            "version" | "system_version" => AsOf::Version,
            "timestamp" | "system_time" => AsOf::Time,
            _ => return Ok(None),
        };
        if (self.peek(ahead + 1), self.peek(ahead + 2)) != ("as", "of") {
            return Ok(None);
        }
        self.index += ahead + 3;
        self.expr().map(kind).map(Some)
    }
}
