"""Detection of numbers in a reply. A quantity spans a whole expression, so that no operand is parsed alone."""

import re
from dataclasses import dataclass

from workbench.data.numbers import (
    CURRENCY_SYMBOLS,
    LATEX_CONSTANT_PATTERN,
    MAX_DIGITS,
    SCALE_PATTERN,
    format_number,
    parse_number,
)
from workbench.grading.parsing.number_words import ENGLISH_NUMBER, HAN_NUMBER, evaluate_number_words
from workbench.grading.parsing.syntax import SPACE_DELIMITED_ALNUM

BRACE_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,60}\}){0,60}\}){0,60}\}"
NUMERAL_REGEX = r"(?:\d+|(?<![\w.])\.\d+)(?:[.,:']\d+| \d{3}(?![\d-]))*(?:[eE][-+]?\d+)?"
# 千米 and 千克 are units, kilometre and kilogram. `K` after a space is kelvin, not a thousand.
SCALE_SUFFIX = rf"(?: ?(?!(?<= )[kK]|千[米克瓦卡焦帕])(?i:{SCALE_PATTERN})(?![a-zA-Zà-ÿа-я]))"
OPERAND_REGEX = (
    rf"[{CURRENCY_SYMBOLS}]? ?"
    rf"(?:{NUMERAL_REGEX}|\\[a-z]+(?:\[\d\])?(?:{BRACE_GROUP}){{1,2}}|(?:√|sqrt)\(?[\d.]*\d\)?|π)"
    rf"(?:\){{0,4}}\^(?:{BRACE_GROUP}|\(?-?\w+\)?))*{SCALE_SUFFIX}{{0,3}}"
)
OPERATOR_REGEX = r"[%°]?\){0,4} ?(?:[-–+*/×÷·±~]|x(?= ?\d)|plus|minus|times|divided by) ?\({0,4}-?"
JUXTAPOSITION_REGEX = r"\){0,4}\(-?(?=\d)| ?(?=[\\√π]|sqrt|\d+/\d)|(?<=[万萬亿億千百만억천]) ?(?=\d)"
SIGN_REGEX = (
    rf"(?<!{SPACE_DELIMITED_ALNUM})(?<![)%])[{CURRENCY_SYMBOLS}]?[-–+]|(?:^|(?<=[=:≈] )|(?<=\bis ))[-–] |(?<=\bis)-|"
    r"(?i:negative|minus|минус|(?:^|(?<=\best )|(?<=\bes ))(?:moins|menos)) |"
    r"负|零下|氷点下|マイナス|(?:마이너스|영하) ?"
)
# The leading lookahead is an optimization: it rejects most letters before `SIGN_REGEX` is tried.
QUANTITY_PATTERN = re.compile(
    rf"(?=[^a-zA-Z ]|[Nn]eg|[Mm]inus|moins|menos|sqrt)(?P<sign>{SIGN_REGEX})?(?! )"
    rf"(?P<body>{OPERAND_REGEX}(?:(?:{OPERATOR_REGEX}|{JUXTAPOSITION_REGEX}){OPERAND_REGEX})*)"
)
WORD_QUANTITY_PATTERN = re.compile(
    rf"(?P<sign>negative |minus |负|零下)?(?P<body>{ENGLISH_NUMBER}|{HAN_NUMBER})", re.IGNORECASE
)
# `H2O`, `GPT-4`, `m^2` and "step 1" contain no quantity.
IDENTIFIER_PREFIX_PATTERN = re.compile(
    r"(?:(?<![A-Z]{2})(?<!Rs)[A-Za-z]|[A-Z]-|[_^]\{?-?|\b(?i:step|part|case|method|problem|question) |第)$"
)
# A variable, a subscript or a word such as "squared", which changes the value of the number before it.
MODIFIER_PATTERN = re.compile(
    r"[abeinxyz](?![a-zA-Z])|(?<=π) ?[a-ln-z]\b|[_|]\S|\|$|\.\.\.\d|\.?\\(?!newline)[a-z]|"
    r"(?: degrees| ?°[CF]?)? below zero|"
    r" ?[-+*/] ?[a-z]\b(?<![/ ][hsmgl])|分之|分の|분의|点[零一二三四五六七八九]|[个時时]?半|"
    r" (?:and (?:a|one|two|three)[ -](?:half|third|quarter)|squared|cubed|factorial|pi\b|point\b|to the power|over \d)|"
    r"[ -](?:half|halves|thirds?|quarters? of|fourths?|fifths?|eighths?|tenths?)\b(?![ -](?:grade|place))"
)
# A variable, a function or an inequality, of which the number after it is only an operand.
OPERAND_PREFIX_PATTERN = re.compile(
    r"(?:(?<![a-zA-Z'])[a-z] ?[-+*/^]|\b(?:root of|half(?: of)?|twice|point)|\b(?:log|ln|sin|cos|tan)(?:_\S+)?|"
    r"\\[a-z]+\{|\\(?:mp|lfloor|lceil)|[<>≤≥≠±∓]|(?<!百)分之|分の|분의|\)/) ?\(?$|-\($"
)
SPELLED_NUMBER_PATTERN = re.compile(
    rf"-?(?:{ENGLISH_NUMBER}|{HAN_NUMBER}|(?:\d+[万萬亿億千百만억천]+ ?)+\d*)", re.IGNORECASE
)
SHORT_SCALE_PATTERN = re.compile(r"[MB]\b|m\b")
MIXED_NUMBER_PATTERN = re.compile(r"(?<=\d)(?: and |[又と과와] ?)(?=\d\d?/\d)")
PAIR_PATTERN = re.compile(r"(?<=[(\[])-?\d+,\d\d?[)\]]")  # `(1,5)` has no decimal comma


