//! A view's query as Hive stores it. Hive reads that text in its reader's database, and takes the view's
//! columns from it, so the text names each table's database and each of the view's columns.

use llap_core::{ColumnDefinition, Error, Result};

use crate::context::Context;
use crate::query::Binder;

/// `query_columns` are the names that `text` gives the view's `columns`.
pub fn expand<'a>(
    context: &Context,
    text: &str,
    query_columns: &[String],
    columns: impl Iterator<Item = &'a ColumnDefinition>,
) -> Result<String> {
    let names: Vec<_> = columns.map(|column| column.name.clone()).collect();
    expand_as(context, text, query_columns, &names, false)
}

/// `is_reordered` says that `text` may give `query_columns` in another order.
pub fn expand_as(
    context: &Context,
    text: &str,
    query_columns: &[String],
    names: &[String],
    is_reordered: bool,
) -> Result<String> {
    let text = qualify(context, text)?;
    // A star would follow its table's columns.
    if names == query_columns && !is_reordered && !text.contains('*') {
        return Ok(text);
    }
    let items =
        query_columns.iter().zip(names).map(|(from, to)| format!("{} AS {}", quoted(from), quoted(to)));
    // The text may end in a comment.
    Ok(format!("SELECT {} FROM (\n{text}\n) `query`", items.collect::<Vec<_>>().join(", ")))
}

/// A name is a table's if the query's plan stays the same with the database in front of it.
fn qualify(context: &Context, text: &str) -> Result<String> {
    let binder = Binder::without_macros(context);
    let plan = |text: &str| binder.bind_unguarded(&llap_parser::parse_query(text)?)?.query.to_bytes();
    let original = plan(text)?;
    if plan(text)? != original {
        return Err(Error::internal("The view's query binds differently each time"));
    }
    let (mut text, prefix) = (text.to_owned(), quoted(&context.database) + ".");
    for (offset, name) in llap_parser::unqualified_names(&text)?.into_iter().rev() {
        if binder.has_named(&context.database, &name) {
            let changed = [&text[..offset], &prefix, &text[offset..]].concat();
            if plan(&changed).is_ok_and(|plan| plan == original) {
                text = changed;
            }
        }
    }
    Ok(text)
}

pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
