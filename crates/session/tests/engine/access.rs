//! Privileges, row filters, masks and the audit log, as several users meet them.

use std::fs;
use std::sync::Arc;

use llap_core::{Code, Result};
use llap_session::{Engine, EngineOptions, Origin, Session};
use tempfile::TempDir;

use crate::{ask, rows_of};

const SHOP: &str = "create database shop;
    create table shop.t (id int, card string) partitioned by (region string) stored as orc;
    insert into shop.t values (1, 'Card-1234', 'eu'), (2, 'hidden', 'us'), (3, 'Card-5678', 'eu');
    create transactional table shop.acid (id int, note string) stored as orc;
    insert into shop.acid values (1, 'a'), (2, 'hidden')";

/// `root` is the admin, and `owen` owns the database `shop`.
struct Daemon {
    engine: Arc<Engine>,
    root: TempDir,
}

impl Daemon {
    fn new(settings: &[(&str, &str)]) -> Self {
        let daemon = Self::open(tempfile::tempdir().unwrap(), settings).unwrap();
        daemon.run("owen", SHOP);
        daemon
    }

    fn open(root: TempDir, settings: &[(&str, &str)]) -> Result<Self> {
        let basics = [
            ("hive.security.authorization.enabled", "true"),
            ("hive.users.in.admin.role", "root"),
            ("hadoop.user.group.static.mapping.overrides", "root=;owen=;ann=bi;bob=;eve="),
        ];
        let settings = basics.iter().chain(settings).map(|(key, value)| (key.to_string(), value.to_string()));
        let (data_dir, settings) = (root.path().join("data"), settings.collect());
        let options = EngineOptions { data_dir, memory_bytes: Some(256 << 20), settings };
        Ok(Self { engine: Engine::open(options)?, root })
    }

    fn session(&self, user: &str) -> Session {
        let session = self.engine.session(user);
        session.set("hivevar:root", self.root.path().to_str().unwrap()).unwrap();
        if user == "root" {
            ask(&session, "set role admin").unwrap();
        }
        session
    }

    /// The sorted rows of the last statement.
    fn ask(&self, user: &str, script: &str) -> Result<Vec<String>> {
        let session = self.session(user);
        let mut rows = script.split(';').try_fold(Vec::new(), |_, sql| ask(&session, sql))?;
        rows.sort();
        Ok(rows)
    }

    #[track_caller]
    fn run(&self, user: &str, script: &str) -> Vec<String> {
        self.ask(user, script).unwrap_or_else(|error| panic!("{user}: {script}: {error}"))
    }

    #[track_caller]
    fn denies(&self, user: &str, script: &str) {
        let result = self.ask(user, script);
        let is_denied = result.as_ref().is_err_and(|error| error.code() == Code::PermissionDenied);
        assert!(is_denied, "{user}: {script}: {result:?}");
    }
}