@dataclass(frozen=True)
class Quantity:
    start: int
    end: int
    source: str | None
    """The text of the number. None for a fragment of an expression that has no numeric value."""

    def get_canonical_value(self) -> str | None:
        """The canonical form of `source`. None for a range, a time, a date or unevaluated arithmetic."""
        if self.source is None or len(self.source) > MAX_DIGITS:
            return None
        # A time such as `5:00` has the value of its hour.
        source = re.sub(r"^(\d\d?):00$", r"\1", self.source)
        if LATEX_CONSTANT_PATTERN.search(source):
            unclosed_count = source.count("(") - source.count(")")
            return parse_number("(" * max(0, -unclosed_count) + source + ")" * max(0, unclosed_count))
        if number := parse_number(source):
            return number
        value = evaluate_number_words(source) if SPELLED_NUMBER_PATTERN.fullmatch(source) else None
        return None if value is None else format_number(-value if source.startswith("-") else value)


def normalize_mixed_numbers(text: str) -> str:
    """`2 and 1/2` becomes `2 1/2`."""
    return MIXED_NUMBER_PATTERN.sub(" ", text)


def starts_with_quantity(text: str, position: int) -> bool:
    return bool(QUANTITY_PATTERN.match(text, position) or WORD_QUANTITY_PATTERN.match(text, position))


def find_quantities(text: str, *, is_spelled_out: bool = False) -> list[Quantity]:
    """The quantities written in digits, or with `is_spelled_out` those written in words."""
    quantities = []
    for match in (WORD_QUANTITY_PATTERN if is_spelled_out else QUANTITY_PATTERN).finditer(text):
        start, end = match.span()
        preceding_text = text[max(0, start - 12) : start]
        if match["body"][0].isdecimal() and not match["sign"] and IDENTIFIER_PREFIX_PATTERN.search(preceding_text):
            continue
        source = match["body"] if not match["sign"] or match["sign"] == "+" else f"-{match['body']}"
        if preceding_text.rstrip().endswith("="):
            # In `240 / 12 = 20 dozen`, "dozen" is a unit and not a multiplier.
            source = source.removesuffix(" dozen")
        if any(symbol in match[0] for symbol in CURRENCY_SYMBOLS) and (scale := SHORT_SCALE_PATTERN.match(text, end)):
            source += " billion" if scale[0] == "B" else " million"
            end = scale.end()
        is_fragment = (
            MODIFIER_PATTERN.match(text, end)
            or OPERAND_PREFIX_PATTERN.search(preceding_text)
            or PAIR_PATTERN.match(text, start)
        )
        quantities.append(Quantity(start, end, None if is_fragment else source))
    return quantities
