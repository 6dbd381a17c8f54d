"""Workflows that follow a first run."""

import json

import pytest
from rich.text import Text

from tests.support.factories import QUERIES
from tests.support.processes import export_predictions, run_cli
from tests.support.tui_pilot import get_screen_text, run_app, run_command, run_to_completion, wait_until
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.settings import SettingField, list_drawer_keys
from workbench.tui.state.row_editors import QueryEditor

pytestmark = [pytest.mark.terminal, pytest.mark.model]


@pytest.mark.parametrize("size", [(120, 36), (80, 24)])
async def test_empty_compare_screen_starts_run_and_then_seed_sweep(tmp_path, size):
    compare = {"position": ["sum", "esp"]}
    async with run_app(tmp_path, size, compare=compare, queries__rows=QUERIES[:1]) as (pilot, state):
        await pilot.press("f3")
        assert "Which answers flip" in get_screen_text(pilot)
        assert "Where answers go" not in get_screen_text(pilot)
        await pilot.press("enter")
        await wait_until(pilot, lambda: "l luck" in get_screen_text(pilot) and not state.is_running)
        state.set_values({"compare": {"shots": [1, 2]}})
        await pilot.press("l")
        await wait_until(pilot, lambda: state.report.run.arm_count == 10 and not state.is_running)
        assert list(state.report.summary.baseline.axis_values) == ["position", "seed"]
        assert "l luck" not in get_screen_text(pilot)


async def test_row_list_scrolls_to_cursor_after_row_count_increases(tmp_path):
    async with run_app(tmp_path) as (pilot, _):
        row_list = pilot.app.query_one("#queries")
        row_list.show_rows(100, lambda index, width: Text(f"row {index}"))
        row_list.move_cursor(70)
        await pilot.pause()
        assert "▌row 70" in get_screen_text(pilot)


async def test_confirm_dialog_shows_every_button_in_small_terminal(tmp_path):
    choices = dict.fromkeys(["All 2,972: 12 min", "300 queries: 71 s", "50 queries: 12 s", "10 queries: 2 s"], print)
    async with run_app(tmp_path, (80, 24)) as (pilot, _):
        await pilot.app.push_screen(ConfirmDialog("Long", "A line.\n" * 40, choices))
        await pilot.pause()
        assert all(text in get_screen_text(pilot) for text in (*choices, "Cancel"))


async def test_arm_selection_is_kept_when_rows_merge(tmp_path):
    compare = {"position": ["none", "sum", "esp"], "seed": [0, 1, 2]}
    async with run_app(tmp_path, compare=compare, queries__rows=QUERIES[:1]) as (pilot, state):
        await run_to_completion(pilot)
        await pilot.press("f3", "home", *["down"] * 4, "x")
        await wait_until(pilot, "along seed")
        assert len(state.report.summary.distinct_results) == 7
        assert pilot.app.active_panes.selected_result.arm.name == "position=sum,seed=1"


async def test_prediction_can_be_added_as_gold_answer(tmp_path):
    rows = [{"text": "What is the capital of France?", "team": "the French capital itself"}]
    async with run_app(tmp_path, task__kind="short", queries__rows=rows, demos=None, max_new_tokens=3) as (
        pilot,
        state,
    ):
        await run_to_completion(pilot)
        initial_outcome = state.report.summary.outcome_matrix.get_outcome(0, 0)
        await pilot.press("f3", "o", "g", "enter", "escape")
        assert state.experiment.queries.rows[0]["team"] == ["the French capital itself", initial_outcome.prediction]
        await run_to_completion(pilot)
        assert (initial_outcome.score, state.report.summary.arm_results[0].arm_score.score) == (0, 1)
        assert state.report.run.progress.token_counts["evaluated"] == 0


