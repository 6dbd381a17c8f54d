"""Prompt search within a time budget: mutate the best layout, then evaluate the better half on more queries.

A layout is a set of overrides of the session's settings.
"""

from collections.abc import Callable, Generator, Iterator, Sequence

from workbench.config.dotted_keys import RawConfig
from workbench.config.method_specs import DEFAULT_ORDER, DEFAULT_SELECTOR, ORDERS, SELECTORS
from workbench.config.schema import DEFAULT_SHOTS, MAIN_POSITIONS, Settings

INITIAL_QUERY_COUNT = 16
ROUND_END_FRACTIONS = (0.45, 0.65, 0.85, 1.0)  # fractions of the time budget; only the first round adds layouts
QUERIES_PER_STEP = 4
RESAMPLE_COUNT = 12
RESAMPLE_SEARCH_RANKS = (20, 60)  # the `search_rank` of each of the first mutations that resample the demos
SHUFFLE_MUTATION: RawConfig = {"order": "shuffled"}


def iter_mutations(settings: Settings, *, can_resample_demos: bool) -> Iterator[RawConfig]:
    """Yield the mutations to apply to the current best layout: positions, then the others by ascending `search_rank`.

    Unless `can_resample_demos` is true, the mutations that select other demos are omitted.
    """

    def build_selection(selector: str, seed_offset: int = 0) -> RawConfig:
        seed = settings.seed + seed_offset
        return {"selection": selector, "seed": seed, "order": DEFAULT_ORDER, "demos.pinned": None}

    ranked_mutations: list[tuple[int, RawConfig]] = [
        (spec.search_rank, {"order": name}) for name, spec in ORDERS.items() if spec.search_rank is not None
    ]
    if can_resample_demos:
        for name, spec in SELECTORS.items():
            if spec.search_rank is not None:
                ranked_mutations.append((spec.search_rank, build_selection(name)))
        for seed_offset, rank in enumerate(RESAMPLE_SEARCH_RANKS, 1):
            ranked_mutations.append((rank, build_selection(DEFAULT_SELECTOR, seed_offset)))
    ranked_mutations.sort(key=lambda entry: entry[0])

    position_mutations = [{"position": position} for position in ("turns", *MAIN_POSITIONS, "none")]
    yield from position_mutations
    yield from (mutation for _, mutation in ranked_mutations)
    yield from position_mutations
    for seed_offset in range(len(RESAMPLE_SEARCH_RANKS) + 1, RESAMPLE_COUNT + 1):
        if can_resample_demos:
            yield build_selection(DEFAULT_SELECTOR, seed_offset)
        yield SHUFFLE_MUTATION


def get_required_changes(settings: Settings, pool_size: int) -> RawConfig:
    """The changes that make `settings` show demos without probing the model, whose cost the budget cannot bound."""
    changes: RawConfig = {}
    if settings.shots == 0:
        changes["shots"] = min(DEFAULT_SHOTS, pool_size)
    if settings.selector_spec.probes_model:
        changes["selection"] = DEFAULT_SELECTOR
    if settings.order_spec.probes_model:
        changes["order"] = DEFAULT_ORDER
    return changes


class SuccessiveHalving[Step]:
    def __init__(
        self,
        evaluate_layouts: Callable[[Sequence[RawConfig], int], Generator[Step]],
        get_score: Callable[[RawConfig, int], float],
        get_used_budget: Callable[[], float],
    ) -> None:
        """`evaluate_layouts` and `get_score` take a query count. `get_used_budget` returns a fraction."""
        self._evaluate_layouts = evaluate_layouts
        self._get_score = get_score
        self._get_used_budget = get_used_budget
        self.layouts: list[RawConfig] = []
        self.query_count = 0

    def search_layouts(
        self, user_layout: RawConfig, required_changes: RawConfig, mutations: Iterator[RawConfig], max_query_count: int
    ) -> Generator[Step, None, list[RawConfig]]:
        """Return the remaining layouts, best first. Tied layouts keep their insertion order.

        `required_changes` are applied to `user_layout` before it is mutated.
        """
        self.layouts = [user_layout]
        self.query_count = min(INITIAL_QUERY_COUNT, max_query_count)
        yield from self._evaluate_layouts(self.layouts, self.query_count)
        for mutation in mutations:
            if len(self.layouts) > 2 and self._get_used_budget() >= ROUND_END_FRACTIONS[0]:
                break
            layout = self._choose_parent(user_layout, required_changes) | mutation
            if layout not in self.layouts:
                self.layouts.append(layout)
                yield from self._evaluate_layouts([layout], self.query_count)
        for round_end_fraction in ROUND_END_FRACTIONS[1:]:
            self.layouts = self._rank_layouts()[: max(2, len(self.layouts) // 2)]
            while self.query_count < max_query_count and self._get_used_budget() < round_end_fraction:
                self.query_count = min(max_query_count, self.query_count + QUERIES_PER_STEP)
                yield from self._evaluate_layouts(self.layouts, self.query_count)
        return self._rank_layouts()

    def _choose_parent(self, user_layout: RawConfig, required_changes: RawConfig) -> RawConfig:
        for layout in self._rank_layouts():
            # Most mutations have no effect on a layout without demos.
            shows_demos = layout.get("position") != "none"
            if shows_demos and (layout != user_layout or not required_changes):
                return layout
        return user_layout | required_changes

    def _rank_layouts(self) -> list[RawConfig]:
        return sorted(self.layouts, key=lambda layout: -self._get_score(layout, self.query_count))
