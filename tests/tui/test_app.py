import pytest
from rich.cells import cell_len

from tests.support.factories import DEMOS, QUERIES
from tests.support.tui_pilot import (
    get_screen_text,
    run_app,
    run_command,
    run_to_completion,
    start_run,
    wait_for_preview,
    wait_until,
)
from workbench.config.schema import MAIN_POSITIONS
from workbench.session.loader import load_session
from workbench.tui.commands import COMMANDS

pytestmark = [pytest.mark.terminal, pytest.mark.model]

TERMINAL_SIZES = [(120, 36), (80, 24)]


def get_prompt_text(pilot):
    return pilot.app.query_one("#prompt-preview").text


@pytest.mark.parametrize("size", TERMINAL_SIZES)
async def test_drag_highlights_drop_target_and_sets_demo_position(tmp_path, size):
    async with run_app(tmp_path, size) as (pilot, state):
        await wait_for_preview(pilot)
        assert all(f" {position} " in get_screen_text(pilot) for position in (*MAIN_POSITIONS, "none"))
        await pilot.mouse_down("#sum")
        await pilot.hover("#ssp")
        assert "drop here: start of the system prompt" in get_screen_text(pilot)
        await pilot.mouse_up("#ssp")
        await wait_until(pilot, "⠿ ssp")
        assert get_prompt_text(pilot).index("Team:") < get_prompt_text(pilot).index("Route")
        await pilot.press("down", "alt+down", "ctrl+down")
        assert state.experiment.session.position == "eum"
        await pilot.press("ctrl+z")
        assert state.experiment.session.position == "sum"


