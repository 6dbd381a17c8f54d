"""Word tokenization, which makes scores independent of case, punctuation and spacing."""

import unicodedata

import regex

# In scripts without spaces, each character is a token. Punctuation separates tokens, except inside a number.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
LETTER_REGEX = rf"(?![{UNSPACED_SCRIPTS}])[\p{{L}}\p{{M}}\p{{N}}]"
NUMBER_PUNCTUATION = r"(?<=\d)[.,](?=\d)|(?<![^\s(])-(?=\d)"
WORD_PATTERN = regex.compile(
    rf"[{UNSPACED_SCRIPTS}]|(?:{LETTER_REGEX}|{NUMBER_PUNCTUATION})+(?:(?<=\b\p{{L}})(?:\+\+|#))?"
)
UNSPACED_CHARACTER_PATTERN = regex.compile(f"[{UNSPACED_SCRIPTS}]")
THOUSANDS_SEPARATOR_PATTERN = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def tokenize_words(text: str) -> list[str]:
    """If `text` has no letter or digit, as with `+`, it is split at whitespace instead."""
    normalized_text = THOUSANDS_SEPARATOR_PATTERN.sub("", unicodedata.normalize("NFKC", text).casefold()).replace(
        "−", "-"
    )
    return WORD_PATTERN.findall(normalized_text) or normalized_text.split()
