"""The two engines for transformers models."""

import copy
import inspect
from collections.abc import Sequence
from itertools import islice
from typing import Any

import psutil
import torch
from torch import Tensor
from transformers import AttentionInterface

from workbench.inference.engine.base import LogprobQuery, LogprobResult, RadixNode, Span
from workbench.inference.hf.attention import ForwardBatch, KVCachePool, compute_tree_attention

KV_CACHE_MEMORY_FRACTION = 0.4  # the KV cache's fraction of the memory that is free after the weights are loaded

AttentionInterface.register("prefix_tree", compute_tree_attention)


class PackedEngine:
    """Computes many branches in one forward pass, over one KV cache pool. `kv_handle` is a list of slots."""

    supports_packed_batches = True

    def __init__(self, model: Any) -> None:
        model.set_attn_implementation("prefix_tree")
        self.model = model
        self.memory_token_limit = _compute_memory_token_limit(model)
        is_on_cpu = model.device.type == "cpu"
        self.max_tokens = min(self.memory_token_limit, 16_384 if is_on_cpu else 131_072)
        # The operating system commits main memory only when it is written, so unused CPU slots consume no memory.
        self.pool = KVCachePool(min_growth=self.max_tokens if is_on_cpu else 1024)
        self.max_nodes = 8192
        self.max_num_batched_tokens = 1024 if is_on_cpu else 4096

    def reserve_cache(self, token_count: int, max_sequence_length: int) -> bool:
        self.max_tokens = min(self.memory_token_limit, max(self.max_tokens, token_count))
        return False

    @torch.inference_mode()
    def forward(self, spans: Sequence[Span], queries: Sequence[LogprobQuery]) -> list[LogprobResult]:
        device = self.model.device
        output = self.model(
            input_ids=torch.tensor([[token for span in spans for token in span.tokens]], device=device),
            position_ids=torch.tensor([[position for span in spans for position in span.positions]], device=device),
            logits_to_keep=torch.tensor(_list_logit_indices(queries)),
            use_cache=False,
            forward_batch=ForwardBatch(spans, self.pool, device),
        )
        return _compute_results(output.logits[0], queries)

    def split_node(self, parent: RadixNode, child: RadixNode) -> None:
        slots = child.kv_handle
        parent.kv_handle = slots[: parent.num_computed_tokens]
        child.kv_handle = slots[parent.num_computed_tokens :]

    def free_node(self, node: RadixNode) -> None:
        self.pool.release_slots(node.kv_handle)


