"""The identity of local weights, for each way of naming them."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.inference.helpers import load_engine, open_test_model
from tests.support.factories import make_experiment, write_session
from tests.support.processes import export_predictions, run_cli_json
from tests.support.scripted_gguf import write_scripted_gguf
from workbench.errors import InputError
from workbench.inference.encoder import Encoder
from workbench.inference.fingerprints import compute_content_hash
from workbench.inference.registry import resolve_encoder_spec, resolve_model_spec
from workbench.utils.hashing import compute_digest


def hash_bytes(content):
    return hashlib.sha256(content).hexdigest()


def move_to_blob(path):
    """Replace `path` with a relative symlink to a blob without a suffix, as in the hub's cache."""
    blob = path.parent / "blobs" / hash_bytes(path.read_bytes())
    blob.parent.mkdir(exist_ok=True)
    path.rename(blob)
    path.symlink_to(blob.relative_to(path.parent))
    return path


def write_files(directory, contents_by_name):
    for name, content in contents_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return directory


@pytest.mark.model
@pytest.mark.subprocess
def test_two_symlinked_models_do_not_share_cached_results(tmp_path):
    outputs = []
    for token in ("billing", "thought"):
        path = move_to_blob(write_scripted_gguf(tmp_path / f"{token}.gguf", [token]))
        session_path = write_session(tmp_path, model=str(path), task__kind="short", compare={})
        outputs.append(export_predictions(run_cli_json("run", session_path)["run"])[0]["output"])
    assert outputs == ["billing", "thought"]


@pytest.mark.model
def test_symlink_to_a_blob_has_the_identity_of_the_file(tmp_path):
    path = write_scripted_gguf(tmp_path / "model.gguf")
    expected = f"sha256:{hash_bytes(path.read_bytes())}"
    assert open_test_model(path).identity.weights_id == expected
    assert open_test_model(move_to_blob(path)).identity.weights_id == expected


@pytest.mark.model
def test_split_gguf_is_identified_and_loaded_through_symlinks(tmp_path):
    write_scripted_gguf(tmp_path / "model.gguf", split_max_tensors=8)
    shards = sorted(tmp_path.glob("model-*.gguf"))
    expected = f"files:{compute_digest([hash_bytes(shard.read_bytes()) for shard in shards])}"
    write_scripted_gguf(tmp_path / "model-other.gguf", ["thought"], split_max_tensors=8)
    assert open_test_model(shards[0]).identity.weights_id == expected
    alias = tmp_path / "current.gguf"
    alias.symlink_to(shards[0])
    for shard in shards:
        move_to_blob(shard)
    for path in (shards[0], alias):
        model = open_test_model(path)
        assert model.identity.weights_id == expected
        assert load_engine(model)


def test_directory_identity_is_the_digest_of_its_model_files(tmp_path):
    files = {"1_Pooling/config.json": "pooling", "config.json": "config", "model.safetensors": "weights"}
    files |= {"modules.json": json.dumps([{"path": ""}, {"path": "1_Pooling"}]), "tokenizer.json": "tokenizer"}
    write_files(tmp_path, files | {"README.md": "ignored", "vocab.txt": "ignored", "onnx/model.bin": "ignored"})
    file_hashes = [hash_bytes(text.encode()) for text in files.values()]
    assert compute_content_hash(tmp_path, print) == f"files:{compute_digest(file_hashes)}"


@pytest.mark.parametrize(
    ("index_files", "weights_file"),
    [
        ({"model.safetensors.index.json": {"weight_map": {"w": "parts/one.safetensors"}}}, "parts/one.safetensors"),
        ({"pytorch_model.bin.index.json": {"weight_map": {"w": "one.pt"}}}, "one.pt"),
        ({"config.json": {"transformers_weights": "sub/w.safetensors"}}, "sub/w.safetensors"),
        ({"modules.json": [{"path": "dense"}]}, "dense/model.safetensors"),
        ({"modules.json": [{"path": "1_Router"}]}, "1_Router/query_0_Dense/model.safetensors"),
        ({"router_config.json": {"types": {"query_0_Dense": "Dense"}}}, "query_0_Dense/model.safetensors"),
        ({"config.json": {}}, "vocab.txt"),
    ],
)
def test_every_file_that_is_loaded_is_part_of_the_identity(tmp_path, index_files, weights_file):
    first_directory = write_files(tmp_path / "first", index_files | {weights_file: "first"})
    second_directory = write_files(tmp_path / "second", index_files | {weights_file: "second"})
    assert compute_content_hash(first_directory, print) != compute_content_hash(second_directory, print)


def test_empty_file_list_is_an_error(tmp_path):
    with pytest.raises(InputError, match="contains no model files"):
        Encoder(resolve_encoder_spec(str(write_files(tmp_path, {"notes.txt": "text"})), Path(), "cpu"), print)


def test_replaced_base_model_of_an_adapter_is_detected(tmp_path):
    adapter_config = {"base_model_name_or_path": "../base", "peft_type": "LORA"}
    write_files(tmp_path, {"adapter/adapter_config.json": adapter_config, "base/model.safetensors": "first"})
    session = make_experiment(model="adapter").session
    spec = resolve_model_spec(session, tmp_path, "cpu")
    encoder = Encoder(resolve_encoder_spec("adapter", tmp_path, "cpu"), print)
    write_files(tmp_path, {"base/model.safetensors": "the second"})
    assert resolve_model_spec(session, tmp_path, "cpu") != spec
    assert Encoder(resolve_encoder_spec("adapter", tmp_path, "cpu"), print).weights_id != encoder.weights_id


@pytest.mark.model
def test_weights_replaced_between_hashing_and_loading_are_rejected(tmp_path):
    model = open_test_model(write_scripted_gguf(tmp_path / "model.gguf"))
    write_scripted_gguf(tmp_path / "model.gguf", ["thought"])
    with pytest.raises(InputError, match="changed after the model was opened"):
        load_engine(model)
