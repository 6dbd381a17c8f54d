"""Killed runners, full disks and changed weights, with real processes."""

import random
import shutil
import subprocess
import time

import pytest

from tests.support.factories import write_session
from tests.support.processes import (
    export_predictions,
    get_runner_process,
    run_cli,
    run_cli_json,
    stop_runners,
    wait_for_condition,
)
from tests.support.reference import count_scored_prefixes
from workbench.runner import client
from workbench.store import runs
from workbench.store.database import Store

pytestmark = [pytest.mark.model, pytest.mark.subprocess]

KILL_COUNT = 20
TWO_POSITIONS = {"position": ["esp", "sum"]}


def make_rows(row_count):
    return [{"text": f"Where is parcel {index}?", "team": "delivery"} for index in range(row_count)]


def wait_for_new_prediction(store, run_id):
    initial_count = runs.get_run(store, run_id).progress.prediction_count
    wait_for_condition(lambda: runs.get_run(store, run_id).progress.prediction_count > initial_count)


def list_prediction_ids(store):
    return store.execute("SELECT id FROM predictions ORDER BY id").fetchall()


@pytest.fixture
def small_disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", mount_point]
    if not shutil.which("mount") or subprocess.run(mount_command, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield mount_point
    stop_runners(mount_point)
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_killing_the_runner_at_random_times_changes_no_prediction(tmp_path, f32_gguf):
    store = Store(tmp_path / "store.db")
    rng = random.Random(0)
    session_path = write_session(tmp_path, model=str(f32_gguf), queries__rows=make_rows(250), compare=TWO_POSITIONS)
    store_options = ["--db", store.path]
    run_id = run_cli_json("run", session_path, *store_options, "--no-cache", "--detach")["run"]
    for kill_index in range(KILL_COUNT):
        # Kills alternate between the runner's start-up and the moment just after it has stored a prediction.
        if kill_index % 2 == 0:
            time.sleep(rng.random())
        else:
            wait_for_new_prediction(store, run_id)
            time.sleep(0.1 * rng.random())
        get_runner_process(store, runs.get_run(store, run_id)).kill()
        wait_for_condition(lambda: runs.get_run(store, run_id).status == "interrupted")
        ids_before_resume = list_prediction_ids(store)
        client.resume_run(store, run_id, "auto")
    report = run_cli_json("resume", run_id, *store_options)
    records = {(record["arm"], record["query"]): record for record in export_predictions(run_id, *store_options)}
    assert (report["status"], len(records)) == ("done", 500)
    assert 0 < report["tokens"]["evaluated"] < count_scored_prefixes(records.values())
    assert list_prediction_ids(store)[: len(ids_before_resume)] == ids_before_resume
    # The reference run covers the queries that were answered before the last kill, and 20 more.
    query_count = len(ids_before_resume) // 2 + 20
    reference_report = run_cli_json("run", session_path, *store_options, "--no-cache", "--limit", query_count)
    for expected in export_predictions(reference_report["run"], *store_options):
        record = records[expected["arm"], expected["query"]]
        assert record["prediction"] == expected["prediction"]
        assert record["logprobs"] == pytest.approx(expected["logprobs"], abs=0.001)
    assert store.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    stop_runners(tmp_path)


def test_full_disk_is_reported_and_does_not_corrupt_the_store(tmp_path, small_disk, q8_gguf):
    store = Store(small_disk / "store.db")
    padding_path = small_disk / "padding"
    padding_path.write_bytes(bytes(shutil.disk_usage(small_disk).free - 200_000))
    session_path = write_session(tmp_path, model=str(q8_gguf), queries__rows=make_rows(120), compare=TWO_POSITIONS)
    result = run_cli("run", session_path, "--db", store.path)
    assert result.returncode == 1
    assert "disk is full" in result.stderr
    assert "Traceback" not in result.stderr
    assert 0 < run_cli_json("show", 1, "--db", store.path)["answered"] < 120
    padding_path.unlink()
    assert store.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert run_cli_json("resume", 1, "--db", store.path)["answered"] == 120


def test_overwritten_gguf_fails_a_resume_and_is_reported_by_a_replay(tmp_path, q8_gguf, f32_gguf):
    store = Store()
    model_path = shutil.copy(q8_gguf, tmp_path / "model.gguf")
    session_path = write_session(tmp_path, model="model.gguf", queries__rows=make_rows(900))
    run_id = run_cli_json("run", session_path, "--detach")["run"]
    wait_for_condition(lambda: runs.get_run(store, run_id).progress.prediction_count)
    run_cli_json("stop", run_id)
    shutil.copy2(f32_gguf, model_path)
    result = run_cli("resume", run_id)
    assert result.returncode == 2
    assert "differ from the stored run's" in result.stderr
    differences = run_cli_json("replay", run_id)["replay"]["differences"]
    assert differences[0].startswith("weights: sha256:")
    assert "dtype: Q8_0 ▸ float32" in differences
    model_path.unlink()


def test_runs_on_different_devices_are_concurrent_and_idle_runners_can_be_freed(tmp_path, q8_gguf):
    store = Store(tmp_path / "store.db")
    session_path = write_session(tmp_path, model=str(q8_gguf), queries__rows=make_rows(900))
    store_options = ["--db", store.path]
    run_ids = []
    for gpu_index in range(2):
        environment = {"CUDA_VISIBLE_DEVICES": str(gpu_index), "OMP_NUM_THREADS": "1"}
        report = run_cli_json("run", session_path, *store_options, "--detach", "--no-cache", env=environment)
        run_ids.append(report["run"])
    wait_for_condition(
        lambda: len([run for run in runs.list_running_runs(store) if run.progress.prediction_count]) == 2
    )
    assert all(str(q8_gguf) in runner["model"] for runner in run_cli_json("loaded", *store_options))
    first_process, second_process = (get_runner_process(store, runs.get_run(store, run_id)) for run_id in run_ids)
    run_cli_json("stop", run_ids[0], *store_options)
    assert "Freed" in run_cli("free", *store_options).stdout
    wait_for_condition(lambda: not first_process.is_running() or first_process.status() == "zombie")
    assert [runner["pid"] for runner in run_cli_json("loaded", *store_options)] == [second_process.pid]
    stop_runners(tmp_path)
