//! The prompt's line editor: history, highlighting and completion.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use llap_parser::{Lexeme, lexemes};
use llap_server::{Client, ClientError};
use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context};

const HISTORY_ENTRIES: usize = 2000;
/// An entry with one of these in it stays off the disk.
const SECRET_WORDS: [&str; 6] = ["password", "passwd", "secret", "token", "credential", "!connect"];
/// A table's name follows them.
const BEFORE_TABLE: [&str; 8] = ["from", "join", "into", "table", "update", "describe", "desc", "using"];

pub struct Editor {
    editor: rustyline::Editor<Helper, FileHistory>,
    history_file: Option<PathBuf>,
}

struct Helper {
    client: Rc<RefCell<Client>>,
    /// The statement's earlier lines.
    before: String,
}

impl Editor {
    pub fn new(client: Rc<RefCell<Client>>) -> rustyline::Result<Self> {
        let config =
            Config::builder().max_history_size(HISTORY_ENTRIES)?.completion_type(CompletionType::List);
        let mut editor = rustyline::Editor::with_config(config.build())?;
        editor.set_helper(Some(Helper { client, before: String::new() }));
        let history_file = std::env::home_dir().map(|home| home.join(".llap_history"));
        // There is none at first.
        let _ = history_file.as_ref().map(|file| editor.load_history(file));
        Ok(Self { editor, history_file })
    }

    /// The next line of a statement that has begun with `before`.
    pub fn read(&mut self, before: &str) -> rustyline::Result<String> {
        self.editor.helper_mut().into_iter().for_each(|helper| before.clone_into(&mut helper.before));
        self.editor.readline(if before.is_empty() { "llap> " } else { "  ... " })
    }

    pub fn remember(&mut self, entry: &str) -> rustyline::Result<()> {
        let lower_case = entry.to_lowercase();
        if SECRET_WORDS.iter().any(|word| lower_case.contains(word)) {
            return Ok(());
        }
        self.editor.add_history_entry(entry.trim_end())?;
        if let Some(file) = self.history_file.take() {
            match self.editor.append_history(&file) {
                Ok(()) => self.history_file = Some(file),
                Err(cause) => eprintln!("The history will not be kept in {}: {cause}", file.display()),
            }
        }
        Ok(())
    }
}

impl Helper {
    /// The first column of a listing, which is empty if the name in it means nothing.
    fn list(&self, statement: &str) -> Vec<String> {
        let names = || -> Result<_, ClientError> {
            let (mut client, mut names) = (self.client.borrow_mut(), Vec::new());
            let mut operation = client.execute(statement, Default::default())?;
            operation.wait()?;
            while let rows @ [_, ..] = &*operation.fetch()? {
                names.extend(rows.iter().filter_map(|row| Some(row.first()?.as_ref()?.trim().to_owned())));
            }
            Ok(names)
        };
        names().unwrap_or_default()
    }

    /// What may stand at `start` of the statement.
    fn candidates(&self, statement: &str, start: usize) -> Vec<String> {
        let words = |text: &str| -> Vec<String> {
            let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '.';
            text.split(|it| !is_in_name(it)).filter(|it| !it.is_empty()).map(str::to_lowercase).collect()
        };
        let quoted = |name: &str| format!("`{}`", name.trim_matches('.').replace('.', "`.`"));
        let all = words(statement);
        let tables =
            all.windows(2).filter(|pair| BEFORE_TABLE.contains(&pair[0].as_str())).map(|pair| &pair[1]);
        let columns = || {
            let tables: BTreeSet<_> = tables.collect();
            tables
                .into_iter()
                .flat_map(|table| self.list(&format!("SHOW COLUMNS IN {}", quoted(table))))
                .collect()
        };
        let is_after_table_word = |word: &String| BEFORE_TABLE.contains(&word.as_str());
        match &words(&statement[..start])[..] {
            [.., word, database] if statement[..start].ends_with('.') && is_after_table_word(word) => {
                self.list(&format!("SHOW TABLES IN {}", quoted(database)))
            }
            _ if statement[..start].ends_with('.') => columns(),
            [.., word] if word == "use" => self.list("SHOW DATABASES"),
            [.., word] if is_after_table_word(word) => {
                [self.list("SHOW TABLES"), self.list("SHOW DATABASES")].concat()
            }
            _ => {
                let keywords = llap_parser::KEYWORDS.iter().map(|&keyword| keyword.to_owned()).collect();
                [columns(), keywords, self.list("SHOW TABLES"), self.list("SHOW FUNCTIONS")].concat()
            }
        }
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..end].trim_end_matches(|it: char| it.is_ascii_alphanumeric() || it == '_').len();
        let (typed, prefix) = (&line[start..end], line[start..end].to_lowercase());
        let is_upper_case = typed != prefix && typed == typed.to_uppercase();
        let candidates = self.candidates(&format!("{}{line}", self.before), self.before.len() + start);
        let spelled = |name: String| match name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
            true if is_upper_case => name.to_uppercase(),
            true => name,
            false => format!("`{}`", name.replace('`', "``")),
        };
        let is_offered = |name: &String| name.starts_with(&prefix) && !name.contains(char::is_control);
        let matches: BTreeSet<_> = candidates.into_iter().filter(is_offered).map(spelled).collect();
        Ok((start, matches.into_iter().collect()))
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (statement, first) = (format!("{}{line}", self.before), self.before.len());
        let mut shown = String::new();
        for (range, lexeme) in lexemes(&statement).filter(|(range, _)| range.end > first) {
            let text = console::style(&statement[range.start.max(first)..range.end]);
            let text = match lexeme {
                Lexeme::Keyword => text.blue().bold(),
                Lexeme::String => text.green(),
                Lexeme::Number => text.magenta(),
                Lexeme::Comment => text.dim(),
                Lexeme::Name | Lexeme::Other => text,
            };
            shown += &text.to_string();
        }
        shown.into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl rustyline::validate::Validator for Helper {}

impl rustyline::Helper for Helper {}
