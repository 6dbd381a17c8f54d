"""Extraction of a short answer from a reply."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from workbench.data.markup import normalize_markup
from workbench.grading.parsing.json_reply import find_json_values
from workbench.grading.parsing.markers import find_markers
from workbench.grading.parsing.syntax import DECORATION_CHARACTERS
from workbench.grading.short_answers.tokenization import ShortAnswer

# A word of up to three letters before a period may be an initial or an abbreviation.
STATEMENT_END_PATTERN = regex.compile(r"(?<=\w{4}\**)(?<!Prof|Capt|Bros|Corp)\.\** (?=\p{Lu})|。(?=.)|(?<=\w[.*]*)\n")


def extract_answer(text: str, cue: str, *, has_rationale: bool, gold: Sequence[str] = ()) -> tuple[str, bool]:
    """The part of `text` that is its answer, and whether a marker identifies that part.

    A marked answer ends with its sentence or line, unless an item of `gold` has several sentences or lines.
    """
    json_values = find_json_values(text, cue)
    if json_values and len(json_values) == 1 and json_values[0]:
        return json_values[0], True
    plain_text = normalize_markup(text) or text
    markers = [marker for marker in find_markers(plain_text, cue) if marker.text.strip(DECORATION_CHARACTERS)]
    unhedged_markers = [marker for marker in markers if not marker.is_hedged]
    for marker in reversed(unhedged_markers or markers):
        if marker.is_enclosed:
            return marker.text, True
        if marker.repeats_cue and has_rationale:
            return marker.text, False
        # Without `has_rationale`, the reply starts with its answer, and a later "the answer is" only comments on it.
        starts_reply = not plain_text[: marker.start].strip(DECORATION_CHARACTERS)
        if has_rationale or marker.is_final or marker.is_field or starts_reply:
            first_line = next(line for line in marker.text.split("\n") if line.strip(DECORATION_CHARACTERS))
            answer = marker.text if marker.repeats_cue else first_line
            if not any(map(STATEMENT_END_PATTERN.search, gold)):
                answer = STATEMENT_END_PATTERN.split(answer, maxsplit=1)[0]
            return answer, True
    return plain_text, False


@lru_cache(maxsize=4096)
def parse_reference(gold: str, cue: str, *, has_rationale: bool) -> ShortAnswer:
    """Extract and tokenize `gold` in the same way as a reply. It is cached because every arm needs the result."""
    answer, _ = extract_answer(gold, cue, has_rationale=has_rationale, gold=[gold])
    return ShortAnswer(answer)
