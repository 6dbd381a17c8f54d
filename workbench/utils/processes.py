"""Liveness of processes on this host."""

from collections.abc import Callable

import psutil


def is_process_alive(pid: int, is_expected_command: Callable[[list[str]], bool]) -> bool:
    """False for a zombie or an inaccessible process. The command line is checked because PIDs are reused."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and is_expected_command(process.cmdline())
    except psutil.Error:
        return False
