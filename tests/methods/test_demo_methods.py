"""Properties that hold for every registered method, and the registration of a new one."""

import pytest

from tests.support.factories import QUERIES, make_experiment
from tests.support.scripted_model import (
    POOL,
    TEAMS,
    get_request_text,
    get_shown_examples,
    prepare_solver,
    run_all_queries,
    run_method,
)
from workbench.config import method_specs
from workbench.config.method_specs import SelectorSpec
from workbench.config.schema import get_allowed_values
from workbench.errors import InputError
from workbench.experiment.studies import apply_study
from workbench.methods.demos.ablation import DemoAblation
from workbench.methods.demos.orders.base import DemoOrder
from workbench.methods.demos.selectors.base import DemoSelector
from workbench.methods.labels.calibration import Calibrator
from workbench.methods.protocol import Purpose

METHODS = [
    (key, name)
    for key in ("selection", "order", "ablation", "scoring", "calibration")
    for name in get_allowed_values(key)
]
CHOICE_ROWS = [
    {"text": f"Pick {index}", "options": ["x", "y", "z"][: 2 + index % 2], "team": "AB"[index % 2]}
    for index in range(20)
]
CHOICE_TASK = {
    "task__kind": "choice",
    "task__choices": "options",
    "demos__rows": CHOICE_ROWS[4:],
    "queries__rows": CHOICE_ROWS[:4],
}


class ClosestLengthSelector(DemoSelector):
    def rank_for_query(self, query):
        distances = [abs(len(sample.input_text) - len(query.input_text)) for sample in self.pool.samples]
        return sorted(self.pool.indices, key=distances.__getitem__)


@pytest.fixture
def closest_length_selector(monkeypatch):
    spec = SelectorSpec(implementation=f"{__name__}:ClosestLengthSelector", is_per_query=True)
    monkeypatch.setitem(method_specs.SELECTORS, "closest_length", spec)
    return "closest_length"


def make_relabelled_queries(label_shift):
    return [row | {"team": TEAMS[(index + label_shift) % len(TEAMS)]} for index, row in enumerate(QUERIES)]


def test_registered_selector_determines_the_demos(closest_length_selector):
    demos = [{"text": "x" * length, "team": "login"} for length in (1, 9, 4, 5, 7)]
    query = {"text": "xxxx", "team": "billing"}
    examples = get_shown_examples(query, selection=closest_length_selector, demos__rows=demos, shots=2)
    # The top-ranked demo is last, and the leakage filter removes the demo that equals `query`.
    assert [example.sample.row["text"] for example in examples] == ["x", "xxxxx"]


def test_registered_selector_is_validated_and_included_in_the_selection_study(closest_length_selector):
    assert get_allowed_values("selection")[-1] == closest_length_selector
    assert apply_study(make_experiment(), "selection").arms[-1].name == closest_length_selector
    with pytest.raises(InputError, match="'closest_length' selects per query"):
        make_experiment(selection=closest_length_selector, order="global_e")


@pytest.mark.parametrize(
    ("specs", "base_class"),
    [
        ([*method_specs.SELECTORS.values(), method_specs.RETRIEVER_SELECTOR], DemoSelector),
        (method_specs.ORDERS.values(), DemoOrder),
        (method_specs.ABLATIONS.values(), DemoAblation),
        (method_specs.CALIBRATIONS.values(), Calibrator),
    ],
)
def test_registry_entries_resolve_to_subclasses(specs, base_class):
    for spec in specs:
        assert issubclass(spec.load_implementation(), base_class)


def test_scoring_modes_resolve_to_functions():
    for spec in method_specs.SCORING_MODES.values():
        assert callable(spec.load_implementation())


@pytest.mark.parametrize(("key", "name"), METHODS)
def test_requests_do_not_depend_on_the_gold_answers_of_queries(key, name):
    original_requests = run_all_queries(queries__rows=make_relabelled_queries(0), **{key: name})
    relabelled_requests = run_all_queries(queries__rows=make_relabelled_queries(1), **{key: name})
    assert original_requests == relabelled_requests


@pytest.mark.parametrize("label_shift", [0, 1])
@pytest.mark.parametrize(("key", "name"), METHODS)
def test_query_does_not_occur_in_its_demos(key, name, label_shift):
    queries = make_relabelled_queries(label_shift)
    _, requests_by_query = run_all_queries(queries__rows=queries, demos__rows=queries + POOL, **{key: name})
    for query, requests in zip(queries, requests_by_query, strict=True):
        for request in requests:
            max_occurrences = 1 if request.purpose == Purpose.ANSWER else 0
            assert get_request_text(request).count(query["text"]) <= max_occurrences


@pytest.mark.parametrize(("key", "name"), [method for method in METHODS if method != ("selection", "z_icl")])
def test_choice_query_is_scored_on_its_options(key, name):
    solver, _ = prepare_solver(**CHOICE_TASK, **{key: name})
    for query_index, expected_labels in enumerate([{"A", "B"}, {"A", "B", "C"}]):
        _, result = run_method(solver.solve_query(solver.get_query(query_index)))
        assert set(result.scores) == expected_labels
        assert set(result.bias) == (expected_labels if name in ("contextual", "domain") else set())
