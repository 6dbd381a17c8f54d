"""Channel scoring and calibration."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from tests.support.factories import QUERIES
from tests.support.scripted_model import POOL, get_request_text, prepare_solver, run_all_queries, run_method
from workbench.grading.logprobs import compute_probabilities, get_top_label
from workbench.methods.labels.batch import BatchBias
from workbench.methods.labels.calibration import compute_prior
from workbench.methods.labels.domain import sample_random_texts


def make_scores(probability_a, probability_b):
    return {"A": math.log(probability_a), "B": math.log(probability_b)}


def compute_calibrated_probabilities(scores, bias):
    return compute_probabilities({label: score - bias[label] for label, score in scores.items()})


def test_channel_scores_the_query_after_each_label():
    def score_query(request):
        return [-1 if "Team: login" in get_request_text(request) else -2]

    solver, _ = prepare_solver(scoring="channel", selection="listed", shots=1)
    requests, result = run_method(solver.solve_query(solver.get_query(0)), score_query)
    assert [request.labels for request in requests] == [(QUERIES[0]["text"],)] * 3
    expected_suffix = f"Team: billing\nMessage: {POOL[0]['text']}\n\nTeam: login\nMessage:"
    assert get_request_text(result.request).endswith(expected_suffix)


@pytest.mark.parametrize(("calibration", "input_count"), [("contextual", 3), ("domain", 20)])
def test_content_free_inputs_are_scored_once_for_fixed_demos(calibration, input_count):
    preparation_requests, requests_by_query = run_all_queries(calibration=calibration)
    assert len(preparation_requests) == input_count
    assert [len(requests) for requests in requests_by_query] == [1] * len(QUERIES)


@pytest.mark.parametrize(("calibration", "input_count"), [("contextual", 3), ("domain", 20)])
def test_content_free_inputs_are_scored_per_query_for_retrieved_demos(calibration, input_count):
    preparation_requests, requests_by_query = run_all_queries(calibration=calibration, selection="bm25")
    assert not preparation_requests
    for requests in requests_by_query:
        assert Counter(request.demo_indices for request in requests) == {requests[0].demo_indices: 1 + input_count}


@pytest.mark.parametrize(
    ("probabilities", "content_free_probabilities", "expected"),
    [((0.6, 0.4), (0.8, 0.2), {"A": 0.2727, "B": 0.7273}), ((0.7, 0.3), (0.75, 0.25), {"A": 0.4375, "B": 0.5625})],
)
def test_content_free_calibration_matches_reference_values(probabilities, content_free_probabilities, expected):
    prior = compute_prior([make_scores(*content_free_probabilities)])
    assert compute_calibrated_probabilities(make_scores(*probabilities), prior) == approx(expected, abs=1e-4)


def test_prior_averages_probabilities_before_normalizing():
    prior = compute_prior([make_scores(0.08, 0.02), make_scores(0.01, 0.01), make_scores(0.27, 0.03)])
    assert np.exp(list(prior.values())) == approx([0.8571, 0.1429], abs=1e-4)


@pytest.mark.parametrize("query_texts", [["A b c", "d e f g"], ["a b c", "d e f"]])
def test_domain_inputs_have_the_vocabulary_and_length_of_the_queries(query_texts):
    word_lists = [text.split() for text in sample_random_texts(query_texts, random.Random(0))]
    assert [len(words) for words in word_lists] == [5] * 20
    assert {words[-1] for words in word_lists} == {"."}
    assert {word for words in word_lists for word in words[:-1]} == set(" ".join(query_texts).lower().split())


def test_domain_inputs_sample_chinese_by_character():
    random_texts = sample_random_texts(["今天下雨", "明天放晴"], random.Random(0))
    assert {len(text) for text in random_texts} == {5 + len(" .")}


def test_batch_bias_is_the_mean_logprob_per_label_set():
    scores_by_query = [make_scores(0.99, 0.01), make_scores(0.8, 0.2), make_scores(0.5, 0.5)]
    batch_bias = BatchBias()
    batch_bias.add_scores(scores_by_query[0])
    assert batch_bias.get_bias(scores_by_query[0]) == {}

    for scores in scores_by_query[1:]:
        batch_bias.add_scores(scores)
    bias = batch_bias.get_bias(scores_by_query[0])
    assert bias == approx({"A": -0.3088, "B": -2.3026}, abs=1e-4)
    predictions = [get_top_label(compute_calibrated_probabilities(scores, bias)) for scores in scores_by_query]
    assert predictions == ["A", "B", "B"]

    uniform_scores = dict.fromkeys("ABCD", -1.0)
    batch_bias.add_scores(uniform_scores)
    batch_bias.add_scores(uniform_scores)
    assert len(set(batch_bias.get_bias(uniform_scores).values())) == 1
