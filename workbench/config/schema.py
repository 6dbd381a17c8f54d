"""The declaration of every setting. The file format, `--set`, the drawer and the docs' table are derived from it."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt
from pydantic.fields import FieldInfo

from workbench.config import method_specs
from workbench.config.field_metadata import ActiveIf, KeyOf, RegistryKey, Trait
from workbench.config.metrics import METRIC_SPECS, MetricSpec, list_metrics
from workbench.config.task_kinds import TASK_KINDS, TaskKindSpec
from workbench.utils.decoding import normalize_encoding

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_SHOTS = 5
MIN_PROBE_ROWS = 8  # the minimum number of samples on which candidate demos are scored
MAX_LABELS = 1000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
REASONING_MAX_NEW_TOKENS = 320
THINKING_MAX_NEW_TOKENS = 2048

Position = Literal["none", "ssp", "esp", "sum", "eum", "turns"]
MAIN_POSITIONS: tuple[Position, ...] = ("ssp", "esp", "sum", "eum")
Row = dict[str, Any]
Encoding = Annotated[str, AfterValidator(normalize_encoding)]
# In a token count, `true` means "auto". Pydantic would otherwise convert it to 1 token.
TokenCountOrAuto = Annotated[
    NonNegativeInt | Literal["auto"], BeforeValidator(lambda value: "auto" if value is True else value)
]

IF_ICR = ActiveIf(lambda settings: settings.icr and not settings.is_reference_length)
IF_TOKEN_LENGTH = ActiveIf(lambda settings: isinstance(settings.length, int))


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)

    def to_raw_config(self) -> dict[str, Any]:
        """The explicitly set fields, in the form of a session file."""
        return self.model_dump(mode="json", exclude_unset=True)


class Task(Section):
    kind: Annotated[RegistryKey, KeyOf(TASK_KINDS), Trait.FIXED] = "label"
    """The answer type: one of the labels, one of the row's options, a short text, a number or a summary."""
    input: Annotated[str, Trait.LINE_BREAKS] = "{text}"
    """The template for a row. Each `{column}` or `{dotted.path}` is filled in; `{{` and `}}` are literal braces."""
    gold: Annotated[str | None, Trait.FIXED] = None
    """The column of correct answers. Without it there are flips, but no accuracy."""
    cue: Annotated[str, Trait.NOT_READ_BY_SAMPLE] = "Answer:"
    """The text that precedes each demo's answer and the model's answer."""
    labels: Annotated[list[str] | None, Trait.NOT_READ_BY_SAMPLE] = None
    """The labels to choose from. By default, the gold values found in demos and queries."""
    names: Annotated[dict[str, str], Trait.FIXED] = {}
    """Names for the codes in the gold column, such as `{0 = "negative", 1 = "positive"}`."""
    missing: Annotated[list[str], Trait.FIXED] = []
    """Gold values that mean "no gold answer", such as `["-", "N/A"]`. Those rows are neither scored nor demos."""
    decimal_separator: Annotated[Literal[".", ","] | None, Trait.FIXED] = None
    """The decimal separator in the gold column. When it is set, equal numbers are one label too."""
    accept_any_gold: Annotated[bool, Trait.FIXED, Trait.NOT_READ_BY_SAMPLE] = False
    """Where a data file's gold cell lists several labels or options, count any one of them as correct."""
    choices: str | list[str] | None = None
    """The column that lists a row's options, or one column for each option."""
    rationale: str | None = None
    """The column of worked reasoning that demos show before their answer."""
    document: str | None = None
    """The column that contains each query's document: a text, or a list of passages."""
    evidence: str | None = None
    """The column of gold passages, which identify the gold pages. Without it, pages that contain the answer do."""
    distractors: str | None = None
    """The column of passages that fill a query's document up to `length`."""
    metric: Annotated[RegistryKey | None, KeyOf(METRIC_SPECS), Trait.FIXED, Trait.NOT_READ_BY_SAMPLE] = None
    """The main score. By default `fuzzy` for short answers, `rouge_l` for summaries, and otherwise `accuracy`."""

    @property
    def kind_spec(self) -> TaskKindSpec:
        return TASK_KINDS[self.kind]

    @property
    def main_metric(self) -> str:
        return self.metric or list_metrics(self.kind)[0]

    @property
    def metric_spec(self) -> MetricSpec:
        return METRIC_SPECS[self.main_metric]

    @property
    def input_prefix(self) -> str:
        """The text of `input` before its first placeholder."""
        return self.input.partition("{")[0].strip()


