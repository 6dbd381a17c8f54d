"""The app under Textual's pilot, with a real store and a real runner."""

import asyncio
import time
from contextlib import asynccontextmanager

from tests.support.factories import write_session
from workbench.session.draft import Draft
from workbench.store.database import Store
from workbench.tui.app import WorkbenchApp
from workbench.tui.launch import set_fork_start_method


@asynccontextmanager
async def run_app(directory, size=(120, 36), **overrides):
    set_fork_start_method()
    app = WorkbenchApp(Draft(write_session(directory, **overrides)), Store().path)
    async with app.run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield pilot, app.state


def get_screen_text(pilot):
    return "\n".join(strip.text for strip in pilot.app.screen._compositor.render_strips())


async def wait_until(pilot, condition, timeout_seconds=90):
    """`condition` is a predicate, or a text that must appear on the screen."""
    deadline = time.monotonic() + timeout_seconds
    while not (condition() if callable(condition) else condition in get_screen_text(pilot)):
        assert time.monotonic() < deadline, f"timed out waiting for {condition}:\n{get_screen_text(pilot)}"
        await asyncio.sleep(0.05)
    await pilot.pause()


async def wait_for_preview(pilot):
    state = pilot.app.state
    await wait_until(pilot, lambda: not state.is_preview_outdated and not state.preview.activity)


async def start_run(pilot):
    """On a slow machine, the app first shows the cost estimate for confirmation."""
    state = pilot.app.state
    previous_run_id = state.report.run.id if state.report else None

    def has_started():
        return state.report and state.report.run.id != previous_run_id

    await pilot.press("ctrl+r")
    await wait_until(pilot, lambda: has_started() or "A large run" in get_screen_text(pilot))
    if not has_started():
        await pilot.press("enter")
        await wait_until(pilot, has_started)


async def run_to_completion(pilot):
    await start_run(pilot)
    await wait_until(pilot, lambda: not pilot.app.state.is_running)


async def run_command(pilot, title):
    await pilot.press("ctrl+p")
    pilot.app.screen.query_one("Input").value = title
    await pilot.pause()
    await pilot.press("enter")
    await pilot.pause()
