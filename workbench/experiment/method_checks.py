"""Checks that an arm's methods are compatible with its task and with each other."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.config.arms import has_demos
from workbench.config.field_metadata import Trait
from workbench.config.method_specs import SELECTORS, MethodSpec
from workbench.config.schema import FIELDS, Settings, list_keys
from workbench.data.input_template import get_template_columns
from workbench.data.targets import normalize_label
from workbench.errors import InputError, format_close_match
from workbench.experiment.experiment import Experiment


class LikelihoodSetting(NamedTuple):
    """A setting whose value needs the labels' log-probabilities."""

    description: str
    supports_long_context: bool


def find_method_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    for file_name in (settings.demos.corpus, settings.demos.outside):
        if file_name:
            experiment.load_document(file_name)  # raises InputError if the file cannot be read
    yield from _find_retriever_errors(experiment, settings)
    yield from _find_scoring_errors(settings)
    if not has_demos(settings):
        for key in list_keys(Trait.NEEDS_DEMOS):
            if getattr(settings, key) != FIELDS[key].default:
                yield f"'{key}' needs demos: set 'demos.file' or 'demos.rows'."
    elif settings.shows_demos:
        yield from _find_selection_errors(experiment, settings)
        if settings.selector_spec.uses_unlabelled_text:
            yield from _find_unlabelled_text_errors(experiment, settings)
        yield from _find_ablation_errors(settings)


def adapt_to_chat_endpoint(settings: Settings) -> Settings:
    """Adapt `settings` to an endpoint that only generates text, or raise `InputError` if that is impossible."""
    unsupported_settings = [setting.description for setting in _list_likelihood_settings(settings)]
    if settings.answer_by == "likelihood":
        unsupported_settings.append("answer_by 'likelihood'")
    if settings.cue_in == "reply":
        unsupported_settings.append("cue_in 'reply'")
    if unsupported_settings:
        raise InputError(
            f"{settings.model} is chat-only: it cannot score labels or prefill a reply, "
            f"as {unsupported_settings[0]} needs."
        )
    changes = {"answer_by": "generation", "cue_in": settings.cue_in or "user", "icr_constrained": False}
    return settings.model_copy(update=changes)


def _list_likelihood_settings(settings: Settings) -> list[LikelihoodSetting]:
    specs: dict[str, MethodSpec] = {
        "selection": settings.selector_spec,
        "order": settings.order_spec,
        "ablation": settings.ablation_spec,
        "scoring": settings.scoring_spec,
        "calibration": settings.calibration_spec,
    }
    likelihood_settings = []
    for key in list_keys(Trait.METHOD):
        description = f"{key} '{getattr(settings, key)}'"
        if key in specs and specs[key].needs_likelihood:
            likelihood_settings.append(LikelihoodSetting(description, specs[key].supports_long_context))
        elif key == "over_tokens" and settings.normalizes_by_length:
            likelihood_settings.append(LikelihoodSetting(description, supports_long_context=True))
    return likelihood_settings


def _find_retriever_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    path = settings.retriever_path
    if path and not experiment.is_snapshot and not (experiment.resolve_path(path) / "modules.json").exists():
        suggestion = format_close_match(path, SELECTORS)
        yield f"selection '{path}' is neither a method nor a retriever's directory. {suggestion}"


def _find_scoring_errors(settings: Settings) -> Iterator[str]:
    for setting in _list_likelihood_settings(settings):
        if not settings.task.kind_spec.has_candidates or settings.resolve_defaults().answer_by != "likelihood":
            yield f"{setting.description} reads the labels' probabilities, and here the answer is generated."
        if not setting.supports_long_context and (settings.icr or settings.length):
            conflicting_key = "icr" if settings.icr else "length"
            yield f"{setting.description} cannot be used with '{conflicting_key}'."
    if settings.scoring_spec.predicts_query and settings.has_document:
        yield f"scoring '{settings.scoring}' has the model predict the query, so it cannot be used with a document."


def _find_selection_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    selector = settings.selector_spec
    pool_size = len(experiment.get_demo_pool(settings).rows)
    if settings.demos.pinned is not None and not selector.allows_pinned_demos:
        yield f"selection '{settings.selection}' selects the demos, so they cannot be pinned in 'demos.pinned'."
    if selector.is_per_query and settings.order_spec.probes_model:
        yield (
            f"order '{settings.order}' orders one set for all queries, and '{settings.selection}' selects per query."
        )
    if not pool_size and settings.demos.corpus and not selector.uses_unlabelled_text:
        names = " or ".join(f"'{name}'" for name, spec in SELECTORS.items() if spec.uses_unlabelled_text)
        yield f"'demos.corpus' is unlabelled text, which only selection {names} can use."
    shot_count = settings.get_shot_count(pool_size)
    if settings.leave_out > shot_count:
        yield f"'leave_out' is {settings.leave_out}, but there are only {shot_count} demos."


def _find_unlabelled_text_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    task = settings.task
    if not task.kind_spec.has_labels or not settings.ablation_spec.is_identity or task.rationale:
        yield (
            f"selection '{settings.selection}' assigns random labels: "
            "it needs a label task, no ablation and no rationale."
        )
    if settings.demos.corpus and len(get_template_columns(task.input)) > 1:
        yield "'demos.corpus' provides one sentence for each demo, and 'task.input' has several columns."
    labels_by_key = experiment.get_labels(settings)
    for label in settings.demos.synonyms:
        if normalize_label(label) not in labels_by_key:
            suggestion = format_close_match(label, labels_by_key.values())
            yield f"'demos.synonyms' names '{label}', which is not a label. {suggestion}"


def _find_ablation_errors(settings: Settings) -> Iterator[str]:
    description = f"ablation '{settings.ablation}'"
    task = settings.task
    if not settings.ablation_spec.is_identity and task.rationale:
        yield f"{description} cannot be used with 'task.rationale', which contains the gold answers."
    if not settings.ablation_spec.permutes_labels:
        return
    if not task.kind_spec.has_candidates:
        yield f"{description} needs a label or choice task."
    if task.kind_spec.has_options and settings.scoring_spec.predicts_query:
        yield f"{description} shifts the options' letters, which scoring '{settings.scoring}' does not show."
