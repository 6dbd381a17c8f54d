"""Typed step statuses and notices, without a model."""

import threading

import pytest

from workbench.runner.execution.coroutines import RUNNABLE, BackgroundTask, StepStatus, run_to_completion
from workbench.runner.jobs import provenance
from workbench.store.database import Store
from workbench.store.records.activity import Activity, Phase
from workbench.store.records.notice import Notice, NoticeKind
from workbench.store.records.progress import RunProgress

TIMEOUT_SECONDS = 10


def test_run_to_completion_sends_each_response_and_returns_the_result():
    def sum_responses():
        first_response = yield "a"
        second_response = yield "bcd"
        return first_response + second_response

    assert run_to_completion(sum_responses(), len) == 4


def test_default_activity_does_not_replace_an_existing_one():
    search_activity = Activity(Phase.SEARCHING, "Searching")
    blocked_status = StepStatus(Activity(Phase.LOADING, "Loading"), is_blocked=True)
    assert RUNNABLE.apply_default_activity(search_activity) == StepStatus(search_activity, is_blocked=False)
    assert blocked_status.apply_default_activity(search_activity) == blocked_status


def test_background_task_blocks_with_its_progress_and_stops_when_cancelled():
    has_reported = threading.Event()
    may_continue = threading.Event()

    def download_model(on_progress):
        on_progress("Downloading", "1 of 2 MB")
        has_reported.set()
        may_continue.wait(TIMEOUT_SECONDS)
        on_progress("Downloading", "2 of 2 MB")

    task = BackgroundTask(download_model)
    assert has_reported.wait(TIMEOUT_SECONDS)
    expected = StepStatus(Activity(Phase.LOADING, "Downloading", "1 of 2 MB"), is_blocked=True)
    assert next(task.wait_for_result()) == expected
    task.request_cancellation()
    may_continue.set()
    with pytest.raises(InterruptedError):
        task.get_result()


def test_resume_keeps_notices_by_kind_and_not_by_text(tmp_path):
    expected = [Notice(NoticeKind.RESUME, "first"), Notice(NoticeKind.SEARCH, "second")]
    progress = RunProgress(notice_records=[*expected, Notice(NoticeKind.PREFLIGHT, "Search.pdf has empty pages.")])
    assert provenance.record_models(Store(tmp_path / "store.db"), progress, {}) == expected