class Source(Section):
    file: Annotated[str | None, Trait.PATH] = None
    """A data file, relative to the session file, or a hub data set as `hf:org/name#split`."""
    encoding: Annotated[Encoding | None, Trait.READER, Trait.FIXED, Trait.FILE_DEPENDENT] = None
    """The encoding of a text file that is not UTF-8 and has no byte-order mark, such as `cp1252` or `gbk`."""
    header: Annotated[bool | NonNegativeInt | None, Trait.READER, Trait.FIXED, Trait.FILE_DEPENDENT] = None
    """`true` if a table's first line is its header, a line number, or `false`. By default, it is detected."""
    rows_key: Annotated[str | None, Trait.READER, Trait.FIXED] = None
    """The key of a JSON file that contains the rows, as a dotted path such as `data.paragraphs.qas`."""
    label_first: Annotated[bool, Trait.READER, Trait.FIXED] = False
    """Each line of the file is a label, a space and a text. The columns are then `label` and `text`."""
    rows: Annotated[list[Row | str] | None, Trait.FILE_DEPENDENT, Trait.DEDICATED_EDITOR] = None
    """Inline rows. With `file`, a string such as "0-11" refers to those rows of the file."""
    digest: Annotated[str | None, Trait.FILE_DEPENDENT, Trait.DEDICATED_EDITOR] = None
    """A hash of the file when its rows were edited, so that an edit is never applied to a different row."""

    @property
    def table_name(self) -> str:
        """The key in `Experiment.files`. It includes `rows_key`, since one JSON file can contain both sections."""
        name = self.file or ""
        return f"{name}#{self.rows_key}" if self.rows_key and name.lower().endswith(JSON_SUFFIXES) else name


class Demos(Source):
    holdout: Annotated[NonNegativeInt | list[NonNegativeInt], Trait.FIXED, Trait.FILE_DEPENDENT] = 0
    """The number of query rows to hold out as the demo pool, or their indices from 0. They are never scored."""
    holdout_digests: Annotated[dict[str, str] | None, Trait.FIXED, Trait.DEDICATED_EDITOR] = None
    """A hash of each listed row, so that the same rows stay demos when the file changes. Written on saving."""
    holdout_seed: Annotated[int, Trait.FIXED, Trait.SEED] = 0
    """The random seed that selects the holdout rows."""
    pinned: Annotated[list[Row] | None, Trait.FILE_DEPENDENT, Trait.DEDICATED_EDITOR] = None
    """Demos to use as listed, instead of drawing them."""
    corpus: Annotated[str | None, Trait.PATH] = None
    """A file of unlabelled text that `z_icl` takes its sentences from. By default, the demos without their labels."""
    synonyms: dict[str, str] = {}
    """The word that `z_icl` writes for each label, such as `{great = "good", terrible = "bad"}`."""
    outside: Annotated[str | None, Trait.PATH] = None
    """A file of out-of-distribution text, for `ood_inputs`. By default, a few dozen built-in sentences."""


class Documents(Section):
    files: Annotated[list[str], Trait.PATH] = []
    """Text, Markdown or PDF files that all queries share. In CSV or JSONL, each row is a passage."""
    text: Annotated[str | None, Trait.DEDICATED_EDITOR] = None
    """An inline document that all queries share."""
    split: Literal["paragraph", "sentence", "section"] = "paragraph"
    """The unit of text that forms a page."""
    page_tokens: int = Field(default=400, ge=8)
    """The maximum tokens in a page. A longer page is split between sentences."""


