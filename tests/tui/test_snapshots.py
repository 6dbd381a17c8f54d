"""The text of the main screens, compared with the files in `snapshots/`.

The screens show runs from the released store, so no model is loaded. After an intended change, regenerate the files
and review their diff: `UPDATE_SNAPSHOTS=1 pytest tests/tui/test_snapshots.py`.
"""

import asyncio
import gzip
import os
import shutil
import time
from pathlib import Path

import pytest

from tests.support.tui_pilot import get_screen_text, wait_for_preview, wait_until
from workbench.session.draft import Draft
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.previews import Preview
from workbench.tui.app import WorkbenchApp
from workbench.tui.state.store_worker import StoreWorker

pytestmark = pytest.mark.terminal

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"
TIMEOUT_SECONDS = 20
# For each snapshot: the session that is open, and the keys that lead to the screen.
SCENARIOS = {
    "compose": ("positions.toml", []),
    "compare": ("positions.toml", ["f3"]),
    "depth": ("depth.toml", ["f4"]),
    "history": ("positions.toml", ["f5"]),
    "palette": ("positions.toml", ["f3", "ctrl+p"]),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A copy of the released store, with no user preferences and with times shown in UTC."""
    shutil.copytree(RELEASED_DIRECTORY / "sessions", tmp_path / "sessions")
    store_path = tmp_path / "store.db"
    store_path.write_bytes(gzip.decompress((RELEASED_DIRECTORY / "v0_1/store.db.gz").read_bytes()))
    with monkeypatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield Store(store_path)
    time.tzset()


def find_first_run(store, session_name):
    session_runs = [run for run in runs.list_runs(store) if run.session_path.name == session_name]
    return min(session_runs, key=lambda run: run.id)


def stub_previews(monkeypatch, store, run, query_index):
    """Answer every preview request with the predictions of `run` for `query_index`."""
    predictions_by_position = {
        arm.settings.position: predictions.get_prediction(store, run.id, arm_index, query_index)
        for arm_index, arm in enumerate(runs.load_experiment(store, run).arms)
    }

    def request_preview(store_worker, serial, *_):
        store_worker.listener.on_preview(
            serial, Preview(activity=None, predictions_by_position=predictions_by_position)
        )

    monkeypatch.setattr(StoreWorker, "request_preview", request_preview)


def get_trimmed_text(pilot):
    return "".join(f"{line.rstrip()}\n" for line in get_screen_text(pilot).splitlines())


async def assert_matches_snapshot(pilot, path):
    """Panes are filled asynchronously, so the screen is polled until it matches or the timeout expires."""
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await pilot.pause(2)
        path.write_text(get_trimmed_text(pilot), "utf-8")
    expected = path.read_text("utf-8")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while get_trimmed_text(pilot) != expected and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    assert get_trimmed_text(pilot) == expected


@pytest.mark.parametrize(("width", "height"), [(120, 36), (80, 24)])
@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_screen_matches_snapshot(store, tmp_path, monkeypatch, scenario, width, height):
    session_name, keys = SCENARIOS[scenario]
    run = find_first_run(store, session_name)
    draft = Draft(tmp_path / "sessions" / session_name)
    query_index = draft.experiment.query_order[0]
    stub_previews(monkeypatch, store, run, query_index)
    app = WorkbenchApp(draft, store.path)
    async with app.run_test(size=(width, height)) as pilot:
        app.state.select_query(query_index)
        await wait_for_preview(pilot)
        # The run was recorded in another directory. Adding its path associates it with the open session.
        app.state.session_paths.add(run.session_path)
        app.state.store_worker.follow_run(run.id)
        await wait_until(pilot, lambda: app.state.report)
        await pilot.press(*keys)
        await assert_matches_snapshot(pilot, SNAPSHOT_DIRECTORY / f"{scenario}-{width}x{height}.txt")