#[test]
fn each_kind_of_statement_as_stranger_grantee_owner_and_admin() {
    // The first of them who may run it. `ann` has ALL, which is SELECT, INSERT, UPDATE and DELETE.
    let users = ["eve", "ann", "owen", "root"];
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant all on database shop to user ann");
    fs::write(daemon.root.path().join("rows"), "1\n").unwrap();
    for (first, sql) in [
        (
            "eve",
            "select 1; set a=b; reset; use shop; reload functions; show functions; describe function abs",
        ),
        ("eve", "show databases; show tables in shop; show views; show processlist; kill query 'x'"),
        ("eve", "show transactions; show locks; show compactions; show current roles; show grant"),
        ("eve", "create database own; create table own.a (a int); drop database own cascade"),
        ("eve", "create temporary table shop.t (a int); insert into shop.t values (1); drop table shop.t"),
        ("ann", "select count(*) from shop.t"),
        ("ann", "select 1 where exists (select 1 from shop.t)"),
        ("ann", "explain select id from shop.t"),
        ("ann", "explain analyze insert into shop.acid values (1, 'b')"),
        ("ann", "insert into shop.t values (4, 'x', 'eu')"),
        ("ann", "insert overwrite table shop.t partition (region = 'jp') values (5, 'y')"),
        ("ann", "update shop.acid set note = 'b' where id = 1"),
        ("ann", "delete from shop.acid where id = 9"),
        (
            "ann",
            "merge into shop.acid a using (select 7 id) s on a.id = s.id when not matched then insert values (7, 'c')",
        ),
        ("ann", "truncate table shop.acid"),
        ("ann", "analyze table shop.t compute statistics"),
        ("ann", "cache table shop.t"),
        ("ann", "describe shop.t"),
        ("ann", "describe formatted shop.t"),
        ("ann", "describe database shop"),
        ("ann", "show columns in shop.t"),
        ("ann", "show partitions shop.t"),
        ("ann", "show create table shop.t"),
        ("ann", "show create database shop"),
        ("ann", "show tblproperties shop.t"),
        ("ann", "show locks shop.acid"),
        ("ann", "create table copy as select * from shop.t"),
        ("ann", "create table twin like shop.t"),
        ("ann", "create view v as select * from shop.t"),
        ("ann", "alter table shop.t add partition (region = 'cn')"),
        ("ann", "alter table shop.t drop partition (region = 'cn')"),
        ("owen", "create table shop.u (a int)"),
        ("owen", "create view shop.v as select 1 a"),
        ("owen", "alter view shop.v as select 2 a"),
        ("owen", "drop view shop.v"),
        ("owen", "create materialized view shop.m as select id from shop.acid"),
        ("ann", "select * from shop.m; describe formatted shop.m"),
        ("eve", "show materialized views in shop"),
        ("owen", "alter materialized view shop.m rebuild"),
        ("owen", "explain alter materialized view shop.m rebuild"),
        ("owen", "alter materialized view shop.m disable rewrite"),
        ("owen", "drop materialized view shop.m"),
        ("root", "create materialized view m location '${root}/m' as select id from shop.acid"),
        ("owen", "alter table shop.u add columns (b int)"),
        ("owen", "alter table shop.u rename to shop.w"),
        ("owen", "alter table shop.acid compact 'minor'"),
        ("owen", "create table shop.d stored by delta as select 1 a"),
        ("ann", "select * from shop.d version as of 0; select * from table_changes('shop.d', 0)"),
        ("ann", "describe history shop.d"),
        ("owen", "optimize shop.d"),
        ("owen", "restore shop.d version as of 0"),
        ("owen", "vacuum shop.d"),
        ("owen", "msck repair table shop.t"),
        ("owen", "alter database shop set dbproperties ('a' = 'b')"),
        ("owen", "grant select on shop.t to user bob"),
        ("owen", "revoke select on shop.t from user bob"),
        ("root", "load data local inpath '${root}/rows' into table shop.w"),
        ("root", "insert overwrite directory '${root}/out' select 1"),
        ("root", "create external table e (a int) location '${root}/out'"),
        ("root", "create temporary table e2 (a int) location '${root}/e2'"),
        ("root", "create database d location '${root}/d'"),
        ("root", "alter database shop set location '${root}/shop'"),
        ("root", "alter table shop.t add partition (region = 'x') location '${root}/x'"),
        ("root", "alter table shop.t partition (region = 'x') set location '${root}/y'"),
        ("root", "alter table shop.w set tblproperties ('avro.schema.url' = '${root}/rows')"),
        ("root", "alter table shop.w set serdeproperties ('avro.schema.url' = '${root}/rows')"),
        ("root", "alter table shop.w set owner user owen"),
        ("root", "alter database shop set owner user owen"),
        ("root", "select in_file('1', '${root}/rows')"),
        ("root", "select reflect('java.lang.String', 'valueOf', 1)"),
        ("root", "create table c (a string check (a != reflect('java.lang.String', 'valueOf', 1)))"),
        ("root", "show partitions shop.t where region = reflect('java.lang.String', 'valueOf', 1)"),
        ("root", "insert overwrite directory '${root}/orc' stored as orc select 1"),
        ("root", "select * from '${root}/orc'"),
        ("root", "create table f like file orc '${root}/orc'"),
        ("root", "create temporary macro m() 1"),
        ("eve", "list jars; delete files"),
        ("root", "add file /bin/sh"),
        ("root", "select transform(1) using 'cat'"),
        ("root", "drop function if exists shop.f"),
        ("root", "create resource plan p"),
        ("root", "show resource plans"),
        ("root", "show cache"),
        ("root", "create role r"),
        ("root", "grant r to user bob"),
        ("root", "show roles"),
        ("root", "show principals r"),
        ("root", "show role grant user bob"),
        ("root", "create row filter f on shop.t to role r using (id = 1)"),
        ("root", "show policies"),
        ("root", "drop row filter f on shop.t"),
        ("root", "drop role r"),
        ("root", "drop materialized view m"),
        ("owen", "drop table shop.t"),
        ("owen", "drop database shop cascade"),
    ] {
        users.iter().take_while(|user| **user != first).for_each(|user| daemon.denies(user, sql));
        daemon.run(first, sql);
    }
    daemon.denies("owen", "abort transactions 1");
}

