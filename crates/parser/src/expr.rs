//! Operators, by precedence climbing, and the operands between them.

use llap_core::{DataType, Result, Value};

use crate::ast::Expr;
use crate::lexer::Kind;
use crate::parser::Parser;

/// Hive's order, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Precedence {
    None,
    Or,
    And,
    Not,
    Is,
    Equality,
    Comparison,
    BitOr,
    BitAnd,
    Concatenation,
    Sum,
    Product,
    BitXor,
    Sign,
}

fn negate_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { Expr::Operator("not", vec![expr]) } else { expr }
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::None)
    }

    pub fn exprs(&mut self) -> Result<Vec<Expr>> {
        self.list(Self::expr)
    }

    /// A value in a partition specification, which ends at any comparison.
    pub fn term(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Comparison)
    }

    /// An expression whose outer operators all bind tighter than `floor`.
    fn expr_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let mut left = parser.operand()?;
            while let Some((name, precedence)) = parser.infix().filter(|(_, precedence)| *precedence > floor)
            {
                left = parser.apply(left, name, precedence)?;
                parser.deepen()?;
            }
            Ok(left)
        })
    }

    /// The operator that is next, if any.
    pub fn infix(&self) -> Option<(&'static str, Precedence)> {
        Some(match self.peek(0) {
            "or" => ("or", Precedence::Or),
            "and" => ("and", Precedence::And),
            "is" if self.peek(1) == "distinct" || self.peek(2) == "distinct" => ("is", Precedence::Equality),
            "is" => ("is", Precedence::Is),
            "=" | "==" => ("=", Precedence::Equality),
            "<>" | "!=" => ("<>", Precedence::Equality),
            "<=>" => ("<=>", Precedence::Equality),
            "<" => ("<", Precedence::Comparison),
            "<=" => ("<=", Precedence::Comparison),
            ">" => (">", Precedence::Comparison),
            ">=" => (">=", Precedence::Comparison),
            "in" | "between" | "like" | "rlike" | "regexp" => ("in", Precedence::Comparison),
            "not" | "!" if matches!(self.peek(1), "in" | "between" | "like" | "rlike" | "regexp") => {
                ("in", Precedence::Comparison)
            }
            "|" => ("|", Precedence::BitOr),
            "&" => ("&", Precedence::BitAnd),
            "||" => ("concat", Precedence::Concatenation),
            "+" => ("+", Precedence::Sum),
            "-" => ("-", Precedence::Sum),
            "*" => ("*", Precedence::Product),
            "/" => ("/", Precedence::Product),
            "%" => ("%", Precedence::Product),
            "div" => ("div", Precedence::Product),
            "^" => ("^", Precedence::BitXor),
            _ => return None,
        })
    }

    fn apply(&mut self, left: Expr, name: &'static str, precedence: Precedence) -> Result<Expr> {
        match name {
            "is" => self.is_condition(left),
            "in" => self.membership(left),
            "and" | "or" | "concat" => self.chain(left, name, precedence),
            _ => {
                self.advance();
                let is_comparison = matches!(precedence, Precedence::Equality | Precedence::Comparison);
                if is_comparison && matches!(self.peek(0), "all" | "any" | "some") && self.peek(1) == "(" {
                    let is_all = self.advance().text == "all";
                    return Ok(Expr::Quantified {
                        left: Box::new(left),
                        operator: name,
                        is_all,
                        query: self.subquery()?,
                    });
                }
                Ok(Expr::Operator(name, vec![left, self.expr_above(precedence)?]))
            }
        }
    }

    fn chain(&mut self, left: Expr, name: &'static str, precedence: Precedence) -> Result<Expr> {
        let mut operands = match left {
            Expr::Operator(inner, operands) if inner == name => operands,
            other => vec![other],
        };
        let symbol = self.peek(0);
        while self.eat(symbol) {
            operands.push(self.expr_above(precedence)?);
        }
        Ok(Expr::Operator(name, operands))
    }

    fn is_condition(&mut self, left: Expr) -> Result<Expr> {
        self.advance();
        let is_negated = self.eat("not");
        if self.eat_all(&["distinct", "from"]) {
            let is_same = Expr::Operator("<=>", vec![left, self.expr_above(Precedence::Equality)?]);
            return Ok(negate_if(!is_negated, is_same));
        }
        let names = match self.peek(0) {
            "null" | "unknown" => ["isnull", "isnotnull"],
            "true" => ["istrue", "isnottrue"],
            "false" => ["isfalse", "isnotfalse"],
            _ => return Err(self.unrecognized("IS condition")),
        };
        self.advance();
        Ok(Expr::Operator(names[usize::from(is_negated)], vec![left]))
    }

    /// The operators that may follow `NOT`.
    fn membership(&mut self, left: Expr) -> Result<Expr> {
        let is_negated = self.eat_any(&["not", "!"]);
        let keyword = self.advance().text;
        let (name, right) = match keyword {
            "in" if self.at_subquery() => {
                return Ok(negate_if(is_negated, Expr::InSubquery(Box::new(left), self.subquery()?)));
            }
            "in" => ("in", self.parenthesized(Self::exprs)?),
            "between" => {
                let low = self.term()?;
                self.expect("and")?;
                ("between", vec![low, self.term()?])
            }
            "like" if matches!(self.peek(0), "any" | "all") && self.peek(1) == "(" => {
                let name = if self.advance().text == "any" { "likeany" } else { "likeall" };
                (name, self.parenthesized(Self::exprs)?)
            }
            "like" => ("like", vec![self.term()?]),
            _ => ("rlike", vec![self.term()?]),
        };
        if keyword == "like" && self.at("escape") && self.peek_kind(1) == Kind::String {
            return Err(self.unsupported("LIKE ... ESCAPE"));
        }
        Ok(negate_if(is_negated, Expr::Operator(name, [left].into_iter().chain(right).collect())))
    }

    fn operand(&mut self) -> Result<Expr> {
        let (name, precedence) = match self.peek(0) {
            "not" | "!" => ("not", Precedence::Not),
            "-" => ("negative", Precedence::Sign),
            "+" => ("positive", Precedence::Sign),
            "~" => ("~", Precedence::Sign),
            _ => {
                let atom = self.atom()?;
                return self.subscripts(atom);
            }
        };
        self.advance();
        Ok(Expr::Operator(name, vec![self.expr_above(precedence)?]))
    }

    fn subscripts(&mut self, mut expr: Expr) -> Result<Expr> {
        loop {
            if self.eat("[") {
                expr = Expr::Operator("[]", vec![expr, self.expr()?]);
                self.expect("]")?;
            } else if self.eat(".") {
                let member = self.any_name()?;
                match &mut expr {
                    Expr::Column(path) => path.push(member),
                    _ => expr = Expr::Member(Box::new(expr), member),
                }
            } else {
                return Ok(expr);
            }
            self.deepen()?;
        }
    }

    fn atom(&mut self) -> Result<Expr> {
        let token = self.token();
        let keyword = match token.text {
            _ if matches!(token.kind, Kind::Number | Kind::String) => return self.constant(),
            "?" if let Some(parameter) = self.parameter() => {
                return Ok(crate::parameters::as_expr(parameter));
            }
            "(" => return self.group(),
            "case" => return self.case(),
            "date" | "timestamp" | "timestamplocaltz" if self.peek_kind(1) == Kind::String => {
                return self.time_literal();
            }
            "interval" => {
                self.advance();
                return self.interval_expr();
            }
            _ if self.peek(1) == "(" => return self.call(),
            _ if self.peek(1) == "." && self.peek(3) == "(" && self.at_identifier() => {
                return Ok(Expr::Function(Box::new(self.function()?)));
            }
            "null" => Expr::Literal(Value::Null, DataType::Void),
            "true" | "false" => Expr::Literal(Value::Bool(token.text == "true"), DataType::Boolean),
            "current_date" => Expr::Operator("current_date", Vec::new()),
            "current_timestamp" => Expr::Operator("current_timestamp", Vec::new()),
            "default" if self.is_in_insert && matches!(self.peek(1), "," | ")" | "from" | ";" | "") => {
                Expr::Default
            }
            _ if self.at_identifier() => return Ok(Expr::Column(vec![self.any_name()?])),
            _ => return Err(self.unrecognized("expression specification")),
        };
        self.advance();
        Ok(keyword)
    }

    /// What begins with a parenthesis.
    fn group(&mut self) -> Result<Expr> {
        if self.at_subquery() {
            return Ok(Expr::Subquery(self.subquery()?));
        }
        if let Some(interval) = self.parenthesized_interval()? {
            return Ok(interval);
        }
        let mut exprs = self.parenthesized(Self::exprs)?;
        Ok(if exprs.len() == 1 { exprs.remove(0) } else { Expr::Operator("struct", exprs) })
    }

    fn case(&mut self) -> Result<Expr> {
        self.advance();
        let (name, mut args) =
            if self.at("when") { ("when", Vec::new()) } else { ("case", vec![self.expr()?]) };
        self.expect("when")?;
        loop {
            args.push(self.expr()?);
            self.expect("then")?;
            args.push(self.expr()?);
            if !self.eat("when") {
                break;
            }
        }
        args.extend(self.after(&["else"], Self::expr)?);
        self.expect("end")?;
        Ok(Expr::Operator(name, args))
    }
}
