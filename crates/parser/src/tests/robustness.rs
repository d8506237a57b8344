//! Large, deep and damaged statements.

use llap_core::Code;

use crate::{MAX_DEPTH, parse, split_script};

const VALID: &str = r#"
with w (a) as (select 1) select distinct t.*, count(distinct a, b) x, -1.5e3, 'a\n' "b", c[0].d, `e``f`
  from (db.t tablesample (bucket 1 out of 2 on a) left semi join w on a <=> b), (select 1 union all (select 2 limit 1)) s lateral view outer explode(m) v as k, l
  where a not in (select 1) and exists (from t select 1) and b > all (select 2) or c like any ('a', 'b')
  group by a, b grouping sets ((a, b), a, ()) having 1 window v as (partition by a) qualify 2 order by 1 desc nulls last limit 1, 2;
select cast(a as decimal(7,2)), case when a then b end, date '2020-01-05' + 14 days, interval (n) month, extract(year from a),
  floor(a to hour), trim(both 'x' from a), last_value(a) ignore nulls over (w order by b rows between 1 preceding and current row),
  percentile_cont(0.5) within group (order by a) from table (values (1, 2)) t (a, b) cluster by a;
alter table t partition (a = 1) compact 'major' and wait pool 'p' with overwrite tblproperties ('a' = 'b');
show compactions db.t partition (a = 1) pool 'p' type 'minor' status 'failed' limit 1; show compactions compactionid = 1;
show locks database d extended; show transactions; abort transactions 1 2;
create temporary external table if not exists d.t (a int not null comment 'c', b map<string,struct<x:int>> default null,
  constraint k primary key (a) disable novalidate rely, check (a > 0)) comment 'c' partitioned by (p date)
  clustered by (a) sorted by (a desc) into 4 buckets row format delimited fields terminated by '|' null defined as ''
  stored as orc location '/a' tblproperties ('a' = 'b');
create table t partitioned by (p) row format serde 'S' with serdeproperties ('a' = 'b') as select 1;
create table t like u;
create or replace temporary function f as 'a.F' using jar 'a.jar', file 'b'; drop temporary function if exists f;
create aggregate function if not exists d.f(a int, b array<string>) returns double language python not deterministic
  parameter style pandas handler 'g' comment 'c' as $$def g(a, b): return a--1; '$$;
create function f() returns table (a int) language python using file 'f.py'; describe function extended d.f;
select transform (t.*, d.f(a)) row format delimited fields terminated by ',' using 'cat' as (a int, b map<int,int>) from t;
from (from t map a, b using 'cat' as a, b cluster by a) m reduce m.a using 'cat' row format serde 'S';
create or replace view v (a comment 'c') as select 1;
create temporary macro m(a int) a + 1;
create database if not exists d comment 'c' location '/a' with dbproperties ('a' = 'b');
alter table t add constraint f foreign key (a) references u (b) disable novalidate rely;
alter table t change column a b string constraint n not null disable first cascade;
alter table t add if not exists partition (p = -1) location '/a' partition (p = 'b');
alter table t drop if exists partition (p < 1, q = 2), partition (p != 3) purge;
alter table t partition (p = 1) set fileformat inputformat 'I' outputformat 'O';
alter table t partition column (p date comment 'c');
alter table t skewed by (a, b) on ((1, 'x'), (2, 'y')) stored as directories;
alter table t partition (p = 1) update statistics for column a set ('numDVs' = '1');
create view v partitioned on (b) as select a, b from t, lateral table(values (1, 2)) as u (a, b);
explain formatted dependency show tables where table_type = 'VIRTUAL_VIEW';
alter database d set owner user Ann;
from t insert overwrite table a partition (p = 1, q) if not exists select 1 insert into b (c) select 2;
insert overwrite local directory '/a' stored as orc select 1;
insert into t values (1, default), (2, null);
update d.t set a = default, b = (select 1) + 2 where c in (select 3);
delete from t where a > 1;
merge into t as x using (select 1 a) s on x.a = s.a when matched and s.a > 1 then delete
  when matched then update set b = default when not matched and s.a < 9 then insert (a, b) values (s.a, default);
