from tests.support.factories import QUERIES, make_experiment


def test_labels_are_sorted_and_variant_spellings_are_merged():
    extra_rows = [{"text": "x", "team": " Login"}, {"text": "y", "team": 0}, {"text": "z", "team": "ｌogin."}]
    experiment = make_experiment(queries__rows=[*QUERIES, *extra_rows])
    assert list(experiment.get_labels(experiment.session).values()) == ["0", "billing", "delivery", "login"]


def test_query_order_is_shuffled_and_stable_when_a_row_is_appended():
    rows = [{"text": str(index), "team": "login"} for index in range(50)]
    query_order = make_experiment(queries__rows=rows).query_order
    assert sorted(query_order) == list(range(50))
    assert query_order != list(range(50))
    extended_order = make_experiment(queries__rows=[*rows, rows[0]]).query_order
    assert [index for index in extended_order if index < 50] == query_order
