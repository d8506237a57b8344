//! `CREATE`, and the clauses that it shares with `ALTER`.

use llap_core::{ColumnDefinition, Field, Result, Skew};

use crate::ast::{
    Buckets, Constraint, CreateDatabase, CreateTable, CreateView, FileFormat, ObjectName, Properties,
    RowFormat, Statement,
};
use crate::lexer::Kind;
use crate::parser::Parser;

/// The clauses of `ROW FORMAT DELIMITED` in their order, and the property that each one sets.
const DELIMITERS: [(&[&str], &str); 6] = [
    (&["fields", "terminated", "by"], "field.delim"),
    (&["escaped", "by"], "escape.delim"),
    (&["collection", "items", "terminated", "by"], "collection.delim"),
    (&["map", "keys", "terminated", "by"], "mapkey.delim"),
    (&["lines", "terminated", "by"], "line.delim"),
    (&["null", "defined", "as"], "serialization.null.format"),
];

impl Parser<'_> {
    /// What follows `CREATE`.
    pub fn create(&mut self) -> Result<Statement> {
        if self.eat_any(&["database", "schema"]) {
            return self.create_database();
        }
        if self.at_create_function() {
            return self.create_function();
        }
        if self.eat_all(&["temporary", "macro"]) {
            return self.create_macro();
        }
        let or_replace = self.eat_all(&["or", "replace"]);
        if or_replace || self.at("view") {
            self.expect("view")?;
            let (if_not_exists, name) = (self.if_not_exists(), self.object_name()?);
            let view = CreateView { or_replace, if_not_exists, ..self.view(name)? };
            return Ok(Statement::CreateView(Box::new(view)));
        }
        self.create_table()
    }

    fn create_database(&mut self) -> Result<Statement> {
        Ok(Statement::CreateDatabase(CreateDatabase {
            if_not_exists: self.if_not_exists(),
            name: self.identifier()?,
            comment: self.comment()?,
            location: self.location()?,
            managed_location: self.after(&["managedlocation"], Self::string)?,
            properties: self.after(&["with", "dbproperties"], Self::properties)?.unwrap_or_default(),
        }))
    }

    fn create_macro(&mut self) -> Result<Statement> {
        let name = self.identifier()?;
        let parameters = if self.eat_all(&["(", ")"]) {
            Vec::new()
        } else {
            self.parenthesized_list(|parser| Ok(Field::new(parser.identifier()?, parser.data_type()?)))?
        };
        Ok(Statement::CreateMacro { name, parameters, body: self.expr()? })
    }

    /// What follows a view's name.
    pub fn view(&mut self, name: ObjectName) -> Result<CreateView> {
        let mut columns = Vec::new();
        if self.at("(") {
            columns = self.parenthesized_list(|parser| Ok((parser.identifier()?, parser.comment()?)))?;
        }
        let comment = self.comment()?;
        let partition_names = self.after(&["partitioned", "on"], Self::identifiers)?.unwrap_or_default();
        let properties = self.table_properties()?;
        self.expect("as")?;
        let (query, text) = self.with_source(Self::query)?;
        let (or_replace, must_exist, if_not_exists) = (false, false, false);
        Ok(CreateView {
            name,
            or_replace,
            must_exist,
            if_not_exists,
            columns,
            comment,
            partition_names,
            properties,
            query,
            text,
        })
    }

    fn create_table(&mut self) -> Result<Statement> {
        let [is_temporary, is_transactional, is_external] =
            ["temporary", "transactional", "external"].map(|word| self.eat(word));
        let is_managed = !is_external && self.eat("managed");
        if !self.eat("table") {
            return Err(self.unknown_object("CREATE"));
        }
        let (if_not_exists, name) = (self.if_not_exists(), self.object_name()?);
        let is_like_file =
            self.at("like") && self.peek(1) == "file" && (2..4).any(|at| self.peek_kind(at) == Kind::String);
        let like = if is_like_file {
            // The file itself says which of the two it is.
            self.expect_all(&["like", "file"])?;
            self.eat_any(&["orc", "parquet"]);
            Some(self.files()?)
        } else {
            self.after(&["like"], Self::object_name)?
        };
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        let (mut comment, mut buckets, mut partition_columns, mut partition_names) = Default::default();
        let mut using = None;
        if like.is_none() || is_like_file {
            if !is_like_file && self.at("(") {
                columns = self.column_list(&mut constraints)?;
            }
            using =
                self.eat_all(&["using", "delta"]).then(|| FileFormat::Named(crate::ast::DELTA_FORMAT.into()));
            comment = self.comment()?;
            if self.eat_all(&["partitioned", "by"]) {
                match (self.peek(0), self.peek(2)) {
                    ("spec", _) => return Err(self.unsupported("PARTITIONED BY SPEC")),
                    (_, "," | ")") => partition_names = self.identifiers()?,
                    _ => partition_columns = self.column_list(&mut constraints)?,
                }
            }
            buckets = self.after(&["clustered", "by"], Self::buckets)?;
        }
        Ok(Statement::CreateTable(Box::new(CreateTable {
            skew: self.after(&["skewed", "by"], Self::skew)?,
            row_format: self.row_format()?,
            file_format: if using.is_some() { using } else { self.stored_as()? },
            location: self.location()?,
            properties: self.table_properties()?,
            query: if like.is_none() { self.after(&["as"], Self::query)? } else { None },
            name,
            if_not_exists,
            is_temporary,
            is_external,
            is_managed,
            is_transactional,
            columns,
            constraints,
            comment,
            partition_columns,
            partition_names,
            buckets,
            like,
        })))
    }

    /// Columns in parentheses. The constraints on and among them go to `constraints`.
    pub fn column_list(&mut self, constraints: &mut Vec<Constraint>) -> Result<Vec<ColumnDefinition>> {
        let columns = self.parenthesized_list(|parser| {
            if !parser.at_table_constraint() {
                return parser.column(constraints).map(Some);
            }
            constraints.push(parser.constraint(None)?);
            Ok(None)
        })?;
        Ok(columns.into_iter().flatten().collect())
    }

    pub fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let (name, data_type) = (self.identifier()?, self.data_type()?);
        while self.at_column_constraint() {
            constraints.push(self.constraint(Some(&name))?);
        }
        Ok(ColumnDefinition { name, data_type, comment: self.comment()? })
    }

    /// What follows `CLUSTERED BY`.
    pub fn buckets(&mut self) -> Result<Buckets> {
        let columns = self.identifiers()?;
        let sorted_by = self.after(&["sorted", "by"], |parser| {
            parser.parenthesized_list(|parser| {
                Ok((parser.identifier()?, !parser.eat("asc") && parser.eat("desc")))
            })
        })?;
        self.expect("into")?;
        let count = self.unsigned()?;
        self.expect("buckets")?;
        Ok(Buckets { columns, sorted_by: sorted_by.unwrap_or_default(), count })
    }

    /// What follows `SKEWED BY`.
    pub fn skew(&mut self) -> Result<Skew> {
        let value = |parser: &mut Self| match parser.token().kind {
            Kind::String => parser.string(),
            _ => Ok(parser.with_source(Self::constant)?.1),
        };
        let columns = self.identifiers()?;
        self.expect("on")?;
        let values = self.parenthesized_list(|parser| {
            if parser.at("(") { parser.parenthesized_list(value) } else { Ok(vec![value(parser)?]) }
        })?;
        Ok(Skew { columns, values, is_stored_as_directories: self.eat_all(&["stored", "as", "directories"]) })
    }

    pub fn row_format(&mut self) -> Result<Option<RowFormat>> {
        self.after(&["row", "format"], |parser| {
            if parser.eat("serde") {
                return parser.serde();
            }
            parser.expect("delimited")?;
            let mut properties = Vec::new();
            for (words, key) in DELIMITERS {
                let Some(value) = parser.after(words, Self::string)? else { continue };
                if key == "field.delim" {
                    properties.push(("serialization.format".to_owned(), value.clone()));
                }
                if key == "line.delim" && value != "\n" && value != "10" {
                    return Err(parser.unsupported("LINES TERMINATED BY anything but a newline"));
                }
                properties.push((key.to_owned(), value));
            }
            Ok(RowFormat { serde: None, properties })
        })
    }

    /// What follows `SERDE`.
    pub fn serde(&mut self) -> Result<RowFormat> {
        let serde = Some(self.string()?);
        let properties = self.after(&["with", "serdeproperties"], Self::properties)?.unwrap_or_default();
        Ok(RowFormat { serde, properties })
    }

    pub fn stored_as(&mut self) -> Result<Option<FileFormat>> {
        let handlers = ["delta", "'io.delta.hive.deltastoragehandler'"];
        if handlers.into_iter().any(|handler| self.eat_all(&["stored", "by", handler])) {
            return Ok(Some(FileFormat::Named(crate::ast::DELTA_FORMAT.to_owned())));
        }
        if self.at("stored") && self.peek(1) == "by" {
            return Err(self.unsupported(format!("STORED BY {}", self.quote(self.index + 2))));
        }
        self.after(&["stored", "as"], Self::file_format)
    }

    pub fn file_format(&mut self) -> Result<FileFormat> {
        let Some(input_format) = self.after(&["inputformat"], Self::string)? else {
            return self.identifier().map(FileFormat::Named);
        };
        self.expect("outputformat")?;
        let output_format = self.string()?;
        Ok(FileFormat::Classes { input_format, output_format, serde: self.after(&["serde"], Self::string)? })
    }

    pub fn comment(&mut self) -> Result<Option<String>> {
        self.after(&["comment"], Self::string)
    }

    pub fn location(&mut self) -> Result<Option<String>> {
        self.after(&["location"], Self::string)
    }

    fn table_properties(&mut self) -> Result<Properties> {
        Ok(self.after(&["tblproperties"], Self::properties)?.unwrap_or_default())
    }

    pub fn properties(&mut self) -> Result<Properties> {
        self.parenthesized_list(|parser| {
            let key = parser.string()?;
            Ok((key, parser.after(&["="], Self::string)?.unwrap_or_default()))
        })
    }
}
