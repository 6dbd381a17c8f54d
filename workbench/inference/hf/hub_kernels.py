"""Disables hub kernels, which are remote code that transformers (on a GPU) and bitsandbytes (on a CPU) would run."""

import logging
import os
import sys


def forbid_hub_kernels() -> None:
    """Call this in every process that loads weights, before it imports transformers."""
    os.environ["USE_HUB_KERNELS"] = "NO"
    # bitsandbytes ignores USE_HUB_KERNELS. If `import kernels` fails, it uses a fallback and logs a warning.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
