"""The interface between the scheduler and a local backend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from workbench.prompt.tokenizer import TokenIds


class LogprobQuery(NamedTuple):
    """Requests the next-token log-probabilities of `target_ids` after one token of a batch."""

    batch_index: int
    """The index, in the concatenated tokens of all spans, of the token whose logits are read."""
    target_ids: TokenIds


class LogprobResult(NamedTuple):
    logprobs: Sequence[float]
    """The log-probability of each token in `LogprobQuery.target_ids`."""
    top_token: int


class LogprobCallback(NamedTuple):
    """A sequence's subscription to the next-token log-probabilities at one position."""

    owner: object
    target_ids: TokenIds
    on_result: Callable[[LogprobResult], None]


@dataclass(eq=False)
class RadixNode:
    parent: RadixNode | None
    tokens: list[int]
    start: int = 0
    """The position of `tokens[0]` in the sequence."""
    slot_count: int = 0
    """The number of KV cache slots that the node needs, including those of tokens that are not yet generated."""
    num_computed_tokens: int = 0
    """The length of the prefix of `tokens` that is in the engine's KV cache."""
    seconds: float = 0
    """The forward-pass time that is attributed to the node's computed tokens."""
    is_private: bool = False
    """Whether the node is excluded from prefix matching, and freed as soon as `ref_count` reaches 0."""
    ref_count: int = 0
    children: list[RadixNode] = field(default_factory=list)
    callbacks_by_position: dict[int, list[LogprobCallback]] = field(default_factory=dict)
    kv_handle: Any = None
    """The engine's reference to the keys and values of the computed tokens."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    def iter_ancestors(self) -> Iterator[RadixNode]:
        """This node and its ancestors, excluding the root."""
        node = self
        while node.parent:
            yield node
            node = node.parent


class Span(NamedTuple):
    """The first `length` tokens of `node` that are not yet computed."""

    node: RadixNode
    length: int

    @property
    def tokens(self) -> list[int]:
        offset = self.node.num_computed_tokens
        return self.node.tokens[offset : offset + self.length]

    @property
    def positions(self) -> range:
        first_position = self.node.start + self.node.num_computed_tokens
        return range(first_position, first_position + self.length)


class Engine(Protocol):
    """A loaded model with a KV cache. It only executes batches: the scheduler decides admission and eviction."""

    supports_packed_batches: bool
    """Whether a batch can have several spans, and `split_node` can divide a node's computed tokens."""
    max_tokens: int
    """The capacity of the KV cache, in tokens."""
    max_nodes: int
    """The limit on the number of nodes that have a `kv_handle`."""
    max_num_batched_tokens: int

    def reserve_cache(self, token_count: int, max_sequence_length: int) -> bool:
        """Grow the KV cache to `token_count` tokens if memory allows. Return True if the cache was cleared."""

    def forward(self, spans: Sequence[Span], queries: Sequence[LogprobQuery]) -> list[LogprobResult]:
        """Compute `spans`, in which parents precede children, and update the `kv_handle` of each span's node."""

    def split_node(self, parent: RadixNode, child: RadixNode) -> None:
        """Assign the first `parent.num_computed_tokens` tokens of `child.kv_handle` to the new node `parent`."""

    def free_node(self, node: RadixNode) -> None:
        """Release the part of the KV cache that `node.kv_handle` refers to."""
