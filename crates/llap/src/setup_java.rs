//! `llap setup-java`: prepares the worker that runs Hive's UDF jars.

use std::path::PathBuf;

use crate::Result;

#[derive(clap::Args)]
pub struct Arguments {
    /// The directories of Hive's and Hadoop's jars [default: fetch them with Maven]
    #[arg(long, value_name = "DIR", num_args = 1..)]
    lib: Vec<PathBuf>,
    /// Where to put it, which llap.java.directory must then name [default: ~/.local/share/llap/java]
    #[arg(long, value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let directory = arguments.directory.map_or_else(llap_workers::java::default_directory, Ok)?;
    if arguments.lib.is_empty() {
        eprintln!("Using Hive's jars from Maven. To fetch them takes a few minutes, the first time.");
    }
    llap_workers::java::set_up(&directory, &arguments.lib)?;
    println!("Java functions are ready in {}. Running daemons need no restart.", directory.display());
    Ok(())
}