#[test]
fn only_granted_columns_can_be_named() {
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant select (id) on shop.t to group bi");
    assert_eq!(daemon.run("ann", "select count(*), max(id) from shop.t"), ["3|3"]);
    assert_eq!(
        daemon.run("ann", "select id from shop.t a where id in (select b.id + 2 from shop.t b)"),
        ["3"]
    );
    for sql in [
        "select * from shop.t",
        "select hash(*) from shop.t",
        "select id from shop.t where card > ''",
        "select id from shop.t order by card",
        "select count(*) from shop.t group by region",
        "select rank() over (order by card) from shop.t",
        "select 1 from shop.t join (select 'x' card) s using (card)",
        "select id from shop.t a where exists (select 1 from shop.t b where b.id = length(a.card))",
        "select id from shop.t where (id, card) in ((1, 'a'))",
        "select x from shop.t lateral view explode(array(card)) e as x",
        "select id from shop.t tablesample (bucket 1 out of 2 on card)",
        "select input__file__name from shop.t",
        "with w as (select card from shop.t) select * from w",
        "describe formatted shop.t card",
        "show partitions shop.t",
    ] {
        daemon.denies("ann", sql);
    }
}

#[test]
fn roles_options_and_revokes_hold_from_the_next_statement() {
    let daemon = Daemon::new(&[]);
    let (ann, read) = (daemon.session("ann"), "select id from shop.t");
    daemon.run(
        "root",
        "create role a; create role b; grant a to role b; grant b to user ann with admin option",
    );
    assert!(daemon.ask("root", "grant b to role a").is_err());
    daemon.run("owen", "grant select on shop.t to role a");
    assert_eq!(daemon.run("ann", "show current roles"), ["a", "b", "public"]);
    assert_eq!(ask(&ann, read).unwrap().len(), 3);
    daemon.denies("ann", "set role public; select id from shop.t");
    daemon.denies("ann", "set role admin");
    daemon.denies("ann", "grant select on shop.t to user bob");
    daemon.denies("root", "set role none; select id from shop.t");
    daemon.run("ann", "grant b to user bob");
    daemon.run("bob", read);
    assert!(daemon.run("bob", "show grant")[0].starts_with("shop|t|||a|ROLE|SELECT|false|"));
    assert!(daemon.run("eve", "show grant on shop.t").is_empty());
    daemon.run("owen", "revoke all on shop.t from role a");
    assert_eq!(ask(&ann, read).unwrap_err().code(), Code::PermissionDenied);

    daemon.run("owen", "grant select on shop.t to group Staff");
    let from_directory = daemon.engine.session("eve");
    from_directory.set_origin(Origin { groups: vec!["Staff".into()], ..Origin::default() });
    ask(&from_directory, read).unwrap();
}

