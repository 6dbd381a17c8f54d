"""Detection of self-corrections in a reply."""

import re
from dataclasses import dataclass

from workbench.grading.parsing.syntax import CONCLUSION_PATTERN

RETRACTION_PATTERN = re.compile(
    r"\b(?:(?:wait|oops|hmm|sorry|actually)[,.!— -]{1,3}(?:no\b[,.!— -]{0,3}(?= ?(?:it|that|the|i)\b)|"
    r"(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct)))|no,? wait|"
    r"I (?:made (?:a mistake|an error)|was wrong|miscalculated|misread)|scratch that|correction:)|我算错了",
    re.IGNORECASE,
)
REVISION_PATTERN = re.compile(
    r"\b(?:wait|actually|oops|sorry|I meant?|on second thoughts?|on reflection|(?<=[.?!] )no(?=,))\b|"
    r"等等|不对(?=,)|更正|いや(?=、)",
    re.IGNORECASE,
)
# A fast prefilter: every match of `RETRACTION_PATTERN` or `REVISION_PATTERN` contains one of these literals.
CORRECTION_KEYWORD_PATTERN = re.compile(
    "wait|oops|hmm|sorry|actually|i m|i was|scratch|correction|on second|on reflection| no,|我算|等等|不对|更正|いや"
)
RESTATEMENT_PREFIX_PATTERN = re.compile(
    r"\A[ ,.:!—-]{0,4}(?:no[,.!] )?(?:I think )?"
    r"(?:(?:it|that)(?:'s| is| should be| must be) |make that |应该是|是)?(?:actually )?",
    re.IGNORECASE,
)
CONCLUSION_MARKER_PATTERN = re.compile(
    rf"{CONCLUSION_PATTERN.pattern}|\b(?:is (?:correct|right|better)|should be)\b", re.IGNORECASE
)
VERIFICATION_PATTERN = re.compile(r"check|verif|confirm|验算|检查", re.IGNORECASE)


@dataclass(frozen=True)
class Correction:
    text: str
    """The text after the last match of `REVISION_PATTERN` or `RETRACTION_PATTERN`, such as "wait" or "actually"."""
    text_after_retraction: str | None
    """The text after the last match of `RETRACTION_PATTERN`, such as "that's wrong". None if there is no match."""

    @property
    def restatement(self) -> str:
        return RESTATEMENT_PREFIX_PATTERN.sub("", self.text)

    @property
    def states_conclusion(self) -> bool:
        """Whether `text` states a new conclusion, and does not only verify the earlier one."""
        return bool(CONCLUSION_MARKER_PATTERN.search(self.text)) and not VERIFICATION_PATTERN.search(self.text)


def find_correction(text: str) -> Correction | None:
    if not CORRECTION_KEYWORD_PATTERN.search(text.lower()):
        return None
    retraction_end = _find_last_match_end(RETRACTION_PATTERN, text)
    revision_end = _find_last_match_end(REVISION_PATTERN, text)
    if not retraction_end and not revision_end:
        return None
    return Correction(text[max(retraction_end, revision_end) :], text[retraction_end:] if retraction_end else None)


def _find_last_match_end(pattern: re.Pattern[str], text: str) -> int:
    """0 if `pattern` does not match. A match at index 0 is ignored, because no answer precedes it."""
    return max((match.end() for match in pattern.finditer(text, 1)), default=0)
