"""Clickable labels, empty states, and panes that become tabs in a small terminal."""

from collections.abc import Mapping

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, ContentSwitcher, Static


class ActionLabel(Static):
    """Runs an action when clicked."""

    def __init__(self, label: str, action: str, id: str | None = None) -> None:
        super().__init__(label, id=id, markup=False)
        self.action = action

    async def on_click(self) -> None:
        await self.app.run_action(self.action)


class EmptyState(Vertical):
    """Replaces the panes of a screen that has no data."""

    def __init__(self, heading: str, description: str, actions_by_label: Mapping[str, str]) -> None:
        super().__init__(classes="pane")
        self.heading = heading
        self.description = description
        self.actions_by_label = actions_by_label

    def compose(self) -> ComposeResult:
        yield Static(self.heading, classes="field-name paragraph")
        yield Static(self.description)
        with Horizontal(classes="buttons"):
            for label, action in self.actions_by_label.items():
                yield Button(label, action=action, compact=True)


class TabbedPanes(Vertical):
    """In a small terminal, the stylesheet shows only the panes for the class `tab-N`, where N is `tab_index`."""

    TABS: dict[str, str] = {}
    """Maps each tab's title to the selector of the widget that receives the focus."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.tab_index = 0

    @property
    def is_active_screen(self) -> bool:
        return self.query_ancestor(ContentSwitcher).current == self.id

    def compose_tab_strip(self) -> ComposeResult:
        with Horizontal(classes="tab-strip"):
            for index, title in enumerate(self.TABS):
                yield ActionLabel(title, f"app.show_tab({index})").set_class(index == 0, "current")
            yield Static("F6 next", classes="key-hint")
        self.add_class("tab-0")

    def show_tab(self, tab_index: int, *, focus: bool = True) -> None:
        self.remove_class(f"tab-{self.tab_index}")
        self.tab_index = tab_index % len(self.TABS)
        self.add_class(f"tab-{self.tab_index}")
        for index, label in enumerate(self.query(".tab-strip ActionLabel")):
            label.set_class(index == self.tab_index, "current")
        if focus:
            selector = "EmptyState Button" if self.has_class("empty") else list(self.TABS.values())[self.tab_index]
            self.query_one(selector).focus()

    def set_empty_state(self, is_empty: bool) -> None:
        if is_empty != self.has_class("empty"):
            self.set_class(is_empty, "empty")
            self.show_tab(self.tab_index, focus=self.is_active_screen)
