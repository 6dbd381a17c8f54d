"""The schema, its registries and its field traits."""

from dataclasses import replace

import pytest

from tests.support.factories import DEMOS, make_experiment
from workbench.config import method_specs
from workbench.config.dotted_keys import get_dotted_key, set_dotted_key
from workbench.config.field_metadata import Trait
from workbench.config.metrics import METRIC_SPECS
from workbench.config.schema import Source, get_allowed_values, list_keys
from workbench.config.session_parser import parse_session
from workbench.config.task_kinds import TASK_KINDS
from workbench.errors import InputError

MINIMAL_SESSION = {"instructions": "", "task": {}, "queries": {}}
REGISTRIES = {
    "order": method_specs.ORDERS,
    "ablation": method_specs.ABLATIONS,
    "calibration": method_specs.CALIBRATIONS,
    "scoring": method_specs.SCORING_MODES,
    "task.kind": TASK_KINDS,
    "task.metric": METRIC_SPECS,
}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"postion": "sum"}, "unknown key 'postion'. Did you mean 'position'?"),
        ({"task__que": "A:"}, "unknown key 'task.que'. Did you mean 'task.cue'?"),
        ({"task__shots": 3}, "It belongs above the first [table]"),
        ({"cue": "A:"}, "Did you mean 'task.cue'?"),
        ({"compare": {"shot": [1]}}, "Did you mean 'shots'?"),
        ({"compare": {"task.gold": ["a"]}}, "'task.gold' cannot be compared"),
        ({"compare": {"shots": 3}}, "'compare.shots' should be a list"),
        ({"compare": {"shots": [1, 1]}}, "lists a value twice"),
        ({"compare": {"seed": list(range(100)), "shots": list(range(11))}}, "1,100 arms; the limit is 1,000"),
        ({"position": "top"}, "'position' should be 'none', 'ssp'"),
        ({"instructions": None}, "'instructions' is required"),
        ({"baseline": "summ"}, "there is no arm 'summ'. Did you mean 'sum'?"),
        ({"scoring": "noisy"}, "'scoring' should be 'direct' or 'channel', not 'noisy'."),
        ({"selection": ["kate"]}, "'selection' should be 'balanced', 'random'"),
        ({"demos__encoding": "x"}, "'demos.encoding' should name a text encoding"),
    ],
)
def test_invalid_setting_is_rejected_with_its_key(overrides, message):
    with pytest.raises(InputError) as error:
        make_experiment(**overrides)
    assert message in str(error.value)


@pytest.mark.parametrize(("key", "registry"), REGISTRIES.items())
def test_value_is_validated_against_the_current_registry(monkeypatch, key, registry):
    raw_config = set_dotted_key(MINIMAL_SESSION, key, "custom")
    with pytest.raises(InputError, match=f"'{key}' should be"):
        parse_session(raw_config)
    monkeypatch.setitem(registry, "custom", replace(next(iter(registry.values()))))
    assert get_dotted_key(parse_session(raw_config), key) == "custom"
    assert get_allowed_values(key)[-1] == "custom"


def test_unregistered_selection_is_a_retriever_path():
    session = parse_session(MINIMAL_SESSION | {"selection": "trained/retriever"})
    assert session.selector_spec is method_specs.RETRIEVER_SELECTOR
    assert session.resolve_defaults().encoder == "trained/retriever"


def test_listed_keys_are_relative_to_the_section_and_inherit_its_traits():
    assert list_keys(Trait.READER, Source) == ("encoding", "header", "rows_key", "label_first")
    assert "queries.encoding" in list_keys(Trait.READER)
    assert "demos.pinned" in list_keys(Trait.DEMOS_ONLY)


def test_inactive_setting_resolves_to_its_default():
    raw_config = MINIMAL_SESSION | {"icr_pages": 2}
    assert parse_session(raw_config).resolve_defaults().icr_pages == 5
    assert parse_session(raw_config | {"icr": True}).resolve_defaults().icr_pages == 2
    assert parse_session(raw_config | {"icr": True, "length": "gold"}).resolve_defaults().icr_pages == 5


@pytest.mark.parametrize(
    ("changes", "pool_size", "expected"),
    [({}, 9, 5), ({}, 3, 3), ({}, 0, 5), ({"shots": 0}, 9, 0), ({"demos": {"pinned": DEMOS}}, 9, 6)],
)
def test_shot_count_is_limited_by_a_non_empty_pool(changes, pool_size, expected):
    assert parse_session(MINIMAL_SESSION | changes).get_shot_count(pool_size) == expected
