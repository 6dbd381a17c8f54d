"""Checks that need no weights: context lengths, chat-template limitations and empty document pages."""

from collections.abc import Sequence

from workbench.config.arms import Arm
from workbench.config.schema import Settings
from workbench.data.documents import describe_empty_pages
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.inference.remote.identity import is_unverified
from workbench.methods.solver import ArmSolver
from workbench.runner.execution.coroutines import RUNNABLE, StepGenerator
from workbench.runner.execution.model_manager import ModelHandle
from workbench.runner.execution.query_evaluation import QueryEvaluation
from workbench.utils.text import join_with_conjunction

NO_SYSTEM_ROLE_NOTICE = "This model's template has no place for a system message, so that text opens the user message."
DEFAULT_SYSTEM_PROMPT_NOTICE = (
    "Without instructions this template writes a system prompt of its own, so demos open the user message instead."
)
CHAT_ONLY_NOTICE = (
    "This endpoint is chat-only, so answers are generated and parsed. It cannot score labels, calibrate, open the "
    "reply with the cue or constrain a retrieval, and it applies its own template: only the messages are exact."
)
THINKING_WITHOUT_SYSTEM_NOTICE = (
    "This model's template asks for reasoning only when there is no system message, so with 'thinking' that text opens "
    "the user message."
)
ENDPOINT_THINKING_NOTICE = "A chat endpoint decides whether its model thinks, so 'thinking' only allows a longer reply."
UNVERIFIED_MODEL_NOTICE = (
    "This endpoint gave no repeatable reply to a probe, so its model cannot be verified and no result of an earlier "
    "run is reused."
)
QUERY_DEPENDENT_BLOCKS = ("query", "demos", "reminder")
MAX_BLOCK_BOUNDARY_TOKENS = 4  # tokens that a block adds to a prompt beyond its own token count
OVERSIZED_DOCUMENT_FACTOR = 4  # a shared document of this many context lengths is rejected without building a prompt


def list_template_notices(model_handle: ModelHandle, settings: Settings) -> list[str]:
    renderer = model_handle.renderer
    notices = []
    if model_handle.is_chat_only:
        notices.append(CHAT_ONLY_NOTICE)
    if renderer.merges_system_message:
        notices.append(NO_SYSTEM_ROLE_NOTICE)
    elif renderer.replaces_empty_system_message and not settings.instructions.strip():
        notices.append(DEFAULT_SYSTEM_PROMPT_NOTICE)
    if settings.thinking and renderer.merges_system_message_for_thinking:
        notices.append(THINKING_WITHOUT_SYSTEM_NOTICE)
    if settings.thinking and model_handle.is_chat_only:
        notices.append(ENDPOINT_THINKING_NOTICE)
    if is_unverified(model_handle.model.identity.weights_id):
        notices.append(UNVERIFIED_MODEL_NOTICE)
    return notices


def list_document_notices(experiment: Experiment, settings: Settings) -> list[str]:
    file_names = [*settings.documents.files, settings.demos.corpus, settings.demos.outside]
    tables = [experiment.files[name] for name in file_names if name and name in experiment.files]
    return [notice for notice in map(describe_empty_pages, tables) if notice]


def list_prompt_notices(evaluation: QueryEvaluation) -> list[str]:
    solver = evaluation.solver
    notices = list_document_notices(solver.experiment, solver.settings)
    notices += list_template_notices(evaluation.model_handle, solver.settings)
    if overflow_length := evaluation.get_overflow_length():
        notices.append(f"This prompt takes {describe_overflow(solver, overflow_length)}")
    return notices


def describe_overflow(solver: ArmSolver, token_count: int) -> str:
    """State `token_count` and the context length, and list the changes that would make the prompt fit."""
    settings = solver.settings
    context_length = solver.token_counter.context_length
    is_auto_chunked = settings.icr and settings.icr_chunk == "auto"
    suggestions = []
    if settings.has_document and not is_auto_chunked:
        suggestions.append('chunked ICR (icr = true, icr_chunk = "auto")')
    if solver.shot_count:
        suggestions.append("fewer shots")
    suggestions.append("fewer 'icr_pages'" if is_auto_chunked else "a shorter text")
    suggestions.append("a higher 'context'" if context_length == settings.context else "a model with a longer window")
    hint = f"Try {join_with_conjunction(suggestions, 'or')}."
    return f"{token_count:,} tokens with the answer, and the limit is {context_length:,}. {hint}"


