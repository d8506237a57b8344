//! Every setting that acts or is refused. `SET -v` and `docs/settings.md` come from here.

use super::{Kind, Scope, Setting};

macro_rules! settings {
    ($($name:ident: $scope:ident, $key:literal, $default:literal, $kind:expr, $description:literal;)*) => {
        $(pub const $name: &Setting =
            &Setting { key: $key, default: $default, kind: $kind, scope: Scope::$scope, description: $description };)*
        pub const ACTING: &[&Setting] = &[$($name),*];
    };
}

settings! {
    METASTORE_URIS: Daemon, "hive.metastore.uris", "", Kind::Text,
        "The Hive Metastore to [attach to](warehouse.md), as `thrift://host:port`. Several, with commas, are tried in turn.";
    METASTORE_TIMEOUT: Daemon, "hive.metastore.client.socket.timeout", "600s", Kind::Duration,
        "How long the metastore may take to reply.";
    METASTORE_CONNECT_TIMEOUT: Daemon, "hive.metastore.client.connection.timeout", "10s", Kind::Duration,
        "How long each of its addresses may take to accept a connection and answer a greeting.";
    METASTORE_SASL: Daemon, "hive.metastore.sasl.enabled", "false", Kind::Flag,
        "Whether the metastore is reached [with Kerberos](authentication.md#the-metastore-hdfs-and-zookeeper).";
    METASTORE_PRINCIPAL: Daemon, "hive.metastore.kerberos.principal", "", Kind::Text,
        "Its principal. `_HOST` stands for the host in its URI.";
    HADOOP_AUTHENTICATION: Daemon, "hadoop.security.authentication", "simple", Kind::OneOf(&["simple", "kerberos"]),
        "Under `kerberos`, HDFS and ZooKeeper are reached with Kerberos.";
    RPC_PROTECTION: Daemon, "hadoop.rpc.protection", "authentication", Kind::Text,
        "The protections that a metastore may offer, with commas: `authentication`, `integrity` or `privacy`.";
    AUTHENTICATION: Daemon, "hive.server2.authentication", "NONE", Kind::OneOf(&["NONE", "NOSASL", "PASSWORD", "LDAP", "KERBEROS", "KERBEROS,LDAP", "LDAP,KERBEROS", "KERBEROS,PASSWORD", "PASSWORD,KERBEROS"]),
        "How clients [authenticate](authentication.md): `NONE`, `PASSWORD`, `LDAP` or `KERBEROS`, or `KERBEROS` with one of those two after a comma.";
    PRINCIPAL: Daemon, "hive.server2.authentication.kerberos.principal", "", Kind::Text,
        "The [principal](authentication.md#kerberos) of this process, for clients and towards other services.";
    KEYTAB: Daemon, "hive.server2.authentication.kerberos.keytab", "", Kind::Text,
        "The file of its keys.";
    SPNEGO_PRINCIPAL: Daemon, "hive.server2.authentication.spnego.principal", "", Kind::Text,
        "A further principal that HTTP clients may address, such as `HTTP/_HOST@EXAMPLE.COM`.";
    SPNEGO_KEYTAB: Daemon, "hive.server2.authentication.spnego.keytab", "", Kind::Text,
        "The file of its keys.";
    WEB_PRINCIPAL: Daemon, "hive.server2.webui.spnego.principal", "", Kind::Text,
        "Another, under the name that Hive has for its web pages.";
    WEB_KEYTAB: Daemon, "hive.server2.webui.spnego.keytab", "", Kind::Text,
        "The file of its keys.";
    DAEMON_PRINCIPAL: Daemon, "hive.llap.daemon.service.principal", "", Kind::Text,
        "The principal of a cluster's daemon. By default, HiveServer2's.";
    DAEMON_KEYTAB: Daemon, "hive.llap.daemon.keytab.file", "", Kind::Text,
        "The file of its keys.";
    SASL_PROTECTION: Daemon, "hive.server2.thrift.sasl.qop", "auth", Kind::OneOf(&["auth", "auth-int", "auth-conf"]),
        "Whether a Kerberos client's binary connection is only authenticated, also signed, or also encrypted.";
    NAME_RULES: Daemon, "hadoop.security.auth_to_local", "DEFAULT", Kind::Text,
        "Hadoop's rules for the user that a principal stands for.";
    TRANSPORT: Daemon, "hive.server2.transport.mode", "binary", Kind::OneOf(&["binary", "http", "all"]),
        "Whether clients speak binary Thrift, [Thrift over HTTP](authentication.md#http), or either.";
    HTTP_PORT: Daemon, "hive.server2.thrift.http.port", "10001", Kind::Count,
        "The port for HTTP. 0 picks a free one.";
    HTTP_PATH: Daemon, "hive.server2.thrift.http.path", "cliservice", Kind::Text,
        "The path that its requests go to.";
    COOKIES: Daemon, "hive.server2.thrift.http.cookie.auth.enabled", "true", Kind::Flag,
        "Whether a login over HTTP earns a cookie that stands for it.";
    COOKIE_LIFETIME: Daemon, "hive.server2.thrift.http.cookie.max.age", "86400s", Kind::Duration,
        "How long the cookie holds.";
    COOKIE_DOMAIN: Daemon, "hive.server2.thrift.http.cookie.domain", "", Kind::Text,
        "Its `Domain`.";
    COOKIE_PATH: Daemon, "hive.server2.thrift.http.cookie.path", "/", Kind::Text,
        "Its `Path`.";
    COOKIE_HTTP_ONLY: Daemon, "hive.server2.thrift.http.cookie.is.httponly", "true", Kind::Flag,
        "Whether it is `HttpOnly`.";
    CLIENT_BIND_HOST: Daemon, "hive.server2.thrift.bind.host", "", Kind::Text,
        "The address of the ports for clients. By default, loopback; any other needs authentication.";
    PASSWORD_FILE: Daemon, "llap.password.file", "", Kind::Text,
        "The password file. By default, `passwords` in the data directory.";
    USE_TLS: Daemon, "hive.server2.use.SSL", "false", Kind::Flag,
        "Whether the ports for clients speak only TLS.";
    TLS_CERTIFICATE: Daemon, "llap.tls.certificate.file", "", Kind::Text,
        "Their certificate chain, in PEM.";
    TLS_KEY: Daemon, "llap.tls.key.file", "", Kind::Text,
        "Its private key, in PEM.";
    HISTORY_SIZE: Daemon, "llap.history.size", "1000", Kind::Count,
        "How many ended statements the [history](monitoring.md#history) keeps. 0 keeps none.";
    WEB_HOSTS: Daemon, "llap.web.hosts", "", Kind::Text,
        "Further names, with commas, by which the web port may be called.";
    ALLOW_PROXIES: Daemon, "hive.server2.allow.user.substitution", "true", Kind::Flag,
        "Whether `hadoop.proxyuser.*` lets one authenticated user act for another.";
    LDAP_AUTHORITY: Daemon, "llap.ldap.ca.file", "", Kind::Text,
        "The authority that signed the LDAP server's certificate, in PEM. By default, the system's.";
    READ_ONLY: Daemon, "llap.read.only", "false", Kind::Flag,
        "Whether every change to data or schema is refused, as with `llap serve --read-only`.";
    AUTHORIZATION: Daemon, "hive.security.authorization.enabled", "false", Kind::Flag,
        "Whether [privileges, row filters and masks](security.md) are enforced. Authentication turns it on too.";
    ADMINS: Daemon, "hive.users.in.admin.role", "", Kind::Text,
        "The users, with commas between them, who may `SET ROLE ADMIN`.";
    RESTRICTED: Daemon, "hive.conf.restricted.list", "", Kind::Text,
        "Under authorization, the beginnings of the names of settings that no session may change.";
    RANGER_POLICIES: Daemon, "llap.ranger.policy.file", "", Kind::Text,
        "An [export of Apache Ranger's policies](security.md#ranger), which is read again when it changes.";
    AUDIT_LOG: Daemon, "llap.audit.log", "", Kind::Text,
        "The file of the [audit log](security.md#audit-log). Under authorization it is `audit.jsonl` in the data directory by default.";
    AUXILIARY_JARS: Daemon, "hive.aux.jars.path", "", Kind::Text,
        "Jars, or directories of them, with commas, that all sessions' [functions and formats](user-functions.md) can use.";
    PUBLIC_FUNCTIONS: Daemon, "llap.functions.public", "", Kind::Text,
        "The permanent functions that every user may call: `db.name`, `db.*` or `*`, with commas.";
    JAVA_DIRECTORY: Daemon, "llap.java.directory", "", Kind::Text,
        "What `llap setup-java` has filled. By default, `~/.local/share/llap/java`.";
    PYTHON: Daemon, "llap.python.executable", "python3", Kind::Text,
        "The interpreter of Python functions. It needs pyarrow.";
    WORKER_USER: Daemon, "llap.worker.user", "", Kind::Text,
        "The operating-system user that users' code runs as. By default, the daemon's.";
    WORKER_MEMORY: Daemon, "llap.worker.memory", "2g", Kind::Bytes,
        "The most that each process of users' code takes, beside the daemon's own limit. For Java it is the heap.";
    WORKER_TIMEOUT: Daemon, "llap.worker.timeout", "300s", Kind::Duration,
        "How long such a process may take over a batch, or a script neither read nor write. 0 is for ever.";
    WORKER_IDLE_TIMEOUT: Daemon, "llap.worker.idle.timeout", "600s", Kind::Duration,
        "How long an idle Java or Python worker is kept. 0 is for ever.";
    CACHE_SIZE: Daemon, "hive.llap.io.memory.size", "", Kind::Bytes,
        "The most that the cache holds, such as `4g`. By default, all the memory that queries leave free.";
    DISK_CACHE: Daemon, "hive.llap.io.allocator.mmap", "false", Kind::Flag,
        "Whether the cache has a [second tier on disk](storage.md#on-disk), which outlasts a restart.";
    DISK_CACHE_PATH: Daemon, "hive.llap.io.allocator.mmap.path", "", Kind::Text,
        "The local directory in which that tier makes `llap-cache`. By default, the data directory.";
    DISK_CACHE_SIZE: Daemon, "llap.cache.disk.size", "10g", Kind::Bytes,
        "The most that it takes there, and at least `16m`. After a change it starts empty.";
    SPILL_DIRECTORY: Daemon, "llap.spill.directory", "", Kind::Text,
        "Where rows go that do not fit in memory. By default, in the data directory.";
    SPILL_THRESHOLD: Daemon, "llap.spill.threshold", "", Kind::Bytes,
        "The size beyond which an operator spills even if memory is free. For testing.";
    USE_LRFU: Daemon, "hive.llap.io.use.lrfu", "true", Kind::Flag,
        "Whether the cache evicts by LRFU. If not, it evicts the oldest entry.";
    LRFU_LAMBDA: Daemon, "hive.llap.io.lrfu.lambda", "0.000001", Kind::Fraction,
        "How fast the cache forgets uses: 0 evicts the least frequently used, 1 the least recently used.";
    IO_THREADS: Daemon, "hive.llap.io.threadpool.size", "", Kind::Threads,
        "The threads that read and decode files. By default, one for each core.";
    EXECUTORS: Daemon, "hive.llap.daemon.num.executors", "", Kind::Threads,
        "How many threads compute for queries at once. By default, one for each core.";
    RUNNING_QUERIES: Daemon, "hive.server2.async.exec.threads", "100", Kind::Threads,
        "How many queries run at once outside the pools of a resource plan.";
    QUEUED_QUERIES: Daemon, "hive.server2.async.exec.wait.queue.size", "100", Kind::Count,
        "How many more may wait, there and for each pool. The next is refused.";
    ANY_POOL: Daemon, "hive.server2.wm.allow.any.pool.via.jdbc", "false", Kind::Flag,
        "Whether `wmpool` may name a pool that the user is not mapped to.";
    STATIC_GROUPS: Daemon, "hadoop.user.group.static.mapping.overrides", "", Kind::Text,
        "Users' groups, such as `ann=bi,etl;bob=bi`. Other users have those of the operating system.";
    CONNECTIONS: Daemon, "hive.server2.thrift.max.worker.threads", "4000", Kind::Count,
        "How many connections may be open.";
    IDLE_SESSION: Daemon, "hive.server2.idle.session.timeout", "4h", Kind::Duration,
        "How long an unused session is kept. 0 is no limit.";
    OPERATIONS_KEEP_SESSION: Daemon, "hive.server2.idle.session.check.operation", "true", Kind::Flag,
        "Whether a session with an open statement counts as used.";
    IDLE_OPERATION: Daemon, "hive.server2.idle.operation.timeout", "2h", Kind::Duration,
        "How long an unused result is kept. A negative time also cancels a statement that is not polled. 0 is no limit.";
    IDLE_CHECK_INTERVAL: Daemon, "hive.server2.session.check.interval", "15m", Kind::Duration,
        "How often unused sessions and results are looked for. 0 is never.";
    DRAIN_TIMEOUT: Daemon, "hive.server2.graceful.stop.timeout", "20s", Kind::Duration,
        "How long statements may go on after SIGTERM.";
    WORKER: Daemon, "llap.compactor.worker", "auto", Kind::OneOf(&["auto", "true", "false"]),
        "Whether this daemon runs the compactions that are queued. Under `auto`, it leaves a metastore's to Hive.";
    INITIATOR: Daemon, "hive.compactor.initiator.on", "true", Kind::Flag,
        "Whether writes lead to compactions by themselves. This and the next five concern the embedded catalog.";
    INITIATOR_INTERVAL: Daemon, "hive.compactor.check.interval", "300s", Kind::Duration,
        "How long after a write the initiator looks at its partitions.";
    DELTA_COUNT: Daemon, "hive.compactor.delta.num.threshold", "10", Kind::Count,
        "More deltas than this in a partition start a minor compaction.";
    DELTA_SHARE: Daemon, "hive.compactor.delta.pct.threshold", "0.1", Kind::Fraction,
        "Deltas of more than this share of their base's size start a major compaction.";
    CLEANER: Daemon, "hive.compactor.cleaner.on", "true", Kind::Flag,
        "Whether the directories that no reader needs are removed.";
    CLEANER_INTERVAL: Daemon, "hive.compactor.cleaner.run.interval", "5000ms", Kind::Duration,
        "How often the cleaner runs while it has work.";
    WAREHOUSE: Daemon, "hive.metastore.warehouse.dir", "", Kind::Text,
        "Where new databases and managed tables go, on any store. By default, `warehouse` in the data directory.";
    EXTERNAL_WAREHOUSE: Daemon, "hive.metastore.warehouse.external.dir", "", Kind::Text,
        "Where new databases and their external tables go instead.";
    DEFAULT_STORE: Daemon, "fs.defaultFS", "file:///", Kind::Text,
        "The store of a location that has no scheme. [Storage](storage.md#stores) lists the settings of each store.";
    TRASH_MINUTES: Daemon, "fs.trash.interval", "0", Kind::Text,
        "Above 0, dropped and overwritten files go to Hadoop's trash.";
    STORE_TIMEOUT: Daemon, "llap.store.timeout.seconds", "30", Kind::Count,
        "How long one request to HDFS or an object store may take.";
    STORE_RETRIES: Daemon, "llap.store.retries", "7", Kind::Count,
        "How often such a request is repeated after a failure of the network or the server.";

    SERVICE_HOSTS: Daemon, "hive.llap.daemon.service.hosts", "", Kind::Text,
        "Where a coordinator finds the daemons of its [cluster](cluster.md). A session can [pick another service](deploy.md#several-services).";
    OTHER_SERVICES: Daemon, "llap.cluster.other.services", "", Kind::Text,
        "The services in ZooKeeper that a session may pick instead, each with its secret: `etl=/etc/llap/etl.secret,bi`.";
    INSTANCE: Daemon, "llap.cluster.instance", "", Kind::Text,
        "A name that a daemon shares only with those that it replaces, whose slot in ZooKeeper it then takes.";
    IS_EXECUTOR: Daemon, "llap.cluster.executor", "false", Kind::Flag,
        "Whether it is listed among the service's executors, and not its daemons. `--role executor` sets it.";
    RPC_PORT: Daemon, "hive.llap.daemon.rpc.port", "15001", Kind::Count,
        "The port on which a daemon takes tasks and serves their rows. 0 picks a free one.";
    BIND_HOST: Daemon, "llap.cluster.bind.host", "127.0.0.1", Kind::Text,
        "The address on which it listens. `0.0.0.0` is all.";
    ADVERTISED_HOST: Daemon, "llap.cluster.advertised.host", "", Kind::Text,
        "The name under which it is listed in ZooKeeper. By default that address, or for all the machine's name.";
    QUORUM: Daemon, "hive.zookeeper.quorum", "", Kind::Text,
        "The servers of [ZooKeeper](deploy.md#zookeeper), such as `a,b,c:2182`.";
    QUORUM_PORT: Daemon, "hive.zookeeper.client.port", "2181", Kind::Count,
        "The port of those that name none.";
    QUORUM_TIMEOUT: Daemon, "hive.zookeeper.session.timeout", "10s", Kind::Duration,
        "How long a silent process stays listed there. A bare number is in milliseconds.";
    QUORUM_KERBEROS: Daemon, "hive.zookeeper.kerberos.enabled", "true", Kind::Flag,
        "Whether `hadoop.security.authentication=kerberos` also holds for ZooKeeper.";
    QUORUM_PRINCIPAL: Daemon, "llap.zookeeper.server.principal", "zookeeper/_HOST", Kind::Text,
        "The principal of its servers. `_HOST` stands for the name in the quorum.";
    REGISTRY_NAMESPACE: Daemon, "hive.llap.zk.registry.namespace", "", Kind::Text,
        "The directory there under which daemons are listed. By default `llap-unsecure`, or `llap-sasl` with Kerberos.";
    REGISTRY_USER: Daemon, "hive.llap.zk.registry.user", "", Kind::Text,
        "The user under whom they are listed. By default, the process's own.";
    DISCOVERY: Daemon, "hive.server2.support.dynamic.service.discovery", "", Kind::Flag,
        "Whether clients can find this server in ZooKeeper. By default, only a coordinator that finds its daemons there.";
    DISCOVERY_NAMESPACE: Daemon, "hive.server2.zookeeper.namespace", "hiveserver2", Kind::Text,
        "The `zooKeeperNamespace` in which they find it.";
    SECRET_FILE: Daemon, "llap.cluster.secret.file", "", Kind::Text,
        "The credential that all members of a cluster share.";
    CLUSTER_CERTIFICATE: Daemon, "llap.cluster.tls.certificate.file", "", Kind::Text,
        "A daemon's certificate chain, in PEM.";
    CLUSTER_KEY: Daemon, "llap.cluster.tls.key.file", "", Kind::Text,
        "Its private key, in PEM.";
    CLUSTER_AUTHORITY: Daemon, "llap.cluster.tls.ca.file", "", Kind::Text,
        "The authority that signed the daemons' certificates, in PEM. With it, members speak only TLS.";
    MEMBER_TIMEOUT: Daemon, "llap.cluster.timeout", "5s", Kind::Duration,
        "How long a daemon may be silent before its work goes to the others.";
    SHORT_LIVED_EXECUTORS: Daemon, "llap.cluster.short.lived.executors", "2", Kind::Threads,
        "How many processes a coordinator starts for a query that is kept off the daemons.";
    SHORT_LIVED_MEMORY: Daemon, "llap.cluster.short.lived.memory", "1g", Kind::Bytes,
        "The memory of each, beside the coordinator's own.";
    TASKS_ONLY: Daemon, "llap.cluster.tasks.only", "false", Kind::Flag,
        "Whether the cached tables are those of coordinators, and not of its own catalog. `--role daemon` sets it.";
    SIMULATED_DAEMONS: Daemon, "llap.cluster.simulated.daemons", "0", Kind::Count,
        "Above 0, queries run as stages inside this process. For testing.";

    EXECUTION_MODE: Session, "hive.llap.execution.mode", "all", Kind::OneOf(&["none", "map", "all", "only", "auto"]),
        "Whether a coordinator sends a query to the daemons or to [short-lived executors](cluster.md#short-lived-executors).";
    MOST_AUTO_BYTES: Session, "hive.llap.auto.max.input.size", "10737418240", Kind::Limit,
        "Under `auto`, the size of the files beyond which a query is kept off the daemons. -1 is no limit.";
    MOST_AUTO_OUTPUT: Session, "hive.llap.auto.max.output.size", "1073741824", Kind::Limit,
        "The same for the estimated size of the rows that any of its stages gives.";
    DAEMONS_WRITE: Session, "llap.cluster.daemons.write", "true", Kind::Flag,
        "Whether daemons [write the files](cluster.md#writes) of an insert. If not, the coordinator does.";
    STAGE_FILTERS: Session, "hive.tez.dynamic.semijoin.reduction", "true", Kind::Flag,
        "Whether the keys of a join filter the scans of earlier stages.";
    LOCAL_MODE: Session, "hive.exec.mode.local.auto", "true", Kind::Flag,
        "Whether a coordinator runs small queries itself.";
    LOCAL_BYTES: Session, "hive.exec.mode.local.auto.inputbytes.max", "134217728", Kind::Limit,
        "The size of the files that a small query reads at most.";
    LOCAL_FILES: Session, "hive.exec.mode.local.auto.input.files.max", "", Kind::Limit,
        "Their number. By default there is no limit.";
    BROADCAST_BYTES: Session, "hive.auto.convert.join.noconditionaltask.size", "67108864", Kind::Limit,
        "The size up to which every daemon has all of a join's smaller input.";
    REDUCERS_BY_SIZE: Session, "hive.tez.auto.reducer.parallelism", "true", Kind::Flag,
        "Whether the estimated size of an exchange decides among how many daemons it is dealt. If not, all.";
    REDUCER_BYTES: Session, "hive.exec.reducers.bytes.per.reducer", "8388608", Kind::Limit,
        "The size that is worth one more daemon.";
    MOST_PARTITION_FACTOR: Session, "hive.tez.max.partition.factor", "2.0", Kind::Factor,
        "An exchange is planned for this many times its estimated size.";
    LEAST_PARTITION_FACTOR: Session, "hive.tez.min.partition.factor", "0.25", Kind::Factor,
        "If its true size is less, fewer daemons read it, down to those for this many times the estimate.";
    MOST_REDUCERS: Session, "hive.exec.reducers.max", "1009", Kind::Limit,
        "The most daemons that an exchange is dealt among.";

    CACHE_ENABLED: Session, "hive.llap.io.enabled", "true", Kind::Flag,
        "Whether queries use the cache.";
    OBJECT_CACHE: Session, "hive.llap.object.cache.enabled", "true", Kind::Flag,
        "Whether queries share the tables of joins whose inputs and files are the same.";
    RESULTS_CACHE: Session, "hive.query.results.cache.enabled", "true", Kind::Flag,
        "Whether a query reuses the result, the plan and the compiled code of an earlier one.";
    RESULTS_BYTES: Daemon, "hive.query.results.cache.max.size", "2147483648", Kind::Limit,
        "The most that kept results take. They never take more than one part in 32 of the memory.";
    RESULT_BYTES: Session, "hive.query.results.cache.max.entry.size", "10485760", Kind::Limit,
        "A larger result is not kept.";
    PRINT_SUMMARY: Session, "hive.tez.exec.print.summary", "false", Kind::Flag,
        "Whether a query's log ends with the time and the cache hits of each stage.";
    IN_PLACE_PROGRESS: Session, "hive.server2.in.place.progress", "true", Kind::Flag,
        "Whether clients are told the progress of a statement that takes over a quarter of a second.";
    COST_BASED: Session, "hive.cbo.enable", "true", Kind::Flag,
        "Whether the optimizer applies its optional rules, such as join ordering.";
    PUSH_FILTERS: Session, "hive.optimize.ppd", "true", Kind::Flag,
        "Whether conditions move down to joins and scans. `hive.cbo.enable` leaves this rule alone.";
    PUSH_TO_STORAGE: Session, "hive.optimize.ppd.storage", "true", Kind::Flag,
        "Whether scans skip the parts of a file that its statistics and Bloom filters rule out.";
    USE_INDEXES: Session, "hive.optimize.index.filter", "true", Kind::Flag,
        "The same. Both must be true.";
    DISABLED_RULES: Session, "llap.optimizer.disabled.rules", "", Kind::Rules,
        "Optional rules to turn off, such as `join_order,eager_aggregation`.";
    FUSION: Session, "llap.execution.fusion", "true", Kind::Flag,
        "Whether operators work on encoded data, fused with the scan. Turn it off to check an answer.";
    VECTORIZED: Session, "hive.vectorized.execution.enabled", "true", Kind::Flag,
        "The same. Both must be true.";
    CODEGEN: Session, "llap.execution.codegen", "auto", Kind::OneOf(&["auto", "always", "never"]),
        "When an aggregate's arithmetic is compiled to machine code: `auto` (where that saves time), `always` or `never`.";
    FLIGHT_PORT: Daemon, "llap.flight.port", "", Kind::Count,
        "The port of [Flight SQL](flight.md), as with `llap serve --flight-port`. 0 picks a free one. By default there is none.";
    FLIGHT_ENDPOINTS: Session, "llap.flight.endpoints", "8", Kind::Count,
        "The most endpoints that one daemon gives a [Flight SQL](flight.md) result. With 1, no result has more, even on a cluster.";
    FLIGHT_ENDPOINT_BYTES: Session, "llap.flight.endpoint.size", "32m", Kind::Bytes,
        "A result gets one endpoint for each this much of its estimated size.";
    FLIGHT_TICKET_LIFETIME: Session, "llap.flight.ticket.lifetime", "10m", Kind::Duration,
        "How soon a client must begin to read each endpoint. At most, and with 0, it is a day.";
    FLIGHT_TICKET_REUSE: Session, "llap.flight.ticket.reuse", "false", Kind::Flag,
        "Whether a result in parts keeps its snapshot after it has been read, until its tickets expire or its session ends.";
    FLIGHT_TIMESTAMPS: Session, "llap.flight.timestamps", "microseconds", Kind::OneOf(&["microseconds", "truncated", "nanoseconds"]),
        "The unit of timestamps in Flight SQL's results: `microseconds`, `nanoseconds`, or `truncated` to microseconds.";
    PLAN_ROUND_TRIP: Session, "llap.plan.round.trip", "false", Kind::Flag,
        "Whether each plan is serialized and read back before it runs. For testing.";
    USE_STATISTICS: Session, "hive.compute.query.using.stats", "true", Kind::Flag,
        "Whether `min` and `max` may come from the footers of ORC and Parquet files.";
    GATHER_STATISTICS: Session, "hive.stats.autogather", "true", Kind::Flag,
        "Whether inserts gather statistics.";

    TIME_ZONE: Session, "hive.local.time.zone", "LOCAL", Kind::Zone,
        "The session's time zone. `LOCAL` is the machine's.";
    NULLS_LAST: Session, "hive.default.nulls.last", "true", Kind::Flag,
        "Whether NULL sorts as the greatest value.";
    GROUP_BY_POSITION: Session, "hive.groupby.position.alias", "false", Kind::Flag,
        "Whether a number in `GROUP BY` is a position in the select list.";
    ORDER_BY_POSITION: Session, "hive.orderby.position.alias", "true", Kind::Flag,
        "Whether a number in `ORDER BY` is a position in the select list.";
    BOTH_BY_POSITION: Session, "hive.groupby.orderby.position.alias", "false", Kind::Flag,
        "Turns on both of the settings above.";
    UNIQUE_COLUMN_NAMES: Session, "hive.resultset.use.unique.column.names", "true", Kind::Flag,
        "Whether `SELECT *` names a column `table.column`.";
    TYPE_SAFETY: Session, "hive.strict.checks.type.safety", "true", Kind::Flag,
        "Whether comparisons that lose digits, such as a `BIGINT` with a string, are refused.";
    ORDER_NEEDS_LIMIT: Session, "hive.strict.checks.orderby.no.limit", "false", Kind::Flag,
        "Whether `ORDER BY` without `LIMIT` is refused.";
    OFFSET_NEEDS_ORDER: Session, "hive.strict.checks.offset.no.orderby", "false", Kind::Flag,
        "Whether an offset without `ORDER BY` is refused.";
    NEEDS_PARTITION_FILTER: Session, "hive.strict.checks.no.partition.filter", "false", Kind::Flag,
        "Whether reading a partitioned table with no condition on its partitions is refused.";
    NO_PRODUCTS: Session, "hive.strict.checks.cartesian.product", "false", Kind::Flag,
        "Whether a join without an equality is refused, unless one side is a single row.";
    MAPRED_MODE: Session, "hive.mapred.mode", "", Kind::Text,
        "`strict` turns all of `hive.strict.checks.*` on, and any other value turns them off.";
    TIMEOUT: Session, "hive.query.timeout.seconds", "0s", Kind::Duration,
        "How long a statement may run before it is cancelled. 0 is no limit.";
    QUERY_TAG: Session, "hive.query.tag", "", Kind::Text,
        "A name by which `KILL QUERY` can find the session's statements.";
    QUOTED_IDENTIFIERS: Session, "hive.support.quoted.identifiers", "column", Kind::OneOf(&["column", "none"]),
        "Under `none`, a quoted name in a select list is a regular expression for columns.";
    STRICT_TIMESTAMPS: Session, "hive.strict.timestamp.conversion", "true", Kind::Flag,
        "Whether casts between numbers and dates or timestamps are refused.";
    SUBSTITUTE: Session, "hive.variable.substitute", "true", Kind::Flag,
        "Whether `${...}` in a statement is replaced.";
    ORC_BY_POSITION: Session, "orc.force.positional.evolution", "true", Kind::Flag,
        "Whether an ORC file's columns match the table's by position. If not, by name.";
    EXTENDED_BOOLEANS: Session, "hive.lazysimple.extended_boolean_literal", "false", Kind::Flag,
        "Whether `t`, `f`, `1` and `0` in a text file are booleans.";

    VIEW_REWRITING: Session, "hive.materializedview.rewriting", "true", Kind::Flag,
        "Whether queries are answered from [materialized views](materialized-views.md).";
    VIEW_WINDOW: Session, "hive.materializedview.rewriting.time.window", "0min", Kind::Duration,
        "The `rewriting.time.window` of a materialized view that is created without one. It does not act on queries.";
    INCREMENTAL_REBUILD: Session, "hive.materializedview.rebuild.incremental", "true", Kind::Flag,
        "Whether `REBUILD` reads only new rows where it can.";
    VIEW_FORMAT: Session, "hive.materializedview.fileformat", "ORC", Kind::Format,
        "The format of a materialized view created without `STORED AS`.";
    VIEW_REFRESH_PERIOD: Daemon, "hive.server2.materializedviews.registry.refresh.period", "60s", Kind::Duration,
        "How long it may take until queries use a view that another program has created or rebuilt in the metastore.";

    EXCLUSIVE_WRITES: Session, "hive.txn.xlock.write", "true", Kind::Flag,
        "Whether `UPDATE`, `DELETE` and `MERGE` wait for each other. If not, the later of two in one partition fails.";
    LOCK_TIMEOUT: Session, "llap.lock.timeout", "3600s", Kind::Duration,
        "How long a statement waits for its locks. 0 is no limit.";

    DYNAMIC_PARTITIONS: Session, "hive.exec.dynamic.partition", "true", Kind::Flag,
        "Whether an insert may take partition values from its rows.";
    DYNAMIC_PARTITION_MODE: Session, "hive.exec.dynamic.partition.mode", "nonstrict",
        Kind::Text, "Under `strict`, an insert must give one partition value.";
    MAX_DYNAMIC_PARTITIONS: Session, "hive.exec.max.dynamic.partitions", "1000", Kind::Count,
        "The most partitions that one insert may write.";
    MAX_DYNAMIC_PARTITIONS_PER_NODE: Session, "hive.exec.max.dynamic.partitions.pernode", "", Kind::Count,
        "The same limit, for each daemon. By default there is none.";
    SORT_DYNAMIC_PARTITIONS: Session, "hive.optimize.sort.dynamic.partition", "false", Kind::Flag,
        "Whether an insert sorts its rows by partition, which gives larger stripes when there are very many.";
    COMPRESS_OUTPUT: Session, "hive.exec.compress.output", "false", Kind::Flag,
        "Whether text and Avro files are written compressed.";
    OUTPUT_CODEC: Session, "mapreduce.output.fileoutputformat.compress.codec",
        "org.apache.hadoop.io.compress.DefaultCodec", Kind::Codec, "The codec of compressed text.";
    OLD_OUTPUT_CODEC: Session, "mapred.output.compression.codec", "org.apache.hadoop.io.compress.DefaultCodec",
        Kind::Codec, "An older name, which counts while the setting above has its default.";
    DEFAULT_FORMAT: Session, "hive.default.fileformat", "TextFile", Kind::Format,
        "The format of a table created without `STORED AS`.";
    DEFAULT_MANAGED_FORMAT: Session, "hive.default.fileformat.managed", "none", Kind::Format,
        "The same, for a table created without `EXTERNAL`.";
    CREATE_AS_ACID: Session, "hive.create.as.acid", "false", Kind::Flag,
        "Whether an ORC table created without `EXTERNAL` is a full transactional table, unless it is sorted.";
    CREATE_AS_INSERT_ONLY: Session, "hive.create.as.insert.only", "false", Kind::Flag,
        "Whether any other table created without `EXTERNAL` is an insert-only transactional table.";
    DELTA_APPLICATION: Session, "spark.databricks.delta.write.txnAppId", "", Kind::Text,
        "The name under which the session's writes to [Delta tables](delta.md#streaming-writers) are made at most once.";
    DELTA_APPLICATION_VERSION: Session, "spark.databricks.delta.write.txnVersion", "", Kind::Text,
        "The number of the next such write. It does nothing if the table has had this number or a greater one.";
    DELTA_MERGES_SCHEMA: Session, "spark.databricks.delta.schema.autoMerge.enabled", "false", Kind::Flag,
        "Whether an insert adds to a Delta table the columns that it lists and the table lacks.";
    DELTA_CHECKS_RETENTION: Session, "spark.databricks.delta.retentionDurationCheck.enabled", "true", Kind::Flag,
        "Whether `VACUUM` refuses to retain less than the table's `delta.deletedFileRetentionDuration`.";
    DELTA_RETRIES: Session, "llap.delta.conflict.retries", "20", Kind::Count,
        "How often a statement runs again after another process's commit to a Delta table has conflicted with it.";
    CHECK_MERGE_CARDINALITY: Session, "hive.merge.cardinality.check", "true", Kind::Flag,
        "Whether `MERGE` fails when two source rows match one row. If not, each of them acts on it.";
    DROP_IGNORES_MISSING: Session, "hive.exec.drop.ignorenonexistent", "true", Kind::Flag,
        "Whether dropping a missing table, view or partition succeeds without `IF EXISTS`.";
    CHECK_TYPE_CHANGES: Session, "hive.metastore.disallow.incompatible.col.type.changes", "true", Kind::Flag,
        "Whether `ALTER TABLE` refuses to change a column to a type that cannot hold its values.";
    PARTIAL_CONSUMPTION: Session, "hive.exec.script.allow.partial.consumption", "false", Kind::Flag,
        "Whether a `TRANSFORM` script may end before it has read all its rows.";
    CONCATENATE_EXTERNAL: Session, "hive.concatenate.external.table", "false", Kind::Flag,
        "Whether `CONCATENATE` may rewrite the files of an external table.";
    MSCK_PATH_VALIDATION: Session, "hive.msck.path.validation", "throw", Kind::OneOf(&["throw", "skip"]),
        "What `MSCK` does with a directory whose name is not a partition's.";
}

