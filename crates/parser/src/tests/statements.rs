//! Statements, scripts and errors.

use llap_core::Code;

use super::error;
use crate::ast::{QueryBody, Set, SetOperator, Statement};
use crate::{parse, parse_query, split_script};

#[test]
fn syntax_errors_give_line_and_column() {
    assert_eq!(
        error("select 1 from"),
        "ParseException line 1:13 cannot recognize input near '<EOF>' '<EOF>' '<EOF>' in join source"
    );
    assert_eq!(
        error("select 1 limit 1 union all select 2"),
        "ParseException line 1:17 missing EOF at 'union' near '1'"
    );
    assert!(
        error("select 'é',\n 'é' + FROM x")
            .starts_with("ParseException line 2:7 cannot recognize input near 'FROM'")
    );
    assert_eq!(error("select 'abc"), "ParseException line 1:7 this string is never closed");
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    for (sql, name) in [
        ("create function f as 'F' using archive 'a.zip'", "USING ARCHIVE"),
        ("add archive /tmp/a?.zip", "ADD ARCHIVE"),
        ("select * from a natural join b", "NATURAL JOIN"),
        ("abort compactions 1", "ABORT COMPACTIONS"),
    ] {
        let error = parse(sql).unwrap_err();
        assert_eq!(error.code(), Code::Unsupported, "{sql}");
        assert!(error.message().ends_with(&format!("{name} is not supported")), "{error}");
    }
}

#[test]
fn set_operators_apply_from_left_to_right() {
    let query = parse_query("select 1 union select 2 union select 3 intersect select 4 limit 5").unwrap();
    let QueryBody::SetOperation { operator: SetOperator::Intersect, inputs, .. } = query.body else {
        panic!()
    };
    assert_eq!(inputs[0], parse_query("select 1 union distinct select 2 union (select 3)").unwrap().body);
    assert_eq!(query.limit.unwrap().count, 5);
}

#[test]
fn each_branch_of_a_multi_insert_is_a_whole_query() {
    let sql = "with w as (select 1) from w x insert into a select b where c \
               insert overwrite table d partition (p) select e sort by f";
    let Statement::Insert(inserts) = parse(sql).unwrap() else { panic!() };
    assert_eq!(inserts[0].query, parse_query("with w as (select 1) select b from w x where c").unwrap());
    assert_eq!(inserts[1].query, parse_query("with w as (select 1) select e from w x sort by f").unwrap());
    assert_eq!((inserts[0].overwrite, inserts[1].overwrite), (false, true));
}

#[test]
fn a_view_keeps_its_source() {
    let Statement::CreateView(view) = parse("create view v as SELECT 'A' -- b\n;").unwrap() else { panic!() };
    assert_eq!(view.text, "SELECT 'A'");
}

#[test]
fn a_setting_is_plain_text() {
    let expected = Set::Assign("Some.Key".to_owned(), "-Xa=b 'c".to_owned());
    assert_eq!(parse("-- why\nSET Some.Key = -Xa=b 'c ").unwrap(), Statement::Set(expected));
}

#[test]
fn scripts_split_outside_quotes_and_comments() {
    let script =
        "-- it's;\n# a\nselect ';', 'a\\';', `;` -- b;\n, 2 /* ; */;;\n!quit\nset p=/a/*;\nselect 1-1";
    assert_eq!(
        split_script(script),
        ["select ';', 'a\\';', `;` \n, 2 /* ; */", "!quit", "set p=/a/*", "select 1-1"]
    );
}

#[test]
fn map_and_reduce_are_aliases_unless_a_script_follows() {
    let has_script = |sql| match parse_query(sql).unwrap().body {
        QueryBody::Select(select) => select.transform.is_some(),
        _ => panic!("{sql} is a SELECT"),
    };
    assert!(has_script("from t map a, map('k', b) using 'cat'"));
    assert!(has_script("from t reduce a row format delimited map keys terminated by ':' using 'cat'"));
    assert!(!has_script("select a map from t reduce join u using (a)"));
    assert!(!has_script("from t map select a"));
}
