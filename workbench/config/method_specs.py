"""The registries of selectors, orders, ablations, calibrations and scoring modes.

Other modules read an entry's traits and never compare its name. A registry's order is the order in which the docs,
error messages and studies list its names.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

DEFAULT_SELECTOR = "balanced"
DEFAULT_ORDER = "given"
DEFAULT_ABLATION = "gold"
DEFAULT_CALIBRATION = "none"
DEFAULT_SCORING = "direct"


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    implementation: str
    """A `package.module:attribute` name, since `config` must not import `methods`."""
    needs_likelihood: bool = False
    """The method needs label log-probabilities: a label or choice task with `answer_by = "likelihood"`."""
    supports_long_context: bool = True
    """The method can be combined with `icr` and `length`."""

    def load_implementation(self) -> Any:
        return resolve_name(self.implementation)


@dataclass(frozen=True, kw_only=True)
class DemoMethodSpec(MethodSpec):
    is_per_query: bool = False
    """The method's result depends on the query, so queries do not share one demo block."""
    uses_seed: bool = False
    uses_encoder: bool = False
    """The method needs sentence embeddings before the first query."""
    probes_model: bool = False
    """The method scores candidate demos on the model before the first query."""
    search_rank: int | None = None
    """A prompt search evaluates selectors and orders in ascending `search_rank`. None excludes the method."""


@dataclass(frozen=True, kw_only=True)
class SelectorSpec(DemoMethodSpec):
    """`implementation` is a subclass of `DemoSelector`."""

    allows_pinned_demos: bool = False
    uses_unlabelled_text: bool = False
    """The selector labels unlabelled text, such as `demos.corpus`, so its demos are not rows of the demo pool."""

    @property
    def is_static(self) -> bool:
        """Whether the demos depend only on the demo pool and `seed`, not on a query, an encoder or the model."""
        return not (self.is_per_query or self.uses_encoder or self.probes_model)


@dataclass(frozen=True, kw_only=True)
class OrderSpec(DemoMethodSpec):
    """`implementation` is a subclass of `DemoOrder`."""

    is_identity: bool = False
    """The method preserves the order in which the selector returns the demos."""
    scores_candidate_lists: bool = False
    """The method scores several demo lists for each query, so the final prompt depends on the model's output."""


@dataclass(frozen=True, kw_only=True)
class AblationSpec(DemoMethodSpec):
    """`implementation` is a subclass of `DemoAblation`."""

    is_identity: bool = False
    """The ablation leaves the demos unchanged."""
    control: str | None = None
    """The key of the ablation that differs in one factor (Min et al., 2022). None stands for `DEFAULT_ABLATION`."""
    varies_label_correctness: bool = False
    """The ablation changes only which demos have a correct label. The measure `correct_demos` records the share."""
    uses_correct_share: bool = False
    permutes_labels: bool = False
    """The ablation shifts the demo labels cyclically, and predictions are unshifted. It requires `has_candidates`."""


@dataclass(frozen=True, kw_only=True)
class CalibrationSpec(MethodSpec):
    """`implementation` is a subclass of `Calibrator`."""

    is_identity: bool = False
    """The calibration leaves the label scores unchanged."""
    uses_all_queries: bool = False
    """The bias is a mean over the run's queries, so predictions are provisional until the run is complete."""
    is_searched: bool = False
    """A prompt search evaluates the calibration on every layout. Intended for those that add few or no requests."""


@dataclass(frozen=True, kw_only=True)
class ScoringSpec(MethodSpec):
    """`implementation` is a `RequestBuilder`."""

    predicts_query: bool = False
    """The mode sends one request for each label, and scores the query as the continuation."""


_SELECTORS = "workbench.methods.demos.selectors"
_ORDERS = "workbench.methods.demos.orders"
_ABLATIONS = "workbench.methods.demos.ablation"
_LABELS = "workbench.methods.labels"

