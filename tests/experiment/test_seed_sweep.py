"""The `luck` study, which repeats a comparison over seeds."""

import pytest

from tests.support.factories import DEMOS, make_experiment
from tests.support.summaries import get_baseline_names
from workbench.errors import InputError
from workbench.experiment.studies import apply_study


def test_seed_sweep_repeats_explicitly_listed_arms():
    arms = [{"name": "first"}, {"name": "second", "position": "ssp", "task": {"cue": "Queue:"}}]
    swept_arms = apply_study(make_experiment(arms=arms), "luck").arms
    assert [(arm.settings.position, arm.settings.task.cue, arm.settings.seed) for arm in swept_arms] == [
        (position, cue, seed) for position, cue in (("sum", "Team:"), ("ssp", "Queue:")) for seed in range(5)
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"position": "none", "arms": [{"name": "a"}, {"name": "b", "position": "sum"}]}, {"a": 0, "b": 3}),
        ({"shots": 0, "arms": [{"name": "a"}, {"name": "b", "shots": 2}]}, {"a": 0, "b": 2}),
        ({"arms": [{"name": "a"}, {"name": "b", "seed": 3}]}, {"a": 3}),
        (
            {
                "shots": None,
                "demos__pinned": DEMOS[:2],
                "arms": [{"name": "a"}, {"name": "b", "demos.pinned": DEMOS[:4]}],
            },
            {"a": 2, "b": 4},
        ),
        ({"demos": None, "arms": [{"name": "a", "shots": 0}, {"name": "b", "demos.rows": DEMOS}]}, {"a": 0, "b": 3}),
    ],
)
def test_seed_sweep_preserves_the_shot_count_of_each_arm(settings, expected):
    arms = apply_study(make_experiment(**settings), "luck").arms
    assert {arm.axis_values["arm"]: arm.settings.shots if arm.shows_demos else 0 for arm in arms} == expected
    assert len(arms) == 5 * len(expected)
    assert not any(arm.settings.demos.pinned for arm in arms)


def test_seed_sweep_preserves_the_baseline():
    experiment = make_experiment(compare={"position": ["sum", "esp"], "shots": [1, 2]}, baseline="esp")
    baseline_names = get_baseline_names(apply_study(experiment, "luck")).values()
    assert {name.partition(",")[0] for name in baseline_names} == {"position=esp"}


def test_seed_sweep_is_rejected_if_no_arm_depends_on_the_seed():
    with pytest.raises(InputError, match="would change nothing"):
        apply_study(make_experiment(selection="bm25"), "luck")
