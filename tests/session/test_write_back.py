"""Writing row edits back to a data file."""

import json

import pytest

from tests.support.data_files import (
    PAIRS,
    create_session,
    get_query_blocks,
)
from workbench.session.draft import Draft
from workbench.tui.state.row_editors import QueryEditor


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.csv", 'Title\r\n\r\ntext,label\r\n"a\nb",x\n\nOLD,y\r\n,\r\ntext,label\r\nc,x\n \nd,y'),
        ("data.csv", "text,label\ra,x\rOLD,y\r\rc,x\r\r"),
        ("data.txt", "\n__label__x  a\n__label__y OLD\n\n__label__x c\n"),
        ("data.jsonl", '\r\n{"text":"a","label":1}\r\n{"text": "OLD", "label": 2}\r\n\r\n{"text":"c","label":1}'),
    ],
)
def test_write_back_changes_only_edited_line(tmp_path, name, content):
    draft = Draft(create_session(tmp_path, name, content).path)
    QueryEditor(draft).replace_row(1, draft.experiment.queries.rows[1] | {"text": "NEW"})
    draft.write_back()
    assert (tmp_path / name).read_bytes() == content.replace("OLD", "NEW").encode()


def test_write_back_keeps_gaps_when_rows_are_removed_moved_and_added(tmp_path):
    draft = Draft(create_session(tmp_path, "data.csv", "text,label\na,x\n\nb,y\ntext,label\nc,x").path)
    QueryEditor(draft).insert_row(3, {"text": "d", "label": "y"})
    QueryEditor(draft).remove_row(1)
    QueryEditor(draft).move_row(2, 0)
    draft.write_back()
    assert (tmp_path / "data.csv").read_text() == "text,label\nd,y\na,x\n\ntext,label\nc,x"


def test_write_back_writes_edit_to_nested_field(tmp_path):
    rows = [
        {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": label, "weight": 1}]}
        for text, label in PAIRS
    ]
    draft = Draft(create_session(tmp_path, "data.jsonl", rows).path)
    QueryEditor(draft).replace_row(2, draft.experiment.queries.rows[2] | {"messages[role=user].content": "Edited"})
    assert get_query_blocks(draft.experiment)[2] == "Edited"
    draft.write_back()
    rows[2]["messages"][0]["content"] = "Edited"
    assert list(map(json.loads, (tmp_path / "data.jsonl").read_text().splitlines())) == rows
