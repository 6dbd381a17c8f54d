"""Formatting of numbers and escaping of untrusted text for a terminal."""

from collections.abc import Mapping, Sequence

from workbench.utils.text import join_with_conjunction

Palette = Mapping[str, str]
"""Rich styles by role (`good`, `bad`, `notice`, `muted`, `bar`) and by block kind, and the heatmap's colours."""

TERMINAL_PALETTE: Palette = {
    "good": "green",
    "bad": "red",
    "notice": "yellow",
    "muted": "dim",
    "bar": "blue",
    "template": "dim",
    "instructions": "blue",
    "demos": "yellow",
    "query": "green",
    "cue": "magenta",
    "document": "default",
    "reminder": "red",
    "heat": "bright_white",
    "cold": "#8c2428",
    "hot": "#24742c",
}
MISSING_VALUE = "–"

_CONTROL_PICTURES_START = 0x2400
_REPLACEMENT_CHARACTER = 0xFFFD
_ESCAPE_TABLE = {code: _CONTROL_PICTURES_START + code for code in range(32) if chr(code) not in "\n\t"}
_ESCAPE_TABLE |= dict.fromkeys([*range(0x7F, 0xA0), 0x2028, 0x2029], _REPLACEMENT_CHARACTER)
_PARTIAL_BLOCKS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")


def escape_control_characters(text: str) -> str:
    """Replace each control character with one printable symbol, so that `text` cannot inject terminal sequences."""
    return text.translate(_ESCAPE_TABLE)


def truncate_to_line(text: str, limit: int = 300) -> str:
    """The first `limit` characters of `text`, with whitespace collapsed and control characters escaped."""
    line = escape_control_characters(" ".join(text[:limit].split()))
    return f"{line}…" if len(text) > limit else line


def quote_arm_name(arm_name: str) -> str:
    """Quote the name `none` for use in a sentence, where "none beats sum" would mean that no arm does."""
    return "'none'" if arm_name == "none" else arm_name


def capitalize_first_letter(text: str) -> str:
    """Unlike `str.capitalize`, do not lowercase the remaining characters of `text`."""
    return text[:1].upper() + text[1:]


def shorten_model_name(model: str) -> str:
    return model.rpartition("/")[2]


def format_percent(fraction: float | None, digits: int = 0) -> str:
    return MISSING_VALUE if fraction is None else f"{fraction:.{digits}%}"


def format_percentage_points(difference: float | None) -> str:
    return MISSING_VALUE if difference is None else f"{100 * difference:+.1f}"


def format_interval(interval: tuple[float, float] | None, sign: str = "") -> str:
    """The bounds in whole percent. `sign` is the sign option of a format specification, such as "+"."""
    if interval is None:
        return MISSING_VALUE
    low, high = (f"{round(100 * bound):{sign}d}" for bound in interval)
    return f"{low} to {high}" if sign else f"{low}–{high}"


def format_change_interval(interval: tuple[float, float] | None) -> str:
    """A signed interval for use in a sentence, or "no interval" for None."""
    return format_interval(interval, "+") if interval else "no interval"


def format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return MISSING_VALUE
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_elapsed(seconds: float) -> str:
    """`seconds` as M:SS, or as H:MM:SS from one hour."""
    total_minutes, remaining_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    if hours > 0:
        return f"{hours}:{minutes:02}:{remaining_seconds:02}"
    return f"{total_minutes}:{remaining_seconds:02}"


def format_duration(seconds: float) -> str:
    """An estimated duration in one unit, because `format_elapsed` would imply more precision than it has."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_gigabytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB"


def render_bar(fraction: float, width: int) -> str:
    full_cell_count, eighths = divmod(round(8 * width * fraction), 8)
    return ("█" * full_cell_count + _PARTIAL_BLOCKS[eighths]).ljust(width)


def format_list(names: Sequence[str], max_count: int = 4) -> str:
    """Join `names` as "a, b and c". Above `max_count` items, the last item is "N more"."""
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1} more"]
    return join_with_conjunction(names, "and")


def format_count(count: int, noun: str, plural: str = "") -> str:
    if count == 1:
        return f"{count} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def format_query_count(count: int) -> str:
    return format_count(count, "query", "queries")
