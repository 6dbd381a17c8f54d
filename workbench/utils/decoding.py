"""Decodes a file's bytes. chardet detects the encoding, and an uncertain result is an error."""

import codecs
import io
from pathlib import Path
from typing import NamedTuple

lazy import chardet

from workbench.errors import AmbiguousDataError, InputError

BYTE_ORDER_MARK = "\ufeff"
UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# The regional Windows code pages, and those of Excel's Macintosh and MS-DOS formats.
CODE_PAGES = (
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1259))),
    "gb18030",
    "big5",
    "mac-roman",
    "cp850",
)
DEFAULT_CODE_PAGE = "cp1252"
MIN_CONFIDENCE_RATIO = 2
"""Except for `DEFAULT_CODE_PAGE`, the best confidence must exceed that of a conflicting candidate by this factor."""


class DecodedText(NamedTuple):
    text: str
    encoding: str
    byte_order_mark: bytes
    """Empty if the content had none."""


def decode_content(path: Path, content: bytes, encoding: str | None, section: str) -> DecodedText:
    """`encoding` overrides a detected code page, but not detected Unicode. `section` is as in `decode_file`."""
    # ASCII lines would outweigh the few bytes that distinguish code pages. UTF-16 cannot be split at byte 0x0A.
    sample = content if b"\0" in content else b"".join(line for line in io.BytesIO(content) if not line.isascii())
    candidates = _detect_encodings(sample) if sample else {}
    detected_encoding = next(iter(candidates), "utf-8")
    if not candidates or detected_encoding not in UNICODE_ENCODINGS:
        _check_mixed_encodings(path, sample, content)
        if not encoding and candidates:
            _check_uncertain_encoding(path, sample, candidates, section)
        detected_encoding = encoding or detected_encoding
    is_big_endian = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    codec = (
        f"{detected_encoding}-be"
        if is_big_endian and detected_encoding in ("utf-16", "utf-32")
        else normalize_encoding(detected_encoding)
    )
    try:
        text = content.decode(codec)
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        hint = f"Set '{section}.encoding', or --encoding." if section else "Save it as UTF-8."
        error_message = (
            f"{path} is not valid {codec} at line {line_number}: it contains binary data or another encoding."
        )
        raise InputError(f"{error_message} {hint}") from error
    byte_order_mark = BYTE_ORDER_MARK.encode(codec) if text.startswith(BYTE_ORDER_MARK) else b""
    return DecodedText(text.removeprefix(BYTE_ORDER_MARK), codec, byte_order_mark)


def normalize_encoding(name: str) -> str:
    """Python's name for a text encoding. Raises ValueError for any other name."""
    try:
        "text".encode(name)
    except LookupError as error:
        raise ValueError("should name a text encoding, such as utf-8, cp1252 or gbk") from error
    # `decode_content` detects a byte-order mark itself, so the codecs that strip one are replaced.
    canonical_name = codecs.lookup(name).name
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(canonical_name, canonical_name)


def _detect_encodings(sample: bytes) -> dict[str, float]:
    """Each candidate's confidence, the highest first. Empty for binary data."""
    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        compat_names=False,
        include_encodings=(*UNICODE_ENCODINGS, *CODE_PAGES),
    )
    return {result["encoding"]: result["confidence"] for result in results if result["encoding"]}


def _check_uncertain_encoding(path: Path, sample: bytes, candidates: dict[str, float], section: str) -> None:
    """Raise if a candidate with a similar confidence decodes some line differently than the best one."""
    best_encoding, *other_encodings = candidates
    if best_encoding == DEFAULT_CODE_PAGE:
        return
    alternatives = [
        name for name in other_encodings if candidates[name] * MIN_CONFIDENCE_RATIO > candidates[best_encoding]
    ]
    for alternative in alternatives:
        for line in sample.splitlines():
            decoded_lines = {name: line.decode(name, "replace") for name in (best_encoding, alternative)}
            if decoded_lines[best_encoding] != decoded_lines[alternative]:
                examples = " and ".join(f"{text[:60]!r} in {name}" for name, text in decoded_lines.items())
                hint = f"Name it in '{section}.encoding', or with 'new --encoding NAME'."
                raise AmbiguousDataError(
                    f"{path} is not UTF-8, and its encoding is uncertain: a line reads {examples}.",
                    hint if section else "Save it as UTF-8.",
                    f"{section}.encoding",
                    decoded_lines,
                )


def _check_mixed_encodings(path: Path, sample: bytes, content: bytes) -> None:
    """Raise for mostly valid UTF-8. Decoding it as a code page would corrupt all of its non-ASCII characters."""
    text = sample.decode(errors="replace")
    invalid_count = text.count("\ufffd")
    non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
    if invalid_count and non_ascii_count > 3 * invalid_count:
        line_number = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{path}, line {line_number}: a character here is not UTF-8, unlike the rest of the file.")
