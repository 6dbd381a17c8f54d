"""Runs a fuzz target in a subprocess with memory and CPU time limits, and defines the shared mutations."""

import copy
import importlib
import resource
import subprocess
import sys
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[2]
BOOTSTRAP_CODE = "import sys, tests.support.fuzzing; tests.support.fuzzing.call_with_limits(*sys.argv[1:])"


def run_with_limits(function, *arguments, max_memory_bytes=2 * 1024**3, max_cpu_seconds=120):
    """Call a module-level `function` with `arguments` as strings, and return the CompletedProcess.

    `max_cpu_seconds` is independent of system load. The exit status is nonzero if either limit is exceeded.
    """
    limits = [max_memory_bytes, max_cpu_seconds]
    command = [
        sys.executable,
        "-c",
        BOOTSTRAP_CODE,
        function.__module__,
        function.__name__,
        *map(str, [*limits, *arguments]),
    ]
    return subprocess.run(
        command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=10 * max_cpu_seconds, check=False
    )


def call_with_limits(module_name, function_name, max_memory_bytes, max_cpu_seconds, *arguments):
    # RLIMIT_DATA rather than RLIMIT_AS, which also counts shared libraries and reserved address space.
    resource.setrlimit(resource.RLIMIT_DATA, (int(max_memory_bytes), int(max_memory_bytes)))
    resource.setrlimit(resource.RLIMIT_CPU, (int(max_cpu_seconds), int(max_cpu_seconds)))
    module = importlib.import_module(module_name)
    getattr(module, function_name)(*arguments)


def mutate_bytes(content, rng, fragments=()):
    """Overwrite, delete, repeat or insert a span, or truncate. `fragments` are byte strings to insert."""
    start = rng.randrange(len(content) + 1)
    end = min(len(content), start + rng.choice([0, 1, 1, 4, 40]))
    replacement = rng.choice([b"", rng.randbytes(1), rng.randbytes(8), content[start:end] * 50, *fragments])
    return content[:start] if rng.random() < 0.05 else content[:start] + replacement + content[end:]


def mutate_structure(document, rng, values, keys):
    """A copy of nested dicts and lists with one node deleted, replaced, wrapped, moved or added."""
    document = copy.deepcopy(document)
    slots = list(iter_slots(document))
    container, index = rng.choice(slots)
    other_container, other_index = rng.choice(slots)
    value = copy.deepcopy(rng.choice(values))
    match rng.randrange(6):
        case 0:
            del container[index]
        case 1:
            container[index] = rng.choice([[container[index]], {rng.choice(keys): container[index]}])
        case 2:
            container[index] = copy.deepcopy(other_container[other_index])
        case 3 if isinstance(container, dict):
            container[rng.choice(keys)] = value
        case _:
            container[index] = value
    return document


def iter_slots(node):
    """Each (container, key or index) under `node`."""
    if not isinstance(node, dict | list):
        return
    for index in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, index
        yield from iter_slots(node[index])
