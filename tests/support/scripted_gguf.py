"""A GGUF model whose next token depends only on the last one, so that its reply can be scripted."""

from itertools import pairwise

import gguf
import numpy as np

from tests.support.gguf_files import close_writer, create_writer

HIDDEN_SIZE = 32
CONTROL_TOKENS = ["<unk>", "<|im_start|>", "<|im_end|>", "<|channel>", "<channel|>", "<|think|>"]
TOKENS = [*CONTROL_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256)), "thought", "▁login", "billing"]
CONFIG = {
    "num_hidden_layers": 1,
    "max_position_embeddings": 4096,
    "hidden_size": HIDDEN_SIZE,
    "intermediate_size": HIDDEN_SIZE,
    "num_attention_heads": 1,
    "rms_norm_eps": 1e-5,
}


def write_scripted_gguf(path, reply_tokens=("billing",), template=None, *, omitted_tensor=None, **writer_options):
    """After any token that is not in `reply_tokens`, the model generates `reply_tokens` and then its EOS token."""
    writer = create_writer(path, "llama", CONFIG, **writer_options)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types(
        [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS) + [gguf.TokenType.BYTE] * 256 + [gguf.TokenType.NORMAL] * 3
    )
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    embeddings = np.zeros((len(TOKENS), HIDDEN_SIZE))
    embeddings[:, 0] = 1
    output_weights = np.zeros_like(embeddings)
    token_ids = [TOKENS.index(token) for token in (*reply_tokens, "<|im_end|>")]
    output_weights[token_ids[0], 0] = 1
    for dimension, (token, next_token) in enumerate(pairwise(token_ids), 1):
        embeddings[token] = np.eye(HIDDEN_SIZE)[dimension]
        output_weights[next_token, dimension] = 1
    tensors = {"token_embd": embeddings, "output": output_weights}
    tensors |= {name: np.ones(HIDDEN_SIZE) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = np.zeros((HIDDEN_SIZE, HIDDEN_SIZE))
    for name, weights in tensors.items():
        if name != omitted_tensor:
            writer.add_tensor(f"{name}.weight", weights.astype(np.float32))
    close_writer(writer)
    return path
