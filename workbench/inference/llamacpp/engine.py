"""The llama.cpp engine. Each node's `kv_handle` is a sequence id in one unified KV cache."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import llama_cpp as llama
import numpy as np
import psutil

from workbench.errors import WorkbenchError
from workbench.inference.engine.base import LogprobQuery, LogprobResult, RadixNode, Span
from workbench.inference.llamacpp.gguf_file import GgufFile

KV_CACHE_MEMORY_FRACTION = 0.4  # the KV cache's fraction of the available main memory
MIN_CACHE_TOKENS = 8192
MAX_BATCH_TOKENS = 2048  # llama.cpp aborts the process on a batch larger than the context's `n_batch`


class LlamaEngine:
    def __init__(self, file: GgufFile, *, is_on_gpu: bool) -> None:
        self.file = file
        self.is_on_gpu = is_on_gpu
        # A recurrent state cannot be split or shared within a batch, and each sequence stores a complete one.
        is_recurrent = llama.llama_model_is_recurrent(file.handle) or llama.llama_model_is_hybrid(file.handle)
        self.supports_packed_batches = not is_recurrent
        self.max_nodes = 32 if is_recurrent else 256
        self.max_num_batched_tokens = MAX_BATCH_TOKENS
        self.max_tokens = 0
        self.requested_token_count = 0
        # The first call of `reserve_cache` creates the context.
        self.context: Any = None
        self.batch: Any = None
        self.memory: Any = None
        self.free_sequence_ids: list[int] = []
        self.free_context: Callable[[], object] = lambda: None

    def reserve_cache(self, token_count: int, max_sequence_length: int) -> bool:
        if token_count <= self.requested_token_count:
            return False
        self.free_context()
        next_power_of_two = 1 << (token_count - 1).bit_length()
        self.requested_token_count = max(MIN_CACHE_TOKENS, next_power_of_two)
        cache_size = self.requested_token_count
        if not self.is_on_gpu:
            cache_size = max(min(cache_size, self._compute_memory_token_limit()), self.max_num_batched_tokens)
        # On a GPU, only an allocation attempt shows whether `cache_size` fits in memory.
        min_cache_size = max(max_sequence_length, self.max_num_batched_tokens)
        while not self._try_create_context(cache_size):
            if cache_size <= min_cache_size:
                self.max_tokens = 0
                self.requested_token_count = 0
                raise WorkbenchError(f"llama.cpp cannot allocate {cache_size:,} KV cache slots. Lower 'gpu_layers'.")
            cache_size = max(cache_size // 2, min_cache_size)
        return True

    def forward(self, spans: Sequence[Span], queries: Sequence[LogprobQuery]) -> list[LogprobResult]:
        sequence_ids_by_node = self._assign_sequence_ids(spans)
        llama.llama_batch_ext_clear(self.batch)
        for span in spans:
            sequence_id, *descendant_ids = sequence_ids_by_node[span.node]
            for token, position in zip(span.tokens, span.positions, strict=True):
                batch_index = llama.llama_batch_ext_add_token(self.batch, sequence_id, token)
                for descendant_id in descendant_ids:
                    llama.llama_batch_ext_add_seq(self.batch, batch_index, descendant_id)
                llama.llama_batch_ext_set_pos(self.batch, batch_index, ctypes.byref(llama.llama_pos(position)))
        for query in queries:
            llama.llama_batch_ext_set_output_logits(self.batch, query.batch_index, True)
        if status := llama.llama_process(self.context, llama.LLAMA_PROCESS_TYPE_DECODE, self.batch):
            raise RuntimeError(f"llama.cpp could not evaluate a batch (status {status}).")
        return [self._compute_result(query) for query in queries]

    def split_node(self, parent: RadixNode, child: RadixNode) -> None:
        parent.kv_handle = self._fork_sequence(child, parent.end)

    def free_node(self, node: RadixNode) -> None:
        llama.llama_memory_seq_rm(self.memory, node.kv_handle, -1, -1)
        self.free_sequence_ids.append(node.kv_handle)

    def _assign_sequence_ids(self, spans: Sequence[Span]) -> dict[RadixNode, list[int]]:
        """For each span's node: its sequence id, followed by the ids of its descendants in this batch."""
        sequence_ids_by_node: dict[RadixNode, list[int]] = {span.node: [] for span in spans}
        for span in spans:
            if span.node.kv_handle is None:
                computed_ancestors = (node for node in span.node.iter_ancestors() if node.num_computed_tokens)
                span.node.kv_handle = self._fork_sequence(next(computed_ancestors, None))
            for node in takewhile(sequence_ids_by_node.__contains__, span.node.iter_ancestors()):
                sequence_ids_by_node[node].append(span.node.kv_handle)
        return sequence_ids_by_node

    def _fork_sequence(self, source: RadixNode | None, end_position: int = -1) -> int:
        """Allocate a sequence id that shares the tokens of `source` before `end_position`, or all of them for -1."""
        sequence_id = self.free_sequence_ids.pop()
        if source:
            llama.llama_memory_seq_cp(self.memory, source.kv_handle, sequence_id, -1, end_position)
        return sequence_id

    def _compute_result(self, query: LogprobQuery) -> LogprobResult:
        logits_pointer = llama.llama_get_logits_ith(self.context, query.batch_index)
        logits = np.ctypeslib.as_array(logits_pointer, (self.file.vocabulary_size,))
        top_token = int(logits.argmax())
        log_sum_exp = logits[top_token] + np.log(np.exp(logits - logits[top_token]).sum())
        return LogprobResult((logits[list(query.target_ids)] - log_sum_exp).tolist(), top_token)

    def _try_create_context(self, cache_size: int) -> bool:
        thread_count = _get_thread_count()
        parameters = llama.llama_context_default_params()
        parameters.n_ctx = cache_size
        parameters.n_batch = self.max_num_batched_tokens
        parameters.n_seq_max = self.max_nodes
        parameters.kv_unified = True
        parameters.swa_full = True
        parameters.n_threads = thread_count
        parameters.n_threads_batch = thread_count
        if self.file.dtype == "float32":
            # Flash attention and the default KV cache type both round to 16 bits.
            parameters.type_k = llama.GGML_TYPE_F32
            parameters.type_v = llama.GGML_TYPE_F32
            parameters.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.context = llama.llama_init_from_model(self.file.handle, parameters)
        if not self.context:
            return False
        self.batch = llama.llama_batch_ext_init(self.context)
        self.memory = llama.llama_get_memory(self.context)
        self.free_sequence_ids = list(range(self.max_nodes))
        self.max_tokens = cache_size
        self.free_context = weakref.finalize(self, _free_context, self.batch, self.context, self.file)
        return True

    def _compute_memory_token_limit(self) -> int:
        handle = self.file.handle
        heads_per_kv_head = max(1, llama.llama_model_n_head(handle)) / max(1, llama.llama_model_n_head_kv(handle))
        values_per_token = 2 * llama.llama_model_n_layer(handle) * llama.llama_model_n_embd(handle) / heads_per_kv_head
        bytes_per_token = values_per_token * (4 if self.file.dtype == "float32" else 2)
        return int(KV_CACHE_MEMORY_FRACTION * psutil.virtual_memory().available / bytes_per_token)


def _free_context(batch: Any, context: Any, file: GgufFile) -> None:
    """`file` is a parameter so that the finalizer keeps the model alive until its context is freed."""
    llama.llama_batch_ext_free(batch)
    llama.llama_free(context)


def _get_thread_count() -> int:
    """OMP_NUM_THREADS if it is set. Otherwise the number of physical cores, limited by the CPU affinity."""
    if configured_count := os.environ.get("OMP_NUM_THREADS"):
        return int(configured_count)
    usable_cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable_cpu_count, psutil.cpu_count(logical=False) or usable_cpu_count)
