"""Normalizes spreadsheet number formats, and infers the decimal separator from a whole column."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from workbench.errors import AmbiguousDataError

AFFIX_PATTERN = r"[-+−–$€£¥%\s]*"
GROUP_SPACE = " \u00a0\u202f'’"
NUMBER_TEXT_PATTERN = re.compile(rf"({AFFIX_PATTERN})(\d[\d.,{GROUP_SPACE}]*(?<=\d)|[.,]\d+)({AFFIX_PATTERN})")
POINT_NUMBER_PATTERN = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d+)?")
COMMA_NUMBER_PATTERN = re.compile(rf"(?:[1-9]\d{{0,2}}(?:[.{GROUP_SPACE}]\d{{3}})+|\d*)(?:,\d+)?")
ACCOUNTING_NEGATIVE_PATTERN = re.compile(r"\(([$€£¥]?\d+[.,][\d.,]+)\)|(\d[\d.,]*)-")
EXPONENTIAL_PATTERN = re.compile(r"[-+]?\d+(\.\d+)?[eE][-+]?\d{1,2}")
FULL_WIDTH_NUMBER_PATTERN = re.compile(r"[-－０-９.,．，]+")
MAX_LENGTH = 100
DECIMAL_SEPARATOR_KEY = "task.decimal_separator"


def normalize_number(text: str, separator: str | None) -> str:
    """`text` in plain decimal notation: `(1.5)`, `1.5-` and `-1.5E+00` are `-1.5`. Other text is unchanged."""
    if text.isdecimal() or len(text) > MAX_LENGTH:
        return text
    normalized_text = unicodedata.normalize("NFKC", text) if FULL_WIDTH_NUMBER_PATTERN.fullmatch(text) else text
    if negative_match := ACCOUNTING_NEGATIVE_PATTERN.fullmatch(normalized_text):
        normalized_text = f"-{negative_match[1] or negative_match[2]}"
    if EXPONENTIAL_PATTERN.fullmatch(point_text := normalized_text.replace(",", ".")):
        return f"{Decimal(point_text):f}"
    return convert_decimal_comma(normalized_text) if separator == "," else normalized_text


def convert_decimal_comma(text: str) -> str:
    """`1.250,5 €` becomes `1250.5`. Any other `text` is returned unchanged."""
    number_match = _match_number(text)
    if not number_match or not COMMA_NUMBER_PATTERN.fullmatch(number_match[2]):
        return text
    sign = "-" if re.search("[-−–]", number_match[1]) else ""
    digits = re.sub(r"[^\d,]", "", number_match[2]).replace(",", ".")
    suffix = "%" if "%" in number_match[3] else ""
    return sign + digits + suffix


def infer_decimal_separator(cell_texts: Iterable[str], delimiter: str) -> str | None:
    """None if no number has a separator. `delimiter` is that of the data file, or empty."""
    numbers = _list_separated_numbers(cell_texts)
    point_example = next(
        (text for text in numbers if POINT_NUMBER_PATTERN.fullmatch(text) and not COMMA_NUMBER_PATTERN.fullmatch(text)),
        None,
    )
    comma_example = find_decimal_comma(numbers)
    if point_example and comma_example:
        raise _create_separator_error(f"The gold column has both {point_example} and {comma_example}", point_example)
    if point_example or comma_example:
        return "." if point_example else ","
    ambiguous_number = next((text for text in numbers if POINT_NUMBER_PATTERN.fullmatch(text)), None)
    # Spreadsheets that write decimal commas separate cells with semicolons or tabs.
    if ambiguous_number and (delimiter == ";" or (delimiter == "\t" and "," in ambiguous_number)):
        raise _create_separator_error(
            f"The gold value {ambiguous_number} can have a decimal or a thousands separator", ambiguous_number
        )
    return "." if ambiguous_number else None


def find_decimal_comma(cell_texts: Iterable[str]) -> str | None:
    """A number such as `0,125` or `2,5`, whose comma cannot separate thousands."""
    numbers = (text for text in _list_separated_numbers(cell_texts) if COMMA_NUMBER_PATTERN.fullmatch(text))
    return next((text for text in numbers if not POINT_NUMBER_PATTERN.fullmatch(text)), None)


def _list_separated_numbers(cell_texts: Iterable[str]) -> list[str]:
    return [
        number_match[2]
        for value in cell_texts
        if (number_match := _match_number(value)) and not number_match[2].isdecimal()
    ]


def _match_number(text: str) -> re.Match[str] | None:
    return NUMBER_TEXT_PATTERN.fullmatch(text) if len(text) <= MAX_LENGTH else None


def _create_separator_error(cause: str, example: str) -> AmbiguousDataError:
    interpretations = {".": example.replace(",", ""), ",": convert_decimal_comma(example)}
    return AmbiguousDataError(
        f"{cause}.",
        f"Specify the decimal separator: --set '{DECIMAL_SEPARATOR_KEY}=,' or --set '{DECIMAL_SEPARATOR_KEY}=.'.",
        DECIMAL_SEPARATOR_KEY,
        {separator: f"{example} is {value}" for separator, value in interpretations.items()},
    )
