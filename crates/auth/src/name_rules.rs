//! Hadoop's `hadoop.security.auth_to_local`: the user that a Kerberos principal stands for.
//!
//! The first rule that applies decides. `DEFAULT` applies in the default realm, and gives the first
//! component. `RULE:[2:$1@$0](.*@A\.COM)s/@.*///L` applies to principals of two components: it fills
//! in the format, where `$0` is the realm, tests the pattern, substitutes, and puts it in lower case.
//! As in Hadoop, a principal that no rule applies to is nobody, and so is a result with `/` or `@`.

use std::sync::LazyLock;

use llap_core::Result;
use regex::{Captures, Regex};

use crate::{invalid, is_valid_name};

pub const KEY: &str = "hadoop.security.auth_to_local";
/// The first component of the principal that a KDC may give to anybody.
const ANONYMOUS: &str = "WELLKNOWN";

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    let rule = r"RULE:\[([12]):([^\]]*)\](?:\(([^)]*)\))?(?:s/([^/]*)/([^/]*)/(g)?)?";
    Regex::new(&format!(r"^\s*(?:DEFAULT|{rule})/?(L)?")).expect("a valid pattern")
});
/// A reference to a component or a group, or an escaped character.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([0-9]*)|\\(.)").expect("a valid pattern"));

pub struct NameRules {
    rules: Vec<Rule>,
    default_realm: String,
}

struct Rule {
    /// `None` for `DEFAULT`.
    rewrite: Option<Rewrite>,
    is_lowered: bool,
}

struct Rewrite {
    components: usize,
    format: String,
    condition: Option<Regex>,
    substitution: Option<Substitution>,
}

struct Substitution {
    from: Regex,
    to: String,
    is_global: bool,
}

impl NameRules {
    pub fn parse(text: &str, default_realm: String) -> Result<Self> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let parsed = RULE.captures(rest).and_then(|parts| Some((Rule::new(&parts)?, parts[0].len())));
            let (rule, len) = parsed.ok_or_else(|| {
                invalid(format!(
                    "{KEY} has a rule that is not supported: {}",
                    rest.lines().next().unwrap_or(rest)
                ))
            })?;
            rules.push(rule);
            rest = rest[len..].trim_start();
        }
        Ok(Self { rules, default_realm })
    }

    pub fn user_of(&self, principal: &str) -> Option<String> {
        // A backslash would make a separator part of a component.
        let (name, realm) = principal.split_once('@').filter(|_| !principal.contains('\\'))?;
        let parts: Vec<_> = [realm].into_iter().chain(name.split('/')).collect();
        if parts.len() > 3 || parts[1] == ANONYMOUS {
            return None;
        }
        let user = self.rules.iter().find_map(|rule| {
            let user = match &rule.rewrite {
                Some(rewrite) => rewrite.apply(&parts)?,
                None => (realm == self.default_realm).then(|| parts[1].to_owned())?,
            };
            Some(if rule.is_lowered { user.to_lowercase() } else { user })
        });
        user.filter(|user| is_valid_name(user) && !user.contains(['/', '@']))
    }
}

impl Rule {
    fn new(parts: &Captures) -> Option<Self> {
        let part = |index| parts.get(index).map(|found| found.as_str());
        let is_lowered = part(7).is_some();
        let Some(components) = part(1) else { return Some(Self { rewrite: None, is_lowered }) };
        let (components, format) = (components.parse().ok()?, part(2)?.to_owned());
        let condition = part(3).map(|pattern| Regex::new(&format!("^(?:{pattern})$"))).transpose().ok()?;
        let from = part(4).map(Regex::new).transpose().ok()?;
        let substitution = from.zip(part(5)).map(|(from, to)| Substitution {
            from,
            to: to.to_owned(),
            is_global: part(6).is_some(),
        });
        let is_sound = refers_within(&format, components)
            && substitution.as_ref().is_none_or(|it| refers_within(&it.to, it.from.captures_len() - 1));
        is_sound.then_some(Self {
            rewrite: Some(Rewrite { components, format, condition, substitution }),
            is_lowered,
        })
    }
}

