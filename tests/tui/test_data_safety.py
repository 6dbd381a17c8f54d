"""The app preserves the user's edits and files, and does not modify other sessions' runs or other hosts' edits."""

import json
import os

import pytest
from textual import events

from tests.support.factories import QUERIES, make_experiment
from tests.support.tui_pilot import get_screen_text, run_app, run_command, wait_until
from workbench.runner import client
from workbench.store import previews, runners, runs
from workbench.store.database import Store
from workbench.store.records.run import RunOptions
from workbench.tui.state.store_worker import StoreWorker
from workbench.utils.hashing import compute_digest
from workbench.utils.paths import get_config_directory, get_writable_data_directory

pytestmark = pytest.mark.terminal


@pytest.fixture(autouse=True)
def isolated_app(tmp_path, monkeypatch):
    """An empty store and data directory, and no model: runs are recorded as running, but never computed."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("WORKBENCH_DB", str(tmp_path / "store.db"))
    monkeypatch.setattr(runners, "is_alive", lambda *_: True)
    monkeypatch.setattr(
        client, "start_run", lambda store, experiment, options: runs.add_run(store, experiment, options, 0)
    )
    monkeypatch.setattr(
        "workbench.tui.actions.runs.start_run",
        lambda state, **_: state.store_worker.start_run(state.experiment, RunOptions()),
    )
    monkeypatch.setattr(
        StoreWorker,
        "request_preview",
        lambda worker, serial, *_: worker.listener.on_preview(serial, previews.Preview(activity=None)),
    )


async def submit_input(pilot, text):
    pilot.app.screen.query_one("Input").value = text
    await pilot.pause()
    await pilot.press("enter")


def get_notifications(pilot):
    return "\n".join(notification.message for notification in pilot.app._notifications)


def write_recovery_file(content):
    path = get_writable_data_directory() / "drafts/other.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return path


def format_recovery_file(directory, **field_overrides):
    record = {"session": compute_digest(str(directory / "session.toml")), "host": "login-2", "pid": os.getpid()}
    return json.dumps(record | {"saved": {}, "raw": {"instructions": "Unsaved"}} | field_overrides)


async def test_recovery_file_of_another_host_is_kept_when_declined(tmp_path):
    content = format_recovery_file(tmp_path)
    path = write_recovery_file(content)
    async with run_app(tmp_path) as (pilot, state):
        await wait_until(pilot, "login-2")
        await pilot.press("enter")
        assert not state.draft.is_modified
    assert path.read_text() == content


async def test_edits_of_an_app_that_has_exited_are_recovered_on_another_host(tmp_path, monkeypatch):
    async with run_app(tmp_path) as (_, state):
        state.set_values({"instructions": "Unsaved"})
    monkeypatch.setattr("socket.gethostname", lambda: "login-2")
    async with run_app(tmp_path) as (pilot, state):
        await wait_until(pilot, lambda: state.experiment.session.instructions == "Unsaved")
        assert list(get_writable_data_directory().glob("drafts/*.json")) == [pilot.app.autosave.recovery_path]


@pytest.mark.parametrize(
    "content",
    ["[" * 100_000, "9" * 5000, "[]", "{}", {"raw": 3}, {"pid": -1}, {"raw": {"model": "\0"}, "closed": True}],
    ids=lambda content: ascii(content)[:16],
)
async def test_corrupt_recovery_file_is_reported_and_kept(tmp_path, content):
    path = write_recovery_file(content if isinstance(content, str) else format_recovery_file(tmp_path, **content))
    async with run_app(tmp_path) as (pilot, state):
        await wait_until(pilot, lambda: str(path) in get_notifications(pilot))
        assert not state.draft.is_modified
    assert path.exists()


async def test_ctrl_r_never_stops_the_run_of_another_session(tmp_path):
    store = Store()
    other_run_id = runs.add_run(store, make_experiment(), RunOptions(), 0)
    async with run_app(tmp_path) as (pilot, state):
        await pilot.press("f5")
        await wait_until(pilot, lambda: pilot.app.active_panes.selected_run)
        assert state.report is None
        await pilot.press("enter")
        await wait_until(pilot, f"Run {other_run_id} of session.toml")
        await pilot.press("f2")
        assert f"Run {other_run_id}" not in get_screen_text(pilot)
        await pilot.press("ctrl+r")
        await wait_until(pilot, lambda: state.is_running)
        state.apply_edit(lambda: state.draft.save(tmp_path / "renamed.toml"))
        await pilot.press("ctrl+r")
        await wait_until(pilot, lambda: runs.get_run(store, other_run_id + 1).is_stop_requested)
        assert not runs.get_run(store, other_run_id).is_stop_requested
        await pilot.press("f5")
        await wait_until(pilot, lambda: len(pilot.app.active_panes.listed_runs) == 2)
        await pilot.press("end", "s")
        await wait_until(pilot, lambda: runs.get_run(store, other_run_id).is_stop_requested)


async def test_export_and_save_as_reject_protected_paths(tmp_path):
    content = "text,team\nLate,delivery\n"
    (tmp_path / "rows.csv").write_text(content)
    (tmp_path / "link.toml").symlink_to("rows.csv")
    get_config_directory().mkdir(parents=True)
    async with run_app(tmp_path, queries={"file": "rows.csv"}) as (pilot, state):
        await pilot.press("ctrl+r")
        await wait_until(pilot, lambda: state.is_running)
        for title, path in (
            ("Export a report", tmp_path / "rows.csv"),
            ("Save the session as", tmp_path / "link.toml"),
            ("Save the session as", get_config_directory() / "servers.toml"),
        ):
            await run_command(pilot, title)
            await wait_until(pilot, lambda: len(pilot.app.screen_stack) == 2)
            await submit_input(pilot, str(path))
            await wait_until(pilot, "Cannot write")
            await pilot.press("escape")
    assert (tmp_path / "rows.csv").read_text() == content
    assert not (get_config_directory() / "servers.toml").exists()


async def test_settings_drawer_clears_cue_and_rejects_oversized_integer(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        await pilot.press("f9", *"task.cue", "enter", "end", "ctrl+u", "enter")
        assert state.experiment.session.task.cue == ""
        await pilot.press("f9", *"holdout_seed", "enter")
        pilot.app.focused.value = "9" * 5000
        await pilot.press("enter")
        await wait_until(pilot, "4,000 digits")


@pytest.mark.parametrize("value", ["9" * 5000, "[" * 5000], ids=["integer", "nesting"])
async def test_oversized_value_in_external_change_is_reported(tmp_path, value):
    async with run_app(tmp_path) as (pilot, state):
        state.draft.path.write_text(f"seed = {value}\n{state.draft.text}")
        await wait_until(pilot, lambda: "cannot be read" in get_notifications(pilot))
        assert state.set_values({"shots": 1})


@pytest.mark.parametrize(
    ("cell", "edit_text", "expected"),
    [
        ("x", lambda text: "a|b", ["a", "b"]),
        ("x", lambda text: r"a\|b", "a|b"),
        ("ls | wc", lambda text: text, "ls | wc"),
        ("ls | wc", lambda text: f"{text} -l", "ls | wc -l"),
        ("two\nlines", lambda text: f"{text}|one", ["two\nlines", "one"]),
        ('["a", "b"]', lambda text: f"{text} | c", ["a", "b", "c"]),
        ({"text": ["a"], "start": ["3"]}, lambda text: text, {"text": ["a"], "start": ["3"]}),
    ],
)
async def test_row_form_edits_golds_and_keeps_nested_fields(tmp_path, cell, edit_text, expected):
    row = QUERIES[0] | {"team": cell, "source": {"tags": ["a", "b"]}}
    async with run_app(tmp_path, task__kind="short", queries__rows=[row]) as (pilot, state):
        pilot.app.query_one("#queries").focus()
        await pilot.press("enter", "!", "tab")
        await submit_input(pilot, edit_text(pilot.app.focused.value))
        assert state.experiment.queries.rows == [row | {"text": f"!{row['text']}", "team": expected}]


async def test_discarded_edits_leave_no_recovery_file(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        state.set_values({"instructions": "Unsaved"})
        recovery_path = pilot.app.autosave.recovery_path
        await wait_until(pilot, recovery_path.exists)
        await pilot.press("ctrl+q")
        await wait_until(pilot, "Save your edits")
        await pilot.press("right", "enter")
    assert not recovery_path.exists()


async def test_palette_runs_the_match_for_text_and_enter_sent_in_one_burst(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        for key in ["ctrl+p", *"turns", "enter"]:
            pilot.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await wait_until(pilot, lambda: state.experiment.session.position == "turns")
        assert state.report is None