def run_preflight(
    arms: Sequence[tuple[Arm, ArmSolver, ModelHandle]], query_indices: Sequence[int]
) -> StepGenerator[list[str]]:
    """Return notices on documents, templates and queries that are too long. Raise InputError if no prompt fits."""
    _, first_solver, _ = arms[0]
    # Descending by length, so that `_count_too_long_queries` can stop at the first prompt under half the context.
    sorted_indices = sorted(query_indices, key=lambda index: _count_question_bytes(first_solver, index), reverse=True)
    query_count = len(query_indices)
    length_notices = []
    has_fitting_prompt = False
    for arm, solver, model_handle in arms:
        too_long_count, description = yield from _count_too_long_queries(solver, model_handle, sorted_indices)
        if too_long_count == query_count:
            length_notices.append(f"No prompt of {arm.name} fits: the longest takes {description}")
            continue
        has_fitting_prompt = True
        if too_long_count:
            length_notices.append(
                f"{too_long_count} of {query_count} queries are too long for {arm.name}, "
                f"and left out of its comparisons: the longest takes {description}"
            )
    if not has_fitting_prompt:
        raise InputError(length_notices[0])
    document_notices = []
    template_notices = []
    for arm, solver, model_handle in arms:
        document_notices += list_document_notices(solver.experiment, arm.settings)
        template_notices += list_template_notices(model_handle, arm.settings)
    return [*document_notices, *template_notices, *length_notices]


def _count_question_bytes(solver: ArmSolver, query_index: int) -> int:
    return len(solver.format_question(solver.get_query(query_index)).encode())


def _count_too_long_queries(
    solver: ArmSolver, model_handle: ModelHandle, query_indices: Sequence[int]
) -> StepGenerator[tuple[int, str]]:
    """Return the number of prompts that exceed the context length, and `describe_overflow` of the longest."""
    if not solver.token_counter.context_length:
        return 0, ""
    if document_length := _estimate_oversized_document(solver, solver.token_counter.context_length):
        return len(query_indices), f"about {describe_overflow(solver, document_length)}"
    overflow_lengths = []
    for query_index in query_indices:
        evaluation = QueryEvaluation(solver, model_handle, 0, query_index)
        if evaluation.is_within_half_context and not solver.settings.has_document:
            break
        if overflow_length := evaluation.get_overflow_length():
            if _is_too_long_for_every_query(evaluation):
                return len(query_indices), describe_overflow(solver, overflow_length)
            overflow_lengths.append(overflow_length)
        yield RUNNABLE
    description = describe_overflow(solver, max(overflow_lengths)) if overflow_lengths else ""
    return len(overflow_lengths), description


def _estimate_oversized_document(solver: ArmSolver, context_length: int) -> int | None:
    if solver.settings.length or solver.settings.icr_chunk:
        return None
    return solver.estimate_shared_document_tokens(OVERSIZED_DOCUMENT_FACTOR * context_length)


def _is_too_long_for_every_query(evaluation: QueryEvaluation) -> bool:
    """Whether the tokens that do not depend on the query exceed the context length by themselves."""
    settings = evaluation.solver.settings
    context_length = evaluation.context_length or 0
    if settings.length:
        return isinstance(settings.length, int) and not settings.icr_chunk and settings.length > 2 * context_length
    if settings.task.document or settings.icr_chunk == "auto":
        return False
    query_dependent_tokens = sum(
        evaluation.solver.token_counter.count_tokens(block.text) + MAX_BLOCK_BOUNDARY_TOKENS
        for block in evaluation.first_prompt.blocks
        if block.kind in QUERY_DEPENDENT_BLOCKS
    )
    return len(evaluation.first_prompt.token_ids) - query_dependent_tokens > context_length
