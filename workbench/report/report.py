"""A snapshot of a run's results, and the reader that builds it from the store."""

from dataclasses import dataclass
from functools import cached_property

from workbench.experiment.experiment import Experiment
from workbench.experiment.query_keys import RepeatIndex
from workbench.report.formatting import format_query_count
from workbench.report.messages import search
from workbench.report.messages.conclusions import format_headline, list_findings
from workbench.report.messages.label_effects import list_label_findings
from workbench.report.messages.notices import list_notices
from workbench.report.replay_diff import ReplayDiff, compute_replay_diff
from workbench.report.tables.layout import Table
from workbench.report.tables.supplementary import build_supplementary_tables
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.stats.summary import Summary
from workbench.stats.sweeps.depth_map import DepthMap, build_depth_maps
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.records.run import Run


@dataclass(frozen=True)
class Report:
    run: Run
    experiment: Experiment
    summary: Summary
    replay_diff: ReplayDiff | None = None

    @property
    def heading(self) -> str:
        """The run's id, title, model, device and status on one line."""
        run = self.run
        heading_fields = [f"Run {run.id}", run.title, run.model]
        if identities := run.progress.model_identities:
            heading_fields += [identities[0].device, identities[0].dtype]
        status = "decided" if run.progress.is_decided else run.status
        heading_fields.append(f"{status}, {self.summary.query_count:,} of {format_query_count(run.query_count)}")
        return " · ".join(heading_fields)

    @cached_property
    def headline(self) -> str:
        """The main conclusion in one sentence. It is `verdict` in the public JSON."""
        if search_record := self.run.progress.search:
            return search.format_search_headline(search_record, self.summary)
        if self.replay_diff:
            return self.replay_diff.format_summary()
        return format_headline(self.summary)

    @property
    def has_search_gain(self) -> bool:
        return self.run.progress.search is not None and search.has_gain(self.summary)

    @cached_property
    def findings(self) -> list[str]:
        if search_record := self.run.progress.search:
            return search.list_search_findings(search_record, self.summary)
        if self.run.status == "running" and not self.summary.query_count:
            return ["The figures appear once every arm has answered the first query."]
        replay_lines = self.replay_diff.format_lines() if self.replay_diff else []
        return [*replay_lines, *list_label_findings(self.summary), *list_findings(self.summary)]

    @cached_property
    def supplementary_tables(self) -> list[Table]:
        return build_supplementary_tables(self.run, self.summary)

    @cached_property
    def depth_maps(self) -> list[DepthMap]:
        return build_depth_maps(self.summary)

    @cached_property
    def notices(self) -> list[str]:
        return list_notices(self.run, self.summary)

    @property
    def staleness_notices(self) -> list[str]:
        """The subset of `notices` about held-out queries that an earlier search used."""
        return search.list_staleness_notices(self.run.progress.search)


class ReportReader:
    """Builds reports incrementally: `read_report` reads only the predictions after `last_prediction_id`."""

    def __init__(self, store: Store, run_id: int) -> None:
        self.store = store
        self.run = runs.get_run(store, run_id)
        self.experiment = runs.load_experiment(store, self.run)
        self.outcome_matrix = self._create_outcome_matrix()
        self.last_prediction_id = 0

    def read_report(self, baseline: str | None = None, axis: str | None = None) -> Report:
        # The status is read before the predictions, so a run with status "done" has all of them.
        self._reload_run()
        run = self.run
        is_searching = run.options.search_seconds and not run.progress.search
        if not is_searching:
            outcomes, self.last_prediction_id = predictions.read_outcomes(self.store, run.id, self.last_prediction_id)
            self.outcome_matrix.add_outcomes(outcomes)
        summary = Summary(self.experiment, self.outcome_matrix, is_final=self._is_final(), baseline=baseline, axis=axis)
        has_ended = run.status != "running" and run.progress.prediction_count > 0
        replay_diff = compute_replay_diff(self.store, run) if has_ended else None
        return Report(run, self.experiment, summary, replay_diff)

    def _reload_run(self) -> None:
        previous_digest = self.run.snapshot_digest
        self.run = runs.get_run(self.store, self.run.id)
        # A search replaces the run's experiment when it adds its best candidate as an arm.
        if self.run.snapshot_digest != previous_digest:
            self.experiment = runs.load_experiment(self.store, self.run)
            self.outcome_matrix = self._create_outcome_matrix()
            self.last_prediction_id = 0

    def _create_outcome_matrix(self) -> OutcomeMatrix:
        query_order = self.experiment.query_order[: self.run.query_count]
        return OutcomeMatrix(self.run.arm_count, query_order, RepeatIndex(self.experiment).compute_key)

    def _is_final(self) -> bool:
        """Batch calibration rewrites predictions when the run ends, so such a run must also have status "done"."""
        if self.outcome_matrix.completed_query_count != self.run.query_count:
            return False
        is_recalibrated = any(arm.settings.calibration_spec.uses_all_queries for arm in self.experiment.arms)
        return self.run.status == "done" or not is_recalibrated
