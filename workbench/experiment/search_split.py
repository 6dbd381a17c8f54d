"""The experiment of a prompt search: the user's arm, the best candidate, and the held-out and search splits."""

from workbench.config.arms import has_demos
from workbench.config.dotted_keys import RawConfig
from workbench.data.cells import get_cell
from workbench.data.row_edits import RowEntry
from workbench.data.table import format_cell
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.query_keys import get_query_key
from workbench.experiment.row_changes import build_row_changes
from workbench.experiment.validation import derive_experiment
from workbench.utils.hashing import compute_digest

USER_ARM_NAME = "yours"
BEST_CANDIDATE_ARM_NAME = "found"
MIN_SPLIT_QUERIES = 10
MAX_HELD_OUT_QUERIES = 500
MAX_SEARCH_QUERIES = 1000


def create_search_experiment(experiment: Experiment) -> Experiment:
    """An experiment with only the user's arm. Pinned demos move to that arm, so that candidates can draw others."""
    session = experiment.session
    changes: RawConfig = {"compare": None, "baseline": None} | _get_deduplication_changes(experiment)
    user_arm: RawConfig = {"name": USER_ARM_NAME}
    pinned = session.demos.pinned
    if pinned and len(experiment.get_unpinned_pool(session).rows) > len(pinned):
        changes |= {"demos.pinned": None, "shots": session.shots or len(pinned)}
        user_arm["demos.pinned"] = pinned
    search_experiment = derive_experiment(experiment, changes | {"arms": [user_arm]})
    if not has_demos(session):
        raise InputError("The search varies the demos and their position, and this session has none.")
    held_out_queries, search_queries = split_queries(search_experiment)
    labelled_held_out_queries = _filter_labelled_queries(search_experiment, held_out_queries)
    if min(len(labelled_held_out_queries), len(search_queries)) < MIN_SPLIT_QUERIES:
        raise InputError(
            f"The search needs {2 * MIN_SPLIT_QUERIES} different queries with gold answers: half are held out."
        )
    return search_experiment


def add_best_candidate_arm(experiment: Experiment, changes: RawConfig) -> Experiment:
    arms = experiment.session.to_raw_config()["arms"]
    return derive_experiment(experiment, {"arms": [*arms, {"name": BEST_CANDIDATE_ARM_NAME} | changes]})


def split_queries(experiment: Experiment) -> tuple[list[int], list[int]]:
    """Return the held-out query indices, which are a prefix of `query_order`, and the labelled ones to search on."""
    query_order = experiment.query_order
    held_out_count = min(MAX_HELD_OUT_QUERIES, len(query_order) // 2)
    search_queries = query_order[held_out_count : held_out_count + MAX_SEARCH_QUERIES]
    return query_order[:held_out_count], _filter_labelled_queries(experiment, search_queries)


def compute_search_keys(experiment: Experiment, query_index: int) -> tuple[str, str]:
    """A query's keys in the table `searched`: the one to record, and the one that version 0.1 recorded."""
    query = experiment.query_samples[query_index]
    document_text = format_cell(get_cell(query.row, experiment.session.task.document))
    legacy_key = [text.casefold().split() for text in (query.joined_inputs, *query.options, document_text)]
    return compute_digest(get_query_key(query)), compute_digest(legacy_key)


def _filter_labelled_queries(experiment: Experiment, query_indices: list[int]) -> list[int]:
    return [index for index in query_indices if experiment.query_samples[index].gold]


def _get_deduplication_changes(experiment: Experiment) -> RawConfig:
    """Remove repeated queries, which could fall into both splits and would count as independent observations."""
    seen_keys = set()
    duplicate_indices = set()
    for query_index in sorted(experiment.query_order):
        key = get_query_key(experiment.query_samples[query_index])
        if key in seen_keys:
            duplicate_indices.add(query_index)
        seen_keys.add(key)

    def remove_duplicates(rows: list[RowEntry]) -> None:
        rows[:] = [row for index, row in enumerate(rows) if index not in duplicate_indices]

    return build_row_changes(experiment, "queries", remove_duplicates) if duplicate_indices else {}
