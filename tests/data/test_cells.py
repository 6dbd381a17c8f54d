"""Looking up cells by dotted path."""

import pytest

from tests.support.data_files import (
    build_manual_experiment,
    get_golds,
    get_query_blocks,
)
from workbench.data.cells import get_cell
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER

ROW = {
    "a.b": "literal",
    "a": {"b": "nested", "c.d": {"e": "dotted key"}},
    "turns": [{"role": "user", "text": "one"}, {"role": "bot", "text": "two"}, {"role": "user", "text": "three"}],
    "encoded": '{"inner": {"value": 5}}',
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b", "literal"),
        ("a.c.d.e", "dotted key"),
        ("turns.0.text", "one"),
        ("turns.-1.text", "three"),
        ("turns.text", ["one", "two", "three"]),
        ("turns.:-1.text", ["one", "two"]),
        ("turns[role=user].text", ["one", "three"]),
        ("turns[role=system].text", []),
        ("encoded.inner.value", "5"),
        ("turns.3.text", None),
        ("a.missing", None),
    ],
)
def test_get_cell_resolves_path(path, expected):
    assert get_cell(ROW, path) == expected


def test_every_column_setting_accepts_a_path(tmp_path):
    row = {
        "q": {"stem": "Which?", "options": ["x", "y"]},
        "key": {"letter": "B", "why": "Not x."},
        "docs": {"all": ["First page.", "Second page."], "gold": ["Second page."], "other": ["Filler."]},
    }
    task = {"kind": "choice", "input": "{q.stem}", "choices": "q.options", "gold": "key.letter", "rationale": "key.why"}
    task |= {"document": "docs.all", "evidence": "docs.gold", "distractors": "docs.other"}
    experiment = build_manual_experiment(tmp_path, "data.jsonl", [row], task)
    prompt_builder = PromptBuilder(experiment, experiment.session, APPROXIMATE_TOKEN_COUNTER)
    assert get_query_blocks(experiment) == ["Which?\nA. x\nB. y"]
    assert get_golds(experiment) == [["B"]]
    (sample,) = experiment.query_samples
    assert prompt_builder.format_demo(FewShotExample(0, sample, "B")).answer == "Not x.\nThe answer is B."
    assert [page.is_gold for page in prompt_builder.document_builder.build_pages(sample)] == [False, True]
