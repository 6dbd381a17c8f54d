"""Running the command line, and waiting for or stopping runner processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from typer.testing import CliRunner

from workbench.cli import app


def stop_runners(directory):
    """Kill the runner of each store under `directory`."""
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        if "workbench.runner" in arguments and any(argument.startswith(str(directory)) for argument in arguments):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def run_cli(*arguments, env=None):
    """Run `workbench` in a subprocess."""
    command = [sys.executable, "-m", "workbench", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), check=False)


def run_cli_json(*arguments, env=None):
    result = run_cli(*arguments, "--json", env=env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def export_predictions(run_id, *options):
    """Run `workbench export` in the test process, which avoids the start-up time of a subprocess."""
    arguments = ["export", run_id, "--format", "jsonl", *options]
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def wait_for_condition(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return result


def get_runner_process(store, run):
    return psutil.Process(store.execute("SELECT pid FROM runners WHERE id = ?", [run.runner_id]).fetchone()[0])
