//! `CREATE` and `DROP FUNCTION`, the commands for jars and files, and `TRANSFORM`.

use llap_core::{DataType, Error, Field, Result};

use crate::ast::{
    Code, CreateFunction, FunctionBody, PythonFunction, ResourceKind, Select, SelectItem, Statement,
    Transform,
};
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::statement::first_word;

/// `ADD`, `LIST` or `DELETE`, if `rest` names a kind of resource. Paths are plain text, as they are to Hive.
pub fn resource_command(verb: &str, rest: &str) -> Option<Result<Statement>> {
    let (word, paths) = first_word(rest);
    let kind = match word.as_str() {
        "jar" | "jars" => ResourceKind::Jar,
        "file" | "files" => ResourceKind::File,
        _ if verb == "delete" && !word.starts_with("archive") => return None,
        _ => return Some(Err(Error::unsupported(format!("{verb} {word}").to_uppercase().trim_end()))),
    };
    let paths = paths.trim_end().trim_end_matches(';').split_whitespace();
    let paths: Vec<_> = paths.map(|path| path.trim_matches(['\'', '"']).to_owned()).collect();
    Some(Ok(Statement::Code(match verb {
        "add" if paths.is_empty() => {
            return Some(Err(Error::new(llap_core::Code::Syntax, "Usage: ADD JAR|FILE path [path ...]")));
        }
        "add" => Code::Add(kind, paths),
        "list" => Code::List(kind, paths),
        _ => Code::Delete(kind, paths),
    })))
}

