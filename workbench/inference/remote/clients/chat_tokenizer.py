"""A lossless encoding of messages as placeholder token ids, for an endpoint whose tokenizer is unknown.

The encoding lets a chat endpoint use the same renderer, requests and cache as every other backend. The ids are
part of its cache keys, so they must not change. If `Backend.is_chat_only`, callers must not show or store them.
"""

import re
from collections.abc import Sequence

from workbench.prompt.tokenizer import TokenIds

ChatMessage = dict[str, str]
ROLES = ("system", "user", "assistant")
# The id of a control token is its index in `CONTROL_TOKENS`.
CONTROL_TOKENS = (*(f"<|{role}|>" for role in ROLES), "<|end|>")
CONTROL_TOKEN_PATTERN = re.compile(f"({'|'.join(map(re.escape, CONTROL_TOKENS))})")
END_TOKEN_ID = len(ROLES)
BYTES_PER_TOKEN = 4  # close to the average of real tokenizers, so that token counts are useful estimates
# The most significant byte of each text token id. It preserves leading NUL bytes, and keeps ids above `END_TOKEN_ID`.
SENTINEL_BYTE = b"\1"


class ChatMessageTokenizer:
    chat_template: str | None = (
        "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
    )
    template_variables: dict[str, str] = {}
    control_tokens: Sequence[str] = CONTROL_TOKENS
    bos_token_ids: TokenIds = ()
    stop_token_ids = frozenset([END_TOKEN_ID])
    context_length: int | None = None

    def encode(self, text: str, *, is_plain_text: bool = False) -> TokenIds:
        if is_plain_text:
            return tuple(_encode_text(text))
        tokens = []
        for segment in CONTROL_TOKEN_PATTERN.split(text):
            if segment in CONTROL_TOKENS:
                tokens.append(CONTROL_TOKENS.index(segment))
            else:
                tokens += _encode_text(segment)
        return tuple(tokens)

    def decode(self, tokens: Sequence[int]) -> str:
        return _decode_tokens(tokens)


def decode_messages(prompt: TokenIds) -> list[ChatMessage]:
    role_indices = [index for index, token in enumerate(prompt) if token < END_TOKEN_ID]
    messages = []
    for role_index in role_indices[:-1]:  # the last role token is the generation prompt
        content_tokens = prompt[role_index + 1 : prompt.index(END_TOKEN_ID, role_index)]
        content = _decode_tokens(content_tokens).removeprefix("\n")
        messages.append({"role": ROLES[prompt[role_index]], "content": content})
    return messages


def _encode_text(text: str) -> list[int]:
    text_bytes = text.encode()
    return [
        int.from_bytes(SENTINEL_BYTE + text_bytes[start : start + BYTES_PER_TOKEN])
        for start in range(0, len(text_bytes), BYTES_PER_TOKEN)
    ]


def _decode_tokens(tokens: Sequence[int]) -> str:
    return b"".join(map(_decode_token, tokens)).decode()


def _decode_token(token: int) -> bytes:
    if token <= END_TOKEN_ID:
        return CONTROL_TOKENS[token].encode()
    byte_count = (token.bit_length() + 7) // 8
    return token.to_bytes(byte_count).removeprefix(SENTINEL_BYTE)
