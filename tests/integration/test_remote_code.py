"""No command loads code from the model hub."""

import pytest

from tests.support.factories import write_session
from tests.support.processes import run_cli
from tests.support.random_models import TINY_CONFIG, write_random_llama
from tests.support.scripted_model import POOL

pytestmark = [pytest.mark.model, pytest.mark.subprocess]


def test_model_config_that_names_a_hub_kernel_is_rejected(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "llama", "attn_implementation": "someone/kernel"}')
    result = run_cli("prompt", write_session(tmp_path, model="model"))
    assert result.returncode == 2
    assert "execute remote code" in result.stderr


@pytest.mark.parametrize(
    "command", ["run --set quantization=4bit", "prompt --set order=mdl", "train warmup --episodes 2"]
)
def test_kernels_package_is_never_imported(tmp_path, command):
    (tmp_path / "kernels.py").write_text("open(__file__ + '.imported', 'w').close()")
    model_directory = write_random_llama(tmp_path / "model", TINY_CONFIG)
    session_path = write_session(tmp_path, model=str(model_directory), demos__rows=POOL, compare={})
    env = {"PYTHONPATH": str(tmp_path), "USE_HUB_KERNELS": "YES", "WORKBENCH_IDLE_SECONDS": "1"}
    result = run_cli(*command.split(), session_path, "--db", tmp_path / "store.db", env=env)
    assert result.returncode == 0, result.stderr
    assert "pip install" not in result.stderr
    assert not (tmp_path / "kernels.py.imported").exists()
