"""Few-shot methods on a real model and a real encoder."""

import time
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from sqlite_utils import Database

from tests.support.factories import DEMOS, QUERIES, SMALL_MODEL, make_experiment, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json
from tests.support.reference import compute_reference_logprob, count_prefixes
from tests.support.scripted_model import POOL
from workbench.config.schema import DEFAULT_ENCODER
from workbench.experiment.search_split import create_search_experiment
from workbench.inference.encoder import Encoder
from workbench.inference.registry import resolve_encoder_spec
from workbench.runner.execution.model_manager import ModelManager
from workbench.runner.jobs.run import RunJob
from workbench.store import predictions, response_cache, runners, runs
from workbench.store.database import Store
from workbench.store.records.activity import Phase
from workbench.store.records.run import RunOptions

pytestmark = [pytest.mark.model, pytest.mark.subprocess]


def export_records_by_arm(report):
    records = export_predictions(report["run"])
    return {arm["name"]: [record for record in records if record["arm"] == arm["name"]] for arm in report["arms"]}


def stack_label_values(records, key):
    """A matrix with one row per record and one column per label."""
    return np.array([list(record[key].values()) for record in records])


def create_encoder(directory):
    return Encoder(resolve_encoder_spec(DEFAULT_ENCODER, directory, "cpu"), print)


def count_cached_results():
    return Database(Store().path).table("results").count


def test_calibration_study_evaluates_only_content_free_inputs(tmp_path):
    overrides = {"instructions": "Calibrate, and route the message.", "compare": {}}
    session_path = write_session(tmp_path, **overrides)
    run_cli_json("run", session_path)
    initial_result_count = count_cached_results()
    assert run_cli_json("run", session_path, "--set", "compare.calibration=none,batch")["tokens"]["evaluated"] == 0
    report = run_cli_json("run", session_path, "--study", "calibration")
    content_free_input_count = 3 + 20
    assert count_cached_results() == initial_result_count + content_free_input_count
    assert 0 < report["tokens"]["evaluated"] < content_free_input_count * 20

    records_by_arm = export_records_by_arm(report)
    uncalibrated_records = records_by_arm["none"]
    for records in records_by_arm.values():
        assert [record["logprobs"] for record in records] == [record["logprobs"] for record in uncalibrated_records]
    logprobs = stack_label_values(uncalibrated_records, "logprobs")
    labels = list(uncalibrated_records[0]["logprobs"])
    expected_predictions = [labels[index] for index in (logprobs - logprobs.mean(0)).argmax(1)]
    assert [record["prediction"] for record in records_by_arm["batch"]] == expected_predictions

    content_free_rows = [{"text": text} for text in ("N/A", "", "[MASK]")]
    content_free_report = run_cli_json("run", write_session(tmp_path, queries__rows=content_free_rows, **overrides))
    prior = np.exp(stack_label_values(export_predictions(content_free_report["run"]), "logprobs")).mean(0)
    expected_scores = logprobs - np.log(prior / prior.sum())
    assert stack_label_values(records_by_arm["contextual"], "scores") == approx(expected_scores)


def test_channel_and_mean_scores_match_the_reference_computation(tmp_path, model_directory):
    from transformers import AutoModelForCausalLM

    label_names = {"billing": "billing", "delivery": "late parcel delivery", "login": "login"}
    axes = {"scoring": ["direct", "channel"], "over_tokens": ["mean"]}
    session_path = write_session(tmp_path, compare=axes, task__names=label_names, queries__rows=QUERIES[:1])
    run_id = run_cli_json("run", session_path)["run"]
    model = AutoModelForCausalLM.from_pretrained(model_directory, dtype="float32")
    for arm_index in range(2):
        calls = predictions.get_prediction(Store(), run_id, arm_index, 0).calls
        expected_scores = [
            compute_reference_logprob(model, call.prompt_ids, label_ids) / len(label_ids)
            for call in calls
            for label_ids in call.label_ids.values()
        ]
        deciding_call = calls[-1]
        scores = deciding_call.calibrated_scores.values()
        assert sorted(scores) == approx(sorted(expected_scores), abs=1e-3)
        assert max(scores) == approx(max(expected_scores[-len(deciding_call.label_ids) :]), abs=1e-3)


