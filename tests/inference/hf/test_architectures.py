"""Each architecture, as a tiny random model, compared with unbatched passes. Prompts exceed the sliding window."""

import copy
import random
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests.support.reference import compute_reference_logprob, execute_requests, generate_reference_greedy
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.hf.causal_lm import PACKED_MODEL_TYPES, create_engine
from workbench.inference.requests import GenerateRequest, LoglikelihoodRequest

pytestmark = pytest.mark.model

BASE_CONFIG = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MIXED_ATTENTION = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
CONFIG_OVERRIDES = {
    "gemma3_text": MIXED_ATTENTION,
    "gpt2": {"num_key_value_heads": 4},
    "granite": {"logits_scaling": 4.0, "attention_multiplier": 0.2},
    "mistral": {"sliding_window": 8},
    "phi3": {"sliding_window": 8},
    "qwen2": MIXED_ATTENTION | {"use_sliding_window": True},
    "qwen3": MIXED_ATTENTION | {"use_sliding_window": True},
    "gemma2": MIXED_ATTENTION,
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {},
    "mpt": {},
    "bloom": {},
}
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA; run make gpu")
RENDERER = SimpleNamespace(stop_token_ids={2}, tokenizer=SimpleNamespace(decode=lambda tokens: str(list(tokens))))
LABELS = ((5,), (5, 6, 7), (5, 6, 8, 9), (10, 11))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_cuda)])
@pytest.mark.parametrize("model_type", sorted(PACKED_MODEL_TYPES | set(CONFIG_OVERRIDES)))
def test_logprobs_and_generated_tokens_match_unbatched_passes(model_type, device):
    torch.manual_seed(0)
    rng = random.Random(0)
    config = AutoConfig.for_model(model_type, **BASE_CONFIG | CONFIG_OVERRIDES.get(model_type, {}))
    reference_model = AutoModelForCausalLM.from_config(config).to(device).eval()
    # A model's sampling defaults must not affect greedy decoding.
    reference_model.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=3.0)
    engine = create_engine(copy.deepcopy(reference_model))
    assert engine.supports_packed_batches == (model_type in PACKED_MODEL_TYPES)
    engine.max_num_batched_tokens = 48
    scheduler = LocalScheduler(engine, RENDERER)

    def draw_tokens(token_count):
        return tuple(rng.randrange(3, 64) for _ in range(token_count))

    prefix = draw_tokens(60)
    for _ in range(2):  # the second iteration splits nodes that the first one cached
        prompts = [prefix[: rng.randrange(10, 60)] + draw_tokens(12) for _ in range(3)]
        requests = [LoglikelihoodRequest(prompt, LABELS) for prompt in prompts]
        requests += [GenerateRequest(prompt, 12) for prompt in prompts]
        outputs, _ = execute_requests(scheduler, requests)
        for prompt, scoring_output, generation_output in zip(prompts, outputs[:3], outputs[3:], strict=True):
            expected_logprobs = [compute_reference_logprob(reference_model, prompt, label) for label in LABELS]
            assert scoring_output.logprobs == pytest.approx(expected_logprobs, abs=1e-3)
            assert generation_output.text == str(generate_reference_greedy(reference_model, prompt, 12, {2}))
