"""The interface between `answer_extraction.parse_reply` and the parser of each task kind."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class ParsedAnswer:
    value: str | None
    """None if the reply states several values, or a value that is invalid for the task."""
    is_marked: bool = False
    """Whether the reply marks `value` as its answer, in which case `value` is graded even if the reply is truncated."""


class AnswerParser(Protocol):
    """Each method returns None if `text` has no answer in that form.

    All methods except `parse_verbatim` receive the output of `normalize_markup`.
    """

    is_label_parser: bool

    def parse_verbatim(self, text: str) -> ParsedAnswer | None:
        """Parse a `text` that has the format of a value in the gold column."""

    def parse_exact(self, text: str) -> ParsedAnswer | None:
        """Parse a `text` that contains only an answer, apart from punctuation or a unit."""

    def parse_marked(self, text: str) -> ParsedAnswer | None:
        """Parse a `text` that follows a marker and starts with the answer."""

    def parse_leading(self, text: str) -> ParsedAnswer | None:
        """Parse a whole reply whose first clause is the answer."""

    def parse_prose(self, text: str) -> ParsedAnswer | None:
        """Parse a `text` that states the answer at any position."""
