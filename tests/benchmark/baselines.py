"""Baseline implementations.

Each context manager yields a function from workbench's prediction records to one output for each record:
the labels' log-probabilities, or a generated text.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched, islice

import httpx2
import numpy as np
import psutil

from tests.support.llama_server import run_llama_server
from workbench.inference.requests import find_first_stop
from workbench.utils.sequences import get_common_prefix_length

THREAD_COUNT = psutil.cpu_count(logical=False)
MAX_NEW_TOKENS = 64
STOP_STRING = "\nQuestion:"
LLAMA_CONTEXT_LENGTH = 4096
SLOT_CONTEXT_LENGTH = 2048


def is_scored_by_likelihood(records):
    return "label_ids" in records[0]


def list_continuations(records):
    """The prompt's and the label's token ids, for each label of each record."""
    return [(record["prompt_ids"], label_ids) for record in records for label_ids in record["label_ids"].values()]


@contextmanager
def create_lm_eval_baseline(model_directory, dtype, device, batch_size):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(str(model_directory), dtype=dtype, device=device, batch_size=batch_size)

    def compute_outputs(records):
        if is_scored_by_likelihood(records):
            requests = [(None, list(prompt), list(label)) for prompt, label in list_continuations(records)]
            results = iter(model._loglikelihood_tokens(requests, disable_tqdm=True))
            return [[logprob for logprob, _ in islice(results, len(record["label_ids"]))] for record in records]
        for record in records:
            assert model.tok_encode(record["prompt"]) == list(record["prompt_ids"]), "lm-eval's token ids differ"
        options = {"until": [STOP_STRING], "max_gen_toks": MAX_NEW_TOKENS, "do_sample": False}
        instances = [Instance("generate_until", {}, (record["prompt"], options), 0) for record in records]
        return model.generate_until(instances, disable_tqdm=True)

    yield compute_outputs


@contextmanager
def create_llama_loop_baseline(gguf_path, flash_attention, sort_key="arm", gpu_layers=0):
    """One sequence that reuses the prefix shared with the previous prompt, and computes only the logits it reads."""
    import llama_cpp

    model = llama_cpp.Llama(
        str(gguf_path),
        n_gpu_layers=gpu_layers,
        flash_attn=flash_attention,
        n_ctx=LLAMA_CONTEXT_LENGTH,
        n_batch=LLAMA_CONTEXT_LENGTH,
        n_threads=THREAD_COUNT,
        n_threads_batch=THREAD_COUNT,
        verbose=False,
    )
    batch = llama_cpp.llama_batch_init(LLAMA_CONTEXT_LENGTH, 0, 1)
    cached_tokens = []

    def compute_logprobs(tokens, first_position):
        """The next-token log-probabilities at each position from `first_position` on."""
        reused_count = min(get_common_prefix_length(cached_tokens, tokens), first_position)
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(model.ctx), 0, reused_count, -1)
        cached_tokens[:] = tokens
        batch.n_tokens = len(tokens) - reused_count
        for index, position in enumerate(range(reused_count, len(tokens))):
            batch.token[index] = tokens[position]
            batch.pos[index] = position
            batch.logits[index] = position >= first_position
            batch.n_seq_id[index] = 1
            batch.seq_id[index][0] = 0
        assert llama_cpp.llama_decode(model.ctx, batch) == 0
        pointers = (
            llama_cpp.llama_get_logits_ith(model.ctx, position - reused_count)
            for position in range(first_position, len(tokens))
        )
        return [_compute_log_softmax(np.ctypeslib.as_array(pointer, (model.n_vocab(),))) for pointer in pointers]

    def score_labels(record):
        prompt_ids = list(record["prompt_ids"])
        first_row = compute_logprobs(prompt_ids, len(prompt_ids) - 1)
        scores = []
        for label_ids in record["label_ids"].values():
            later_rows = compute_logprobs(prompt_ids + list(label_ids[:-1]), len(prompt_ids)) if label_ids[1:] else []
            scores.append(float(sum(row[token] for row, token in zip(first_row + later_rows, label_ids, strict=True))))
        return scores

    def generate_text(record):
        options = {"max_tokens": MAX_NEW_TOKENS, "temperature": 0, "stop": [STOP_STRING]}
        return model.create_completion(list(record["prompt_ids"]), **options)["choices"][0]["text"]

    def compute_outputs(records):
        compute_output = score_labels if is_scored_by_likelihood(records) else generate_text
        order = sorted(range(len(records)), key=lambda index: records[index][sort_key])
        outputs = {index: compute_output(records[index]) for index in order}
        return [outputs[index] for index in range(len(records))]

    yield compute_outputs


@contextmanager
def create_llama_server_baseline(gguf_path, slot_count):
    def generate_text(client, record):
        body = {"prompt": record["prompt_ids"], "n_predict": MAX_NEW_TOKENS, "temperature": 0, "stop": [STOP_STRING]}
        response = client.post("/completion", json=body).json()
        assert response["tokens_evaluated"] == len(record["prompt_ids"]), "llama-server's token count differs"
        return response["content"]

    options = ["--parallel", slot_count, "--ctx-size", SLOT_CONTEXT_LENGTH * slot_count, "--threads", THREAD_COUNT]
    with (
        run_llama_server(gguf_path, *options) as server,
        httpx2.Client(base_url=server.address, timeout=None, trust_env=False) as client,
        ThreadPoolExecutor(slot_count) as executor,
    ):
        yield lambda records: list(executor.map(partial(generate_text, client), records))


@contextmanager
def create_padded_baseline(model_directory, dtype, device, batch_size):
    """Left-padded transformers batches that compute only the logits they read.

    Labels that differ only in their last token share one sequence.
    """
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(model_directory, dtype=dtype, device_map=device).eval()

    @torch.inference_mode()
    def compute_outputs(records):
        continuations = list_continuations(records)
        max_label_length = max(len(label_ids) for _, label_ids in continuations)
        label_tokens = sorted({token for _, label_ids in continuations for token in label_ids})
        sequences = sorted({(*prompt_ids, *label_ids[:-1]) for prompt_ids, label_ids in continuations}, key=len)
        logprobs_by_sequence = {}
        for batch in batched(sequences, batch_size, strict=False):
            padded_sequences = [[-1] * (len(batch[-1]) - len(sequence)) + list(sequence) for sequence in batch]
            input_ids = torch.tensor(padded_sequences, device=device)
            attention_mask = (input_ids >= 0).long()
            logits = model(
                input_ids.clamp(min=0),
                attention_mask=attention_mask,
                position_ids=(attention_mask.cumsum(1) - 1).clamp(min=0),
                logits_to_keep=max_label_length,
                use_cache=False,
            ).logits
            logprobs = logits.float().log_softmax(-1)[:, :, label_tokens].tolist()
            logprobs_by_sequence.update(zip(batch, logprobs, strict=True))

        def sum_logprobs(prompt_ids, label_ids):
            rows = logprobs_by_sequence[(*prompt_ids, *label_ids[:-1])][-len(label_ids) :]
            return sum(row[label_tokens.index(token)] for row, token in zip(rows, label_ids, strict=True))

        return [[sum_logprobs(*continuation) for continuation in list_continuations([record])] for record in records]

    yield compute_outputs


def measure_agreement(records, outputs):
    """The count of `outputs` that match their record's prediction, and the largest log-probability difference."""
    pairs = list(zip(records, outputs, strict=True))
    if not is_scored_by_likelihood(records):
        matches = [
            record["output"].strip() == text[: find_first_stop(text, [STOP_STRING])].strip() for record, text in pairs
        ]
        return matches.count(True), None
    matches = [list(record["logprobs"])[int(np.argmax(scores))] == record["prediction"] for record, scores in pairs]
    differences = [np.abs(np.subtract(list(record["logprobs"].values()), scores)).max() for record, scores in pairs]
    return matches.count(True), max(differences)


def _compute_log_softmax(logits):
    shifted_logits = logits - logits.max()
    return shifted_logits - np.log(np.exp(shifted_logits).sum())
