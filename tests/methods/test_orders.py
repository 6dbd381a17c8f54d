import math

import pytest
from pytest import approx

from tests.support.scripted_model import get_fixed_indices, get_request_text, prepare_solver, run_method
from workbench.grading.logprobs import compute_label_entropy
from workbench.methods.demos.orders.entropy import MAX_PROBE_SAMPLES, GlobalEntropyOrder, LocalEntropyOrder
from workbench.methods.demos.orders.mdl import find_lowest_entropy


def make_binary_scores(*probabilities):
    """One score dictionary for each probability of the label A."""
    return [{"A": math.log(probability), "B": math.log(1 - probability)} for probability in probabilities]


@pytest.mark.parametrize("order", ["global_e", "local_e"])
def test_probing_finds_the_order_without_label_bias(order):
    unbiased_order = (2, 0, 1)

    def score_labels(request):
        if request.demo_indices != unbiased_order:
            return [-1 if label == "login" else -9 for label in request.labels]
        query_text = get_request_text(request).rpartition("Message: ")[2]
        return [-1 if label in query_text else -2 for label in request.labels]

    solver, requests = prepare_solver(score_labels, selection="listed", order=order)
    assert get_fixed_indices(solver) == list(unbiased_order)
    assert len(requests) == math.factorial(3) * MAX_PROBE_SAMPLES


@pytest.mark.parametrize(
    ("probabilities", "global_entropy", "local_entropy"),
    [((0.9, 0.8, 0.3, 0.1), 0.6931, 0.4404), ((0.6, 0.55, 0.6, 0.55), 0, 0.6806)],
)
def test_global_and_local_entropy_match_reference_values(probabilities, global_entropy, local_entropy):
    scores = make_binary_scores(*probabilities)
    assert GlobalEntropyOrder.compute_criterion(scores) == approx(global_entropy, abs=1e-4)
    assert LocalEntropyOrder.compute_criterion(scores) == approx(local_entropy, abs=1e-4)


def test_mdl_entropies_match_reference_values():
    scores_by_candidate = make_binary_scores(0.9, 0.6, 0.05)
    entropies = [compute_label_entropy(scores) for scores in scores_by_candidate]
    assert entropies == approx([0.3251, 0.6730, 0.1985], abs=1e-4)
    assert find_lowest_entropy(scores_by_candidate) == 2


def test_mdl_answers_with_the_candidate_of_lowest_entropy():
    solver, _ = prepare_solver(selection="bm25", order="mdl")
    query = solver.get_query(0)
    requests, _ = run_method(solver.solve_query(query))
    assert len({request.demo_indices for request in requests}) == 5

    def score_labels(request):
        return [-1, -10, -1] if request == requests[3] else [-1, -1, -1]

    _, result = run_method(solver.solve_query(query), score_labels)
    assert result.request == requests[3]
