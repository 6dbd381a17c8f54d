"""Runs with given predictions, written to a store without a model."""

from tests.support.factories import make_experiment
from workbench.grading.version import GRADING_VERSION
from workbench.prompt.layout import Block
from workbench.stats.outcome_matrix import Outcome
from workbench.store import predictions, runs
from workbench.store.records.prediction import Call, Prediction
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import RunOptions

STATES_BY_SYMBOL = {"-": "too_long", "?": "unparsed", "!": "refused"}
PENDING_SYMBOL = " "


def make_rows(golds):
    """Return one row for each character of `golds`. A space gives a row without a gold answer."""
    return [{"text": f"query {index}", "team": gold.strip()} for index, gold in enumerate(golds)]


def make_outcome(arm_index, query_index, answer, gold, measures):
    state = STATES_BY_SYMBOL.get(answer, "answered")
    score = float(answer == gold) if gold and state in ("answered", "unparsed") else None
    prediction = answer if state == "answered" else None
    fingerprint = 1 + arm_index + 100 * query_index
    return Outcome(arm_index, query_index, state, prediction, gold or None, score, fingerprint, measures)


def store_run(store, rows, answers, *, grading=GRADING_VERSION, measures=None, **overrides):
    """`answers` maps each position to one character per row: a label, a key of `STATES_BY_SYMBOL` or a space."""
    settings = {
        "task__labels": ["A", "B"],
        "demos__rows": [{"text": "demo", "team": "A"}],
        "shots": 1,
        "queries__rows": rows,
        "compare": {"position": list(answers)},
    }
    run_id = runs.add_run(store, make_experiment(**settings | overrides), RunOptions(), runner_id=0)
    outcomes = [
        make_outcome(arm_index, query_index, answer, rows[query_index]["team"], measures or {})
        for arm_index, arm_answers in enumerate(answers.values())
        for query_index, answer in enumerate(arm_answers)
        if answer != PENDING_SYMBOL
    ]
    call = Call((Block("query", "q"),), (1,))
    progress = RunProgress(prediction_count=len(outcomes), versions={"grading": grading} if grading else {})
    has_pending_queries = any(PENDING_SYMBOL in arm_answers for arm_answers in answers.values())
    with store.write_transaction():
        predictions.put_predictions(store, run_id, [Prediction(outcome, (call,)) for outcome in outcomes])
        runs.update_progress(store, run_id, progress, "stopped" if has_pending_queries else "done")
    return run_id
