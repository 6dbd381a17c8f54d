import pytest

from tests.support.factories import DEMOS, make_experiment
from tests.support.scripted_model import POOL
from workbench.errors import InputError
from workbench.experiment.studies import STUDIES, apply_study

FEW_SHOT_STUDIES = [name for name, study in STUDIES.items() if not study.needs_document]


@pytest.mark.parametrize("study_name", FEW_SHOT_STUDIES)
def test_study_preserves_the_seed_axis(study_name):
    experiment = make_experiment(demos__rows=POOL, compare={"seed": [0, 1], "position": ["ssp"]})
    arms = apply_study(experiment, study_name).arms
    assert len(arms[0].axis_values) == 2
    assert len({arm.config_hash for arm in arms}) > 3


@pytest.mark.parametrize("study_name", FEW_SHOT_STUDIES)
def test_study_accepts_pinned_demos(study_name):
    experiment = make_experiment(demos__pinned=DEMOS[:2], shots=None)
    assert len(apply_study(experiment, study_name).arms) >= 3


def test_study_of_a_generation_task_omits_likelihood_methods():
    experiment = make_experiment(task__kind="short", demos__rows=POOL)
    arm_names = [arm.name for arm in apply_study(experiment, "order").arms]
    assert arm_names == ["given", "shuffled", "similar_last", "similar_first"]
    with pytest.raises(InputError, match="the answer is generated"):
        apply_study(experiment, "calibration")


def test_selection_study_omits_lens_if_the_demos_are_the_queries():
    experiment = make_experiment(demos__rows=POOL, queries__rows=POOL)
    assert "lens" not in [arm.name for arm in apply_study(experiment, "selection").arms]
