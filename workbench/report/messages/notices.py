"""Notices about conditions that limit the validity of a run's scores."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from workbench.report.formatting import (
    format_count,
    format_list,
    format_percent,
    format_query_count,
    quote_arm_name,
    truncate_to_line,
)
from workbench.report.messages.search import list_staleness_notices
from workbench.stats.summary import ArmResult, Summary
from workbench.store.records.run import Run
from workbench.store.untrusted import UNTRUSTED_MESSAGE, is_untrusted

DOMINANT_ANSWER_FRACTION = 0.9
MIN_QUERIES_FOR_DOMINANT_ANSWER = 20  # A smaller sample often has one dominant answer by chance.
MAX_DOMINANT_ANSWER_NOTICES = 2
MIN_LABEL_MASS = 0.2
NEAR_MISS_THRESHOLD = 0.5  # the minimum score on `MetricSpec.near_miss_metric`
MAX_LISTED_ARMS = 4
MAX_ARM_LIST_LENGTH = 100  # characters


def list_notices(run: Run, summary: Summary) -> list[str]:
    notices = []
    if run.stall_reason:
        notices.append(f"{run.stall_reason}.")
    if is_untrusted(run.progress):
        notices.append(UNTRUSTED_MESSAGE)
    notices += list_staleness_notices(run.progress.search)
    notices += run.progress.notice_texts
    notices += _list_result_notices(summary)
    notices += _check_numerical_noise(run)
    return notices


def _list_result_notices(summary: Summary) -> list[str]:
    """The distinct notices of all checks: first those about the answers, then those about the data and settings."""
    if not summary.query_count:
        return []
    checks = (
        _check_identical_prompts,
        _check_dominant_answers,
        _check_label_mass,
        _check_failed_replies,
        _check_near_misses,
        _check_demo_leakage,
        _check_query_rows,
        _check_retrieval,
        _check_batch_calibration,
        _check_ablation_controls,
    )
    return list(dict.fromkeys(notice for check in checks for notice in check(summary)))


def _check_identical_prompts(summary: Summary) -> Iterator[str]:
    """Report arms with different settings that sent the same requests."""
    arms_by_fingerprints: dict[bytes, dict[str, str]] = defaultdict(dict)
    for result in summary.arm_results:
        if result.arm_score.answered_count:
            fingerprints = summary.outcome_matrix.fingerprints[result.index, : summary.query_count].tobytes()
            arms_by_fingerprints[fingerprints].setdefault(result.arm.config_hash, quote_arm_name(result.arm.name))
    identical_arm_groups = [list(names.values()) for names in arms_by_fingerprints.values() if len(names) > 1]
    if not identical_arm_groups:
        return
    notice = f"{format_list(identical_arm_groups[0])} render to the same tokens, so their agreement means nothing."
    if len(identical_arm_groups) > 1:
        notice += f" So do {format_count(len(identical_arm_groups) - 1, 'other group')} of arms."
    yield notice


def _check_dominant_answers(summary: Summary) -> Iterator[str]:
    """Report arms whose most frequent answer reaches `DOMINANT_ANSWER_FRACTION` and exceeds its gold frequency."""
    matrix = summary.outcome_matrix
    notices_by_arm = {}
    for name, result in _get_unique_results(summary).items():
        if result.arm_score.answered_count < MIN_QUERIES_FOR_DOMINANT_ANSWER:
            continue
        columns = np.flatnonzero(matrix.is_answered[result.index, : summary.query_count])
        answer_counts = np.bincount(matrix.predictions[result.index, columns])
        answer_code = int(answer_counts.argmax())
        answer = matrix.answers[answer_code]
        answer_fraction = answer_counts.max() / len(columns)
        gold_fraction = np.mean(matrix.gold[result.index, columns] == answer_code)
        if answer is not None and answer_fraction >= DOMINANT_ANSWER_FRACTION and answer_fraction > gold_fraction:
            notices_by_arm[name] = f"{name} answers '{answer}' to {format_percent(answer_fraction)} of the queries."
    yield from list(notices_by_arm.values())[:MAX_DOMINANT_ANSWER_NOTICES]
    if remaining_names := list(notices_by_arm)[MAX_DOMINANT_ANSWER_NOTICES:]:
        yield f"Nearly every query also gets one answer in {format_list(remaining_names)}."


def _check_near_misses(summary: Summary) -> Iterator[str]:
    """Report answers with score 0 whose overlap with the gold answer is at least `NEAR_MISS_THRESHOLD`."""
    matrix = summary.outcome_matrix
    overlap_metric = summary.metric_spec.near_miss_metric
    if overlap_metric is None or overlap_metric not in matrix.measures:
        return
    arm_names = {result.index: name for name, result in _get_unique_results(summary).items()}
    is_wrong = matrix.scores[:, : summary.query_count] == 0
    is_near_gold = matrix.measures[overlap_metric][:, : summary.query_count] >= NEAR_MISS_THRESHOLD
    near_misses = [
        (arm_index, column)
        for arm_index, column in np.argwhere(is_wrong & is_near_gold).tolist()
        if arm_index in arm_names
    ]
    if not near_misses:
        return
    query_count = len({column for _, column in near_misses})
    example = matrix.get_outcome(*near_misses[0])
    prediction = truncate_to_line(example.prediction or "", 40)
    gold = truncate_to_line(example.gold or "", 40)
    yield (
        f"For {format_query_count(query_count)}, an answer counts as wrong but is near the gold: in "
        f"{arm_names[example.arm_index]}, '{prediction}' for '{gold}'. If it is right, "
        "add it to the gold: in the app, press g among that arm's queries."
    )


def _check_label_mass(summary: Summary) -> Iterator[str]:
    low_mass_arms = []
    for name, result in _get_unique_results(summary).items():
        masses = summary.outcome_matrix.get_measure("mass", result.index)
        if len(masses) and masses.mean() < MIN_LABEL_MASS:
            low_mass_arms.append(f"{name} ({format_percent(masses.mean())})")
    if low_mass_arms:
        yield (
            f"The labels hold little probability in {format_list(low_mass_arms)}: "
            "the model would rather say something else."
        )


def _check_failed_replies(summary: Summary) -> Iterator[str]:
    results = _get_unique_results(summary)
    failed_retrieval_counts = _count_flagged_queries(summary, "retrieval_failed")
    unfinished_counts = _count_flagged_queries(summary, "unfinished")
    unparsed_counts = {
        name: result.arm_score.unparsed_count - failed_retrieval_counts[name] - unfinished_counts[name]
        for name, result in results.items()
    }
    refused_counts = {name: result.arm_score.refused_count for name, result in results.items()}
    yield from _describe_arm_counts(
        "Queries that the server refused are left out, and 'workbench resume' asks them again", refused_counts
    )
    yield from _describe_arm_counts("Reasoning that never reached an answer counts as wrong", unfinished_counts)
    yield from _describe_arm_counts("Replies that could not be parsed count as wrong", unparsed_counts)
    yield from _describe_arm_counts("Retrievals that gave no usable pages count as wrong", failed_retrieval_counts)
    truncated_counts = _count_flagged_queries(summary, "cut_off")
    yield from _describe_arm_counts("Replies were cut off at 'max_new_tokens'", truncated_counts)


def _check_demo_leakage(summary: Summary) -> Iterator[str]:
    if leaked_count := max(_count_flagged_queries(summary, "is_demo").values()):
        subject = format_count(leaked_count, "query is", "queries are")
        yield f"{subject} also a demo, or a demo's passage. It is left out there."


def _check_query_rows(summary: Summary) -> Iterator[str]:
    """Report empty, repeated and unlabelled queries."""
    if empty_count := max(_count_flagged_queries(summary, "empty").values()):
        subject = format_count(empty_count, "query has", "queries have")
        yield f"{subject} no text. Empty queries are asked like any other."
    distinct_count = len(summary.outcome_matrix.drop_repeats(np.arange(summary.query_count)))
    if repeat_count := summary.query_count - distinct_count:
        subject = format_count(repeat_count, "query repeats", "queries repeat")
        yield f"{subject} another. Scores count every row; fixed, broken, change and p count a repeated query once."
    arm_score = max(summary.arm_results, key=lambda result: result.arm_score.answered_count).arm_score
    if arm_score.answered_count and not len(arm_score.scores):
        yield "The queries have no gold answers, so there are flips but no accuracy."
    elif unlabelled_count := arm_score.answered_count - len(arm_score.scores):
        subject = format_count(unlabelled_count, "query has", "queries have")
        yield f"{subject} no gold answer: counted for flips, but not scored."


def _check_retrieval(summary: Summary) -> Iterator[str]:
    if missing_gold_count := max(_count_flagged_queries(summary, "no_gold_page").values()):
        query_count_text = format_query_count(missing_gold_count)
        yield f"No gold page was found for {query_count_text}: those have no recall, and no reminder before one."
    all_gold_counts = _count_flagged_queries(summary, "all_gold")
    yield from _describe_arm_counts("Gold passages alone fill the length, so depth does nothing", all_gold_counts)
    settings_with_recall = [
        result.arm.settings
        for result in summary.arm_results
        if summary.compute_measure_mean("recall", result) is not None
    ]
    if any(not settings.task.evidence and not settings.length for settings in settings_with_recall):
        yield "For recall, every page that holds the answer counts as gold. 'task.evidence' names them exactly."


def _check_batch_calibration(summary: Summary) -> Iterator[str]:
    if not all(summary.is_stable(result.arm) for result in summary.arm_results):
        yield "Batch calibration rests on the queries so far: its answers can change, and it gets no verdict yet."


def _check_ablation_controls(summary: Summary) -> Iterator[str]:
    """Report ablations whose baseline is neither the same ablation nor its control."""
    for result in summary.arm_results:
        ablation = result.arm.settings.ablation
        control = result.arm.settings.ablation_spec.control
        baseline_ablation = result.baseline.settings.ablation
        if result.arm.shows_demos and control and baseline_ablation not in (ablation, control):
            yield f"{ablation} differs from {baseline_ablation} in more than one way. Its control is {control}."


def _check_numerical_noise(run: Run) -> Iterator[str]:
    low_precision_dtypes = sorted({identity.dtype for identity in run.progress.model_identities} - {"float32"})
    noise = run.progress.noise
    if noise and noise.checked_count:
        drift = "" if noise.max_drift is None else f", and log-probabilities moved by up to {noise.max_drift:.2f}"
        flip_count_text = f"{noise.flipped_count} of {noise.checked_count} answers changed"
        yield f"Noise floor in {format_list(low_precision_dtypes)}: computed alone, {flip_count_text}{drift}."
    elif low_precision_dtypes and run.status != "running" and run.progress.prediction_count:
        dtypes = format_list(low_precision_dtypes)
        yield f"Rounding in {dtypes} can flip answers. This run ended before that was measured."


def _get_unique_results(summary: Summary) -> dict[str, ArmResult]:
    """The first result for each `config_hash`, by its quoted name."""
    entries_by_hash: dict[str, tuple[str, ArmResult]] = {}
    for name, result in summary.distinct_results.items():
        entries_by_hash.setdefault(result.arm.config_hash, (quote_arm_name(name), result))
    return dict(entries_by_hash.values())


def _count_flagged_queries(summary: Summary, flag: str) -> dict[str, int]:
    """For each arm, the number of outcomes that have the measure `flag`."""
    return {
        name: len(summary.outcome_matrix.get_measure(flag, result.index))
        for name, result in _get_unique_results(summary).items()
    }


def _describe_arm_counts(subject: str, counts_by_arm: dict[str, int]) -> Iterator[str]:
    """Yield one sentence with the non-zero `counts_by_arm`, if any, or their total if the list exceeds a limit."""
    entries = [f"{count} in {name}" for name, count in counts_by_arm.items() if count]
    if len(entries) > MAX_LISTED_ARMS or sum(map(len, entries)) > MAX_ARM_LIST_LENGTH:
        yield f"{subject}: {sum(counts_by_arm.values()):,} in {format_count(len(entries), 'arm')}."
    elif entries:
        yield f"{subject}: {format_list(entries)}."
