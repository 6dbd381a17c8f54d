r"""A row's gold answers as one editable line: `|` separates them, and `\|` is a literal bar."""

import re
from collections.abc import Iterable, Sequence

from workbench.report.formatting import truncate_to_line

SEPARATOR_PATTERN = re.compile(r"(?<!\\)\|")


def format_golds(golds: Iterable[str]) -> str:
    return " | ".join(truncate_to_line(gold, len(gold)).replace("|", "\\|") for gold in golds)


def parse_golds(text: str, original_golds: Sequence[str] = ()) -> list[str]:
    """Split `text` at each separator. An unedited item of `original_golds` keeps its original whitespace."""
    if text == format_golds(original_golds):
        return list(original_golds)
    golds_by_text = {format_golds([gold]): gold for gold in original_golds}
    gold_texts = (gold_text.strip() for gold_text in SEPARATOR_PATTERN.split(text))
    return list(
        dict.fromkeys(
            golds_by_text.get(gold_text, gold_text.replace("\\|", "|")) for gold_text in gold_texts if gold_text
        )
    )
