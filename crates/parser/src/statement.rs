//! Tells statements apart by their first words, and reads the short ones.

use llap_core::{Error, Result};

use crate::ast::{Analyze, CacheTable, ExplainKind, Set, Statement};
use crate::lexer::{skip_blanks, word_length};
use crate::parser::{Parser, parse_whole};

/// Reads the statements that are plain text and not tokens, as they are to Hive.
pub fn command(sql: &str) -> Option<Result<Statement>> {
    let (verb, rest) = first_word(sql);
    Some(match verb.as_str() {
        "set" if first_word(rest).0 == "role" && is_name_next(first_word(rest).1) => return None,
        "set" if rest.is_empty() || rest.starts_with(char::is_whitespace) => {
            set(sql, rest.trim()).map(Statement::Set)
        }
        "reset" => {
            let keys = rest.trim_end().trim_end_matches(';').split_whitespace().filter(|key| *key != "-d");
            Ok(Statement::Reset(keys.map(str::to_owned).collect()))
        }
        "add" | "list" | "delete" => return crate::code::resource_command(&verb, rest),
        "dfs" | "compile" | "source" => {
            let name = format!("{verb} {}", first_word(rest).0).to_uppercase();
            Err(Error::unsupported(name.trim_end()))
        }
        _ => return None,
    })
}

/// The first word in lower case, and the text after it.
pub fn first_word(sql: &str) -> (String, &str) {
    let sql = &sql[skip_blanks(sql, 0)..];
    let (word, rest) = sql.split_at(word_length(sql.as_bytes()));
    (word.to_ascii_lowercase(), rest)
}

/// `SET role=x` and `SET role.x` are about settings.
fn is_name_next(rest: &str) -> bool {
    rest.starts_with(char::is_whitespace)
        && !matches!(rest.trim_start().chars().next(), None | Some('=' | ';'))
}

