//! What answers cannot show: the shape of a plan, and the limits. The rest is in `tests/sql`.

use std::sync::Arc;

use llap_core::{Code, ColumnDefinition, DataType, Result, Table, TableKind, TableName};
use llap_parser::ast;
use llap_plan::{JoinKind, Node, Query, walk};

use crate::{Options, Tables, bind_query, rewrite};

/// Every name is a table of `k` and `v`, but for `view1`, `view2`, ..., which each read the one
/// before twice, and `cycle`, which reads itself.
struct Endless;

impl Tables for Endless {
    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        let view = |query| TableKind::View {
            query,
            database: name.database.clone(),
            query_columns: vec!["k".into(), "v".into()],
        };
        let kind = match name.name.strip_prefix("view").and_then(|number| number.parse::<u32>().ok()) {
            Some(number @ 1..) => {
                view(format!("select a.k, b.v from view{0} a, view{0} b {1:10000}", number - 1, ""))
            }
            _ if name.name == "cycle" => view("select * from cycle".into()),
            _ => TableKind::External,
        };
        let column =
            |name: &str| ColumnDefinition { name: name.into(), data_type: DataType::Int, comment: None };
        Ok(Some(Arc::new(Table {
            id: 0,
            version: 0,
            name: name.clone(),
            kind,
            columns: vec![column("k"), column("v")],
            partition_columns: Vec::new(),
            storage: Default::default(),
            properties: Default::default(),
        })))
    }

    fn table_names(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

fn bind(sql: &str) -> Result<Query> {
    let ast::Statement::Query(query) = llap_parser::parse(sql)? else { panic!("not a query: {sql}") };
    Ok(bind_query(&query, &Endless, &Options::default(), &Arc::default())?.query)
}

/// The joins from the top down, and how many plans are shared.
fn shape(condition: &str) -> (Vec<&'static str>, usize) {
    let mut query = bind(&format!("select k from t where {condition}")).unwrap();
    assert!(!query.plans().any(rewrite::has_outer_references));
    let mut joins = Vec::new();
    walk::nodes_mut(&mut query.root, &mut |node| {
        let Node::Join(join) = node else { return };
        joins.push(match join.kind {
            JoinKind::Inner => "inner",
            JoinKind::Left => "left",
            JoinKind::Semi => "semi",
            JoinKind::Anti => "anti",
            JoinKind::Mark(_) => "mark",
            JoinKind::Single => "single",
            _ => "other",
        });
    });
    (joins, query.shared.len())
}

#[test]
fn a_subquery_takes_the_cheapest_exact_join() {
    let cases: [(&str, &[&str], usize); 10] = [
        ("k in (select k from u)", &["semi"], 0),
        ("not exists (select * from u where u.v > t.v)", &["anti"], 0),
        ("v = 1 or k in (select k from u)", &["mark"], 0),
        ("k not in (select k from u)", &["inner", "anti"], 1),
        ("k not in (select k from u where u.v = t.v)", &["anti"], 0),
        ("k > all (select k from u)", &["inner"], 0),
        ("k > (select avg(k) from u)", &["inner"], 0),
        ("k > (select k from u where u.v = t.v)", &["single"], 0),
        ("0 < (select count(*) from u where u.k = t.k and v = 1 or u.k = t.k and v = 2)", &["left"], 0),
        ("k > (select avg(k) from u where u.v < t.v)", &["left", "inner"], 1),
    ];
    for (condition, joins, shared) in cases {
        assert_eq!(shape(condition), (joins.to_vec(), shared), "{condition}");
    }
}

#[test]
fn windows_with_one_order_share_a_node() {
    let sql =
        "select rank() over (order by k), sum(v) over (order by k rows 1 preceding), sum(v) over () from t";
    let mut calls = Vec::new();
    walk::nodes_mut(&mut bind(sql).unwrap().root, &mut |node| {
        if let Node::Window(window) = node {
            calls.push(window.calls.len());
        }
    });
    assert_eq!(calls, [1, 2]);
}

#[test]
fn a_common_table_is_bound_once() {
    let query = bind("with c as (select k from t), unread as (select 1) select * from c a, c b").unwrap();
    assert_eq!(query.shared.len(), 1);
}

#[test]
fn views_that_never_end_are_refused() {
    let refuse = || {
        for sql in ["select * from cycle", "select * from view60"] {
            assert_eq!(bind(sql).unwrap_err().code(), Code::LimitExceeded, "{sql}");
        }
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(refuse).unwrap().join().unwrap();
}
