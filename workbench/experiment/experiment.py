"""A session together with its data: everything that a run needs except the model."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from workbench.config.arms import Arm, expand_arms
from workbench.config.dotted_keys import RawConfig
from workbench.config.schema import Demos, Row, Session, Settings, Source
from workbench.config.session_parser import parse_session
from workbench.data.documents import Document, convert_table_to_document, read_document
from workbench.data.input_template import get_template_columns
from workbench.data.readers import read_table
from workbench.data.readers.base import ReadOptions
from workbench.data.row_edits import apply_row_edits
from workbench.data.sample import Sample
from workbench.data.sample_cache import SampleCache
from workbench.data.table import Table
from workbench.data.targets import get_holdout_group, get_raw_gold, normalize_label
from workbench.errors import InputError
from workbench.utils.paths import expand_user_path
from workbench.utils.sampling import sample_holdout, shuffle_items


@dataclass(frozen=True, eq=False)
class Experiment:
    path: Path
    session: Session
    files: dict[str, Table] = field(default_factory=dict)
    """Loaded data files, by their names in the session. A missing one is read from disk on first use."""
    is_snapshot: bool = False
    """Whether the experiment comes from a stored run. `files` is then complete, and nothing is read from disk."""
    _labels_cache: dict[str, dict[str, str]] = field(default_factory=dict, init=False)
    _table_cache: dict[str, Table] = field(default_factory=dict, init=False)
    """The table of each source and of each list of pinned demos. Samples are cached by table identity."""
    _pool_indices_cache: dict[Table, Sequence[int]] = field(default_factory=dict, init=False)

    @cached_property
    def _sample_cache(self) -> SampleCache:
        return SampleCache(self.session.task)

    @cached_property
    def arms(self) -> list[Arm]:
        return [replace(arm, labels=self._get_distinct_labels(arm.settings)) for arm in expand_arms(self.session)]

    @cached_property
    def queries(self) -> Table:
        return self.build_table("queries", self.session.queries)

    @cached_property
    def query_samples(self) -> list[Sample]:
        """The queries under the session's task, by query index. It includes the holdout rows."""
        return self.get_query_samples(self.session)

    @cached_property
    def query_order(self) -> list[int]:
        """Query indices in run order. They are shuffled, so every prefix is a random sample even of a sorted file."""
        indices = shuffle_items(range(len(self.queries.rows)), random.Random(0))
        return [index for index in indices if index not in self.holdout_rows]

    @cached_property
    def holdout_rows(self) -> dict[int, Row]:
        """The rows of the queries that are used as demos instead, by query index."""
        holdout = self.session.demos.holdout
        rows = self.queries.rows
        indices = holdout if isinstance(holdout, list) else self._draw_holdout(holdout)
        if (max_index := max(indices, default=-1)) >= len(rows):
            raise InputError(
                f"'demos.holdout' lists row {max_index}, but the queries have rows 0-{len(rows) - 1}. "
                f"Set it to {len(indices)} to draw that many rows again."
            )
        return {index: rows[index] for index in indices}

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(tuple(get_template_columns(self.session.task.input)), self.session.task.gold)

    @property
    def metric(self) -> str:
        return self.session.task.main_metric

    def resolve_path(self, name: str) -> Path:
        return self.path.parent / expand_user_path(name)

    def get_read_options(self, name: str) -> ReadOptions:
        """A table that contains both demos and queries is read once, with the settings of the queries."""
        if name == self.session.queries.table_name:
            return self.read_options.with_source("queries", self.session.queries)
        return self.read_options.with_source("demos", self.session.demos)

    def load_file(self, name: str) -> Table:
        """`name` is a source's `table_name`. The file is read again if its reader settings have changed."""
        options = self.get_read_options(name)
        if name in self.files and self.files[name].reader_settings not in (None, options.reader_settings):
            del self.files[name]
        return self._load_table(name, partial(read_table, options=options))

    def load_document(self, name: str) -> Document:
        return convert_table_to_document(self._load_table(name, read_document))

    def get_shared_document(self, settings: Settings) -> list[Document]:
        """The parts of the document that all queries share."""
        documents = settings.documents
        file_documents = [self.load_document(name) for name in documents.files]
        return [*file_documents, documents.text] if documents.text else file_documents

    def build_table(self, section: str, source: Source) -> Table:
        """The rows that `source` selects. `section` is `queries` or `demos`."""
        key = _get_source_key(section, source)
        if key not in self._table_cache:
            file = self.load_file(source.table_name) if source.file else None
            self._table_cache[key] = apply_row_edits(f"[{section}]", section, source, file)
        return self._table_cache[key]

    def get_demo_pool(self, settings: Settings) -> Table:
        """The rows that an arm selects its demos from."""
        pinned = settings.demos.pinned
        return self.get_unpinned_pool(settings) if pinned is None else self._get_pinned_table(pinned)

    def get_unpinned_pool(self, settings: Settings) -> Table:
        """The holdout rows, followed by the rows of `[demos]` whose gold is not in `task.missing`."""
        table = self.build_table("demos", settings.demos)
        if not self.holdout_rows and not self.session.task.missing:
            return table
        rows = [table.rows[index] for index in self._get_pool_indices(table)]
        name = "the rows split off as demos" if self.holdout_rows else table.name
        return Table(name, [*self.holdout_rows.values(), *rows])

    def get_query_samples(self, settings: Settings) -> list[Sample]:
        """One sample for each row of the queries, by query index. It includes the holdout rows."""
        return self._sample_cache.get_samples(settings.task, self.queries)

    def get_query_sample(self, settings: Settings, query_index: int) -> Sample:
        return self._sample_cache.get_sample(settings.task, self.queries, query_index)

    def get_sample(self, settings: Settings, table: Table, index: int) -> Sample:
        """The sample for one row of `table`, which is `queries` or a value of `files`."""
        return self._sample_cache.get_sample(settings.task, table, index)

    def get_ordered_samples(self, settings: Settings) -> list[Sample]:
        """The queries in `query_order`."""
        samples = self.get_query_samples(settings)
        return [samples[index] for index in self.query_order]

    def get_demo_samples(self, settings: Settings) -> list[Sample]:
        """One sample for each row of `get_demo_pool`."""
        pinned = settings.demos.pinned
        if pinned is None:
            return self.get_unpinned_samples(settings)
        return self._sample_cache.get_samples(settings.task, self._get_pinned_table(pinned))

    def get_unpinned_samples(self, settings: Settings) -> list[Sample]:
        """One sample for each row of `get_unpinned_pool`."""
        table = self.build_table("demos", settings.demos)
        samples = self._sample_cache.get_samples(settings.task, table)
        holdout_samples = [self.get_query_sample(settings, index) for index in self.holdout_rows]
        return holdout_samples + [samples[index] for index in self._get_pool_indices(table)]

    def get_gold_settings(self, settings: Settings) -> Settings:
        """`settings` with the session's task if `task.choices` is equal, so that cached samples are reused."""
        if settings.task.choices != self.session.task.choices:
            return settings
        return settings.model_copy(update={"task": self.session.task})

    def get_labels(self, settings: Settings) -> dict[str, str]:
        """The candidate labels, keyed by `normalize_label`. The most frequent spelling of each label is used."""
        if settings.task.labels is not None:
            return {normalize_label(label): label.strip() for label in settings.task.labels}
        key = repr(settings.demos)
        if key not in self._labels_cache:
            self._labels_cache[key] = self._collect_labels(settings.demos)
        return self._labels_cache[key]

    def copy_with_config(self, raw_config: RawConfig, path: Path | None = None) -> Experiment:
        """An unvalidated experiment for `raw_config` that reuses this one's loaded files and their samples.

        `path` must be in the same directory as `self.path`, since file names are relative to it.
        """
        experiment = Experiment(path or self.path, parse_session(raw_config), dict(self.files))
        experiment._sample_cache.inherit_samples(self._sample_cache, list(experiment.files.values()))
        return experiment

    def rebuild_without_validation(self, raw_config: RawConfig) -> Experiment:
        """Skips row parsing, for per-keystroke edits. `raw_config` must be valid and must not change any gold."""
        experiment = self.copy_with_config(raw_config)
        session = experiment.session
        for key in (_get_source_key("queries", session.queries), _get_source_key("demos", session.demos)):
            if table := self._table_cache.get(key):
                experiment._table_cache[key] = table
                experiment._sample_cache.inherit_samples(self._sample_cache, [table])
        experiment._labels_cache.update(self._labels_cache)
        experiment.queries.holdout_cache.update(self.queries.holdout_cache)
        return experiment

    def _load_table(self, name: str, read_file: Callable[[Path, str], Table]) -> Table:
        if name not in self.files:
            if self.is_snapshot:
                raise InputError(f"The run's snapshot has no copy of {name}.")
            self.files[name] = read_file(self.path.parent, name)
        return self.files[name]

    def _get_pinned_table(self, rows: list[Row]) -> Table:
        return self._table_cache.setdefault(repr(rows), Table("demos.pinned", rows))

    def _get_pool_indices(self, table: Table) -> Sequence[int]:
        """The indices of the rows of `table` whose gold is not in `task.missing`."""
        task = self.session.task
        if not task.missing:
            return range(len(table.rows))
        if table not in self._pool_indices_cache:
            markers = set(task.missing)
            self._pool_indices_cache[table] = [
                index for index, row in enumerate(table.rows) if markers.isdisjoint(get_raw_gold(row, task.gold))
            ]
        return self._pool_indices_cache[table]

    def _draw_holdout(self, count: int) -> list[int]:
        """The result depends only on the indices and gold answers of the rows."""
        if not count:
            return []
        task = self.session.task
        seed = self.session.demos.holdout_seed
        cache = self.queries.holdout_cache
        key = repr((count, seed, task.gold, task.kind, task.names, task.missing, task.decimal_separator))
        if key not in cache:
            samples = self.query_samples
            indices = [index for index, sample in enumerate(samples) if sample.gold]
            if task.kind_spec.has_labels:
                groups = [get_holdout_group(samples[index].gold[0]) for index in indices]
            else:
                groups = [""] * len(indices)
            positions = sample_holdout(groups, min(count, len(indices)), seed)
            cache[key] = [indices[position] for position in positions]
        return cache[key]

    def _collect_labels(self, demos: Demos) -> dict[str, str]:
        """The labels in `task.names`, the queries, the unpinned pool and the pinned demos, sorted by spelling."""
        settings = self.session.model_copy(update={"demos": demos})
        counts = Counter(settings.task.names.values())
        # A label depends only on the gold cell, so one query for each distinct cell is parsed.
        for query_index, row_count in self.queries.count_distinct_cells(settings.task.gold or "").items():
            for answer in self.get_query_sample(settings, query_index).gold:
                counts[answer] += row_count
        pinned_samples = self.get_demo_samples(settings) if demos.pinned else []
        demo_samples = chain(self.get_unpinned_samples(settings), pinned_samples)
        counts.update(answer for sample in demo_samples for answer in sample.gold)
        labels: dict[str, str] = {}
        for spelling, _ in counts.most_common():
            labels.setdefault(normalize_label(spelling), spelling)
        return dict(sorted(labels.items(), key=lambda item: item[1]))

    def _get_distinct_labels(self, settings: Settings) -> tuple[str, ...]:
        """Empty unless the demo pool of `settings` has different labels from the session's pool."""
        if not settings.task.kind_spec.has_labels or settings.demos == self.session.demos:
            return ()
        labels = self.get_labels(settings)
        session_labels = self.get_labels(settings.model_copy(update={"demos": self.session.demos}))
        return () if labels == session_labels else tuple(labels.values())


def _get_source_key(section: str, source: Source) -> str:
    """Equal for sources that select the same rows. Reader settings cannot differ within an experiment."""
    return repr((section, source.table_name, source.rows, source.digest))