impl Parser<'_> {
    /// After `CREATE`.
    pub fn at_create_function(&self) -> bool {
        let is_modifier = |word: &&str| matches!(*word, "or" | "replace" | "temporary" | "aggregate");
        (0..5).map(|ahead| self.peek(ahead)).find(|word| !is_modifier(word)) == Some("function")
    }

    pub fn create_function(&mut self) -> Result<Statement> {
        let (or_replace, is_temporary) = (self.eat_all(&["or", "replace"]), self.eat("temporary"));
        let is_aggregate = self.eat("aggregate");
        self.expect("function")?;
        let (if_not_exists, name) = (!or_replace && self.if_not_exists(), self.function_name()?);
        let body = match is_aggregate || self.at("(") {
            true => FunctionBody::Python(self.python_function(is_aggregate)?),
            false => self.expect("as").and_then(|()| self.string()).map(FunctionBody::Java)?,
        };
        let resources = self.after(&["using"], |parser| parser.list(Self::resource))?.unwrap_or_default();
        let create = CreateFunction { name, is_temporary, or_replace, if_not_exists, body, resources };
        Ok(Statement::Code(Code::Create(Box::new(create))))
    }

    /// After `DROP`.
    pub fn drop_function(&mut self) -> Result<Statement> {
        let is_temporary = self.eat("temporary");
        if !self.eat("function") {
            return Err(self.unknown_object("DROP"));
        }
        Ok(Statement::Code(Code::Drop {
            if_exists: self.if_exists(),
            name: self.function_name()?,
            is_temporary,
        }))
    }

    /// Hive takes `` `a.b` `` for `a.b`.
    fn function_name(&mut self) -> Result<crate::ast::ObjectName> {
        let mut name = self.object_name()?;
        if let (None, Some((database, own))) = (&name.database, name.name.split_once('.')) {
            (name.database, name.name) = (Some(database.to_owned()), own.to_owned());
        }
        Ok(name)
    }

    fn resource(&mut self) -> Result<(ResourceKind, String)> {
        let kind = match self.peek(0) {
            "jar" => ResourceKind::Jar,
            "file" => ResourceKind::File,
            "archive" => return Err(self.unsupported("USING ARCHIVE")),
            _ => return Err(self.unrecognized("resource type")),
        };
        self.advance();
        Ok((kind, self.string()?))
    }

    fn python_function(&mut self, is_aggregate: bool) -> Result<PythonFunction> {
        let parameters = if self.eat_all(&["(", ")"]) { Vec::new() } else { self.typed_names()? };
        self.expect("returns")?;
        let is_table = !is_aggregate && self.eat("table");
        let result = if is_table { DataType::Struct(self.typed_names()?.into()) } else { self.data_type()? };
        self.expect_all(&["language", "python"])?;
        let mut function = PythonFunction {
            parameters,
            result,
            is_table,
            is_aggregate,
            is_deterministic: false,
            style: "row".to_owned(),
            handler: None,
            comment: None,
            source: None,
        };
        loop {
            if self.eat("deterministic") {
                function.is_deterministic = true;
            } else if self.eat_all(&["not", "deterministic"]) {
                function.is_deterministic = false;
            } else if self.eat_all(&["parameter", "style"]) {
                if !matches!(self.peek(0), "row" | "pandas" | "arrow") {
                    return Err(self.unrecognized("parameter style, which is ROW, PANDAS or ARROW"));
                }
                function.style = self.advance().text.to_owned();
            } else if self.eat("handler") {
                function.handler = Some(self.string()?);
            } else if self.eat("comment") {
                function.comment = Some(self.string()?);
            } else {
                function.source = self.after(&["as"], Self::string)?;
                return Ok(function);
            }
        }
    }

    fn typed_names(&mut self) -> Result<Vec<Field>> {
        self.parenthesized_list(|parser| Ok(Field::new(parser.identifier()?, parser.data_type()?)))
    }

    pub fn at_transform(&self) -> bool {
        (self.at("select") && self.peek(1) == "transform" && self.peek(2) == "(")
            || self.at("map")
            || self.at("reduce")
    }

    /// Whether the `MAP` or `REDUCE` that is next begins a clause, and so is no alias: `USING` and a string
    /// come before any other clause.
    pub fn at_script_clause(&self) -> bool {
        let mut index = self.index + 1;
        loop {
            let token = self.token_at(index);
            match token.text {
                "using" => return self.token_at(index + 1).kind == Kind::String,
                "" | ")" | "select" | "from" | "insert" | "reduce" => return false,
                "map" if !matches!(self.token_at(index + 1).text, "(" | "keys") => return false,
                _ => index = (index + 1).max(token.after_partner as usize),
            }
        }
    }

    /// The part of a `SELECT` before its `FROM`.
    pub fn transform(&mut self, select: &mut Select) -> Result<()> {
        let item = |parser: &mut Self| match parser.star()? {
            Some(table) => Ok(SelectItem::Star(table)),
            None => Ok(SelectItem::Expr { expr: parser.expr()?, aliases: Vec::new() }),
        };
        let is_call = self.advance().text == "select" && self.eat("transform");
        select.items = if is_call { self.parenthesized_list(item)? } else { self.list(item)? };
        let input_format = self.row_format()?;
        self.record_class("recordwriter", "org.apache.hadoop.hive.ql.exec.TextRecordWriter")?;
        self.expect("using")?;
        let command = self.string()?;
        let column = |parser: &mut Self| {
            let name = parser.identifier()?;
            let is_clause = matches!(parser.peek(0), "row" | "recordreader") || !parser.at_alias();
            Ok(Field::new(name, if is_clause { DataType::String } else { parser.data_type()? }))
        };
        let columns = self
            .after(&["as"], |it| if it.at("(") { it.parenthesized_list(column) } else { it.list(column) })?;
        let output_format = self.row_format()?;
        self.record_class("recordreader", "org.apache.hadoop.hive.ql.exec.TextRecordReader")?;
        let columns = columns.unwrap_or_default();
        select.transform = Some(Box::new(Transform { input_format, command, columns, output_format }));
        Ok(())
    }

    fn record_class(&mut self, keyword: &str, for_lines: &str) -> Result<()> {
        match self.after(&[keyword], Self::string)?.filter(|class| class != for_lines) {
            Some(class) => Err(self.unsupported(format!("{} '{class}'", keyword.to_uppercase()))),
            None => Ok(()),
        }
    }
}
