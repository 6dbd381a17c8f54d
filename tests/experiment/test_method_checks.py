import pytest

from tests.support.factories import DEMOS, make_experiment
from workbench.errors import InputError


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"calibration": "batch", "answer_by": "generation"}, "reads the labels' probabilities"),
        ({"selection": "kate", "order": "global_e"}, "one set for all queries"),
        ({"selection": "kate", "demos__pinned": DEMOS}, "cannot be pinned"),
        ({"scoring": "channel", "documents__text": "A page."}, "cannot be used with a document"),
        ({"ablation": "permuted", "task__kind": "short"}, "needs a label or choice task"),
        ({"leave_out": 4}, "only 3 demos"),
        ({"selection": "z_icl", "demos__synonyms": {"logon": "x"}}, "Did you mean 'login'"),
        ({"order": "shuffled", "demos": None, "shots": None}, "'order' needs demos"),
    ],
)
def test_incompatible_methods_are_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        make_experiment(**overrides)
