import pytest

from tests.support.factories import DEMOS
from tests.support.scripted_model import POOL
from tests.support.tui_pilot import (
    get_screen_text,
    run_app,
    run_command,
    run_to_completion,
    wait_for_preview,
    wait_until,
)
from workbench.runner import cost_estimate

pytestmark = [pytest.mark.terminal, pytest.mark.model]


async def test_demo_list_shows_selected_demos_and_edit_pins_them(tmp_path):
    async with run_app(tmp_path, selection="bm25", shots=2) as (pilot, state):
        await wait_for_preview(pilot)
        demo_indices = state.get_preview_prediction("sum").calls[-1].demo_indices
        selected_demos = [DEMOS[index] for index in demo_indices]
        assert pilot.app.query_one("#demos").editor.rows == selected_demos
        assert "Answer · sum · bm25" in get_screen_text(pilot)
        pilot.app.query_one("#demos").focus()
        await pilot.press("J")
        assert (state.experiment.session.demos.pinned, state.experiment.session.selection) == (
            selected_demos[::-1],
            "balanced",
        )


async def test_large_study_needs_confirmation_and_arm_can_be_adopted(tmp_path, monkeypatch):
    monkeypatch.setattr(cost_estimate.CostEstimate, "is_large", True)
    async with run_app(tmp_path, compare={"seed": [0, 1]}) as (pilot, state):
        await run_command(pilot, "Study: which calibration?")
        await wait_until(pilot, "8 arms × 4 queries: about")
        assert not state.report
        await pilot.press("enter")
        await wait_until(pilot, lambda: state.report and not state.is_running)
        assert "Across seeds" in get_screen_text(pilot)
        assert "redraw flips" in get_screen_text(pilot)
        await pilot.press("end", "a")
        assert (state.experiment.session.calibration, state.experiment.session.seed) == ("batch", 1)
        await pilot.press("ctrl+z")
        assert not state.draft.is_modified


async def test_finished_search_offers_to_adopt_best_arm(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.tui.actions.runs.SEARCH_BUDGET_MINUTES", (0.01,))
    monkeypatch.setattr("workbench.report.messages.search.has_gain", lambda summary: True)
    async with run_app(tmp_path, queries__rows=POOL[:20]) as (pilot, state):
        await run_command(pilot, "Find my best prompt")
        await wait_until(pilot, "How long may it search?")
        await pilot.press("enter")
        await wait_until(pilot, "Adopt it")
        await pilot.press("enter")
        await wait_until(pilot, "Ctrl+Z undoes it")
        session = state.experiment.session
        best_settings = state.report.experiment.arms[1].settings
        assert (session.position, session.calibration) == (best_settings.position, best_settings.calibration)
        assert state.draft.is_modified


async def test_history_shows_survey_tables_for_listed_runs(tmp_path):
    async with run_app(tmp_path, instructions="Tabulate this one.") as (pilot, _):
        await run_to_completion(pilot)
        await pilot.press("f5", "slash", *"tabulate")
        await run_command(pilot, "Tables over the models")
        await wait_until(pilot, "Sessions won/tied/lost against zero-shot")
        assert "135M" in get_screen_text(pilot)
