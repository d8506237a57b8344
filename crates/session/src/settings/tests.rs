use super::*;

fn settings(pairs: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    for (key, value) in pairs {
        settings.set(key, value, Scope::Session).unwrap();
    }
    settings
}

#[test]
fn a_setting_acts_is_refused_or_has_no_effect() {
    let mut settings = settings(&[("hiveconf:hive.cbo.enable", "FALSE"), ("hive.mapred.mode", "nonstrict")]);
    assert!(!settings.flag(keys::COST_BASED));
    for key in ["tez.queue.name", "hive.exec.parallel", "hive.llap.daemon.num.executors"] {
        assert!(settings.set(key, "1", Scope::Session).unwrap().unwrap().contains("no effect"));
    }
    assert_eq!(settings.number(keys::EXECUTORS), None);
    for (key, value) in [
        ("hive.cbo.enable", "maybe"),
        ("hive.create.as.external.legacy", "true"),
        ("hive.query.timeout.seconds", "soon"),
        ("hive.local.time.zone", "Mars/Olympus"),
        ("hive.llap.io.memory.size", "99999999999999t"),
        ("llap.execution.fusoin", "true"),
    ] {
        assert_eq!(settings.set(key, value, Scope::Session).unwrap_err().code(), Code::InvalidSetting);
    }
}

#[test]
fn a_timeout_takes_hives_units() {
    for (text, seconds) in [("30", Some(30)), ("2min", Some(120)), ("0s", None), ("-1", None)] {
        let settings = settings(&[(keys::TIMEOUT.key, text)]);
        assert_eq!(settings.duration(keys::TIMEOUT), seconds.map(Duration::from_secs));
    }
}

fn site(hadoop: &[(&str, &str)], hive: &[(&str, &str)], given: &[(&str, &str)]) -> Result<site::Site> {
    let owned = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect::<Vec<_>>()
    };
    site::Site::new(owned(hadoop), owned(hive), &owned(given))
}

#[test]
fn site_files_are_expanded_and_keep_their_secrets() {
    let hadoop = [
        ("host", "nn"),
        ("nn.port", "8020"),
        ("fs.defaultFS", "hdfs://${host}:${${host}.port}"),
        ("fs.s3a.secret.key", "s"),
    ];
    let hive = [
        ("a.loop", "${a.loop}"),
        ("a.unknown", "${system:user.name}/${host}"),
        ("a.default", "${env.LLAP_NO_SUCH_VARIABLE:-d}"),
        ("javax.jdo.option.ConnectionPassword", "p"),
    ];
    let site::Site { settings, of_stores } = site(&hadoop, &hive, &[]).unwrap();
    assert_eq!(
        of_stores,
        [("fs.defaultFS".into(), "hdfs://nn:8020".into()), ("fs.s3a.secret.key".into(), "s".into())]
    );
    let listed: Vec<_> = settings.list(false).into_values().collect();
    assert_eq!(listed, ["d", "${a.loop}", "${system:user.name}/${host}", "hdfs://nn:8020"]);
}

#[test]
fn a_protection_that_we_lack_stops_an_attached_start_until_it_is_waived() {
    let hadoop = [("hadoop.security.authorization", "true")];
    let hive = [("hive.server2.enable.doAs", "true"), ("metastore.use.SSL", "true")];
    assert!(site(&hadoop, &hive, &[]).is_ok());
    let uris = ("metastore.thrift.uris", "thrift://localhost:1");
    let error = site(&hadoop, &hive, &[uris]).err().unwrap();
    assert_eq!(error.message().lines().count(), 3, "{error}");
    let waived = ["hadoop.security.authorization", "hive.server2.enable.doAs", "hive.metastore.use.SSL"]
        .map(|key| (key, "false"));
    assert!(waived.iter().all(|(key, _)| error.message().contains(key)));
    assert!(site(&hadoop, &hive, &[&waived[..], &[uris]].concat()).is_ok());
}

#[test]
fn every_default_is_valid() {
    for setting in keys::ACTING {
        assert!(setting.default.is_empty() || setting.kind.accepts(setting.default), "{}", setting.key);
    }
}

#[test]
fn variables_are_replaced_as_in_hive() {
    let settings = settings(&[("hivevar:x", "1"), ("y", "2"), ("hivevar:a1", "${hiveconf:y}é")]);
    let replaced = settings.substitute("${x} ${y} ${hiveconf:y} ${hiveconf:x} ${a${x}} ${ x} ${x");
    assert_eq!(replaced.unwrap(), "1 ${y} 2 ${hiveconf:x} 2é ${ x} ${x");
}

#[test]
fn endless_substitution_is_refused() {
    let doubling = format!("${{twice}}{}${{twice}}", "-".repeat(1 << 20));
    let settings = settings(&[("hivevar:same", "${same}"), ("hivevar:twice", &doubling)]);
    for sql in ["${same}", "${twice}"] {
        assert_eq!(settings.substitute(sql).unwrap_err().code(), Code::LimitExceeded);
    }
}

#[test]
fn reads_a_site_file() {
    let xml = r#"<?xml version="1.0"?><?xml-stylesheet type="text/xsl" href="configuration.xsl"?>
        <configuration><!-- <property><name>old</name></property> -->
          <property><name> a </name><value>1 &lt; 2</value><description>x</description></property>
          <property name="b" value="c"/>
        </configuration>"#;
    assert_eq!(site::parse(xml).unwrap(), [("a".into(), "1 < 2".into()), ("b".into(), "c".into())]);
    assert!(site::parse("<configuration><include/></configuration>").unwrap_err().contains("line 1"));
}

/// Set `UPDATE_DOCS=1` to write the tables again.
#[test]
fn the_settings_page_is_current() {
    const MARKER: &str =
        "<!-- The rest of this page is generated from crates/session/src/settings/keys.rs. -->\n";
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let mut tables = String::new();
    for (title, scope) in
        [("Read when the daemon starts", Scope::Daemon), ("Read by each statement", Scope::Session)]
    {
        tables += &format!("\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n");
        for setting in keys::ACTING.iter().filter(|setting| setting.scope == scope) {
            tables +=
                &format!("| `{}` | {} | {} |\n", setting.key, code(setting.default), setting.description);
        }
    }
    tables += "\n## Refused with any other value\n\n| Setting | Value |\n|---|---|\n";
    for (key, value) in keys::FIXED {
        tables += &format!("| `{key}` | {} |\n", if value.is_empty() { "empty".into() } else { code(value) });
    }

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (introduction, written) = page.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [introduction, MARKER, &tables].concat()).unwrap();
    }
    assert!(written == tables, "docs/settings.md is out of date: rerun this test with UPDATE_DOCS=1");
}