load data local inpath '/a' overwrite into table t partition (p = 1);
explain analyze select 1;
cache table d.t (a, b) partition (p = 1, q) where q > 2;
analyze table t partition (p = 1) cache metadata;
analyze table t partition (p) compute statistics for columns a, b;
msck repair table t sync partitions;
truncate table t partition (p = 1);
drop database if exists d cascade;
show columns in t from d like 'a*';
describe formatted d.t partition (p = 1) a.b;
set time zone 'UTC';
create resource plan if not exists p with query_parallelism = 4, default pool = a;
alter resource plan p enable activate with replace;
alter pool p.a.b set alloc_fraction = 0.5, scheduling_policy = 'fair', path = c;
create trigger p.t when elapsed_time > '3s' do move to a.b;
alter trigger p.t drop from pool a;
alter user mapping 'ann' in p to a with order 1;
replace resource plan p with q;
kill query 'a' 'b';
grant select (a, b), insert on table d.t to user `Ann`, group 'b c', role r with grant option;
revoke admin option for r, s from user ann;
create or replace column mask m on t (a) to public except role r using (mask(a));
drop row filter if exists f on t;
show grant user ann on database d;
set role admin
"#;

/// `LLAP_FUZZ_ITERATIONS` makes it run for longer.
#[test]
fn damaged_statements_never_panic() {
    let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(20_000, |count| count.parse().unwrap());
    let statements = split_script(VALID);
    for statement in &statements {
        parse(statement).unwrap_or_else(|error| panic!("{statement}: {error}"));
    }
    let pieces = |text| str::split_inclusive(text, [' ', '(', ')', ',', '.', '\'']).collect::<Vec<_>>();
    let mut vocabulary = pieces(VALID);
    vocabulary.extend([
        "é",
        "\\",
        "\\u",
        "\\uD83D",
        "`",
        "/*",
        "--",
        "*",
        "1e999999999bd",
        "99999999999999999999",
    ]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..iterations {
        let mut words = pieces(random.choice(&statements).unwrap());
        for _ in 0..random.usize(1..4) {
            let index = random.usize(..=words.len());
            let end =
                if random.u8(..8) == 0 { words.len() } else { words.len().min(index + random.usize(..3)) };
            words.splice(index..end, random.choice(&vocabulary).copied().filter(|_| random.bool()));
        }
        let sql = words.concat();
        split_script(&sql);
        if let Err(error) = parse(&sql) {
            assert_ne!(error.code(), Code::Internal, "{sql}");
        }
    }
}

#[test]
fn long_lists_are_not_deep() {
    for (first, next) in [
        ("select a", " or a = 1"),
        ("select 1", " union all select a + 1 from t, u"),
        ("values (1)", ", (2)"),
    ] {
        parse(&(first.to_owned() + &next.repeat(10 * MAX_DEPTH))).unwrap();
    }
}

#[test]
fn deep_statements_are_refused() {
    let check = || {
        for (start, open, middle, close) in [
            ("select ", "(", "1", ")"),
            ("select ", "- ", "1", ""),
            ("select ", "f(", "1", ")"),
            ("select ", "", "1", "+1"),
            ("select ", "", "a", "[0]"),
            ("select ", "case when a then ", "1", " end"),
            ("select ", "(select ", "1", ")"),
            ("select 1 from ", "(select 1 from ", "t", ") t"),
            ("select 1 from ", "(", "t", ")"),
            ("select 1 from t", "", "", " join t"),
            ("select 1", "", "", " union select 1 except select 1"),
            ("", "with w as (", "select 1", ") select 1"),
            ("create table t (a ", "array<", "int", ">"),
        ] {
            let nest = |depth| {
                let end = if start.starts_with("create") { ")" } else { "" };
                parse(&[start, &open.repeat(depth), middle, &close.repeat(depth), end].concat())
            };
            nest(MAX_DEPTH / 3).unwrap();
            assert_eq!(nest(20 * MAX_DEPTH).unwrap_err().code(), Code::LimitExceeded, "{open}{close}");
        }
        // Chains count together when one is the first operand of the next.
        let chains = "(".repeat(100) + "1" + &("+1".repeat(100) + ")").repeat(100);
        assert_eq!(parse(&format!("select {chains}")).unwrap_err().code(), Code::LimitExceeded);
    };
    std::thread::Builder::new().stack_size(32 << 20).spawn(check).unwrap().join().unwrap();
}
