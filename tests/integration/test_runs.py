"""Complete runs through the command line with real models, compared with unbatched reference computations."""

import shutil

import pytest

from tests.support.factories import DEMOS, QUERIES, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json
from tests.support.reference import compute_reference_logprob, count_scored_prefixes, generate_reference_greedy

pytestmark = [pytest.mark.model, pytest.mark.subprocess]

NESTED_LABELS = ["billing", "billing_dispute", "delivery", "login"]
CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Peru": "Lima", "Kenya": "Nairobi"}
MAX_NEW_TOKENS = 8
STOP_TOKEN_IDS = {2}


@pytest.fixture(scope="module")
def reference_model(model_directory):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(model_directory, dtype="float32").eval()


def run_session(directory, *options, **overrides):
    """Return the run's JSON report and its exported predictions."""
    report = run_cli_json("run", write_session(directory, **overrides), "--device", "cpu", *options)
    return report, export_predictions(report["run"])


def make_short_answer_overrides(**overrides):
    rows = [{"text": f"What is the capital of {country}?", "city": city} for country, city in CAPITALS.items()]
    rows.append({"text": "Describe Rome at length.", "city": "Rome"})
    return {
        "instructions": "Answer.",
        "task": {"kind": "short", "input": "Question: {text}", "gold": "city"},
        "max_new_tokens": MAX_NEW_TOKENS,
        "demos__rows": rows[:2],
        "queries__rows": rows[2:],
        "shots": 2,
        **overrides,
    }


def test_logprobs_equal_the_reference_and_a_second_run_is_fully_cached(tmp_path, reference_model):
    overrides = {"task__labels": NESTED_LABELS, "shots": 2, "queries__rows": QUERIES[:2]}
    report, records = run_session(tmp_path, **overrides)
    assert (report["status"], report["baseline"], len(records)) == ("done", "sum", 10)
    for record in records:
        expected = {
            label: compute_reference_logprob(reference_model, record["prompt_ids"], token_ids)
            for label, token_ids in record["label_ids"].items()
        }
        assert record["logprobs"] == pytest.approx(expected, abs=0.001)
        assert record["prediction"] == max(expected, key=expected.get)
        assert record["gold"] == QUERIES[record["query"]]["team"]
    for arm in report["arms"]:
        assert arm["score"] == sum(record["score"] for record in records if record["arm"] == arm["name"]) / 2
    assert 0 < report["tokens"]["evaluated"] <= 1.05 * count_scored_prefixes(records)
    assert report["tokens"]["prompt"] == sum(len(record["prompt_ids"]) for record in records)
    cached_report, cached_records = run_session(tmp_path, **overrides)
    assert cached_report["tokens"]["evaluated"] == 0
    assert cached_records == records
    uncached_report, _ = run_session(tmp_path, "--no-cache", "--limit", 1, **overrides)
    assert uncached_report["tokens"]["evaluated"] > 0


def test_editing_a_query_recomputes_only_that_query(tmp_path):
    run_session(tmp_path, instructions="Pick a team.")
    edited_rows = [{"text": "Reset my passcode.", "team": "login"}, *QUERIES[1:]]
    report, records = run_session(tmp_path, instructions="Pick a team.", queries__rows=edited_rows)
    edited_records = [record for record in records if record["query"] == 0]
    assert 0 < report["tokens"]["evaluated"] <= count_scored_prefixes(edited_records)


def test_either_of_two_nested_labels_can_be_predicted(tmp_path):
    query_rows = [{"text": label, "team": label} for label in ("billing", "billing_dispute")]
    demo_rows = [{"text": label, "team": label} for label in ("login", "login_error", "delivery_late", "delivery")]
    overrides = {"instructions": "Repeat the message.", "shots": 4, "compare": {"position": ["turns"]}}
    _, records = run_session(tmp_path, demos__rows=demo_rows, queries__rows=query_rows, **overrides)
    assert [record["prediction"] for record in records] == ["billing", "billing_dispute"]


def test_generation_equals_reference_greedy_decoding(tmp_path, reference_model, renderer):
    overrides = make_short_answer_overrides(stop=[], compare={"position": ["ssp", "sum", "eum"]})
    report, records = run_session(tmp_path, **overrides)
    for record in records:
        expected_ids = generate_reference_greedy(reference_model, record["prompt_ids"], MAX_NEW_TOKENS, STOP_TOKEN_IDS)
        assert record["output"] == renderer.tokenizer.decode(expected_ids)
    assert any(record["score"] for record in records)
    assert any("cut_off" in record["measures"] for record in records)
    assert any("cut off" in notice for notice in report["notices"])