/// Settings that would change a result or guard data, and the one value of each that we honour.
pub const FIXED: &[(&str, &str)] = &[
    ("hive.autogen.columnalias.prefix.includefuncname", "false"),
    ("hive.autogen.columnalias.prefix.label", "_c"),
    ("hive.avro.proleptic.gregorian.default", "false"),
    ("hive.avro.timestamp.legacy.conversion.enabled", "true"),
    ("hive.avro.timestamp.skip.conversion", "false"),
    ("hive.compat", "0.12"),
    ("hive.constraint.notnull.enforce", "true"),
    ("hive.create.as.external.legacy", "false"),
    ("hive.datetime.formatter", "DATETIME"),
    ("hive.datetime.formatter.resolver.style", "SMART"),
    ("hive.display.partition.cols.separately", "true"),
    ("hive.error.on.empty.partition", "false"),
    ("hive.exec.default.partition.name", "__HIVE_DEFAULT_PARTITION__"),
    ("hive.exec.schema.evolution", "true"),
    ("hive.external.table.purge.default", "false"),
    ("hive.metastore.limit.partition.request", "-1"),
    ("hive.parquet.date.proleptic.gregorian", "false"),
    ("hive.parquet.date.proleptic.gregorian.default", "false"),
    ("hive.parquet.timestamp.legacy.conversion.enabled", "true"),
    ("hive.parquet.timestamp.skip.conversion", "true"),
    ("hive.parquet.write.int64.timestamp", "false"),
    ("hive.script.recordreader", "org.apache.hadoop.hive.ql.exec.TextRecordReader"),
    ("hive.script.recordwriter", "org.apache.hadoop.hive.ql.exec.TextRecordWriter"),
    ("hive.script.serde", "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"),
    ("hive.transform.escape.input", "false"),
    ("hive.variable.substitute.depth", "40"),
    ("mapred.input.dir.recursive", "true"),
    ("mapreduce.input.fileinputformat.input.dir.recursive", "true"),
    ("orc.proleptic.gregorian", "false"),
    ("orc.proleptic.gregorian.default", "false"),
    ("parquet.column.index.access", "false"),
    ("textinputformat.record.delimiter", ""),
];
