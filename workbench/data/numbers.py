"""Numbers in gold answers and replies. Plain numerals are read here, and LaTeX by `latex.evaluate_latex`."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from workbench.data.latex import evaluate_latex
from workbench.data.markup import TEXT_COMMAND, find_boxes, normalize_markup

MAX_DIGITS = 100
CURRENCY_SYMBOLS = "$€£¥₹₩₽"
SCALES = {
    word: factor
    for factor, words in (
        (12, "dozen"),
        (10**2, "hundred 百"),
        (10**3, "thousand k mil mille tausend тысяч тысяча тысячи тыс 千 천"),
        (10**4, "万 萬 만"),
        (10**5, "lakh lakhs 十万"),
        (10**6, "million millions millionen mio millón millones milhão milhões milione milioni 百万 백만"),
        (10**6, "миллион миллиона миллионов млн"),
        (10**7, "crore crores 千万 천만"),
        (10**8, "亿 億 억"),
        (10**9, "billion billions bn milliard milliards milliarde milliarden mrd миллиард миллиарда миллиардов млрд"),
        (10**12, "trillion trillions 万亿 兆"),
    )
    for word in words.split()
}
SCALE_PATTERN = "|".join(sorted(SCALES, key=len, reverse=True))
# Thousands are grouped by commas (also as in India), spaces or apostrophes.
POINT_DECIMAL = r"(?:(?!0,)\d{1,3}(?:(?:,\d{3})+|(?:[ ']\d{3})+)|[1-9]\d?(?:,\d\d)+,\d{3}|\d+)(?:\.\d+)?|\.\d+"
COMMA_DECIMAL = r"[1-9]\d{0,2}(?:\.\d{3}){2,}|(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d+),\d+"
PLAIN_NUMBER_PATTERN = re.compile(
    rf"(?:(?P<whole>\d+) (?=\d\d?/))?(?:(?P<point>{POINT_DECIMAL})|(?P<comma>{COMMA_DECIMAL}))"
    r"(?: ?/ ?(?P<denominator>[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)|[eE](?P<exponent>[-+]?\d\d?))?"
)
AFFIXES_PATTERN = re.compile(
    rf"[{CURRENCY_SYMBOLS}]?(?P<sign>[-–+]?) ?[{CURRENCY_SYMBOLS}]? ?(?P<body>.+?)"
    rf"(?P<scales>(?:(?! k) ?(?:{SCALE_PATTERN}))*)"
    rf" ?[%°{CURRENCY_SYMBOLS}]?",
    re.IGNORECASE,
)
# Distinguishes a constant, such as `2^{10}`, from a score, a date or an unevaluated sum.
LATEX_CONSTANT_PATTERN = re.compile(r"[\\^√π]|sqrt")
LATEX_UNIT_PATTERN = re.compile(rf"{TEXT_COMMAND}(?:\^\{{?\d\}}?)?\Z")
AMBIGUOUS_GOLD_PATTERN = re.compile(r"[-+]?(?:[1-9]\d*,(?!\d{3}(?!\d))|0,(?!\d{3}\Z))\d+|\d+(?:\.\d+){2,}")


def parse_gold_number(text: str) -> str | None:
    """The canonical number in `text`, which is a number or a solution that ends with `#### 72` or `\\boxed{72}`."""
    boxes = find_boxes(text)
    answer = (boxes[-1][2] if boxes else text.rpartition("####")[2]).strip(" \n%$")
    # Whether `1,5` has a decimal comma is decided for the whole column, by the data reader.
    if len(answer) > 2 * MAX_DIGITS or AMBIGUOUS_GOLD_PATTERN.fullmatch(answer):
        return None
    if number := parse_number(normalize_markup(answer)):
        return number
    unitless_answer = LATEX_UNIT_PATTERN.sub("", answer)
    return parse_number(normalize_markup(unitless_answer)) if unitless_answer != answer else None


@lru_cache(maxsize=4096)
def parse_number(text: str) -> str | None:
    """The canonical spelling of `text`, which must be one number in the form that `normalize_markup` returns."""
    affix_match = AFFIXES_PATTERN.fullmatch(text) if len(text) <= MAX_DIGITS else None
    if not affix_match:
        return None
    sign = "-" if affix_match["sign"] in ("-", "–") else ""
    value: Fraction | str | None = None
    if plain_number := PLAIN_NUMBER_PATTERN.fullmatch(affix_match["body"]):
        value = -_evaluate_plain_number(plain_number) if sign else _evaluate_plain_number(plain_number)
    elif LATEX_CONSTANT_PATTERN.search(affix_match["body"]):
        value = evaluate_latex(sign + affix_match["body"])
    if not isinstance(value, Fraction):
        return None if affix_match["scales"] else value
    for word in re.findall(SCALE_PATTERN, affix_match["scales"].casefold()):
        value *= SCALES[word]
    return format_number(value)


def format_number(value: Fraction) -> str:
    """The canonical spelling of `value`: `1200` for `$1,200.00`, `0.5` for `1/2`, and `1/3`."""
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if Fraction(decimal) == value else str(value)


def _evaluate_plain_number(number: re.Match[str]) -> Fraction:
    if number["point"]:
        digits = re.sub("[, ']", "", number["point"])
    else:
        digits = re.sub("[. ']", "", number["comma"]).replace(",", ".")
    value = Fraction(digits) / int((number["denominator"] or "1").replace(",", ""))
    return (int(number["whole"] or 0) + value) * Fraction(10) ** int(number["exponent"] or 0)
