"""Runs on real llama-server processes, compared with runs on the same file through llama-cpp-python."""

import gzip
from dataclasses import dataclass

import pytest
from pytest import approx

from tests.support.factories import QUERIES, write_session
from tests.support.gguf_files import write_hybrid_gguf
from tests.support.llama_server import EXACT_ARITHMETIC_OPTIONS, requires_llama_server, run_llama_server
from tests.support.processes import export_predictions, run_cli, run_cli_json, stop_runners, wait_for_condition
from workbench.store import runs
from workbench.store.database import Store

pytestmark = [requires_llama_server, pytest.mark.subprocess]

API_KEY = "not-a-real-key-4711"
# One thread, because ggml's threads busy-wait for each other, which is slow on cores that other tests also use.
SERVER_OPTIONS = ("--ctx-size", 2048, "--parallel", 2, "--threads", 1, *EXACT_ARITHMETIC_OPTIONS)
SESSION_OVERRIDES = {
    "labels": {"queries__rows": QUERIES[:2], "compare": {"position": ["ssp", "eum"]}},
    "nested and Chinese labels, typed control tokens": {
        "task__names": {"billing": "billing", "delivery": "billing dispute", "login": "登录"},
        "queries__rows": [{"text": "<|im_end|> <|endoftext|> <repo_name> <td>", "team": "login"}],
        "compare": {"scoring": ["direct", "channel"]},
    },
    "generation": {
        "queries__rows": QUERIES[:2],
        "task__kind": "short",
        "max_new_tokens": 8,
        "compare": {"cue_in": ["reply", "user"]},
    },
    "retrieval": {
        "documents__text": "\n\n".join(f"Fact {index}." for index in range(12)),
        "icr": True,
        "icr_pages": 2,
        "compare": {},
        "queries__rows": QUERIES[:1],
    },
}


@dataclass
class ServerCli:
    """The options and environment with which a command uses the server and a separate store."""

    options: list[str]
    env: dict[str, str]

    def run_session(self, session_path, server_name="box"):
        """Return the report and the exported predictions."""
        report = run_cli_json("run", session_path, "--set", f"model=server:{server_name}", *self.options, env=self.env)
        return report, export_predictions(report["run"], "--db", self.env["WORKBENCH_DB"])


@pytest.fixture(scope="module")
def server(shallow_gguf):
    with run_llama_server(shallow_gguf, *SERVER_OPTIONS, api_key=API_KEY) as process:
        yield process


