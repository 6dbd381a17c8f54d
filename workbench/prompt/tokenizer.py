"""The tokenizer interface. Each backend supplies an implementation that loads without the weights."""

from collections.abc import Sequence
from typing import Protocol

TokenIds = tuple[int, ...]


class Tokenizer(Protocol):
    chat_template: str | None
    template_variables: dict[str, str]
    """The special-token variables of the chat template, such as `bos_token`."""
    control_tokens: Sequence[str]
    bos_token_ids: TokenIds
    """The tokens that must precede untemplated text: the BOS token, or none."""
    stop_token_ids: frozenset[int]
    context_length: int | None

    def encode(self, text: str, *, is_plain_text: bool = False) -> TokenIds:
        """The tokens of `text`, without BOS or EOS.

        With `is_plain_text`, `text` is encoded as if it followed a control token, and control tokens are not parsed.
        """

    def decode(self, tokens: Sequence[int]) -> str: ...


def is_template_control_token(added_token: str, chat_template: str | None) -> bool:
    """Whether an added token that is not declared special, such as `<think>`, is used as a control token."""
    return added_token.startswith(("<", "[")) and added_token in (chat_template or "")
