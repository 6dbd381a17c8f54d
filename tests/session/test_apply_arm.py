"""Copying the settings of an arm into the session."""

from tests.support.factories import make_experiment
from tests.support.scripted_model import POOL
from workbench.experiment import search_split
from workbench.experiment.studies import apply_study
from workbench.session.apply_arm import get_arm_changes


def test_applying_an_arm_with_a_selector_removes_pinned_demos():
    pinned_experiment = make_experiment(queries__rows=POOL, demos__pinned=POOL[:2], shots=None)
    search_experiment = search_split.create_search_experiment(pinned_experiment)
    for experiment in (
        search_split.add_best_candidate_arm(search_experiment, {"selection": "kate"}),
        apply_study(pinned_experiment, "selection"),
    ):
        kate_arm = next(arm for arm in experiment.arms if arm.settings.selection == "kate")
        changes = get_arm_changes(experiment, kate_arm, pinned_experiment.session)
        assert changes == {"selection": "kate", "demos.pinned": None, "shots": 2}
