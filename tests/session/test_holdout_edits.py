"""Row edits preserve the set of holdout rows."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.data_files import create_session, get_scored_rows
from workbench.errors import InputError
from workbench.session.draft import Draft
from workbench.session.loader import load_session
from workbench.tui.state.row_editors import DemoEditor, QueryEditor


def make_alternating_rows(row_count):
    return [{"text": f"t{index}", "label": "ab"[index % 2]} for index in range(row_count)]


def test_holdout_rows_are_not_scored_and_are_preserved_after_insertion(tmp_path):
    experiment = create_session(
        tmp_path, "data.jsonl", [{"text": f"t{index}", "label": "b" if index > 35 else "a"} for index in range(40)]
    )
    pool = experiment.get_demo_pool(experiment.session).rows
    scored_rows = get_scored_rows(experiment)
    assert (len(pool), len(scored_rows)) == (10, 30)
    assert not any(row in scored_rows for row in pool)
    assert [row["label"] for row in scored_rows].count("b") == 2
    draft = Draft(experiment.path)
    original_demos = DemoEditor(draft).rows
    QueryEditor(draft).insert_row(0, {"text": "new", "label": "a"})
    assert DemoEditor(draft).rows == original_demos
    assert len(draft.experiment.query_order) == 31


@pytest.mark.parametrize("is_inline", [False, True])
@given(st.lists(st.tuples(st.sampled_from(["insert", "replace", "remove", "move"]), st.integers(0, 19)), max_size=5))
def test_holdout_rows_are_preserved_by_random_edits_and_write_back(is_inline, edit_sequence):
    rows = make_alternating_rows(24)
    with tempfile.TemporaryDirectory() as directory:
        draft = Draft(create_session(Path(directory), "data.jsonl", rows).path)
        draft.set_values({"shots": 1} | ({"queries": {"rows": rows}} if is_inline else {}))
        expected_pool = list(draft.experiment.holdout_rows.values())
        for step, (operation, index) in enumerate(edit_sequence):
            old_row = draft.experiment.queries.rows[index]
            new_row = {"text": f"new {step}", "label": "a"}
            editor = QueryEditor(draft)
            if operation == "insert":
                editor.insert_row(index, new_row)
            elif operation == "move":
                editor.move_row(index, 0)
            elif operation == "replace":
                editor.replace_row(index, new_row)
                expected_pool = [new_row if row == old_row else row for row in expected_pool]
            else:
                editor.remove_row(index)
                expected_pool = [row for row in expected_pool if row != old_row]
        edited_experiment = draft.experiment
        draft.write_back()
        for experiment in (edited_experiment, Draft(draft.path).experiment):
            assert experiment.get_demo_pool(experiment.session).rows == expected_pool
            scored_rows = get_scored_rows(experiment)
            unscored_rows = [row for row in experiment.queries.rows if row not in scored_rows]
            assert unscored_rows == [row for row in experiment.queries.rows if row in expected_pool]


def test_edit_to_holdout_demo_persists_after_redraw(tmp_path):
    draft = Draft(create_session(tmp_path, "data.jsonl", make_alternating_rows(40)).path)
    old_row = DemoEditor(draft).rows[0]
    new_row = old_row | {"text": "edited"}
    DemoEditor(draft).replace_row(0, new_row)
    DemoEditor(draft).resample_demos()
    experiment = draft.experiment
    assert new_row in experiment.get_demo_pool(experiment.session).rows
    assert new_row not in get_scored_rows(experiment)
    assert old_row not in experiment.queries.rows
    with pytest.raises(InputError, match="lists row 40, but the queries have rows 0-39"):
        draft.set_values({"demos.holdout": [1, 40]})


def test_new_holdout_is_drawn_from_edited_rows(tmp_path):
    draft = Draft(create_session(tmp_path, "data.jsonl", make_alternating_rows(40)).path)
    holdout_index, old_row = next(iter(draft.experiment.holdout_rows.items()))
    QueryEditor(draft).replace_row(holdout_index, old_row | {"text": "edited"})
    assert draft.raw_config["demos"]["holdout"] == 10
    assert draft.experiment.holdout_rows[holdout_index]["text"] == "edited"
    QueryEditor(draft).remove_row(min(draft.experiment.query_order))
    draft.save()
    listed_indices = list(draft.experiment.holdout_rows)
    for override in (
        "demos.holdout=10",
        "demos.holdout_seed=1",
        f"queries.file={draft.experiment.resolve_path(draft.raw_config['queries']['file'])}",
    ):
        experiment = load_session(draft.path, [override])
        assert experiment.session.demos.holdout == 10
        assert list(experiment.holdout_rows) != listed_indices
        for row in experiment.get_demo_pool(experiment.session).rows:
            assert row in experiment.queries.rows
            assert row not in get_scored_rows(experiment)
