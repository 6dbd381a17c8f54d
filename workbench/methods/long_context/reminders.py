"""The positions of reminders in a document (Agrawal, Gao and Gajek, 2024)."""

from collections.abc import Sequence
from itertools import pairwise

from workbench.config.schema import Settings
from workbench.methods.long_context.chunks import count_page_tokens
from workbench.prompt.pages import Page

MIN_AUTO_INTERVAL = 50
MAX_AUTO_INTERVAL = 10_000


def get_reminder_interval(reminders: int | str, document_tokens: int) -> int:
    """Resolve "auto" to a quarter of `document_tokens`, the paper's ratio of 10,000 to 40,000 tokens."""
    if isinstance(reminders, int):
        return reminders
    return max(MIN_AUTO_INTERVAL, min(MAX_AUTO_INTERVAL, document_tokens // 4))


def get_reminder_positions(settings: Settings, pages: Sequence[Page]) -> list[int]:
    """For each reminder, the number of the page that it follows. 0 is before the first page."""
    if not settings.reminders:
        return []
    if settings.reminder_style == "before_gold":
        return [previous.number for previous, page in pairwise([Page(0, "", 0), *pages]) if page.is_gold]
    interval = get_reminder_interval(settings.reminders, count_page_tokens(pages))
    positions = []
    tokens_since_reminder = 0
    for page in pages:
        tokens_since_reminder += page.token_count
        if tokens_since_reminder >= interval:
            positions.append(0 if settings.reminder_style == "start" else page.number)
            tokens_since_reminder = 0
    return positions
