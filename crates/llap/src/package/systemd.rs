//! A systemd unit for one member on a host that has the tarball unpacked.

use super::service::{Component, PORT, SECRET_FILE, Service};

pub fn unit(service: &Service, component: &Component) -> String {
    let (name, unit, role) = (&service.name, service.name_of(component), component.role);
    let (home, tarball, secret) =
        (format!("/opt/llap-{name}"), service.tarball_name(), service.secret_name());
    let port = service.port_on_host(component).to_string();
    let own = [(PORT, port.as_str()), (SECRET_FILE, "${CREDENTIALS_DIRECTORY}/secret")];
    let arguments = service.command(component, "${STATE_DIRECTORY}", &own).join(" \\\n  ");
    let environment = service.environment.iter().map(|(name, value)| format!("Environment={name}={value}\n"));
    let (environment, container_mb) = (environment.collect::<String>(), component.container_mb);
    format!(
        r#"# As root, on each host:
#   mkdir -p {home} && tar xzf {tarball} -C {home} && install -m 600 {secret} {home}/secret
#   cp {unit}.service /etc/systemd/system && systemctl enable --now {unit}

[Unit]
Description=llap {role} of {name}
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart={home}/bin/llap {arguments}
# Only root can read these two. The service gets private copies.
LoadCredential=secret:{home}/secret
LoadCredential=hive-site.xml:{home}/conf/hive-site.xml
Environment=HIVE_CONF_DIR=%d
{environment}DynamicUser=yes
StateDirectory={unit}
StateDirectoryMode=0700
MemoryMax={container_mb}M
LimitNOFILE=1048576
# SIGTERM lets queries end, and these still need the processes of their functions.
KillMode=mixed
Restart=always
RestartSec=3

[Install]
WantedBy=multi-user.target
"#
    )
}
