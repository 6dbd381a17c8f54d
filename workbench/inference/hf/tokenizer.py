"""The `Tokenizer` of a transformers model directory."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer as FastTokenizer
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from workbench.prompt.tokenizer import TokenIds, is_template_control_token


class HFTokenizer:
    def __init__(self, directory: Path) -> None:
        self.inner: Any = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False).get_text_config()
        self.chat_template: str | None = self.inner.get_chat_template() if self.inner.chat_template else None
        self.template_variables = {
            name: token for name, token in self.inner.special_tokens_map.items() if isinstance(token, str)
        }
        self.control_tokens: Sequence[str] = [
            token.content
            for token in self.inner.added_tokens_decoder.values()
            if token.special or is_template_control_token(token.content, self.chat_template)
        ]
        self.bos_token_ids = self._find_bos_token_ids()
        self.stop_token_ids = self._read_stop_token_ids(directory, config)
        self.context_length = _get_context_length(config)

    def encode(self, text: str, *, is_plain_text: bool = False) -> TokenIds:
        if is_plain_text:
            return tuple(self._plain_tokenizer.encode(text, add_special_tokens=False).ids)
        return tuple(self.inner.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.inner.decode(list(tokens), clean_up_tokenization_spaces=False))

    @cached_property
    def _plain_tokenizer(self) -> Any:
        """A copy of the tokenizer that encodes special tokens as ordinary text."""
        # The `prepend_scheme` "first" prepends a space, which is incorrect for a `text` in the middle of a prompt.
        tokenizer_json = self.inner.backend_tokenizer.to_str()
        tokenizer = FastTokenizer.from_str(
            tokenizer_json.replace('"prepend_scheme":"first"', '"prepend_scheme":"never"')
        )
        tokenizer.encode_special_tokens = True
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def _find_bos_token_ids(self) -> TokenIds:
        ids_with_special_tokens = self.inner.encode("a")
        text_start = ids_with_special_tokens.index(self.encode("a")[0])
        return tuple(ids_with_special_tokens[:text_start])

    def _read_stop_token_ids(self, directory: Path, config: Any) -> frozenset[int]:
        if (directory / "generation_config.json").exists():
            config = GenerationConfig.from_pretrained(directory)
        eos_token_id = getattr(config, "eos_token_id", None)
        eos_token_ids = eos_token_id if isinstance(eos_token_id, list) else [eos_token_id]
        return frozenset({self.inner.eos_token_id, *eos_token_ids} - {None})


def _get_context_length(config: Any) -> int | None:
    rope_parameters = getattr(config, "rope_parameters", None) or {}
    if rope_parameters.get("rope_type") == "longrope":
        # Beyond `original_max_position_embeddings`, LongRoPE re-encodes all positions, which invalidates the KV cache.
        return int(rope_parameters["original_max_position_embeddings"])
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
