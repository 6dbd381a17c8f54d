"""One `Sample` for each row and task, so that an experiment parses each row once."""

from collections.abc import Collection

from workbench.config.field_metadata import Trait
from workbench.config.schema import Task, list_keys
from workbench.data.row_edits import EditedTable
from workbench.data.sample import Sample
from workbench.data.table import Table

MAX_CACHED_SAMPLES = 1_000_000
MAX_CACHED_KEYS = 4096
NON_PARSING_FIELDS = set(list_keys(Trait.NOT_READ_BY_SAMPLE, Task))

type SampleSlots = list[Sample | None]
"""Indexed by row. An element is None until the row's sample is first requested."""


class SampleCache:
    """Tasks that differ only in `NON_PARSING_FIELDS` share their samples.

    The samples of `primary_task` are always cached. Those of other tasks are cached while the total stays within
    `MAX_CACHED_SAMPLES`, and are otherwise created on each request. Nothing is evicted: a run alternates between its
    arms, so an LRU cache that is too small would miss on every request.
    """

    def __init__(self, primary_task: Task) -> None:
        self._keys_by_task_id: dict[int, tuple[Task, str]] = {}
        self._primary_key = self._get_parsing_key(primary_task)
        self._slots: dict[tuple[Table, str], SampleSlots] = {}
        self._slot_count = 0

    def get_sample(self, task: Task, table: Table, index: int) -> Sample:
        slots = self._get_slots(task, table)
        if slots is None:
            return Sample(task, table.rows[index])
        sample = slots[index] or self._create_sample(task, table, index)
        slots[index] = sample
        return sample

    def get_samples(self, task: Task, table: Table) -> list[Sample]:
        slots = self._get_slots(task, table)
        if slots is None:
            return [Sample(task, row) for row in table.rows]
        if isinstance(table, EditedTable):
            samples = [sample or self._create_sample(task, table, index) for index, sample in enumerate(slots)]
        else:
            samples = [sample or Sample(task, row) for sample, row in zip(slots, table.rows, strict=True)]
        slots[:] = samples
        return samples

    def inherit_samples(self, other: SampleCache, tables: Collection[Table]) -> None:
        """Share the samples that `other` has for `tables` and this cache's primary task. `other` is not referenced."""
        for table in tables:
            key = (table, self._primary_key)
            if key in other._slots and key not in self._slots:
                self._slots[key] = other._slots[key]
                self._slot_count += len(table.rows)

    def _create_sample(self, task: Task, table: Table, index: int) -> Sample:
        if isinstance(table, EditedTable) and table.file and isinstance(entry := table.entries[index], int):
            return self.get_sample(task, table.file, entry)
        return Sample(task, table.rows[index])

    def _get_slots(self, task: Task, table: Table) -> SampleSlots | None:
        """None if the table's samples would exceed `MAX_CACHED_SAMPLES`."""
        parsing_key = self._get_parsing_key(task)
        if (slots := self._slots.get((table, parsing_key))) is not None:
            return slots
        row_count = len(table.rows)
        if parsing_key != self._primary_key and self._slot_count + row_count > MAX_CACHED_SAMPLES:
            return None
        self._slot_count += row_count
        return self._slots.setdefault((table, parsing_key), [None] * row_count)

    def _get_parsing_key(self, task: Task) -> str:
        """Serializes each `Task` object once. The entry references the task, so its id cannot be reused."""
        entry = self._keys_by_task_id.get(id(task))
        if entry is None:
            if len(self._keys_by_task_id) >= MAX_CACHED_KEYS:
                self._keys_by_task_id.clear()
            entry = (task, task.model_dump_json(exclude=NON_PARSING_FIELDS))
            self._keys_by_task_id[id(task)] = entry
        return entry[1]
