//! `llap package`: all that runs a service's daemons on YARN, on Kubernetes or under systemd.
//!
//! Every flag is checked before a file is written. A file that holds the secret or the settings is private.

mod arguments;
mod files;
mod kubernetes;
mod service;
mod systemd;
mod yarn;

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;

pub use arguments::Arguments;
use files::{PRIVATE, PROGRAM, PUBLIC};
use llap_core::Error;
use service::{QUORUM, REGISTRY_USER, SECRET_FILE, Service};

use crate::Result;
use crate::discovery::HOSTS;

pub fn run(arguments: &Arguments) -> Result<()> {
    let service = Service::new(arguments)?;
    let site_file = llap_session::site_file(&service.settings)?;
    let mut texts = vec![
        ("Yarnfile".to_owned(), PUBLIC, yarn::yarnfile(&service, arguments)?.into_bytes()),
        ("run.sh".to_owned(), PROGRAM, yarn::script(&service).into_bytes()),
        (
            "kubernetes.yaml".to_owned(),
            PRIVATE,
            kubernetes::manifests(&service, &arguments.image, &site_file)?.into(),
        ),
        (service.secret_name(), PRIVATE, service.secret.clone()),
    ];
    for component in service.components() {
        let unit = systemd::unit(&service, component);
        texts.push((format!("{}.service", service.name_of(component)), PUBLIC, unit.into_bytes()));
    }
    let obstacle = yarn::obstacle(&service);
    if let Some(obstacle) = obstacle.clone().filter(|_| arguments.start_immediately) {
        return Err(obstacle.into());
    }
    arguments.notices().chain(obstacle).for_each(|notice| eprintln!("Notice: {notice}"));

    let output = create(&arguments.output)?;
    let scratch = arguments.directory.as_deref().map(create).transpose()?;
    files::write(&output.join(service.tarball_name()), PRIVATE, |file| {
        files::tarball(file, &site_file, scratch.as_ref().unwrap_or(&output))
    })?;
    for (name, mode, text) in texts {
        files::write(&output.join(name), mode, |file| file.write_all(&text))?;
    }
    print!("{}", summary(&service, arguments, &output));

    if arguments.start_immediately {
        let script = output.join("run.sh");
        let failure = |cause: String| {
            Error::io(format_args!("launch {} with {}", service.name, script.display()), cause)
        };
        let status = Command::new(&script).status().map_err(|cause| failure(cause.to_string()))?;
        status.success().then_some(()).ok_or_else(|| failure(status.to_string()))?;
    }
    Ok(())
}

/// Gives its absolute path.
fn create(directory: &Path) -> Result<std::path::PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    let path = made.and_then(|()| directory.canonicalize());
    Ok(path.map_err(|cause| Error::io(format_args!("create {}", directory.display()), cause))?)
}

fn summary(service: &Service, arguments: &Arguments, output: &Path) -> String {
    let (name, unit) = (&service.name, service.name_of(&service.daemons));
    let mut settings = vec![(SECRET_FILE, output.join(service.secret_name()).display().to_string())];
    if service.uses_zookeeper() {
        settings.push((HOSTS, format!("@{name}")));
        let keys = [QUORUM, "hive.zookeeper.client.port", "hive.llap.zk.registry.namespace", REGISTRY_USER];
        settings.extend(keys.into_iter().filter_map(|key| Some((key, service.settings.get(key)?.clone()))));
    } else {
        settings.push((HOSTS, kubernetes::hosts(service)));
    }
    settings.extend(arguments.auxjars.clone().map(|jars| ("hive.aux.jars.path", jars)));
    let flag = |(key, value)| format!(" \\\n    --hiveconf {}", quote(&format!("{key}={value}")));
    let flags: String = settings.into_iter().map(flag).collect();
    let hosts =
        if service.uses_zookeeper() { "" } else { " (under systemd, list the hosts in place of the pods)" };
    format!(
        "The package is in {}. There, start its daemons with one of these:
  YARN        ./run.sh
  Kubernetes  kubectl apply -f kubernetes.yaml
  systemd     the commands at the top of {unit}.service
Then start a coordinator{hosts}:
  llap serve --role coordinator --name {name}{flags}
",
        output.display()
    )
}

/// As one word of a shell.
fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
