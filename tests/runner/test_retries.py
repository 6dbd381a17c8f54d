"""Out-of-memory retries, and token counts across retries and resumes."""

import pytest

from tests.support.factories import make_experiment
from tests.support.in_process_runs import execute_run, make_rows, start_and_execute_run
from tests.support.random_models import TINY_CONFIG, write_random_llama
from workbench.errors import WorkbenchError
from workbench.experiment.search_split import create_search_experiment
from workbench.inference.hf.engines import PackedEngine
from workbench.runner.execution.model_manager import ModelManager
from workbench.store import predictions, runs
from workbench.store.database import Store

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return str(write_random_llama(tmp_path_factory.mktemp("model"), TINY_CONFIG))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def inject_engine_errors(monkeypatch, failing_indices):
    """Return a list to which each forward pass appends the engine's `max_num_batched_tokens`."""
    forward = PackedEngine.forward
    batch_limits = []

    def forward_or_fail(engine, spans, logprob_queries):
        batch_limits.append(engine.max_num_batched_tokens)
        if len(batch_limits) - 1 in failing_indices:
            raise RuntimeError("CUDA out of memory")
        return forward(engine, spans, logprob_queries)

    monkeypatch.setattr(PackedEngine, "forward", forward_or_fail)
    return batch_limits


def get_logprobs(store, run):
    return [prediction.calls[-1].logprobs for prediction in predictions.iter_predictions(store, run.id)]


@pytest.mark.usefixtures("model_directory")
def test_engine_error_is_retried_and_not_scored(store, monkeypatch):
    forward = PackedEngine.forward
    batch_sizes = []

    def fail_second_pass(engine, spans, logprob_queries):
        batch_sizes.append(sum(span.length for span in spans))
        if len(batch_sizes) == 2:
            raise RuntimeError("CUDA out of memory")
        return forward(engine, spans, logprob_queries)

    reference_run = start_and_execute_run(store, make_experiment(), use_cache=False)
    monkeypatch.setattr(PackedEngine, "forward", fail_second_pass)
    retried_run = start_and_execute_run(store, make_experiment(), use_cache=False)
    assert (reference_run.status, retried_run.status) == ("done", "done")
    expected = [pytest.approx(logprobs, abs=0.001) for logprobs in get_logprobs(store, reference_run)]
    assert get_logprobs(store, retried_run) == expected
    assert max(batch_sizes[2:]) < batch_sizes[0]


def test_batch_size_is_restored_for_the_next_run(store, model_path, monkeypatch):
    model_manager = ModelManager("cpu")
    batch_limits = inject_engine_errors(monkeypatch, {1})
    start_and_execute_run(store, make_experiment(model=model_path), model_manager, use_cache=False)
    full_batch_size = batch_limits[0]
    pass_count = len(batch_limits)
    assert set(batch_limits[2:]) == {full_batch_size // 8}
    start_and_execute_run(store, make_experiment(model=model_path), model_manager, use_cache=False)
    assert set(batch_limits[pass_count:]) == {full_batch_size}


def test_run_fails_with_hint_after_two_retries(store, model_path, monkeypatch):
    batch_limits = inject_engine_errors(monkeypatch, range(10))
    with pytest.raises(WorkbenchError, match=r"out of memory.* Retries with smaller batches failed"):
        start_and_execute_run(store, make_experiment(model=model_path))
    assert batch_limits == [1024, 128, 16]


def test_search_retries_after_out_of_memory_error(store, model_path, monkeypatch):
    batch_limits = inject_engine_errors(monkeypatch, {1})
    experiment = create_search_experiment(make_experiment(model=model_path, queries__rows=make_rows(20)))
    run = start_and_execute_run(store, experiment, limit=10, search_seconds=0.01)
    assert run.status == "done"
    assert batch_limits[2] == batch_limits[0] // 8


def test_preparation_tokens_are_counted_once(store, model_path, monkeypatch):
    experiment = make_experiment(model=model_path, calibration="contextual", compare={"position": ["sum", "eum"]})
    reference_run = start_and_execute_run(store, experiment, use_cache=False)
    store.execute("DELETE FROM predictions WHERE query > 1")
    runs.reopen_run(store, reference_run, reference_run.options, 1)
    expected_count = reference_run.progress.token_counts["prompt"]
    batch_limits = inject_engine_errors(monkeypatch, ())
    assert execute_run(store, reference_run.id).progress.token_counts["prompt"] == expected_count
    inject_engine_errors(monkeypatch, {len(batch_limits) - 1})
    assert start_and_execute_run(store, experiment, use_cache=False).progress.token_counts["prompt"] == expected_count
