"""The time after which an idle runner exits and so unloads its model."""

import os
from contextlib import suppress

from workbench.errors import InputError

IDLE_TIMEOUT_VARIABLE = "WORKBENCH_IDLE_SECONDS"
DEFAULT_IDLE_SECONDS = 600


def get_idle_timeout() -> float:
    value = os.environ.get(IDLE_TIMEOUT_VARIABLE) or DEFAULT_IDLE_SECONDS
    with suppress(ValueError):
        if float(value) >= 0:
            return float(value)
    raise InputError(
        f"{IDLE_TIMEOUT_VARIABLE} is {value!r}, but must be a non-negative number of seconds, such as 600."
    )
