"""The llama.cpp backend without the runner. `tests/integration/test_runs.py` compares whole runs with transformers."""

import random
import sys

import numpy as np
import pytest
from llama_cpp import Llama
from scipy.special import log_softmax

from tests.inference.helpers import load_engine, open_test_model
from tests.support.factories import make_experiment
from tests.support.gguf_files import write_hybrid_gguf
from tests.support.reference import execute_requests
from workbench.errors import InputError
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.requests import LoglikelihoodRequest
from workbench.prompt.layout import Block, build_chat
from workbench.prompt.renderer import Renderer

BOS_TOKEN_ID = 1


def compute_llama_logprob(reference_model, prompt, label):
    reference_model.reset()
    reference_model.eval(prompt + label)
    first_position = len(prompt) - 1
    logprobs = log_softmax(np.array(reference_model.scores[first_position : first_position + len(label)]), axis=1)
    return logprobs[range(len(label)), label].sum()


@pytest.mark.parametrize("architecture", ["attention", "hybrid"])
def test_logprobs_match_the_reference_with_more_labels_than_sequence_ids(
    architecture, shallow_gguf, model_directory, tmp_path
):
    is_hybrid = architecture == "hybrid"
    path = write_hybrid_gguf(model_directory, tmp_path / "hybrid.gguf") if is_hybrid else shallow_gguf
    model = open_test_model(path)
    scheduler = LocalScheduler(load_engine(model), Renderer(model.tokenizer))
    assert scheduler.engine.supports_packed_batches != is_hybrid
    reference_model = Llama(str(path), logits_all=True, verbose=False)
    rng = random.Random(0)

    def draw_tokens(token_count):
        return tuple(rng.randrange(100, 5000) for _ in range(token_count))

    prefix = draw_tokens(30)
    for prefix_length, label_count in ((30, 300), (15, 4)):  # the second iteration splits a cached node
        labels = tuple(draw_tokens(2) for _ in range(label_count))
        prompts = [prefix[:prefix_length] + draw_tokens(4) for _ in range(2)]
        outputs, _ = execute_requests(scheduler, [LoglikelihoodRequest(prompt, labels) for prompt in prompts])
        for prompt, output in zip(prompts, outputs, strict=True):
            for label_index in (0, label_count // 2, label_count - 1):
                expected_logprob = compute_llama_logprob(reference_model, prompt, labels[label_index])
                assert output.logprobs[label_index] == pytest.approx(expected_logprob, abs=0.05)


@pytest.mark.parametrize(("add_bos_token", "expected_count"), [(False, 0), (True, 1)])
def test_bos_token_is_added_only_if_the_model_expects_it(model_directory, tmp_path, add_bos_token, expected_count):
    tokenizer = open_test_model(write_hybrid_gguf(model_directory, tmp_path / "model.gguf", add_bos_token)).tokenizer
    chat = build_chat(make_experiment().session, [], [Block("query", "Q")])
    # In this vocabulary, the BOS token also starts each of the three turns.
    assert Renderer(tokenizer).render(chat).token_ids.count(BOS_TOKEN_ID) == 3 + expected_count
    tokenizer.chat_template = None
    assert Renderer(tokenizer).render(chat).token_ids.count(BOS_TOKEN_ID) == expected_count


def test_error_for_a_corrupt_file_names_it(tmp_path):
    (tmp_path / "model.gguf").write_text("not a model")
    with pytest.raises(InputError, match=r"cannot load .*model\.gguf"):
        open_test_model(tmp_path / "model.gguf")


def test_error_for_missing_llama_cpp_contains_the_install_command(q8_gguf, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    monkeypatch.delitem(sys.modules, "workbench.inference.llamacpp.loader", raising=False)
    with pytest.raises(InputError, match="pip install 'llama-cpp-python"):
        open_test_model(q8_gguf)
