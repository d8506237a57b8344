"""`llap sql` on a terminal."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest

from support import BINARY, ENDLESS


class Terminal:
    def __init__(self, url, **environment):
        self.device, child_end = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 200))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], child_end)
        environment = {"TERM": "xterm", "PATH": os.environ["PATH"], **environment}
        self.process = subprocess.Popen([BINARY, "sql", "-u", url], env=environment, **streams)
        os.close(child_end)
        self.screen = b""
        self.expect("llap> ")

    def expect(self, pattern):
        """Returns what came before the match."""
        while not (match := re.search(pattern.encode(), self.screen)):
            assert select.select([self.device], [], [], 60)[0], self.screen
            self.screen += os.read(self.device, 65536)
        before, self.screen = self.screen[: match.start()], self.screen[match.end() :]
        return before.decode()

    def type(self, keys, then):
        os.write(self.device, keys.encode())
        return self.expect(then)

    def run(self, keys, then):
        shown = self.type(keys + "\r", then)
        self.expect("llap> ")
        return shown

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.device)


@pytest.fixture
def open_terminal(url, tmp_path):
    with contextlib.ExitStack() as terminals:
        yield lambda **environment: terminals.enter_context(
            contextlib.closing(Terminal(url, HOME=str(tmp_path), **environment))
        )


def test_a_long_statement_shows_progress_and_ctrl_c_cancels_it(open_terminal):
    terminal = open_terminal()
    terminal.type(f"SELECT 'a' || 'b'; {' '.join(ENDLESS.split())};\r", "1 row selected")
    terminal.expect(r"\d+% \[")
    terminal.process.send_signal(signal.SIGINT)
    terminal.expect("Query was cancelled")
    terminal.expect("llap> ")
    terminal.type("SELECT 6 *\r", r"\.\.\. ")
    terminal.run("7;", r"\| 42 ")
    os.write(terminal.device, b"\x04")
    assert terminal.process.wait(60) == 0


def test_tables_and_columns_are_completed(open_terminal, sql):
    sql("CREATE TABLE harvests STORED AS ORC AS SELECT 41 AS bushels")
    terminal = open_terminal()
    closing = r"1 row selected \([\d.]+ seconds\), \d+ of \d+ chunks from the cache"
    assert "| 41 " in terminal.run("sele\t * FROM harv\t WHERE bush\t > 0;", closing)
    assert "| 1000 " in terminal.run("SELECT count(*) FROM default.numb\t;", "1 row selected")


def test_keywords_are_coloured_and_values_cannot_drive_the_terminal(open_terminal):
    shown = open_terminal().run(r"SELECT '\u001b]0;title\u0007' AS v;", "1 row selected")
    assert re.search(r"\x1b\[[\d;]+mSELECT\x1b\[0m", shown)
    assert "\x1b]0;" not in shown and r"| \u{1b}]0;title" in shown


def test_history_outlives_the_shell_without_secrets(open_terminal, tmp_path):
    first = open_terminal()
    first.run("SELECT 6 * 7;", "1 row selected")
    first.run("SET hivevar:password=hunter2;", "No rows affected")
    assert "| 42 " in open_terminal().run("\x1b[A", "1 row selected")
    history = tmp_path / ".llap_history"
    assert "hunter2" not in history.read_text() and history.stat().st_mode & 0o077 == 0


def test_only_a_result_that_outgrows_the_screen_is_paged(open_terminal):
    terminal = open_terminal(PAGER="sed -e s/^/paged/ -e 30q")
    assert "paged" not in terminal.run("SELECT n FROM default.numbers LIMIT 3;", "3 rows selected")
    terminal.run("SELECT a.n FROM default.numbers a, default.numbers b;", r"paged\| ")
    terminal.run("SELECT 6 * 7;", r"\| 42 ")
