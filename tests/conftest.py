import compileall
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.factories import SMALL_MODEL
from tests.support.processes import stop_runners
from workbench.config.schema import DEFAULT_ENCODER
from workbench.inference import encoder, hub
from workbench.inference.hf.hub_kernels import forbid_hub_kernels

forbid_hub_kernels()  # tests import transformers before any of them creates a ModelManager
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def download_model(model, patterns):
    directory = hub.fetch_files(model, None, patterns, print, hub.OPTIONAL_FILES)
    hub.fetch_weights(model, directory.name, print)
    return directory


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="let the tests see the GPUs")


def pytest_configure(config):
    """Hide the GPUs without `--cuda`: most tests expect float32, and the default dtype on a GPU is bfloat16."""
    if not config.getoption("cuda"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Add the marker `model` to each test that depends on the `model_directory` fixture."""
    for item in items:
        if "model_directory" in item.fixturenames:
            item.add_marker("model")


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, as the app does at start-up."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_xdist_setupnodes():
    """Download the models before the workers start, so that no worker reads a partial download."""
    download_model(SMALL_MODEL, hub.REQUIRED_FILES)
    download_model(DEFAULT_ENCODER, [*encoder.CONFIG_FILES, *encoder.AUXILIARY_FILES])


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Point the XDG directories and the store at a temporary directory. Its runner is shared between tests."""
    directory = tmp_path_factory.mktemp("home")
    os.environ["XDG_DATA_HOME"] = os.environ["XDG_CONFIG_HOME"] = str(directory)
    os.environ["WORKBENCH_DB"] = str(directory / "store.db")
    compileall.compile_dir(Path(__file__).parent.parent / "workbench", quiet=1)  # for the subprocesses
    yield directory
    stop_runners(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def model_directory() -> Path:
    return download_model(SMALL_MODEL, hub.REQUIRED_FILES)


@pytest.fixture(scope="session")
def f32_gguf(model_directory, tmp_path_factory):
    from tests.support.gguf_files import write_f32_gguf

    path = write_f32_gguf(model_directory, tmp_path_factory.mktemp("gguf") / "small-f32.gguf")
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def shallow_gguf(model_directory, tmp_path_factory):
    """Only 4 of the 30 layers, for tests that compare two computations and ignore the predictions."""
    from tests.support.gguf_files import write_f32_gguf

    path = write_f32_gguf(model_directory, tmp_path_factory.mktemp("gguf") / "shallow-f32.gguf", layer_count=4)
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def q8_gguf(f32_gguf):
    from tests.support.gguf_files import quantize_gguf

    path = quantize_gguf(f32_gguf, f32_gguf.with_name("small-q8.gguf"))
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def renderer(model_directory):
    from workbench.inference.hf.tokenizer import HFTokenizer
    from workbench.prompt.renderer import Renderer

    return Renderer(HFTokenizer(model_directory))
