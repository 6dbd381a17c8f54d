"""Rich renderables for prompts, answers, transitions and run progress."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from workbench.grading.logprobs import compute_probabilities
from workbench.grading.tokenization import tokenize_words
from workbench.prompt.layout import Block
from workbench.report.charts.document_minimap import describe_retrieved_pages
from workbench.report.formatting import Palette, escape_control_characters, format_elapsed, render_bar, truncate_to_line
from workbench.stats.comparison import PairedComparison, Transition
from workbench.stats.outcome_matrix import UNANSWERED_STATES, Outcome
from workbench.stats.summary import ArmResult
from workbench.store.records.prediction import Call, Prediction
from workbench.store.records.run import Run

STATE_LABELS = {"pending": "…", "too_long": "too long", "unparsed": "no answer", "refused": "refused"}
MAX_SHORT_REPLY_LENGTH = 60  # characters
WRAP_MARGIN = 6  # the approximate number of cells that word wrapping leaves empty on each line
REPLY_PREFIX = "from: "
PROGRESS_BAR_WIDTH = 10


class TransitionRow(NamedTuple):
    diagram: str
    query_count: int
    palette_key: str
    label: str = ""


def render_prompt(blocks: Iterable[Block], palette: Palette) -> Text:
    return Text.assemble(*((escape_control_characters(text), palette[kind]) for kind, text in blocks))


def render_graded_answer(answer: str | None, score: float | None, palette: Palette) -> Text:
    """`answer` with a symbol for correct, partly correct or wrong, so that colour is never the only indicator."""
    text = truncate_to_line(STATE_LABELS["unparsed"] if answer is None else answer)
    if score is None or math.isnan(score):
        return Text(text)
    if score == 1:
        return Text(f"✓ {text}", palette["good"])
    if score == 0:
        return Text(f"✗ {text}", palette["bad"])
    return Text(f"≈ {text}", palette["notice"])


def render_outcome(outcome: Outcome, palette: Palette) -> Text:
    if outcome.state in UNANSWERED_STATES:
        return Text(STATE_LABELS[outcome.state], palette["muted"])
    return render_graded_answer(outcome.prediction, outcome.score, palette)


def render_answer(prediction: Prediction, width: int, palette: Palette, max_lines: int = 6) -> Text:
    """The label probabilities as bars, or the generated text, followed by any retrieved page numbers."""
    outcome = prediction.outcome
    call = prediction.calls[-1]
    if outcome.state in UNANSWERED_STATES:
        return render_outcome(outcome, palette)
    if call.purpose == "retrieval":
        return Text.assemble(("✗ retrieval gave no usable pages: ", palette["bad"]), truncate_to_line(call.output))
    if call.document_layout and call.document_layout.retrieved_pages:
        answer = _render_model_output(outcome, call, width, palette, max(2, max_lines - 1))
        return Text("\n").join([answer, Text(describe_retrieved_pages(call.document_layout), palette["muted"])])
    return _render_model_output(outcome, call, width, palette, max_lines)


def _render_model_output(outcome: Outcome, call: Call, width: int, palette: Palette, max_lines: int) -> Text:
    if call.logprobs:
        return _render_label_bars(outcome, call, width, palette, max_lines)
    max_length = max(1, (max_lines - 1) * (width - WRAP_MARGIN))
    return _render_generated_text(outcome, call.output.strip(), max_length, palette)


def _render_label_bars(outcome: Outcome, call: Call, width: int, palette: Palette, max_lines: int) -> Text:
    """One bar for each of the `max_lines` most probable labels. The gold label is always among them."""
    probabilities = compute_probabilities(call.calibrated_scores)
    labels = list(probabilities)[:max_lines]
    if outcome.gold in probabilities and outcome.gold not in labels:
        labels[-1] = outcome.gold
    max_label_width = max(cell_len(truncate_to_line(label)) for label in labels)
    label_width = min(max_label_width, max(8, width // 2))
    bar_width = max(1, width - label_width - len("  0.00 gold "))
    lines = []
    for label in labels:
        name = Text(truncate_to_line(label), "bold" if label == outcome.prediction else "")
        name.truncate(label_width, overflow="ellipsis", pad=True)
        bar = (render_bar(probabilities[label], bar_width), palette[_get_bar_palette_key(label, outcome)])
        gold_marker = " gold" if label == outcome.gold else ""
        lines.append(Text.assemble(name, " ", bar, f" {probabilities[label]:.2f}", (gold_marker, "bold")))
    return Text("\n").join(lines)


def _get_bar_palette_key(label: str, outcome: Outcome) -> str:
    if label == outcome.gold:
        return "good"
    is_wrong_prediction = outcome.gold and label == outcome.prediction
    return "bad" if is_wrong_prediction else "bar"


def _render_generated_text(outcome: Outcome, reply: str, max_length: int, palette: Palette) -> Text:
    """The parsed prediction and then the end of `reply`, or `reply` alone if both have the same words."""
    truncation_marker = Text(" (cut off)" if "cut_off" in outcome.measures else "", palette["muted"])
    gold_text = f"gold: {truncate_to_line(outcome.gold)}" if outcome.gold else ""
    if tokenize_words(outcome.prediction or "") == tokenize_words(reply):
        answer = render_graded_answer(reply or None, outcome.score, palette)
        answer.truncate(max(1, max_length - truncation_marker.cell_len), overflow="ellipsis")
        return Text.assemble(answer, truncation_marker, (f"\n{gold_text}" if gold_text else "", palette["muted"]))
    excerpt = truncate_to_line(reply, len(reply))
    max_excerpt_length = max_length - len(REPLY_PREFIX)
    if len(excerpt) > max_excerpt_length:
        suffix_length = max(1, max_excerpt_length - 1)
        excerpt = f"…{excerpt[-suffix_length:]}"
    answer = render_graded_answer(outcome.prediction, outcome.score, palette)
    return Text.assemble(answer, truncation_marker, (f"  {gold_text}\n{REPLY_PREFIX}{excerpt}", palette["muted"]))


def get_reply_hint(prediction: Prediction | None) -> str:
    is_long = prediction and len(prediction.calls[-1].output) > MAX_SHORT_REPLY_LENGTH
    return "the whole reply follows the prompt" if is_long else ""


def render_transitions(result: ArmResult, width: int, palette: Palette) -> Text:
    """A bar for each transition from the baseline's outcome to the arm's outcome."""
    rows = _list_transition_rows(result.comparison)
    max_count = max(1, *(row.query_count for row in rows))
    count_width = len(f"{max_count:,}")
    lines = []
    for row in rows:
        prefix = f"{row.diagram} {row.query_count:>{count_width},} "
        bar_width = max(1, width - len(prefix) - len(" broken"))
        bar = render_bar(row.query_count / max_count, bar_width).rstrip()
        lines.append(Text.assemble(prefix, (f"{bar} {row.label}", palette[row.palette_key])))
    return Text("\n").join(lines)


def _list_transition_rows(comparison: PairedComparison) -> list[TransitionRow]:
    has_gold = len(comparison.differences) > 0
    if not has_gold:
        flip_count = int(comparison.is_flipped.sum())
        return [
            TransitionRow("answer ┬▸ the same", len(comparison.is_flipped) - flip_count, "muted"),
            TransitionRow("       ╰▸ another ", flip_count, "notice"),
        ]
    transition_counts = comparison.transition_counts
    return [
        TransitionRow("✓ right ┬▸ ✓ right", transition_counts[Transition.STILL_CORRECT], "muted"),
        TransitionRow("        ╰▸ ✗ wrong", transition_counts[Transition.BROKEN], "bad", "broken"),
        TransitionRow("✗ wrong ┬▸ ✓ right", transition_counts[Transition.FIXED], "good", "fixed"),
        TransitionRow("        ├▸ ✗ other", transition_counts[Transition.INCORRECT_CHANGED], "notice"),
        TransitionRow("        ╰▸ ✗ same ", transition_counts[Transition.INCORRECT_UNCHANGED], "muted"),
    ]


def render_bullets(findings: Iterable[str], notices: Iterable[str], palette: Palette) -> Table:
    grid = Table.grid(padding=(0, 1))
    for bullet, sentences, style in (("•", findings, ""), ("!", notices, palette["notice"])):
        for sentence in sentences:
            grid.add_row(bullet, Text(escape_control_characters(sentence), overflow="fold"), style=style)
    return grid


def render_glossary(entries: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", min_width=8)
    for term, definition in entries.items():
        definition_text = Text(escape_control_characters(definition), overflow="fold")
        grid.add_row(Text(escape_control_characters(term)), definition_text)
    return grid


def render_progress(run: Run, completed_query_count: int, palette: Palette) -> Text:
    """A progress bar with the run's status. `completed_query_count` counts the queries that every arm has answered."""
    progress = run.progress
    counter = f"{completed_query_count:,}/{run.query_count:,}"
    if run.status != "running":
        return Text(f"{'decided' if progress.is_decided else run.status}, {counter}")
    # Models run sequentially, so with several models no query is complete until the last model starts.
    has_several_models = len(progress.model_identities) > 1
    query_progress = progress.prediction_count / run.arm_count if has_several_models else completed_query_count
    filled_width = round(PROGRESS_BAR_WIDTH * query_progress / run.query_count)
    return Text.assemble(
        ("▰" * filled_width, palette["bar"]),
        ("▱" * (PROGRESS_BAR_WIDTH - filled_width), palette["muted"]),
        f" {counter} · {_describe_activity(run)}",
    )


def _describe_activity(run: Run) -> str:
    progress = run.progress
    if run.stall_reason:
        return escape_control_characters(run.stall_reason)
    if run.is_stop_requested:
        return "stopping"
    if progress.activity_text:
        return escape_control_characters(progress.activity_text)
    if progress.seconds_left:
        return f"{format_elapsed(progress.seconds_left)} left"
    return f"{progress.prediction_count:,} of {run.arm_count * run.query_count:,} answers"