#[test]
fn a_view_has_its_owners_rights() {
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant select on shop.t to user bob");
    daemon.run(
        "bob",
        "create view v as select id from shop.t where region = 'eu'; grant select on v to user ann",
    );
    daemon.run("bob", "select * from v");
    daemon.denies("ann", "select * from v");
    daemon.run("owen", "grant select on shop.t to user bob with grant option");
    assert_eq!(daemon.run("ann", "select * from v"), ["1", "3"]);
    daemon.denies("ann", "explain select * from v");
    daemon.denies("ann", "create temporary table shop.t (id int, region string); select * from v");
    daemon.run("root", "create row filter f on shop.t to user bob using (id = 3)");
    assert_eq!(daemon.run("ann", "select * from v"), ["3"]);
    daemon.run("root", "create view shop.by_admin as select 1 a");
    daemon.denies("owen", "alter view shop.by_admin as select 2 a");
}

#[test]
fn hidden_rows_reach_no_expression() {
    let daemon = Daemon::new(&[]);
    daemon.run(
        "owen",
        "create table shop.allowed as select 'ann' who, 'eu' region union all select 'bob', 'us';
         create view shop.v as select t.* from shop.t join shop.allowed a using (region) where who = 'ann';
         grant select on shop.t to user ann; grant select on shop.v to user ann",
    );
    daemon.run(
        "ann",
        "create table one as select true flag, 1 id; create table two as select 2 id union all select 2",
    );
    let check = |table: &str| {
        for query in [
            "select count(*) from $",
            "select count(*) from $ where assert_true(card <> 'hidden') is null",
            "select count(*) from $ join one on (assert_true(card <> 'hidden') is null) = flag",
            "select count(*) from $ where (assert_true(card <> 'hidden') is null) = (id > 0)",
            "select count(*) from (select assert_true(card <> 'hidden') is null a, id > 0 b from $) s where a = b",
            "select count(*) from $ x where (select y.id from two y where y.id = x.id) is null",
            "select max(id) - min(id) from $ where id <> 7",
        ] {
            for setting in
                ["a=b", "hive.cbo.enable=false", "hive.optimize.ppd=false", "llap.execution.fusion=false"]
            {
                assert_eq!(
                    daemon.run("ann", &format!("set {setting}; {}", query.replace('$', table))),
                    ["2"]
                );
            }
        }
    };
    check("shop.v");
    // The cache is warm with every row.
    assert_eq!(daemon.run("ann", "select max(card), count(*) from shop.t"), ["hidden|3"]);
    for filter in [
        "id <> 2",
        "region = 'eu'",
        "region in (select region from allowed where who = current_user())",
        "exists (select 1 from allowed a where a.region = t.region and who = current_user())",
        "assert_true(id > 0) is null and id <> 2",
    ] {
        daemon.run(
            "root",
            &format!("create or replace row filter f on shop.t to public except user owen using ({filter})"),
        );
        check("shop.t");
        assert_eq!(daemon.run("ann", "select max(card) from shop.t"), ["Card-5678"]);
    }
    assert_eq!(daemon.run("owen", "select count(*) from shop.t"), ["3"]);
}

