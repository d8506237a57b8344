use super::*;
use crate::Rules;

const EXPORT: &str = r#"{"policies": [
  {"name": "sales", "resources": {"database": {"values": ["SAL?s"]}, "table": {"values": ["*"]},
     "column": {"values": ["card*"], "isExcludes": true}},
   "policyItems": [{"groups": ["public"], "accesses": [{"type": "select", "isAllowed": true}]}],
   "allowExceptions": [{"users": ["eve"], "accesses": [{"type": "all"}]}],
   "denyPolicyItems": [{"groups": ["temps"], "accesses": [{"type": "select"}]}],
   "denyExceptions": [{"users": ["tim"], "accesses": [{"type": "select"}]}]},
  {"name": "databases", "resources": {"database": {"values": ["*"]}},
   "policyItems": [{"groups": ["public"], "accesses": [{"type": "all"}]}]},
  {"name": "urls", "resources": {"url": {"values": ["*"]}}},
  {"name": "off", "isEnabled": false, "zoneName": "z"}]}"#;

#[test]
fn a_byte_order_mark_is_passed_over() {
    assert_eq!(Ranger::parse(&format!("\u{feff}{EXPORT}")).unwrap().policies.len(), 2);
}

#[test]
fn wildcards_exclusions_and_exceptions_count() {
    let (ranger, rules) = (Ranger::parse(EXPORT).unwrap(), Rules::from_records(&Default::default()).unwrap());
    let ask = |user, group: &str, column| {
        let subject = Subject::new(&rules, user, vec![group.into()], false, None);
        let resource = Resource { database: "sales", table: Some("t"), column };
        [Ranger::allows, Ranger::denies].map(|test| test(&ranger, &subject, Privilege::Select, resource))
    };
    assert_eq!(ask("ann", "", Some("id")), [true, false]);
    assert_eq!(ask("ann", "", Some("card_number")), [false, false]);
    assert_eq!(ask("ann", "", None), [false, false]);
    assert_eq!(ask("Eve", "", Some("id")), [false, false]);
    assert_eq!(ask("tom", "temps", Some("id")), [true, true]);
    assert_eq!(ask("tim", "temps", Some("id")), [true, false]);
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    for (old, new, cause) in [
        (r#""isEnabled": false"#, r#""isEnabled": true"#, "zoneName"),
        (r#""name": "sales""#, r#""policyPriority": 1"#, "policyPriority"),
        (r#""name": "sales""#, r#""validitySchedules": [{}]"#, "validitySchedules"),
        (r#""name": "urls""#, r#""isDenyAllElse": true"#, "url"),
        (r#""groups": ["temps"]"#, r#""roles": ["temps"]"#, "roles"),
        (r#""groups": ["temps"]"#, r#""conditions": [{}]"#, "conditions"),
        ("tim", "{OWNER}", "{OWNER}"),
        ("SAL?s", "db_{USER}", "{USER}"),
    ] {
        assert!(Ranger::parse(&EXPORT.replace(old, new)).unwrap_err().contains(cause), "{new}");
    }
}

#[test]
fn damaged_exports_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(300, |text| text.parse().unwrap());
    for _ in 0..iterations {
        let mut text = EXPORT.to_owned();
        let start = random.usize(..text.len() - 4);
        text.replace_range(start..start + random.usize(..4), ["", "*", "(", "0", "\\\\"][random.usize(..5)]);
        drop(Ranger::parse(&text));
    }
}
