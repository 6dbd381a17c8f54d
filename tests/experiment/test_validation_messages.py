import pytest

from tests.support.factories import DEMOS, QUERIES, make_experiment
from workbench.errors import InputError


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task__input": "{txt}"}, "the column 'txt', but [queries] has only: text, team"),
        ({"task__input": "text"}, "names no column"),
        ({"task__gold": "tem"}, "the column 'tem'"),
        ({"task__gold": None}, "demos need 'task.gold'"),
        ({"task__labels": ["billing", "login"]}, "row 1: 'delivery' is not in 'task.labels'"),
        ({"task__metric": "exact"}, "one of: accuracy, macro_f1"),
        ({"queries__rows": [{"text": "a", "Team": "login"}]}, "the column 'team', but [queries] has only: text, Team"),
        ({"demos__pinned": DEMOS, "compare": {"seed": [0, 1]}}, "'seed' is compared, so the demos cannot be pinned"),
        ({"task__input": "{text} {team}"}, "shows the column 'team', which contains the gold answers"),
        ({"task__kind": "number"}, "row 1: 'delivery' is not a number"),
        ({"task__kind": "choice"}, "needs 'task.choices'"),
        ({"task__names": {"login": "L"}}, "row 1: the code 'delivery' has no name"),
        ({"thinking": True, "answer_by": "likelihood"}, "must generate its answer"),
        ({"queries__rows": [{"text": "a", "team": code} for code in range(1000)]}, "1,003 labels; the limit is 1,000"),
        ({"icr": True}, "reminders and ICR need a document"),
        ({"reminders": -1}, "'reminders' should be"),
        ({"length": 500}, "name their column in 'task.evidence'"),
        ({"shots": 7}, "'shots' is 7, but [demos] has only 6"),
        ({"queries__rows": []}, "has no queries"),
        ({"queries__rows": ["just text"]}, "a row is a table"),
        ({"queries__rows": [*QUERIES, {"team": "login"}]}, "row 5: there is no 'text'"),
        ({"demos__rows": [*DEMOS, {"text": "?", "team": ""}]}, "row 7: this demo has no 'team'"),
        ({"queries": {"file": "absent.csv"}}, "absent.csv: No such file"),
    ],
)
def test_invalid_experiment_is_rejected_with_the_reason(overrides, message):
    with pytest.raises(InputError) as error:
        make_experiment(**overrides)
    assert message in str(error.value)
