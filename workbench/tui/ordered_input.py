"""Process input events in the order in which they were typed, even if they arrive in one burst.

Textual passes each key through several message queues, so a binding can run before earlier text has reached its field:
"abc" and Ctrl+S would save the file without "abc". Each event therefore waits until the previous one is processed.
"""

import asyncio
from contextlib import suppress

from textual import events
from textual.app import App

FLUSH_PASS_COUNT = 3  # for the key, the action that it runs, and the message that the action posts
FLUSH_TIMEOUT_SECONDS = 0.5  # a widget that is removed never processes its queue


class OrderedInputApp(App[None], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.input_queue: asyncio.Queue[events.Event] = asyncio.Queue()

    def on_load(self) -> None:
        self.run_worker(self._dispatch_input_events())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            self.input_queue.put_nowait(event)
        else:
            await super().on_event(event)

    async def _dispatch_input_events(self) -> None:
        while True:
            event = await self.input_queue.get()
            await super().on_event(event)
            if not isinstance(event, events.MouseMove):
                for _ in range(FLUSH_PASS_COUNT):
                    await self._flush_message_queues()

    async def _flush_message_queues(self) -> None:
        """Wait until the focused widget and its ancestors have processed their pending messages."""
        if not self.screen_stack:
            return
        for node in (self.focused or self.screen).ancestors_with_self:
            flush_event = asyncio.Event()
            if node.call_later(flush_event.set):
                with suppress(TimeoutError):
                    await asyncio.wait_for(flush_event.wait(), FLUSH_TIMEOUT_SECONDS)