def test_embeddings_match_sentence_transformers_and_long_text_is_not_truncated(tmp_path):
    encoder = create_encoder(tmp_path)
    reference_model = encoder.load_model(print)
    texts = ["I forgot my password.", "", "很快 [SEP] ok"]
    assert encoder.embed_texts(texts) == approx(reference_model.encode(texts, normalize_embeddings=True), abs=1e-5)
    shared_prefix = "So it goes on. " * 60
    first, second = encoder.embed_texts([shared_prefix + suffix * 200 for suffix in ("Rain. ", "Invoice. ")])
    assert first @ second < 0.95


def test_selected_demos_are_cached_previewed_and_exported(tmp_path):
    arms = [{"name": "kate", "selection": "kate"}, {"name": "probed", "selection": "vote_k", "order": "global_e"}]
    session_path = write_session(tmp_path, arms=arms, shots=2)
    report = run_cli_json("run", session_path)
    run_id = report["run"]
    records_by_arm = export_records_by_arm(report)

    reference_model = create_encoder(tmp_path).load_model(print)
    demo_texts = [row["text"] for row in DEMOS]
    query_texts = [row["text"] for row in QUERIES]
    similarities = reference_model.encode(query_texts) @ reference_model.encode(demo_texts).T
    assert [record["demos"] for record in records_by_arm["kate"]] == similarities.argsort()[:, -2:].tolist()

    encoder_version = report["versions"][f"encoder {DEFAULT_ENCODER}"]
    encoder_identity = f"{DEFAULT_ENCODER}@{encoder_version}"
    assert len(response_cache.get_embeddings(Store(), encoder_identity, demo_texts + query_texts)) == 10
    assert run_cli_json("run", session_path)["tokens"]["evaluated"] == 0

    probed_record = records_by_arm["probed"][0]
    assert run_cli_json("prompt", session_path, "--arm", "probed")["prompt"] == probed_record["prompt"]
    messages = run_cli("export", run_id, "--format", "messages", "--arm", "probed").stdout
    first_offset, second_offset = (messages.index(demo_texts[index]) for index in probed_record["demos"])
    assert first_offset < second_offset

    bundle_path = tmp_path / "run.bundle"
    other_store_options = ("--db", tmp_path / "other.db")
    run_cli("export", run_id, "--format", "bundle", "-o", bundle_path)
    imported_run_id = run_cli_json("import", bundle_path, *other_store_options)["run"]
    assert export_predictions(imported_run_id, *other_store_options) == export_predictions(run_id)


def test_dry_run_estimates_calls_and_tokens(tmp_path):
    session_path = write_session(
        tmp_path, instructions="Size it up.", compare={"order": ["given", "mdl"]}, queries__rows=POOL[:9]
    )
    records = export_predictions(run_cli_json("run", session_path, "--no-cache")["run"])
    estimate = run_cli_json("run", session_path, "--dry-run")
    prompts = {tuple(call["prompt_ids"]) for record in records for call in (record, *record.get("earlier_calls", ()))}
    assert estimate["arms"] == 2
    assert estimate["queries"] == 9
    assert estimate["calls"] == len(prompts)
    assert estimate["tokens"] == approx(count_prefixes(prompts), rel=0.35)
    assert estimate["seconds"] > 0


