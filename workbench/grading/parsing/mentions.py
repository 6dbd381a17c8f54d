"""Detection of the labels, option texts and option letters that a reply mentions."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from workbench.grading.parsing.syntax import (
    CONTEXT_LENGTH,
    FINAL_NEGATION_PATTERN,
    REASON_PATTERN,
    SPACE_DELIMITED_ALNUM,
    is_negated,
)

MAX_MENTIONS = 100  # the number kept at each end of a reply, which bounds the parse time of a repetitive reply
SEPARATOR_PATTERN = re.compile(r"[_-](?<=[^\W_].)(?=[^\W_])")
PRECEDING_WORD_PART_PATTERN = re.compile(
    rf"(?<={SPACE_DELIMITED_ALNUM})|(?<=\d[.,/])(?=\d)|(?<=(?<!\w)[-+])(?=\d)|(?<=\w')|(?<=\d [+×] )"
)
FOLLOWING_WORD_PART_PATTERN = re.compile(
    rf"{SPACE_DELIMITED_ALNUM}|(?<=\w)[+#]|(?<=\d)(?:[.,]| [+×] )\d|(?<=\b\w)-(?!\w)|'[a-z]"
)
HANGUL_PATTERN = re.compile(r"[\uac00-\ud7af]")
KOREAN_PARTICLES = "입이가은는적으로에요임다의을를라함합하한해인일과와도만번"
# Matches text that equals a label name but is not a mention: the determiner in "no idea", the verb 是, the noun 예,
# and the bounds in "4 out of 5" or "on a scale of 1 to 5".
FALSE_NAME_MATCH_PATTERN = re.compile(
    r"no (?<!\wno )(?!(?:or|and|because|since|as|but|not|is|was|"
    r"it|its|i|he|she|they|we|you|this|that|there|the|an?|to|for|on|in|here|given|based)\b)(?=[a-z])"
    r"|/(?:(?<=\d/)|(?<=\d /)) ?\d+|out of (?<=\d out of )\d+|scale (?:of|from) \d+ (?:to )?\d+|是(?=[^\W的])|예(?=를)"
)
# A sentence-final negation does not negate these labels: "No, it is not" asserts "no".
POLAR_LABELS = ("yes", "no", "false", "incorrect")
LETTER_PATTERN = re.compile(
    rf"(?<!{SPACE_DELIMITED_ALNUM})(?<![°^\\_])(?<!\w['.-])[A-Za-z](?!{SPACE_DELIMITED_ALNUM}|['.-][a-zA-Z]|[+#^_]|\.\d)"
)
# `A` and `I` are also words. To avoid a bias between letters, every letter that precedes a word needs a context
# such as `SELECTOR_PATTERN` or `PREDICATE_PATTERN` to count as an option letter.
SELECTOR_PATTERN = re.compile(
    r"\b(?:option|answer|choice|letter|is|be|it's|pick|choose|select|with|or|ist|est|es|é|è|opción|antwort) $", re.I
)
PREDICATE_PATTERN = re.compile(
    r" (?:is|are|isn't|seems|looks|fits|appears|sounds|matches|makes|works|describes|explains|has|does|doesn't|"
    r"(?:would|must|should|could|might|can|cannot|can't)(?: not)? be|best|and|or|nor|because|since|as|but|which|for|"
    r"given|due|based|in|with|here|then|though|although|ist|est|es|weil|parce|car|porque|oder|ou|und|et)\b"
)
LETTERED_NOUN_PREFIX_PATTERN = re.compile(
    r"\b(?:vitamin|type|point|plan|group|figure|grade|hepatitis|degrees?|object|part|section|step|table|"
    r"city|town|car|person|student|sample|block)s? $|维生素$|ビタミン$|[=<>+×] ?$",
    re.IGNORECASE,
)
LETTER_TO_TEXT_PATTERN = re.compile(r"[.):,\]]{0,2} ?(?:[-–—] )?[(\"']?")
LIST_SEPARATOR_PATTERN = re.compile(
    r"[)\"']{0,2} ?(?:[,/&、–-] ?)?(?P<conjunction>(?:or|and|nor|oder|ou|o|und|et|y) |或者?|和|か|と|또는 )?"
    r"(?:option |maybe |possibly )?[(\"']?",
    re.IGNORECASE,
)
SUBORDINATE_CLAUSE_PATTERN = re.compile(
    rf"(?:{REASON_PATTERN.pattern}|\b(?:despite|in spite of|while)\b|虽然|尽管)[^,.;:!?\n。]*$", re.I
)
CONTRAST_PATTERN = re.compile(r",? (?:but|yet|then|at first)\b", re.IGNORECASE)
HEDGE_VERB_PATTERN = re.compile(r"\b(?:seems?|sounds?|looks?|appears?|some|might|may)(?: \w+){0,2} $", re.IGNORECASE)
NEXT_COMMA_PATTERN = re.compile(r"[^.;!?\n]{0,60},")
QUALIFIER_PATTERN = re.compile(
    r"[\"')]? (?:at first|initially|on the surface|elements|aspects|moments|is (?:close|tempting|plausible),? but)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    value: str | None
    """None for a text that several candidates share."""
    is_letter: bool = False
    is_negated: bool = False


def normalize_name(text: str) -> str:
    """Lowercase `text`, and replace `_` and `-` between words with spaces. Character indices are preserved."""
    return SEPARATOR_PATTERN.sub(" ", text.replace("İ", "i").lower())


def find_mentions(text: str, names: Mapping[str, str | None], letters: Mapping[str, str]) -> list[Mention]:
    """The mentions in text order.

    `names` must be normalized and longest first, so that `billing dispute` is never parsed as `billing`.
    """
    original_text = text
    masked_characters = list(text)
    mentions = []
    for mention in _iter_names(text, names):
        # A negation or a letter inside a name, as in "not sure" or "Vitamin C", belongs to that name.
        masked_characters[mention.start : mention.end] = "x" * (mention.end - mention.start)
        mentions.append(mention)
    text = "".join(masked_characters)
    if letters:
        mentions += _iter_letters(text, letters, {mention.start: mention.value for mention in mentions})
    mentions = _merge_letters_with_texts(text, sorted(mentions, key=lambda mention: mention.start))
    if len(mentions) > 2 * MAX_MENTIONS:
        mentions = mentions[:MAX_MENTIONS] + mentions[-MAX_MENTIONS:]
    return _mark_negated(original_text, text, mentions)


def _mark_negated(original_text: str, text: str, mentions: list[Mention]) -> list[Mention]:
    """Set `is_negated` on `mentions`. `text` is `original_text` with the names masked."""
    negation_flags = [
        is_negated(text, mention.start, mention.end) or _has_final_negation(original_text, mention)
        for mention in mentions
    ]
    # "A, B and C are wrong" negates all three, but "A, and B is wrong" only the last.
    is_in_negated_list = False
    for index in reversed(range(len(mentions) - 1)):
        separator = LIST_SEPARATOR_PATTERN.fullmatch(text, mentions[index].end, mentions[index + 1].start)
        if not separator or not negation_flags[index + 1]:
            is_in_negated_list = False
        elif separator["conjunction"]:
            follows_item = index > 0 and is_list_pair(text, mentions[index - 1], mentions[index])
            is_in_negated_list = follows_item or "," not in separator[0]
        negation_flags[index] = negation_flags[index] or is_in_negated_list
    return [
        replace(mention, is_negated=True) if has_negation else mention
        for mention, has_negation in zip(mentions, negation_flags, strict=True)
    ]


def is_list_pair(text: str, first_mention: Mention, second_mention: Mention) -> bool:
    """Whether `first_mention` and `second_mention` are adjacent items of one list, as in "A or B"."""
    return bool(LIST_SEPARATOR_PATTERN.fullmatch(text, first_mention.end, second_mention.start))


def is_subordinate(text: str, mention: Mention) -> bool:
    """Whether `mention` is part of a reason or a concession."""
    return bool(SUBORDINATE_CLAUSE_PATTERN.search(text[max(0, mention.start - CONTEXT_LENGTH) : mention.start]))


def is_qualified(text: str, mention: Mention) -> bool:
    """Whether `mention` is partial or tentative, as in "positive at first", or subordinate to a later clause."""
    preceding_text = text[max(0, mention.start - CONTEXT_LENGTH) : mention.start]
    if QUALIFIER_PATTERN.match(text, mention.end) or (
        CONTRAST_PATTERN.match(text, mention.end) and HEDGE_VERB_PATTERN.search(preceding_text)
    ):
        return True
    return bool(NEXT_COMMA_PATTERN.match(text, mention.end)) and is_subordinate(text, mention)


def _has_final_negation(text: str, mention: Mention) -> bool:
    is_polar = text[mention.start : mention.end].lower() in POLAR_LABELS
    return not is_polar and bool(FINAL_NEGATION_PATTERN.match(text, mention.end))


def _iter_names(text: str, names: Mapping[str, str | None]) -> Iterator[Mention]:
    normalized_text = normalize_name(text)
    excluded_indices = {
        index for match in FALSE_NAME_MATCH_PATTERN.finditer(normalized_text) for index in range(*match.span())
    }
    occupancy_mask = bytearray(len(text))
    for name, value in names.items():
        start = -1
        while (start := normalized_text.find(name, start + 1)) >= 0:
            end = start + len(name)
            is_excluded = start in excluded_indices and end - 1 in excluded_indices
            if (
                not is_excluded
                and occupancy_mask.find(1, start, end) < 0
                and _is_whole_word(normalized_text, start, end)
            ):
                occupancy_mask[start:end] = b"\1" * len(name)
                yield Mention(start, end, value)


def _is_whole_word(text: str, start: int, end: int) -> bool:
    next_character = text[end : end + 1]
    if HANGUL_PATTERN.match(text, start):
        has_prefix = start > 0 and HANGUL_PATTERN.match(text, start - 1)
        return not has_prefix and (not HANGUL_PATTERN.match(next_character) or next_character in KOREAN_PARTICLES)
    if text[start].isalpha() and not re.match(SPACE_DELIMITED_ALNUM, text[start]):
        return True
    has_combining_mark = next_character and unicodedata.category(next_character).startswith("M")
    return not (
        PRECEDING_WORD_PART_PATTERN.match(text, start)
        or FOLLOWING_WORD_PART_PATTERN.match(text, end)
        or has_combining_mark
    )


def _iter_letters(text: str, letters: Mapping[str, str], name_starts: Mapping[int, str | None]) -> Iterator[Mention]:
    for match in LETTER_PATTERN.finditer(text):
        start, end = match.span()
        if start in name_starts or (value := letters.get(match[0].upper())) is None:
            continue
        if _is_option_letter(text, start, precedes_option_text=name_starts.get(end + 1) == value):
            yield Mention(start, end, value, is_letter=True)


def _is_option_letter(text: str, index: int, *, precedes_option_text: bool) -> bool:
    """The result depends on the words around `text[index]` and on its case, never on which letter it is."""
    preceding_text = text[max(0, index - 16) : index]
    following_text = text[index + 1 : index + 21]
    if text[index].islower():
        is_introduced = not preceding_text or preceding_text.endswith("(") or SELECTOR_PATTERN.search(preceding_text)
        return bool(is_introduced and re.match(r"[.):,\n]|$| (?:because|since|or)\b", following_text))
    if LETTERED_NOUN_PREFIX_PATTERN.search(preceding_text) or following_text.startswith(" ="):
        return False
    if precedes_option_text or not re.match(" [a-z]", following_text):
        return True
    # The letter is a subject if it is inside a sentence and precedes a third-person verb: "I think B traps heat".
    is_subject = re.search(r"[a-z,] $", preceding_text) and re.match(r" (?!was|guess)[a-z]+s\b", following_text)
    return bool(is_subject or SELECTOR_PATTERN.search(preceding_text) or PREDICATE_PATTERN.match(following_text))


def _merge_letters_with_texts(text: str, mentions: list[Mention]) -> list[Mention]:
    """Merge an option's letter and its text, as in `B. Venus`, into one mention."""
    merged_mentions = mentions[:1]
    for previous_mention, mention in pairwise(mentions):
        is_option_text = (
            previous_mention.is_letter and not mention.is_letter and mention.value in (previous_mention.value, None)
        )
        if is_option_text and LETTER_TO_TEXT_PATTERN.fullmatch(text, previous_mention.end, mention.start):
            merged_mentions[-1] = replace(previous_mention, end=mention.end)
        else:
            merged_mentions.append(mention)
    return merged_mentions
