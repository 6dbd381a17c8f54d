"""Insert, replace, remove and move the query and demo rows of a draft."""

from collections.abc import Sequence

from workbench.config.arms import get_swept_keys
from workbench.config.field_metadata import Trait
from workbench.config.schema import Row, list_keys
from workbench.data.sample import Sample
from workbench.errors import InputError
from workbench.experiment.row_changes import RowEditFunction, build_row_changes
from workbench.methods.demos.pipeline import rank_demo_pool
from workbench.methods.demos.pool import DemoPool
from workbench.session.draft import Draft


class QueryEditor:
    row_type_name = "query"

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.experiment = draft.experiment
        self.rows = self.experiment.queries.rows

    def get_sample(self, index: int) -> Sample:
        return self.experiment.get_query_sample(self.experiment.session, index)

    def insert_row(self, index: int, row: Row) -> None:
        self._apply_change(lambda rows: rows.insert(index, row))

    def replace_row(self, index: int, row: Row, undo_group: str | None = None) -> None:
        """Consecutive edits with the same `undo_group` are merged into one undo step."""
        self._apply_change(lambda rows: rows.__setitem__(index, row), undo_group)

    def remove_row(self, index: int) -> None:
        self._apply_change(lambda rows: rows.pop(index))

    def move_row(self, index: int, target_index: int) -> None:
        self._apply_change(lambda rows: rows.insert(target_index, rows.pop(index)))

    def _apply_change(self, mutate_rows: RowEditFunction, undo_group: str | None = None) -> None:
        self.draft.set_values(build_row_changes(self.draft.experiment, "queries", mutate_rows), undo_group)


class DemoEditor:
    """Edits the demos in the prompt, and pins them. A new or changed demo is also written to the demo pool."""

    row_type_name = "demo"

    def __init__(self, draft: Draft, previewed_indices: Sequence[int] = ()) -> None:
        """If a method selects or orders the demos, `previewed_indices` contains their indices in the pool."""
        self.draft = draft
        experiment = draft.experiment
        session = experiment.session
        pool = DemoPool(experiment, session)
        ranking = rank_demo_pool(pool)
        self.shot_count = session.get_shot_count(len(pool.samples))
        is_static = session.selector_spec.is_static and session.order_spec.is_identity and not session.leave_out
        self.is_method_selected = not is_static
        shown_indices: Sequence[int]
        if is_static:
            shown_indices = ranking[: session.requested_shot_count]
        elif session.selector_spec.uses_unlabelled_text:
            shown_indices = []
        else:
            shown_indices = previewed_indices
        self._samples = [pool.samples[index] for index in shown_indices if index < len(pool.samples)]
        self.rows = [sample.row for sample in self._samples]
        # An arm whose `shots` exceeds `len(self.rows)` uses the next demos in `ranking`.
        self._unshown_rows = [pool.samples[index].row for index in ranking if index not in shown_indices]
        self._min_pinned_count = 0
        if "shots" in get_swept_keys(session):
            self._min_pinned_count = max(arm.settings.shots or 0 for arm in experiment.arms)
        self._source_rows = experiment.build_table("demos", session.demos).rows
        self._unpinned_count = len(experiment.get_unpinned_pool(session).rows)

    def get_sample(self, index: int) -> Sample:
        return self._samples[index]

    def insert_row(self, index: int, row: Row) -> None:
        pool_changes = build_row_changes(self.draft.experiment, "demos", lambda rows: rows.append(row))
        self._pin_rows([*self.rows[:index], row, *self.rows[index:]], pool_changes)

    def replace_row(self, index: int, row: Row) -> None:
        pool_changes = self._build_pool_replacement(self.rows[index], row)
        self._pin_rows([*self.rows[:index], row, *self.rows[index + 1 :]], pool_changes)

    def remove_row(self, index: int) -> None:
        self._pin_rows([*self.rows[:index], *self.rows[index + 1 :]], {})

    def move_row(self, index: int, target_index: int) -> None:
        rows = list(self.rows)
        rows.insert(target_index, rows.pop(index))
        self._pin_rows(rows, {})

    def resample_demos(self) -> None:
        """Unpin the demos, and sample new ones with the next seed."""
        changes: dict[str, object] = {}
        if self._unpinned_count:
            shot_count = min(self.shot_count, self._unpinned_count)
            next_seed = self.draft.experiment.session.seed + 1
            changes = {"demos.pinned": None, "shots": shot_count or None, "seed": next_seed}
        self.draft.set_values(changes)

    def _build_pool_replacement(self, old_row: Row, new_row: Row) -> dict[str, object]:
        """Return the changes that replace `old_row` in its source: the demo table or the held-out queries."""
        experiment = self.draft.experiment
        if old_row in self._source_rows:
            demo_index = self._source_rows.index(old_row)
            return build_row_changes(experiment, "demos", lambda rows: rows.__setitem__(demo_index, new_row))
        query_index = next((index for index, row in experiment.holdout_rows.items() if row == old_row), None)
        if query_index is None:
            return {}
        return build_row_changes(experiment, "queries", lambda rows: rows.__setitem__(query_index, new_row))

    def _pin_rows(self, rows: list[Row], pool_changes: dict[str, object]) -> None:
        if self.is_method_selected and not self.rows:
            raise InputError(
                "'selection' or 'order' selects these demos, and there are none to pin. Change that setting."
            )
        pinned_rows = rows + self._unshown_rows[: max(0, self._min_pinned_count - len(rows))]
        method_resets = dict.fromkeys(list_keys(Trait.DEMO_CHOICE))
        self.draft.set_values({"demos.pinned": pinned_rows, "shots": len(rows), **method_resets, **pool_changes})
