"""Models with random weights and a real tokenizer. Their speed equals that of trained models, without a download."""

import shutil

from tests.support.factories import SMALL_MODEL
from workbench.inference import hub

TINY_CONFIG = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
# The dimensions of Llama 3.2 1B, except for the vocabulary size.
LLAMA_1B_CONFIG = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
# The dimensions of Llama 3 8B.
LLAMA_8B_CONFIG = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


def write_random_llama(directory, config_fields, device="cpu"):
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    torch.manual_seed(0)
    config = LlamaConfig(**{"vocab_size": 49152, "max_position_embeddings": 8192} | config_fields)
    with torch.device(device):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(directory)
    torch.cuda.empty_cache()
    for file in hub.fetch_tokenizer(SMALL_MODEL, None, print).glob("tokenizer*"):
        shutil.copy(file, directory)
    return directory
