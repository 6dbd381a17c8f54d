"""Records the fixtures of a release: a store, bundles, and the JSON of each command.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python -P tests/released/record.py WORKING_DIRECTORY OUTPUT_DIRECTORY

It uses only the command line. Recorded fixtures never change: a later release gets a new output directory.
"""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

SESSION_LIMITS = {
    "positions": 6,
    "calibration": 4,
    "methods": 2,
    "edited": 5,
    "spreadsheet": 4,
    "ratings": 8,
    "choices": 3,
    "numbers": 2,
    "retrieval": 6,
    "depth": 2,
    "summaries": 2,
}
BUNDLED_RUNS = ("positions", "calibration", "retrieval", "ratings", "search", "replay", "stopped")


def run_cli(*arguments):
    command = [sys.executable, "-P", "-m", "workbench", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_json(*arguments):
    return json.loads(run_cli(*arguments, "--json"))


def record_stopped_run():
    run_id = run_json("run", "positions.toml", "--set", "shots=4", "--no-cache", "--detach")["run"]
    while not run_json("show", run_id)["answered"]:
        time.sleep(0.1)
    return run_json("stop", run_id)


def record_runs():
    """The JSON output of the command that created each run, by run name."""
    reports = {name: run_json("run", f"{name}.toml", "--limit", limit) for name, limit in SESSION_LIMITS.items()}
    reports["search"] = run_json("search", "positions.toml", "--minutes", 0.2)
    reports["replay"] = run_json("replay", reports["retrieval"]["run"])
    reports["stopped"] = record_stopped_run()
    return reports


def record_commands(run_ids):
    """The output of each read-only command, by its argument string."""
    commands = [
        *(f"show {run_id} --json" for run_id in run_ids.values()),
        *(f"export {run_id} --format jsonl" for run_id in run_ids.values()),
        "runs --json",
        "cache --json",
        f"compare {run_ids['retrieval']} {run_ids['replay']} --json",
        f"compare {run_ids['positions']}:sum {run_ids['positions']}:none --json",
        f"survey {run_ids['positions']} {run_ids['choices']} --json",
        f"export {run_ids['positions']} --format messages --arm esp",
        "prompt positions.toml --arm eum --query 1 --json",
        "run positions.toml --dry-run --json",
    ]
    return {command: run_cli(*command.split()) for command in commands}


def write_store(store_path, archive_path):
    with closing(sqlite3.connect(store_path, isolation_level=None)) as connection:
        connection.execute("UPDATE runners SET host = 'elsewhere'")
        connection.execute("VACUUM")
    archive_path.write_bytes(gzip.compress(store_path.read_bytes()))


def record_release(working_directory, output_directory):
    shutil.copytree(Path(__file__).parent / "sessions", working_directory)
    output_directory.mkdir()
    os.chdir(working_directory)
    store_path = working_directory / "store.db"
    os.environ["WORKBENCH_DB"] = str(store_path)
    reports = record_runs()
    run_ids = {name: report["run"] for name, report in reports.items()}
    run_cli("label", run_ids["positions"], "--name", "Monday", "--note", "Five positions")
    outputs = {"runs": reports, "commands": record_commands(run_ids)}
    outputs["new"] = run_json("new", "new.toml", "--queries", "tickets.csv")
    outputs["loaded"] = [runner | {"host": "elsewhere"} for runner in run_json("loaded")]
    for name in BUNDLED_RUNS:
        run_cli("export", run_ids[name], "--format", "bundle", "-o", output_directory / f"{name}.bundle")
    run_cli("free")
    write_store(store_path, output_directory / "store.db.gz")
    (output_directory / "outputs.json.gz").write_bytes(gzip.compress(json.dumps(outputs).encode()))


if __name__ == "__main__":
    record_release(*(Path(argument).resolve() for argument in sys.argv[1:]))
