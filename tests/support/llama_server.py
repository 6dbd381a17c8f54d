"""Real llama-server processes on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import pytest

from tests.support.processes import wait_for_condition

LLAMA_SERVER_PATH = shutil.which("llama-server")
EXACT_ARITHMETIC_OPTIONS = ("--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32")

requires_llama_server = pytest.mark.skipif(
    not LLAMA_SERVER_PATH, reason="llama-server is not on the PATH; conda-forge has it as llama.cpp"
)


@contextmanager
def run_llama_server(gguf_path, *options, api_key=None):
    """Start a server on a free port, and yield its process with an added attribute `address`."""
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    command = [LLAMA_SERVER_PATH, "--model", gguf_path, "--host", "127.0.0.1", "--port", port, "--no-webui", *options]
    environment = os.environ | ({"LLAMA_API_KEY": api_key} if api_key else {})
    process = subprocess.Popen(
        [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    )
    process.address = f"http://127.0.0.1:{port}"

    def is_ready():
        assert process.poll() is None, "llama-server did not start"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{process.address}/health", trust_env=False).is_success

    try:
        wait_for_condition(is_ready)
        yield process
    finally:
        process.kill()
        process.wait()
