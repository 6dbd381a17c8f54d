"""Tokenization of short answers. It discards case, punctuation and markup, and keeps signs and symbols."""

from itertools import pairwise

import regex

from workbench.data.markup import normalize_markup, unwrap_boxes
from workbench.grading.tokenization import LETTER_REGEX, THOUSANDS_SEPARATOR_PATTERN, UNSPACED_SCRIPTS

BINOMIAL_REGEX = r"[\d.]{0,20}[a-z]? ?[-+] ?[\d.]{0,20}[a-z]?"
REWRITE_RULES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)\\frac", r" \\frac"),
        (r"\\frac\{(-?[\w.]+)\}\{([\w.]+)\}", r"\1/\2"),
        (r"\\sqrt", "√"),
        (r"♯", "#"),
        (r"(?<=[(\[][-\d.,]{1,40}),(?=\d)", ", "),
        (r"(?<=\d)(?=(?:[kcm]?m|[km]?g|ml|mph|lbs?|ft|[ap]m)\b)", " "),
        (r"(?<=\w)(?:입니다|이다|이에요|예요)\b", ""),
        (r"<=", "≤"),
        (r">=", "≥"),
        (r"!=", "≠"),
        (r"(?<=\d) ?[*x] ?(?=\d)", "×"),
        (r"(?<![\w)])-(\p{Sc})(?=\d)", r"\1 -"),
        (r"(?<![\w)}] ?)\+(?=\d)", ""),
        (r"(?m)^> |</?(?:b|i|em|strong|p)>", ""),
        # Punctuation that changes a formula's value is replaced by a mathematical symbol, which is a token.
        (rf"(?<=[\w^*/])\(({BINOMIAL_REGEX})\)|\(({BINOMIAL_REGEX})\)(?=[\w^*/(])", r"⋖\1\2⋗"),
        (r"\|([-+\w]{1,20})\|", r"∥\1∥"),
        (r"(?<=\b[a-z]'*)'(?='*\()", "∂"),
    )
]
PLAIN_TEXT_PATTERN = regex.compile(r"[A-Za-z .,'\"-]*")  # no item of `REWRITE_RULES` applies
PERCENT_PATTERN = regex.compile(r"\b[Pp]er ?cent\b")
# Matches `U.K.`, `J. K.`, `J K` and `Ph.D.`. Without periods, `A` and `I` are more likely words.
INITIALS_PATTERN = regex.compile(
    r"(?<![\w.])(?:\p{L}{1,2}(?:\.\p{L}){1,8}\b|\p{Lu}(?:\. \p{Lu}(?=\.)){1,8}|"
    r"[B-HJ-Z](?: [B-HJ-Z]){1,2}(?= \p{Lu}\p{Ll}))"
)
NUMBER_PUNCTUATION = r"(?<=\d)[.,](?=\d)|(?<![\w.])\.(?=\d)"
SIGN_REGEX = rf"(?<!{LETTER_REGEX}|[)}}%-])-(?=\.?\d|[√π]|\p{{L}}\b)"
INTERVAL_BOUNDS = r"-?[\d./∞]{1,20}, ?-?[\d./∞]{1,20}"
INTERVAL_BRACKET = rf"[(\[](?={INTERVAL_BOUNDS}[)\]])|[)\]](?<=[(\[]{INTERVAL_BOUNDS}.)"
TOKEN_PATTERN = regex.compile(
    rf"{INTERVAL_BRACKET}|"
    rf"\bn/a\b|[{UNSPACED_SCRIPTS}]|(?:{SIGN_REGEX})?(?:(?<!/)\d+/\d+(?![/\w]|\.\d)|[√π]|(?:(?!π){LETTER_REGEX}|{NUMBER_PUNCTUATION})+"
    rf"(?:(?<=\b\p{{L}}{{1,3}})(?:\++|[-#♭])(?![\w(\\√]))?)|(?![|~])[\p{{Sm}}\p{{Sc}}%°^♭]"
)
DECIMAL_PATTERN = regex.compile(r"(-?)(\d*)\.(\d+)")
# A capital `A` after a word, and any `a` that no word follows, is a letter and not the article.
LETTER_A_PATTERN = regex.compile(r"(?<=\w )A\b|(?<!/)\b[aA]\b(?! [\w\"'$*])")
ARTICLES = ("a", "an", "the")
UNIT_SYMBOL_PATTERN = regex.compile(r"[\p{Sc}%‰°()\[\]]")  # the brackets are those of an interval
# `TOKEN_PATTERN` treats this placeholder as a letter, and it does not occur in normalized text.
LETTER_A_PLACEHOLDER = "ª"


class ShortAnswer:
    def __init__(self, text: str) -> None:
        plain_text = _normalize_notation(text)
        folded_text = LETTER_A_PATTERN.sub(LETTER_A_PLACEHOLDER, plain_text).casefold()
        tokens = [_normalize_decimal(token) if "." in token else token for token in TOKEN_PATTERN.findall(folded_text)]
        if not any(character.isalnum() for token in tokens for character in token):
            # In an answer without letters or digits, such as `) ]`, each symbol is a token.
            symbols = plain_text.removesuffix(".") or text
            tokens = list("".join(symbols.split()))
        self.text = text
        self.article_indices = {index for index, token in enumerate(tokens[:-1]) if token in ARTICLES}
        self.tokens = [token.replace(LETTER_A_PLACEHOLDER, "a") for token in tokens]


def select_comparable_tokens(answer: ShortAnswer, other_answer: ShortAnswer) -> list[str]:
    """The tokens of `answer` to compare with `other_answer`: no articles, and unit symbols only if both have one."""
    # In "vitamin a deficiency" against "vitamin c deficiency", `a` is a letter.
    tokens_after_letter = {
        next_token
        for index, (token, next_token) in enumerate(pairwise(other_answer.tokens))
        if len(token) == 1 and token.isalpha() and token != "s" and index not in other_answer.article_indices
    }
    tokens = [
        token
        for index, token in enumerate(answer.tokens)
        if index not in answer.article_indices or (token == "a" and answer.tokens[index + 1] in tokens_after_letter)
    ]
    non_unit_tokens = [token for token in tokens if not UNIT_SYMBOL_PATTERN.fullmatch(token)]
    if not non_unit_tokens:
        return tokens
    if not any(map(UNIT_SYMBOL_PATTERN.fullmatch, other_answer.tokens)):
        return non_unit_tokens
    # The unit symbols are moved to the end, so that `$5` equals `5 $`.
    units = sorted(filter(UNIT_SYMBOL_PATTERN.fullmatch, tokens))
    return [*non_unit_tokens, *(f"unit{unit}" for unit in units)]


def _normalize_notation(text: str) -> str:
    """Convert the markup, formulas, percentages and initials in `text` to a canonical notation."""
    text = THOUSANDS_SEPARATOR_PATTERN.sub("", unwrap_boxes(normalize_markup(text)))
    if not PLAIN_TEXT_PATTERN.fullmatch(text):
        for pattern, replacement in REWRITE_RULES:
            text = pattern.sub(replacement, text)
    text = PERCENT_PATTERN.sub("%", text)
    return INITIALS_PATTERN.sub(lambda match: match[0].replace(".", "").replace(" ", ""), text)


def _normalize_decimal(token: str) -> str:
    """`7.50` becomes `7.5`, `.5` becomes `0.5`, and `7.0` becomes `7`."""
    if not (match := DECIMAL_PATTERN.fullmatch(token)):
        return token
    sign, integer_part, fractional_part = match.groups()
    return f"{sign}{integer_part or 0}.{fractional_part.rstrip('0')}".removesuffix(".")
