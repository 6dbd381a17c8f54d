"""The app's text functions that need no terminal."""

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from workbench.tui.dialogs.gold_text import format_golds, parse_golds
from workbench.tui.dialogs.picker import Suggestion, filter_suggestions
from workbench.tui.widgets.text_view import wrap_paragraph

CONSOLE = Console()


@given(st.lists(st.text("a|\\ ", min_size=1).map(lambda text: " ".join(text.split())).filter(bool), unique=True))
def test_golds_round_trip_through_their_text_form(golds):
    assert parse_golds(format_golds(golds)) == golds


@given(st.text("ab 漢🙂", max_size=80), st.integers(8, 30))
def test_wrapped_lines_cover_paragraph_and_fit_width(paragraph, width):
    lines = [paragraph[start:end] for start, end in wrap_paragraph(CONSOLE, paragraph, width)]
    assert "".join(lines) == paragraph
    assert max(cell_len(line.rstrip()) for line in lines) <= width


def test_suggestions_are_ranked_by_prefix_and_then_by_word_start():
    labels = ["Prune the cache", "Undo", "Stop the run", "Run until decided"]
    suggestions = {label: Suggestion(label) for label in labels}
    assert list(filter_suggestions(suggestions, "run")) == ["Run until decided", "Stop the run", "Prune the cache"]
    assert list(filter_suggestions(suggestions, "RUN stop")) == ["Stop the run"]
