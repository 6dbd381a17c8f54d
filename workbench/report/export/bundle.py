"""The bundle export, which contains a whole run."""

from typing import BinaryIO

from workbench.report.export.source import ExportSource
from workbench.store.bundles import transfer


def write_bundle(source: ExportSource, stream: BinaryIO) -> None:
    transfer.write_bundle(source.store, source.report.run, stream)
