//! The flags of `hive --service llap`, with their short forms and defaults, and a few of our own.

use std::path::PathBuf;

use clap::ArgAction::Help;
use clap::value_parser;

use crate::daemon::DataDir;
use crate::parse_setting;
use crate::serve::parse_size;

const YARN: &str = "YARN";
const JVM: &str = "Accepted with a notice, since only Hive's JVM needs them";

#[derive(clap::Args)]
// In Hive, -h is --auxhbase.
#[command(disable_help_flag = true)]
pub struct Arguments {
    /// The service [default: the @name in hive.llap.daemon.service.hosts, or llap0]
    #[arg(short, long)]
    pub name: Option<String>,
    /// How many daemons run
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=100_000))]
    pub instances: u32,
    /// The memory of a daemon's container [default: --xmx, a fifth more, and --cache]
    #[arg(short, long, value_parser = parse_size)]
    pub size: Option<usize>,
    /// The most of it that the cache holds [default: all that queries leave free]
    #[arg(short, long, value_name = "SIZE", value_parser = |text: &str| llap_session::parse_bytes(text).ok_or("expected a size such as 512m or 8g"))]
    pub cache: Option<usize>,
    /// The memory for queries, which counts only without --size [default: 4g]
    #[arg(short = 'w', long, value_name = "SIZE", value_parser = parse_size)]
    pub xmx: Option<usize>,
    /// A daemon's threads for queries, and so the cores that it asks for [default: 4]
    #[arg(short, long)]
    pub executors: Option<u32>,
    /// Its threads that read files [default: --executors]
    #[arg(short = 't', long)]
    pub iothreads: Option<u32>,
    /// How many members without a cache take the work that is kept off the daemons
    #[arg(long, value_name = "COUNT", default_value_t = 0, value_parser = value_parser!(u32).range(..=100_000))]
    pub hybrid_instances: u32,
    /// The memory of each one's container [default: --size]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub hybrid_size: Option<usize>,
    /// How much the daemons log
    #[arg(short, long, value_name = "LEVEL", default_value = "INFO", value_parser = parse_level)]
    pub loglevel: log::LevelFilter,
    /// A setting of the daemons, in place of that in the site files
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub hiveconf: Vec<(String, String)>,
    /// Where Java is on each node, for users' functions [default: the node's JAVA_HOME]
    #[arg(long = "javaHome", value_name = "DIR")]
    pub java_home: Option<String>,
    /// A variable in the daemons' environment, such as KRB5_CONFIG
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub env: Vec<(String, String)>,
    /// The container image in the manifests for Kubernetes
    #[arg(long, default_value = concat!("llap:", env!("CARGO_PKG_VERSION")))]
    pub image: String,
    /// Where the package goes
    #[arg(long, value_name = "DIR", default_value = concat!("llap-yarn-", env!("CARGO_PKG_VERSION")))]
    pub output: PathBuf,
    /// Where temporary files go [default: --output]
    #[arg(short, long, value_name = "DIR")]
    pub directory: Option<PathBuf>,
    #[command(flatten)]
    pub data_dir: DataDir,
    /// Print help
    #[arg(short = 'H', long, action = Help)]
    help: Option<bool>,

    /// Run run.sh, which first stops a service of this name
    #[arg(short = 'z', long = "startImmediately", help_heading = YARN)]
    pub start_immediately: bool,
    /// The queue [default: hive.llap.daemon.queue.name, or YARN's default]
    #[arg(short, long, help_heading = YARN)]
    pub queue: Option<String>,
    /// YARN ends the service while a smaller share of its daemons runs
    #[arg(long, value_name = "PERCENT", default_value_t = 80, value_parser = value_parser!(u8).range(..=100), help_heading = YARN)]
    pub health_percent: u8,
    /// For how long that may last
    #[arg(long, value_name = "SECONDS", default_value_t = 300, help_heading = YARN)]
    pub health_time_window_secs: u32,
    /// How long after the launch it begins to count
    #[arg(long, value_name = "SECONDS", default_value_t = 400, help_heading = YARN)]
    pub health_init_delay_secs: u32,
    /// 4 puts each daemon on a node of its own, and 0 anywhere
    #[arg(long, value_name = "POLICY", default_value_t = 4, help_heading = YARN)]
    pub service_placement: u8,
    /// The memory of the application master [default: 1024]
    #[arg(short = 'b', long, value_name = "MB", value_parser = value_parser!(u32).range(1..), help_heading = YARN)]
    pub service_am_container_mb: Option<u32>,
    /// A property of the whole service in the Yarnfile
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., value_parser = parse_setting, help_heading = YARN)]
    pub service_appconfig_global: Vec<(String, String)>,
    /// The application master's Kerberos principal
    #[arg(long, value_name = "PRINCIPAL", help_heading = YARN)]
    pub service_principal: Option<String>,
    /// The directory of its keytab on HDFS
    #[arg(long, value_name = "DIR", help_heading = YARN)]
    pub service_keytab_dir: Option<String>,
    /// The keytab's name there
    #[arg(long, value_name = "FILE", help_heading = YARN)]
    pub service_keytab: Option<String>,
    /// Default those three to llap@EXAMPLE.COM and .yarn/keytabs/llap/llap.keytab
    #[arg(long, help_heading = YARN)]
    pub service_default_keytab: bool,

    #[arg(short, long, allow_hyphen_values = true, help_heading = JVM)]
    args: Option<String>,
    #[arg(long, ignore_case = true, value_parser = ["RFA", "query-routing", "console"], help_heading = JVM)]
    logger: Option<String>,
    #[arg(short = 'j', long, value_name = "JARS", help_heading = JVM)]
    pub auxjars: Option<String>,
    #[arg(long, value_name = "BOOL", help_heading = JVM)]
    auxhive: Option<String>,
    #[arg(short = 'h', long, value_name = "BOOL", help_heading = JVM)]
    auxhbase: Option<String>,
    #[arg(short = 'k', long, value_name = "JARS", help_heading = JVM)]
    hbasejars: Option<String>,
}

impl Arguments {
    /// One for each flag that was given and has no effect.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let (no_jars, no_hbase) =
            ("give the jars to the coordinator, which sends them to the daemons", "llap reads no HBase");
        let flags = [
            ("args", self.args.is_some(), "a daemon is no JVM"),
            ("xmx", self.xmx.and(self.size).is_some(), "queries and the cache share --size"),
            ("logger", self.logger.is_some(), "a daemon logs to standard error"),
            ("auxjars", self.auxjars.is_some(), no_jars),
            ("auxhive", self.auxhive.is_some(), no_jars),
            ("auxhbase", self.auxhbase.is_some(), no_hbase),
            ("hbasejars", self.hbasejars.is_some(), no_hbase),
        ];
        let given = flags.into_iter().filter(|(_, is_given, _)| *is_given);
        given.map(|(flag, _, why)| format!("--{flag} has no effect: {why}"))
    }
}

/// Takes Log4j's names too.
fn parse_level(name: &str) -> Result<log::LevelFilter, &'static str> {
    match name.to_ascii_uppercase().as_str() {
        "ALL" => Ok(log::LevelFilter::Trace),
        "FATAL" => Ok(log::LevelFilter::Error),
        name => name.parse().map_err(|_| "expected TRACE, DEBUG, INFO, WARN, ERROR or OFF"),
    }
}
