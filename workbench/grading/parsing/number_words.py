"""Evaluation of whole numbers written in English words, or with Chinese, Japanese or Korean multipliers."""

import re
from fractions import Fraction

from workbench.data.numbers import SCALES

WORDS_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORD_VALUES = {word: value for value, word in enumerate(WORDS_BELOW_TWENTY.split())}
WORD_VALUES |= {word: 10 * value for value, word in enumerate(TENS_WORDS.split(), 2)}
WORD_VALUES |= {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
MULTIPLIERS = SCALES | {"十": 10, "백": 100}
ENGLISH_WORD = "|".join(sorted((word for word in WORD_VALUES if word.isascii()), key=len, reverse=True))
ENGLISH_SCALE = "dozen|hundred|thousand|million|billion"
ENGLISH_NUMBER = (
    rf"\b(?:a(?= (?:{ENGLISH_SCALE}))|{ENGLISH_WORD})"
    rf"(?:[ -](?:{ENGLISH_WORD}|{ENGLISH_SCALE})\b|(?<=[dn]) and (?:{ENGLISH_WORD})\b){{0,20}}\b"
)
HAN_NUMBER = "[零一二三四五六七八九十两][零一二三四五六七八九十两百千万亿億]{0,20}"
TOKEN_PATTERN = re.compile(r"\d[\d,]*(?:\.\d+)?|[a-z]+|[^\s-]")


def evaluate_number_words(text: str) -> Fraction | None:
    """The value of "two hundred and five", `二十四` or `1万2000`. None for a sequence such as "two three"."""
    terms: list[Fraction] = []
    tokens = [token for token in TOKEN_PATTERN.findall(text.casefold()) if token != "and"]
    for token in tokens:
        if token in MULTIPLIERS:
            # A multiplier applies only to the preceding `terms` that are smaller than it: 3万5千 is 3万 + 5千.
            multiplicand = Fraction(0)
            while terms and (terms[-1] < MULTIPLIERS[token] or (not multiplicand and terms[-1] % 10)):
                multiplicand += terms.pop()
            terms.append((multiplicand or Fraction(1)) * MULTIPLIERS[token])
        elif token != "零" or len(tokens) == 1:
            value = Fraction(token.replace(",", "") if token[0].isdecimal() else WORD_VALUES.get(token, 1))
            if terms and (terms[-1] % 10 or (terms[-1] < 20 and not text[0].isalpha()) or value >= terms[-1]):
                return None
            terms.append(value)
    # `3万5` is colloquial for 35,000.
    is_abbreviated = len(tokens) > 2 and tokens[-2] in "百千万萬만" and terms[-1] < 10
    return None if is_abbreviated else sum(terms, Fraction(0))
