"""`llap serve` as a child process. The tests use it too."""

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self


class Daemon:
    def __init__(
        self, binary: Path, data_dir: Path, arguments: Sequence[str] = (), wrapper: Sequence[str] = ()
    ):
        """Returns once the daemon listens. `wrapper` is a command to run it under."""
        self.data_dir = data_dir
        command = [str(binary), "serve", "--data-dir", str(data_dir), "--port", "0", "--web-port", "0"]
        self.process = subprocess.Popen([*wrapper, *command, *arguments], stdout=subprocess.PIPE, text=True)
        self.port = self.read_port()
        self.web_port = self.read_port()

    def read_port(self) -> int:
        assert self.process.stdout
        match = re.search(r"//[^/]+:(\d+)", self.process.stdout.readline())
        if not match:
            raise RuntimeError(f"llap serve ended with status {self.stop()}")
        return int(match[1])

    def read_flight_url(self) -> str:
        """Call it once, on a daemon that has `--flight-port`."""
        assert self.process.stdout
        return next(line.split()[1] for line in self.process.stdout if line.startswith("Flight:"))

    @property
    def url(self) -> str:
        return f"jdbc:hive2://localhost:{self.port}/default"

    def stop(self) -> int:
        """Returns the exit status."""
        self.process.terminate()
        try:
            self.process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            self.kill()
        return self.process.returncode

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.stop()


def hiveconf(settings: Mapping[str, object] | Iterable[str]) -> list[str]:
    """The settings, by key or each as `key=value`, as arguments of `llap`."""
    if isinstance(settings, Mapping):
        settings = [f"{key}={value}" for key, value in settings.items()]
    return [word for setting in settings for word in ("--hiveconf", setting)]
