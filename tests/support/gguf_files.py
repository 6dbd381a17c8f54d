"""Writes GGUF files, because the tests cannot rely on downloading one."""

import json

import gguf
import llama_cpp
import numpy as np
from safetensors.torch import load_file


def add_vocabulary(writer, model_directory, add_bos_token=False):
    tokenizer = json.loads((model_directory / "tokenizer.json").read_text())
    token_ids = tokenizer["model"]["vocab"]
    vocabulary = sorted(token_ids, key=token_ids.get)
    special_ids = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    token_types = [
        gguf.TokenType.CONTROL if token_id in special_ids else gguf.TokenType.NORMAL
        for token_id in range(len(vocabulary))
    ]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    template = json.loads((model_directory / "tokenizer_config.json").read_text())["chat_template"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(token_types)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(add_bos_token)
    writer.add_chat_template("{{ bos_token }}" + template if add_bos_token else template)


def create_writer(path, architecture, config, **writer_options):
    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    return writer


def close_writer(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_f32_gguf(model_directory, path, layer_count=None):
    """Convert a Llama model that has SmolLM2's tokenizer to an f32 GGUF, optionally with only its first layers."""
    config = json.loads((model_directory / "config.json").read_text())
    config["num_hidden_layers"] = layer_count or config["num_hidden_layers"]
    writer = create_writer(path, "llama", config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    add_vocabulary(writer, model_directory)
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(model_directory / "model.safetensors").items():
        weights = tensor.float().numpy()
        if head_count := head_counts.get(name.split(".")[-2]):
            # RoPE in llama.cpp rotates adjacent pairs, whereas in transformers it rotates the two halves of a head.
            weights = weights.reshape(head_count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if gguf_name := name_map.get_name(name, try_suffixes=(".weight",)):
            writer.add_tensor(gguf_name, weights)
    close_writer(writer)
    return path


def write_hybrid_gguf(model_directory, path, add_bos_token=False):
    """Write a tiny random LFM2, whose convolution layers have a recurrent state, with SmolLM2's tokenizer."""
    hidden_size = 64
    config = {
        "num_hidden_layers": 2,
        "max_position_embeddings": 2048,
        "hidden_size": hidden_size,
        "intermediate_size": hidden_size,
        "num_attention_heads": 2,
        "rms_norm_eps": 1e-5,
    }
    writer = create_writer(path, "lfm2", config)
    writer.add_head_count_kv([0, 2])
    writer.add_shortconv_l_cache(3)
    add_vocabulary(writer, model_directory, add_bos_token)
    matrix_shape = (hidden_size, hidden_size)
    vector_shape = (hidden_size,)
    shapes = {"token_embd": (49152, hidden_size), "token_embd_norm": vector_shape}
    for layer in ("blk.0", "blk.1"):
        shapes |= {f"{layer}.{name}": vector_shape for name in ("attn_norm", "ffn_norm")}
        shapes |= {f"{layer}.{name}": matrix_shape for name in ("ffn_gate", "ffn_up", "ffn_down")}
    shapes |= {
        "blk.0.shortconv.conv": (hidden_size, 3),
        "blk.0.shortconv.in_proj": (3 * hidden_size, hidden_size),
        "blk.0.shortconv.out_proj": matrix_shape,
        "blk.1.attn_q_norm": (32,),
        "blk.1.attn_k_norm": (32,),
    }
    shapes |= {f"blk.1.attn_{name}": matrix_shape for name in ("q", "k", "v", "output")}
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = np.ones(shape) if len(shape) == 1 else rng.normal(0, 0.2, shape)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))
    close_writer(writer)
    return path


def quantize_gguf(source_path, output_path):
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0
    assert llama_cpp.llama_model_quantize(bytes(source_path), bytes(output_path), parameters) == 0
    return output_path
