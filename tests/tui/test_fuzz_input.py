"""Thousands of seeded keys, clicks, commands and resizes, also during a run. A crash of the app fails the test.

`RANDOM_INPUT_SEEDS=20 pytest tests/tui/test_fuzz_input.py` runs more seeds.
"""

import asyncio
import json
import os
import random

import pytest
from textual import events
from textual.geometry import Size

from tests.support.factories import QUERIES, SMALL_MODEL
from tests.support.processes import stop_runners
from tests.support.tui_pilot import run_app, start_run, wait_until
from workbench.config.schema import DEFAULT_MODEL
from workbench.errors import InputError
from workbench.tui.commands import COMMANDS
from workbench.utils.paths import copy_example, list_example_names

pytestmark = [pytest.mark.terminal, pytest.mark.model]

STEP_COUNT = 1000
KEYS = [
    *["tab", "enter", "escape", "down"] * 4,
    *["up", "left", "right", "home", "end", "pageup", "pagedown", "backspace", "delete", "shift+tab", "space"],
    *["shift+up", "shift+down", "ctrl+a", "ctrl+k", "ctrl+x", "ctrl+v", "ctrl+p", "ctrl+c"],
    *"abcdefgilmnoprxyJK1[]{}é漢",
    *(key for command in COMMANDS for key in command.keys.split(",") if key and command.action != "quit"),
]
ACTIONS = [command.action for command in COMMANDS if command.action != "quit"]


@pytest.fixture
def isolated_environment(tmp_path, monkeypatch):
    """For any input, files are written only under `tmp_path`, nothing is downloaded, and the app does not exit."""

    def reject_download(name):
        raise InputError(f"There is no model {name}.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("WORKBENCH_DB", str(tmp_path / "store.db"))
    for variable in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # The examples' default model is larger, and would compete with the app for the CPU.
    for name in list_example_names():
        copy_example(name).write_text(copy_example(name).read_text().replace(DEFAULT_MODEL, SMALL_MODEL))
    monkeypatch.setattr("workbench.inference.catalog.estimate_download", reject_download)
    monkeypatch.setattr("workbench.inference.catalog.list_cached_models", dict)
    monkeypatch.setattr("workbench.tui.app.WorkbenchApp.action_quit", lambda app: None)
    yield
    stop_runners(tmp_path)


def post_random_event(app, rng):
    """Do not wait for the app to process the event, so that events arrive in bursts as over a slow connection."""
    width, height = app.size
    random_value = rng.random()
    if random_value < 0.7:
        key = rng.choice(KEYS)
        app.post_message(events.Key(key, key if len(key) == 1 else None))
    elif random_value < 0.9:
        x = rng.randrange(width)
        y = rng.randrange(height)
        for event_type in (events.MouseDown, events.MouseMove, events.MouseUp):
            app.post_message(event_type(None, x, y, 0, 0, 1, False, False, False))
            y = y if rng.random() < 0.8 else rng.randrange(height)
    elif random_value < 0.97:
        app.call_later(app.run_action, rng.choice(ACTIONS))
    else:
        size = Size(rng.randint(30, 170), rng.randint(8, 50))
        app._driver._size = size
        app.post_message(events.Resize(size, size))


async def wait_for_input_queue(pilot):
    async with asyncio.timeout(30):
        await asyncio.sleep(0.001)
        while not pilot.app.input_queue.empty() and not pilot.app._exception:
            await asyncio.sleep(0.001)
    assert not pilot.app._exception


async def check_typed_text(pilot, marker):
    """Assert that typing `marker` reaches the draft. Return False if a pending command changed the focus or draft."""
    app = pilot.app
    state = app.state
    job_results = []
    state.store_worker.submit_job(lambda store: True, job_results.append)
    await wait_until(pilot, lambda: job_results and not state.status_message)
    while len(app.screen_stack) > 1:
        await pilot.press("escape")
    await pilot.press("f2")
    await app.run_action("show_tab(0)")
    await pilot.pause()
    editor = app.screen_stack[0].query_one("#instructions")
    draft = state.draft
    had_focus = app.focused is editor
    await pilot.press(*marker)
    await wait_for_input_queue(pilot)
    await pilot.pause()
    assert state.experiment.session.instructions == editor.value
    if not (had_focus and app.focused is editor and state.draft is draft):
        return False
    app.autosave.write_recovery_file()
    assert marker in editor.value
    assert json.loads(app.autosave.recovery_path.read_bytes())["raw"] == draft.raw_config
    return True


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_INPUT_SEEDS", "2"))))
async def test_random_input_never_crashes_the_app_or_loses_an_edit(tmp_path, isolated_environment, seed):
    rng = random.Random(seed)
    rows = [query | {"text": f"{query['text']} [{index}] 漢字 🙂"} for index in range(200) for query in QUERIES]
    async with run_app(tmp_path, queries__rows=rows) as (pilot, state):
        app = pilot.app
        checked_count = 0
        await start_run(pilot)
        await wait_until(pilot, lambda: state.report and state.report.summary.query_count)
        for step in range(1, STEP_COUNT + 1):
            post_random_event(app, rng)
            if step % 5 == 0:
                await wait_for_input_queue(pilot)
            if step % 100 == 0 and await check_typed_text(pilot, f"z{step}z"):
                checked_count += 1
        assert app.is_running
        assert checked_count >= STEP_COUNT // 200
