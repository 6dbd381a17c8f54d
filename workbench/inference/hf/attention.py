"""Tree attention for a packed batch: each token attends to its ancestors' keys and values in a shared pool.

With one mask for the whole batch, most query-key pairs would be from different branches, and masked. So adjacent
branches are grouped while that lowers the estimated cost, and each group attends only to the keys on its paths.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from workbench.inference.engine.base import RadixNode, Span

# Cost estimates for `_group_spans`, in units of the time to compute attention for one query-key pair.
GATHER_COST = 16  # the cost of copying one key from `KVCachePool`
CPU_CALL_COST = 4_000  # the fixed overhead of one attention call on a CPU
GPU_CALL_COST = 1_000_000  # the fixed overhead of one attention call on a GPU
# The target number of queries per attention call. Splitting a long span lets its earlier queries skip its later keys.
CPU_BLOCK_SIZE = 96
GPU_BLOCK_SIZE = 1024


class AttentionBlock(NamedTuple):
    """The queries of one attention call."""

    batch_indices: Tensor
    mask: Tensor
    """The additive attention mask, truncated after the last visible key and repeated `heads_per_kv_head` times."""


class KVCachePool:
    """The keys and values of each layer, in one slot per token."""

    def __init__(self, min_growth: int) -> None:
        """The pool grows by at least `min_growth` slots at a time, because each resize copies `layer_caches`."""
        self.capacity = 0
        self.min_growth = min_growth
        self.free_slots: list[int] = []
        self.layer_caches: dict[int, Tensor] = {}

    def allocate_slots(self, slot_count: int) -> list[int]:
        if slot_count > len(self.free_slots):
            new_capacity = self.capacity + max(slot_count, self.capacity // 4, self.min_growth)
            self.free_slots[:0] = reversed(range(self.capacity, new_capacity))
            self.capacity = new_capacity
        return [self.free_slots.pop() for _ in range(slot_count)]

    def release_slots(self, slots: list[int]) -> None:
        self.free_slots += reversed(slots)

    def store_key_values(self, layer_index: int, slots: Tensor, key_values: Tensor) -> Tensor:
        """Write `key_values` to `slots`, and return the layer's whole cache."""
        old_cache = self.layer_caches.get(layer_index, key_values[:0])
        if len(old_cache) < self.capacity:
            self.layer_caches[layer_index] = key_values.new_empty(self.capacity, *key_values.shape[1:])
            self.layer_caches[layer_index][: len(old_cache)] = old_cache
        return self.layer_caches[layer_index].index_copy_(0, slots, key_values)


class AttentionGroup:
    """Spans whose keys and values are gathered from the pool together."""

    def __init__(self, spans: Sequence[Span], batch_offsets: dict[RadixNode, int]) -> None:
        ancestor_sets = [set(span.node.iter_ancestors()) for span in spans]
        key_nodes = list(dict.fromkeys(node for span in spans for node in _list_path(span.node)))
        self.batch_indices = np.concatenate([batch_offsets[span.node] + np.arange(span.length) for span in spans])
        self.key_slots = np.concatenate([node.kv_handle for node in key_nodes])
        self.query_positions = np.concatenate([span.positions for span in spans])[:, None]
        self.key_positions = np.concatenate([node.start + np.arange(len(node.kv_handle)) for node in key_nodes])
        is_ancestor = np.array([[node in ancestors for node in key_nodes] for ancestors in ancestor_sets])
        is_ancestor = is_ancestor.repeat([span.length for span in spans], axis=0)
        is_ancestor = is_ancestor.repeat([len(node.kv_handle) for node in key_nodes], axis=1)
        self.is_visible = is_ancestor & (self.key_positions <= self.query_positions)
        self.tensor_cache: dict[object, tuple[Tensor, list[AttentionBlock]]] = {}

    def get_tensors(
        self, query: Tensor, sliding_window: int | None, heads_per_kv_head: int
    ) -> tuple[Tensor, list[AttentionBlock]]:
        """Return `key_slots` as a tensor, and the attention blocks. Both are cached by device and `sliding_window`."""
        cache_key = (query.device, sliding_window, heads_per_kv_head)
        if cache_key not in self.tensor_cache:
            blocks = self._build_blocks(query, sliding_window, heads_per_kv_head)
            self.tensor_cache[cache_key] = (torch.from_numpy(self.key_slots).to(query.device), blocks)
        return self.tensor_cache[cache_key]

    def _build_blocks(self, query: Tensor, sliding_window: int | None, heads_per_kv_head: int) -> list[AttentionBlock]:
        """The masks have the device and dtype of `query`."""
        is_visible = self.is_visible
        if sliding_window:
            is_visible = is_visible & (self.key_positions > self.query_positions - sliding_window)
        block_size = CPU_BLOCK_SIZE if query.is_cpu else GPU_BLOCK_SIZE
        block_count = max(1, round(len(self.batch_indices) / block_size))
        index_blocks = np.array_split(self.batch_indices, block_count)
        visibility_blocks = np.array_split(is_visible, block_count)
        blocks = []
        for batch_indices, visibility in zip(index_blocks, visibility_blocks, strict=True):
            key_count = np.flatnonzero(visibility.any(0))[-1] + 1
            is_masked = torch.from_numpy(~visibility[:, :key_count]).to(query.device)
            mask = query.new_zeros(is_masked.shape).masked_fill_(is_masked, -torch.inf).repeat(heads_per_kv_head, 1)
            blocks.append(AttentionBlock(torch.from_numpy(batch_indices).to(query.device), mask))
        return blocks