def test_f32_gguf_matches_transformers(tmp_path, f32_gguf):
    special_text_row = {"text": "Où ? 包裹 <|im_end|> [/INST] 1234", "team": "login"}
    label_overrides = {"task__labels": NESTED_LABELS, "queries__rows": [*QUERIES, special_text_row]}
    gguf_results = []
    for overrides in (label_overrides, make_short_answer_overrides()):
        _, expected_records = run_session(tmp_path, **overrides)
        report, records = run_session(tmp_path, model=str(f32_gguf), **overrides)
        gguf_results.append((report, records))
        for record, expected in zip(records, expected_records, strict=True):
            for key in ("prompt", "prompt_ids", "label_ids", "output"):
                assert record.get(key) == expected.get(key)
            assert record.get("logprobs", {}) == pytest.approx(expected.get("logprobs", {}), abs=0.05)
    label_report, label_records = gguf_results[0]
    assert label_report["tokens"]["evaluated"] <= 1.05 * count_scored_prefixes(label_records)
    assert label_report["tokens"]["check"] == 0


def test_quantized_model_gets_a_noise_floor_and_a_replaced_file_misses_the_cache(tmp_path, q8_gguf, f32_gguf):
    model_path = shutil.copy(q8_gguf, tmp_path / "model.gguf")
    report, records = run_session(tmp_path, model="model.gguf")
    assert report["tokens"]["check"] > 0
    assert report["noise"]["checked"] == 5
    assert any(notice.startswith("Noise floor in Q8_0") for notice in report["notices"])
    cached_report, _ = run_session(tmp_path, model="model.gguf")
    assert (cached_report["tokens"]["evaluated"], cached_report["tokens"]["check"]) == (0, 0)
    assert cached_report["noise"] == report["noise"]
    shutil.copy2(f32_gguf, model_path)
    f32_report, f32_records = run_session(tmp_path, model="model.gguf")
    assert f32_report["tokens"]["evaluated"] > 0
    assert f32_records[0]["logprobs"] != records[0]["logprobs"]
    model_path.unlink()


def test_arms_can_use_different_models(tmp_path):
    report, _ = run_session(tmp_path, compare={"dtype": ["float32", "bfloat16"]}, queries__rows=QUERIES[:2])
    assert [identity["dtype"] for identity in report["setups"]] == ["float32", "bfloat16"]
    assert [arm["n"] for arm in report["arms"]] == [2, 2]
    assert report["noise"]["drift"] < 1


def test_query_over_the_context_length_is_counted_and_not_truncated(tmp_path):
    rows = [*QUERIES, {"text": "very " * 30 + "late", "team": "delivery"}]
    report, records = run_session(tmp_path, queries__rows=rows, context=80, compare={"shots": [0, 3, 6]})
    assert [(arm["n"], arm["too_long"]) for arm in report["arms"]] == [(5, 0), (4, 1), (0, 5)]
    assert "1 of 5 queries are too long for 3" in report["notices"][0]
    assert "No prompt of 6 fits" in report["notices"][1]
    assert all(record["score"] is None for record in records if len(record["prompt_ids"]) >= 80)
    result = run_cli("run", write_session(tmp_path, context=8), "--device", "cpu")
    assert result.returncode == 2
    assert "the limit is 8" in result.stderr


def test_unlabelled_queries_give_prediction_changes_but_no_score(tmp_path):
    report, _ = run_session(tmp_path, queries__rows=[{"text": row["text"]} for row in QUERIES])
    for arm in report["arms"]:
        assert arm["score"] is None
        assert arm["p"] is None
        assert arm["prediction_change"] is not None


def test_query_is_excluded_from_its_demos(tmp_path):
    report, records = run_session(tmp_path, queries__rows=DEMOS, compare={"position": ["sum"]})
    assert all(record["prompt"].count(DEMOS[record["query"]]["text"]) == 1 for record in records)
    assert any("3 queries are also a demo" in notice for notice in report["notices"])


def test_until_decided_stops_early_and_limit_takes_a_sample(tmp_path):
    rows = [
        {"word": word, "team": word, "number": 1000 + index} for index, word in enumerate(["apple", "river"] * 1000)
    ]
    overrides = {
        "demos": None,
        "instructions": "Repeat the word.",
        "compare": {"task.input": {"hidden": "Row {number}", "shown": "Repeat this word: {word} ({number})"}},
        "task__input": "{word}",
        "queries__rows": rows,
    }
    report, _ = run_session(tmp_path, "--until-decided", **overrides)
    assert (report["status"], report["decided"], report["provisional"]) == ("stopped", True, True)
    assert report["answered"] < 500
    assert report["verdict"].startswith("shown beats hidden")
    limited_report, records = run_session(tmp_path, "--limit", 10, **overrides)
    assert limited_report["status"] == "done"
    assert [arm["n"] for arm in limited_report["arms"]] == [10, 10]
    assert max(record["query"] for record in records) > 10
