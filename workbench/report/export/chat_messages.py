"""An arm's prompt as chat messages for production code, with the other settings that its score depends on."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from workbench.config.arms import Arm, find_arm
from workbench.config.schema import Row, Settings
from workbench.data.input_template import get_template_columns
from workbench.data.sample import Sample
from workbench.data.table import split_cell_values
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.method_checks import adapt_to_chat_endpoint
from workbench.experiment.validation import build_experiment
from workbench.inference.registry import get_backend_for_identity
from workbench.methods.prompt_builder import FewShotExample
from workbench.methods.protocol import PromptRequest
from workbench.methods.solver import ArmSolver
from workbench.prompt.layout import Message
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.report.export.source import ExportSource
from workbench.report.report import Report
from workbench.stats.outcome_matrix import UNANSWERED_STATES
from workbench.store import predictions
from workbench.store.database import Store
from workbench.store.records.prediction import Call
from workbench.utils.serialization import format_json

DEPENDENCIES_KEY = "score_also_depended_on"


def write_messages(source: ExportSource, stream: BinaryIO) -> None:
    stream.write(format_messages_json(source.store, source.report, source.arm_name).encode())


def format_messages_json(store: Store, report: Report, arm_name: str | None) -> str:
    record = build_messages_record(store, report, select_arm(report, arm_name))
    text = format_json(record, indent=2, ensure_ascii=False)
    # JSON leaves DEL and the C1 control characters unescaped, and a terminal would interpret them.
    return re.sub(r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def select_arm(report: Report, arm_name: str | None) -> Arm:
    """The arm called `arm_name`. By default, the result of a search, or else the arm with the highest score."""
    arms = report.experiment.arms
    if arm_name:
        return find_arm(arms, arm_name)
    if report.run.options.search_seconds:
        # The first arm of a search is the user's prompt, and the second is the best candidate.
        return arms[1] if report.has_search_gain else arms[0]
    if scored_results := [result for result in report.summary.arm_results if result.arm_score.score is not None]:
        return max(scored_results, key=lambda result: result.arm_score.score or 0).arm
    if len(arms) > 1:
        raise InputError("The run has no scores, so no best arm exists. Specify --arm.")
    return arms[0]


def build_message_records(messages: Iterable[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]


def build_messages_record(store: Store, report: Report, arm: Arm) -> dict[str, Any]:
    settings = _get_effective_settings(report, arm)
    solver = ArmSolver(report.experiment, _get_template_settings(settings), APPROXIMATE_TOKEN_COUNTER)
    query = _create_placeholder_sample(settings)
    call = _find_representative_call(store, report, arm)
    if solver.has_fixed_demos:
        examples = solver.build_fixed_examples(call.demo_indices if solver.needs_preparation else None)
    else:
        demo = _create_placeholder_sample(settings, prefix="demo ")
        examples = [FewShotExample(0, demo, "{demo answer, and so on for each demo}")]
    request = solver.build_template_request(query, examples)
    has_constant_bias = solver.has_fixed_demos or settings.calibration_spec.uses_all_queries
    summary = report.summary
    arm_score = summary.arm_results[summary.arm_indices[arm]].arm_score
    return {
        "messages": build_message_records(request.chat.messages),
        "placeholders": [text for cell in query.row.values() for text in split_cell_values(cell)],
        "reply_opens_with": request.chat.assistant_prefill or None,
        "labels": solver.get_labels(query) if request.labels else None,
        "label_bias": call.bias if call.bias and has_constant_bias else None,
        "model": settings.model,
        "run": report.run.id,
        "arm": arm.name,
        "metric": summary.metric,
        "score": arm_score.score,
        "n": arm_score.sample_size,
        "provisional": not summary.is_final,
        "shown_to_be_best": summary.best_result is not None and summary.best_result.arm is arm,
        DEPENDENCIES_KEY: list(_describe_dependencies(settings, request, has_fixed_demos=solver.has_fixed_demos)),
    }


def list_score_dependencies(store: Store, report: Report, arm: Arm) -> list[str]:
    """One sentence for each setting that the score of `arm` depends on and that its messages do not reproduce."""
    dependencies: list[str] = build_messages_record(store, report, arm)[DEPENDENCIES_KEY]
    return dependencies


def create_generation_check(report: Report, arm: Arm) -> Experiment:
    """An experiment with two arms: `arm` as it was scored, and its exported messages answered by generation."""
    settings = arm.settings
    if settings.scoring_spec.predicts_query or settings.probes_model or settings.order_spec.scores_candidate_lists:
        raise InputError(f"{arm.name} requires label probabilities, so plain generation cannot check it.")
    generation_arm: dict[str, Any] = {
        "name": "plain generation",
        "answer_by": "generation",
        "cue_in": "user" if settings.resolve_defaults().cue_in == "user" else "demos",
        "calibration": "none",
        "over_tokens": "sum",
    }
    if settings.icr or settings.reminders:
        generation_arm |= {"icr": False, "reminders": 0}
    raw_config = settings.to_raw_config()
    raw_config["queries"] = report.experiment.session.queries.to_raw_config()
    raw_config["arms"] = [{"name": "as scored"}, generation_arm]
    return build_experiment(report.experiment.path, raw_config, report.experiment.files)


def _get_effective_settings(report: Report, arm: Arm) -> Settings:
    """The settings of `arm` as the runner applied them, with all defaults resolved."""
    is_chat_only = any(
        model.name == arm.settings.model and get_backend_for_identity(model.identity).is_chat_only
        for model in report.run.progress.models
    )
    settings = adapt_to_chat_endpoint(arm.settings) if is_chat_only else arm.settings
    return settings.resolve_defaults()


def _get_template_settings(settings: Settings) -> Settings:
    """`settings` without the methods that depend on token counts or on a reply, which a template cannot express."""
    length = "gold" if isinstance(settings.length, int) else settings.length
    return settings.model_copy(update={"icr": False, "reminders": 0, "length": length})


def _find_representative_call(store: Store, report: Report, arm: Arm) -> Call:
    """The last call for the first answered query that is not also a demo, since that prompt has all of the demos."""
    summary = report.summary
    arm_index = summary.arm_indices[arm]
    for column in range(summary.query_count):
        outcome = summary.outcome_matrix.get_outcome(arm_index, column)
        if "is_demo" not in outcome.measures and outcome.state not in UNANSWERED_STATES:
            return predictions.get_prediction(store, report.run.id, arm_index, outcome.query_index).calls[-1]
    if arm.settings.shows_demos and (arm.settings.uses_encoder or arm.settings.probes_model):
        raise InputError(f"The demos of {arm.name} are unknown until it has answered a query.")
    return Call((), ())


def _create_placeholder_sample(settings: Settings, prefix: str = "") -> Sample:
    """A sample whose cells are placeholders of the form `{<prefix><column>}`."""
    task = settings.task
    document_column = task.evidence if settings.length and task.evidence else task.document
    document_columns = split_cell_values(document_column) if _has_document_pages(settings) else []
    columns = [*get_template_columns(task.input), *document_columns, *split_cell_values(task.choices)]
    row: Row = {column: f"{{{prefix}{column}}}" for column in columns}
    if isinstance(task.choices, str):
        row[task.choices] = ["{first option}", "{second option, and so on}"]
    return Sample(task, row)


def _has_document_pages(settings: Settings) -> bool:
    return settings.has_document and settings.length != "none"


def _describe_dependencies(settings: Settings, request: PromptRequest, *, has_fixed_demos: bool) -> Iterator[str]:
    if request.labels:
        yield "Label scoring: the likeliest label was taken, and no reply was generated."
    else:
        yield "Greedy decoding, and the workbench's parsing of the reply."
    if prefill := request.chat.assistant_prefill:
        yield f"The opened reply: the assistant's turn was begun with '{prefill}'."
    if not has_fixed_demos:
        yield "Demos that are chosen, ordered or drawn anew for each query."
    if settings.scoring_spec.predicts_query:
        yield "Channel scoring: one call for each label, which scores the query as the reply."
    if settings.normalizes_by_length:
        yield "Each label's mean log-probability over its tokens."
    if not settings.calibration_spec.is_identity:
        yield "Calibration: a bias was taken off each label's log-probability."
    if settings.ablation_spec.permutes_labels:
        yield "Permuted labels: each label that the model gave stood for the one before it."
    if settings.thinking:
        yield "Thinking, which was on."
    if _has_document_pages(settings):
        yield "The document's split into numbered pages, made here with estimated sizes."
    if settings.reminders:
        yield "Reminders between the pages, which these messages leave out."
    if settings.icr:
        yield "A first call that retrieved pages, which these messages leave out."
    if settings.length and _has_document_pages(settings):
        yield "Documents built from gold passages and distractors."