#[test]
fn a_restricted_user_has_no_way_around() {
    let daemon = Daemon::new(&[]);
    daemon.run(
        "root",
        "create role r; grant r to user ann; grant all, alter, drop on database shop to user ann with grant option;
         create column mask m on shop.t (card) to role r using (mask_show_last_n(card, 2));
         create row filter f on shop.acid to group bi using (id = 1)",
    );
    let masked = ["1|Xxxx-nn34", "2|xxxxen", "3|Xxxx-nn78"];
    assert_eq!(daemon.run("ann", "set role public; select id, card from shop.t"), masked);
    assert_eq!(
        daemon.run("ann", "create table copy as select id, card from shop.t; select * from copy"),
        masked
    );
    assert_eq!(daemon.run("ann", "create view v as select id, card from shop.t; select * from v"), masked);
    assert_eq!(daemon.run("ann", "select count(*) from shop.t where card = 'hidden'"), ["0"]);
    assert!(daemon.run("ann", "show table extended in shop like '%'").is_empty());
    assert!(daemon.ask("ann", "select row__id from shop.acid").is_err());
    assert!(daemon.ask("ann", "select input__file__name from shop.t").is_err());
    for sql in [
        "explain select id from shop.t",
        "explain analyze select * from v",
        "describe formatted shop.t card",
        "describe extended shop.acid",
        "show partitions shop.t",
        "show create table shop.t",
        "show tblproperties shop.t",
        "analyze table shop.t compute statistics",
        "cache table shop.acid",
        "create table twin like shop.t",
        "update shop.acid set id = 1",
        "delete from shop.acid",
        "merge into shop.acid a using copy c on a.id = c.id when matched then delete",
        "insert overwrite table shop.acid select * from shop.acid",
        "alter table shop.t partition (region = 'eu') concatenate",
        "alter table shop.t rename to mine",
        "alter table copy exchange partition (region = 'us') with table shop.t",
        "grant select on shop.t to user eve",
        "drop column mask m on shop.t",
        "set orc.force.positional.evolution=false",
    ] {
        daemon.denies("ann", sql);
    }
    assert!(daemon.ask("ann", "set hive.security.authorization.enabled=false").is_err());
    assert!(daemon.ask("owen", "alter table shop.t change card other string").is_err());
    assert!(daemon.ask("root", "drop role r").is_err());
    assert!(daemon.ask("root", "create row filter g on shop.t to public using (missing = 1)").is_err());
    assert_eq!(daemon.run("ann", "set env:PATH"), ["env:PATH is undefined"]);
}

#[test]
fn listings_show_what_the_user_may_see() {
    let daemon = Daemon::new(&[]);
    assert_eq!(daemon.run("ann", "show databases"), ["default"]);
    daemon.run("owen", "grant insert on shop.t to user ann; alter table shop.acid compact 'minor'");
    assert_eq!(daemon.run("ann", "show databases"), ["default", "shop"]);
    assert_eq!(daemon.run("ann", "show tables in shop"), ["t"]);
    assert!(daemon.run("ann", "show compactions").is_empty());
    assert_eq!(daemon.run("owen", "show compactions").len(), 1);
    assert!(
        daemon
            .ask("ann", "select * from shop.acids")
            .unwrap_err()
            .hint()
            .is_none_or(|it| !it.contains("acid"))
    );

    let running = daemon.session("owen").prepare("select 'private'", &[]).unwrap();
    let (kill, cancellation) = (format!("kill query '{}'", running.id()), llap_core::Cancellation::default());
    let seen = |user| daemon.run(user, "show processlist").concat().contains("private");
    let mut watch = |_| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_eq!((daemon.run("ann", &kill).len(), seen("ann"), seen("root")), (0, false, true))
            });
        });
        cancellation.check()
    };
    running.run(&cancellation, &|_| {}, &mut watch).unwrap();
}

#[test]
fn rules_follow_their_table_and_end_with_it() {
    let daemon = Daemon::new(&[]);
    daemon.run(
        "root",
        "grant select on shop.t to user ann; create row filter f on shop.t to user ann using (id = 1)",
    );
    daemon.run("owen", "alter table shop.t rename to shop.u; create table shop.t (id int)");
    let Daemon { engine, root } = daemon;
    drop(engine);
    let daemon = Daemon::open(root, &[]).unwrap();
    assert_eq!(daemon.run("ann", "select id from shop.u"), ["1"]);
    daemon.denies("ann", "select id from shop.t");
    daemon.run("owen", "drop table shop.u; create table shop.u (id int)");
    daemon.denies("ann", "select id from shop.u");
    daemon.run("owen", "grant select on database shop to user ann; drop database shop cascade");
    daemon.run("owen", SHOP);
    daemon.denies("ann", "select id from shop.t");
    assert!(daemon.run("root", "show policies").is_empty());

    let early = ["drop table if exists late", "drop database if exists late cascade"];
    let early = early.map(|sql| daemon.session("eve").prepare(sql, &[]).unwrap());
    daemon.run("owen", "create table late (a int); create database late");
    assert!(early.into_iter().all(|statement| rows_of(statement).is_err()));

    let eve = daemon.session("eve");
    ask(&eve, "create temporary table shop.t (a int)").unwrap();
    let early = ["cache table shop.t", "truncate table shop.t", "alter table shop.t add columns (b int)"];
    let early = early.map(|sql| eve.prepare(sql, &[]).unwrap());
    ask(&eve, "drop table shop.t").unwrap();
    assert!(early.into_iter().all(|it| rows_of(it).unwrap_err().code() == Code::PermissionDenied));
}