async def test_depth_study_moves_input_column_to_evidence(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.experiment.studies.DEPTH_AXES", {"length": ["none", "gold"]})
    rows = [{"context": "Ann has the key.", "text": "Who has it?", "team": "Ann"}]
    task = {"kind": "short", "input": "Context: {context}\nQuestion: {text}", "gold": "team"}
    async with run_app(tmp_path, task=task, queries__rows=rows, demos=None, max_new_tokens=2) as (pilot, state):
        assert not state.set_values({"task.evidence": "context"})
        await run_command(pilot, "Make a depth map")
        await wait_until(pilot, "Which column holds")
        await pilot.press("enter")
        await wait_until(pilot, lambda: state.report and not state.is_running)
        records = export_predictions(state.report.run.id)
        assert [record["prompt"].count("Ann has the key.") for record in records] == [0, 1]


async def test_new_query_form_includes_document_column(tmp_path):
    rows = [QUERIES[0] | {"page": "One."}]
    async with run_app(tmp_path, task__document="page", queries__rows=rows) as (pilot, state):
        await run_command(pilot, "Add a query")
        await wait_until(pilot, "New query")
        await pilot.press(*"Hi", "tab", *"Two.", "tab", *"login", "enter")
        assert state.experiment.queries.rows == [*rows, {"text": "Hi", "page": "Two.", "team": "login"}]


async def test_settings_filter_mounts_match_first_and_keeps_field_order(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        await pilot.press("f9", *"holdout_seed", "enter", "7", "shift+tab", "ctrl+u")
        await wait_until(
            pilot, lambda: [field.key for field in pilot.app.screen.query(SettingField)] == list_drawer_keys()
        )
        await pilot.press("ctrl+s")
        assert state.draft.raw_config == state.draft.saved_config | {
            "demos": state.draft.saved_config["demos"] | {"holdout_seed": 7}
        }


async def test_arm_can_be_adopted_after_restoring_run_of_another_session(tmp_path):
    async with run_app(tmp_path, queries__rows=QUERIES[:1]) as (pilot, state):
        await run_to_completion(pilot)
        run_id = state.report.run.id
        state.draft.save(tmp_path / "other.toml")
        await pilot.press("f5")
        await wait_until(pilot, lambda: pilot.app.active_panes.selected_run)
        await pilot.press("e")
        await wait_until(
            pilot,
            lambda: state.draft.path.name == f"run-{run_id}.toml" and state.report and state.report.run.id == run_id,
        )
        await pilot.press("f3", "end", "a")
        assert state.experiment.session.position == "eum"


async def test_imported_bundle_is_selected_in_history_and_shows_provenance(tmp_path):
    async with run_app(tmp_path, seed=7, queries__rows=QUERIES[:1]) as (pilot, state):
        await run_to_completion(pilot)
        original_run = state.report.run
        run_cli("export", original_run.id, "--format", "bundle", "-o", tmp_path / "run.bundle")
        await pilot.press("f5", "slash", *"other")
        await run_command(pilot, "Open a session")
        await wait_until(pilot, "Type a path")
        pilot.app.screen.query_one("Input").value = str(tmp_path / "run.bundle")
        await pilot.press("enter")
        await wait_until(pilot, f"is now run {original_run.id + 1}")
        await wait_until(
            pilot,
            lambda: (
                pilot.app.active_panes.selected_run and pilot.app.active_panes.selected_run.id == original_run.id + 1
            ),
        )
        await pilot.press("i")
        await wait_until(pilot, "chat template")
        assert all(
            text in get_screen_text(pilot)
            for text in ("float32", "seeds", original_run.progress.versions["transformers"])
        )


async def test_checkboxes_render_as_text_and_set_input_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(
        f"{index},{row['text']} {index},{row['team']},{'AB'[index % 2]}\n" for index, row in enumerate(QUERIES * 3)
    )
    (tmp_path / "t.csv").write_text(f"Nr,Message Body,Assigned Team,Agent\n{rows}")
    async with run_app(tmp_path, (80, 24)) as (pilot, state):
        await pilot.press("f5", "ctrl+n", *"t.csv", "enter")
        await wait_until(pilot, "answers in 'Assigned Team'")
        assert "[x] Message Body" in get_screen_text(pilot)
        assert "[ ] Nr" in get_screen_text(pilot)
        await pilot.click("CheckboxList", offset=(3, 0))
        await wait_until(pilot, "[x] Nr")
        await pilot.press("ctrl+s")
        await wait_until(pilot, lambda: state.draft.path.name == "t.toml" and pilot.app.active_panes.id == "compose")
        assert "{Nr}" in state.experiment.session.task.input


@pytest.mark.parametrize(("keys", "expected_text"), [(["enter"], "Edited"), (["right", "enter"], "Late")])
async def test_edits_are_recovered_after_crash_with_changed_data_file(tmp_path, keys, expected_text):
    data_path = tmp_path / "q.csv"
    rows = "text,team\nLate,delivery\nLocked,login\n"
    data_path.write_text(rows)
    async with run_app(tmp_path, queries={"file": "q.csv"}) as (pilot, state):
        state.set_values({"instructions": "Unsaved"})
        QueryEditor(state.draft).replace_row(0, {"text": "Edited", "team": "delivery"})
        pilot.app.autosave.write_recovery_file()
        recovery_path = pilot.app.autosave.recovery_path
        record = json.loads(recovery_path.read_bytes()) | {"host": "crashed-host"}
    recovery_path.write_text(json.dumps(record))
    recovery_path = recovery_path.rename(recovery_path.with_name("crashed.json"))
    data_path.write_text(f"{rows}Refund,billing\n")
    async with run_app(tmp_path, queries={"file": "q.csv"}) as (pilot, state):
        await wait_until(pilot, "crashed-host")
        await pilot.press("right", "enter")
        await wait_until(pilot, "q.csv has changed")
        await pilot.press(*keys)
        await wait_until(pilot, lambda: not recovery_path.exists())
        assert state.experiment.session.instructions == "Unsaved"
        assert [row["text"] for row in state.experiment.queries.rows] == [expected_text, "Locked", "Refund"]