def test_search_tests_its_challenger_on_held_out_queries_and_reports_their_reuse(tmp_path):
    rows = [row | {"text": f"Unsearched {row['text']}"} for row in POOL[:24]]
    session_path = write_session(tmp_path, queries__rows=rows, position="eum")
    session_path.write_text(f"# user comment\n{session_path.read_text()}")
    report = run_cli_json("search", session_path, "--minutes", 0.03)
    assert [(arm["name"], arm["n"]) for arm in report["arms"]] == [("yours", 12), ("found", 12)]
    assert report["search"]["candidates"] >= 6
    assert report["arms"][1]["difference_interval"]
    assert not report["search"]["stale"]
    assert "fresh" not in report["verdict"]
    is_adopted = run_cli("adopt", report["run"]).returncode == 0
    assert is_adopted == report["search"]["better"]

    assert run_cli("adopt", report["run"], "--arm", "found").returncode == 0
    assert session_path.read_text().startswith("# user comment")
    assert tomllib.loads(session_path.read_text())["queries"]["rows"] == rows
    challenger_record = export_records_by_arm(report)["found"][0]
    preview = run_cli_json("prompt", session_path, "--query", challenger_record["query"])
    assert preview["prompt"] == challenger_record["prompt"]

    assert run_cli("delete", report["run"]).returncode == 0
    second_report = run_cli_json("search", session_path, "--minutes", 0.01)
    assert second_report["search"]["stale"] == 12
    assert "no longer fresh" in second_report["verdict"] + second_report["notices"][0]


def test_survey_groups_its_runs_by_model(tmp_path, q8_gguf):
    session_paths = [
        write_session(tmp_path, instructions=f"{name}: route it.").rename(tmp_path / f"{name}.toml")
        for name in ("first", "second")
    ]
    options = ["--model", q8_gguf, "--model", SMALL_MODEL, "--limit", 2, "--set", "compare.position=none,sum,eum"]
    survey = run_cli_json("survey", *session_paths, *options)
    models_by_run_id = {run["run"]: run["model"] for run in run_cli_json("runs")}
    assert [models_by_run_id[run_id] for run_id in sorted(survey["runs"])] == [str(q8_gguf)] * 2 + [SMALL_MODEL] * 2
    assert [row["wins"] + row["ties"] + row["losses"] for row in survey["models"]] == [2] * 4
    assert [row["parameters"] for row in survey["models"]] == approx([134.5e6] * 4, rel=0.01)
    assert "won/tied/lost" in run_cli("survey", *survey["runs"]).stdout


def test_every_search_step_reports_an_activity(tmp_path, shallow_gguf, monkeypatch):
    monkeypatch.setattr(runners, "is_alive", lambda *_: True)
    store = Store(tmp_path / "store.db")
    experiment = create_search_experiment(make_experiment(model=str(shallow_gguf), queries__rows=POOL[:24]))
    run_id = runs.add_run(store, experiment, RunOptions(12, search_seconds=0.1), 1)
    steps = RunJob(store, ModelManager("cpu"), runs.get_run(store, run_id)).iter_steps()
    phases = []
    while phases[-5:] != [Phase.SEARCHING] * 5:
        activity = next(steps).activity
        assert activity
        phases.append(activity.phase)
        time.sleep(0.01)


def test_resumed_run_keeps_its_probed_demos_and_finalizes_batch_calibration(tmp_path):
    arms = [{"name": "probed", "order": "local_e", "calibration": "batch"}]
    run_id = run_cli_json("run", write_session(tmp_path, arms=arms, shots=2))["run"]
    expected_records = export_predictions(run_id)
    store = Store()

    def simulate_interruption():
        store.execute("DELETE FROM predictions WHERE run = ? AND query > 1", [run_id])
        store.execute("UPDATE runs SET status = 'interrupted' WHERE id = ?", [run_id])

    simulate_interruption()
    assert run_cli_json("resume", run_id)["status"] == "done"
    assert export_predictions(run_id) == expected_records

    simulate_interruption()
    prediction = predictions.get_prediction(store, run_id, 0, 0)
    reordered_call = replace(prediction.calls[0], demo_indices=prediction.calls[0].demo_indices[::-1])
    predictions.put_predictions(store, run_id, [replace(prediction, calls=(reordered_call,))])
    assert "selected demos differ from the stored run's" in run_cli("resume", run_id).stderr
