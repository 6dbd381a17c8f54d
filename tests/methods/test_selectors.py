import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.support.factories import DEMOS, QUERIES
from tests.support.scripted_model import (
    POOL,
    get_fixed_indices,
    get_request_text,
    get_shown_examples,
    prepare_solver,
    run_all_queries,
    run_method,
)
from workbench.errors import InputError
from workbench.methods.demos.embedding_index import EmbeddingIndex
from workbench.methods.demos.selectors import lens, vote_k, z_icl
from workbench.methods.demos.selectors.coverage import CoverageIndex


def get_demo_rows(query=QUERIES[0], **overrides):
    return [example.sample.row for example in get_shown_examples(query, demos__rows=DEMOS, **overrides)]


@given(st.integers(0, 1000))
def test_balanced_demos_cover_all_labels_and_are_a_prefix_of_more_shots(seed):
    rows = get_demo_rows(seed=seed, shots=3)
    assert {row["team"] for row in rows} == {"billing", "delivery", "login"}
    assert get_demo_rows(seed=seed, shots=5)[:3] == rows


def test_full_pool_and_pinned_demos_keep_their_order():
    assert get_demo_rows(shots=6) == DEMOS
    assert get_demo_rows(shots=None, demos__pinned=DEMOS[::-1]) == DEMOS[::-1]


def test_demo_that_equals_the_query_is_replaced():
    first_demo = get_demo_rows()[0]
    rows = get_demo_rows({"text": f" {first_demo['text'].upper()}", "team": "login"})
    assert len(rows) == 3
    assert first_demo not in rows


@pytest.mark.parametrize("ablation", ["gold", "random_labels"])
def test_leave_out_does_not_change_the_other_demos(ablation):
    examples = get_shown_examples(ablation=ablation)
    assert get_shown_examples(ablation=ablation, leave_out=1) == examples[1:]
    assert get_shown_examples(ablation=ablation, leave_out=3) == examples[:2]


@pytest.mark.parametrize("selection", ["bm25", "kate", "coverage"])
def test_nearest_demo_is_last_unless_the_order_is_similar_first(selection):
    query = {"text": "about w5login", "team": "login"}
    assert get_shown_examples(query, selection=selection)[-1].sample.input_text.endswith("w5login")
    reordered_examples = get_shown_examples(query, selection=selection, order="similar_first")
    assert reordered_examples[0].sample.input_text.endswith("w5login")


def test_embedding_index_ranks_by_cosine():
    embeddings = np.array([(0, 1), (3, 0), (1, 1), (1, 0)], np.float32)
    embedding_index = EmbeddingIndex()
    generator = embedding_index.embed_texts(["orthogonal", "parallel", "diagonal"], ["query"])
    next(generator)
    with pytest.raises(StopIteration):
        generator.send(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))
    assert embedding_index.rank_by_similarity("query") == [1, 2, 0]


def test_vote_k_discounts_the_voters_of_selected_samples():
    votes = np.array([(1, 2), (0, 2), (0, 1), (1, 2), (1, 5), (4, 6), (4, 5)])
    assert vote_k.select_by_votes(votes, 3) == [1, 4, 2]


def test_coverage_prefers_an_uncovered_word_to_a_higher_rank():
    coverage_index = CoverageIndex([{"red", "car"}, {"red", "car", "old"}, {"fast", "boat"}, {"slow"}])
    query_words = {"red", "fast", "car"}
    assert coverage_index.select_cover(query_words, [0, 1, 2, 3], 2) == [0, 2]
    assert coverage_index.select_cover(query_words, [0, 1, 2, 3], 9) == [0, 1, 2, 3]
    assert coverage_index.select_cover(query_words, [1, 3], 2) == [1, 3]


def test_z_icl_selects_the_predecessor_of_each_nearest_sentence():
    assert z_icl.get_adjacent_sentences([4, 2], 6) == [3, 1]
    assert z_icl.get_adjacent_sentences([0, 2, 3], 6) == [1, 2]


def test_z_icl_needs_only_unlabelled_text(tmp_path):
    corpus_path = tmp_path / "corpus.txt"
    corpus_path.write_text("Zero. One. Two parcels. Three. Four parcels stuck. Five.")
    examples = get_shown_examples(
        {"text": "parcels stuck", "team": "login"},
        selection="z_icl",
        shots=2,
        task__labels=["login", "bug"],
        demos={"corpus": str(corpus_path), "synonyms": {"Login": "access"}},
    )
    assert [example.sample.row["text"] for example in examples] == ["One.", "Three."]
    assert {example.answer for example in examples} <= {"access", "bug"}


def test_lens_probes_contain_no_query():
    requests, _ = run_all_queries(selection="lens", demos__rows=QUERIES + POOL)
    assert requests
    assert not any(query["text"] in get_request_text(request) for request in requests for query in QUERIES)


def test_lens_rejects_a_pool_that_consists_of_queries():
    with pytest.raises(InputError, match="at least 11 demos that are not also queries, and there are 0"):
        prepare_solver(selection="lens", queries__rows=POOL)


def test_lens_selects_a_demo_that_improves_accuracy():
    marker = " matter 7 "

    def score_labels(request):
        demo_text, _, query_text = get_request_text(request).rpartition("Message: ")
        return [-1 if label in query_text and marker in demo_text else -2 for label in request.labels]

    solver, requests = prepare_solver(score_labels, selection="lens", seed=1)
    assert any(marker in POOL[index]["text"] for request in requests for index in request.demo_indices)
    assert any(marker in POOL[index]["text"] for index in get_fixed_indices(solver))


def test_lens_penalizes_a_candidate_with_similar_gains():
    zero_shot_probabilities = (0.5, 0.4)
    probabilities_by_demo = {1: (0.8, 0.5), 2: (0.74, 0.48), 3: (0.4, 0.7)}
    gains = {
        demo: np.subtract(probabilities, zero_shot_probabilities)
        for demo, probabilities in probabilities_by_demo.items()
    }
    assert [lens.compute_substitution_score(demo, [], gains) for demo in gains] == approx([0.4, 0.32, 0.2])
    assert [lens.compute_substitution_score(demo, [1], gains) for demo in (2, 3)] == approx([-0.68, 0.2])


@pytest.mark.parametrize("overrides", [{"selection": "lens"}, {"order": "global_e"}])
def test_repeated_preparation_selects_identical_demos(overrides):
    solver, _ = prepare_solver(**overrides)
    expected_indices = get_fixed_indices(solver)
    run_method(solver.run_preparation(range(len(QUERIES))))
    assert get_fixed_indices(solver) == expected_indices
