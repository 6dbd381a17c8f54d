"""Ctrl+N on nested and ambiguous files."""

import pytest

from tests.support.data_files import PAIRS, format_table, get_golds, write_data
from tests.support.tui_pilot import get_screen_text, run_app, wait_until
from workbench.tui.dialogs.row_form import RowForm
from workbench.tui.widgets.editor import Editor

pytestmark = [pytest.mark.terminal, pytest.mark.model]


async def test_ambiguous_header_and_decimal_separator_open_prompts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path, "a.csv", "Peru,Lima\nChad,Ndjamena\nCuba,Havana\n")
    write_data(tmp_path, "b.csv", "question;answer\nHow heavy is it?;2,750\nHow long is it?;4\n")
    async with run_app(tmp_path, (80, 24)) as (pilot, state):
        await pilot.press("ctrl+n", *"a.csv", "enter")
        await wait_until(pilot, "Choose queries.header")
        await pilot.press("right", "enter")
        await wait_until(pilot, "3 queries")
        await pilot.press("escape", "ctrl+n", *"b.csv", "enter")
        await wait_until(pilot, "New session from b.csv")
        await pilot.press("ctrl+s")
        await wait_until(pilot, "2,750 is 2.750")
        await pilot.press("right", "enter")
        await wait_until(pilot, "▸ 2.75")
        await pilot.press("ctrl+s")
        await wait_until(pilot, lambda: state.draft.path.name == "b.toml")
        assert get_golds(state.experiment) == [["2.75"], ["4"]]


async def test_settings_field_overrides_detected_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path, "a.csv", format_table([("text", "label"), *PAIRS, ("Hello", "unsure")]))
    async with run_app(tmp_path) as (pilot, _):
        await pilot.press("ctrl+n", *"a.csv", "enter")
        await wait_until(pilot, "3 labels")
        pilot.app.screen.query_one("#settings").value = "task.missing=unsure"
        await pilot.press("ctrl+s")
        await wait_until(pilot, "2 labels")


async def test_nested_fields_are_shown_and_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path, "a.jsonl", [{"data": {"text": text}, "meta": {"label": label}} for text, label in PAIRS])
    async with run_app(tmp_path) as (pilot, state):
        await pilot.press("ctrl+n", *"a.jsonl", "enter")
        await wait_until(pilot, "with the answers in 'meta.label'")
        assert "[x] data.text" in get_screen_text(pilot)
        await pilot.press("ctrl+s")
        await wait_until(pilot, lambda: state.draft.path.name == "a.toml")
        row = state.experiment.queries.rows[state.query_index]
        await wait_until(pilot, lambda: pilot.app.screen.query_one("#query").value == row["data"]["text"])
        submitted_rows = []
        await pilot.app.push_screen(RowForm("Query", row, submitted_rows.append))
        await pilot.pause()
        assert pilot.app.screen.query_one(Editor).value == row["data"]["text"]
        assert pilot.app.screen.query_one("Input").value == row["meta"]["label"]
        await pilot.press("ctrl+s")
        assert submitted_rows == [row]


async def test_total_row_is_skipped_after_confirmation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path, "a.csv", format_table([("text", "label"), *PAIRS, ("Total", 12)]))
    async with run_app(tmp_path, (80, 24)) as (pilot, state):
        await pilot.press("ctrl+n", *"a.csv", "enter")
        await wait_until(pilot, "looks like a total")
        await pilot.press("enter")
        await wait_until(pilot, "2 labels")
        await pilot.press("ctrl+s")
        await wait_until(pilot, lambda: state.draft.path.name == "a.toml")
        assert get_golds(state.experiment) == [[label] for _, label in PAIRS]
