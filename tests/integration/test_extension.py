"""A selector, a metric and a backend each need one registry entry to take part in a run."""

from itertools import accumulate
from statistics import fmean

import pytest
from pytest import approx

from tests.support.factories import DEMOS, QUERIES, make_experiment
from tests.support.in_process_runs import start_and_execute_run
from tests.support.toy_backend import TOY_MODEL, compute_next_logprobs, register_toy_backend
from workbench.config.method_specs import SELECTORS, SelectorSpec
from workbench.config.metrics import METRIC_SPECS, MetricSpec
from workbench.errors import InputError
from workbench.methods.demos.selectors.base import DemoSelector
from workbench.report.export.json_records import build_report_record
from workbench.report.export.markdown import format_markdown
from workbench.report.export.prediction_records import iter_prediction_records
from workbench.report.report import ReportReader
from workbench.store.database import Store

TOY_SETTINGS = {"model": TOY_MODEL, "selection": "shortest", "shots": 2, "task__metric": "length_ratio"}


class ShortestSelector(DemoSelector):
    @staticmethod
    def rank_pool(pool):
        return sorted(pool.indices, key=lambda index: len(pool.samples[index].input_text))


def compute_length_ratio(answer, reference):
    shorter_length, longer_length = sorted([len(answer.text), len(reference.text)])
    return shorter_length / longer_length


def compute_reference_logprob(prompt_ids, label_ids):
    contexts = accumulate(label_ids, lambda context, token: [*context, token], initial=list(prompt_ids))
    return sum(compute_next_logprobs(context)[token] for context, token in zip(contexts, label_ids, strict=False))


def test_registered_selector_metric_and_backend_are_used_in_a_run(tmp_path, monkeypatch):
    register_toy_backend(monkeypatch)
    monkeypatch.setitem(SELECTORS, "shortest", SelectorSpec(implementation=f"{__name__}:ShortestSelector"))
    metric_spec = MetricSpec(
        display_name="length ratio",
        task_kinds=("label",),
        function=f"{__name__}:compute_length_ratio",
        is_continuous=True,
    )
    monkeypatch.setitem(METRIC_SPECS, "length_ratio", metric_spec)
    store = Store(tmp_path / "store.db")

    run = start_and_execute_run(store, make_experiment(**TOY_SETTINGS, compare={"position": ["sum", "ssp"]}))

    assert run.status == "done"
    records = list(iter_prediction_records(store, run))
    assert len(records) == 2 * len(QUERIES)
    shortest_texts = set(sorted((demo["text"] for demo in DEMOS), key=len)[:2])
    for record in records:
        assert {demo["text"] for demo in DEMOS if demo["text"] in record["prompt"]} == shortest_texts
        for label, label_ids in record["label_ids"].items():
            assert record["logprobs"][label] == approx(compute_reference_logprob(record["prompt_ids"], label_ids))
        shorter_length, longer_length = sorted([len(record["prediction"]), len(record["gold"])])
        assert record["score"] == approx(shorter_length / longer_length)
    assert any(0 < record["score"] < 1 for record in records)
    report = ReportReader(store, run.id).read_report()
    for arm in build_report_record(report)["arms"]:
        assert arm["score"] == approx(fmean(record["score"] for record in records if record["arm"] == arm["name"]))
    assert "length ratio" in format_markdown(report)


@pytest.mark.parametrize(("key", "name"), [("selection", "shortest"), ("task__metric", "length_ratio")])
def test_unregistered_name_is_rejected(key, name):
    with pytest.raises(InputError, match=name):
        make_experiment(**{key: name})
