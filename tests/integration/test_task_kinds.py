"""Each task kind, from a data file through a run on a real model."""

import pytest

from tests.support.data_files import write_data
from tests.support.factories import DEMOS, QUERIES, SMALL_MODEL, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json

pytestmark = [pytest.mark.model, pytest.mark.subprocess]

COLOURS = ["red", "green", "blue", "grey", "pink", "brown", "black", "white"]
ROWS_BY_KIND = {
    "label": DEMOS + QUERIES,
    "choice": [
        {"question": f"Which is {colour}?", "choices": COLOURS[index // 3 * 3 :][:3], "answer": index % 3}
        for index, colour in enumerate(COLOURS)
    ],
    "short": [
        {"question": f"What is the {colour} ball's colour?", "answers": [colour, f"a {colour}"]} for colour in COLOURS
    ],
    "number": [
        {"question": f"What is {index} plus 2?", "answer": f"{index} + 2 = {index + 2}\n#### {index + 2}"}
        for index in range(8)
    ],
    "summary": [
        {"article": f"The {colour} team won. Fans were glad.", "summary": f"A win for the {colour} team, and joy. " * 3}
        for colour in COLOURS
    ],
}


@pytest.mark.parametrize("kind", ROWS_BY_KIND)
def test_new_and_run_complete_for_each_task_kind(tmp_path, kind):
    path = tmp_path / "s.toml"
    data_path = write_data(tmp_path, "data.jsonl", ROWS_BY_KIND[kind])
    session = run_cli_json("new", path, "--queries", data_path, "--set", f"model={SMALL_MODEL}")
    assert session["task"]["kind"] == kind
    report = run_cli_json("run", path, "--limit", 2, "--set", "max_new_tokens=12")
    assert report["status"] == "done"
    for arm in report["arms"]:
        assert arm["n"] == 2
        assert arm["score"] is not None
    zero_shot_arm = report["arms"][0]
    is_summary = kind == "summary"
    assert (zero_shot_arm["prediction_change"] is None) == is_summary
    assert (zero_shot_arm["divergence"] is not None) == is_summary
    assert bool(zero_shot_arm["confusion"]) == (kind in ("label", "choice"))
    second_attempt = run_cli("new", path, "--queries", data_path)
    assert second_attempt.returncode == 2
    assert "exists" in second_attempt.stderr


def test_generated_labels_are_graded_and_metric_change_uses_cache(tmp_path):
    path = write_session(
        tmp_path, compare={"answer_by": ["likelihood", "generation"]}, position="turns", max_new_tokens=6
    )
    report = run_cli_json("run", path)
    records = export_predictions(report["run"])
    for record in records[4:]:
        mentioned_labels = [label for label in ("billing", "delivery", "login") if label in record["output"].lower()]
        assert "logprobs" not in record
        assert record["prediction"] == (mentioned_labels[0] if len(mentioned_labels) == 1 else None)
    assert any(record["prediction"] for record in records[4:])
    regraded = run_cli_json("run", path, "--set", "task.metric=macro_f1")
    assert regraded["tokens"]["evaluated"] == 0
    assert [arm["score"] for arm in regraded["arms"]] == [arm["scores"]["macro_f1"] for arm in report["arms"]]
    for label, recall in report["arms"][0]["recall_by_label"].items():
        scores = [record["score"] for record in records[:4] if record["gold"] == label]
        assert recall == sum(scores) / len(scores)
    assert "recall" in run_cli("show", report["run"], "--confusion", "likelihood").stdout
