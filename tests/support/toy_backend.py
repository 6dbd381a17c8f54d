"""A complete backend without weights: a byte tokenizer, and a bigram model that is estimated from its own context."""

import math
from collections import Counter
from itertools import pairwise

from workbench.inference.engine.base import LogprobResult
from workbench.inference.model import Model, ModelIdentity
from workbench.inference.registry import BACKENDS, Backend

TOY_MODEL = "toy:bigram"
VOCABULARY_SIZE = 256
SMOOTHING = 0.01


def register_toy_backend(monkeypatch):
    """Make `TOY_MODEL` a valid `model` setting in this process."""
    backend = Backend(
        label="toy", loader="tests.support.toy_backend:open_toy_model", identity_name="toy", name_prefix="toy:"
    )
    monkeypatch.setitem(BACKENDS, "toy", backend)


def open_toy_model(spec, on_progress):
    identity = ModelIdentity(spec.name, "toy 1.0", "float32", "cpu")
    return Model(identity, ByteTokenizer(), lambda on_progress: BigramEngine())


def compute_next_logprobs(context):
    """The log-probability of each token, from how often it follows `context[-1]` in `context`."""
    counts = Counter(next_token for previous_token, next_token in pairwise(context) if previous_token == context[-1])
    total_count = counts.total() + SMOOTHING * VOCABULARY_SIZE
    return [math.log((counts[token] + SMOOTHING) / total_count) for token in range(VOCABULARY_SIZE)]


class ByteTokenizer:
    chat_template = None
    template_variables = {}
    control_tokens = ()
    bos_token_ids = ()
    stop_token_ids = frozenset([0])
    context_length = 4096

    def encode(self, text, *, is_plain_text=False):
        return tuple(text.encode())

    def decode(self, tokens):
        return bytes(tokens).decode(errors="replace")


class BigramEngine:
    """An engine without a KV cache: `forward` reads each context from the radix tree."""

    supports_packed_batches = True
    max_tokens = 100_000
    max_nodes = 1000
    max_num_batched_tokens = 512

    def reserve_cache(self, token_count, max_sequence_length):
        return False

    def forward(self, spans, queries):
        batch = [(span.node, position) for span in spans for position in span.positions]
        results = []
        for query in queries:
            node, position = batch[query.batch_index]
            path = reversed(list(node.iter_ancestors()))
            context = [token for ancestor in path for token in ancestor.tokens][: position + 1]
            logprobs = compute_next_logprobs(context)
            top_token = logprobs.index(max(logprobs))
            results.append(LogprobResult([logprobs[token] for token in query.target_ids], top_token))
        return results

    def split_node(self, parent, child):
        pass

    def free_node(self, node):
        pass
