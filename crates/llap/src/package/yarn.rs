//! The Yarnfile of a service, and the script that launches it.
//!
//! YARN pastes a launch command, its environment and a principal into shell scripts as they are. So
//! users' text reaches a member only in the tarball's site file, or after it was found plain.

use serde_json::{Value, json};

use super::Arguments;
use super::service::{Component, PORT, QUORUM, SECRET_FILE, Service, plain};
use crate::Result;
use crate::yarn::{DAEMONS, EXECUTORS};

const HEALTH: &str = "yarn.service.container-health-threshold";
/// The bit of `--service-placement` that asks for it.
const ANTI_AFFINITY: u8 = 4;

pub fn yarnfile(service: &Service, arguments: &Arguments) -> Result<String> {
    let mut properties = json!({
        format!("{HEALTH}.percent"): arguments.health_percent.to_string(),
        format!("{HEALTH}.window-secs"): arguments.health_time_window_secs.to_string(),
        format!("{HEALTH}.init-delay-secs"): arguments.health_init_delay_secs.to_string(),
        // YARN's own 30 s are for programs that are slow to start.
        "yarn.service.container-failure.retry-interval-ms": "3000",
    });
    if let Some(mb) = arguments.service_am_container_mb {
        let heap_mb = (mb - mb / 5).max(mb.saturating_sub(1024));
        properties["yarn.service.am-resource.memory"] = json!(mb.to_string());
        properties["yarn.service.am.java.opts"] = json!(format!("-Xmx{heap_mb}m"));
    }
    for (key, value) in &arguments.service_appconfig_global {
        properties[key] = json!(value);
    }

    let mut daemons = component(service, DAEMONS, &service.daemons);
    if arguments.service_placement & ANTI_AFFINITY != 0 {
        let apart = json!({"type": "ANTI_AFFINITY", "scope": "node", "target_tags": [DAEMONS]});
        daemons["placement_policy"] = json!({"constraints": [apart]});
    }
    // It is there even with no container, so that it can be flexed. A lack of them must not end the daemons.
    let mut executors = component(service, EXECUTORS, &service.executors);
    executors["configuration"]["properties"] = json!({format!("{HEALTH}.percent"): "-1"});

    let mut file = json!({
        "name": service.name,
        "version": env!("CARGO_PKG_VERSION"),
        "configuration": {"properties": properties},
        "components": [daemons, executors],
    });
    if let Some(queue) = service.queue.as_ref().filter(|queue| !queue.is_empty()) {
        file["queue"] = json!(queue);
    }
    if let Some(principal) = principal(service, arguments)? {
        file["kerberos_principal"] = principal;
    }
    Ok(format!("{file:#}\n"))
}

fn component(service: &Service, name: &str, component: &Component) -> Value {
    let port = service.port_on_host(component).to_string();
    let own = [
        (PORT, port.as_str()),
        (SECRET_FILE, "secret"),
        ("llap.cluster.instance", "${COMPONENT_INSTANCE_NAME}"),
    ];
    let mut environment = json!(service.environment);
    environment["HIVE_CONF_DIR"] = json!("lib/conf");
    let directory = directory(service);
    // Only the application's containers can read such a file. YARN shows the Yarnfile itself to anyone.
    let secret = json!({"type": "STATIC", "src_file": format!("{directory}/{}", service.secret_name()), "dest_file": "secret"});
    json!({
        "name": name,
        "number_of_containers": component.instances,
        "launch_command": format!("exec lib/bin/llap {}", service.command(component, "data", &own).join(" ")),
        "artifact": {"id": format!("{directory}/{}", service.tarball_name()), "type": "TARBALL"},
        "resource": {"cpus": service.cores, "memory": component.container_mb.to_string()},
        "configuration": {"env": environment, "files": [secret]},
    })
}

fn principal(service: &Service, arguments: &Arguments) -> Result<Option<Value>> {
    let or_default = |given: &Option<String>, default: String| {
        given.clone().filter(|text| !text.is_empty()).or(arguments.service_default_keytab.then_some(default))
    };
    let name = or_default(&arguments.service_principal, "llap@EXAMPLE.COM".into());
    let directory =
        or_default(&arguments.service_keytab_dir, format!("{}/keytabs/llap", service.package_directory));
    let file = or_default(&arguments.service_keytab, "llap.keytab".into());
    let keytab = directory.into_iter().chain(file).collect::<Vec<_>>().join("/");
    match name {
        None if keytab.is_empty() => Ok(None),
        Some(name) if !keytab.is_empty() => Ok(Some(json!({
            "principal_name": plain("--service-principal", &name)?,
            "keytab": plain("--service-keytab", &keytab)?,
        }))),
        _ => Err("--service-principal and --service-keytab must be given together".into()),
    }
}

pub fn script(service: &Service) -> String {
    if let Some(obstacle) = obstacle(service) {
        return format!("#!/bin/bash\necho '{obstacle}' >&2\nexit 1\n");
    }
    let (name, directory) = (&service.name, directory(service));
    let (tarball, secret) = (service.tarball_name(), service.secret_name());
    format!(
        r#"#!/bin/bash
# Launches {name} on YARN, in place of any service of that name.
set -euo pipefail
cd "$(dirname "$0")"
PATH=${{HADOOP_HOME:+$HADOOP_HOME/bin:}}$PATH

# Both fail loudly if there is no such service. Any other failure stops the launch, which says why.
yarn app -stop {name} >/dev/null 2>&1 || true
yarn app -destroy {name} >/dev/null 2>&1 || true
hdfs dfs -mkdir -p {directory}
# The secret and the settings are private from their first byte.
hdfs dfs -D fs.permissions.umask-mode=077 -put -f {tarball} {secret} {directory}
yarn app -launch {name} Yarnfile
"#
    )
}

/// Why the service cannot run on YARN.
pub fn obstacle(service: &Service) -> Option<String> {
    let remedy = format!("package it with --hiveconf {QUORUM}=HOST");
    (!service.uses_zookeeper()).then(|| format!("On YARN a service needs ZooKeeper: {remedy}"))
}

fn directory(service: &Service) -> String {
    format!("{}/package/LLAP", service.package_directory.trim_end_matches('/'))
}
