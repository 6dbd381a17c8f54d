"""Content digests for the indices in a `demos.holdout` list, which locate each row after the file is reordered."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from workbench.config.dotted_keys import RawConfig
from workbench.data.sample import Sample
from workbench.data.table import format_cell
from workbench.experiment.experiment import Experiment
from workbench.utils.hashing import compute_digest

HOLDOUT_KEY = "demos.holdout"
DIGESTS_KEY = "demos.holdout_digests"
PART_LENGTH = 12
CELLS_PART = slice(PART_LENGTH)
INPUT_PART = slice(-PART_LENGTH, None)


def compute_row_digest(sample: Sample) -> str:
    """`CELLS-INPUT`: a digest of all cells, which ignores `task.input`, and a digest of the input columns only.

    Session files store it, so its definition must not change.
    """
    cells = sorted((column, text) for column, cell in sample.row.items() if (text := format_cell(cell)))
    cells_digest = compute_digest(cells)
    input_digest = compute_digest([sample.joined_inputs, sample.options, sample.document_passages])
    return f"{cells_digest[:PART_LENGTH]}-{input_digest[:PART_LENGTH]}"


def build_holdout_settings(samples: Mapping[int, Sample]) -> RawConfig:
    """The settings that list `samples`, which are keyed by query index, as the holdout."""
    digests = {str(index): compute_row_digest(sample) for index, sample in samples.items()}
    return {HOLDOUT_KEY: list(samples), DIGESTS_KEY: digests or None}


def get_holdout_settings(experiment: Experiment) -> RawConfig:
    """The indices and digests of the experiment's current holdout rows. A holdout given as a count has no digests."""
    session = experiment.session
    if isinstance(session.demos.holdout, list):
        samples = {index: experiment.get_query_sample(session, index) for index in experiment.holdout_rows}
        return build_holdout_settings(samples)
    return {DIGESTS_KEY: None} if session.demos.holdout_digests else {}


def find_current_indices(experiment: Experiment, digests: Mapping[int, str]) -> dict[int, int]:
    """Map each key of `digests` to the current index of its row in the queries. A missing row is omitted."""
    current_indices = {
        index: index for index, digest in digests.items() if _is_row_unchanged(experiment, index, digest)
    }
    if len(current_indices) == len(digests):
        return current_indices
    current_digests = [compute_row_digest(sample) for sample in experiment.query_samples]
    for part in (CELLS_PART, INPUT_PART):
        expected_parts = {index: digest[part] for index, digest in digests.items() if index not in current_indices}
        current_parts = [digest[part] for digest in current_digests]
        current_indices |= _match_rows(expected_parts, current_parts, set(current_indices.values()))
    return current_indices


def _is_row_unchanged(experiment: Experiment, index: int, digest: str) -> bool:
    if index >= len(experiment.queries.rows):
        return False
    sample = experiment.get_query_sample(experiment.session, index)
    return compute_row_digest(sample)[CELLS_PART] == digest[CELLS_PART]


def _match_rows(
    expected_digests: Mapping[int, str], current_digests: Sequence[str], excluded_indices: set[int]
) -> dict[int, int]:
    """Each row matches at most once. Among rows with equal digests, the one at the expected index is preferred."""
    candidates: defaultdict[str, deque[int]] = defaultdict(deque)
    matches = {}
    for index, digest in enumerate(current_digests):
        if index in excluded_indices:
            continue
        if expected_digests.get(index) == digest:
            matches[index] = index
        else:
            candidates[digest].append(index)
    for index, digest in expected_digests.items():
        if index not in matches and candidates[digest]:
            matches[index] = candidates[digest].popleft()
    return matches
