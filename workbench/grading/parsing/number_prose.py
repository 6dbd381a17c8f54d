"""Selection of the number that a sentence asserts: "She saves $24 in 6 weeks" asserts 24."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from workbench.data.numbers import parse_number
from workbench.grading.parsing.base import ParsedAnswer
from workbench.grading.parsing.quantities import Quantity, find_quantities
from workbench.grading.parsing.syntax import (
    CONCLUSION_PATTERN,
    FINAL_NEGATION_PATTERN,
    REASON_PATTERN,
    TRAILING_NEGATION_PATTERN,
    build_word_pattern,
)

CONTEXT_LENGTH = 40
VERB_REGEX = r"(?:is|are|was|were|has|have|had|will|would|makes?|gives?|equals?|costs?|remains?)\b"
# Up to two words after a number, such as `jars`, `km/h` or `square feet`.
UNIT_REGEX = rf"(?: ?[%°$€])?(?:[ /-]?(?!{VERB_REGEX})[^\W\d_]{{1,20}}+(?:\^\{{?\d\}}?)?){{0,2}}"

CLAUSE_BREAK_PATTERN = re.compile(
    r"[,;](?!\d)|、|—| [-–] (?![\d$(])| (?=(?:so|but|and then|which|if|when|(?:before|after|until) (?:s?he|they))\b)"
)
LIST_ITEM_PATTERN = re.compile(r"(?<=\d.) (?:or |and )?(?:[a-z] = )?[-$]?\d+(?:\.\d+)?(?: ?[,.)]| or| and|$)")
PARENTHESIS_PATTERN = re.compile(
    r"(?<![\d)*/+×^-])(?<![*/+×=-] )\([^()]{0,200}\)(?! ?[-+*/×÷=^])"
    r"|(?<=\d)\[\d+\]"  # a citation
)
SUBORDINATE_PATTERN = re.compile(
    r" ?(?:if|when|after|before|until|as|given|with(?! a total)|where|i\.e|that is|or|which (?:is|was)(?!.*=)|"
    r"including|half of|but it (?:could|might|may)|"
    r"(?!leav|giv|mak|total|result|yield|mean|bring|gett|round)[a-z]+ing(?= [$\d])|"
    r"based on|in(?! total| all)|over|during|at|on|for(?! a (?:\w+ )?total)|\d+ \w+ (?:after|before) the)\b"
    r"(?!.*=|.{2,}\b(?:he|she|they|we|there) \w+ [$\d])",
    re.IGNORECASE,
)
RELATIVE_RESULT_PATTERN = re.compile(r" ?which (?:is|equals|gives|makes)\b")
RESULT_CUE_PATTERN = re.compile(
    rf"=|\b(?:total|left|leav|remain|altogether|now|then|after|final|result|makes|gives)|{CONCLUSION_PATTERN.pattern}",
    re.IGNORECASE,
)
# Matches "is # and Bo is " in "Ann is 5 and Bo is 7", with `#` for the first number.
COORDINATION_PATTERN = re.compile(rf"(\w+) #{UNIT_REGEX}(?:,|,? (?:and|while)) (?:[\w']+ ){{0,3}}\1 ", re.IGNORECASE)

# The patterns from here to `MODIFIER_SUFFIX_PATTERN` determine a number's `NumberRole`.
RESULT_PREFIX_PATTERN = re.compile(r"(?:[=≈]|\bequals|\bequal to|等于) ?[(\"']?$")
PREDICATE_PREFIX_PATTERN = re.compile(
    r"(?:\b(?:is|are|was|were|be|total of|left with|(?:round|come|amount)s? to|rounded to|ist|sind|est|es)|[:是为は])"
    r" ?(?:about |approximately )?$"
)
# The number is a complement in "sold 5 books for $30" and "5 buses to carry 200", so 5 takes precedence.
COMPLEMENT_PREFIX_PATTERN = re.compile(
    build_word_pattern(
        "for|with|of|into|by|to|pour|für|por|para|на|"
        "(?<!need |have |want )(?<!needs |wants )(?<!has |had )to (?!get|give|obtain)[a-z]+"
    )
    + r"(?: \w+ing| an?)? $",
    re.IGNORECASE,
)
# The number is a modifier in "in 6 weeks", "the 3 crates", "after selling 4" and "a 5-day trip".
MODIFIER_PREFIX_PATTERN = re.compile(
    build_word_pattern(
        "in|over|after|before|per|at|from|on|across|during|within|among|between|each|every|all|the|these|those|"
        "below|above|his|her|their|its|first|last|next|other|page|line|en|dans|nach|за|в"
    )
    + r"(?: \w+ing)? $|每$",
    re.IGNORECASE,
)
MODIFIER_SUFFIX_PATTERN = re.compile(
    r"-[a-z]|(?:st|nd|rd|th)\b| \w+ (?:after|before) the|(?:个?[天周月年]|小时|週間|日間)(?:后|内|里|で|後)"
)

# Matches only a negation of the number itself: "did not sell 5" and "5 are not red" still assert the quantity 5.
NEGATION_PATTERN = re.compile(
    r"(?:(?:\bnot|n't|\bnever|\bcannot)(?: be| equal| to| exactly| really| have| going){0,3}|"
    r"(?:(?:\bnot|n't) (?:think|believe|say)|\bI doubt)(?: [a-z']+){0,4}|"
    r"\b(?:rather than|instead of|(?:more|less|fewer|greater) than|nicht|pas|no es|не)) $|不是 ?$|不等于 ?$",
    re.IGNORECASE,
)
PLURAL_VERB_PATTERN = re.compile(r" (?:are|do|can)(?!\S* be (?:right|correct))")
ALTERNATIVE_PATTERN = re.compile(
    rf"{UNIT_REGEX},? ?(?:or|to|oder|ou|o|или|bis|或者?|到|至|か|から|또는|~) ?"
    r"(?:maybe |possibly |perhaps |[a-z] ?= ?)?"
)
PERCENT_OF_SUFFIX_PATTERN = re.compile(r"(?: ?%| percent) of \$?\d")
# The separator between the items of "3, 6" and "3 cats and 6 dogs", or the parts of "2 hours 30 minutes".
ENUMERATION_PATTERN = re.compile(
    rf"(?:,|{UNIT_REGEX},? and|、|和) ?(?:[a-z] ?= ?)?| |"
    r" ?(?:(?:year|month|week|day|hour|hr|minute|min|pound|lb|dollar|euro|met(?:er|re)|heure|hora)s?|Stunden?|"
    r"feet|foot|ft|h|k?m|kg|remainder|小时|時間|시간|[天分元块米点時분]) ?"
)


class NumberRole(IntEnum):
    """The grammatical role of a number in its clause. A lower value is more likely to be the answer."""

    RESULT = 0
    PREDICATE = 1
    SUBJECT_OR_OBJECT = 2
    COMPLEMENT = 3
    MODIFIER = 4


def parse_sentence(sentence: str, *, is_spelled_out: bool = False) -> ParsedAnswer | None:
    """The value of the last main clause that has one, or else that of a parenthesis or a subordinate clause."""
    if sentence.endswith("?"):
        return None
    clauses = split_clauses(PARENTHESIS_PATTERN.sub("", sentence))
    main_clauses = [
        clause for clause in clauses if not REASON_PATTERN.match(clause) and not SUBORDINATE_PATTERN.match(clause)
    ]
    parsed_answer = _parse_last_clause(main_clauses, is_spelled_out)
    if parsed_answer and _ends_with_coordination("".join(main_clauses)):
        return ParsedAnswer(None)
    if parsed_answer and not parsed_answer.value:
        # A relative clause can give the result, as in "3 + 4, which is 7."
        return (
            _parse_last_clause([clause for clause in clauses if RELATIVE_RESULT_PATTERN.match(clause)], is_spelled_out)
            or parsed_answer
        )
    return parsed_answer or _parse_last_clause(split_clauses(sentence), is_spelled_out)


def split_clauses(sentence: str) -> list[str]:
    """A comma between two numbers, as in "3, 4 or 5", does not end a clause."""
    start_offsets = {match.start() for match in REASON_PATTERN.finditer(sentence)}
    start_offsets |= {
        match.end()
        for match in CLAUSE_BREAK_PATTERN.finditer(sentence)
        if not LIST_ITEM_PATTERN.match(sentence, match.end())
    }
    return [sentence[start:end] for start, end in pairwise(sorted({0, *start_offsets, len(sentence)}))] or [""]


def parse_clause(clause: str, *, is_spelled_out: bool = False) -> ParsedAnswer | None:
    clause = clause.strip()
    quantities = find_quantities(clause, is_spelled_out=is_spelled_out)
    roles = {
        index: _classify_role(clause, quantity)
        for index, quantity in enumerate(quantities)
        if is_asserted(clause, quantity)
    }
    if not roles:
        return None
    index = min(reversed(roles), key=lambda index: roles[index])
    # In "24 = 3 × 8" the result precedes the equals sign.
    if (
        index == 1
        and roles[1] == NumberRole.RESULT
        and re.search("[+*×]", quantities[1].source or "")
        and not quantities[1].get_canonical_value()
    ):
        index = 0
    return parse_quantity(clause, quantities, index)


def parse_quantity(text: str, quantities: Sequence[Quantity], index: int) -> ParsedAnswer:
    """The value of `quantities[index]`, unless it is one of several alternatives or a part of "2 hours 30 minutes"."""
    for first_quantity, second_quantity in pairwise(quantities[max(0, index - 1) : index + 2]):
        separator_text = text[first_quantity.end : second_quantity.start]
        is_enumerated = ENUMERATION_PATTERN.fullmatch(separator_text) and not MODIFIER_SUFFIX_PATTERN.match(
            text, second_quantity.end
        )
        if (is_enumerated or ALTERNATIVE_PATTERN.fullmatch(separator_text)) and not _is_same_value(
            text, first_quantity, second_quantity
        ):
            return ParsedAnswer(None)
        # "10 is 20% of 50" is ambiguous: any of its three numbers can be the answer.
        if separator_text == " is " and PERCENT_OF_SUFFIX_PATTERN.match(text, second_quantity.end):
            return ParsedAnswer(None)
    return ParsedAnswer(quantities[index].get_canonical_value())


def is_asserted(text: str, quantity: Quantity) -> bool:
    prefix = _get_prefix(text, quantity)
    # "One" is a pronoun in "no one knows", "one of them" and "a hard one".
    if quantity.source in ("one", "One", "一") and (
        text[quantity.end : quantity.end + 1] not in ".。," or re.search(r"\b(?:an?|the) \w+ $", prefix)
    ):
        return False
    is_rejected = TRAILING_NEGATION_PATTERN.match(text, quantity.end) and not PLURAL_VERB_PATTERN.match(
        text, quantity.end
    )
    return (
        not is_rejected and not FINAL_NEGATION_PATTERN.match(text, quantity.end) and not NEGATION_PATTERN.search(prefix)
    )


def _ends_with_coordination(text: str) -> bool:
    """Whether `text` ends with parallel clauses with different numbers and no result cue: "Ann is 5 and Bo is 7"."""
    quantities = find_quantities(text) if "," in text or " and " in text or " while " in text else []
    if len(quantities) < 2:
        return False
    first_quantity, second_quantity = quantities[-2:]
    last_word = "".join(_get_prefix(text, first_quantity).split()[-1:])
    is_parallel = COORDINATION_PATTERN.fullmatch(f"{last_word} #{text[first_quantity.end : second_quantity.start]}")
    return (
        bool(is_parallel)
        and not RESULT_CUE_PATTERN.search(text, first_quantity.end)
        and not _is_same_value(text, first_quantity, second_quantity)
    )


def _parse_last_clause(clauses: Sequence[str], is_spelled_out: bool) -> ParsedAnswer | None:
    parsed_answers = (parse_clause(clause, is_spelled_out=is_spelled_out) for clause in reversed(clauses))
    return next(filter(None, parsed_answers), None)


def _classify_role(clause: str, quantity: Quantity) -> NumberRole:
    prefix = _get_prefix(clause, quantity)
    if RESULT_PREFIX_PATTERN.search(prefix):
        return NumberRole.RESULT
    if PREDICATE_PREFIX_PATTERN.search(prefix):
        return NumberRole.PREDICATE
    if MODIFIER_PREFIX_PATTERN.search(prefix) or MODIFIER_SUFFIX_PATTERN.match(clause, quantity.end):
        return NumberRole.MODIFIER
    return NumberRole.COMPLEMENT if COMPLEMENT_PREFIX_PATTERN.search(prefix) else NumberRole.SUBJECT_OR_OBJECT


def _get_prefix(text: str, quantity: Quantity) -> str:
    return text[max(0, quantity.start - CONTEXT_LENGTH) : quantity.start]


def _is_same_value(text: str, first_quantity: Quantity, second_quantity: Quantity) -> bool:
    """Whether `second_quantity` restates `first_quantity`, as in "1/2 or 0.5" and "1/2 or 50%"."""
    value = first_quantity.get_canonical_value()
    is_percentage = text.startswith("%", second_quantity.end) and value == parse_number(f"{second_quantity.source}e-2")
    return is_percentage or value == second_quantity.get_canonical_value()
