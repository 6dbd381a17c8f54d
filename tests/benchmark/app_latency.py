"""The app in a pseudo-terminal: time to the first frame, idle CPU use, and key latency during a run."""

import compileall
import os
import pty
import select
import subprocess
import sys
import termios
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil
import tomlkit

from tests.support.factories import SMALL_MODEL

EMPTY_APP_SOURCE = """
from textual.app import App
from textual.widgets import Static
class EmptyApp(App):
    def compose(self): yield Static("Instructions")
EmptyApp().run()
"""
REPEAT_COUNT = 7
CTRL_R = "\x12"


class PtyProcess:
    """A Python process on a pseudo-terminal of 120x36."""

    def __init__(self, arguments):
        self.master_fd, self.slave_fd = pty.openpty()
        termios.tcsetwinsize(self.slave_fd, (36, 120))
        self.process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=self.slave_fd,
            stdout=self.slave_fd,
            stderr=self.slave_fd,
            env=os.environ | {"TERM": "xterm-256color"},
        )

    def send_keys(self, keys):
        os.write(self.master_fd, keys.encode())

    def wait_for_text(self, text, timeout=120):
        """Return the seconds until the output contains `text`."""
        start_time = time.perf_counter()
        output = b""
        while text.encode() not in output:
            remaining_seconds = start_time + timeout - time.perf_counter()
            assert remaining_seconds > 0, f"{text!r} did not appear within {timeout} s"
            output = output[-100:] + self._read_output(remaining_seconds)
        return time.perf_counter() - start_time

    def discard_output(self, seconds):
        deadline = time.perf_counter() + seconds
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            self._read_output(remaining_seconds)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master_fd)
        os.close(self.slave_fd)

    def _read_output(self, timeout):
        readable, _, _ = select.select([self.master_fd], [], [], timeout)
        return os.read(self.master_fd, 65536) if readable else b""


def measure_app(driver, data_directory):
    compileall.compile_dir(Path(__file__).parents[2] / "workbench", quiet=1)  # an installed package has bytecode
    session = {
        "model": SMALL_MODEL,
        "instructions": "Sort.",
        "task": {"gold": "label"},
        "demos": {"file": str(data_directory / "sst2/pool.jsonl")},
        "queries": {"file": str(data_directory / "sst2/eval.jsonl")},
    }
    session_path = driver.directory / "app.toml"
    session_path.write_text(tomlkit.dumps(session))
    arguments = ["-m", "workbench", str(session_path), "--db", str(driver.store.path)]
    _measure_first_frame(driver, arguments)
    print(f"--help: {median(driver.time_command('--help') for _ in range(REPEAT_COUNT)):.2f} s")
    with closing(PtyProcess(arguments)) as app:
        _measure_idle_cpu(app)
        _measure_key_latency(app)


def _measure_first_frame(driver, app_arguments):
    def time_first_frame(arguments):
        with closing(PtyProcess(arguments)) as app:
            seconds = app.wait_for_text("Instructions")
        driver.stop_runners()
        return seconds

    timings = [
        (time_first_frame(["-c", EMPTY_APP_SOURCE]), time_first_frame(app_arguments)) for _ in range(REPEAT_COUNT)
    ]
    empty_seconds, app_seconds = map(median, zip(*timings, strict=True))
    ratio = app_seconds / empty_seconds
    print(f"First frame: {app_seconds:.2f} s, and {empty_seconds:.2f} s for an empty Textual app ({ratio:.1f}×)")


def _measure_idle_cpu(app):
    app.wait_for_text(" tokens")
    app.discard_output(10)
    process = psutil.Process(app.process.pid)
    process.cpu_percent()  # starts the measured interval
    app.discard_output(10)
    print(f"Idle: {process.cpu_percent():.1f}% of a core")


def _measure_key_latency(app):
    app.send_keys(CTRL_R)
    app.wait_for_text("left")
    milliseconds = []
    for letter in "αβγδεζηθικλμνξοπρστυ":
        app.send_keys(letter)
        milliseconds.append(1000 * app.wait_for_text(letter))
        app.discard_output(0.15)
    app.send_keys(CTRL_R)
    app.wait_for_text("stopped")
    print(f"A typed key during a run: {median(milliseconds):.0f} ms at the median, {max(milliseconds):.0f} at most")