impl Rewrite {
    /// `parts` are the realm and the components.
    fn apply(&self, parts: &[&str]) -> Option<String> {
        if parts.len() != self.components + 1 {
            return None;
        }
        let name = fill(&self.format, |index| parts[index]);
        if self.condition.as_ref().is_some_and(|condition| !condition.is_match(&name)) {
            return None;
        }
        let Some(Substitution { from, to, is_global }) = &self.substitution else { return Some(name) };
        let replacement =
            |groups: &Captures| fill(to, |index| groups.get(index).map_or("", |it| it.as_str()));
        Some(from.replacen(&name, usize::from(!is_global), replacement).into_owned())
    }
}

fn refers_within(template: &str, last: usize) -> bool {
    let mut numbers = REFERENCE.captures_iter(template).filter_map(|reference| reference.get(1));
    numbers.all(|number| number.as_str().parse().is_ok_and(|number: usize| number <= last))
}

fn fill<'a>(template: &str, value: impl Fn(usize) -> &'a str) -> String {
    let text = |reference: &Captures| match reference.get(1) {
        Some(number) => value(number.as_str().parse().unwrap_or_default()).to_owned(),
        None => reference[2].to_owned(),
    };
    REFERENCE.replace_all(template, text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: &str = r"RULE:[1:$1@$0](.*@PARTNER\.ORG)s/(.*)@.*/$1_partner//L
        RULE:[2:$1;$2](.*;admin)s/;admin$//  RULE:[2:$2](root)
        RULE:[1:$1](a-.*)s/-/./g RULE:[1:$1@$0](.*@LOOSE)
        DEFAULT";

    fn user(rules: &str, principal: &str) -> Option<String> {
        NameRules::parse(rules, "A.COM".into()).unwrap().user_of(principal)
    }

    #[test]
    fn the_default_rule_knows_only_the_default_realm() {
        assert_eq!(user("DEFAULT", "Ann@A.COM").unwrap(), "Ann");
        assert_eq!(user("DEFAULT", "hue/gateway@A.COM").unwrap(), "hue");
        let strangers = ["ann@B.COM", "ann@BA.COM", r"ann\@B.COM@A.COM", r"ann\/x@A.COM", "a/b/c@A.COM"];
        for principal in strangers.into_iter().chain(["@A.COM", "ann", "WELLKNOWN/ANONYMOUS@A.COM"]) {
            assert_eq!(user("DEFAULT", principal), None, "{principal}");
        }
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        let cases = [
            ("Ann@PARTNER.ORG", Some("ann_partner")),
            ("ann@PARTNER.ORG.EVIL", None),
            ("joe/admin@B.COM", Some("joe")),
            ("joe/root@B.COM", Some("root")),
            ("joe/rooted@B.COM", None),
            ("a-b-c@A.COM", Some("a.b.c")),
            ("ann@LOOSE", None),
            ("ann@A.COM", Some("ann")),
        ];
        for (principal, expected) in cases {
            assert_eq!(user(RULES, principal).as_deref(), expected, "{principal}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_honoured_is_refused() {
        for rules in
            ["RULE:[1:$2]", "RULE:[1:$1](a[)", "RULE:[1:$1]s/(?=a)//", "RULE:[1:$1]s/a/$1/", "DEFAULT x"]
        {
            assert!(NameRules::parse(rules, String::new()).is_err(), "{rules}");
        }
    }

    #[test]
    fn fuzz_damaged_rules() {
        let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(100, |count| count.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..iterations {
            let mut text = RULES.as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                text[random.usize(..RULES.len())] = text[random.usize(..RULES.len())];
            }
            let Ok(rules) = NameRules::parse(str::from_utf8(&text).unwrap(), "A.COM".into()) else {
                continue;
            };
            let users = ["Ann@PARTNER.ORG", "joe/admin@B", "a-b@A.COM"].map(|it| rules.user_of(it));
            assert!(users.iter().flatten().all(|user| !user.contains(['/', '@'])));
        }
    }
}
