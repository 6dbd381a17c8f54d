"""Detection of decimal separators and missing-value markers in a gold column."""

import pytest

from tests.support.data_files import (
    LABELS,
    build_manual_experiment,
    create_session,
    format_table,
    get_golds,
    get_labels,
    make_gold_rows,
    write_data,
)
from workbench.errors import AmbiguousDataError, InputError
from workbench.report.messages.overview import describe_session


def format_numbers(gold_values, delimiter=";"):
    rows = [(f"What does parcel {index} weigh?", value) for index, value in enumerate(gold_values)]
    return format_table([("question", "answer"), *rows], delimiter)


@pytest.mark.parametrize(
    ("values", "separator", "expected"),
    [
        (["2,750", "0,375", "6", "9"], ",", ["2.75", "0.375", "6", "9"]),
        (["2,750", "1.200,5", "-3,5 €", "1 000,25"], ",", ["2.75", "1200.5", "-3.5", "1000.25"]),
        (["(2.50)", "3.75-", "1.25E+03", "１．５", "0.5"], ".", ["-2.5", "-3.75", "1250", "1.5", "0.5"]),
        (["2,750", "0.375", "6", "1,000,000"], ".", ["2750", "0.375", "6", "1000000"]),
    ],
)
def test_decimal_separator_is_decided_for_whole_column(tmp_path, values, separator, expected):
    experiment = create_session(tmp_path, "data.csv", format_numbers(values))
    assert experiment.session.task.kind == "number"
    assert experiment.session.task.decimal_separator == separator
    assert get_golds(experiment) == [[value] for value in expected]


@pytest.mark.parametrize("values", [["2,750", "6", "7"], ["2.750", "6", "7"], ["2,5", "3.5", "7"]])
def test_ambiguous_decimal_separator_names_setting(tmp_path, values):
    with pytest.raises(AmbiguousDataError, match=r"task\.decimal_separator"):
        create_session(tmp_path, "data.csv", format_numbers(values))
    experiment = create_session(tmp_path, "data.csv", format_numbers(values), settings={"task.decimal_separator": ","})
    assert get_golds(experiment)[0] == [{"2,750": "2.75", "2.750": "2750", "2,5": "2.5"}[values[0]]]


@pytest.mark.parametrize("values", [["2,750", "0,375"], ["2,750", "6"]])
def test_handwritten_session_never_reads_decimal_comma_as_thousands(tmp_path, values):
    task = {"kind": "number", "input": "{question}", "gold": "answer"}
    with pytest.raises(InputError, match=r"task\.decimal_separator"):
        build_manual_experiment(tmp_path, "data.csv", format_numbers(values), task)


def test_numeric_spellings_of_a_score_are_merged(tmp_path):
    integer_experiment = create_session(
        tmp_path, "data.jsonl", make_gold_rows(["4", "4.00", "4.000", "1.00"] * 3, "score")
    )
    assert get_labels(integer_experiment) == ["1", "4"]
    fraction_experiment = create_session(
        tmp_path, "data.jsonl", make_gold_rows(["2.5", "2.50", "3.000", "3"] * 3, "score")
    )
    assert get_golds(fraction_experiment)[:4] == [["2.5"], ["2.5"], ["3"], ["3"]]


@pytest.mark.parametrize("marker", ["N/A", "-", "?", "null", "-1", "#N/A", "NaN", "complant"])
def test_marker_or_typo_is_recorded_as_missing(tmp_path, marker):
    experiment = create_session(tmp_path, "data.jsonl", make_gold_rows([*LABELS, marker]))
    assert experiment.session.task.missing == [marker]
    assert get_labels(experiment) == ["complaint", "praise"]
    assert get_golds(experiment)[-1] == []
    assert "1 row has no gold answer, and cannot be scored." in describe_session(experiment)


@pytest.mark.parametrize(
    "golds",
    [
        ["EU", "APAC"] * 4 + ["NA"],
        ["+", "-"] * 4,
        ["-1", "1"] * 4,
        ["-1", "0", "1"] * 4,
        ["typical", "other"] * 4 + ["atypical"],
        ["grade a", "grade c"] * 4 + ["grade b"],
    ],
)
def test_valid_label_is_not_treated_as_marker(tmp_path, golds):
    assert get_labels(create_session(tmp_path, "data.jsonl", make_gold_rows(golds))) == sorted(set(golds))


def test_minus_one_is_missing_if_no_demo_has_it(tmp_path):
    demos = write_data(tmp_path, "demos.jsonl", make_gold_rows(["0", "1"] * 3))
    experiment = create_session(tmp_path, "data.jsonl", make_gold_rows(["-1", "0", "1"] * 4), demos=str(demos))
    assert get_labels(experiment) == ["0", "1"]


def test_demo_with_marker_is_excluded_from_pool_and_reported(tmp_path):
    demos = write_data(tmp_path, "demos.jsonl", make_gold_rows([*LABELS, "-"]))
    experiment = create_session(tmp_path, "data.jsonl", make_gold_rows(LABELS), demos=str(demos))
    assert len(experiment.get_demo_pool(experiment.session).rows) == len(LABELS)
    assert "'-' (1 row)" in "\n".join(describe_session(experiment))


def test_markers_can_be_set_and_do_not_hide_a_number_task(tmp_path):
    markerless_experiment = create_session(
        tmp_path, "data.jsonl", make_gold_rows([*LABELS, "?"]), settings={"task.missing": []}
    )
    assert "?" in get_labels(markerless_experiment)
    number_experiment = create_session(tmp_path, "data.csv", format_numbers(["3", "-1", "NA", "8", "n/a"]))
    assert get_golds(number_experiment) == [["3"], ["-1"], [], ["8"], []]


def test_unanswerable_rows_are_counted(tmp_path):
    rows = make_gold_rows(
        [{"text": [f"P{index}"] if index % 3 else [], "answer_start": []} for index in range(9)], "answers"
    )
    assert "3 rows have no gold answer, and cannot be scored." in describe_session(
        create_session(tmp_path, "data.jsonl", rows)
    )
