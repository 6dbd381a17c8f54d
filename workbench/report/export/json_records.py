"""The public JSON of the commands and of `api.Result.report`.

Every key is a literal, so that renaming a Python field cannot change the output.
"""

from collections.abc import Sequence
from typing import Any

from workbench.report.analysis.run_comparison import RunComparison
from workbench.report.provenance import build_identity_record, list_seeds
from workbench.report.replay_diff import ReplayDiff
from workbench.report.report import Report
from workbench.report.tables.cross_model import Survey
from workbench.stats.comparison import Transition
from workbench.stats.confusion import ConfusionMatrix
from workbench.stats.numerical_noise import NumericalNoise
from workbench.stats.summary import ArmResult, Summary
from workbench.stats.sweeps.depth_map import DepthMap
from workbench.stats.sweeps.label_effects import LabelEffect, compute_label_effects
from workbench.stats.sweeps.replicates import Replicates, compute_replicates
from workbench.stats.sweeps.seeds import SeedEffect, compute_seed_effects, find_best_setting
from workbench.store.pruning import CacheUsage
from workbench.store.records.progress import ModelRecord, SearchRecord
from workbench.store.records.run import Run
from workbench.store.runners import RunnerRecord
lazy from workbench.report.diagnostics import Diagnostic
lazy from workbench.runner.cost_estimate import CostEstimate

type Record = dict[str, Any]

AVERAGED_MEASURES = ("calls", "tokens", "reusable", "seconds", "recall", "recall_by_chance", "recall_by_bm25")
TRANSITION_KEYS = {
    Transition.STILL_CORRECT: "right_right",
    Transition.BROKEN: "broken",
    Transition.FIXED: "fixed",
    Transition.INCORRECT_CHANGED: "wrong_other",
    Transition.INCORRECT_UNCHANGED: "wrong_same",
    Transition.UNSCORED: "unscored",
}


def build_run_record(run: Run) -> Record:
    return {
        "run": run.id,
        "status": run.status,
        "name": run.name,
        "note": run.note,
        "created": run.created_at.isoformat(),
        "session": str(run.session_path),
        "model": run.model,
        "queries": run.query_count,
        "error": run.progress.error,
    }


def build_report_record(report: Report) -> Record:
    progress = report.run.progress
    summary = report.summary
    best_setting = find_best_setting(summary)
    return build_run_record(report.run) | {
        "answered": summary.query_count,
        "decided": progress.is_decided,
        "provisional": not summary.is_final,
        "metric": summary.metric,
        "baseline": summary.baseline.name,
        "best": summary.best_result and summary.best_result.arm.name,
        "verdict": report.headline,
        "findings": report.findings,
        "notices": report.notices,
        "setups": [build_identity_record(identity) for identity in progress.model_identities],
        "models": [_build_model_record(model) for model in progress.models],
        "seeds": list_seeds(report.experiment),
        "versions": progress.versions,
        "replay": report.replay_diff and _build_replay_record(report.replay_diff),
        "noise": progress.noise and _build_noise_record(progress.noise),
        "tokens": progress.token_counts,
        "seconds": progress.elapsed_seconds,
        "arms": [_build_arm_record(summary, result) for result in summary.arm_results],
        "depth_maps": [_build_depth_map_record(depth_map) for depth_map in report.depth_maps],
        "search": progress.search and _build_search_record(progress.search, has_gain=report.has_search_gain),
        "replicates": [_build_replicates_record(replicates) for replicates in compute_replicates(summary)],
        "label_effects": [_build_label_effect_record(effect) for effect in compute_label_effects(summary)],
        "best_across_seeds": best_setting.name if best_setting and not best_setting.not_outperformed_names else None,
        "across_seeds": [_build_seed_effect_record(effect) for effect in compute_seed_effects(summary)],
    }


def _build_model_record(model: ModelRecord) -> Record:
    return {
        "name": model.name,
        "revision": model.revision,
        "commit": model.commit,
        "setup": build_identity_record(model.identity),
        "template": model.template_digest,
        "parameters": model.parameter_count,
    }


def _build_replay_record(diff: ReplayDiff) -> Record:
    return {
        "of": diff.original_run_id,
        "compared": diff.compared_count,
        "complete": diff.is_complete,
        "moved": [
            {"arm": change.arm_name, "query": change.query_index, "before": change.original, "after": change.replayed}
            for change in diff.changes
        ],
        "drift": diff.max_logprob_drift,
        "differences": diff.setup_differences,
        "identical": diff.is_identical,
    }


def _build_noise_record(noise: NumericalNoise) -> Record:
    return {"checked": noise.checked_count, "flipped": noise.flipped_count, "drift": noise.max_drift}


def _build_arm_record(summary: Summary, result: ArmResult) -> Record:
    arm_score = result.arm_score
    comparison = result.comparison
    confusion = summary.build_confusion_matrix(result)
    measure_means = {measure: summary.compute_measure_mean(measure, result) for measure in AVERAGED_MEASURES}
    return {
        "name": result.arm.name,
        "baseline": result.baseline.name,
        "n": arm_score.sample_size,
        "score": arm_score.score,
        "score_interval": arm_score.interval,
        "accuracy_change": result.zero_shot_difference,
        "prediction_change": comparison.flip_rate,
        "divergence": comparison.divergence,
        "scores": summary.get_metric_scores(result),
        "recall_by_label": confusion and confusion.recall,
        "confusion": confusion and _build_confusion_record(confusion),
        "difference": comparison.difference,
        "difference_interval": None if result.is_baseline else comparison.interval,
        "fixed": comparison.fixed_count,
        "broken": comparison.broken_count,
        "flows": {key: comparison.transition_counts[transition] for transition, key in TRANSITION_KEYS.items()},
        "unparsed": arm_score.unparsed_count,
        "too_long": arm_score.too_long_count,
        "refused": arm_score.refused_count,
        "p": result.p,
        "p_adjusted": result.p_adjusted,
        "p_wilcoxon": None if result.is_baseline else comparison.p_wilcoxon,
        "means": {measure: mean for measure, mean in measure_means.items() if mean is not None},
    }


