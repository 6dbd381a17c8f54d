"""The split of the queries into a search set and a held-out set."""

from tests.support.factories import make_experiment
from tests.support.scripted_model import POOL
from workbench.experiment import search_split


def test_search_set_contains_no_held_out_query_or_duplicate_of_one():
    duplicate_rows = [row | {"text": row["text"].upper()} for row in POOL]
    experiment = search_split.create_search_experiment(make_experiment(queries__rows=[*POOL, *duplicate_rows]))
    rows = experiment.queries.rows
    assert len(rows) == len(POOL)
    held_out_indices, search_indices = search_split.split_queries(experiment)
    held_out_texts = {rows[index]["text"].lower() for index in held_out_indices}
    search_texts = {rows[index]["text"].lower() for index in search_indices}
    assert held_out_texts
    assert search_texts
    assert held_out_texts.isdisjoint(search_texts)
