"""Finding or starting the runner process for a device and environment, and reading its exit status."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Collection

from workbench import __version__
from workbench.errors import InputError
from workbench.inference.remote import config
from workbench.runner.idle_timeout import get_idle_timeout
from workbench.store import runners, runs
from workbench.store.database import Store
from workbench.utils.hashing import compute_digest

# A runner keeps its initial environment. A client that differs in a variable whose name contains one of these
# substrings gets a separate runner.
RELEVANT_VARIABLE_SUBSTRINGS = (
    "HF_",
    "WORKBENCH_IDLE",
    "WORKBENCH_SERVERS",
    "XDG_CONFIG_HOME",
    "OMP_",
    "PYTHONPATH",
    "_VISIBLE_DEVICES",
    "_PROXY",
)
EXIT_TIMEOUT_SECONDS = 5

_child_processes: list[subprocess.Popen[bytes]] = []


def ensure_runner(store: Store, device: str) -> int:
    """Return the id of a live runner, starting one if necessary.

    The caller holds the write lock, which a runner also takes to exit, so work is never assigned to an exited runner.
    """
    secret_variables = [*config.list_key_variables(), "HF_TOKEN"]
    environment_key = _compute_environment_key(device, secret_variables)
    get_idle_timeout()  # raises InputError for an invalid WORKBENCH_IDLE_SECONDS, which the runner could only log
    runs.mark_interrupted_runs(store)
    if runner_id := runners.find_runner(store, environment_key, secret_variables):
        runners.send_heartbeat(store, runner_id)
        return runner_id
    runner_id = runners.add_runner(store, environment_key, device)
    process = _spawn_runner(store, runner_id, device)
    runners.set_pid(store, runner_id, process.pid)
    return runner_id


def describe_exit_status(store: Store, runner_id: int | None) -> str:
    """Return an empty string unless this process started the runner, since only a parent can read the status."""
    pid = runners.get_pid(store, runner_id)
    process = next((child for child in _child_processes if child.pid == pid), None)
    if not process:
        return ""
    try:
        exit_status = process.wait(EXIT_TIMEOUT_SECONDS)  # the process appears dead before all its threads exit
    except subprocess.TimeoutExpired:
        return ""
    if exit_status == -signal.SIGKILL:
        return "It received SIGKILL, from a user or from the kernel when memory ran out."
    if exit_status < 0:
        return f"It received signal {-exit_status} ({signal.strsignal(-exit_status)})."
    return f"It exited with status {exit_status}."


def _compute_environment_key(device: str, secret_variables: Collection[str]) -> str:
    environment = [
        (name, value)
        for name, value in sorted(os.environ.items())
        if name not in secret_variables and any(substring in name.upper() for substring in RELEVANT_VARIABLE_SUBSTRINGS)
    ]
    return compute_digest([socket.gethostname(), device, __version__, sys.executable, environment])


def _spawn_runner(store: Store, runner_id: int, device: str) -> subprocess.Popen[bytes]:
    try:
        store.log_path.touch(mode=0o600)
    except OSError as error:
        raise InputError(f"Cannot write {store.log_path}: {error.strerror}.") from error
    command = [sys.executable, "-P", "-m", runners.RUNNER_MODULE, str(store.path), str(runner_id), device]
    with store.log_path.open("ab") as log_file:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            cwd=store.path.parent,
            start_new_session=True,
        )
    _child_processes[:] = [child for child in _child_processes if child.poll() is None]
    _child_processes.append(process)
    return process