#[test]
fn names_and_partition_values_reach_no_other_files() {
    let daemon = Daemon::new(&[]);
    daemon
        .run("owen", "create external table e (a int); insert into e values (1); alter table e rename to f");
    daemon.denies("eve", "create table e (a int)");
    for sql in ["create table `../x` (a int)", "create table `shop.db` (a int)", "create database `..`"] {
        assert!(daemon.ask("eve", sql).is_err(), "{sql}");
    }
    daemon.run(
        "eve",
        "create table p (a int) partitioned by (k string); insert into p values (1, '../../../out'), (2, '..');
         alter table p add partition (k = '/../../shop.db/t')",
    );
    assert_eq!(daemon.run("eve", "select count(*) from p"), ["2"]);
    assert_eq!(fs::read_dir(daemon.root.path().join("data/warehouse/p")).unwrap().count(), 3);
    assert_eq!(fs::read_dir(daemon.root.path()).unwrap().count(), 1);
}

#[test]
fn no_table_lies_in_wait_for_anothers_rows() {
    let daemon = Daemon::new(&[]);
    daemon.run(
        "eve",
        "create database hr; create external table hr.pay (a int); alter table hr.pay rename to default.x;
         drop database hr; create external table pay (a int); alter table pay rename to y",
    );
    daemon.denies("owen", "create database hr; create table hr.pay (a int)");
    daemon.denies("owen", "create table hr.pay as select 1 a");
    daemon.denies("root", "create table pay (a int)");
    daemon.denies("root", "create table z (a int); alter table z rename to pay");
    daemon.run("root", "create external table pay (a int) location '${root}/data/warehouse/pay'");

    daemon.run("owen", "create external table e (a int); insert into e values (1)");
    let early = daemon.session("eve").prepare("create table e (a int)", &[]).unwrap();
    daemon.run("owen", "alter table e rename to f");
    assert_eq!(rows_of(early).unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(daemon.run("owen", "alter table f rename to e; select * from e"), ["1"]);
}

#[test]
fn only_an_owner_moves_a_table_to_another_database() {
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant select, alter on shop.t to user ann");
    daemon.denies("ann", "create database mine; alter table shop.t rename to mine.t");
    daemon.run("owen", "alter table shop.t rename to default.t");
}

#[test]
fn a_restricted_owner_has_no_way_around_through_the_database() {
    let daemon = Daemon::new(&[]);
    daemon.run("root", "create row filter f on shop.t to user owen using (id = 1)");
    daemon.denies("owen", "grant select on database shop to user eve");
    daemon.denies("owen", "create temporary table shop.t (a int); drop database shop cascade");
}

#[test]
fn settings_do_not_choose_the_rows_of_anothers_view() {
    let daemon = Daemon::new(&[]);
    daemon.run(
        "owen",
        "create view high as select id from shop.t order by 1 desc limit 1; grant select on high to user ann;
         create view low as select id from shop.t order by nullif(id, 2) limit 1; grant select on low to user ann",
    );
    assert_eq!(daemon.run("ann", "set hive.orderby.position.alias=false; select * from high"), ["3"]);
    let read = "set hive.default.nulls.last=false; select * from low";
    assert_eq!([daemon.run("ann", read), daemon.run("owen", read)], [["1"], ["2"]]);
}

#[test]
fn dependencies_name_no_partition_without_its_columns() {
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant select (id) on shop.t to user ann");
    daemon.denies("ann", "explain dependency select id from shop.t");
    daemon.denies("ann", "explain authorization select id from shop.t");
    daemon.run("owen", "grant select (region) on shop.t to user ann");
    assert!(daemon.run("ann", "explain dependency select id from shop.t")[0].contains("region=us"));
}

#[test]
fn a_ranger_export_is_enforced_and_read_again() {
    let export = |filter: &str| {
        let on = |column| {
            format!(
                r#""resources": {{"database": {{"values": ["shop"]}}, "table": {{"values": ["t"]}}{column}}}"#
            )
        };
        let (all, card) = (r#", "column": {"values": ["*"]}"#, r#", "column": {"values": ["card"]}"#);
        let (table, all, card, select) = (on(""), on(all), on(card), r#""accesses": [{"type": "select"}]"#);
        format!(
            r#"{{"policies": [{{{all}, "policyItems": [{{"groups": ["bi"], {select}}}]}},
            {{{card}, "denyPolicyItems": [{{"users": ["owen"], {select}}}]}},
            {{{card}, "dataMaskPolicyItems": [{{"users": ["ann"], "dataMaskInfo": {{"dataMaskType": "MASK_SHOW_LAST_4"}}}}]}},
            {{{table}, "rowFilterPolicyItems": [{{"groups": ["bi"], "rowFilterInfo": {{"filterExpr": "{filter}"}}}}]}}]}}"#
        )
    };
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ranger.json");
    fs::write(&path, export("id = 1")).unwrap();
    let setting = [("llap.ranger.policy.file", path.to_str().unwrap())];
    let (daemon, read) = (Daemon::new(&setting), "select card from shop.t");
    assert_eq!(daemon.run("ann", read), ["xxxx-1234"]);
    daemon.denies("bob", read);
    daemon.denies("owen", read);
    daemon.denies("owen", "alter table shop.t change card other string");
    daemon.run("owen", "select id from shop.t");
    fs::write(&path, export("id  = 3")).unwrap();
    assert_eq!(daemon.run("ann", read), ["xxxx-5678"]);
    fs::write(&path, export("id = ")).unwrap();
    assert_eq!(daemon.run("ann", read), ["xxxx-5678"]);
    assert!(Daemon::open(tempfile::tempdir().unwrap(), &setting).is_err());
    fs::write(&path, export("missing = 1")).unwrap();
    daemon.denies("ann", read);
    let manager = [("hive.security.authorization.manager", "com.example.Authorizer")];
    assert!(Daemon::open(tempfile::tempdir().unwrap(), &manager).is_err());
}

