"""A terminal workbench for prompt experiments."""

import os

__version__ = "0.2.0"

# Set on package import, so that the app, the commands and the API have the same environment and share one runner.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")
