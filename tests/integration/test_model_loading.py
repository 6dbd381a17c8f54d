"""Loading quantized and gated models from the command line."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.factories import QUERIES, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json

pytestmark = pytest.mark.subprocess


@pytest.mark.model
def test_8bit_and_4bit_quantization_give_similar_logprobs(tmp_path):
    path = write_session(tmp_path, compare={"quantization": ["8bit", "4bit"]}, queries__rows=QUERIES[:1], shots=1)
    report = run_cli_json("run", path, "--device", "cpu")
    assert [setup["dtype"] for setup in report["setups"]] == ["8bit float32", "4bit float32"]
    assert report["noise"]
    logprobs_8bit, logprobs_4bit = (record["logprobs"] for record in export_predictions(report["run"]))
    assert logprobs_8bit != logprobs_4bit
    assert logprobs_8bit == pytest.approx(logprobs_4bit, abs=4)


def test_gated_model_error_links_to_its_terms(tmp_path):
    class GatedRepoHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), GatedRepoHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        result = run_cli("prompt", write_session(tmp_path, model="some/model"), env=env)
        server.shutdown()
    assert result.returncode == 2
    assert "Accept its terms at https://huggingface.co/some/model" in result.stderr
