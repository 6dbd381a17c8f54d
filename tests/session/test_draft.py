"""Editing, undoing and saving a session."""

import shutil
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import write_session
from workbench.data.row_edits import StaleEditsError
from workbench.errors import InputError
from workbench.session.draft import Draft
from workbench.session.loader import load_session
from workbench.tui.state.row_editors import DemoEditor, QueryEditor

HEADER = """# Why this experiment exists
instructions = "Sort."  # short on purpose

[task]
gold = "label"  # the column

"""
INLINE_ROWS = """[queries]
rows = [
    # easy ones
    {text = "a", label = "x"},
    {text = "b", label = "y"},
    {text = "c", label = "x"},
]
"""
ROW_TABLES = "".join(f'[[queries.rows]]\ntext = "{text}"\nlabel = "{label}"\n\n' for text, label in ("ax", "by", "cx"))
FILE_SOURCES = '[demos]\nfile = "pool.jsonl"\n\n[queries]\nfile = "eval.csv"  # exported on Monday\n'
DOTTED_SESSION = 'instructions = "#1"  # short on purpose\ntask.gold = "label"\nqueries.file = "eval.csv"'
CSV = "text;label\na;x\nb;y\nc;x\n"
POOL = '{"text": "d", "label": "x", "id": 1}\n{"text": "e", "label": "y", "id": 2, "meta": {"a": [null]}}\n'


def create_draft(directory, body=FILE_SOURCES):
    (directory / "eval.csv").write_text(CSV)
    (directory / "pool.jsonl").write_text(POOL)
    (directory / "s.toml").write_text(body if body == DOTTED_SESSION else HEADER + body)
    return Draft(directory / "s.toml")


def test_saving_changes_only_what_was_edited(tmp_path):
    draft = create_draft(tmp_path, INLINE_ROWS)
    draft.set_values({"instructions": "Sort well.", "position": "esp"})
    QueryEditor(draft).replace_row(1, {"text": "B", "label": "y"})
    draft.save()
    expected = (HEADER + INLINE_ROWS).replace('"Sort."', '"Sort well."').replace('"b"', '"B"')
    assert draft.path.read_text() == expected.replace("purpose\n", 'purpose\nposition = "esp"\n')
    assert not draft.is_modified


text_strategy = st.text(st.characters(exclude_categories=["Cs"]), max_size=8) | st.sampled_from(
    ['a\n"""\\', "a\nb\n", "'''"]
)
edit_strategy = st.tuples(
    st.sampled_from(["insert", "replace", "remove", "move", "type", "demo", "save"]), st.integers(0, 9), text_strategy
)


@given(st.sampled_from([INLINE_ROWS, ROW_TABLES, FILE_SOURCES, DOTTED_SESSION]), st.lists(edit_strategy, max_size=8))
def test_random_edits_are_preserved_after_reload_and_undo_restores_initial_state(body, edit_sequence):
    with tempfile.TemporaryDirectory() as directory:
        draft = create_draft(Path(directory), body)
        draft.set_values({"task.labels": ["x", "y"]})
        initial_config = draft.undo_stack[0]
        rows = list(draft.experiment.queries.rows)
        for operation, number, text in edit_sequence:
            index = number % len(rows)
            row = {"text": text, "label": "x"}
            if operation == "insert":
                QueryEditor(draft).insert_row(index, row)
                rows.insert(index, row)
            elif operation == "replace":
                QueryEditor(draft).replace_row(index, row)
                rows[index] = row
            elif operation == "remove" and len(rows) > 1:
                QueryEditor(draft).remove_row(index)
                rows.pop(index)
            elif operation == "move":
                QueryEditor(draft).move_row(index, 0)
                rows.insert(0, rows.pop(index))
            elif operation == "type":
                draft.set_values({"instructions": text})
            elif operation == "demo":
                DemoEditor(draft).insert_row(0, {"text": f"demo {text}", "label": "y"})
            elif operation == "save":
                draft.save()
        draft.save()
        assert load_session(draft.path).queries.rows == rows
        assert tomllib.loads(draft.text) == draft.raw_config
        assert "# short on purpose" in draft.text
        assert (Path(directory) / "eval.csv").read_text() == CSV
        while draft.undo_stack:
            draft.undo()
        assert draft.raw_config == initial_config
        draft.save()
        assert tomllib.loads(draft.text) == initial_config


def test_typing_is_undone_in_one_step_and_redone(tmp_path):
    draft = create_draft(tmp_path)
    for text in ("Sort.a", "Sort.ab"):
        draft.set_values({"instructions": text}, typed_field="instructions")
    draft.undo()
    assert draft.raw_config["instructions"] == "Sort."
    draft.redo()
    assert draft.raw_config["instructions"] == "Sort.ab"


def test_invalid_edit_is_atomic_and_deleted_data_file_does_not_block_edits(tmp_path):
    draft = create_draft(tmp_path)
    with pytest.raises(InputError):
        draft.set_values({"instructions": "New", "shots": 99})
    assert not draft.is_modified
    assert not draft.undo_stack
    (tmp_path / "eval.csv").unlink()
    draft.set_values({"instructions": "New"})
    draft.save()
    assert '"New"' in draft.path.read_text()


def test_row_edits_are_stale_after_data_file_changes(tmp_path):
    draft = create_draft(tmp_path)
    QueryEditor(draft).remove_row(0)
    draft.save()
    (tmp_path / "eval.csv").write_text(CSV.replace("a;x", "new;y\na;x"))
    with pytest.raises(InputError, match=r"eval\.csv has changed since its rows were edited"):
        load_session(draft.path)
    with pytest.raises(StaleEditsError) as error_info:
        draft.reload_data()
    draft.resolve_stale_rows(error_info.value.key, draft.reload_data, keep=False)
    assert len(draft.experiment.queries.rows) == 4