fn set(sql: &str, argument: &str) -> Result<Set> {
    let (word, rest) = first_word(argument);
    let next_word = first_word(rest).0;
    match (word.as_str(), next_word.as_str()) {
        ("time", "zone") => parse_whole(sql, |parser| {
            parser.expect_all(&["set", "time", "zone"])?;
            let zone = if parser.eat("local") { "LOCAL".to_owned() } else { parser.string()? };
            Ok(Set::Assign("hive.local.time.zone".to_owned(), zone))
        }),
        ("autocommit" | "transaction", next) if !next.is_empty() => {
            Err(Error::unsupported(format!("SET {}", word.to_uppercase())))
        }
        _ => Ok(match (argument.split_once('='), argument.trim_end_matches(';').trim_end()) {
            (Some((key, value)), _) => Set::Assign(key.trim().to_owned(), value.trim().to_owned()),
            (None, "") => Set::List { is_all: false },
            (None, "-v") => Set::List { is_all: true },
            (None, key) => Set::Show(key.to_owned()),
        }),
    }
}

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let rule = match self.peek(0) {
            _ if self.at_workload() => return self.workload().map(Statement::Workload),
            _ if self.at_access() => return self.access().map(Statement::Access),
            _ if self.at_materialized() => return self.materialized(),
            _ if self.at_delta() => return self.delta(),
            "explain" => Self::explain,
            "use" => |parser: &mut Self| parser.identifier().map(Statement::Use),
            "reload" => |parser: &mut Self| {
                parser.eat_any(&["function", "functions"]);
                Ok(Statement::Code(crate::ast::Code::Reload))
            },
            "create" => Self::create,
            "alter" => Self::alter,
            "drop" => Self::drop,
            "truncate" => Self::truncate,
            "load" => Self::load,
            "msck" => Self::msck,
            "analyze" => Self::analyze,
            "cache" => Self::cache,
            "show" => Self::show,
            "describe" | "desc" => Self::describe,
            "update" => Self::update,
            "delete" => Self::delete,
            "merge" => Self::merge,
            "abort" => Self::abort,
            "import" | "export" | "repl" | "lock" | "unlock" | "commit" | "rollback" | "prepare"
            | "execute" => {
                return Err(self.unsupported(self.peek(0).to_uppercase()));
            }
            "start" => return Err(self.unsupported_after(&self.peek(0).to_uppercase(), 1)),
            _ => return self.query_or_insert(),
        };
        self.advance();
        rule(self)
    }

    /// Refuses the statement that is `verb` and then the word at `ahead`.
    pub fn unsupported_after(&self, verb: &str, ahead: usize) -> Error {
        let object = match (self.peek(ahead), self.peek(ahead + 1)) {
            (first @ ("scheduled" | "current"), second) => {
                format!("{first} {second}")
            }
            (word, _) => word.to_owned(),
        };
        self.unsupported(format!("{verb} {}", object.to_uppercase()))
    }

    /// The error for `verb` before a kind of object that we lack or that does not exist.
    pub fn unknown_object(&self, verb: &str) -> Error {
        match self.peek(0) {
            "function" | "scheduled" | "connector" | "index" | "remote" | "catalog" => {
                self.unsupported_after(verb, 0)
            }
            _ => self.unrecognized("ddl statement"),
        }
    }

    pub fn if_exists(&mut self) -> bool {
        self.eat_all(&["if", "exists"])
    }

    pub fn if_not_exists(&mut self) -> bool {
        self.eat_all(&["if", "not", "exists"])
    }

    /// Reads an optional `CASCADE` or `RESTRICT`.
    pub fn cascade(&mut self) -> bool {
        !self.eat("restrict") && self.eat("cascade")
    }

    fn explain(&mut self) -> Result<Statement> {
        let (mut kind, mut is_json) = (ExplainKind::Plan, false);
        loop {
            match self.peek(0) {
                "analyze" if self.peek(1) != "table" => kind = ExplainKind::Analyze,
                "dependency" => kind = ExplainKind::Dependency,
                "authorization" => kind = ExplainKind::Authorization,
                "formatted" => is_json = true,
                // These choose how much of Hive's own plan to print. We have one form.
                "extended" | "cbo" | "cost" | "joincost" | "logical" | "vectorization" | "only"
                | "summary" | "operator" | "expression" | "detail" | "debug" => {}
                // Programs read these.
                "locks" | "ast" | "ddl" | "reoptimization" | "explain" => {
                    return Err(self.unsupported_after("EXPLAIN", 0));
                }
                _ => return Ok(Statement::Explain { kind, is_json, statement: Box::new(self.statement()?) }),
            }
            self.advance();
        }
    }

    fn drop(&mut self) -> Result<Statement> {
        Ok(if self.eat("table") {
            Statement::DropTable {
                if_exists: self.if_exists(),
                name: self.object_name()?,
                purge: self.eat("purge"),
            }
        } else if self.eat("view") {
            Statement::DropView { if_exists: self.if_exists(), name: self.object_name()? }
        } else if self.eat_any(&["database", "schema"]) {
            Statement::DropDatabase {
                if_exists: self.if_exists(),
                name: self.identifier()?,
                cascade: self.cascade(),
            }
        } else if self.eat_all(&["temporary", "macro"]) {
            Statement::DropMacro { if_exists: self.if_exists(), name: self.identifier()? }
        } else {
            self.drop_function()?
        })
    }

    fn truncate(&mut self) -> Result<Statement> {
        self.eat("table");
        let (table, partition) = (self.object_name()?, self.optional_partition()?);
        if self.at("columns") {
            return Err(self.unsupported("TRUNCATE ... COLUMNS"));
        }
        Ok(Statement::Truncate { table, partition, force: self.eat("force") })
    }

    fn msck(&mut self) -> Result<Statement> {
        let repair = self.eat("repair");
        self.expect("table")?;
        let table = self.object_name()?;
        let (add, drop) = match self.peek(0) {
            "drop" => (false, true),
            "sync" => (true, true),
            _ => (true, false),
        };
        if self.eat_any(&["add", "drop", "sync"]) {
            self.expect("partitions")?;
        }
        Ok(Statement::Msck { table, repair, add, drop })
    }

    fn analyze(&mut self) -> Result<Statement> {
        self.expect("table")?;
        let (table, partition) = (self.object_name()?, self.optional_partition()?);
        if self.eat_all(&["cache", "metadata"]) {
            let cache =
                CacheTable { table, columns: Vec::new(), partition, filter: None, is_metadata_only: true };
            return Ok(Statement::CacheTable(Box::new(cache)));
        }
        self.expect_all(&["compute", "statistics"])?;
        let columns = self.after(&["for", "columns"], |parser| {
            if parser.at_identifier() { parser.list(Self::identifier) } else { Ok(Vec::new()) }
        })?;
        Ok(Statement::Analyze(Analyze { table, partition, columns, no_scan: self.eat("noscan") }))
    }
}
