"""Parsing numbers and LaTeX constants in gold answers."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.data.latex import evaluate_latex
from workbench.data.numbers import parse_gold_number

integers = st.integers(0, 10**9)
small_integers = st.integers(1, 99)
signs = st.sampled_from(["", "-"])
plain_numbers = st.one_of(
    st.builds("{}{}".format, signs, integers),
    st.builds("{}{:,}".format, signs, integers),
    st.builds("{}{}.{:03}".format, signs, integers, integers),
    st.builds("{}{}/{}".format, signs, integers, small_integers),
)
NOTATIONS = [
    "\\frac{{{}}}{{{}}}",
    "-3\\dfrac{{{}}}{{{}}}",
    "3 {}/{}",
    "${}.{}",
    "{}.{}%",
    "{}.{} million",
    "{}.{}e-3",
    "{}\\sqrt{{{}}}",
    "{} + \\sqrt{{{}}}",
    "\\frac{{{}\\pi}}{{{}}}",
    "{}.{} \\times 10^{{4}}",
    "{}.{}^\\circ",
    "{}.{} \\text{{ kg}}",
]
formatted_numbers = plain_numbers | st.builds(str.format, st.sampled_from(NOTATIONS), small_integers, small_integers)


@given(plain_numbers)
def test_fast_path_agrees_with_math_verify(text):
    assert Fraction(parse_gold_number(text)) == evaluate_latex(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-$1,200.50", "-1200.5"),
        ("12%", "12"),
        ("6/4", "1.5"),
        ("0,125", "0.125"),
        ("80 500", "80500"),
        ("1¾", "1.75"),
        ("3 billion", "3000000000"),
        ("So it is $\\boxed{\\frac{7}{3}}$.", "7/3"),
        ("\\boxed{15\\text{ cm}^2}", "15"),
        ("\\sqrt{8}", "2 \\sqrt{2}"),
    ],
)
def test_gold_number_is_canonicalized(text, expected):
    assert parse_gold_number(text) == expected


@pytest.mark.parametrize(
    "text", ["2-0", "1914-1918", "3:45", "0,1", "1.2.3", "4/6/2031", "12 kg", "five", "x^2", "1/0"]
)
def test_non_numeric_gold_returns_none(text):
    assert parse_gold_number(text) is None


@pytest.mark.parametrize(("source", "expected"), [("2(3)", 6), ("3 4", None), ("{1}{1}", None), ("2^3^2", None)])
def test_adjacent_numbers_are_not_added(source, expected):
    assert evaluate_latex(source) == expected


@pytest.mark.parametrize("text", ["\\sqrt{exit(3)}", "2^{__import__('sys').exit(3)}"])
def test_gold_does_not_execute_code(text):
    assert parse_gold_number(text) is None


def test_latex_is_read_outside_the_main_thread():
    with ThreadPoolExecutor(4) as pool:
        values = [*pool.map(parse_gold_number, [f"\\frac{{{8 * index}}}{{8}}" for index in range(40)])]
    assert values == [str(index) for index in range(40)]
