"""The order of requests to a server, and the threads that send them."""

import subprocess
import sys
import threading
from queue import SimpleQueue

import pytest

from tests.inference.remote.helpers import execute_remote_requests, open_mock_model
from tests.support import mock_servers
from workbench.inference.remote import thread_pool
from workbench.inference.requests import GenerateRequest

pytestmark = pytest.mark.usefixtures("isolated_servers")

BLOCKED_TASK_SCRIPT = """
import threading
from workbench.inference.remote.thread_pool import DaemonThreadPool

DaemonThreadPool().submit_task(threading.Event().wait)
"""


def test_requests_with_a_shared_prefix_are_sent_consecutively(renderer):
    mock = mock_servers.MockSglang(renderer.tokenizer)
    requests = [GenerateRequest((arm, arm, query), 1) for query in range(3) for arm in (11, 22)]
    with open_mock_model(mock, ",concurrency=1") as model:
        mock.requests.clear()
        execute_remote_requests(model, requests)
    assert [body["input_ids"][0] for _, body in mock.requests] == [11] * 3 + [22] * 3


def test_thread_pool_runs_tasks_concurrently():
    pool = thread_pool.DaemonThreadPool()
    barrier = threading.Barrier(9, timeout=30)
    for _ in range(2):
        for _ in range(8):
            pool.submit_task(barrier.wait)
        barrier.wait()


def test_thread_pool_reuses_threads():
    pool = thread_pool.DaemonThreadPool()
    task_threads = SimpleQueue()
    distinct_threads = set()
    for _ in range(200):
        pool.submit_task(lambda: task_threads.put(threading.current_thread()))
        distinct_threads.add(task_threads.get(timeout=30))
    assert len(distinct_threads) < 50


def test_idle_thread_exits_and_the_pool_remains_usable(monkeypatch):
    monkeypatch.setattr(thread_pool, "IDLE_TIMEOUT_SECONDS", 0.01)
    pool = thread_pool.DaemonThreadPool()
    task_threads = SimpleQueue()
    for _ in range(2):
        pool.submit_task(lambda: task_threads.put(threading.current_thread()))
        thread = task_threads.get(timeout=30)
        thread.join(timeout=30)
        assert not thread.is_alive()


@pytest.mark.subprocess
def test_blocked_task_does_not_delay_process_exit():
    subprocess.run([sys.executable, "-c", BLOCKED_TASK_SCRIPT], check=True, timeout=20)
