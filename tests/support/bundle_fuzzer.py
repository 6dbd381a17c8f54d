"""Seeded fuzzing of the bundle parser: `python -m tests.support.bundle_fuzzer CASE_COUNT SEED BUNDLE...`.

A mutated bundle is either rejected with an `InputError` and stores nothing, or can be shown and exported.
"""

import gzip
import io
import json
import math
import random
import resource
import signal
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout, suppress
from pathlib import Path

import psutil

from workbench.cli import output
from workbench.config.dotted_keys import set_dotted_key
from workbench.config.schema import FIELDS, get_allowed_values
from workbench.errors import InputError
from workbench.report.analysis.run_comparison import compare_runs
from workbench.report.charts import renderables
from workbench.report.charts.document_minimap import render_minimap
from workbench.report.export import formats
from workbench.report.formatting import TERMINAL_PALETTE
from workbench.report.report import ReportReader
from workbench.store import predictions, runs
from workbench.store.bundles import transfer
from workbench.store.database import Store

MEMORY_HEADROOM_BYTES = 1_500_000_000
CASE_TIMEOUT_SECONDS = 60
NUMBER_VALUES = [0, 1, 2, -1, 7, 0.5, 1e-320, 10**9, 2**63, 10**400, 1e300, -1e300, math.inf, -math.inf, math.nan]
STRING_VALUES = [
    "",
    " ",
    "\0",
    "\ud83d",
    "{",
    "{missing}",
    "../x",
    "1e999",
    "x" * 5000,
    "done",
    "running",
    "refused",
    "none",
]
CONTAINER_VALUES = [[], {}, [[]], [0], [None], [""], {"": None}, json.loads("[" * 300 + "]" * 300)]
REPLACEMENT_VALUES = [None, True, False, *NUMBER_VALUES, *STRING_VALUES, *CONTAINER_VALUES]
TABLES = ("runs", "arms", "predictions", "pieces", "contents")


def iter_slots(container, path=()):
    """Yield (key path without list indices, container, key) for every nested value."""
    key_value_pairs = container.items() if isinstance(container, dict) else enumerate(container)
    for key, value in key_value_pairs:
        value_path = (*path, key) if isinstance(key, str) else path
        yield value_path, container, key
        if isinstance(value, dict | list) and len(path) < 8:
            yield from iter_slots(value, value_path)


def mutate_value(lines, rng):
    """Each key path is equally likely to be mutated, regardless of the number of lines that contain it."""
    slots = list(iter_slots(lines))
    path = rng.choice(sorted({path for path, _, _ in slots}))
    _, container, key = rng.choice([slot for slot in slots if slot[0] == path])
    _, other_container, other_key = rng.choice(slots)
    same_type_values = STRING_VALUES if isinstance(container[key], str) else NUMBER_VALUES
    replacement = rng.choice([rng.choice(REPLACEMENT_VALUES), rng.choice(same_type_values), other_container[other_key]])
    replacement = json.loads(json.dumps(replacement))
    operation_sample = rng.random()
    if operation_sample < 0.15:
        del container[key]
    elif operation_sample < 0.25 and isinstance(container, list):
        container.insert(key, replacement)
    else:
        container[key] = replacement


def mutate_setting(header, rng):
    """Set a random key of `FIELDS` in `header["session"]`. The key need not be present already."""
    key = rng.choice(sorted(FIELDS))
    value = rng.choice(get_allowed_values(key) or rng.choice([NUMBER_VALUES, STRING_VALUES, REPLACEMENT_VALUES]))
    header["session"] = set_dotted_key(header["session"], key, json.loads(json.dumps(value)))


def mutate_bundle(content, rng):
    lines = [json.loads(line) for line in gzip.decompress(content).splitlines()]
    if rng.random() < 0.3:
        mutate_setting(lines[1], rng)
    else:
        for _ in range(rng.choice([1, 1, 1, 3])):
            mutate_value(lines, rng)
    if rng.random() < 0.1:
        del lines[rng.randrange(len(lines)) :]
    text = "\n".join(map(json.dumps, lines)).encode()
    return corrupt_bytes(gzip.compress(corrupt_bytes(text, rng), 1), rng)


def corrupt_bytes(content, rng):
    if rng.random() > 0.05:
        return content
    index = rng.randint(0, len(content))
    return content[:index] + rng.randbytes(rng.randrange(3)) + content[index + rng.choice([0, 1, 10**6]) :]


def render_and_export_run(store, run_id):
    report = ReportReader(store, run_id).read_report()
    with redirect_stdout(io.StringIO()):
        for as_json in (False, True):
            output.print_report(report, as_json)
            output.print_runs([runs.get_run(store, run_id)], as_json)
            with suppress(InputError):
                output.print_run_comparisons(compare_runs(report, report), as_json)
        output.print_provenance(report)
    for export_format in formats.EXPORT_FORMATS:
        with suppress(InputError):
            formats.export_run(store, report, export_format, io.BytesIO())
    for prediction in predictions.iter_predictions(store, run_id):
        renderables.render_answer(prediction, 60, TERMINAL_PALETTE)
        if layout := prediction.calls[-1].document_layout:
            render_minimap(layout, 60, TERMINAL_PALETTE)


def count_rows(store):
    return [store.execute(f"SELECT count(*) FROM {table}").fetchone() for table in TABLES]


def check_bundle(store, path):
    row_counts = count_rows(store)
    try:
        run_id = transfer.import_bundle(store, path)
    except InputError:
        assert count_rows(store) == row_counts
        return "rejected"
    render_and_export_run(store, run_id)
    return "accepted"


def run_cases(case_count, seed, original_bundles, directory):
    store = Store(directory / "store.db")
    path = directory / "case.bundle"
    for original_bundle in original_bundles:  # this also imports every library before the memory limit is set
        path.write_bytes(original_bundle)
        assert check_bundle(store, path) == "accepted"
    memory_limit = psutil.Process().memory_info().vms + MEMORY_HEADROOM_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
    result_counts = Counter()
    for index in range(case_count):
        print(f"case {index}", file=sys.stderr)
        signal.alarm(CASE_TIMEOUT_SECONDS)
        rng = random.Random(f"{seed} {index}")
        path.write_bytes(mutate_bundle(rng.choice(original_bundles), rng))
        result_counts[check_bundle(store, path)] += 1
    return result_counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        bundle_contents = [Path(name).read_bytes() for name in sys.argv[3:]]
        print(json.dumps(run_cases(int(sys.argv[1]), sys.argv[2], bundle_contents, Path(temporary_directory))))
