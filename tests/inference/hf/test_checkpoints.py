"""Checkpoints with missing, misnamed, wrongly shaped or truncated tensors, and similar valid checkpoints."""

import shutil
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense
from transformers import BertConfig, BertModel, BertTokenizer, MixtralConfig, MixtralForCausalLM

from tests.inference.helpers import load_engine, open_test_model
from tests.support.factories import write_session
from tests.support.processes import run_cli
from tests.support.random_models import TINY_CONFIG, write_random_llama
from tests.support.scripted_gguf import write_scripted_gguf
from workbench.errors import InputError
from workbench.inference.encoder import Encoder
from workbench.inference.hf.causal_lm import load_causal_lm
from workbench.inference.registry import resolve_encoder_spec

pytestmark = pytest.mark.model

MODEL_CONFIG = TINY_CONFIG | {"hidden_size": 16, "intermediate_size": 16, "tie_word_embeddings": True}
DEFECTS = {
    "missing": lambda name, tensor: {},
    "misnamed": lambda name, tensor: {f"wrapper.{name}.old": tensor},
    "wrong shape": lambda name, tensor: {name: tensor[1:].clone()},
}


def edit_tensor(path, suffix, get_replacement):
    """Replace the first tensor whose name ends with `suffix` by the tensors that `get_replacement` returns."""
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    name = min(name for name in tensors if name.endswith(suffix))
    replacement = get_replacement(name, tensors.pop(name))
    save_file(tensors | replacement, path)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-100])


def load_model_engine(path):
    return load_engine(open_test_model(path))


def load_encoder(directory):
    return Encoder(resolve_encoder_spec(str(directory), Path(), "cpu"), print).load_model(print)


@pytest.fixture(scope="module")
def valid_model_directory(tmp_path_factory):
    return write_random_llama(tmp_path_factory.mktemp("valid"), MODEL_CONFIG)


@pytest.fixture
def model_directory(valid_model_directory, tmp_path):
    return shutil.copytree(valid_model_directory, tmp_path / "model")


@pytest.fixture
def adapter_directory(valid_model_directory, tmp_path):
    peft_model = get_peft_model(
        load_causal_lm(valid_model_directory, "float32", "cpu"), LoraConfig(task_type="CAUSAL_LM")
    )
    peft_model.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    return tmp_path / "adapter"


