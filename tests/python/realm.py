"""A Kerberos realm on a real MIT KDC, on a loopback port."""

import contextlib
import os
import socket
import subprocess

from support import free_ports, require, run, succeeded, wait_until

NAME = "LLAP.TEST"


class Realm:
    """Its `environment` leads programs to it, and away from the machine's own realm and tickets."""

    def __init__(self, directory):
        self.directory, self.port = directory, free_ports(1)
        conf, address = directory / "krb5.conf", f"127.0.0.1:{self.port}"
        conf.write_text(
            f"[libdefaults]\ndefault_realm = {NAME}\ndns_lookup_kdc = false\ndns_lookup_realm = false\n"
            'dns_canonicalize_hostname = false\nrdns = false\nqualify_shortname = ""\n'
            f"[realms]\n{NAME} = {{\nkdc = {address}\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n"
            f"database_name = {directory}/principals\nkey_stash_file = {directory}/stash\n}}\n"
            f"[logging]\nkdc = FILE:{directory}/kdc.log\n"
        )
        # Without it, Beeline does not look for tickets.
        (directory / "core-site.xml").write_text(
            "<configuration><property><name>hadoop.security.authentication</name><value>kerberos</value>"
            "</property></configuration>"
        )
        self.environment = {
            "KRB5_CONFIG": str(conf),
            "KRB5_KDC_PROFILE": str(conf),
            "KRB5RCACHEDIR": str(directory),
            "KRB5CCNAME": f"FILE:{directory}/no-tickets",
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={conf}",
        }

    @contextlib.contextmanager
    def running(self):
        require("krb5kdc", "kdb5_util", "kadmin.local", "kinit")
        self._run("kdb5_util", "create", "-s", "-P", "master")

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        with subprocess.Popen(["krb5kdc", "-n"], env=os.environ | self.environment) as kdc:
            try:
                wait_until(listens)
                yield self
            finally:
                kdc.terminate()

    def keytab(self, principal, *options):
        """Adds the principal, unless it is there."""
        path = self.directory / f"{principal.replace('/', '.')}.keytab"
        if not path.exists():
            self._run("kadmin.local", "addprinc", "-randkey", *options, principal)
            self.roll_key(principal)
        return path

    def roll_key(self, principal):
        """Adds a new key to the principal's keytab. The KDC knows only that one from then on."""
        path = self.directory / f"{principal.replace('/', '.')}.keytab"
        self._run("kadmin.local", "ktadd", "-k", path, principal)

    def kinit(self, principal):
        """The environment of a client that has fresh tickets."""
        keytab = self.keytab(principal)
        cache = f"FILE:{keytab.with_suffix('.tickets')}"
        self._run("kinit", "-c", cache, "-k", "-t", keytab, principal)
        return os.environ | {"KRB5CCNAME": cache, "HADOOP_CONF_DIR": str(self.directory)}

    def identity(self, service="hive", *options):
        """The settings that make llap `service/localhost`."""
        return [
            "hive.server2.thrift.bind.host=localhost",
            f"hive.server2.authentication.kerberos.principal={service}/_HOST@{NAME}",
            f"hive.server2.authentication.kerberos.keytab={self.keytab(f'{service}/localhost', *options)}",
        ]

    def logins(self, principal):
        """It grows with each ticket-granting ticket that the principal is given."""
        lines = (self.directory / "kdc.log").read_text().splitlines()
        return sum("AS_REQ" in line and "ISSUE" in line and f" {principal}@" in line for line in lines)

    def _run(self, *command):
        succeeded(run(*command, env=os.environ | self.environment))
