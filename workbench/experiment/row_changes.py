"""Converts an edit to the rows of the demos or queries into the settings that store it in the session."""

from collections.abc import Callable

from workbench.config.dotted_keys import RawConfig
from workbench.config.schema import Source
from workbench.data.row_edits import RowEntry, compress_row_entries, expand_row_entries
from workbench.data.sample import Sample
from workbench.experiment.experiment import Experiment
from workbench.experiment.holdout_digests import build_holdout_settings

RowEditFunction = Callable[[list[RowEntry]], object]
"""Modifies a list of row entries in place."""


def build_row_changes(experiment: Experiment, section: str, edit_rows: RowEditFunction) -> RawConfig:
    """The settings, by dotted key, that apply `edit_rows` to the rows of `section`, which is `queries` or `demos`."""
    source: Source = getattr(experiment.session, section)
    file = experiment.load_file(source.table_name) if source.file else None
    entries = expand_row_entries(section, source, file)
    edit_rows(entries)
    settings: RawConfig = {
        f"{section}.rows": compress_row_entries(entries, len(file.rows) if file else 0),
        f"{section}.digest": file.digest if file else None,
    }
    if section == "queries" and experiment.holdout_rows:
        settings |= _preserve_holdout(experiment, edit_rows)
    return settings


def _preserve_holdout(experiment: Experiment, edit_rows: RowEditFunction) -> RawConfig:
    """Settings that keep the same holdout rows. A count becomes a list if `edit_rows` would alter the draw."""
    row_count = len(experiment.queries.rows)
    entries: list[RowEntry] = list(range(row_count))
    edit_rows(entries)
    if isinstance(experiment.session.demos.holdout, int) and _is_holdout_unchanged(experiment, entries):
        return {}
    new_indices = {entry: index for index, entry in enumerate(entries) if isinstance(entry, int)}
    samples = {}
    for old_index in experiment.holdout_rows:
        # A row that is missing from a list of the same length was replaced at its index.
        if old_index in new_indices or len(entries) == row_count:
            new_index = new_indices.get(old_index, old_index)
            samples[new_index] = _get_entry_sample(experiment, entries[new_index])
    return build_holdout_settings(samples)


def _is_holdout_unchanged(experiment: Experiment, entries: list[RowEntry]) -> bool:
    """Whether `entries` only replaces rows with rows that have the same gold."""
    if len(entries) != len(experiment.queries.rows):
        return False
    changed_entries = ((index, entry) for index, entry in enumerate(entries) if entry != index)
    return all(
        isinstance(entry, dict)
        and _get_entry_sample(experiment, entry).gold == _get_entry_sample(experiment, index).gold
        for index, entry in changed_entries
    )


def _get_entry_sample(experiment: Experiment, entry: RowEntry) -> Sample:
    session = experiment.session
    return experiment.get_query_sample(session, entry) if isinstance(entry, int) else Sample(session.task, entry)