def _build_confusion_record(confusion: ConfusionMatrix) -> Record:
    """Counts by gold label and then by prediction. The key of an unparsed reply is the empty string."""
    return {
        gold: {prediction or "": count for prediction, count in counts.items()}
        for gold, counts in confusion.counts.items()
    }


def _build_depth_map_record(depth_map: DepthMap) -> Record:
    return {
        "name": depth_map.name,
        "baseline": depth_map.baseline,
        "score": depth_map.score,
        "difference": depth_map.difference,
        "difference_interval": depth_map.interval,
        "p_adjusted": depth_map.p_adjusted,
        "cells": [
            {"length": length, "depth": depth, "arm": result.arm.name, "score": result.arm_score.score}
            for (length, depth), result in depth_map.cells.items()
        ],
        "references": {kind: result.arm_score.score for kind, result in depth_map.reference_results.items()},
    }


def _build_search_record(search: SearchRecord, *, has_gain: bool) -> Record:
    return {
        "candidates": search.candidate_count,
        "queries": search.query_count,
        "seconds": search.elapsed_seconds,
        "stale": search.stale_query_count,
        "stale_in": list(search.stale_run_ids),
        "better": has_gain,
    }


def _build_replicates_record(replicates: Replicates) -> Record:
    return {
        "name": replicates.name,
        "scores": replicates.scores,
        "draws": replicates.draw_count,
        "by_redraw": replicates.flip_rate_across_seeds,
        "by_setting": replicates.flip_rate_against_baseline,
        "mean": replicates.mean,
        "spread": replicates.standard_deviation,
    }


def _build_label_effect_record(effect: LabelEffect) -> Record:
    slope, intercept, r_squared = effect.fit or (None, None, None)
    return {
        "name": effect.name,
        "gler": effect.gler,
        "sensitivity": slope,
        "intercept": intercept,
        "r_squared": r_squared,
    }


def _build_seed_effect_record(effect: SeedEffect) -> Record:
    return {
        "name": effect.name,
        "baseline": effect.baseline,
        "differences": effect.differences.tolist(),
        "p_adjusted": effect.p_adjusted,
    }


def build_comparisons_record(pairs: Sequence[RunComparison]) -> Record:
    return {
        "regression": any(pair.is_regression for pair in pairs),
        "pairs": [_build_pair_record(pair) for pair in pairs],
    }


def _build_pair_record(pair: RunComparison) -> Record:
    comparison = pair.comparison
    return {
        "arms": pair.names,
        "n": pair.arm_scores[1].sample_size,
        "shared": pair.shared_count,
        "lost": pair.first_only_count,
        "metric": comparison.metric,
        "scores": pair.scores,
        "difference": comparison.difference,
        "difference_interval": comparison.interval,
        "prediction_change": comparison.flip_rate,
        "fixed": comparison.fixed_count,
        "broken": comparison.broken_count,
        "p": comparison.p,
        "p_adjusted": pair.p_adjusted,
        "regression": pair.is_regression,
        "differences": pair.differences,
    }


def build_survey_record(survey: Survey, run_ids: Sequence[int]) -> Record:
    return {
        "runs": run_ids,
        "cells": [
            {
                "session": cell.session,
                "model": cell.model,
                "arm": cell.arm,
                "score": cell.score,
                "change": cell.zero_shot_difference,
                "flips": cell.flip_rate,
            }
            for cell in survey.cells
        ],
        "models": [
            _build_survey_model_record(survey, model, arm_name)
            for model in survey.models
            for arm_name in survey.arm_names
        ],
        "tests": [
            {
                "session": test.session,
                "arm": test.arm,
                "against": test.baseline,
                "differences": test.differences,
                "p": test.p,
                "p_adjusted": test.p_adjusted,
            }
            for test in survey.tests
        ],
    }


def _build_survey_model_record(survey: Survey, model: str, arm_name: str) -> Record:
    win_count, tie_count, loss_count = survey.count_wins_ties_losses(model, arm_name)
    return {
        "model": model,
        "parameters": survey.parameter_counts[model],
        "arm": arm_name,
        "flips": survey.compute_flip_rate(model, arm_name),
        "wins": win_count,
        "ties": tie_count,
        "losses": loss_count,
    }


def build_cost_estimate_record(estimate: CostEstimate) -> Record:
    return {
        "arms": estimate.arm_count,
        "queries": estimate.query_count,
        "calls": estimate.call_count,
        "tokens": estimate.token_count,
        "seconds": estimate.seconds,
    }


def build_cache_usage_record(usage: CacheUsage) -> Record:
    return {"model": usage.model, "results": usage.result_count, "size": usage.size_bytes, "newest": usage.newest_date}


def build_runner_record(runner: RunnerRecord) -> Record:
    return {"id": runner.id, "host": runner.hostname, "pid": runner.pid, "device": runner.device, "model": runner.model}


def build_diagnostic_record(diagnostic: Diagnostic) -> Record:
    return {
        "subject": diagnostic.subject,
        "state": diagnostic.state,
        "text": diagnostic.message,
        "fix": diagnostic.fix_command,
    }
