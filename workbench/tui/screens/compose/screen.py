"""The Compose screen's layout."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from workbench.tui.screens.compose.preview_panes import AnswerPane, PromptPreview
from workbench.tui.screens.compose.prompt_pane import PromptPane
from workbench.tui.screens.compose.row_lists import QueryList
from workbench.tui.widgets.panes import TabbedPanes

PROMPT_TAB = 0
QUERIES_TAB = 2


class ComposeScreen(TabbedPanes):
    TABS = {"Prompt": "#instructions", "What the model sees": "#prompt-preview", "Queries": "#queries"}

    def compose(self) -> ComposeResult:
        yield from self.compose_tab_strip()
        with Horizontal():
            with Vertical(id="editor-column"):
                yield PromptPane(id="prompt")
                yield QueryList(id="queries").add_class("pane")
            with Vertical(id="preview-column"):
                yield PromptPreview(id="prompt-preview").add_class("pane")
                yield AnswerPane(id="answer", classes="pane")
