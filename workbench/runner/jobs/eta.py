"""Estimating a run's remaining time from its recent rate. Cache hits and cold prefixes distort the overall rate."""

import time
from collections import deque
from typing import NamedTuple

WINDOW_SECONDS = 30
MIN_ELAPSED_SECONDS = 1


class ProgressSample(NamedTuple):
    timestamp: float
    completed_count: int


class EtaEstimator:
    def __init__(self) -> None:
        self._samples: deque[ProgressSample] = deque()

    def estimate_seconds_left(self, completed_count: int, total_count: int) -> float | None:
        latest_sample = ProgressSample(time.perf_counter(), completed_count)
        self._samples.append(latest_sample)
        self._drop_expired_samples(latest_sample)
        oldest_sample = self._samples[0]
        elapsed_seconds = latest_sample.timestamp - oldest_sample.timestamp
        recent_count = completed_count - oldest_sample.completed_count
        if recent_count <= 0 or elapsed_seconds <= MIN_ELAPSED_SECONDS:
            return None
        return (total_count - completed_count) * elapsed_seconds / recent_count

    def _drop_expired_samples(self, latest_sample: ProgressSample) -> None:
        """The remaining samples span at least `WINDOW_SECONDS` and at least one completion."""
        while len(self._samples) > 2:
            second_oldest_sample = self._samples[1]
            is_expired = latest_sample.timestamp - second_oldest_sample.timestamp > WINDOW_SECONDS
            if not is_expired or second_oldest_sample.completed_count >= latest_sample.completed_count:
                return
            self._samples.popleft()