def test_stale_edits_of_two_files_are_resolved_sequentially(tmp_path):
    draft = create_draft(tmp_path)
    QueryEditor(draft).remove_row(0)
    draft.set_values(
        {"demos.rows": ["1-"], "demos.digest": draft.experiment.load_file("pool.jsonl").digest, "shots": 1}
    )
    (tmp_path / "eval.csv").write_text(f"{CSV}new;y\n")
    (tmp_path / "pool.jsonl").write_text(POOL * 2)
    (tmp_path / "elsewhere").mkdir()
    retry_save = partial(draft.save, tmp_path / "elsewhere/s.toml")
    for _ in range(2):
        with pytest.raises(StaleEditsError) as error_info:
            retry_save()
        retry_save = partial(draft.resolve_stale_rows, error_info.value.key, retry_save, keep=True)
    retry_save()
    saved_experiment = load_session(tmp_path / "elsewhere/s.toml")
    assert [row["text"] for row in saved_experiment.queries.rows] == ["b", "c", "new"]
    assert len(saved_experiment.get_demo_pool(saved_experiment.session).rows) == 3


def test_editing_demos_pins_them_and_writing_back_is_a_separate_step(tmp_path):
    draft = create_draft(tmp_path)
    DemoEditor(draft).move_row(0, 1)
    DemoEditor(draft).replace_row(0, DemoEditor(draft).rows[0] | {"text": "E"})
    QueryEditor(draft).remove_row(1)
    draft.save()
    assert [row["text"] for row in load_session(draft.path).session.demos.pinned] == ["E", "d"]
    assert (tmp_path / "pool.jsonl").read_text() == POOL
    draft.write_back()
    assert (tmp_path / "eval.csv").read_text() == "text;label\na;x\nc;x\n"
    assert (tmp_path / "pool.jsonl").read_text() == POOL.replace('"e"', '"E"')
    assert (tmp_path / "eval.csv.bak").read_text() == CSV
    assert "rows" not in draft.path.read_text()
    assert len(load_session(draft.path).queries.rows) == 2


def test_saving_to_another_directory_rebases_data_paths(tmp_path):
    draft = create_draft(tmp_path)
    shutil.copy(tmp_path / "pool.jsonl", tmp_path / "other.jsonl")
    draft.set_values({"compare": {"demos": {"file": ["pool.jsonl", "other.jsonl"]}}})
    (tmp_path / "deeper").mkdir()
    draft.save(tmp_path / "deeper" / "copy.toml")
    assert [arm.name for arm in load_session(draft.path).arms] == ["../pool.jsonl", "../other.jsonl"]
    draft.undo()
    assert draft.raw_config["queries"] == {"file": "../eval.csv"}


def test_write_back_preserves_unedited_bytes(tmp_path):
    draft = create_draft(tmp_path)
    original_content = '\ufefftext,label,,\r\n"a",x,1,2\r\nb,y,3,4\r\n'.encode()
    (tmp_path / "eval.csv").write_bytes(original_content)
    draft.reload_data()
    QueryEditor(draft).replace_row(1, QueryEditor(draft).rows[1] | {"text": "b, c"})
    draft.write_back()
    assert (tmp_path / "eval.csv").read_bytes() == original_content.replace(b"b,y", b'"b, c",y')
    QueryEditor(draft).replace_row(0, {"text": "a", "label": ["x", "y"]})
    with pytest.raises(InputError, match="cannot store"):
        draft.write_back()


def test_write_back_ignores_manual_ranges_and_rejects_shared_file(tmp_path):
    draft = create_draft(
        tmp_path, '[demos]\nfile = "eval.csv"\nrows = ["0"]\n[queries]\nfile = "eval.csv"\nrows = ["1-"]\n'
    )
    assert not draft.plan_write_back()
    QueryEditor(draft).move_row(0, 1)
    with pytest.raises(InputError, match="the same file"):
        draft.write_back()


def test_demos_can_be_reordered_while_shots_are_compared(tmp_path):
    draft = Draft(write_session(tmp_path, compare={"shots": [2, 6]}))
    first, second, third = DemoEditor(draft).rows
    DemoEditor(draft).move_row(0, 1)
    assert DemoEditor(draft).rows == [second, first, third]
    assert len(draft.raw_config["demos"]["pinned"]) == 6


def test_saving_to_another_directory_rebases_paths_on_named_axis(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in "ab":
        (tmp_path / f"{name}.md").write_text(name)
    source = {"nested": {"documents": {"files": ["a.md"]}}, "dotted": {"documents.files": ["b.md"]}}
    draft = Draft(write_session(tmp_path, compare={"source": source}))
    draft.save(tmp_path / "inner/s.toml")
    assert [arm.settings.documents.files for arm in load_session(draft.path).arms] == [["../a.md"], ["../b.md"]]


@pytest.mark.parametrize("directory_name", [".", "deeper"])
def test_redo_stack_is_preserved_after_save(tmp_path, directory_name):
    draft = create_draft(tmp_path)
    (tmp_path / "deeper").mkdir()
    draft.set_values({"instructions": "Edited"})
    draft.undo()
    draft.save(tmp_path / directory_name / "s.toml")
    draft.redo()
    draft.reload_data()
    assert draft.experiment.session.instructions == "Edited"
    assert draft.is_modified
