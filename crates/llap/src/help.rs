//! The examples under each command's `--help`, and the completions for shells.

use std::io::Write;

use clap::Command;
use clap_complete::Shell;

use crate::Result;

/// By command. The first is for `llap` itself.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "llap",
        "
  llap demo                          Try it on generated data
  llap serve                         Take Beeline, JDBC and Python clients
  llap sql -e 'SHOW DATABASES'       Run a statement
  llap help serve                    The flags and examples of one command",
    ),
    (
        "demo",
        "
  llap demo
  llap demo --scale 1 --port 10001",
    ),
    (
        "serve",
        "
  llap serve --data-dir /srv/llap --memory 16g
  llap serve --read-only --hiveconf hive.metastore.uris=thrift://metastore:9083
  llap serve --daemons 3
  llap serve --role daemon --name sales --hiveconf llap.cluster.secret.file=sales.secret",
    ),
    (
        "setup-java",
        "
  llap setup-java
  llap setup-java --lib $HIVE_HOME/lib $HADOOP_HOME/share/hadoop/{common,common/lib,mapreduce}",
    ),
    (
        "sql",
        "
  llap sql
  llap sql -e 'SELECT count(*) FROM sales'
  llap sql -u jdbc:hive2://host:10000/default -n ann -f report.sql --outputformat=csv2",
    ),
    (
        "check",
        "
  llap check --hiveconf hive.metastore.uris=thrift://metastore:9083
  llap check -f report.sql --hivevar day=2026-01-05",
    ),
    (
        "package",
        "
  llap package --name sales --instances 4 --size 32g --executors 8 --hiveconf hive.zookeeper.quorum=zk1
  llap package -n sales -i 4 -s 32g -e 8 --hybrid-instances 2 --queue llap --startImmediately
  llap package -n sales -i 4 -s 32g --image example.com/llap:1 --output sales",
    ),
    (
        "status",
        "
  llap status --name sales
  llap status --name sales --watch --runningNodesThreshold 0.8 --outputFile status.json",
    ),
    (
        "cache",
        "
  llap cache --purge
  llap cache --purge -u jdbc:hive2://host:10000",
    ),
    (
        "passwd",
        "
  llap passwd set ann
  llap passwd --file /etc/llap/passwords list",
    ),
    (
        "settings",
        "
  llap settings > hive-site.xml",
    ),
    (
        "completions",
        "
  llap completions bash > ~/.local/share/bash-completion/completions/llap
  llap completions zsh > ~/.zfunc/_llap
  llap completions fish > ~/.config/fish/completions/llap.fish",
    ),
];

pub fn with_examples(command: Command) -> Command {
    let examples = EXAMPLES.iter().find(|(name, _)| *name == command.get_name());
    let command = match examples {
        Some((_, lines)) => command.after_help(format!("Examples:{lines}")),
        None => command,
    };
    command.mut_subcommands(with_examples)
}

pub fn print_completions(shell: Shell, mut command: Command) -> Result<()> {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "llap", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn print_settings() -> Result<()> {
    Ok(std::io::stdout().write_all(llap_session::annotated_site_file().as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        let command = crate::command();
        for subcommand in command.get_subcommands() {
            assert!(subcommand.get_after_help().is_some(), "{} has no examples", subcommand.get_name());
        }
        for line in EXAMPLES[1..].iter().flat_map(|(_, lines)| lines.trim().lines()) {
            let call = line.split(" > ").next().unwrap();
            let parts = call.split('\'').zip([false, true].into_iter().cycle());
            let words = parts.flat_map(|(part, is_quoted)| match is_quoted {
                true => vec![part],
                false => part.split_whitespace().collect(),
            });
            command.clone().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
