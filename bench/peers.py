"""The servers of `tools/peers` as child processes. The tests use it too."""

import contextlib
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

PEER = Path(__file__).resolve().parents[1] / "tools/peers/peer"


@contextlib.contextmanager
def run_peer(
    name: str, directory: Path, *settings: str, environment: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Enters once the server is ready, and leaves once it has ended."""
    command = [str(PEER), name, str(directory), *settings]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as peer:
        try:
            if not (peer.stdout and peer.stdout.readline().startswith("ready:")):
                raise RuntimeError(f"{name} did not start")
            yield
        finally:
            peer.terminate()
