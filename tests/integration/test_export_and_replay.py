"""Replays, exports, bundles and restored sessions of a run on a real model."""

import csv
import gzip
import io
import json
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from sqlite_utils import Database

from tests.support.factories import QUERIES, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json, stop_runners
from workbench.errors import InputError
from workbench.session.loader import load_session
from workbench.store import pruning, runs
from workbench.store.bundles import transfer
from workbench.store.database import Store

pytestmark = [pytest.mark.model, pytest.mark.subprocess]

INJECTION_TEXT = "=cmd|<script>alert(1)</script> [x](http://a) \x1b]0;t\x07"


@pytest.fixture(scope="module")
def run_id(tmp_path_factory):
    """A finished run whose session and data files are deleted. A query, an arm name and the instructions contain
    `INJECTION_TEXT`."""
    directory = tmp_path_factory.mktemp("run")
    rows = [*QUERIES, {"text": INJECTION_TEXT, "team": INJECTION_TEXT}]
    (directory / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    session_path = write_session(
        directory,
        queries={"file": "q.jsonl"},
        compare={"position": {"sum": "sum", "none": "none", INJECTION_TEXT: "esp"}},
        instructions=f"Route. {INJECTION_TEXT}",
    )
    report = run_cli_json("run", session_path, "--device", "cpu")
    session_path.unlink()
    (directory / "q.jsonl").unlink()
    return report["run"]


def list_html_tags(html):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(html)
    return tags


def list_predicted_labels(run_id, *options):
    return [record["prediction"] for record in export_predictions(run_id, *options)]


def test_replay_recomputes_from_the_snapshot_and_lists_changed_predictions(run_id):
    identical_report = run_cli_json("replay", run_id, "--device", "cpu")
    assert identical_report["tokens"]["evaluated"] > 0
    assert identical_report["versions"]["transformers"]
    assert identical_report["replay"].items() >= {"identical": True, "compared": 15, "differences": []}.items()

    reseeded_report = run_cli_json("replay", run_id, "--device", "cpu", "--set", "seed=3")
    record_pairs = zip(export_predictions(run_id), export_predictions(reseeded_report["run"]), strict=True)
    expected_changes = [
        (original["arm"], original["query"])
        for original, replayed in record_pairs
        if original["prediction"] != replayed["prediction"]
    ]
    assert [(change["arm"], change["query"]) for change in reseeded_report["replay"]["moved"]] == expected_changes
    assert reseeded_report["replay"]["differences"] == ["10 prompts have other tokens."]


def test_replay_rejects_an_override_of_the_queries(run_id):
    result = run_cli("replay", run_id, "--set", 'queries.rows=["1-", "0"]')
    assert result.returncode == 2
    assert "cannot override the queries" in result.stderr


def test_replay_reports_a_changed_dtype(tmp_path):
    session_path = write_session(tmp_path, position="none", compare={}, queries__rows=QUERIES[:1])
    report = run_cli_json("replay", run_cli_json("run", session_path)["run"], "--set", "dtype=bfloat16")
    assert report["replay"]["differences"] == ["dtype: float32 ▸ bfloat16"]


def test_imported_bundle_can_be_shown_replayed_and_resumed(run_id, tmp_path):
    bundle_path = tmp_path / "run.bundle"
    db_option = ["--db", tmp_path / "empty.db"]
    original_report = run_cli_json("show", run_id)
    assert run_cli("export", run_id, "--format", "bundle", "-o", bundle_path).returncode == 0
    assert run_cli_json("import", bundle_path, *db_option)["arms"] == original_report["arms"]
    assert export_predictions(1, *db_option) == export_predictions(run_id)
    assert run_cli_json("cache", *db_option) == []
    assert run_cli_json("replay", 1, *db_option)["replay"]["identical"]

    # Turn the bundle into that of a running run which lacks its last prediction.
    content = gzip.decompress(bundle_path.read_bytes()).replace(b'"status":"done"', b'"status":"running"')
    bundle_path.write_bytes(gzip.compress(b"".join(content.splitlines(keepends=True)[:-1])))
    unfinished_report = run_cli_json("import", bundle_path, *db_option)
    assert unfinished_report["status"] == "interrupted"
    assert "when its bundle was written" in unfinished_report["error"]
    resumed_report = run_cli_json("resume", 3, *db_option)
    assert resumed_report["status"] == "done"
    assert resumed_report["tokens"]["prompt"] == original_report["tokens"]["prompt"]
    assert list_predicted_labels(3, *db_option) == list_predicted_labels(run_id)
    stop_runners(tmp_path)


@pytest.mark.parametrize(
    ("original_bytes", "replacement_bytes", "expected_message"),
    [
        (b'"version":1', b'"version":2', "newer workbench"),
        (b'"file":"q.jsonl"', b'"file":"../private.jsonl"', "has no copy of"),
        (b'"outcome":{"arm":2', b'"outcome":{"arm":9', "corrupt"),
        (b'[["template",', b'[["bold red",', "corrupt"),
        (b"}]}\n", b"", "corrupt"),
    ],
)
def test_modified_bundle_is_rejected_and_adds_no_rows(
    run_id, tmp_path, original_bytes, replacement_bytes, expected_message
):
    source_store = Store()
    stream = io.BytesIO()
    transfer.write_bundle(source_store, runs.get_run(source_store, run_id), stream)
    content = gzip.decompress(stream.getvalue()).replace(original_bytes, replacement_bytes)
    bundle_path = tmp_path / "modified.bundle"
    bundle_path.write_bytes(gzip.compress(content))
    target_store = Store(tmp_path / "empty.db")
    with pytest.raises(InputError, match=expected_message):
        transfer.import_bundle(target_store, bundle_path)
    assert runs.list_runs(target_store) == []
    assert Database(target_store.path).table("predictions").count == 0


def test_exports_escape_formulas_markup_and_control_characters(run_id):
    csv_text, markdown, html = (run_cli("export", run_id, "--format", name).stdout for name in ("csv", "md", "html"))
    for text in (csv_text, markdown, html, run_cli("show", run_id).stdout):
        assert "\x1b" not in text

    rows = list(csv.DictReader(io.StringIO(csv_text.lstrip("\ufeff"))))
    assert [float(row["score"]) for row in rows] == [record["score"] for record in export_predictions(run_id)]
    assert rows[-1]["arm"].startswith("'=cmd")
    assert not any(cell.startswith("=") for row in rows for cell in row.values())

    markdown_tags = list_html_tags(MarkdownIt().enable("table").render(markdown))
    assert markdown_tags.count("tr") == 4
    assert {"script", "a"}.isdisjoint(markdown_tags)

    html_tags = list_html_tags(html)
    assert "svg" in html_tags
    assert {"script", "a", "link", "img"}.isdisjoint(html_tags)


def test_exported_messages_render_to_the_scored_prompt(run_id, renderer):
    result = run_cli("export", run_id, "--format", "messages", "--arm", "sum", "--check", "--device", "cpu")
    record = json.loads(result.stdout)
    messages = [
        message | {"content": message["content"].replace("{text}", QUERIES[0]["text"])}
        for message in record["messages"]
    ]
    prompt = renderer.tokenizer.inner.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert prompt + record["reply_opens_with"] == export_predictions(run_id)[0]["prompt"]
    dependency_names = [sentence.partition(":")[0] for sentence in record["score_also_depended_on"]]
    assert dependency_names == ["Label scoring", "The opened reply"]
    assert "By plain generation" in result.stderr
    check_run_id = run_cli_json("runs")[0]["run"]
    assert export_predictions(check_run_id)[5]["prompt"] == prompt


def test_restore_writes_the_session_with_its_data_and_does_not_overwrite(run_id, tmp_path):
    session_path = tmp_path / "restored.toml"
    assert run_cli("restore", run_id, session_path).returncode == 0
    assert load_session(session_path).queries.rows[:4] == QUERIES
    assert run_cli_json("run", session_path, "--device", "cpu")["tokens"]["evaluated"] == 0
    assert run_cli("restore", run_id, session_path).returncode == 2


def test_pruning_the_cache_of_a_model_keeps_its_runs_exportable(run_id):
    store = Store()
    expected_records = export_predictions(run_id)
    assert pruning.prune_store(store, "smollm2-135m", min_age_days=1) == 0
    assert pruning.prune_store(store, "smollm2-135m") > 0
    assert export_predictions(run_id) == expected_records
    assert run_cli("export", run_id, "--format", "bundle", "-o", "/dev/null").returncode == 0
