"""Replies that a server refuses."""

import json

import pytest

from tests.support import mock_servers
from tests.support.factories import make_experiment, write_session
from tests.support.in_process_runs import SERVER_MODEL, make_rows, serve_model, start_and_execute_run
from tests.support.processes import export_predictions, run_cli_json, stop_runners
from workbench.report.analysis.run_comparison import compare_runs
from workbench.report.export.formats import export_to_file
from workbench.report.export.json_records import build_report_record
from workbench.report.report import ReportReader
from workbench.store import predictions
from workbench.store.bundles import transfer
from workbench.store.database import Store

FILTERED_CHOICE = {"message": {"content": None}, "finish_reason": "content_filter"}
REFUSALS = {
    "filtered": FILTERED_CHOICE,
    "filtered midway": {"message": {"content": "deliv"}, "finish_reason": "content_filter"},
    "filtered without a message": {"finish_reason": "content_filter"},
    "null content": {"message": {"content": None}, "finish_reason": "stop"},
    "no content": {"message": {"role": "assistant"}, "finish_reason": "stop"},
    "refusal field": {"message": {"content": "", "refusal": "I cannot help."}, "finish_reason": "stop"},
}
SETTINGS = {"model": SERVER_MODEL, "queries__rows": make_rows(4), "compare": {"position": ["sum", "none"]}}


class RefusingServer(mock_servers.MockServer):
    """Answers query 2 with `choice`, unless the prompt has demos."""

    def __init__(self, choice):
        super().__init__(None)
        self.choice = choice

    def handle_chat_completions(self, body):
        content = body["messages"][-1]["content"]
        if self.choice and "parcel 2?" in content and content.count("Message:") == 1:
            return {"choices": [self.choice]}
        return super().handle_chat_completions(body)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def count_cached_results(store):
    return store.execute("SELECT count(*) FROM results").fetchone()[0]


def get_report(store, run_id):
    return build_report_record(ReportReader(store, run_id).read_report())


@pytest.mark.parametrize("choice", REFUSALS.values(), ids=REFUSALS)
def test_refusal_is_counted_and_neither_scored_nor_cached(store, choice):
    with serve_model(RefusingServer(choice)):
        run = start_and_execute_run(store, make_experiment(**SETTINGS))
    report = get_report(store, run.id)
    arm_statistics = [[arm[key] for key in ("n", "score", "refused", "too_long", "unparsed")] for arm in report["arms"]]
    assert arm_statistics == [[4, 1, 0, 0, 0], [3, 1, 1, 0, 0]]
    assert sum(report["arms"][1]["flows"].values()) == 3
    assert any("refused" in notice for notice in report["notices"])
    assert report["noise"]["flipped"] == 0
    assert predictions.get_prediction(store, run.id, 1, 2).outcome.score is None
    assert count_cached_results(store) == 7 + report["noise"]["checked"]


def test_comparison_across_runs_excludes_a_refused_query_and_names_the_cause(store):
    with serve_model(RefusingServer(FILTERED_CHOICE)) as server:
        refused_run = start_and_execute_run(store, make_experiment(**SETTINGS))
        server.choice = None
        answered_run = start_and_execute_run(store, make_experiment(**SETTINGS))
    answered_report = ReportReader(store, answered_run.id).read_report()
    refused_report = ReportReader(store, refused_run.id).read_report()
    (pair,) = compare_runs(answered_report, refused_report, ("none", None))
    assert len(pair.comparison.columns) == 3
    assert pair.describe_unanswered() == "1 refused by the server for run 1 none"


def test_reasoning_that_reaches_the_token_limit_is_not_a_refusal(store):
    with serve_model(RefusingServer({"message": {"content": None}, "finish_reason": "length"})):
        run = start_and_execute_run(store, make_experiment(**SETTINGS))
    assert predictions.get_prediction(store, run.id, 1, 2).outcome.state == "unparsed"


@pytest.mark.subprocess
def test_resume_of_a_finished_run_requests_only_the_refused_query(store, tmp_path):
    session = write_session(tmp_path, **SETTINGS)
    with serve_model(RefusingServer(FILTERED_CHOICE)) as server:
        first_report = run_cli_json("run", session, "--db", store.path)
        states = [record["state"] for record in export_predictions(1, "--db", store.path)]
        server.choice = None
        resumed_report = run_cli_json("resume", 1, "--db", store.path)
    stop_runners(tmp_path)
    assert first_report["status"] == "done"
    assert states.count("refused") == 1
    assert resumed_report["status"] == "done"
    assert [(arm["n"], arm["refused"]) for arm in resumed_report["arms"]] == [(4, 0), (4, 0)]
    assert store.execute("SELECT max(id) FROM predictions").fetchone() == (9,)


def test_empty_reply_cached_by_an_earlier_release_is_requested_again_once(store):
    with serve_model(RefusingServer({"message": {"content": ""}, "finish_reason": "stop"})) as server:
        start_and_execute_run(store, make_experiment(**SETTINGS))
        server.choice = None
        cached_run = start_and_execute_run(store, make_experiment(**SETTINGS))
        legacy_output = json.dumps({"new_tokens": 32, "seconds": 0.1})
        store.execute("UPDATE results SET reply = ? WHERE json_extract(reply, '$.text') = ''", [legacy_output])
        recomputed_run = start_and_execute_run(store, make_experiment(**SETTINGS))
    assert predictions.get_prediction(store, cached_run.id, 1, 2).outcome.state == "unparsed"
    assert predictions.get_prediction(store, recomputed_run.id, 1, 2).outcome.state == "answered"


def test_refusal_round_trips_through_a_bundle(store, tmp_path):
    with serve_model(RefusingServer(FILTERED_CHOICE)):
        run = start_and_execute_run(store, make_experiment(**SETTINGS))
    export_to_file(tmp_path / "run.bundle", store, ReportReader(store, run.id).read_report(), "bundle")
    imported_id = transfer.import_bundle(store, tmp_path / "run.bundle")
    assert list(predictions.iter_predictions(store, imported_id)) == list(predictions.iter_predictions(store, run.id))


def test_run_whose_every_query_is_refused_has_no_score(store):
    settings = SETTINGS | {"queries__rows": make_rows(3)[2:], "compare": {"position": ["none"]}}
    with serve_model(RefusingServer(FILTERED_CHOICE)):
        run = start_and_execute_run(store, make_experiment(**settings))
    (arm,) = get_report(store, run.id)["arms"]
    assert (arm["n"], arm["score"], arm["refused"]) == (0, None, 1)


def test_lone_surrogate_in_a_reply_is_replaced(store):
    choice = {"message": {"content": "billing \ud83d"}, "finish_reason": "stop"}
    with serve_model(RefusingServer(choice)):
        uncached_run = start_and_execute_run(store, make_experiment(**SETTINGS))
        cached_run = start_and_execute_run(store, make_experiment(**SETTINGS))
    outputs = [predictions.get_prediction(store, run.id, 1, 2).calls[-1].output for run in (uncached_run, cached_run)]
    assert outputs == ["billing \ufffd"] * 2
