import tomllib

import pytest

from tests.support.factories import make_experiment
from workbench.config import baselines


def get_arm_names(experiment):
    return [arm.name for arm in experiment.arms]


def test_default_comparison_is_over_positions():
    assert get_arm_names(make_experiment()) == ["none", "ssp", "esp", "sum", "eum"]
    assert get_arm_names(make_experiment(position="turns"))[-1] == "turns"
    assert get_arm_names(make_experiment(demos=None)) == ["base"]


def test_arms_are_the_product_of_the_axes_followed_by_the_arm_tables():
    experiment = make_experiment(
        compare={"position": ["none", "sum"], "shots": [2, 4]}, arms=[{"seed": 7}, {"name": "custom"}]
    )
    grid_names = [f"position={position},shots={shots}" for position in ("none", "sum") for shots in (2, 4)]
    assert get_arm_names(experiment) == [*grid_names, "seed=7", "custom"]
    config_hashes = [arm.config_hash for arm in experiment.arms]
    assert config_hashes[0] == config_hashes[1]
    assert config_hashes[2] != config_hashes[3]


def test_seed_does_not_change_the_hash_of_a_deterministic_selector():
    arms = make_experiment(compare={"selection": ["kate", "random"], "seed": [0, 1]}).arms
    assert len({arm.config_hash for arm in arms}) == 3


@pytest.mark.parametrize("compare_toml", ['task.cue = {a = "A:", b = "B:"}', '"task.cue" = {a = "A:", b = "B:"}'])
def test_axis_with_a_dotted_key_accepts_named_values(compare_toml):
    experiment = make_experiment(compare=tomllib.loads(compare_toml))
    assert {arm.name: arm.settings.task.cue for arm in experiment.arms} == {"a": "A:", "b": "B:"}


def test_baseline_differs_only_on_the_selected_axis():
    arms = make_experiment(compare={"shots": [2, 4], "position": ["esp", "sum"]}).arms
    baseline = baselines.choose_baseline(arms, None)
    assert baselines.get_default_axis(arms) == "position"
    assert baselines.assign_baselines(arms, baseline, "position")[2].name == "shots=4,position=sum"
    assert baselines.assign_baselines(arms, baseline, "shots")[2].name == "shots=2,position=esp"
    assert baselines.choose_baseline(arms, "esp").name == "shots=2,position=esp"
