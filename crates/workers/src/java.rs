//! Sets up and starts the Java worker, whose source is part of the binary and needs Hive's jars.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use llap_core::{Code, Error, Result};
use llap_plan::Sandbox;
use sha2::{Digest, Sha256};

use crate::Options;
use crate::process::{Group, find_program};

const POM: &str = include_str!("../java/pom.xml");
const SOURCES: [(&str, &str); 7] = [
    ("Aggregate.java", include_str!("../java/Aggregate.java")),
    ("ArrayReader.java", include_str!("../java/ArrayReader.java")),
    ("ArrayWriter.java", include_str!("../java/ArrayWriter.java")),
    ("Function.java", include_str!("../java/Function.java")),
    ("TableFormat.java", include_str!("../java/TableFormat.java")),
    ("Wire.java", include_str!("../java/Wire.java")),
    ("Worker.java", include_str!("../java/Worker.java")),
];
/// Holds the `java` program, and then each entry of the class path, a line each.
const LAUNCH_FILE: &str = "launch";
/// What the JVM needs beside its heap.
const OVERHEAD_BYTES: usize = 1 << 30;
/// Hive and Hadoop reach into these.
const OPENED_PACKAGES: [&str; 6] = ["io", "lang", "net", "nio", "util", "util.concurrent"];

/// `llap/java` among the user's data files.
pub fn default_directory() -> Result<PathBuf> {
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let data =
        data.ok_or_else(|| Error::new(Code::InvalidSetting, "Set llap.java.directory: there is no home"))?;
    Ok(data.join("llap/java"))
}

/// Compiles the worker into `directory`, against the jars in `libraries`, or else those that Maven fetches.
pub fn set_up(directory: &Path, libraries: &[PathBuf]) -> Result<()> {
    let failed = |cause| Error::io(format_args!("set up {}", directory.display()), cause);
    let (java, compiler) = (tool("java")?, tool("javac")?);
    let home = std::path::absolute(directory).map_err(failed)?.join(version());
    let (sources, classes) = (home.join("sources"), home.join("classes"));
    [&sources, &classes].into_iter().try_for_each(fs::create_dir_all).map_err(failed)?;

    let mut path = vec![classes.clone()];
    for library in libraries {
        let unreadable = |cause| Error::io(format_args!("read {}", library.display()), cause);
        path.push(library.canonicalize().map_err(unreadable)?.join("*"));
    }
    if libraries.is_empty() {
        let library = home.with_file_name(versioned("jars", POM));
        // The project file goes there last, as a sign that all else has.
        if !library.join("pom.xml").exists() {
            fs::write(sources.join("pom.xml"), POM).map_err(failed)?;
            fetch(&sources, &library)?;
            fs::write(library.join("pom.xml"), POM).map_err(failed)?;
        }
        path.push(library.join("*"));
    }

    SOURCES.iter().try_for_each(|(name, text)| fs::write(sources.join(name), text)).map_err(failed)?;
    let mut compile = Command::new(compiler);
    compile
        .args(["-source", "8", "-target", "8", "-nowarn", "-Xlint:none", "-proc:none", "-d"])
        .arg(&classes);
    compile.arg("-cp").arg(join(&path)?).args(SOURCES.map(|(name, _)| name)).current_dir(&sources);
    run(&mut compile).map_err(|error| {
        error.with_hint("It needs hive-exec, hadoop-common and hadoop-mapreduce-client-core".to_owned())
    })?;
    let lines: Vec<_> = [java].iter().chain(&path).map(|path| path.display().to_string()).collect();
    fs::write(home.join(LAUNCH_FILE), lines.join("\n")).map_err(failed)
}

pub(crate) fn command(group: &Group, sandbox: &Sandbox, options: &Options) -> Result<Command> {
    let directory = options.java_directory.clone().map_or_else(default_directory, Ok)?;
    let launch = fs::read_to_string(directory.join(version()).join(LAUNCH_FILE)).map_err(|_| {
        let message = format!("Java is not set up for this version of llap in {}", directory.display());
        Error::new(Code::Unsupported, message).with_hint("Run `llap setup-java` on each machine".to_owned())
    })?;
    let mut lines = launch.lines().map(PathBuf::from);
    let mut command = group.command(&lines.next().unwrap_or_default(), options.memory_bytes + OVERHEAD_BYTES);
    // As in Hive, its own classes come before users'. Files that were added are found as resources too.
    let jars = sandbox.resources.iter().filter(|it| it.is_jar).map(|it| PathBuf::from(&it.name));
    let path: Vec<_> = lines.chain(jars).chain([".".into()]).collect();
    command.arg(format!("-Xmx{}k", options.memory_bytes >> 10));
    command.args(["-Xms32m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+IgnoreUnrecognizedVMOptions"]);
    command.args(OPENED_PACKAGES.map(|name| format!("--add-opens=java.base/java.{name}=ALL-UNNAMED")));
    command.args(["-Dfile.encoding=UTF-8", "-Duser.timezone=UTC"]);
    command.arg(format!("-Djava.io.tmpdir={}", group.directory().display()));
    command.arg("-cp").arg(join(&path)?).arg("llap.Worker");
    Ok(command)
}

fn fetch(project: &Path, library: &Path) -> Result<()> {
    let mut maven = Command::new(find_program("mvn").ok_or_else(|| {
        Error::new(Code::Io, "Maven (mvn) was not found")
            .with_hint("Install it, or name Hive's and Hadoop's jars with --lib".to_owned())
    })?);
    maven.args(["-B", "-q", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DincludeTypes=jar"]);
    // These hold second copies of classes, and the order of a directory's jars is arbitrary.
    maven.arg("-DexcludeArtifactIds=hadoop-client-api,log4j-web,reload4j,slf4j-reload4j");
    run(maven.arg(format!("-DoutputDirectory={}", library.display())).current_dir(project))
}

/// The directory of these sources' classes.
fn version() -> String {
    versioned("worker", &SOURCES.map(|(_, text)| text).concat())
}

/// Names a directory by what it is made from, so that versions of llap can be set up side by side.
fn versioned(prefix: &str, origin: &str) -> String {
    Sha256::digest(origin)[..6].iter().fold(format!("{prefix}-"), |name, byte| format!("{name}{byte:02x}"))
}

fn tool(name: &str) -> Result<PathBuf> {
    let in_home = std::env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin").join(name));
    in_home.filter(|path| path.is_file()).or_else(|| find_program(name)).ok_or_else(|| {
        Error::new(Code::Io, format!("{name} was not found"))
            .with_hint("Install a JDK, from 8 to 21".to_owned())
    })
}

fn join(path: &[PathBuf]) -> Result<std::ffi::OsString> {
    std::env::join_paths(path).map_err(|cause| Error::io("make a class path", cause))
}

fn run(command: &mut Command) -> Result<()> {
    let action = format!("run {}", command.get_program().display());
    let status = command.status().map_err(|cause| Error::io(&action, cause))?;
    if status.success() { Ok(()) } else { Err(Error::io(&action, status)) }
}
