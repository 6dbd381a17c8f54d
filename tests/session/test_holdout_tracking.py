"""The indices in a `demos.holdout` list track the content of their rows."""

import csv
import json
import tomllib

import pytest

from tests.support.data_files import get_scored_rows
from tests.support.factories import make_session, write_session
from workbench.config.schema import Task
from workbench.data.row_edits import StaleRowsError
from workbench.data.sample import Sample
from workbench.errors import InputError
from workbench.experiment.holdout_digests import compute_row_digest
from workbench.experiment.validation import build_experiment
from workbench.session import loader, restore
from workbench.session.draft import Draft
from workbench.session.loader import load_session
from workbench.tui.state.row_editors import QueryEditor
from workbench.utils.paths import get_writable_data_directory

ROWS = [{"text": f"message {index}", "team": ("login", "billing")[index % 2]} for index in range(12)]
DEMO_TEXTS = ["message 4", "message 1", "message 6"]
SETTINGS = {"demos": {"holdout": [4, 1, 6]}, "queries": {"file": "rows.csv"}, "shots": 2}


def write_rows(directory, rows):
    with (directory / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def get_demo_texts(experiment):
    return [row["text"] for row in experiment.get_demo_pool(experiment.session).rows]


def delete_records():
    """Delete the recorded digests, as if the session were opened on another machine."""
    for record in get_writable_data_directory().glob("holdouts/*"):
        record.unlink()


@pytest.fixture
def untracked_path(tmp_path):
    write_rows(tmp_path, ROWS)
    return write_session(tmp_path, **SETTINGS)


@pytest.fixture(params=["recorded", "saved"])
def tracked_path(request, untracked_path):
    if request.param == "saved":
        Draft(untracked_path).save()
        delete_records()
    else:
        load_session(untracked_path)
    return untracked_path


def test_row_digest_is_stable():
    sample = Sample(Task(), {"text": "Hello", "label": "a", "note": ""})
    assert compute_row_digest(sample) == "a9c2ad2f3236-3aefe0a572d0"


def test_list_without_digests_loads_by_index_and_leaves_file_unchanged(untracked_path):
    original_content = untracked_path.read_bytes()
    assert get_demo_texts(load_session(untracked_path)) == DEMO_TEXTS
    assert not Draft(untracked_path).is_modified
    assert untracked_path.read_bytes() == original_content


@pytest.mark.parametrize(
    "rows",
    [
        ROWS[::-1],
        ROWS[1:7],
        [{"text": "new", "team": "login"}, *ROWS],
        [{"id": index, **row} for index, row in enumerate(ROWS[::-1])],
        [{"team": "login" if row["team"] == "billing" else "billing", "text": row["text"]} for row in ROWS[::-1]],
    ],
    ids=["sorted", "shortened", "inserted", "column added", "relabelled"],
)
def test_demos_are_preserved_after_external_edit(tracked_path, rows):
    write_rows(tracked_path.parent, rows)
    experiment = load_session(tracked_path)
    assert get_demo_texts(experiment) == DEMO_TEXTS
    assert {row["text"] for row in get_scored_rows(experiment)} == {row["text"] for row in rows} - set(DEMO_TEXTS)


def test_demos_are_preserved_after_sorting_with_a_new_template(tracked_path):
    write_rows(tracked_path.parent, [row | {"id": ""} for row in ROWS[::-1]])
    assert get_demo_texts(load_session(tracked_path, ["task.input={id} {text}"])) == DEMO_TEXTS


def test_missing_demo_is_named_and_can_be_removed_from_the_list(tracked_path):
    write_rows(tracked_path.parent, [row for row in ROWS[::-1] if row["text"] != "message 1"])
    with pytest.raises(InputError, match=r"edited or deleted in rows\.csv: 1\. Remove"):
        load_session(tracked_path)
    assert len(load_session(tracked_path, ["demos.holdout=4"]).holdout_rows) == 4
    tracked_path.write_text(tracked_path.read_text().replace("[4, 1, 6]", "[4, 6]"))
    assert get_demo_texts(load_session(tracked_path)) == ["message 4", "message 6"]


def test_manually_added_index_is_rejected_after_other_rows_move(tracked_path):
    tracked_path.write_text(tracked_path.read_text().replace("[4, 1, 6]", "[4, 1, 6, 0]"))
    assert get_demo_texts(load_session(tracked_path)) == [*DEMO_TEXTS, "message 0"]
    write_rows(tracked_path.parent, ROWS[::-1])
    tracked_path.write_text(tracked_path.read_text().replace("6, 0]", "6, 0, 2]"))
    with pytest.raises(InputError, match="rows 4, 1, 6, 0 have moved to 7, 10, 5, 11"):
        load_session(tracked_path)


def test_override_uses_current_indices_and_preserves_session_digests(tracked_path):
    write_rows(tracked_path.parent, ROWS[::-1])
    assert get_demo_texts(load_session(tracked_path, ["demos.holdout=[4, 1]"])) == ["message 7", "message 10"]
    assert get_demo_texts(load_session(tracked_path)) == DEMO_TEXTS


def test_equal_rows_are_matched_once_each(tmp_path):
    write_rows(tmp_path, [ROWS[0], ROWS[0], *ROWS])
    path = write_session(tmp_path, **SETTINGS | {"demos": {"holdout": [0, 1]}})
    load_session(path)
    write_rows(tmp_path, [*ROWS[1:], ROWS[0], ROWS[0], ROWS[0]])
    assert list(load_session(path).holdout_rows) == [11, 12]


def test_draft_tracks_reordered_rows_through_typing_saving_and_undo(tracked_path):
    draft = Draft(tracked_path)
    write_rows(tracked_path.parent, ROWS[::-1])
    draft.reload_data()
    assert not draft.is_modified
    draft.set_values({"instructions": "Typed"}, typed_field="instructions")
    assert get_demo_texts(draft.experiment) == DEMO_TEXTS
    draft.save(tracked_path.with_name("copy.toml"))
    assert tomllib.loads(draft.text)["demos"]["holdout"] == [7, 10, 5]
    draft.undo()
    assert get_demo_texts(draft.experiment) == DEMO_TEXTS


def test_list_set_in_a_draft_refers_to_current_rows(tracked_path):
    write_rows(tracked_path.parent, ROWS[::-1])
    draft = Draft(tracked_path)
    draft.set_values({"demos.holdout": [4, 1]})
    assert get_demo_texts(draft.experiment) == ["message 7", "message 10"]


def test_write_back_stores_digests_of_holdout_listed_by_row_edits(tmp_path):
    write_rows(tmp_path, ROWS)
    draft = Draft(write_session(tmp_path, **SETTINGS | {"demos": {"holdout": 4}}))
    QueryEditor(draft).insert_row(0, {"text": "new", "team": "login"})
    index, row = next(iter(draft.experiment.holdout_rows.items()))
    QueryEditor(draft).replace_row(index, row | {"text": "corrected"}, undo_group="query")
    expected = get_demo_texts(draft.experiment)
    draft.write_back()
    write_rows(tmp_path, draft.experiment.queries.rows[::-1])
    delete_records()
    assert expected[0] == "corrected"
    assert get_demo_texts(load_session(draft.path)) == expected


@pytest.mark.parametrize(("keep", "expected"), [(True, [10, 5]), (False, 3)])
def test_discarding_stale_edits_raises_for_edited_holdout_row(untracked_path, keep, expected):
    draft = Draft(untracked_path)
    QueryEditor(draft).replace_row(4, {"text": "edited", "team": "login"})
    write_rows(untracked_path.parent, ROWS[::-1])
    with pytest.raises(StaleRowsError, match="edited or deleted"):
        draft.resolve_stale_rows("queries", draft.reload_data, keep=False)
    draft.resolve_stale_rows(
        "demos.holdout", lambda: draft.resolve_stale_rows("queries", draft.reload_data, keep=False), keep=keep
    )
    assert draft.experiment.session.demos.holdout == expected


def test_created_session_stores_digests(tmp_path):
    write_rows(tmp_path, ROWS)
    loader.create_session_file(tmp_path / "new.toml", make_session(**SETTINGS))
    write_rows(tmp_path, ROWS[::-1])
    assert get_demo_texts(load_session(tmp_path / "new.toml")) == DEMO_TEXTS


def test_restored_session_stores_digests(untracked_path):
    restore.restore_session(
        build_experiment(untracked_path, make_session(**SETTINGS)), untracked_path.with_name("again.toml")
    )
    (data_path,) = untracked_path.parent.glob("again-*.jsonl")
    data_path.write_text("".join(f"{json.dumps(row)}\n" for row in ROWS[::-1]))
    assert get_demo_texts(load_session(untracked_path.with_name("again.toml"))) == DEMO_TEXTS
