//! The `FROM` clause.

use llap_core::Result;

use crate::ast::{Expr, Function, Join, JoinCondition, JoinKind, LateralView, Query, Relation, Sample};
use crate::ast::{FILES_DATABASE, ObjectName};
use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    pub fn relation(&mut self) -> Result<Relation> {
        self.nested(|parser| {
            let mut left = parser.join_source()?;
            while let Some(kind) = parser.join_kind()? {
                let right = parser.nested(Self::join_source)?;
                let condition = if parser.eat("on") {
                    JoinCondition::On(parser.expr()?)
                } else {
                    parser
                        .after(&["using"], Self::identifiers)?
                        .map_or(JoinCondition::None, JoinCondition::Using)
                };
                parser.deepen()?;
                left =
                    parser.lateral_views(Relation::Join(Box::new(Join { left, right, kind, condition })))?;
            }
            Ok(left)
        })
    }

    fn join_kind(&mut self) -> Result<Option<JoinKind>> {
        let kind = match self.peek(0) {
            "," | "join" => {
                self.advance();
                return Ok(Some(JoinKind::Inner));
            }
            "inner" | "cross" => JoinKind::Inner,
            "left" => JoinKind::Left,
            "right" => JoinKind::Right,
            "full" => JoinKind::Full,
            "anti" => JoinKind::Anti,
            "natural" => return Err(self.unsupported("NATURAL JOIN")),
            _ => return Ok(None),
        };
        self.advance();
        let kind = match kind {
            JoinKind::Left if self.eat("semi") => JoinKind::Semi,
            JoinKind::Left if self.eat("anti") => JoinKind::Anti,
            JoinKind::Left | JoinKind::Right | JoinKind::Full if self.eat("outer") => kind,
            _ => kind,
        };
        self.expect("join")?;
        Ok(Some(kind))
    }

    pub fn join_source(&mut self) -> Result<Relation> {
        let source = if self.at_subquery() {
            let query = self.subquery()?;
            self.derived_table(query)?
        } else if self.at("(") {
            self.parenthesized(Self::relation)?
        } else if self.peek(1) == "(" && self.peek(2) == "values" && self.eat("table") {
            let query = self.subquery()?;
            self.derived_table(query)?
        } else if self.peek_kind(0) == Kind::String {
            let name = self.files()?;
            let stem = std::path::Path::new(&name.name).file_stem().unwrap_or_default().to_string_lossy();
            let alias = self.alias()?.unwrap_or_else(|| stem.to_lowercase());
            Relation::Table { name, alias: Some(alias) }
        } else if self.at_identifier() {
            self.table()?
        } else {
            return Err(self.unrecognized("join source"));
        };
        self.lateral_views(source)
    }

    /// The path of a file or a directory.
    pub fn files(&mut self) -> Result<ObjectName> {
        Ok(ObjectName { database: Some(FILES_DATABASE.to_owned()), name: self.string()? })
    }

    fn derived_table(&mut self, query: Box<Query>) -> Result<Relation> {
        let hint = || "A subquery in FROM needs an alias".to_owned();
        let alias = self.alias()?.ok_or_else(|| self.unrecognized("subquery source").with_hint(hint()))?;
        Ok(Relation::Subquery { query, alias, columns: self.optional_identifiers()? })
    }

    fn table(&mut self) -> Result<Relation> {
        let name = self.object_name()?;
        if let Some(past) = self.past(&name)? {
            return Ok(past);
        }
        match (self.peek(0), self.peek(1)) {
            ("tablesample", _) => {
                self.advance();
                let sample = self.parenthesized(Self::sample)?;
                Ok(Relation::Sample { name, alias: self.alias()?, sample })
            }
            ("(", _) => Err(self.unsupported(format!("The table function {name}() in FROM"))),
            _ => Ok(Relation::Table { name, alias: self.alias()? }),
        }
    }

    fn sample(&mut self) -> Result<Sample> {
        if self.eat("bucket") {
            let number = self.unsigned()?;
            self.expect_all(&["out", "of"])?;
            let count = self.unsigned()?;
            let on = self.after(&["on"], |parser| parser.list(Self::expr))?.unwrap_or_default();
            return Ok(Sample::Bucket { number, count, on });
        }
        let size = self.peek(0);
        let (sample, tokens) = match self.peek(1) {
            "rows" => (size.parse().ok().map(Sample::Rows), 2),
            "percent" => {
                let percent = size.parse().ok().filter(|percent: &f64| (0.0..=100.0).contains(percent));
                (percent.map(|percent| Sample::Share((percent * 1e4).ceil() as u32)), 2)
            }
            _ => (byte_length(size).map(Sample::Bytes), 1),
        };
        let hint = || "Give a number of ROWS, 0 to 100 PERCENT, or a size such as 100M".to_owned();
        let sample = sample.ok_or_else(|| self.unrecognized("table sample").with_hint(hint()))?;
        self.index += tokens;
        Ok(sample)
    }

    pub fn lateral_views(&mut self, mut input: Relation) -> Result<Relation> {
        while self.eat("lateral") || self.eat_all(&[",", "lateral"]) {
            let view = if self.eat("table") {
                let function = self.parenthesized(Self::inlined_values)?;
                self.eat("as");
                let (alias, columns) = (self.identifier()?, self.optional_identifiers()?);
                LateralView { input, function, is_outer: false, alias, columns }
            } else {
                self.expect("view")?;
                let is_outer = self.eat("outer");
                let (function, alias) = (self.function()?, self.identifier()?);
                let columns =
                    self.after(&["as"], |parser| parser.list(Self::identifier))?.unwrap_or_default();
                LateralView { input, function, is_outer, alias, columns }
            };
            self.deepen()?;
            input = Relation::LateralView(Box::new(view));
        }
        Ok(input)
    }

    /// `VALUES (a, b), (c, d)` as `inline(array(struct(a, b), struct(c, d)))`.
    fn inlined_values(&mut self) -> Result<Function> {
        self.expect("values")?;
        let rows = self.list(|parser| Ok(Expr::Operator("struct", parser.parenthesized(Self::exprs)?)))?;
        Ok(Function {
            name: "inline".to_owned(),
            args: vec![Expr::Operator("array", rows)],
            distinct: false,
            ignore_nulls: false,
            within_group: Vec::new(),
            over: None,
        })
    }
}

/// Reads a size such as `100m`.
fn byte_length(text: &str) -> Option<u64> {
    let mut units = [('b', 0), ('k', 10), ('m', 20), ('g', 30)].into_iter();
    let (digits, bits) = units.find_map(|(unit, bits)| Some((text.strip_suffix(unit)?, bits)))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << bits)
}
