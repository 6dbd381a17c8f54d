"""The app in a real terminal, driven with key and mouse escape sequences."""

import os
import pty
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.factories import QUERIES, SMALL_MODEL, write_long_session, write_session
from tests.support.processes import run_cli_json, wait_for_condition
from tests.support.tmux import Terminal
from workbench.store.database import Store
from workbench.utils.paths import copy_example

pytestmark = [
    pytest.mark.terminal,
    pytest.mark.model,
    pytest.mark.subprocess,
    pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed"),
]


@pytest.mark.parametrize("size", [("120", "36"), ("80", "24")])
def test_drag_edit_run_stop_open_a_flip_quit_and_reopen(tmp_path, size, isolated_environment):
    shutil.rmtree(isolated_environment / "prompt-workbench", ignore_errors=True)
    example_path = copy_example("support-triage")
    example_path.write_text(example_path.read_text().replace("HuggingFaceTB/SmolLM2-360M-Instruct", SMALL_MODEL))
    terminal = Terminal(tmp_path / "tmux")
    terminal.start_session(*size)
    try:
        terminal.wait_for_text("✓ billing")
        assert ("F6 next" in terminal.get_text()) == (size == ("80", "24"))
        terminal.send_mouse(0, "⠿ sum")
        terminal.send_mouse(32, "┄ esp")
        terminal.send_mouse(0, "drop here", "m")
        terminal.wait_for_text("⠿ esp")
        terminal.send_mouse(0, "Route the")
        terminal.send_mouse(0, "Route the", "m")
        # The keys are sent in one burst, as over a slow connection.
        terminal.run_tmux("send-keys", "Home", "Tets", "BSpace", "BSpace", f"st {size[0]}. ", "C-r")
        terminal.wait_for_run_start()
        wait_for_condition(
            lambda: terminal.get_text().count("% flip") == 4 and terminal.get_text().count(" 0% flip") < 3
        )
        terminal.press_keys("C-r")
        terminal.wait_for_text("stopped")
        terminal.press_keys("F3", "Enter", "Enter")
        terminal.wait_for_text("sum (baseline)")
        terminal.press_keys("q", "C-q")
        terminal.wait_for_text("Save your edits")
        terminal.press_keys("Enter")
        terminal.wait_for_text("ended with 0")
        terminal.press_keys("Enter")
        for text in ("⠿ esp", f"Test {size[0]}. Route", "stopped", "% flip"):
            terminal.wait_for_text(text)
    finally:
        terminal.run_tmux("kill-server")
    assert "# The starter example" in example_path.read_text()


def test_native_logging_is_written_to_log_file_and_not_to_screen(tmp_path):
    (tmp_path / "x.gguf").write_text("llama.cpp complains of this on its own standard error")
    terminal = Terminal(tmp_path / "tmux")
    log_path = tmp_path / "s.db.log"
    terminal.start_session("120", "36", write_session(tmp_path, model="x.gguf"), "--db", tmp_path / "s.db")
    try:
        terminal.wait_for_text("llama.cpp cannot load")
        assert "llama_model_load" in log_path.read_text()
        assert "llama_model_load" not in terminal.get_text()
        assert log_path.stat().st_mode & 0o077 == 0
    finally:
        terminal.run_tmux("kill-server")


def test_multiprocessing_lock_in_app_process_does_not_crash(tmp_path):
    """The cost estimate ranks demos in the app's process, where bm25s makes tqdm create a multiprocessing lock."""
    terminal = Terminal(tmp_path / "tmux")
    session_path = write_session(tmp_path, selection="bm25", shots=1, compare={}, queries__rows=QUERIES[:1])
    terminal.start_session("120", "36", session_path)
    try:
        terminal.wait_for_text("Route the")
        terminal.press_keys("C-r")
        terminal.wait_for_text("done")
    finally:
        terminal.run_tmux("kill-server")


def find_app_processes(session_path):
    processes = psutil.process_iter(["cmdline", "status"])
    return [process for process in processes if str(session_path) in (process.info["cmdline"] or ())]


def test_run_continues_after_hangup_and_restart_recovers_edits(tmp_path):
    session_path = write_long_session(tmp_path)
    terminal = Terminal(tmp_path / "tmux")
    try:
        terminal.start_session("120", "36", session_path)
        terminal.wait_for_text("Route the")
        terminal.press_keys("C-r")
        terminal.wait_for_run_start()
        terminal.press_keys("Unsaved. ")
        terminal.wait_for_text("Unsaved. Route")
        terminal.run_tmux("kill-server")
        wait_for_condition(lambda: not find_app_processes(session_path))
        assert not Store().execute("SELECT 1 FROM previews WHERE instr(experiment, ?)", [str(session_path)]).fetchall()
        (run, *_) = run_cli_json("runs")
        answered_count = run_cli_json("show", run["run"])["answered"]
        wait_for_condition(lambda: run_cli_json("show", run["run"])["answered"] > answered_count)
        terminal = Terminal(tmp_path / "again")
        terminal.start_session("120", "36", session_path)
        for text in ("Unsaved. Route", f"Run {run['run']} ", " left"):
            terminal.wait_for_text(text)
        terminal.press_keys("More. ")
        terminal.wait_for_text("More. Unsaved. Route")
        time.sleep(1)
        find_app_processes(session_path)[0].kill()
        terminal.wait_for_text("ended with")
        terminal.run_tmux("send-keys", "-R", "C-j")  # in raw mode, Enter does not end a line
        terminal.wait_for_text("More. Unsaved. Route")
    finally:
        terminal.run_tmux("kill-server")
        run_cli_json("stop", run_cli_json("runs")[0]["run"])
    assert "Unsaved" not in session_path.read_text()


def test_app_exits_when_terminal_closes_without_sighup(tmp_path):
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "workbench", write_session(tmp_path)]
    # A new process session has no controlling terminal, so it receives no SIGHUP.
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True)
    os.close(terminal)
    try:
        output = b""
        while b"Instructions" not in output:
            output += os.read(controller, 65536)
        os.close(controller)
        assert process.wait(20) == 129
    finally:
        process.kill()


def test_focused_text_is_edited_in_external_editor(tmp_path, monkeypatch):
    monkeypatch.setenv("VISUAL", "sed -i s/Route/Forward/")
    terminal = Terminal(tmp_path / "tmux")
    session_path = write_session(tmp_path)
    terminal.start_session("80", "24", session_path)
    try:
        terminal.wait_for_text("Route the message")
        terminal.press_keys("C-g")
        terminal.wait_for_text("Forward the message")
        terminal.press_keys("C-s")
        wait_for_condition(
            lambda: 'instructions = "Forward the message to billing, delivery or login."' in session_path.read_text()
        )
    finally:
        terminal.run_tmux("kill-server")


def test_quit_does_not_wait_for_a_blocked_background_task(tmp_path):
    bundle_path = tmp_path / "blocked.bundle"
    os.mkfifo(bundle_path)  # it has no writer, so opening it blocks
    terminal = Terminal(tmp_path / "tmux")
    terminal.start_session("120", "36", write_session(tmp_path, model="absent.gguf"))
    try:
        terminal.wait_for_text("There is no model")
        terminal.press_keys("C-o")
        terminal.wait_for_text("Type a path")
        terminal.press_keys(str(bundle_path), "Enter")
        wait_for_condition(lambda: "Type a path" not in terminal.get_text())
        terminal.press_keys("C-q")
        terminal.wait_for_text("ended with 0")
    finally:
        terminal.run_tmux("kill-server")
