"""Text formatting that messages in several layers share."""

from collections.abc import Iterable


def join_with_conjunction(items: Iterable[str], conjunction: str) -> str:
    """Join one or more `items` as "a, b and c", with `conjunction` before the last."""
    *first_items, last_item = items
    return f"{', '.join(first_items)} {conjunction} {last_item}" if first_items else last_item