class ForwardBatch:
    """The layout of one forward pass. The constructor allocates each span's slots and appends them to `kv_handle`."""

    def __init__(self, spans: Sequence[Span], pool: KVCachePool, device: torch.device) -> None:
        self.pool = pool
        slots: list[int] = []
        batch_offsets = {}
        for span in spans:
            batch_offsets[span.node] = len(slots)
            span_slots = pool.allocate_slots(span.length)
            span.node.kv_handle = (span.node.kv_handle or []) + span_slots
            slots += span_slots
        self.slots = torch.tensor(slots, device=device)
        call_cost = CPU_CALL_COST if device.type == "cpu" else GPU_CALL_COST
        self.groups = [AttentionGroup(group, batch_offsets) for group in _group_spans(spans, call_cost)]


def compute_tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, forward_batch: ForwardBatch, **options: Any
) -> tuple[Tensor, None]:
    """A transformers attention function, from (1, heads, tokens, head_dim) to (1, tokens, heads, head_dim)."""
    _, head_count, token_count, _ = query.shape
    key_values = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1)
    layer_cache = forward_batch.pool.store_key_values(module.layer_idx, forward_batch.slots.to(key.device), key_values)
    # The query heads of one KV head are stacked along the token axis, so that its keys and values are read once.
    grouped_queries = query[0].unflatten(0, (key.shape[1], -1))
    output = query.new_empty(token_count, head_count, value.shape[3])
    for group in forward_batch.groups:
        key_slots, blocks = group.get_tensors(query, options.get("sliding_window"), grouped_queries.shape[1])
        group_key_values = layer_cache.index_select(0, key_slots).permute(1, 2, 0, 3)[:, None]
        for batch_indices, block_mask in blocks:
            block_queries = grouped_queries.index_select(2, batch_indices).flatten(1, 2)
            block_keys, block_values = group_key_values[..., : block_mask.shape[1], :]
            block_output = scaled_dot_product_attention(
                block_queries[None], block_keys, block_values, block_mask, scale=options.get("scaling")
            )
            block_output = block_output.reshape(head_count, len(batch_indices), -1).transpose(0, 1)
            output.index_copy_(0, batch_indices, block_output)
    return output[None], None


def _list_path(node: RadixNode) -> list[RadixNode]:
    """The path from the root to `node`, excluding the root."""
    return list(node.iter_ancestors())[::-1]


def _estimate_cost(key_count: int, query_count: int) -> int:
    return key_count * (query_count + GATHER_COST)


def _group_spans(spans: Sequence[Span], call_cost: int) -> Iterator[list[Span]]:
    """Visit the spans depth first, and start a new group wherever a separate call costs less than a merged one."""
    paths = {span.node: _list_path(span.node) for span in spans}
    node_ranks: dict[RadixNode, int] = {}

    def rank_path(span: Span) -> list[int]:
        return [node_ranks.setdefault(node, len(node_ranks)) for node in paths[span.node]]

    group: list[Span] = []
    group_nodes: set[RadixNode] = set()
    key_count = 0
    query_count = 0
    for span in sorted(spans, key=rank_path):
        path = paths[span.node]
        path_key_count = sum(len(node.kv_handle) for node in path)
        added_key_count = sum(len(node.kv_handle) for node in path if node not in group_nodes)
        merged_cost = _estimate_cost(key_count + added_key_count, query_count + span.length)
        separate_cost = _estimate_cost(key_count, query_count) + _estimate_cost(path_key_count, span.length) + call_cost
        if group and merged_cost > separate_cost:
            yield group
            group = [span]
            group_nodes = set(path)
            key_count = path_key_count
            query_count = span.length
        else:
            group.append(span)
            group_nodes.update(path)
            key_count += added_key_count
            query_count += span.length
    yield group
