"""The prompt layout for a long document: instructions, numbered pages with reminders, and the instructions again."""

import re
from collections import Counter
from collections.abc import Sequence

from workbench.config.schema import Settings
from workbench.prompt.layout import Block, Chat, Demo, build_chat, join_blocks
from workbench.prompt.pages import Page

LAYOUT_TAG_START_PATTERN = re.compile(
    r"<(?=\s*/?\s*(?:PAGE|DOCUMENT|INSTRUCTIONS|INSTRUCTIONS_REMINDER)\b[^<>\n]*>)", re.IGNORECASE
)
DEFAULT_REMINDER_TEXT = "Keep to the task in the INSTRUCTIONS block."


def escape_tags(text: str) -> str:
    """Escape the layout's tags in `text`, so that user data cannot open or close a section of the prompt."""
    return LAYOUT_TAG_START_PATTERN.sub("&lt;", text)


def format_page(page_number: int, text: str) -> str:
    return f"<PAGE {page_number}>\n{escape_tags(text)}\n</PAGE {page_number}>"


def format_demo_input(passage: str, question: str) -> str:
    if not passage:
        return escape_tags(question)
    return f"<DOCUMENT>\n{escape_tags(passage)}\n</DOCUMENT>\n{escape_tags(question)}"


def build_document_chat(
    settings: Settings,
    demos: Sequence[Demo],
    question: str,
    pages: Sequence[Page],
    reminder_positions: Sequence[int] = (),
) -> Chat:
    """Each of `reminder_positions` is the number of the page that a reminder follows; 0 is before the first page."""
    instructions = [Block("instructions", settings.instructions.strip())]
    query = [Block("query", escape_tags(question))]
    footer = join_blocks("\n", [instructions, query])
    header = footer if settings.question_position == "both" else join_blocks("\n", [instructions])
    reminder_text = "".join(block.text for block in header) if settings.reminder_style != "tags" else ""
    body = _build_page_blocks(pages, reminder_positions, reminder_text or DEFAULT_REMINDER_TEXT)
    document = join_blocks("\n\n", [_wrap_in_tag("INSTRUCTIONS", header), _wrap_in_tag("DOCUMENT", body)])
    tagged_footer = _wrap_in_tag("INSTRUCTIONS", footer)
    if settings.document_position == "system":
        return build_chat(settings, demos, tagged_footer, document)
    return build_chat(settings, demos, join_blocks("\n\n", [document, tagged_footer]))


def _build_page_blocks(pages: Sequence[Page], reminder_positions: Sequence[int], reminder_text: str) -> list[Block]:
    reminder = f"<INSTRUCTIONS_REMINDER>\n{reminder_text}\n</INSTRUCTIONS_REMINDER>"
    reminder_counts = Counter(reminder_positions)
    # Each reminder block includes its blank line, so that removing the block leaves the prompt without reminders.
    blocks = [Block("reminder", f"{reminder}\n\n")] * reminder_counts[0]
    for index, page in enumerate(pages):
        separator = "\n\n" if index else ""
        blocks.append(Block("document", separator + format_page(page.number, page.text)))
        blocks += [Block("reminder", f"\n\n{reminder}")] * reminder_counts[page.number]
    return blocks


def _wrap_in_tag(tag: str, blocks: Sequence[Block]) -> list[Block]:
    return [Block("template", f"<{tag}>\n"), *blocks, Block("template", f"\n</{tag}>")] if blocks else []
