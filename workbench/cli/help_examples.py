"""The examples at the end of each command's help. The order of the keys is the order of the commands in `--help`."""

EXAMPLES = {
    "": ["", "new tickets.toml --queries tickets.csv", "run tickets.toml", "doctor"],
    "open": ["tickets.toml --device cuda:1", "example:long-manual"],
    "new": [
        "new tickets.toml --queries tickets.csv",
        "new t.toml --queries t.xlsx --input body --gold team",
        "new t.toml --queries t.json --input data.text --set queries.rows_key=test",
    ],
    "prompt": ["prompt example:support-triage --arm ssp --query 3"],
    "run": [
        "run example:support-triage --limit 20",
        "run tickets.toml --study calibration",
        "run tickets.toml --set compare.shots=2,8 --detach",
    ],
    "search": ["search tickets.toml --minutes 10"],
    "adopt": ["adopt 7", "adopt 3 --arm esp"],
    "survey": ["survey a.toml b.toml --model org/small --model org/large", "survey 4 5 6 7"],
    "stop": ["stop 3"],
    "resume": ["resume 3 --device cuda"],
    "replay": ["replay 3", "replay 3 --set dtype=bfloat16"],
    "runs": ["runs --search tickets"],
    "show": ["show 3 --baseline none", "show 3 --confusion esp", "show 3 --record"],
    "compare": ["compare 3:sum 5:esp", "compare 3 5 --fail-on-regression"],
    "export": ["export 3 --format html -o report.html", "export 3 --format messages --arm esp"],
    "import": ["import run-3.bundle"],
    "restore": ["restore 3 again.toml"],
    "label": ["label 3 --name 'short instructions'"],
    "delete": ["delete 3"],
    "cache": ["cache --prune --older-than 30"],
    "loaded": ["loaded"],
    "free": ["free"],
    "doctor": ["doctor"],
    "retriever": ["train retriever tickets.toml --loss udr"],
    "warmup": [
        "train warmup a.toml b.toml --test c.toml --random-position",
        "train warmup --text notes.md --test c.toml",
    ],
}


def format_epilog(command_name: str) -> str:
    """The examples of `command_name`, or those of the top-level help for the empty string."""
    lines = [f"  workbench {example}".rstrip() for example in EXAMPLES[command_name]]
    # A leading backspace character stops typer from rewrapping the paragraph.
    return "\n".join(["\b", "Examples:", *lines])