@pytest.fixture
def encoder_directory(tmp_path):
    config = BertConfig(vocab_size=8, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    BertModel(config, add_pooling_layer=False).save_pretrained(tmp_path / "encoder")
    BertTokenizer().save_pretrained(tmp_path / "encoder")
    return tmp_path / "encoder"


@pytest.mark.parametrize("defect", DEFECTS)
def test_defective_model_is_rejected_before_the_cache_is_read_and_in_training(model_directory, defect):
    edit_tensor(model_directory / "model.safetensors", "down_proj.weight", DEFECTS[defect])
    with pytest.raises(InputError, match=r"layers\.0\.mlp\.down_proj\.weight"):
        open_test_model(model_directory)
    with pytest.raises(InputError, match=r"layers\.0\.mlp\.down_proj\.weight"):
        load_causal_lm(model_directory, "float32", None)


def test_error_names_the_missing_tensor_of_one_expert(model_directory):
    MixtralForCausalLM(MixtralConfig(vocab_size=8, **MODEL_CONFIG)).save_pretrained(model_directory)
    edit_tensor(model_directory / "model.safetensors", "experts.3.w1.weight", DEFECTS["missing"])
    with pytest.raises(InputError, match=r"layers\.0\.mlp\.experts\.gate_up_proj"):
        load_causal_lm(model_directory, "float32", None)


@pytest.mark.subprocess
def test_run_on_a_defective_model_exits_with_2(model_directory, tmp_path):
    edit_tensor(model_directory / "model.safetensors", "embed_tokens.weight", DEFECTS["missing"])
    result = run_cli("run", write_session(tmp_path, model=str(model_directory)))
    assert result.returncode == 2
    assert "model.embed_tokens.weight" in result.stderr


def test_tied_embeddings_and_an_unused_head_are_accepted(model_directory):
    edit_tensor(
        model_directory / "model.safetensors",
        "norm.weight",
        lambda name, tensor: {name: tensor, "score.weight": torch.ones(2, 16)},
    )
    assert load_model_engine(model_directory)


@pytest.mark.parametrize("defect", DEFECTS)
def test_defective_adapter_is_rejected(adapter_directory, defect):
    assert load_model_engine(adapter_directory)
    edit_tensor(adapter_directory / "adapter_model.safetensors", "lora_B.weight", DEFECTS[defect])
    with pytest.raises(InputError, match=r"layers\.0\.self_attn\.q_proj\.lora_B"):
        open_test_model(adapter_directory)


def test_missing_tensor_is_detected_with_adapter_in_weights_directory(model_directory, adapter_directory):
    shutil.copytree(adapter_directory, model_directory, dirs_exist_ok=True)
    assert load_model_engine(model_directory)
    edit_tensor(model_directory / "model.safetensors", "down_proj.weight", DEFECTS["missing"])
    with pytest.raises(InputError, match=r"layers\.0\.mlp\.down_proj\.weight"):
        open_test_model(model_directory)


@pytest.mark.parametrize("defect", DEFECTS)
def test_encoder_without_a_pooler_loads_and_a_defective_one_is_rejected(encoder_directory, defect):
    assert load_encoder(encoder_directory)
    edit_tensor(encoder_directory / "model.safetensors", "query.weight", DEFECTS[defect])
    with pytest.raises(InputError, match=r"layer\.0\.attention\.self\.query\.weight"):
        load_encoder(encoder_directory)
    assert not Encoder(resolve_encoder_spec(str(encoder_directory), Path(), "cpu"), print).is_verified


def test_defective_dense_module_of_an_encoder_is_rejected(encoder_directory, tmp_path):
    SentenceTransformer(modules=[*load_encoder(encoder_directory), Dense(8, 4)]).save(str(tmp_path / "dense"))
    edit_tensor(tmp_path / "dense/2_Dense/model.safetensors", "linear.bias", DEFECTS["missing"])
    with pytest.raises(InputError, match=r"linear\.bias"):
        load_encoder(tmp_path / "dense")


@pytest.mark.parametrize(
    ("fixture_name", "open_checkpoint"),
    [("model_directory", open_test_model), ("adapter_directory", open_test_model), ("encoder_directory", load_encoder)],
)
def test_error_names_the_truncated_safetensors_file(request, fixture_name, open_checkpoint):
    (path,) = request.getfixturevalue(fixture_name).glob("*.safetensors")
    truncate_file(path)
    with pytest.raises(InputError, match=f"{path} is truncated"):
        open_checkpoint(path.parent)


def test_truncated_pickle_is_rejected(model_directory):
    torch.save(load_file(model_directory / "model.safetensors"), model_directory / "pytorch_model.bin")
    (model_directory / "model.safetensors").unlink()
    assert load_model_engine(model_directory)
    truncate_file(model_directory / "pytorch_model.bin")
    with pytest.raises(InputError, match=f"cannot load {model_directory}"):
        open_test_model(model_directory)


def test_error_names_the_truncated_gguf_file(tmp_path):
    path = write_scripted_gguf(tmp_path / "model.gguf")
    truncate_file(path)
    with pytest.raises(InputError, match=r"cannot load .*model\.gguf .*not within the file bounds"):
        load_model_engine(path)


def test_error_names_the_missing_gguf_tensor(tmp_path):
    with pytest.raises(InputError, match=r"blk\.0\.ffn_up\.weight"):
        load_model_engine(write_scripted_gguf(tmp_path / "model.gguf", omitted_tensor="blk.0.ffn_up"))
