"""Writes a stored run's experiment to a new session file, with copies of its data."""

import json
import re
from pathlib import Path

from workbench.config.dotted_keys import RawConfig, set_dotted_key, set_dotted_keys
from workbench.data.documents import convert_table_to_document, is_passage_file
from workbench.data.readers.base import READER_SETTINGS
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.holdout_digests import get_holdout_settings
from workbench.experiment.validation import build_experiment
from workbench.session.paths import rebase_paths
from workbench.session.toml_writer import format_session
from workbench.utils.file_io import write_bytes

MAX_STEM_LENGTH = 40


def is_unchanged_on_disk(experiment: Experiment) -> bool:
    """Whether the data files of `experiment` still exist and have the same rows."""
    try:
        current = build_experiment(experiment.path, experiment.session.to_raw_config())
    except InputError:
        return False
    return all(table.rows == experiment.files[name].rows for name, table in current.files.items())


def restore_session(experiment: Experiment, path: Path) -> None:
    """Write the session to `path` and its data to the same directory. Stored file names are untrusted."""
    document_names = _collect_document_names(experiment)
    new_names = {}
    contents_by_path = {}
    for number, (name, table) in enumerate(experiment.files.items(), 1):
        if name in document_names and not is_passage_file(name):
            suffix = ".md"
            content = str(convert_table_to_document(table))
        else:
            suffix = ".jsonl"
            content = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in table.rows)
        stem = re.sub(r"\W+", "-", Path(name).stem)[:MAX_STEM_LENGTH]
        new_names[name] = f"{path.stem}-{number}-{stem}{suffix}"
        contents_by_path[path.with_name(new_names[name])] = content
    for target in (path, *contents_by_path):
        if target.exists():
            raise InputError(f"{target} exists. Choose another name.")
    for target, content in contents_by_path.items():
        write_bytes(target, content.encode())
    raw_config = set_dotted_keys(_remove_reader_settings(experiment, new_names), get_holdout_settings(experiment))
    rebased_config = rebase_paths(raw_config, experiment.path.parent, path.resolve().parent, new_names)
    # Validation is skipped, so that the user can correct a session that this version rejects.
    write_bytes(path, format_session(rebased_config).lstrip().encode())


def _collect_document_names(experiment: Experiment) -> set[str | None]:
    names: set[str | None] = set()
    for settings in (experiment.session, *(arm.settings for arm in experiment.arms)):
        names.update(settings.documents.files, [settings.demos.corpus, settings.demos.outside])
    return names


def _remove_reader_settings(experiment: Experiment, new_names: dict[str, str]) -> RawConfig:
    """The session without its reader settings, which do not apply to the JSONL copies. Extends `new_names` to match."""
    raw_config = experiment.session.to_raw_config()
    for section, source in (("demos", experiment.session.demos), ("queries", experiment.session.queries)):
        if source.rows_key and source.table_name in new_names:
            raw_config = set_dotted_key(raw_config, f"{section}.file", source.table_name)
        for name in source.model_fields_set.intersection(READER_SETTINGS):
            raw_config = set_dotted_key(raw_config, f"{section}.{name}", None)
    # An arm names its demo file without the `#rows_key` suffix that `table_name` has.
    for demos in (arm.settings.demos for arm in experiment.arms):
        if demos.file and demos.table_name in new_names:
            new_names.setdefault(demos.file, new_names[demos.table_name])
    return raw_config
