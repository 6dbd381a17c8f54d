"""A pool of daemon threads.

`ThreadPoolExecutor` joins its threads when the interpreter exits, so Ctrl+C would wait for every pending HTTP request.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

IDLE_TIMEOUT_SECONDS = 30


class DaemonThreadPool:
    """Starts a thread only if none is idle. A thread exits after `IDLE_TIMEOUT_SECONDS`, so no shutdown is needed."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        # The semaphore's value is the number of waiting threads minus the number of queued tasks.
        self._idle_threads = threading.Semaphore(0)

    def submit_task(self, task: Callable[[], None]) -> None:
        """`task` must handle its exceptions."""
        self._tasks.put(task)
        if not self._idle_threads.acquire(blocking=False):
            threading.Thread(target=self._run_tasks, daemon=True).start()

    def _run_tasks(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=IDLE_TIMEOUT_SECONDS)
            except Empty:
                # If `acquire` fails, `submit_task` has reserved this thread for a new task.
                if self._idle_threads.acquire(blocking=False):
                    return
            else:
                task()
                self._idle_threads.release()
