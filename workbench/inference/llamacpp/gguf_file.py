"""A GGUF file that llama.cpp has opened. Importing this module initializes llama.cpp and redirects its log."""

import ctypes
import logging
import weakref
from collections import deque
from pathlib import Path
from typing import Any

import llama_cpp as llama

from workbench.errors import InputError

GGML_LOG_LEVEL_WARN = 3
GGML_LOG_LEVEL_ERROR = 4
MAX_METADATA_BYTES = 256
RECENT_ERRORS: deque[str] = deque(maxlen=8)


def _log_message(level: int, message_bytes: bytes, _user_data: object) -> None:
    """Replaces llama-cpp-python's callback, which prints to the terminal and treats errors as debug messages."""
    if level in (GGML_LOG_LEVEL_WARN, GGML_LOG_LEVEL_ERROR):
        message = message_bytes.decode(errors="replace")
        logging.getLogger(__name__).info(message.rstrip())
        if level == GGML_LOG_LEVEL_ERROR:
            RECENT_ERRORS.append(message.strip())


# llama.cpp stores only the callback's address, so this reference keeps it alive.
LOG_CALLBACK = llama.llama_log_callback(_log_message)
llama.llama_log_set(LOG_CALLBACK, ctypes.c_void_p())
llama.llama_backend_init()


class GgufFile:
    def __init__(self, path: Path, **options: int) -> None:
        """`options` are fields of `llama_model_params`. With `vocab_only`, the weights are not loaded."""
        parameters = llama.llama_model_default_params()
        for name, value in options.items():
            setattr(parameters, name, value)
        RECENT_ERRORS.clear()
        self.handle: Any = llama.llama_model_load_from_file(bytes(path), parameters)
        if not self.handle:
            reason = f" ({RECENT_ERRORS[0]})" if RECENT_ERRORS else ""
            raise InputError(
                f"llama.cpp cannot load {path}{reason}. It is corrupt, of an unsupported version, or exceeds memory."
            )
        finalizer = weakref.finalize(self, llama.llama_model_free, self.handle)
        finalizer.atexit = False
        self.vocabulary: Any = llama.llama_model_get_vocab(self.handle)
        self.vocabulary_size = llama.llama_vocab_n_tokens(self.vocabulary)

    def get_metadata(self, key: str) -> str:
        buffer = ctypes.create_string_buffer(MAX_METADATA_BYTES)
        llama.llama_model_meta_val_str(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode()

    @property
    def dtype(self) -> str:
        """llama.cpp's name for the file type, such as "Q8_0", or "float32". It is part of every cache key."""
        file_type = self.get_metadata("general.file_type")
        for constant_name in dir(llama):
            if constant_name.startswith("LLAMA_FTYPE_") and str(getattr(llama, constant_name)) == file_type:
                type_name = constant_name.removeprefix("LLAMA_FTYPE_").removeprefix("MOSTLY_")
                return "float32" if type_name == "ALL_F32" else type_name
        return "GGUF"
