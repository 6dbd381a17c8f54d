import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.support.scripted_model import (
    TEAMS,
    get_request_text,
    get_shown_examples,
    prepare_solver,
    run_all_queries,
    run_method,
)
from workbench.methods.demos import corpus
from workbench.methods.demos.ablation import compute_log_weight, count_correct_demos

SHOT_COUNT = 8


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_each_ablation_changes_one_factor(seed):
    def get_inputs_and_answers(ablation, **overrides):
        examples = get_shown_examples(ablation=ablation, seed=seed, shots=SHOT_COUNT, **overrides)
        inputs = [example.sample.row["text"] if example.shows_input else "" for example in examples]
        return inputs, [example.answer for example in examples]

    gold_inputs, gold_labels = get_inputs_and_answers("gold")
    relabelled_inputs, random_labels = get_inputs_and_answers("random_labels")
    assert relabelled_inputs == gold_inputs
    assert set(random_labels) <= set(TEAMS)

    ood_inputs, ood_labels = get_inputs_and_answers("ood_inputs")
    assert ood_labels == random_labels
    assert len(set(ood_inputs)) == SHOT_COUNT
    assert set(ood_inputs) <= set(corpus.load_builtin_sentences())

    empty_texts = [""] * SHOT_COUNT
    assert get_inputs_and_answers("labels_only") == (empty_texts, random_labels)
    assert get_inputs_and_answers("no_labels") == (gold_inputs, empty_texts)

    permuted_labels = [TEAMS[(TEAMS.index(label) + 1) % len(TEAMS)] for label in gold_labels]
    assert get_inputs_and_answers("permuted") == (gold_inputs, permuted_labels)

    _, words = get_inputs_and_answers("random_words")
    word_label_pairs = set(zip(words, random_labels, strict=True))
    assert len(word_label_pairs) == len(set(words)) == len(set(random_labels))
    assert set(words).isdisjoint(TEAMS)

    correct_indices = {}
    for share in (0, 0.3, 0.75, 1):
        _, labels = get_inputs_and_answers("share_correct", correct_share=share)
        correct_indices[share] = {index for index, label in enumerate(labels) if label == gold_labels[index]}
    assert [len(indices) for indices in correct_indices.values()] == [0, 2, 6, 8]
    assert correct_indices[0.3] < correct_indices[0.75]


@pytest.mark.parametrize(("ablation", "cue_count", "input_count"), [("no_labels", 1, 4), ("labels_only", 4, 1)])
def test_removed_label_or_input_leaves_no_prefix(ablation, cue_count, input_count):
    _, requests_by_query = run_all_queries(ablation=ablation)
    text = get_request_text(requests_by_query[0][0])
    assert text.count("Team:") == cue_count
    assert text.count("Message:") == input_count


def test_permuted_prediction_is_mapped_back():
    def score_labels(request):
        return [0 if label == "login" else -1 for label in request.labels]

    solver, _ = prepare_solver(ablation="permuted")
    query = solver.get_query(0)
    _, result = run_method(solver.solve_query(query), score_labels)
    grader = solver.create_grader(query)
    assert grader.grade_logprobs(result.scores).prediction == "delivery"
    assert grader.grade_text("login").prediction == "delivery"


def test_incorrect_free_text_answer_is_not_the_gold_of_the_query():
    rows = [{"text": f"Capital {index}?", "team": f"city{index}"} for index in range(8)]
    solver, _ = prepare_solver(
        task__kind="short", demos__rows=rows, queries__rows=rows, ablation="share_correct", correct_share=0
    )
    for query in solver.experiment.query_samples:
        for example in solver.get_candidate_examples(query)[0]:
            assert example.answer not in query.gold + example.sample.gold


@pytest.mark.parametrize(("shot_count", "share", "expected"), [(16, 0.75, 12), (5, 0.5, 2), (4, 0, 0), (49, 1 / 49, 1)])
def test_correct_demo_count_rounds_down(shot_count, share, expected):
    assert count_correct_demos(shot_count, share) == expected


def test_ood_sentences_are_weighted_by_length_difference():
    weights = np.exp([compute_log_weight(20 + difference, 20) for difference in (0, 5, 10)])
    assert weights == approx([1, 0.6065, 0.1353], abs=1e-4)
    assert weights / weights.sum() == approx([0.5741, 0.3482, 0.0777], abs=1e-4)
