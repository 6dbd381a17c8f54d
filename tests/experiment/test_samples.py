"""An experiment parses each row once, and its sample cache stays bounded."""

import gc
import weakref

import pytest

from tests.support.data_files import build_manual_experiment, make_gold_rows, write_data
from tests.support.factories import make_experiment, write_session
from workbench.config.schema import Task
from workbench.data import sample as sample_module
from workbench.data import sample_cache
from workbench.errors import InputError
from workbench.experiment.query_keys import RepeatIndex
from workbench.experiment.row_changes import build_row_changes
from workbench.experiment.validation import derive_experiment
from workbench.session.draft import Draft

ROWS = make_gold_rows(["login", "billing"] * 10, "team")


@pytest.fixture
def parsed_rows(monkeypatch):
    """The row of each call to `get_gold`."""
    rows = []
    get_gold = sample_module.get_gold

    def record_call(task, row, options):
        rows.append(row)
        return get_gold(task, row, options)

    monkeypatch.setattr(sample_module, "get_gold", record_call)
    return rows


def build_file_experiment(directory, **settings):
    return build_manual_experiment(directory, "data.jsonl", ROWS, {"gold": "team"}, demos={"holdout": 4}, **settings)


def create_file_draft(directory):
    write_data(directory, "data.jsonl", ROWS)
    return Draft(write_session(directory, queries={"file": "data.jsonl"}, demos={"holdout": 4}))


def test_validation_labels_holdout_and_repeat_index_parse_each_gold_once(tmp_path, parsed_rows):
    experiment = build_file_experiment(tmp_path, compare={"shots": [1, 2], "task.cue": ["A:", "B:"]})
    repeat_index = RepeatIndex(experiment)
    for query_index in experiment.query_order:
        repeat_index.compute_key(query_index)
    for arm in experiment.arms:
        assert all(sample.gold for sample in experiment.get_demo_samples(arm.settings))
    assert len(parsed_rows) == len(ROWS)


@pytest.mark.parametrize(
    ("key", "values", "is_shared"),
    [
        ("position", ["sum", "esp"], True),
        ("task.cue", ["A:", "B:"], True),
        ("task.input", ["A: {text}", "B: {text}"], False),
    ],
)
def test_arms_share_samples_only_if_they_parse_rows_identically(key, values, is_shared):
    experiment = make_experiment(compare={key: values})
    first_sample, second_sample = (experiment.get_query_sample(arm.settings, 0) for arm in experiment.arms)
    assert (first_sample is second_sample) == is_shared
    assert (first_sample.input_text == second_sample.input_text) == is_shared


def test_get_query_sample_serializes_each_task_once(monkeypatch):
    experiment = make_experiment()
    settings = experiment.arms[0].settings
    expected = experiment.get_query_sample(settings, 1)
    monkeypatch.setattr(Task, "model_dump_json", None)
    assert experiment.get_query_sample(settings, 1) is expected


def test_samples_over_the_limit_are_created_but_not_cached(monkeypatch):
    monkeypatch.setattr(sample_cache, "MAX_CACHED_SAMPLES", 1)
    experiment = make_experiment(compare={"task.input": ["A: {text}"]})
    settings = experiment.arms[0].settings
    assert experiment.get_query_samples(settings)[1].input_text == "A: I cannot sign in."
    assert experiment.get_query_sample(settings, 1) is not experiment.get_query_sample(settings, 1)
    assert experiment.get_query_sample(experiment.session, 1) is experiment.query_samples[1]


def test_derived_experiment_reuses_samples_unless_parsing_changes(tmp_path):
    experiment = build_file_experiment(tmp_path, shots=2)
    derived_experiment = derive_experiment(experiment, {"shots": None, "task.cue": "Team:"})
    assert derived_experiment.session.shots is None
    assert derived_experiment.query_samples[0] is experiment.query_samples[0]
    reformatted_experiment = derive_experiment(experiment, {"task.input": "Text: {text}"})
    assert reformatted_experiment.query_samples[0].input_text == f"Text: {ROWS[0]['text']}"


def test_derived_experiment_is_validated(tmp_path):
    with pytest.raises(InputError, match="'shots' is 99"):
        derive_experiment(build_file_experiment(tmp_path), {"shots": 99})


def test_typing_instructions_parses_no_row_and_releases_previous_experiment(tmp_path, parsed_rows):
    draft = create_file_draft(tmp_path)
    previous_experiment = weakref.ref(draft.experiment)
    parsed_rows.clear()
    draft.set_values({"instructions": "Typed"}, "instructions")
    assert all(sample.gold for sample in draft.experiment.query_samples)
    assert parsed_rows == []
    gc.collect()
    assert previous_experiment() is None


def test_typing_in_a_query_parses_only_that_row_and_releases_previous_table(tmp_path, parsed_rows):
    draft = create_file_draft(tmp_path)
    query_index = draft.experiment.query_order[0]

    def type_text(text):
        def replace_row(entries):
            entries[query_index] = ROWS[query_index] | {"text": text}

        draft.set_values(build_row_changes(draft.experiment, "queries", replace_row), "query")
        assert all(sample.gold for sample in draft.experiment.query_samples)

    parsed_rows.clear()
    type_text("a")
    previous_table = weakref.ref(draft.experiment.queries)
    type_text("ab")
    assert {row["text"] for row in parsed_rows} == {"a", "ab"}
    assert draft.experiment.query_samples[query_index].input_text == "Message: ab"
    gc.collect()
    assert previous_table() is None
