"""Runs with documents, on real models."""

from itertools import pairwise, product
from statistics import fmean

import pytest

from tests.support.factories import SMALL_MODEL, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json
from tests.support.reference import count_prefixes
from workbench.session.loader import load_session

pytestmark = [pytest.mark.model, pytest.mark.subprocess]

MAX_NEW_TOKENS = 6
COLOURS = ("red", "blue", "green", "grey")
CONTAINERS = ("box", "bag", "jar", "tin", "pot")


def make_row(item_name, code):
    return {
        "text": f"What is the code of the {item_name}?",
        "code": str(code),
        "fact": f"The code of the {item_name} is {code}.",
    }


ROWS = [
    make_row(f"{colour} {container}", 100 + 7 * index)
    for index, (colour, container) in enumerate(product(COLOURS, CONTAINERS))
]


def write_document_session(directory, query_count=2, fact_count=20, **overrides):
    (directory / "facts.md").write_text("\n\n".join(row["fact"] for row in ROWS[:fact_count]))
    defaults = {
        "instructions": "Answer with the code.",
        "task": {"kind": "short", "input": "Question: {text}", "gold": "code", "evidence": "fact"},
        "demos": None,
        "max_new_tokens": MAX_NEW_TOKENS,
        "icr_pages": 2,
        "queries__rows": ROWS[:query_count],
        "documents__files": ["facts.md"],
    }
    return write_session(directory, **defaults | overrides)


def test_remedies_study_gives_equal_outputs_on_both_backends(tmp_path, f32_gguf):
    outputs_by_backend = []
    for model in (SMALL_MODEL, f32_gguf):
        session_path = write_document_session(tmp_path, fact_count=6, model=str(model))
        report = run_cli_json("run", session_path, "--study", "remedies", "--device", "cpu")
        call_counts = {arm["name"]: arm["means"]["calls"] for arm in report["arms"]}
        assert call_counts == {"plain": 1, "reminders": 1, "ICR": 2, "R&R": 2}
        assert report["arms"][2]["means"]["recall_by_bm25"] == 1
        assert all(arm["means"]["seconds"] for arm in report["arms"])
        records = export_predictions(report["run"])
        icr_records = records[4:]
        for record in icr_records:
            page_numbers = sorted(map(int, record["earlier_calls"][0]["output"].split(",")))
            assert record["retrieved_pages"] == page_numbers
            assert record["prompt"].count("<PAGE") == len(page_numbers) <= 2
        outputs_by_backend.append([(record["prompt_ids"], record["output"]) for record in records])
    assert outputs_by_backend[0] == outputs_by_backend[1]


@pytest.mark.parametrize("backend", ["transformers", "llama.cpp"])
def test_shared_document_is_evaluated_once_for_all_queries(tmp_path, q8_gguf, backend):
    query_count = 20
    model = str(q8_gguf) if backend == "llama.cpp" else SMALL_MODEL
    session_path = write_document_session(tmp_path, query_count, question_position="last", model=model)
    report = run_cli_json("run", session_path, "--device", "cpu")
    prompts = [record["prompt_ids"] for record in export_predictions(report["run"])]
    max_evaluated_tokens = count_prefixes(prompts) + query_count * MAX_NEW_TOKENS
    assert len(prompts[0]) < report["tokens"]["evaluated"] <= max_evaluated_tokens < 2 * len(prompts[0])


def test_document_over_the_context_length_fails_preflight_and_fits_with_chunked_icr(tmp_path):
    session_path = write_document_session(tmp_path, query_count=1, context=512)
    result = run_cli("run", session_path, "--device", "cpu")
    assert result.returncode == 2
    assert "tokens with the answer, and the limit is 512. Try chunked ICR" in result.stderr
    failed_run_id = run_cli_json("runs")[0]["run"]
    assert run_cli_json("show", failed_run_id)["tokens"]["evaluated"] == 0

    report = run_cli_json("run", session_path, "--set", "icr=true", "--set", "icr_chunk=auto", "--device", "cpu")
    (record,) = export_predictions(report["run"])
    assert record["state"] == "answered"
    assert len(record["earlier_calls"]) > 1
    assert all(len(call["prompt_ids"]) < 512 for call in (record, *record["earlier_calls"]))


def test_demos_after_the_document_are_not_a_reusable_prefix(tmp_path):
    session_path = write_document_session(
        tmp_path, query_count=3, demos={"rows": ROWS[-2:]}, shots=2, length=60, compare={"position": ["sum", "eum"]}
    )
    report = run_cli_json("run", session_path, "--device", "cpu")
    prompt_ids = {
        (record["arm"], record["query"]): record["prompt_ids"] for record in export_predictions(report["run"])
    }
    reusable_tokens = {arm["name"]: arm["means"]["reusable"] for arm in report["arms"]}
    for arm_name, token_count in reusable_tokens.items():
        prompts = [prompt_ids[arm_name, query_index] for query_index in load_session(session_path).query_order]
        prefix_lengths = [
            len(first) + len(second) - count_prefixes([first, second]) for first, second in pairwise(prompts)
        ]
        assert token_count == fmean(prefix_lengths)
    assert reusable_tokens["sum"] > 2 * reusable_tokens["eum"]
    assert "reusable" in run_cli("show", report["run"]).stdout
    assert report["seeds"] == [0]
    assert "chat template: " in run_cli("show", report["run"], "--record").stdout


def test_depth_map_has_a_cell_per_depth_and_shared_references(tmp_path):
    axes = {"length": ["none", "gold", 150], "depth": [0, 1], "reminders": [0, 60]}
    report = run_cli_json("run", write_document_session(tmp_path, compare=axes), "--device", "cpu")
    plain_map, reminder_map = report["depth_maps"]
    assert [(cell["length"], cell["depth"]) for cell in plain_map["cells"]] == [(150, 0), (150, 1)]
    assert plain_map["references"] == reminder_map["references"]
    assert plain_map["references"]["none"] == 0
    assert plain_map["p_adjusted"] is None
    assert reminder_map["baseline"] == plain_map["name"]
    for record in export_predictions(report["run"]):
        if "length=150" in record["arm"]:
            assert record["gold_pages"] == [1 if "depth=0" in record["arm"] else record["pages"]]
    output = run_cli("show", report["run"]).stdout
    assert output.count("no document") == output.count("gold only") == 3