class Settings(Section):
    """The settings of one arm."""

    model: Annotated[str, Trait.PATH, Trait.MODEL_PATH] = Field(default=DEFAULT_MODEL, min_length=1)
    """A hub id, a directory, `x.gguf`, `org/repo/x.gguf` or `server:NAME`."""
    revision: str | None = None
    """A branch, tag or commit of a hub model."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The floating-point type for transformers. `auto` is float32 on a CPU, and bfloat16 on a GPU that supports it."""
    quantization: Literal["none", "8bit", "4bit"] = "none"
    """Load a transformers model's weights in fewer bits, with the extra `quantized`."""
    context: int | None = Field(default=None, ge=8)
    """The maximum tokens in a prompt and its answer. By default, the model's context length."""
    gpu_layers: int = Field(default=-1, ge=-1)
    """The number of layers that llama.cpp offloads to the GPU; -1 is all."""
    instructions: Annotated[str, Trait.DEDICATED_EDITOR]
    """The task instructions for the model."""
    position: Annotated[Position, Trait.DEMOS_ONLY] = "sum"
    """The demos' position: start or end of the system prompt or of the user message, as chat turns, or nowhere."""
    shots: Annotated[int | None, Trait.DEMOS_ONLY] = Field(default=None, ge=0)
    """The number of demos to show. By default five, or all the pinned ones."""
    seed: Annotated[int, Trait.DEMOS_ONLY, Trait.SEED, ActiveIf(lambda settings: settings.uses_seed)] = 0
    """The random seed for selecting, ordering and ablating demos."""
    selection: Annotated[
        RegistryKey,
        KeyOf(method_specs.SELECTORS, allows_path=True),
        Trait.DEMOS_ONLY,
        Trait.NEEDS_DEMOS,
        Trait.DEMO_CHOICE,
        Trait.METHOD,
        Trait.RESET_IN_TRAINING,
        Trait.PATH,
        Trait.MODEL_PATH,
    ] = method_specs.DEFAULT_SELECTOR
    """The demo selector, or a trained retriever's directory. From `bm25` on, demos are selected for each query."""
    order: Annotated[
        RegistryKey,
        KeyOf(method_specs.ORDERS),
        Trait.DEMOS_ONLY,
        Trait.NEEDS_DEMOS,
        Trait.DEMO_CHOICE,
        Trait.METHOD,
        Trait.RESET_IN_TRAINING,
    ] = method_specs.DEFAULT_ORDER
    """The order of the demos. The last three score several orders on the model."""
    encoder: Annotated[
        str, Trait.DEMOS_ONLY, Trait.PATH, Trait.MODEL_PATH, ActiveIf(lambda settings: settings.uses_encoder)
    ] = Field(default=DEFAULT_ENCODER, min_length=1)
    """The sentence encoder that measures text similarity: a hub id or a directory."""
    ablation: Annotated[
        RegistryKey,
        KeyOf(method_specs.ABLATIONS),
        Trait.DEMOS_ONLY,
        Trait.NEEDS_DEMOS,
        Trait.METHOD,
        Trait.RESET_IN_TRAINING,
    ] = method_specs.DEFAULT_ABLATION
    """Remove or corrupt one aspect of the demos, to measure its contribution."""
    correct_share: Annotated[
        float, Trait.DEMOS_ONLY, ActiveIf(lambda settings: settings.ablation_spec.uses_correct_share)
    ] = Field(default=0.5, ge=0, le=1)
    """The share of demos that keep their label under `share_correct`."""
    leave_out: Annotated[int, Trait.DEMOS_ONLY, Trait.NEEDS_DEMOS, Trait.DEMO_CHOICE, Trait.RESET_IN_TRAINING] = Field(
        default=0, ge=0
    )
    """The position of one selected demo to leave out, from 1; 0 keeps all."""
    demo_header: Annotated[str, Trait.DEMOS_ONLY] = ""
    """The first line of the demo block."""
    separator: Annotated[str, Trait.LINE_BREAKS] = "\n\n"
    """The text between blocks, and between demos."""
    answer_by: Literal["likelihood", "generation"] | None = None
    """How a label or an option is chosen. By default by likelihood, unless the model reasons or thinks first."""
    thinking: Annotated[bool, Trait.RESET_IN_TRAINING] = False
    """Let a model whose template has a thinking mode think before it answers."""
    cue_in: Literal["reply", "user", "demos"] | None = None
    """The cue prefills the `reply`; ends the `user` message, the default for reasoning; or is in the `demos` only."""
    max_new_tokens: int | None = Field(default=None, ge=1)
    """The maximum tokens in a reply. By default 32; 160 for a summary, 320 with reasoning and 2,048 with thinking."""
    stop: Annotated[list[str] | None, Trait.LINE_BREAKS] = None
    """Stop strings, active once a reply has begun. By default a next query's prefix, or a short answer's newline."""
    document_position: Literal["user", "system"] = "user"
    """The message that contains the document."""
    question_position: Literal["both", "last"] = "both"
    """`both` asks before and after the document; `last` only after, so that all questions share one pass over it."""
    reminders: Annotated[
        TokenCountOrAuto, Trait.RESET_IN_TRAINING, ActiveIf(lambda settings: not settings.is_reference_length)
    ] = 0
    """Tokens between reminders; 0 is off, and `auto` is a quarter of the document, up to 10,000."""
    reminder_style: Annotated[
        Literal["full", "tags", "start", "before_gold"],
        ActiveIf(lambda settings: settings.reminders and not settings.is_reference_length),
    ] = "full"
    """`tags` only points back to the instructions; `start` and `before_gold` move the reminders there."""
    icr: Annotated[
        bool,
        Trait.RESET_IN_TRAINING,
        Trait.DEDICATED_EDITOR,
        ActiveIf(lambda settings: not settings.is_reference_length),
    ] = False
    """In-context retrieval: first request the relevant pages, then answer from only those."""
    icr_pages: Annotated[int, IF_ICR] = Field(default=5, ge=1)
    """The maximum pages that one retrieval call may return."""
    icr_chunk: Annotated[TokenCountOrAuto, IF_ICR] = 0
    """Retrieve from chunks of this many tokens; 0 is the whole document, and `auto` fits the context length."""
    icr_instructions: Annotated[str, IF_ICR] = (
        "List the pages, {k} at most, that best help to answer the question. Give their numbers only."
    )
    """The retrieval instructions. `{k}` is replaced by `icr_pages`."""
    icr_constrained: Annotated[bool, IF_ICR] = True
    """Constrain the retrieval reply to valid page numbers."""
    length: Annotated[PositiveInt | Literal["none", "gold"] | None, Trait.RESET_IN_TRAINING] = None
    """Build each document to this many tokens from gold passages and distractors; `none` and `gold` are references."""
    depth: Annotated[float, IF_TOKEN_LENGTH] = Field(default=0.5, ge=0, le=1)
    """The gold passage's position in a built document, from 0 (first) to 1 (last)."""
    depth_rule: Annotated[Literal["fixed", "paper"], IF_TOKEN_LENGTH] = "fixed"
    """`fixed` keeps the same distractors at every depth; `paper` builds as the R&R study did."""
    scoring: Annotated[RegistryKey, KeyOf(method_specs.SCORING_MODES), Trait.METHOD, Trait.RESET_IN_TRAINING] = (
        method_specs.DEFAULT_SCORING
    )
    """`direct` scores each label after the query; `channel` scores the query after each label."""
    over_tokens: Annotated[Literal["sum", "mean"], Trait.METHOD] = "sum"
    """How the log-probabilities of several tokens are combined into one score."""
    calibration: Annotated[RegistryKey, KeyOf(method_specs.CALIBRATIONS), Trait.METHOD, Trait.RESET_IN_TRAINING] = (
        method_specs.DEFAULT_CALIBRATION
    )
    """Subtract the model's label bias, estimated on content-free inputs, on random words, or on all the queries."""
    task: Task
    demos: Annotated[Demos, Trait.DEMOS_ONLY] = Demos()
    documents: Documents = Documents()

    @property
    def selector_spec(self) -> method_specs.SelectorSpec:
        return method_specs.SELECTORS.get(self.selection, method_specs.RETRIEVER_SELECTOR)

    @property
    def order_spec(self) -> method_specs.OrderSpec:
        return method_specs.ORDERS[self.order]

    @property
    def ablation_spec(self) -> method_specs.AblationSpec:
        return method_specs.ABLATIONS[self.ablation]

    @property
    def calibration_spec(self) -> method_specs.CalibrationSpec:
        return method_specs.CALIBRATIONS[self.calibration]

    @property
    def scoring_spec(self) -> method_specs.ScoringSpec:
        return method_specs.SCORING_MODES[self.scoring]

    @property
    def has_document(self) -> bool:
        has_query_document = self.task.document or (self.length and self.task.evidence)
        return bool(has_query_document or self.documents.files or self.documents.text)

    @property
    def is_reference_length(self) -> bool:
        """Whether `length` selects a reference condition: no document, or only the gold passages."""
        return self.length in ("none", "gold")

    @property
    def normalizes_by_length(self) -> bool:
        return self.over_tokens == "mean"

    @property
    def shows_demos(self) -> bool:
        return self.position != "none" and self.shots != 0

    @property
    def requested_shot_count(self) -> int:
        """`shots`, or its default. It ignores `position` and the size of the demo pool."""
        if self.shots is not None:
            return self.shots
        return DEFAULT_SHOTS if self.demos.pinned is None else len(self.demos.pinned)

    def get_shot_count(self, pool_size: int) -> int:
        """`requested_shot_count`, limited to `pool_size`. A `pool_size` of 0 sets no limit, for `demos.corpus`."""
        return min(self.requested_shot_count, pool_size) if pool_size else self.requested_shot_count

    @property
    def retriever_path(self) -> str | None:
        return None if self.selection in method_specs.SELECTORS else self.selection

    @property
    def selects_per_query(self) -> bool:
        return self.selector_spec.is_per_query

    @property
    def uses_encoder(self) -> bool:
        return self.selector_spec.uses_encoder or self.order_spec.uses_encoder

    @property
    def probes_model(self) -> bool:
        """Whether candidate demos are scored on the model before the first query."""
        return self.selector_spec.probes_model or self.order_spec.probes_model

    @property
    def uses_seed(self) -> bool:
        draws_demos = self.demos.pinned is None and self.selector_spec.uses_seed
        return draws_demos or self.order_spec.uses_seed or self.ablation_spec.uses_seed

    def resolve_defaults(self) -> Self:
        """Fill in the defaults that depend on other settings, and reset each setting that has no effect.

        Arms that behave identically then have equal settings.
        """
        changes = {name: value for name, value in self._get_dependent_defaults().items() if getattr(self, name) is None}
        if self.retriever_path:
            changes["encoder"] = self.retriever_path
        for name, condition in ACTIVE_CONDITIONS.items():
            if not condition.predicate(self):
                changes[name] = FIELDS[name].default
        return self.model_copy(update=changes)

    def _get_dependent_defaults(self) -> dict[str, Any]:
        task = self.task
        has_reasoning = self.thinking or task.rationale is not None

        if self.thinking:
            max_new_tokens = THINKING_MAX_NEW_TOKENS
        elif has_reasoning:
            max_new_tokens = REASONING_MAX_NEW_TOKENS
        else:
            max_new_tokens = task.kind_spec.default_max_new_tokens

        if task.kind_spec.is_short_text and not has_reasoning:
            stop = ["\n"]
        elif task.input_prefix and not self.thinking:
            # A base model continues with a next query, whose numbers and labels must not be parsed as the answer.
            stop = [f"\n{task.input_prefix}"]
        else:
            stop = []

        return {
            "answer_by": "generation" if has_reasoning else "likelihood",
            "cue_in": "user" if has_reasoning else "reply",
            "max_new_tokens": max_new_tokens,
            "stop": stop,
        }