async def test_edit_triggers_preview_of_every_position(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        await wait_for_preview(pilot)
        initial_logprobs = {
            position: prediction.calls[-1].logprobs
            for position, prediction in state.preview.predictions_by_position.items()
        }
        await pilot.press("end", *" Be exact.")
        await wait_for_preview(pilot)
        assert len(initial_logprobs) == 5
        assert all(
            state.get_preview_prediction(position).calls[-1].logprobs not in ({}, logprobs)
            for position, logprobs in initial_logprobs.items()
        )
        call = state.get_preview_prediction("sum").calls[-1]
        assert "Be exact." in call.text
        assert call.text == get_prompt_text(pilot)
        assert f"{len(call.prompt_ids)} tokens" in get_screen_text(pilot)
        await pilot.press("ctrl+z")
        assert "Be exact" not in pilot.app.query_one("#instructions").text
        assert not state.draft.is_modified


async def test_rows_are_added_edited_reordered_deleted_and_saved(tmp_path):
    async with run_app(tmp_path, shots=None, demos__rows=DEMOS[:3]) as (pilot, state):
        pilot.app.query_one("#demos").focus()
        await pilot.press("a", *"new", "tab", *"login", "enter")
        await pilot.press("shift+up", "end", "d", "enter", "x", "ctrl+s")
        await pilot.click("#query")
        await pilot.press("f8", "end", "!")
        pilot.app.query_one("#queries").focus()
        await pilot.press("K", "end", "d", "ctrl+s")
        saved_experiment = load_session(state.draft.path)
        assert [row["text"] for row in saved_experiment.session.demos.pinned] == [
            "new",
            DEMOS[0]["text"],
            f"x{DEMOS[1]['text']}",
        ]
        first_text, second_text, third_text, _ = (row["text"] for row in QUERIES)
        assert [row["text"] for row in saved_experiment.queries.rows] == [f"{second_text}!", first_text, third_text]


@pytest.mark.parametrize("size", TERMINAL_SIZES)
async def test_run_shows_position_scores_and_flip_opens_side_by_side(tmp_path, size):
    async with run_app(tmp_path, size) as (pilot, state):
        await run_to_completion(pilot)
        assert get_screen_text(pilot).count("% flip") == 4
        assert "baseline" in get_screen_text(pilot)
        await pilot.press("alt+up")
        assert "was " not in get_screen_text(pilot)
        await pilot.press("x")
        assert get_screen_text(pilot).count("was ") == 5
        assert "% flip" not in get_screen_text(pilot)
        await pilot.press("f3", "home", "b")
        await wait_until(pilot, lambda: state.report.summary.baseline.name == "none")
        most_flipped_result = max(state.report.summary.arm_results, key=lambda result: result.comparison.flip_rate)
        await pilot.press(*["down"] * most_flipped_result.index, "enter")
        assert (
            f"all {most_flipped_result.comparison.is_flipped.sum()}  fixed {most_flipped_result.comparison.fixed_count}"
            in get_screen_text(pilot)
        )
        await pilot.press("enter")
        await wait_until(
            pilot, lambda: "none (baseline)" in get_screen_text(pilot) and get_screen_text(pilot).count("gold") == 2
        )


async def test_each_error_is_reported_once_and_edits_are_kept(tmp_path):
    (tmp_path / "bad.toml").write_text('instructons = "x"')
    (tmp_path / "q.csv").write_text("text,team\nhello,login\n")
    async with run_app(tmp_path, queries={"file": "q.csv"}) as (pilot, state):
        await pilot.press(*"Mine. ")
        for file_name, message in (("absent.toml", "Cannot read"), ("bad.toml", "unknown key 'instructons'")):
            await pilot.press("ctrl+o")
            await wait_until(pilot, "Type a path")
            pilot.app.screen.query_one("Input").value = str(tmp_path / file_name)
            await pilot.press("enter")
            await wait_until(pilot, message)
            await pilot.press("escape")
        await pilot.press("ctrl+l")
        await wait_until(pilot, "A hub id")
        await pilot.press(*"absent.gguf", "enter")
        await wait_until(pilot, "There is no model at absent.gguf")
        await pilot.press("escape")
        state.set_values({"model": "absent.gguf"})
        await wait_until(pilot, "There is no model at absent.gguf")
        assert get_screen_text(pilot).count("There is no model") == 1
        assert "Mine. Route" in get_prompt_text(pilot)
        (tmp_path / "q.csv").unlink()
        await pilot.press("ctrl+r")
        await wait_until(pilot, "Cannot read")
        await pilot.press("ctrl+q")
        await wait_until(pilot, "Save your edits")
        await pilot.press("enter")
    assert 'instructions = "Mine. Route' in state.draft.path.read_text()


async def test_save_prompts_before_overwriting_external_change(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        external_text = f"half-written = \n{state.draft.text}"
        state.draft.path.write_text(external_text)
        await pilot.press("x", "ctrl+s")
        await wait_until(pilot, "changed by another program")
        assert state.draft.path.read_text() == external_text


async def test_external_changes_are_merged_with_unsaved_edits(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        path = state.draft.path
        await pilot.press(*"Mine. ")
        path.write_text(path.read_text().replace("shots = 3", "shots = 2  # theirs"))
        await wait_until(pilot, "Demos · 2")
        assert state.experiment.session.instructions.startswith("Mine. ")
        path.write_text(path.read_text().replace("Route the", "Sort the"))
        await wait_until(pilot, "both changed")
        await pilot.press("right", "enter")
        await wait_until(pilot, "Sort the message")
        await pilot.press("ctrl+z", "ctrl+s")
        await wait_until(pilot, "Saved")
        assert "# theirs" in path.read_text()
        assert "Mine. Route" in path.read_text()


async def test_history_renames_searches_compares_restores_and_deletes_runs(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        await run_to_completion(pilot)
        first_run_id = state.report.run.id
        await pilot.press(*"New. ")
        await run_to_completion(pilot)
        await pilot.press("f5")
        await wait_until(pilot, "holds HuggingFaceTB")
        await pilot.press("c", "down", "c")
        await wait_until(pilot, "on 4 shared queries")
        assert "- New. Route" in get_screen_text(pilot)
        await pilot.press("escape", "n", *"zebra", "enter", "slash", *"zebra", "enter")
        await wait_until(pilot, "History · 1 run ")
        await pilot.press("e")
        await wait_until(pilot, lambda: not state.draft.is_modified)
        await pilot.press("f5", "p")
        await wait_until(pilot, f"Identical to run {first_run_id}")
        await pilot.press("d", "enter")
        await wait_until(pilot, "No run matches")


async def test_run_is_exported_and_messages_are_copied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with run_app(tmp_path) as (pilot, _):
        await run_to_completion(pilot)
        await pilot.press("f3", "e", "down", "enter")
        await wait_until(pilot, lambda: any(tmp_path.glob("run-*.html")))
        await pilot.press("y")
        await wait_until(pilot, "Label scoring")
        assert "Message: {text}" in pilot.app.clipboard


async def test_settings_drawer_keeps_invalid_input_and_applies_valid_input(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        await pilot.press("f9")
        (shots_input,) = [field for field in pilot.app.screen.query("Input") if field.name == "shots"]
        shots_input.value = "99"
        await pilot.press("ctrl+s")
        assert "'shots' is 99" in get_screen_text(pilot)
        assert not state.draft.is_modified
        shots_input.value = "2"
        await pilot.press("ctrl+s")
        await wait_until(pilot, "Demos · 2")
        assert state.draft.raw_config == state.draft.saved_config | {"shots": 2}


async def test_markup_and_escape_sequences_in_data_render_literally(tmp_path):
    markup_text = "[/INST] [bold]x \x1b]0;t\x07 [/"
    rows = [{"text": markup_text, "team": "[/a]\x1b"}, *QUERIES]
    overrides = {
        "instructions": markup_text,
        "queries__rows": rows,
        "compare": {"task.cue": {"[/b]\x1b": "A:", "[c]": "B:"}},
    }
    async with run_app(tmp_path, **overrides) as (pilot, _):
        await run_to_completion(pilot)
        assert get_screen_text(pilot).count("[/INST] [bold]x ␛]0;t␇ [/") >= 4
        for keys in ([], ["f3"], ["enter", "enter"], ["escape", "f5"], ["f2", "f6", "f6", "enter"], ["escape", "f9"]):
            await pilot.press(*keys)
            assert "\x1b" not in get_screen_text(pilot)


async def test_palette_lists_every_command_and_commands_without_a_run_execute(tmp_path):
    async with run_app(tmp_path) as (pilot, state):
        await run_command(pilot, "Put the demos at turns")
        assert state.experiment.session.position == "turns"
        await pilot.press("ctrl+p")
        assert pilot.app.screen.option_values == [command.action for command in COMMANDS if command.name != "stop"]
        await pilot.press(*"nothing like it", "enter", "escape")
        skipped_actions = {"quit", "stop_run", "start_run", "start_study", "start_search", "open_example"}
        for command in COMMANDS:
            if command.action_name not in skipped_actions and command.screen_id != "history":
                assert await pilot.app.run_action(command.action), command.title
                await pilot.pause(0.1)
                await pilot.press("escape")


EVIDENCE_ROWS = [
    {"text": f"Who has key {index}?", "team": name, "fact": f"{name} has key {index}."}
    for index, name in enumerate(["Ann", "Bo"])
]
DISTRACTOR_TEXT = "\n\n".join(f"Door {index} is shut all day long." for index in range(8))
DOCUMENT_SETTINGS = {
    "task__kind": "short",
    "task__evidence": "fact",
    "queries__rows": EVIDENCE_ROWS,
    "demos": None,
    "max_new_tokens": 4,
}


async def test_toggles_prompt_for_document_and_then_change_the_prompt(tmp_path):
    async with run_app(tmp_path, **DOCUMENT_SETTINGS) as (pilot, state):
        await pilot.click("#reminders")
        await wait_until(pilot, "Open the long-manual example")
        await pilot.press("right", "enter")
        await wait_until(pilot, "Shared by all queries")
        pilot.app.screen.query_one("Editor").insert(f"{DISTRACTOR_TEXT}\n\n{EVIDENCE_ROWS[0]['fact']}")
        await pilot.press("ctrl+s")
        await wait_until(pilot, "9 pages")
        await pilot.click("#reminders")
        await wait_until(pilot, "┃ reminder")
        assert "<INSTRUCTIONS_REMINDER>" in get_prompt_text(pilot)
        assert "◆" in get_screen_text(pilot)
        await pilot.click("#icr")
        await wait_for_preview(pilot)
        assert "call 2/2" in get_screen_text(pilot)
        assert "From " in get_screen_text(pilot)
        assert "REMINDER" not in get_prompt_text(pilot)
        pilot.app.query_one("#prompt-preview").focus()
        await pilot.press("c")
        assert "<INSTRUCTIONS_REMINDER>\nList the pages" in get_prompt_text(pilot)
        await pilot.press("ctrl+t")
        await wait_until(pilot, lambda: state.report and state.report.run.status == "done")
        assert all(
            text in get_screen_text(pilot) for text in ("plain", "reminders", "ICR", "R&R", "recall", "chance", "BM25")
        )


async def test_chunk_toggle_appears_when_document_exceeds_context(tmp_path):
    document = "\n\n".join([DISTRACTOR_TEXT] * 4)
    async with run_app(tmp_path, **DOCUMENT_SETTINGS, documents__text=document, context=600) as (pilot, state):
        await wait_until(pilot, "[ ] ICR in chunks")
        await pilot.click("#icr_chunk")
        await wait_for_preview(pilot)
        assert state.get_preview_prediction("sum").outcome.state == "answered"


@pytest.mark.parametrize("size", TERMINAL_SIZES)
async def test_heatmap_cell_opens_its_queries(tmp_path, size):
    compare = {"length": ["gold", 100], "depth": [0, 1]}
    async with run_app(tmp_path, size, **DOCUMENT_SETTINGS, documents__text=DISTRACTOR_TEXT, compare=compare) as (
        pilot,
        _,
    ):
        await pilot.press("f4")
        assert "Open the example" in get_screen_text(pilot)
        await run_to_completion(pilot)
        await pilot.press("right", "enter")
        await wait_until(pilot, "gold: ")
        assert "length=100,depth=1" in get_screen_text(pilot)
        assert "Who has key" in get_screen_text(pilot)


@pytest.mark.parametrize("size", TERMINAL_SIZES)
async def test_session_created_from_data_file_runs_and_shows_confusion_matrix(tmp_path, monkeypatch, size):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{index};{row['text']};{row['team']}\n" for index, row in enumerate(DEMOS + QUERIES))
    (tmp_path / "tickets.csv").write_text(f"Export\n\nNr;Ticket;Queue\n{rows}")
    async with run_app(tmp_path, size) as (pilot, state):
        await pilot.press("ctrl+n", *"tickets.csv", "enter")
        await wait_until(pilot, "A label task on 'Ticket', with the answers in 'Queue'")
        assert "My parcel never came." in get_screen_text(pilot)
        assert "Create" in get_screen_text(pilot)
        await pilot.press("enter")
        await wait_until(pilot, lambda: state.draft.path.name == "tickets.toml")
        await run_to_completion(pilot)
        assert state.report.summary.query_count == 8
        await pilot.press("f3", "m")
        await wait_until(pilot, "What each label was taken for")


async def test_wide_labels_and_forty_arms_fit_and_key_hints_are_clickable(tmp_path):
    labels = [f"{'账单 🙂 a very long label ' * (index % 3)}{index}" for index in range(77)]
    rows = [{"text": f"请尽快 {label}", "team": label} for label in labels[:3]]
    compare = {"layout": {f"layout {index}": {"position": "none"} for index in range(40)}}
    overrides = {"task__labels": labels, "demos__rows": rows, "queries__rows": rows[:2], "shots": 1, "compare": compare}
    async with run_app(tmp_path, (120, 36), **overrides) as (pilot, _):
        await start_run(pilot)
        await pilot.press("f3")
        await pilot.resize_terminal(80, 24)
        await wait_until(pilot, "done, 2/2")
        await pilot.press("end")
        lines = get_screen_text(pilot).splitlines()
        assert {cell_len(line) for line in lines} == {80}
        assert "layout 39" in get_screen_text(pilot)
        line_index = next(index for index, line in enumerate(lines) if "m recall" in line)
        await pilot.click(offset=(lines[line_index].index("m recall"), line_index))
        await wait_until(pilot, "What each label was taken for")
        assert "a very long label" in get_screen_text(pilot).partition("taken for")[2]
