"""The `Tokenizer` of a GGUF file."""

import ctypes
from collections.abc import Sequence

import llama_cpp as llama

from workbench.inference.llamacpp.gguf_file import GgufFile
from workbench.prompt.tokenizer import TokenIds, is_template_control_token

MAX_PIECE_BYTES = 1024


class GgufTokenizer:
    def __init__(self, file: GgufFile) -> None:
        self.file = file
        template = llama.llama_model_chat_template(file.handle, None)
        self.chat_template = template.decode() if template else None
        bos_id = llama.llama_vocab_bos(file.vocabulary)
        eos_id = llama.llama_vocab_eos(file.vocabulary)
        variable_ids = {"bos_token": bos_id, "eos_token": eos_id}
        self.template_variables = {name: self.decode([token]) for name, token in variable_ids.items() if token >= 0}
        control_ids = self._list_token_ids(llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN)
        added_tokens = [self.decode([token]) for token in self._list_token_ids(llama.LLAMA_TOKEN_ATTR_USER_DEFINED)]
        self.control_tokens: Sequence[str] = [
            *(self.decode([token]) for token in control_ids),
            *(text for text in added_tokens if is_template_control_token(text, self.chat_template)),
        ]
        self.bos_token_ids: TokenIds = (bos_id,) if llama.llama_vocab_get_add_bos(file.vocabulary) else ()
        self.stop_token_ids = frozenset(
            token for token in (eos_id, *control_ids) if llama.llama_vocab_is_eog(file.vocabulary, token)
        )
        architecture = file.get_metadata("general.architecture")
        self.context_length = int(file.get_metadata(f"{architecture}.context_length") or 0) or None

    def encode(self, text: str, *, is_plain_text: bool = False) -> TokenIds:
        text_bytes = text.encode()
        buffer = (llama.llama_token * (len(text_bytes) + 8))()
        token_count = llama.llama_tokenize(
            self.file.vocabulary, text_bytes, len(text_bytes), buffer, len(buffer), False, not is_plain_text
        )
        return tuple(buffer[:token_count])

    def decode(self, tokens: Sequence[int]) -> str:
        # One token at a time, because llama_detokenize also normalizes spaces, which would change the output.
        buffer = ctypes.create_string_buffer(MAX_PIECE_BYTES)
        text_bytes = b""
        for token in tokens:
            length = llama.llama_token_to_piece(self.file.vocabulary, token, buffer, len(buffer), 0, True)
            text_bytes += buffer.raw[:length]
        return text_bytes.decode(errors="replace")

    def _list_token_ids(self, attribute_mask: int) -> list[int]:
        """The ids of the tokens that have any attribute in `attribute_mask`."""
        vocabulary = self.file.vocabulary
        return [
            token
            for token in range(self.file.vocabulary_size)
            if llama.llama_vocab_get_attr(vocabulary, token) & attribute_mask
        ]