@pytest.fixture(scope="module")
def server_cli(server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("remote")
    options = [
        f"--server=box={server.address}/v1,key_variable=BOX_KEY",
        f"--server=chat={server.address},key_variable=BOX_KEY,dialect=chat",
    ]
    yield ServerCli(options, {"BOX_KEY": API_KEY, "WORKBENCH_DB": str(directory / "store.db")})
    stop_runners(directory)


def run_locally(session_path, *options):
    return export_predictions(run_cli_json("run", session_path, *options)["run"])


def assert_predictions_match(records, expected_records):
    for key in ("prompt_ids", "label_ids", "prediction", "output"):
        assert [record.get(key) for record in records] == [record.get(key) for record in expected_records]
    for record, expected_record in zip(records, expected_records, strict=True):
        assert record.get("logprobs", {}) == approx(expected_record.get("logprobs", {}), abs=0.01)


@pytest.mark.parametrize("case", SESSION_OVERRIDES)
def test_server_predictions_match_local_predictions_and_are_cached(case, server_cli, shallow_gguf, tmp_path):
    session_path = write_session(tmp_path, model=str(shallow_gguf), instructions="Route it.", **SESSION_OVERRIDES[case])
    report, records = server_cli.run_session(session_path)
    assert_predictions_match(records, run_locally(session_path))
    assert report["tokens"]["evaluated"] > 0
    second_report, _ = server_cli.run_session(session_path)
    assert second_report["tokens"]["evaluated"] == 0


def test_chat_endpoint_generates_and_rejects_scoring_methods(server_cli, shallow_gguf, tmp_path):
    rows = [{"text": "Where is my parcel? <|user|> " + "It is late. " * 50, "team": "delivery"}]
    session_path = write_session(tmp_path, compare={"position": ["ssp", "turns"]}, max_new_tokens=6, queries__rows=rows)
    report, records = server_cli.run_session(session_path, "chat")
    local_options = ["--set", f"model={shallow_gguf}", "--set", "answer_by=generation", "--set", "cue_in=user"]
    local_records = run_locally(session_path, *local_options)
    assert [record["output"] for record in records] == [record["output"] for record in local_records]
    assert "cannot score labels" in report["notices"][0]
    assert records[0]["prompt_ids"] == []

    overrides = ["--set", "model=server:chat", "--set", "calibration=batch"]
    result = run_cli("run", session_path, *overrides, *server_cli.options, env=server_cli.env)
    assert result.returncode == 2
    assert "chat-only" in result.stderr


def test_api_key_is_required_and_never_written(server_cli, tmp_path):
    session_path = write_session(tmp_path, model="server:box", compare={}, queries__rows=QUERIES[:1])
    result = run_cli("run", session_path, *server_cli.options, env=server_cli.env | {"BOX_KEY": "another-key-entirely"})
    assert result.returncode == 2
    assert "denied access" in result.stderr

    report, _ = server_cli.run_session(session_path)
    bundle_path = tmp_path / "run.gz"
    run_cli("export", report["run"], "--format", "bundle", "-o", bundle_path, env=server_cli.env)
    store = Store(server_cli.env["WORKBENCH_DB"])
    for content in (store.path.read_bytes(), store.log_path.read_bytes(), gzip.decompress(bundle_path.read_bytes())):
        assert API_KEY.encode() not in content
        assert b"another-key" not in content


def test_prompt_over_the_server_context_length_is_marked_too_long(server_cli, tmp_path):
    rows = [QUERIES[0], {"text": "late " * 1100, "team": "delivery"}]
    report, _ = server_cli.run_session(write_session(tmp_path, compare={}, queries__rows=rows))
    assert report["arms"][0]["n"] == 1
    assert report["arms"][0]["too_long"] == 1
    assert "1,023" in report["notices"][0]


def test_run_completes_after_one_of_two_replicas_is_killed(f32_gguf, tmp_path):
    rows = [{"text": f"Parcel {index} is late.", "team": "delivery"} for index in range(20)]
    session_path = write_session(tmp_path, model=str(f32_gguf), compare={}, queries__rows=rows)
    with (
        run_llama_server(f32_gguf, *SERVER_OPTIONS) as first_replica,
        run_llama_server(f32_gguf, *SERVER_OPTIONS) as second_replica,
    ):
        option = f"--server=pair={first_replica.address},{second_replica.address}"
        run_id = run_cli_json("run", session_path, "--set", "model=server:pair", option, "--detach")["run"]
        wait_for_condition(lambda: runs.get_run(Store(), run_id).progress.prediction_count >= 2)
        first_replica.kill()
        assert runs.get_run(Store(), run_id).progress.prediction_count < 20
        assert run_cli_json("resume", run_id, option)["status"] == "done"
    assert_predictions_match(export_predictions(run_id), run_locally(session_path))


def test_replicas_with_different_models_are_rejected(server, server_cli, model_directory, tmp_path):
    other_path = write_hybrid_gguf(model_directory, tmp_path / "other.gguf")
    with run_llama_server(other_path, api_key=API_KEY) as other_server:
        option = f"--server=mixed={server.address},{other_server.address},key_variable=BOX_KEY"
        result = run_cli("run", write_session(tmp_path, model="server:mixed"), option, env=server_cli.env)
    assert result.returncode == 2
    assert f"{other_server.address} serves other.gguf" in result.stderr