class CopyingEngine:
    """Computes one branch at a time, on a copy of its parent's cache. `kv_handle` is the model's cache object.

    It is correct for any architecture, including recurrent and ALiBi models.
    """

    supports_packed_batches = False

    def __init__(self, model: Any) -> None:
        self.model = model
        self.max_tokens = _compute_memory_token_limit(model)
        self.max_nodes = 64
        self.max_num_batched_tokens = 512
        parameters = inspect.signature(model.forward).parameters
        self.cache_argument = next(
            (name for name in ("cache", "cache_params") if name in parameters), "past_key_values"
        )
        self.supports_logits_to_keep = "logits_to_keep" in parameters
        self.supports_chunked_prefill = self._test_chunked_prefill()

    def reserve_cache(self, token_count: int, max_sequence_length: int) -> bool:
        # Each node stores the cache of its whole path.
        self.max_nodes = min(self.max_nodes, max(8, self.max_tokens // max_sequence_length))
        return False

    @torch.inference_mode()
    def forward(self, spans: Sequence[Span], queries: Sequence[LogprobQuery]) -> list[LogprobResult]:
        (span,) = spans
        node = span.node
        assert node.parent
        cache = node.kv_handle if node.num_computed_tokens else copy.deepcopy(node.parent.kv_handle)
        logit_indices = _list_logit_indices(queries)
        if cache is None or self.supports_chunked_prefill:
            logits, node.kv_handle = self._forward_chunk(span.tokens, logit_indices, cache)
        else:
            logits, node.kv_handle = self._forward_token_by_token(span.tokens, logit_indices, cache)
        return _compute_results(logits, queries)

    def split_node(self, parent: RadixNode, child: RadixNode) -> None:
        raise AssertionError("CopyingEngine cannot split a computed node: supports_packed_batches is False")

    def free_node(self, node: RadixNode) -> None:
        node.kv_handle = None

    def _forward_chunk(self, tokens: list[int], logit_indices: list[int], cache: Any) -> tuple[Tensor, Any]:
        """Return the logits at `logit_indices`, and the updated cache."""
        options = {self.cache_argument: cache}
        if self.supports_logits_to_keep:
            options["logits_to_keep"] = torch.tensor(logit_indices)
        output = self.model(input_ids=torch.tensor([tokens], device=self.model.device), use_cache=True, **options)
        logits = output.logits[0] if self.supports_logits_to_keep else output.logits[0, logit_indices]
        return logits, getattr(output, self.cache_argument)

    def _forward_token_by_token(self, tokens: list[int], logit_indices: list[int], cache: Any) -> tuple[Tensor, Any]:
        selected_logits = []
        for index, token in enumerate(tokens):
            logits, cache = self._forward_chunk([token], [0], cache)
            if index in logit_indices:
                selected_logits.append(logits)
        return torch.cat(selected_logits), cache

    @torch.inference_mode()
    def _test_chunked_prefill(self) -> bool:
        """Some state-space models silently ignore their cache when the input has more than one token."""
        prefix = list(range(10, 22))
        suffix = list(range(22, 26))
        suffix_indices = list(range(len(suffix)))
        expected_logits, _ = self._forward_chunk(
            prefix + suffix, [len(prefix) + index for index in suffix_indices], None
        )
        _, cache = self._forward_chunk(prefix, [0], None)
        chunked_logits, _ = self._forward_chunk(suffix, suffix_indices, copy.deepcopy(cache))
        stepwise_logits, _ = self._forward_token_by_token(suffix, suffix_indices, copy.deepcopy(cache))
        chunked_error = (chunked_logits - expected_logits).abs().max().item()
        stepwise_error = (stepwise_logits - expected_logits).abs().max().item()
        return bool(chunked_error <= 3 * stepwise_error + 1e-4)


def _list_logit_indices(queries: Sequence[LogprobQuery]) -> list[int]:
    """The batch indices at which to compute logits. The list is never empty."""
    return [query.batch_index for query in queries] or [0]


def _compute_results(logits: Tensor, queries: Sequence[LogprobQuery]) -> list[LogprobResult]:
    """`logits` has one row for each query."""
    query_indices = [index for index, query in enumerate(queries) for _ in query.target_ids]
    target_ids = [token for query in queries for token in query.target_ids]
    logprobs = iter(logits.float().log_softmax(-1)[query_indices, target_ids].tolist())
    top_tokens = logits.argmax(-1).tolist()
    return [
        LogprobResult(list(islice(logprobs, len(query.target_ids))), top_tokens[index])
        for index, query in enumerate(queries)
    ]


def _compute_memory_token_limit(model: Any) -> int:
    """The number of tokens whose keys and values fit in `KV_CACHE_MEMORY_FRACTION` of the free memory."""
    config = model.config.get_text_config()
    head_count = getattr(config, "num_attention_heads", 1)
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // head_count
    kv_head_count = getattr(config, "num_key_value_heads", None) or head_count
    bytes_per_token = 2 * config.num_hidden_layers * kv_head_count * head_dim * model.dtype.itemsize
    gpus = {parameter.device for parameter in model.parameters() if parameter.is_cuda}
    if gpus:
        free_bytes = len(gpus) * min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    else:
        free_bytes = psutil.virtual_memory().available
    return int(KV_CACHE_MEMORY_FRACTION * free_bytes / bytes_per_token)
