"""The requests that a model accepts, in token ids, and their output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError
from workbench.prompt.tokenizer import TokenIds

Embeddings = NDArray[np.float32]
"""One unit-length embedding for each text."""


@dataclass(frozen=True)
class LoglikelihoodRequest:
    """Requests the log-probability of each continuation of the prompt."""

    prompt: TokenIds
    continuations: tuple[TokenIds, ...]
    disable_prefix_cache: bool = False
    """If True, the request shares no prefix or batch with another, as a reference for measuring numerical noise."""

    @property
    def length(self) -> int:
        return len(self.prompt) + max(map(len, self.continuations))


@dataclass(frozen=True)
class ChoiceListConstraint:
    """Restricts the output to a list of `options`, each at most once."""

    options: tuple[TokenIds, ...]
    max_item_count: int
    separator_token_id: int
    stop_token_ids: TokenIds

    @property
    def max_length(self) -> int:
        return self.max_item_count * (1 + max(map(len, self.options)))

    def get_allowed_tokens(self, generated_tokens: Sequence[int]) -> TokenIds:
        """The token ids that may follow `generated_tokens`, in ascending order."""
        finished_items: list[TokenIds] = []
        current_item: TokenIds = ()
        for token in generated_tokens:
            if token == self.separator_token_id:
                finished_items.append(current_item)
                current_item = ()
            else:
                current_item += (token,)
        unused_options = [option for option in self.options if option not in finished_items]
        position = len(current_item)
        allowed_tokens = {
            option[position]
            for option in unused_options
            if len(option) > position and option[:position] == current_item
        }
        if current_item in unused_options:
            allowed_tokens.update(self.stop_token_ids)
            if len(finished_items) + 1 < self.max_item_count and len(unused_options) > 1:
                allowed_tokens.add(self.separator_token_id)
        return tuple(sorted(allowed_tokens))


@dataclass(frozen=True)
class GenerateRequest:
    """Requests the greedy continuation of the prompt."""

    prompt: TokenIds
    max_new_tokens: int
    stop_strings: tuple[str, ...] = ()
    disable_prefix_cache: bool = False
    constraint: ChoiceListConstraint | None = None

    @property
    def length(self) -> int:
        return len(self.prompt) + self.max_new_tokens


@dataclass(frozen=True)
class ModelOutput:
    logprobs: tuple[float, ...] = ()
    text: str = ""
    new_token_count: int = 0
    is_truncated: bool = False
    seconds: float = 0
    """The compute time of all of the request's tokens, including those that were first computed for another request."""
    is_refused: bool = False
    """Whether the server declined to answer. Such an output is neither cached nor scored."""


Request = LoglikelihoodRequest | GenerateRequest


def find_first_stop(text: str, stop_strings: Sequence[str]) -> int | None:
    """The index of the first stop string in `text`. A stop string that starts in leading whitespace is ignored."""
    content_start = len(text) - len(text.lstrip())
    indices = [text.find(stop_string, content_start) for stop_string in stop_strings if stop_string]
    return min((index for index in indices if index >= 0), default=None)


def check_logprobs(logprobs: Sequence[float]) -> Sequence[float]:
    if any(map(math.isnan, logprobs)):
        raise WorkbenchError(
            "The model returned NaN logprobs. Set 'dtype' to float32 or bfloat16, or use another file."
        )
    return logprobs
