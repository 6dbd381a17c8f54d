"""The registry of export formats, and the writers on runs that are stored without a model."""

import io
import json
from pkgutil import resolve_name

import pytest
from jinja2 import UndefinedError

from tests.support.stored_runs import make_rows, store_run
from workbench.report.export import html, json_records
from workbench.report.export.formats import EXPORT_FORMATS, ExportFormat, export_run, list_menu_formats
from workbench.report.report import ReportReader
from workbench.stats.comparison import Transition
from workbench.store.database import Store


def write_run_id(source, stream):
    stream.write(str(source.report.run.id).encode())


def export_to_bytes(store, report, format_name):
    stream = io.BytesIO()
    export_run(store, report, format_name, stream)
    return stream.getvalue()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


@pytest.fixture
def report(store):
    run_id = store_run(store, make_rows("AABB"), {"sum": "AABA", "esp": "BABB"})
    return ReportReader(store, run_id).read_report()


@pytest.mark.parametrize("format_name", EXPORT_FORMATS)
def test_registered_writer_resolves_and_writes_output(store, report, format_name):
    assert callable(resolve_name(EXPORT_FORMATS[format_name].writer))
    assert export_to_bytes(store, report, format_name)


def test_suffixes_are_unique():
    suffixes = [export_format.suffix for export_format in EXPORT_FORMATS.values()]
    assert len(set(suffixes)) == len(suffixes)


def test_new_format_needs_only_a_registry_entry(store, report, monkeypatch):
    fake_format = ExportFormat(writer=f"{__name__}:write_run_id", suffix=".id", description="the run's id")
    monkeypatch.setitem(EXPORT_FORMATS, "id", fake_format)
    assert export_to_bytes(store, report, "id") == b"1"
    assert list(list_menu_formats())[-1] == "id"


def test_html_template_fails_on_a_missing_view_key(store, report, monkeypatch):
    view = html._build_page_view(report)
    del view["arms"][0]["name"]
    monkeypatch.setattr(html, "_build_page_view", lambda report: view)
    with pytest.raises(UndefinedError, match="name"):
        export_to_bytes(store, report, "html")


@pytest.mark.parametrize("column_key", ["task__evidence", "task__document"])
@pytest.mark.parametrize(("length", "expects_passage"), [("none", False), ("gold", True), (100, True)])
def test_messages_have_a_passage_unless_the_length_is_none(store, column_key, length, expects_passage):
    rows = [row | {"passage": f"Passage of {row['text']}."} for row in make_rows("AB")]
    run_id = store_run(store, rows, {"none": "AB"}, length=length, **{column_key: "passage"})
    record = json.loads(export_to_bytes(store, ReportReader(store, run_id).read_report(), "messages"))
    assert ("{passage}" in record["placeholders"]) == expects_passage
    assert any("{passage}" in message["content"] for message in record["messages"]) == expects_passage
    assert any("gold passages" in sentence for sentence in record["score_also_depended_on"]) == expects_passage


def test_every_transition_has_a_json_key():
    assert list(json_records.TRANSITION_KEYS) == list(Transition)
