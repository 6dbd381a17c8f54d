"""The user's description of a dataset: the input of detection."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.config.dotted_keys import RawConfig, validate_section
from workbench.config.schema import Session, Source
from workbench.config.task_kinds import TASK_KINDS, TaskKindSpec
from workbench.data.readers import DATASET_PREFIX, read_table
from workbench.data.readers.base import READER_SETTINGS, ReadOptions
from workbench.data.row_edits import apply_row_edits
from workbench.data.table import Table

DEFAULT_KIND = "short"


@dataclass(frozen=True)
class DatasetSpec:
    """The arguments of `workbench new`. `infer_dataset_spec` fills in the fields that are empty."""

    queries: str
    demos: str | None = None
    inputs: tuple[str, ...] = ()
    gold: str | None = None
    """The empty string means that the data has no gold column."""
    kind: str | None = None
    settings: RawConfig = field(default_factory=dict)
    """Session settings by dotted key. They take precedence over every inferred value."""
    has_inferred_inputs: bool = field(default=False, compare=False)
    """Whether `inputs` come from the columns' names and lengths, not from the user or from a known structure."""

    @property
    def kind_spec(self) -> TaskKindSpec:
        return TASK_KINDS[self.kind or DEFAULT_KIND]

    def load_table(self, section: str = "queries") -> Table:
        """The rows of `section`, which is `queries` or `demos`, that its setting `rows` selects."""
        source = self.get_source(section)
        file = self.read_file(section)
        return apply_row_edits(file.name, section, source, file)

    def read_file(self, section: str) -> Table:
        options = ReadOptions(self.inputs, self.gold or None).with_source(section, self.get_source(section))
        return read_table(Path.cwd(), getattr(self, section), options)

    def get_source(self, section: str) -> Source:
        source_values = {name: self.settings.get(f"{section}.{name}") for name in (*READER_SETTINGS, "rows")}
        reader_settings = {name: value for name, value in source_values.items() if value is not None}
        # Validated as part of a session, so that an error names the whole key.
        session = validate_section(Session, {"instructions": "", "task": {}, "queries": {}, section: reader_settings})
        return session.demos if section == "demos" else session.queries

    def with_defaults(self, settings: RawConfig) -> DatasetSpec:
        return replace(self, settings=settings | self.settings)


def normalize_source_name(name: str) -> str:
    """Add `DATASET_PREFIX` if `name` has the form `org/name` and is not a file."""
    is_hub_id = re.fullmatch(r"[\w.-]+/[\w-][\w.-]*([:#~].*)?", name)
    has_file_suffix = re.search(r"\.[a-zA-Z]{3,7}(#|$)", name)
    return DATASET_PREFIX + name if is_hub_id and not has_file_suffix and not Path(name).is_file() else name