#[test]
fn an_owner_cannot_rename_a_table_away_from_a_deny() {
    let export = r#"{"policies": [{
        "resources": {"database": {"values": ["shop"]}, "table": {"values": ["t"]}, "column": {"values": ["*"]}},
        "denyPolicyItems": [{"users": ["owen"], "accesses": [{"type": "drop"}]}]}]}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, export).unwrap();
    let daemon = Daemon::new(&[("llap.ranger.policy.file", file.path().to_str().unwrap())]);
    daemon.denies("owen", "drop table shop.t");
    daemon.denies("owen", "alter table shop.t rename to shop.u");
    daemon.run("owen", "alter table shop.acid rename to shop.u");
}

#[test]
fn the_audit_log_says_who_asked_for_what() {
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant select (id) on shop.t to user ann");
    let session = daemon.engine.session("ann");
    session.set_origin(Origin {
        address: "192.0.2.1".into(),
        real_user: Some("hue".into()),
        ..Origin::default()
    });
    for sql in
        ["set hivevar:key=hunter2", "select '${key}', id from shop.t", "select card from shop.t", "${key}"]
    {
        drop(ask(&session, sql));
    }
    let log = fs::read_to_string(daemon.root.path().join("data/audit.jsonl")).unwrap();
    assert!(!log.contains("hunter2"));
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [.., allowed, denied, failed] = &lines[..] else { panic!("{log}") };
    let fields =
        ["user", "real_user", "address", "statement", "outcome"].map(|key| allowed[key].as_str().unwrap());
    assert_eq!(fields, ["ann", "hue", "192.0.2.1", "select '${key}', id from shop.t", "allowed"]);
    assert_eq!(allowed["objects"].to_string(), r#"{"shop.t":["id"]}"#);
    assert_eq!(denied["objects"].to_string(), r#"{"shop.t":["card"]}"#);
    assert_eq!([&denied["outcome"], &failed["outcome"]], ["denied", "failed"]);
}

const NOTES: &str = "select note, count(*) from shop.acid group by note";

#[test]
fn a_materialized_view_shows_nothing_that_its_sources_hide() {
    let daemon = Daemon::new(&[]);
    let plan = |user| daemon.run(user, &format!("explain {NOTES}")).concat();
    daemon.run("owen", &format!("create materialized view shop.notes as {NOTES}"));
    daemon.run("owen", "grant select on shop.acid to user ann");
    assert!(plan("owen").contains("shop.notes is used"));
    assert!(!plan("ann").contains("shop.notes"));
    assert!(!daemon.run("ann", &format!("explain dependency {NOTES}")).concat().contains("notes"));
    daemon.denies("ann", "select * from shop.notes");

    // The owner of its source can lend it, as with a logical view.
    daemon.run("owen", "grant select on shop.notes to user ann, user bob");
    assert!(plan("ann").contains("shop.notes is used"));
    assert_eq!(daemon.run("bob", "select * from shop.notes"), ["a|1", "hidden|1"]);

    daemon.run("root", "create row filter f on shop.acid to user ann, user bob using (id = 1)");
    assert_eq!(daemon.run("ann", NOTES), ["a|1"]);
    daemon.run(
        "owen",
        "create view shop.through as select * from shop.notes; grant select on shop.through to user bob",
    );
    for sql in
        ["select * from shop.notes", "describe formatted shop.notes note", "select * from shop.through"]
    {
        daemon.denies("bob", sql);
    }
    daemon.denies("ann", &format!("create materialized view own as {NOTES}"));
    daemon.run("root", "drop row filter f on shop.acid");

    daemon.run("root", "create row filter f on shop.notes to user ann using (note = 'a')");
    assert_eq!(daemon.run("ann", NOTES), ["a|1", "hidden|1"]);
}

#[test]
fn a_materialized_view_outlives_none_of_its_owners_rights() {
    let daemon = Daemon::new(&[]);
    daemon.denies("ann", &format!("create materialized view notes as {NOTES}"));
    daemon.run("owen", "grant select (note) on shop.acid to user ann");
    daemon
        .run("ann", &format!("create materialized view notes as {NOTES}; grant select on notes to user bob"));
    assert_eq!(daemon.run("ann", "select * from notes"), ["a|1", "hidden|1"]);
    daemon.denies("bob", "select * from notes");

    daemon.run(
        "owen",
        "revoke select (note) on shop.acid from user ann; insert into shop.acid values (3, 'b')",
    );
    daemon.denies("ann", "select * from notes");
    daemon.denies(
        "ann",
        "create temporary table shop.acid (note string); alter materialized view notes rebuild",
    );
    daemon.run("root", "alter materialized view notes rebuild");
    daemon.denies("ann", "select * from notes");
    let refusal = daemon.ask("owen", "drop table shop.acid").unwrap_err().to_string();
    assert!(refusal.ends_with("materialized views []"), "{refusal}");
    daemon.run("ann", "drop materialized view notes");
}

#[test]
fn a_stale_materialized_view_does_not_stand_for_the_table_of_a_filter() {
    let daemon = Daemon::new(&[]);
    daemon.run("owen", "grant select on database shop to user ann");
    daemon.run("root", "create row filter f on shop.t to user ann using (id in (select id from shop.acid))");
    let old = "create materialized view old tblproperties ('rewriting.time.window' = '-1')";
    daemon.run("ann", &format!("{old} as select id from shop.acid"));
    daemon.run("owen", "delete from shop.acid where id = 2");
    assert_eq!(daemon.run("ann", "select id from shop.t"), ["1"]);
}
