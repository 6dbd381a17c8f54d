"""Errors that are reported as one message, without a traceback."""

import sqlite3
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

DISK_FULL_MESSAGE = "The store's disk is full. All that was saved is intact: free some space, then resume the run."


class WorkbenchError(Exception):
    """An operation failed for a reason other than invalid input."""

    exit_status = 1


class InputError(WorkbenchError):
    """A setting, argument or file from the user is invalid."""

    exit_status = 2


class AmbiguousDataError(InputError):
    """A data file can be parsed in several ways, and the setting `key` selects one."""

    def __init__(self, cause: str, hint: str, key: str, candidates: Mapping[str, str]) -> None:
        super().__init__(f"{cause} {hint}")
        self.cause = cause
        self.key = key
        self.candidates = candidates
        """Values for the setting, as typed after `--set`, each with a description."""


def format_close_match(name: str, known_names: Iterable[str]) -> str:
    """A "Did you mean" sentence with the closest match for `name` in `known_names`. Empty if there is none."""
    matches = get_close_matches(name, list(known_names), n=1, cutoff=0)
    return f"Did you mean '{matches[0]}'?" if matches else ""


def get_first_line(error: BaseException) -> str:
    """The first line of the message. Errors from libraries often have many lines."""
    return str(error).strip().partition("\n")[0]


def format_store_error(error: sqlite3.Error) -> str:
    is_full = getattr(error, "sqlite_errorname", "") == "SQLITE_FULL"
    return DISK_FULL_MESSAGE if is_full else f"The store cannot be used: {error}."
