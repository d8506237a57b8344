//! Queries and their clauses.

use llap_core::Result;

use crate::ast::{
    CommonTable, Expr, GroupBy, Grouping, Limit, OrderItem, Query, QueryBody, Relation, Select, SelectItem,
    SetOperator,
};
use crate::lexer::Kind;
use crate::parser::{MAX_DEPTH, Parser};

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.nested(|parser| {
            let with = parser.with_clause()?;
            let first = parser.query_term()?;
            parser.rest_of_query(with, first)
        })
    }

    /// A query in parentheses.
    pub fn subquery(&mut self) -> Result<Box<Query>> {
        self.parenthesized(Self::query).map(Box::new)
    }

    /// Whether a parenthesis is next that holds a query and nothing else. In `((SELECT 1) + 2)` and
    /// `((SELECT 1) a JOIN b)`, the token after the inner pair shows that it does not.
    pub fn at_subquery(&self) -> bool {
        if !self.at("(") {
            return false;
        }
        for index in self.index + 1..self.index + MAX_DEPTH {
            let token = self.token_at(index);
            if token.text != "(" {
                return matches!(token.text, "select" | "with" | "from" | "values");
            }
            let next = self.token_at(token.after_partner as usize).text;
            let ends_query = matches!(next, ")" | "order" | "sort" | "cluster" | "distribute" | "limit");
            if token.after_partner == 0 || !(ends_query || set_operator(next).is_some()) {
                break;
            }
        }
        false
    }

    pub fn with_clause(&mut self) -> Result<Vec<CommonTable>> {
        if !self.eat("with") {
            return Ok(Vec::new());
        }
        if self.at("recursive") && self.peek(1) != "as" && self.peek(1) != "(" {
            return Err(self.unsupported("WITH RECURSIVE"));
        }
        self.list(|parser| {
            let (name, columns) = (parser.identifier()?, parser.optional_identifiers()?);
            parser.expect("as")?;
            Ok(CommonTable { name, columns, query: *parser.subquery()? })
        })
    }

    /// The set operations and the clauses that follow the first term of a query.
    pub fn rest_of_query(&mut self, with: Vec<CommonTable>, mut body: QueryBody) -> Result<Query> {
        while let Some(next) = set_operator(self.peek(0)) {
            self.advance();
            let next_is_all = !self.eat("distinct") && self.eat("all");
            let right = self.nested(Self::query_term)?;
            match &mut body {
                QueryBody::SetOperation { operator, is_all, inputs }
                    if (*operator, *is_all) == (next, next_is_all) =>
                {
                    inputs.push(right);
                }
                _ => {
                    self.deepen()?;
                    body = QueryBody::SetOperation {
                        operator: next,
                        is_all: next_is_all,
                        inputs: vec![body, right],
                    };
                }
            }
        }
        let mut query = Query { with, ..body.into() };
        query.order_by = self.after(&["order", "by"], Self::order_items)?.unwrap_or_default();
        if self.eat_all(&["cluster", "by"]) {
            (query.distribute_by, query.sort_by) = self.cluster_keys()?;
        } else {
            query.distribute_by = self.after(&["distribute", "by"], Self::keys)?.unwrap_or_default();
            query.sort_by = self.after(&["sort", "by"], Self::order_items)?.unwrap_or_default();
        }
        query.limit = self.after(&["limit"], Self::limit)?;
        Ok(match query.body {
            QueryBody::Nested(inner) if !has_clauses(&query) => *inner,
            _ => query,
        })
    }

    pub fn query_term(&mut self) -> Result<QueryBody> {
        match self.peek(0) {
            "(" => {
                let query = self.subquery()?;
                Ok(if has_clauses(&query) { QueryBody::Nested(query) } else { query.body })
            }
            "values" => self.values(),
            "from" => {
                self.advance();
                let from = self.relation()?;
                self.select(Some(from))
            }
            _ => self.select(None),
        }
    }

    fn values(&mut self) -> Result<QueryBody> {
        self.advance();
        let first = self.parenthesized_list(|parser| Ok((parser.expr()?, parser.alias()?)))?;
        let (first, aliases): (Vec<_>, Vec<_>) = first.into_iter().unzip();
        let mut names = Vec::new();
        if aliases.iter().any(Option::is_some) {
            let name = |(index, alias): (usize, Option<String>)| {
                alias.unwrap_or_else(|| format!("col{}", index + 1))
            };
            names = aliases.into_iter().enumerate().map(name).collect();
        }
        let mut rows = vec![first];
        while self.eat(",") {
            rows.push(self.parenthesized(Self::exprs)?);
        }
        Ok(QueryBody::Values { names, rows })
    }

    /// `from` is a `FROM` clause that came before the `SELECT`.
    pub fn select(&mut self, from: Option<Relation>) -> Result<QueryBody> {
        let mut select = Box::<Select>::default();
        if self.at_transform() {
            self.transform(&mut select)?;
        } else if self.eat("select") {
            select.distinct = !self.eat("all") && self.eat("distinct");
            select.items = self.list(Self::select_item)?;
        } else {
            return Err(self.unrecognized("statement"));
        }
        select.from = match from {
            Some(from) => Some(self.lateral_views(from)?),
            None => self.after(&["from"], Self::relation)?,
        };
        select.filter = self.after(&["where"], Self::expr)?;
        select.group_by = self.after(&["group", "by"], Self::group_by)?;
        select.having = self.after(&["having"], Self::expr)?;
        if self.eat("window") {
            select.windows = self.list(|parser| {
                let name = parser.identifier()?;
                parser.expect("as")?;
                Ok((name, parser.window()?))
            })?;
        }
        select.qualify = self.after(&["qualify"], Self::expr)?;
        Ok(QueryBody::Select(select))
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        if let Some(table) = self.star()? {
            return Ok(SelectItem::Star(table));
        }
        let expr = self.expr()?;
        let aliases = if self.at("as") && self.peek(1) == "(" {
            self.advance();
            self.identifiers()?
        } else {
            Vec::from_iter(self.alias()?)
        };
        Ok(SelectItem::Expr { expr, aliases })
    }

    pub fn alias(&mut self) -> Result<Option<String>> {
        if self.eat("as") || self.at_alias() { self.identifier().map(Some) } else { Ok(None) }
    }

    /// Whether a name is next that does not begin a clause.
    pub fn at_alias(&self) -> bool {
        self.at_identifier()
            && !match self.peek(0) {
                "sort" | "cluster" | "distribute" => self.peek(1) == "by",
                "limit" => self.peek_kind(1) == Kind::Number || self.peek(1) == "?",
                "map" | "reduce" => self.at_script_clause(),
                "anti" | "natural" => matches!(self.peek(1), "join" | "inner" | "left" | "right" | "full"),
                _ => false,
            }
    }

    fn group_by(&mut self) -> Result<GroupBy> {
        for (keyword, grouping) in [("rollup", Grouping::Rollup), ("cube", Grouping::Cube)] {
            if self.peek(1) == "(" && self.eat(keyword) {
                return Ok(GroupBy { keys: self.parenthesized(Self::exprs)?, grouping });
            }
        }
        let keys = if self.eat_all(&["(", ")"]) { Vec::new() } else { self.keys()? };
        let grouping = if self.eat_all(&["with", "rollup"]) {
            Grouping::Rollup
        } else if self.eat_all(&["with", "cube"]) {
            Grouping::Cube
        } else if self.eat_all(&["grouping", "sets"]) {
            Grouping::Sets(self.parenthesized_list(|parser| {
                if parser.eat_all(&["(", ")"]) { Ok(Vec::new()) } else { Ok(untuple(vec![parser.expr()?])) }
            })?)
        } else {
            Grouping::Plain
        };
        Ok(GroupBy { keys, grouping })
    }

    /// A list of expressions, which may be in parentheses as a whole.
    pub fn keys(&mut self) -> Result<Vec<Expr>> {
        self.exprs().map(untuple)
    }

    pub fn cluster_keys(&mut self) -> Result<(Vec<Expr>, Vec<OrderItem>)> {
        let keys = self.keys()?;
        let order = ascending(&keys);
        Ok((keys, order))
    }

    pub fn order_items(&mut self) -> Result<Vec<OrderItem>> {
        let items = self.list(|parser| {
            let expr = parser.expr()?;
            let descending = !parser.eat("asc") && parser.eat("desc");
            let nulls_first = parser.after(&["nulls"], |parser| {
                if parser.eat("first") { Ok(true) } else { parser.expect("last").map(|()| false) }
            })?;
            Ok(OrderItem { expr, descending, nulls_first })
        })?;
        Ok(match &items[..] {
            [OrderItem { expr: Expr::Operator("struct", keys), descending: false, nulls_first: None }] => {
                ascending(keys)
            }
            _ => items,
        })
    }

    fn limit(&mut self) -> Result<Limit> {
        let first = self.unsigned()?;
        Ok(match self.after(&[","], Self::unsigned)? {
            Some(count) => Limit { offset: first, count },
            None => Limit { offset: self.after(&["offset"], Self::unsigned)?.unwrap_or(0), count: first },
        })
    }
}

fn set_operator(word: &str) -> Option<SetOperator> {
    match word {
        "union" => Some(SetOperator::Union),
        "intersect" => Some(SetOperator::Intersect),
        "except" | "minus" => Some(SetOperator::Except),
        _ => None,
    }
}

fn has_clauses(query: &Query) -> bool {
    let is_ordered =
        !(query.order_by.is_empty() && query.distribute_by.is_empty() && query.sort_by.is_empty());
    is_ordered || !query.with.is_empty() || query.limit.is_some()
}

fn ascending(keys: &[Expr]) -> Vec<OrderItem> {
    keys.iter().map(|key| OrderItem { expr: key.clone(), descending: false, nulls_first: None }).collect()
}

/// Reads a lone `(a, b)` as two expressions.
fn untuple(mut exprs: Vec<Expr>) -> Vec<Expr> {
    match exprs.as_mut_slice() {
        [Expr::Operator("struct", members)] => std::mem::take(members),
        _ => exprs,
    }
}
