"""Cooperative scheduling. A job is a generator that yields after each short step, so the runner can switch jobs."""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass, replace

from workbench.inference.model import ProgressCallback
from workbench.store.records.activity import Activity, Phase


@dataclass(frozen=True)
class StepStatus:
    activity: Activity | None = None
    """The activity to display, or None while queries are being evaluated."""
    is_blocked: bool = False
    """Whether the job is waiting for another thread or job, so that resuming it immediately would busy-wait."""

    def apply_default_activity(self, activity: Activity | None) -> StepStatus:
        return self if self.activity else replace(self, activity=activity)


RUNNABLE = StepStatus()

type StepGenerator[T] = Generator[StepStatus, None, T]


def run_to_completion[Yielded, Sent, Result](
    generator: Generator[Yielded, Sent, Result], get_response: Callable[[Yielded], Sent]
) -> Result:
    """Send `get_response(value)` for each value that `generator` yields, and return its result."""
    try:
        value = next(generator)
        while True:
            value = generator.send(get_response(value))
    except StopIteration as stop:
        result: Result = stop.value
        return result


class BackgroundTask[T]:
    """A download or a model load. It runs in a thread, so the runner can still handle other requests."""

    def __init__(self, function: Callable[[ProgressCallback], T]) -> None:
        self.start_time = time.monotonic()
        self._activity = Activity(Phase.LOADING, "Loading the model")
        self._is_cancelled = False
        self._future: Future[T] = Future()
        threading.Thread(target=self._call_function, args=(function,), daemon=True).start()

    @property
    def is_done(self) -> bool:
        return self._future.done()

    @property
    def has_failed(self) -> bool:
        return self.is_done and self._future.exception() is not None

    @property
    def blocked_status(self) -> StepStatus:
        """The status for a job that is waiting for this task."""
        return StepStatus(self._activity, is_blocked=True)

    def get_result(self) -> T:
        """Block until the task is done. If it failed, raise its exception."""
        return self._future.result()

    def wait_for_result(self) -> StepGenerator[T]:
        while not self.is_done:
            yield self.blocked_status
        return self.get_result()

    def request_cancellation(self) -> None:
        """Make the task's next progress report raise InterruptedError."""
        self._is_cancelled = True

    def _call_function(self, function: Callable[[ProgressCallback], T]) -> None:
        try:
            self._future.set_result(function(self._report_progress))
        except Exception as error:
            self._future.set_exception(error)

    def _report_progress(self, title: str, detail: str = "") -> None:
        if self._is_cancelled:
            raise InterruptedError
        self._activity = Activity(Phase.LOADING, title, detail)
