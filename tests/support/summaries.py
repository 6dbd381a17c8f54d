"""Factories that build a `Summary` from synthetic outcomes, without running a model."""

from tests.support.factories import make_experiment
from workbench.stats.outcome_matrix import Outcome, OutcomeMatrix
from workbench.stats.summary import Summary

TOO_LONG = "-"
UNPARSED = "?"
PENDING = " "
STATE_BY_CHARACTER = {TOO_LONG: "too_long", UNPARSED: "unparsed"}


def summarize_answers(gold, answers, *, is_final=True, experiment=None, **settings):
    """`gold` and each value of `answers` have one character per query: a label, `TOO_LONG`, `UNPARSED` or `PENDING`.

    `answers` has one item per arm. Unless `experiment` is given, its keys are the demo positions to compare.
    """
    experiment = experiment or make_experiment(compare={"position": list(answers)}, **settings)
    matrix = OutcomeMatrix(len(answers), range(len(gold)))
    outcomes = []
    for arm_index, predictions in enumerate(answers.values()):
        for query_index, (prediction, gold_label) in enumerate(zip(predictions, gold, strict=True)):
            if prediction == PENDING:
                continue
            state = STATE_BY_CHARACTER.get(prediction, "answered")
            score = None if prediction == TOO_LONG else float(prediction == gold_label)
            outcomes.append(Outcome(arm_index, query_index, state, prediction, gold_label, score, arm_index))
    matrix.add_outcomes(outcomes)
    return Summary(experiment, matrix, is_final=is_final)


def summarize_scores(
    experiment, get_score, *, query_count=20, is_final=True, get_measures=lambda arm: {}, **summary_options
):
    """`get_score(arm, query_index)` returns each outcome's score. `summary_options` are passed to `Summary`."""
    matrix = OutcomeMatrix(len(experiment.arms), range(query_count))
    for arm_index, arm in enumerate(experiment.arms):
        scores = [float(get_score(arm, query_index)) for query_index in range(query_count)]
        matrix.add_outcomes(
            Outcome(arm_index, query_index, "answered", str(score), "1.0", score, 0, get_measures(arm))
            for query_index, score in enumerate(scores)
        )
    return Summary(experiment, matrix, is_final=is_final, **summary_options)


def summarize_all_correct(experiment, **summary_options):
    return summarize_scores(experiment, lambda arm, query_index: 1, **summary_options)


def summarize_seed_sweep(correct_counts, *, is_final=True):
    """`correct_counts` maps each demo position to its number of correct answers, out of 100, for each seed."""
    seed_count = len(next(iter(correct_counts.values())))
    experiment = make_experiment(compare={"position": list(correct_counts), "seed": list(range(seed_count))})

    def is_correct(arm, query_index):
        return query_index < correct_counts[arm.settings.position][arm.settings.seed]

    return summarize_scores(experiment, is_correct, query_count=100, is_final=is_final)


def get_baseline_names(experiment, **summary_options):
    results = summarize_all_correct(experiment, **summary_options).arm_results
    return {result.arm.name: result.baseline.name for result in results}


def make_depth_experiment(compare):
    rows = [{"text": "q", "team": "login", "doc": "d"}]
    return make_experiment(compare=compare, length=100, task__evidence="doc", queries__rows=rows)