class Session(Settings):
    """The base settings, the queries, and the arms to compare."""

    queries: Source
    compare: dict[str, Any] | None = None
    """Values to compare, by setting. The arms are their combinations."""
    arms: Annotated[list[dict[str, Any]], Trait.DEDICATED_EDITOR] = []
    """Single arms, each a table of settings with an optional `name`."""
    baseline: str | None = None
    """The arm that flips are counted against. By default `sum`, or the first."""


def iter_fields(section: type[Section] = Session, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every setting of `section` with its dotted key."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from iter_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


@cache
def list_keys(trait: Trait, section: type[Section] = Session) -> tuple[str, ...]:
    """The dotted keys, relative to `section`, of the settings that have `trait`, in declaration order."""
    keys = []
    for key, field in iter_fields(section):
        top_level_field = section.model_fields[key.partition(".")[0]]
        if trait in field.metadata or trait in top_level_field.metadata:
            keys.append(key)
    return tuple(keys)


FIELDS = dict(iter_fields())
COMPARABLE_KEYS = [key for key, _ in iter_fields(Settings) if key not in list_keys(Trait.FIXED)]
ACTIVE_CONDITIONS = {
    key: item for key, field in FIELDS.items() for item in field.metadata if isinstance(item, ActiveIf)
}


def get_allowed_values(key: str) -> list[str]:
    """The values of an enumerated setting. Empty for any other setting."""
    field = FIELDS[key]
    for annotation in field.metadata:
        if isinstance(annotation, KeyOf):
            return list(annotation.registry)
    literal_values: list[object] = []
    for member in get_args(field.annotation):
        if get_origin(member) is Literal:
            literal_values.extend(get_args(member))
        elif member is not type(None):
            literal_values.append(member)
    string_values = [value for value in literal_values if isinstance(value, str)]
    return string_values if len(string_values) == len(literal_values) else []
