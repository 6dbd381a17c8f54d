"""Exit when the terminal closes. Otherwise Textual busy-loops on the closed input or blocks on the output."""

import asyncio
import os
import select
import signal
from collections.abc import Callable
from typing import Any

from textual.app import App

POLL_INTERVAL_SECONDS = 0.5
STDIN_DESCRIPTOR = 0


def exit_on_hangup(app: App[Any], release_resources: Callable[[], object]) -> None:
    def handle_hangup() -> None:
        try:
            release_resources()
        finally:
            os._exit(128 + signal.SIGHUP)

    def poll_terminal() -> None:
        # A process that is not a session leader may receive no SIGHUP when its terminal closes.
        if any(events & (select.POLLHUP | select.POLLERR) for _, events in poller.poll(0)):
            handle_hangup()

    poller = select.poll()
    poller.register(STDIN_DESCRIPTOR, select.POLLHUP)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, handle_hangup)
    loop.add_signal_handler(signal.SIGTERM, app.exit)
    app.set_interval(POLL_INTERVAL_SECONDS, poll_terminal)
