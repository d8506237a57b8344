//! Calls: plain ones, those with syntax of their own, and their windows.

use llap_core::{Code, Result, Value};

use crate::ast::{Expr, Frame, FrameBound, Function, WindowSpec};
use crate::lexer::Kind;
use crate::literal::string_literal;
use crate::parser::Parser;

/// Each unit of time, and the function that rounds down to it.
const FLOORS: [(&str, &str); 8] = [
    ("year", "floor_year"),
    ("quarter", "floor_quarter"),
    ("month", "floor_month"),
    ("week", "floor_week"),
    ("day", "floor_day"),
    ("hour", "floor_hour"),
    ("minute", "floor_minute"),
    ("second", "floor_second"),
];

fn plain_function(name: String, args: Vec<Expr>) -> Function {
    Function { name, args, distinct: false, ignore_nulls: false, within_group: Vec::new(), over: None }
}

impl Parser<'_> {
    /// A word and then a parenthesis.
    pub fn call(&mut self) -> Result<Expr> {
        let rule = match self.peek(0) {
            "cast" => Self::cast,
            "extract" => Self::extract,
            "floor" => Self::floor,
            "trim" => Self::trim,
            "exists" => {
                self.advance();
                return Ok(Expr::Exists(self.subquery()?));
            }
            "current_date" | "current_timestamp" | "left" | "right" | "like" | "rlike" | "regexp" => {
                return Ok(Expr::Function(Box::new(self.function()?)));
            }
            _ if self.at_identifier() => return Ok(Expr::Function(Box::new(self.function()?))),
            _ => return Err(self.unrecognized("expression specification")),
        };
        self.advance();
        self.parenthesized(rule)
    }

    pub fn function(&mut self) -> Result<Function> {
        let mut function = plain_function(self.any_name()?, Vec::new());
        if let Some(name) = self.after(&["."], Self::any_name)? {
            function.name = format!("{}.{name}", function.name);
        }
        self.expect("(")?;
        function.distinct = !self.eat("all") && self.eat("distinct");
        if function.distinct || !self.at(")") {
            function.args = self.list(|parser| match parser.star()? {
                Some(table) => Ok(Expr::Star(table)),
                None => parser.expr(),
            })?;
        }
        function.ignore_nulls = self.ignore_nulls();
        self.expect(")")?;
        if self.eat_all(&["within", "group"]) {
            self.expect_all(&["(", "order", "by"])?;
            function.within_group = self.order_items()?;
            self.expect(")")?;
        }
        function.ignore_nulls |= self.ignore_nulls();
        function.over = self.after(&["over"], Self::window)?;
        Ok(function)
    }

    fn ignore_nulls(&mut self) -> bool {
        !self.eat_all(&["respect", "nulls"]) && self.eat_all(&["ignore", "nulls"])
    }

    /// `*`, `table.*` or `database.table.*`, if that is next, as its table.
    pub fn star(&mut self) -> Result<Option<Option<String>>> {
        if self.eat("*") {
            return Ok(Some(None));
        }
        let is_star_at = |ahead: usize| self.peek(ahead) == "." && self.peek(ahead + 1) == "*";
        if self.peek(1) != "." || !(is_star_at(1) || is_star_at(3)) {
            return Ok(None);
        }
        if !is_star_at(1) {
            self.identifier()?;
            self.advance();
        }
        let table = self.identifier()?;
        self.index += 2;
        Ok(Some(Some(table)))
    }

    fn cast(&mut self) -> Result<Expr> {
        let value = self.expr()?;
        self.expect("as")?;
        let data_type = self.data_type()?;
        Ok(match self.after(&["format"], Self::string)? {
            Some(format) => {
                let target = Expr::Literal(Value::Null, data_type);
                Expr::Operator("cast_format", vec![value, target, string_literal(&format)])
            }
            None => Expr::Cast(Box::new(value), data_type),
        })
    }

    fn extract(&mut self) -> Result<Expr> {
        let name = match self.time_unit() {
            Some(("week", _)) => "weekofyear",
            Some((unit, _)) => unit,
            None if self.eat("dayofweek") => "dayofweek",
            None => return Err(self.unrecognized("unit of EXTRACT")),
        };
        self.expect("from")?;
        Ok(Expr::Operator(name, vec![self.expr()?]))
    }

    fn floor(&mut self) -> Result<Expr> {
        let args = self.exprs()?;
        if !self.eat("to") {
            return Ok(Expr::Function(Box::new(plain_function("floor".to_owned(), args))));
        }
        let (_, name) = self.time_unit().ok_or_else(|| self.unrecognized("unit of FLOOR"))?;
        Ok(Expr::Operator(name, args))
    }

    fn time_unit(&mut self) -> Option<(&'static str, &'static str)> {
        let singular = self.peek(0).strip_suffix('s').unwrap_or(self.peek(0));
        let unit = FLOORS.into_iter().find(|(unit, _)| *unit == singular)?;
        self.advance();
        Some(unit)
    }

    /// `trim(text[, characters])` or `trim([LEADING | TRAILING | BOTH] [characters] FROM text)`.
    fn trim(&mut self) -> Result<Expr> {
        let name = match self.peek(0) {
            "leading" => "ltrim",
            "trailing" => "rtrim",
            _ => "trim",
        };
        let has_side = self.eat_any(&["leading", "trailing", "both"]);
        let mut args = if self.at("from") { Vec::new() } else { self.exprs()? };
        if has_side || self.at("from") {
            self.expect("from")?;
            args.insert(0, self.expr()?);
        }
        Ok(Expr::Function(Box::new(plain_function(name.to_owned(), args))))
    }

    /// What follows `OVER`, or `AS` in a `WINDOW` clause.
    pub fn window(&mut self) -> Result<WindowSpec> {
        if !self.eat("(") {
            return Ok(WindowSpec { base: Some(self.identifier()?), ..WindowSpec::default() });
        }
        let mut window = WindowSpec::default();
        if self.at_identifier() && self.peek(1) != "by" && !matches!(self.peek(0), "rows" | "range") {
            window.base = Some(self.identifier()?);
        }
        if self.eat_all(&["cluster", "by"]) {
            (window.partition_by, window.order_by) = self.cluster_keys()?;
        } else {
            if self.eat_all(&["partition", "by"]) || self.eat_all(&["distribute", "by"]) {
                window.partition_by = self.keys()?;
            }
            if self.eat_all(&["order", "by"]) || self.eat_all(&["sort", "by"]) {
                window.order_by = self.order_items()?;
            }
        }
        if matches!(self.peek(0), "rows" | "range") {
            window.frame = Some(self.frame()?);
        }
        self.expect(")")?;
        Ok(window)
    }

    fn frame(&mut self) -> Result<Frame> {
        let is_range = self.advance().text == "range";
        let has_end = self.eat("between");
        let start = self.frame_bound()?;
        let mut end = FrameBound::CurrentRow;
        if has_end {
            self.expect("and")?;
            end = self.frame_bound()?;
        }
        let offset = |bound| match bound {
            FrameBound::UnboundedPreceding => i64::MIN,
            FrameBound::Preceding(distance) => -distance,
            FrameBound::CurrentRow => 0,
            FrameBound::Following(distance) => distance,
            FrameBound::UnboundedFollowing => i64::MAX,
        };
        if offset(start) > offset(end) || offset(start) == i64::MAX || offset(end) == i64::MIN {
            return Err(self.error_of(Code::Semantic, "Window range invalid: it starts after its end"));
        }
        Ok(Frame { is_range, start, end })
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if self.eat_all(&["current", "row"]) {
            return Ok(FrameBound::CurrentRow);
        }
        let (preceding, following) = if self.eat("unbounded") {
            (FrameBound::UnboundedPreceding, FrameBound::UnboundedFollowing)
        } else if self.token().kind == Kind::Number {
            let distance = self.unsigned::<u32>()?.into();
            (FrameBound::Preceding(distance), FrameBound::Following(distance))
        } else {
            return Err(self.unrecognized("window frame boundary"));
        };
        if self.eat("preceding") { Ok(preceding) } else { self.expect("following").map(|()| following) }
    }
}
