//! Manifests for Kubernetes: a Secret, and for each component a StatefulSet with its headless Service.
//!
//! The settings travel in the Secret, as base64, so YAML never sees a user's value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::service::{Component, DEFAULT_PORT, PORT, SECRET_FILE, Service, plain};
use crate::Result;

/// That of the Dockerfile.
const USER: u32 = 10001;

pub fn manifests(service: &Service, image: &str, site_file: &str) -> Result<String> {
    let image = plain("--image", image)?;
    let (name, secret, settings) =
        (&service.name, STANDARD.encode(&service.secret), STANDARD.encode(site_file));
    let mut text = format!(
        r#"# kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: Secret
metadata:
  name: llap-{name}
data:
  secret: "{secret}"
  hive-site.xml: "{settings}"
"#
    );
    text.extend(service.components().map(|component| workload(service, component, image)));
    Ok(text)
}

/// The daemons as a coordinator without ZooKeeper lists them. A pod keeps its name, and so its slot.
pub fn hosts(service: &Service) -> String {
    let (set, port) = (service.name_of(&service.daemons), port(service));
    let hosts = (0..service.daemons.instances).map(|number| format!("{set}-{number}.{set}:{port}"));
    hosts.collect::<Vec<_>>().join(",")
}

/// Each pod has an address of its own.
fn port(service: &Service) -> u16 {
    service.port.filter(|port| *port != 0).unwrap_or(DEFAULT_PORT)
}

fn workload(service: &Service, component: &Component, image: &str) -> String {
    let (name, set, port, cores) = (&service.name, service.name_of(component), port(service), service.cores);
    let Component { role, instances, container_mb } = component;
    let labels = json!({"app.kubernetes.io/name": "llap", "app.kubernetes.io/instance": name, "app.kubernetes.io/component": role});
    let (port_text, host) = (port.to_string(), format!("$(POD).{set}.$(NAMESPACE).svc"));
    let own = [
        (PORT, port_text.as_str()),
        (SECRET_FILE, "/etc/llap/secret"),
        ("llap.cluster.advertised.host", host.as_str()),
        ("llap.cluster.instance", "$(POD)"),
    ];
    let item = |value| format!("\n            - {value}");
    let command = service.command(component, "/var/lib/llap/data", &own);
    let arguments: String = command.iter().map(|word| item(json!(word))).collect();
    let variables =
        service.environment.iter().map(|(name, value)| item(json!({"name": name, "value": value})));
    let variables: String = variables.collect();
    format!(
        r#"---
apiVersion: v1
kind: Service
metadata:
  name: {set}
spec:
  clusterIP: None
  # A daemon that drains must still be found, for the rows that it holds.
  publishNotReadyAddresses: true
  selector: {labels}
  ports:
    - {{name: tasks, port: {port}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {set}
spec:
  serviceName: {set}
  replicas: {instances}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {labels}
  template:
    metadata:
      labels: {labels}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{runAsNonRoot: true, runAsUser: {USER}, runAsGroup: {USER}, fsGroup: {USER}}}
      containers:
        - name: llap
          image: "{image}"
          args:{arguments}
          env:{variables}
            - {{name: HIVE_CONF_DIR, value: /etc/llap}}
            - {{name: POD, valueFrom: {{fieldRef: {{fieldPath: metadata.name}}}}}}
            - {{name: NAMESPACE, valueFrom: {{fieldRef: {{fieldPath: metadata.namespace}}}}}}
          ports:
            - {{name: tasks, containerPort: {port}}}
          readinessProbe:
            tcpSocket: {{port: tasks}}
          resources:
            requests: {{cpu: "{cores}", memory: {container_mb}Mi}}
            limits: {{memory: {container_mb}Mi}}
          securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}
          volumeMounts:
            - {{name: settings, mountPath: /etc/llap, readOnly: true}}
            - {{name: data, mountPath: /var/lib/llap}}
      volumes:
        # The mode is 0440.
        - {{name: settings, secret: {{secretName: llap-{name}, defaultMode: 288}}}}
        - {{name: data, emptyDir: {{}}}}
"#
    )
}
