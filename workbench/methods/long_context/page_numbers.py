"""Parses the page numbers in a retrieval reply."""

import re
from collections.abc import Container

PAGE_ITEM_REGEX = r"""["'#<*]*(?:pages?\s*)?\d{1,9}(?:\s*(?:-|–|to)\s*\d{1,9})?["'>*]*"""
PAGE_LIST_REGEX = rf"{PAGE_ITEM_REGEX}(?:(?:[\s,;&]|and\b)+{PAGE_ITEM_REGEX})*"
# The patterns are in order of precedence. In each, group 1 captures the list of page numbers.
REPLY_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"""pages?["']?\s*:\s*\[([^\]]*)\]""",  # a `pages` field in a JSON object
        rf"\A[\s\[]*({PAGE_LIST_REGEX})(?:[ \t,]*(?:[\](]|\.(?!\d)|\n|\Z)|(?<=\d) are\b)",  # a leading list
        rf"""\bpages?(?:\s+(?:numbers?|is|are))*[\s:"'*]*({PAGE_LIST_REGEX})""",
        rf"\[\s*({PAGE_LIST_REGEX})\s*\]",
    )
]
LIST_MARKER_PATTERN = re.compile(r"^ *(?:[-*•] |\d+[.)] (?=page))", re.IGNORECASE | re.MULTILINE)
PAGE_RANGE_PATTERN = re.compile(r"(\d{1,9})(?:\s*(?:-|–|to)\s*(\d{1,9}))?")


def parse_page_numbers(reply: str, valid_numbers: Container[int], max_count: int) -> list[int]:
    """The first `max_count` distinct valid page numbers. A number in a sentence, such as an answer, is ignored."""
    page_numbers: list[int] = []
    for first_text, last_text in PAGE_RANGE_PATTERN.findall(",".join(_find_lists(reply))):
        first_number = int(first_text)
        last_number = min(int(last_text or first_text), first_number + max_count)
        page_numbers += [number for number in range(first_number, last_number + 1) if number in valid_numbers]
    return list(dict.fromkeys(page_numbers))[:max_count]


def _find_lists(reply: str) -> list[str]:
    reply = LIST_MARKER_PATTERN.sub("", reply)
    for reply_pattern in REPLY_PATTERNS:
        if matches := reply_pattern.findall(reply):
            return matches
    return []
