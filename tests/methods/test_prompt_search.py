"""The error rates and the cost of the prompt search, in simulation."""

import numpy as np

from tests.support.factories import make_experiment
from tests.support.summaries import summarize_scores
from workbench.methods.prompt_search import SuccessiveHalving, iter_mutations
from workbench.report.messages.search import has_gain

SEARCH_QUERY_COUNT = 100
HELD_OUT_QUERY_COUNT = 100
QUERY_COUNT = SEARCH_QUERY_COUNT + HELD_OUT_QUERY_COUNT
EVALUATION_BUDGET = 1000
EXPERIMENT = make_experiment(arms=[{"name": "yours"}, {"name": "found", "seed": 1}])


def run_to_completion(generator):
    try:
        while True:
            next(generator)
    except StopIteration as stop:
        return stop.value


def simulate_search(rng, get_accuracy):
    """Whether the search reports a gain, and the number of evaluations that it used.

    Each layout is correct on a query independently, with probability `get_accuracy(layout)` plus a per-query offset.
    """
    query_offsets = rng.uniform(-0.2, 0.2, QUERY_COUNT)
    scores_by_layout = {}
    evaluation_counts = {}

    def get_scores(layout):
        key = repr(sorted(layout.items()))
        if key not in scores_by_layout:
            scores_by_layout[key] = rng.random(QUERY_COUNT) < get_accuracy(layout) + query_offsets
        return scores_by_layout[key]

    def evaluate_layouts(layouts, query_count):
        evaluation_counts.update({repr(layout): query_count for layout in layouts})
        yield

    def get_mean_score(layout, query_count):
        return get_scores(layout)[:query_count].mean()

    def get_budget_fraction():
        return sum(evaluation_counts.values()) / EVALUATION_BUDGET

    search = SuccessiveHalving(evaluate_layouts, get_mean_score, get_budget_fraction)
    mutations = iter_mutations(EXPERIMENT.session, can_resample_demos=True)
    ranked_layouts = run_to_completion(search.search_layouts({}, {}, mutations, SEARCH_QUERY_COUNT))
    best_candidate = next(layout for layout in ranked_layouts if layout)

    def get_held_out_score(arm, query_index):
        layout = best_candidate if arm.name == "found" else {}
        return get_scores(layout)[SEARCH_QUERY_COUNT + query_index]

    summary = summarize_scores(EXPERIMENT, get_held_out_score, query_count=HELD_OUT_QUERY_COUNT)
    return has_gain(summary), sum(evaluation_counts.values())


def test_search_among_equal_prompts_has_at_most_five_percent_false_positives():
    rng = np.random.default_rng(0)
    results = [simulate_search(rng, lambda layout: 0.6) for _ in range(400)]
    assert np.mean([reports_gain for reports_gain, _ in results]) <= 0.05
    assert max(evaluation_count for _, evaluation_count in results) <= 1020


def test_search_detects_a_large_gain():
    rng = np.random.default_rng(0)
    results = [simulate_search(rng, lambda layout: 0.8 if layout.get("position") == "esp" else 0.5) for _ in range(40)]
    assert np.mean([reports_gain for reports_gain, _ in results]) > 0.7
