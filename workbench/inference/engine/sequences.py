"""The state of a request in the radix cache: its locked paths, its callbacks and its output."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from workbench.inference.engine.base import LogprobCallback, LogprobResult, RadixNode
from workbench.inference.engine.radix_cache import RadixCache
from workbench.inference.requests import (
    GenerateRequest,
    LoglikelihoodRequest,
    ModelOutput,
    Request,
    check_logprobs,
    find_first_stop,
)
from workbench.prompt.renderer import Renderer
from workbench.prompt.tokenizer import TokenIds


class SequenceState(ABC):
    def __init__(self, request: Request) -> None:
        self.prompt = request.prompt
        self.disable_prefix_cache = request.disable_prefix_cache
        self.locked_leaves: list[RadixNode] = []
        self.output: ModelOutput | None = None
        self.seconds = 0.0

    def add_to_cache(self, cache: RadixCache) -> None:
        if self.disable_prefix_cache:
            prompt_node = cache.add_child(cache.root, self.prompt, is_private=True)
        else:
            prompt_node = cache.insert_tokens(cache.root, self.prompt, first_logit_position=len(self.prompt) - 1)
        self._lock_leaf(cache, prompt_node)
        self._add_continuations(cache, prompt_node)

    def remove_from_cache(self, cache: RadixCache) -> None:
        nodes = {node for leaf in self.locked_leaves for node in leaf.iter_ancestors()}
        self.seconds = sum(node.seconds for node in nodes)
        if self.output is None:
            for node in nodes:
                self._remove_callbacks(node)
        while self.locked_leaves:
            cache.unlock_path(self.locked_leaves.pop(), keep_before=len(self.prompt))

    @abstractmethod
    def _add_continuations(self, cache: RadixCache, prompt_node: RadixNode) -> None:
        """Add the nodes that follow the prompt, and the callbacks that produce `output`."""

    def _lock_leaf(self, cache: RadixCache, leaf: RadixNode) -> None:
        cache.lock_path(leaf)
        self.locked_leaves.append(leaf)

    def _add_callback(
        self, leaf: RadixNode, position: int, target_ids: TokenIds, on_result: Callable[[LogprobResult], None]
    ) -> None:
        node = next(node for node in leaf.iter_ancestors() if node.start <= position)
        node.callbacks_by_position.setdefault(position, []).append(LogprobCallback(self, target_ids, on_result))

    def _remove_callbacks(self, node: RadixNode) -> None:
        callbacks_by_position = {}
        for position, callbacks in node.callbacks_by_position.items():
            if other_callbacks := [callback for callback in callbacks if callback.owner is not self]:
                callbacks_by_position[position] = other_callbacks
        node.callbacks_by_position = callbacks_by_position


class LoglikelihoodState(SequenceState):
    def __init__(self, request: LoglikelihoodRequest) -> None:
        super().__init__(request)
        self.continuations = request.continuations
        self.logprob_sums = [0.0] * len(self.continuations)
        self.pending_token_count = sum(map(len, self.continuations))

    def _add_continuations(self, cache: RadixCache, prompt_node: RadixNode) -> None:
        for continuation_index, tokens in enumerate(self.continuations):
            # The last token is only predicted, so it is not an input of the model.
            leaf = cache.insert_tokens(prompt_node, tokens[:-1], first_logit_position=len(self.prompt))
            if leaf is not prompt_node:
                self._lock_leaf(cache, leaf)
            for position, token in enumerate(tokens, len(self.prompt) - 1):
                self._add_callback(leaf, position, (token,), partial(self._add_logprob, continuation_index))

    def _add_logprob(self, continuation_index: int, result: LogprobResult) -> None:
        self.logprob_sums[continuation_index] += check_logprobs(result.logprobs)[0]
        self.pending_token_count -= 1
        if not self.pending_token_count:
            self.output = ModelOutput(logprobs=tuple(self.logprob_sums))


class GenerationState(SequenceState):
    def __init__(self, request: GenerateRequest, renderer: Renderer) -> None:
        super().__init__(request)
        self.request = request
        self.renderer = renderer

    def _add_continuations(self, cache: RadixCache, prompt_node: RadixNode) -> None:
        output_node = cache.add_child(prompt_node, [], slot_count=self.request.max_new_tokens, is_private=True)
        self._lock_leaf(cache, output_node)
        self._request_next_token(output_node)

    def _request_next_token(self, output_node: RadixNode) -> None:
        constraint = self.request.constraint
        # Without a constraint, the log-probability of one arbitrary token is requested, to detect NaN logits.
        target_ids = constraint.get_allowed_tokens(output_node.tokens) if constraint else self.prompt[-1:]
        on_result = partial(self._append_token, output_node, target_ids)
        self._add_callback(output_node, output_node.end - 1, target_ids, on_result)

    def _append_token(self, output_node: RadixNode, target_ids: TokenIds, result: LogprobResult) -> None:
        logprobs = check_logprobs(result.logprobs)
        if constraint := self.request.constraint:
            token = target_ids[logprobs.index(max(logprobs))]
            is_stop_token = token in constraint.stop_token_ids
        else:
            token = result.top_token
            is_stop_token = token in self.renderer.stop_token_ids
        tokens = output_node.tokens if is_stop_token else [*output_node.tokens, token]
        is_last_token = is_stop_token or len(tokens) == self.request.max_new_tokens
        text = self.renderer.tokenizer.decode(tokens) if is_last_token or self.request.stop_strings else ""
        stop_index = find_first_stop(text, self.request.stop_strings)
        if is_last_token or stop_index is not None:
            is_truncated = not is_stop_token and stop_index is None
            self.output = ModelOutput(text=text[:stop_index], new_token_count=len(tokens), is_truncated=is_truncated)
        else:
            output_node.tokens.append(token)
            self._request_next_token(output_node)
