"""A radix tree of token sequences, which tracks the prefixes that are computed, locked or evictable."""

from collections.abc import Sequence

from workbench.inference.engine.base import Engine, RadixNode
from workbench.utils.sequences import get_common_prefix_length


class RadixCache:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.root = RadixNode(None, [])
        # Computed nodes whose `ref_count` is 0, least recently used first. A child always precedes its parent.
        self.evictable_nodes: dict[RadixNode, None] = {}
        self.evictable_slot_count = 0
        self.locked_slot_count = 0
        self.locked_node_count = 0

    def add_child(
        self, parent: RadixNode, tokens: Sequence[int], *, slot_count: int = 0, is_private: bool = False
    ) -> RadixNode:
        node = RadixNode(parent, list(tokens), parent.end, max(slot_count, len(tokens)), is_private=is_private)
        parent.children.append(node)
        return node

    def insert_tokens(self, node: RadixNode, tokens: Sequence[int], first_logit_position: int) -> RadixNode:
        """Insert `tokens` below `node`, and return the node that ends with the last of them.

        Logits are not cached, so at positions >= `first_logit_position`, only uncomputed tokens are shared.
        """
        remaining_tokens = list(tokens)
        while remaining_tokens:
            best_child = node
            best_length = 0
            for child in node.children:
                match_length = self._get_match_length(child, remaining_tokens, first_logit_position)
                if match_length > best_length:
                    best_child = child
                    best_length = match_length
            if not best_length:
                return self.add_child(node, remaining_tokens)
            node = best_child if best_length == len(best_child.tokens) else self._split_node(best_child, best_length)
            remaining_tokens = remaining_tokens[best_length:]
        return node

    def lock_path(self, leaf: RadixNode) -> None:
        """Increment `ref_count` along the path from `leaf` to the root."""
        for node in leaf.iter_ancestors():
            if not node.ref_count:
                self._remove_from_evictable(node)
                self.locked_slot_count += node.slot_count
                self.locked_node_count += 1
            node.ref_count += 1

    def unlock_path(self, leaf: RadixNode, keep_before: int) -> None:
        """Decrement `ref_count` along the path, and remove each node that reaches 0, unless it becomes evictable.

        A computed, shared node becomes evictable if it starts before position `keep_before` or has children.
        """
        for node in list(leaf.iter_ancestors()):
            node.ref_count -= 1
            if node.ref_count:
                continue
            self.locked_slot_count -= node.slot_count
            self.locked_node_count -= 1
            if node.num_computed_tokens and not node.is_private and (node.start < keep_before or node.children):
                self.evictable_nodes[node] = None
                self.evictable_slot_count += node.slot_count
            else:
                self._remove_subtree(node)

    def has_capacity(self, fraction: float = 1) -> bool:
        """Whether the locked nodes fit in `fraction` of the engine's limits, with one free node for the next split."""
        return (
            self.locked_slot_count <= fraction * self.engine.max_tokens
            and self.locked_node_count < fraction * self.engine.max_nodes
        )

    def evict_nodes(self, max_evictable_count: int) -> None:
        """Evict until at most `max_evictable_count` nodes are evictable and the tree is within the engine's limits."""
        while self.evictable_nodes and (
            len(self.evictable_nodes) > max_evictable_count
            or self.locked_slot_count + self.evictable_slot_count > self.engine.max_tokens
            or self.locked_node_count + len(self.evictable_nodes) >= self.engine.max_nodes
        ):
            self._remove_subtree(next(iter(self.evictable_nodes)))

    def reset_cache(self) -> None:
        """Called after the engine cleared its KV cache. Locked nodes stay in the tree, and are computed again."""
        unvisited_nodes = [self.root]
        while unvisited_nodes:
            node = unvisited_nodes.pop()
            node.num_computed_tokens = 0
            node.seconds = 0
            node.kv_handle = None
            unvisited_nodes += node.children
        self.evict_nodes(max_evictable_count=0)

    def _get_match_length(self, node: RadixNode, tokens: list[int], first_logit_position: int) -> int:
        if node.is_private or node.tokens[0] != tokens[0]:
            return 0
        length = get_common_prefix_length(node.tokens, tokens)
        if node.num_computed_tokens and node.start + node.num_computed_tokens > first_logit_position:
            length = max(0, min(length, first_logit_position - node.start))
        can_split = self.engine.supports_packed_batches or length >= node.num_computed_tokens
        return length if can_split else 0

    def _split_node(self, child: RadixNode, length: int) -> RadixNode:
        """Move the first `length` tokens of `child` into a new parent node, and return that node."""
        grandparent = child.parent
        assert grandparent
        parent = self.add_child(grandparent, child.tokens[:length])
        parent.num_computed_tokens = min(child.num_computed_tokens, length)
        parent.seconds = child.seconds * parent.num_computed_tokens / max(1, child.num_computed_tokens)
        parent.ref_count = child.ref_count
        parent.children = [child]
        for position in list(child.callbacks_by_position):
            if position < parent.end:
                parent.callbacks_by_position[position] = child.callbacks_by_position.pop(position)

        grandparent.children.remove(child)
        child.parent = parent
        child.tokens = child.tokens[length:]
        child.start = parent.end
        child.seconds -= parent.seconds
        child.slot_count -= length
        child.num_computed_tokens -= parent.num_computed_tokens

        if child.ref_count:
            self.locked_node_count += 1
        else:
            self.evictable_nodes[parent] = None
        if parent.num_computed_tokens and child.num_computed_tokens:
            self.engine.split_node(parent, child)
        elif parent.num_computed_tokens:
            parent.kv_handle = child.kv_handle
            child.kv_handle = None
        return parent

    def _remove_from_evictable(self, node: RadixNode) -> None:
        if node in self.evictable_nodes:
            del self.evictable_nodes[node]
            self.evictable_slot_count -= node.slot_count

    def _remove_subtree(self, node: RadixNode) -> None:
        assert node.parent
        for child in list(node.children):
            self._remove_subtree(child)
        if node.kv_handle is not None:
            self.engine.free_node(node)
        self._remove_from_evictable(node)
        node.parent.children.remove(node)
