"""The `runners` table, and the liveness of runner processes."""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from workbench.store.database import Store, format_lock_warning
from workbench.utils.processes import is_process_alive

LEASE_SECONDS = 120  # the heartbeat timeout of a runner on another host, whose process cannot be inspected
LOCK_WAIT_EXPIRY_SECONDS = 3  # longer than the interval between two attempts to lock the store
RUNNER_MODULE = "workbench.runner"
"""The argument of `python -m` that starts a runner. Every release recognizes runners by it, so it must not change."""


class RunnerRecord(NamedTuple):
    id: int
    hostname: str
    pid: int
    device: str
    model: str


def list_live_runners(store: Store) -> list[RunnerRecord]:
    rows = store.execute("SELECT id, host, pid, device, model FROM runners WHERE NOT dismissed").fetchall()
    return [
        RunnerRecord(id=runner_id, hostname=hostname, pid=pid, device=device, model=model)
        for runner_id, hostname, pid, device, model in rows
        if is_alive(store, runner_id)
    ]


def find_runner(store: Store, environment_key: str, secret_variables: Sequence[str] = ()) -> int | None:
    """Return the id of a live runner with `environment_key` whose `secret_variables` equal this process's.

    Secrets are compared through the runner's process environment, so that not even a digest of them is stored.
    """
    statement = "SELECT id, pid FROM runners WHERE key = ? AND NOT dismissed"
    for runner_id, pid in store.execute(statement, [environment_key]).fetchall():
        with suppress(psutil.Error):
            environment = psutil.Process(pid).environ() or os.environ  # `environ()` is empty at process start
            has_same_secrets = all(environment.get(name) == os.getenv(name) for name in secret_variables)
            if has_same_secrets and is_alive(store, runner_id):
                return int(runner_id)
    return None


def add_runner(store: Store, environment_key: str, device: str) -> int:
    rows = store.execute("SELECT id, dismissed FROM runners WHERE key = ?", [environment_key]).fetchall()
    for runner_id, is_shutdown_requested in rows:
        if is_shutdown_requested or not is_alive(store, runner_id):
            remove_runner(store, runner_id)
    statement = "INSERT INTO runners (key, host, device, heartbeat) VALUES (?, ?, ?, ?)"
    return store.execute(statement, [environment_key, socket.gethostname(), device, time.time()]).lastrowid or 0


def get_pid(store: Store, runner_id: int | None) -> int | None:
    row = store.execute("SELECT pid FROM runners WHERE id = ?", [runner_id]).fetchone()
    return row[0] if row else None


def set_pid(store: Store, runner_id: int, pid: int) -> None:
    store.execute("UPDATE runners SET pid = ? WHERE id = ?", [pid, runner_id])


def set_model(store: Store, runner_id: int, model_description: str) -> None:
    store.execute("UPDATE runners SET model = ? WHERE id = ?", [model_description, runner_id])


def request_shutdown(store: Store, runner_id: int) -> None:
    store.execute("UPDATE runners SET dismissed = 1 WHERE id = ?", [runner_id])


def is_active(store: Store, runner_id: int) -> bool:
    return bool(store.execute("SELECT 1 FROM runners WHERE id = ? AND NOT dismissed", [runner_id]).fetchone())


def send_heartbeat(store: Store, runner_id: int) -> None:
    with store.write_transaction():  # the time is read after any wait for the lock
        store.execute("UPDATE runners SET heartbeat = ? WHERE id = ?", [time.time(), runner_id])


def remove_runner(store: Store, runner_id: int) -> None:
    store.execute("DELETE FROM runners WHERE id = ?", [runner_id])
    store.execute("DELETE FROM previews WHERE runner = ?", [runner_id])
    _get_lock_wait_path(store.path, runner_id).unlink(missing_ok=True)


def is_alive(store: Store, runner_id: int) -> bool:
    row = store.execute("SELECT host, pid, heartbeat FROM runners WHERE id = ?", [runner_id]).fetchone()
    if not row:
        return False
    hostname, pid, heartbeat_time = row
    if hostname == socket.gethostname():
        return is_process_alive(pid, _is_runner_command)
    last_seen_time: float = max(heartbeat_time, _get_lock_wait_time(store.path, runner_id))
    return time.time() - last_seen_time < LEASE_SECONDS


def get_process(store: Store, runner_id: int) -> psutil.Process | None:
    """Return None if the runner is dead or on another host."""
    statement = "SELECT pid FROM runners WHERE id = ? AND host = ? AND pid IS NOT NULL"
    row = store.execute(statement, [runner_id, socket.gethostname()]).fetchone()
    if row and is_alive(store, runner_id):
        with suppress(psutil.Error):
            return psutil.Process(row[0])
    return None


def is_suspended(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_STOPPED
    return False


def find_suspended_processes(store_path: Path) -> list[psutil.Process]:
    """Find this host's suspended runners of a store without reading the store, which one of them may have locked."""
    runner_arguments = (RUNNER_MODULE, str(store_path))
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if runner_arguments in pairwise(process.info["cmdline"] or ()) and is_suspended(process)
    ]


def get_stall_reason(store: Store, runner_id: int) -> str:
    """Return why a live runner cannot write to the store, or an empty string if it can."""
    process = get_process(store, runner_id)
    if process and is_suspended(process):
        return format_suspension(process)
    is_waiting = time.time() - _get_lock_wait_time(store.path, runner_id) < LOCK_WAIT_EXPIRY_SECONDS
    return format_lock_warning(store.path) if is_waiting else ""


def format_suspension(process: psutil.Process) -> str:
    return f"The runner, process {process.pid}, is suspended: 'kill -CONT {process.pid}' continues it"


def record_lock_wait(store_path: Path, runner_id: int) -> None:
    """Touch the lock-wait file, whose mtime is the heartbeat of a runner that is waiting for the store's lock."""
    with suppress(OSError):
        _get_lock_wait_path(store_path, runner_id).touch(mode=0o600)


def _is_runner_command(arguments: list[str]) -> bool:
    """The command line is empty just after the process starts."""
    return not arguments or RUNNER_MODULE in arguments


def _get_lock_wait_time(store_path: Path, runner_id: int) -> float:
    with suppress(OSError):
        return _get_lock_wait_path(store_path, runner_id).stat().st_mtime
    return 0


def _get_lock_wait_path(store_path: Path, runner_id: int) -> Path:
    return store_path.with_name(f"{store_path.name}.waiting-{runner_id}")
