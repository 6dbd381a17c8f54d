"""The app in tmux, driven with key and mouse escape sequences."""

import shlex
import subprocess
import sys
import time

import pytest

from tests.support.processes import wait_for_condition


class Terminal:
    def __init__(self, socket_path):
        self.socket_path = socket_path

    def run_tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self.socket_path, "-f", "/dev/null", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def start_session(self, width, height, *arguments):
        app_command = shlex.join([sys.executable, "-m", "workbench", *map(str, arguments)])
        # pytest imports readline, which exports COLUMNS and LINES. Textual would use them as the terminal size.
        command = f"unset COLUMNS LINES; while true; do {app_command}; echo ended with $?; read x; done"
        self.run_tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c", command)

    def get_text(self):
        return self.run_tmux("capture-pane", "-p")

    def wait_for_text(self, *candidates):
        try:
            wait_for_condition(lambda: any(text in self.get_text() for text in candidates))
        except AssertionError:
            pytest.fail(f"{candidates!r} did not appear:\n{self.get_text()}")

    def wait_for_run_start(self):
        """On a slow machine, the app first shows the cost estimate for confirmation."""
        self.wait_for_text(" left", "A large run")
        if "A large run" in self.get_text():
            self.press_keys("Enter")
        self.wait_for_text(" left")

    def press_keys(self, *keys):
        for key in keys:
            self.run_tmux("send-keys", key)
            time.sleep(0.1)

    def send_mouse(self, button, text, terminator="M"):
        """Send an SGR mouse event at the leftmost occurrence of `text`. `terminator` is "m" for a release."""
        self.wait_for_text(text)
        lines = self.get_text().split("\n")
        x, y = min((line.index(text) + 1, y) for y, line in enumerate(lines, 1) if text in line)
        self.run_tmux("send-keys", "-l", f"\x1b[<{button};{x};{y}{terminator}")