SELECTORS = {
    "balanced": SelectorSpec(
        implementation=f"{_SELECTORS}.sampled:BalancedSelector", uses_seed=True, allows_pinned_demos=True
    ),
    "random": SelectorSpec(implementation=f"{_SELECTORS}.sampled:RandomSelector", uses_seed=True),
    "listed": SelectorSpec(implementation=f"{_SELECTORS}.sampled:ListedSelector", allows_pinned_demos=True),
    "vote_k": SelectorSpec(implementation=f"{_SELECTORS}.vote_k:VoteKSelector", uses_encoder=True, search_rank=50),
    "lens": SelectorSpec(
        implementation=f"{_SELECTORS}.lens:LensSelector",
        uses_seed=True,
        probes_model=True,
        needs_likelihood=True,
        supports_long_context=False,
    ),
    "bm25": SelectorSpec(implementation=f"{_SELECTORS}.nearest:Bm25Selector", is_per_query=True, search_rank=40),
    "kate": SelectorSpec(
        implementation=f"{_SELECTORS}.nearest:EmbeddingSelector", is_per_query=True, uses_encoder=True, search_rank=10
    ),
    "coverage": SelectorSpec(implementation=f"{_SELECTORS}.coverage:CoverageSelector", is_per_query=True),
    "z_icl": SelectorSpec(
        implementation=f"{_SELECTORS}.z_icl:ZIclSelector",
        is_per_query=True,
        uses_seed=True,
        uses_encoder=True,
        uses_unlabelled_text=True,
    ),
}
RETRIEVER_SELECTOR = SelectorSpec(
    implementation=f"{_SELECTORS}.nearest:EmbeddingSelector", is_per_query=True, uses_encoder=True
)
"""The spec for a `selection` that is not a key of `SELECTORS`, which is then a trained retriever's directory."""

ORDERS = {
    "given": OrderSpec(implementation=f"{_ORDERS}.base:DemoOrder", is_identity=True),
    "shuffled": OrderSpec(implementation=f"{_ORDERS}.shuffled:ShuffledOrder", uses_seed=True, search_rank=30),
    "similar_last": OrderSpec(
        implementation=f"{_ORDERS}.similarity:SimilarLastOrder", is_per_query=True, uses_encoder=True, search_rank=70
    ),
    "similar_first": OrderSpec(
        implementation=f"{_ORDERS}.similarity:SimilarFirstOrder", is_per_query=True, uses_encoder=True
    ),
    "global_e": OrderSpec(
        implementation=f"{_ORDERS}.entropy:GlobalEntropyOrder",
        uses_seed=True,
        probes_model=True,
        needs_likelihood=True,
        supports_long_context=False,
    ),
    "local_e": OrderSpec(
        implementation=f"{_ORDERS}.entropy:LocalEntropyOrder",
        uses_seed=True,
        probes_model=True,
        needs_likelihood=True,
        supports_long_context=False,
    ),
    "mdl": OrderSpec(
        implementation=f"{_ORDERS}.mdl:MdlOrder",
        is_per_query=True,
        uses_seed=True,
        scores_candidate_lists=True,
        needs_likelihood=True,
        supports_long_context=False,
    ),
}

ABLATIONS = {
    "gold": AblationSpec(implementation=f"{_ABLATIONS}:DemoAblation", is_identity=True),
    "random_labels": AblationSpec(
        implementation=f"{_ABLATIONS}:RandomLabelsAblation", uses_seed=True, varies_label_correctness=True
    ),
    "share_correct": AblationSpec(
        implementation=f"{_ABLATIONS}:ShareCorrectAblation",
        uses_seed=True,
        varies_label_correctness=True,
        uses_correct_share=True,
    ),
    "ood_inputs": AblationSpec(
        implementation=f"{_ABLATIONS}:OodInputsAblation", is_per_query=True, uses_seed=True, control="random_labels"
    ),
    "random_words": AblationSpec(
        implementation=f"{_ABLATIONS}:RandomWordsAblation", uses_seed=True, control="random_labels"
    ),
    "no_labels": AblationSpec(implementation=f"{_ABLATIONS}:NoLabelsAblation", control="random_words"),
    "labels_only": AblationSpec(
        implementation=f"{_ABLATIONS}:LabelsOnlyAblation", uses_seed=True, control="ood_inputs"
    ),
    "permuted": AblationSpec(implementation=f"{_ABLATIONS}:PermutedLabelsAblation", permutes_labels=True),
}

CALIBRATIONS = {
    "none": CalibrationSpec(implementation=f"{_LABELS}.calibration:Calibrator", is_identity=True, is_searched=True),
    "contextual": CalibrationSpec(
        implementation=f"{_LABELS}.contextual:ContextualCalibrator",
        needs_likelihood=True,
        supports_long_context=False,
        is_searched=True,
    ),
    "domain": CalibrationSpec(
        implementation=f"{_LABELS}.domain:DomainCalibrator", needs_likelihood=True, supports_long_context=False
    ),
    # The solver estimates no bias: the runner subtracts `BatchBias` from the finished predictions.
    "batch": CalibrationSpec(
        implementation=f"{_LABELS}.calibration:Calibrator",
        needs_likelihood=True,
        uses_all_queries=True,
        is_searched=True,
    ),
}

SCORING_MODES = {
    "direct": ScoringSpec(implementation=f"{_LABELS}.direct:build_direct_requests"),
    "channel": ScoringSpec(
        implementation=f"{_LABELS}.channel:build_channel_requests",
        needs_likelihood=True,
        supports_long_context=False,
        predicts_query=True,
    ),
}
