"""A label with probability zero, whose log-probability is -inf."""

import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import mock_servers
from tests.support.factories import make_experiment
from tests.support.in_process_runs import (
    SERVER_MODEL,
    make_rows,
    run_steps_to_completion,
    serve_model,
    start_and_execute_run,
)
from workbench.report.charts import renderables
from workbench.report.export import formats
from workbench.report.export.json_records import build_report_record
from workbench.report.formatting import TERMINAL_PALETTE
from workbench.report.report import ReportReader
from workbench.runner.execution.model_manager import ModelManager
from workbench.runner.jobs.preview import PreviewJob
from workbench.store import predictions, previews, response_cache
from workbench.store.bundles import transfer
from workbench.store.database import Store
from workbench.utils.serialization import format_json

SETTINGS = {"model": SERVER_MODEL, "queries__rows": make_rows(4), "compare": {"position": ["sum", "none"]}}


class MaskingServer(mock_servers.MockVllm):
    def __init__(self, tokenizer, masked_labels):
        super().__init__(tokenizer)
        self.masked_token_ids = {tokenizer.encode(f" {label}")[0] for label in masked_labels}

    def compute_logprob(self, context, token):
        return -math.inf if token in self.masked_token_ids else super().compute_logprob(context, token)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not valid JSON"))


def get_logprobs(store, run_id):
    return [prediction.calls[-1].logprobs for prediction in predictions.iter_predictions(store, run_id)]


@given(st.lists(st.floats(allow_nan=False) | st.text() | st.sampled_from(["-Infinity", '\\"NaN', "\\"])))
def test_formatted_json_is_valid_and_round_trips(values):
    assert parse_strict_json(format_json(values)) == values


@pytest.mark.parametrize("calibration", ["none", "contextual", "batch"])
def test_negative_infinity_round_trips(store, renderer, tmp_path, calibration):
    experiment = make_experiment(**SETTINGS, calibration=calibration)
    with serve_model(MaskingServer(renderer.tokenizer, ["billing"])):
        uncached_run = start_and_execute_run(store, experiment)
        cached_run = start_and_execute_run(store, experiment, replay_of=uncached_run.id)
    report = ReportReader(store, cached_run.id).read_report()
    formats.export_to_file(tmp_path / "run.bundle", store, report, "bundle")
    imported_id = transfer.import_bundle(store, tmp_path / "run.bundle")
    assert cached_run.progress.token_counts["evaluated"] == 0
    assert get_logprobs(store, cached_run.id) == get_logprobs(store, uncached_run.id)
    assert list(predictions.iter_predictions(store, imported_id)) == list(
        predictions.iter_predictions(store, cached_run.id)
    )
    assert (report.replay_diff.max_logprob_drift, cached_run.progress.noise.max_drift) == (0, 0)
    assert parse_strict_json(format_json(build_report_record(report)))["status"] == "done"
    stream = io.BytesIO()
    formats.export_run(store, report, "jsonl", stream)
    for record in map(parse_strict_json, stream.getvalue().splitlines()):
        assert record["logprobs"]["billing"] == -math.inf
        assert record["prediction"] in ("delivery", "login")


@pytest.mark.parametrize("calibration", ["none", "contextual", "batch"])
def test_no_label_is_predicted_when_all_have_probability_zero(store, renderer, calibration):
    with serve_model(MaskingServer(renderer.tokenizer, ["billing", "delivery", "login"])):
        run = start_and_execute_run(store, make_experiment(**SETTINGS, calibration=calibration))
    prediction = predictions.get_prediction(store, run.id, 0, 0)
    assert (prediction.outcome.state, prediction.outcome.prediction) == ("unparsed", None)
    assert "nan" not in renderables.render_answer(prediction, 60, TERMINAL_PALETTE).plain


def test_preview_keeps_negative_infinity(store, renderer):
    key = previews.PreviewKey("test", 1)
    previews.request_preview(store, key, make_experiment(**SETTINGS), 0, 1)
    with serve_model(MaskingServer(renderer.tokenizer, ["billing", "login"])):
        run_steps_to_completion(PreviewJob(store, ModelManager("cpu"), key).iter_steps())
    preview, _ = previews.read_update(store, key, 0)
    assert preview.predictions_by_position["sum"].calls[-1].logprobs["billing"] == -math.inf
    assert preview.predictions_by_position["sum"].outcome.measures["margin"] == math.inf


def test_null_cached_by_an_earlier_release_is_read_as_negative_infinity(store):
    store.execute(response_cache.INSERT_RESULT, ["key", "model", '{"logprobs":[null,-1.5],"seconds":0.1}'])
    assert response_cache.get_output(store, "key").logprobs == (-math.inf, -1.5)
