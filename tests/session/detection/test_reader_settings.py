"""`new` detects and records the header, the encoding and leading labels, and later operations preserve them."""

import random
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from tests.support.data_files import (
    LABELS,
    PAIRS,
    TEXTS,
    build_manual_experiment,
    create_session,
    format_table,
    get_golds,
    get_query_blocks,
    write_data,
)
from workbench.cli import app
from workbench.errors import AmbiguousDataError, InputError
from workbench.report.messages.overview import describe_session
from workbench.session.draft import Draft
from workbench.session.loader import load_session
from workbench.session.restore import restore_session
from workbench.store import snapshots
from workbench.store.database import Store

TABLE = format_table([("text", "label"), *PAIRS])
ENCODED_TEXTS = {"cp1252": "A reclamação não é válida", "gbk": "房间很干净", "big5": "房間很乾淨", "cp1251": "Где ключ"}


def run_new(directory, data_path, *options):
    arguments = ["new", str(directory / "session.toml"), "--queries", str(data_path), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    "rows",
    [
        [*PAIRS[:2], ("Is breakfast included", "question"), *PAIRS[2:]],
        [*PAIRS[:2], ("Late checkout", "question"), *PAIRS[2:]],
        [(TEXTS[0], "rare"), *PAIRS[1:]],
        [("Nobody has labelled this one", ""), *PAIRS],
        [(f"Which is item {index}?", "an oak", f"tin {index}", "wool", "ABC"[min(index, 1)]) for index in range(4)],
    ],
    ids=range(5),
)
def test_table_without_header_keeps_every_row(tmp_path, rows):
    experiment = create_session(tmp_path, "data.csv", format_table(rows))
    assert experiment.session.queries.header is False
    assert [tuple(row.values()) for row in experiment.queries.rows] == rows
    assert experiment.session.task.gold == f"column{len(rows[0])}"


@pytest.mark.parametrize("header", [("Remark", "Tone"), ("What did you think of the room?", "Tone"), ("x", "y")])
def test_header_with_unknown_names_is_detected(tmp_path, header):
    assert create_session(tmp_path, "data.csv", format_table([header, *PAIRS])).queries.columns == list(header)


def test_ambiguous_header_names_setting(tmp_path):
    content = "Peru,Lima\nChad,Ndjamena\nCuba,Havana\nMali,Bamako\n"
    with pytest.raises(AmbiguousDataError, match=r"--set queries\.header=false"):
        create_session(tmp_path, "data.csv", content)
    for has_header, row_count in ((True, 3), (False, 4)):
        experiment = create_session(tmp_path, "data.csv", content, settings={"queries.header": has_header})
        assert len(experiment.queries.rows) == row_count


def test_recorded_header_is_found_after_title_is_added(tmp_path):
    experiment = create_session(tmp_path, "data.csv", TABLE)
    write_data(tmp_path, "data.csv", f"Guest reviews\n{TABLE}")
    assert load_session(experiment.path).queries.rows == experiment.queries.rows


def test_skipped_lines_are_reported(tmp_path):
    experiment = create_session(tmp_path, "data.csv", f"Guest reviews\n\n{TABLE}{TABLE}")
    assert experiment.session.queries.header == 3
    assert describe_session(experiment)[-1] == (
        "data.csv: read as utf-8 (queries.encoding); the header is line 3 (queries.header); "
        "1 title line skipped; 1 repeated header skipped."
    )


@pytest.mark.parametrize("wider_count", [1, 9])
def test_rows_wider_than_header_are_rejected(tmp_path, wider_count):
    rows = [(*row, "a", "b", "c") if index < wider_count else row for index, row in enumerate(PAIRS)]
    with pytest.raises(InputError, match=rf"Some rows are wider than the header \({wider_count} of 12\)[^\"]*cells\.$"):
        create_session(tmp_path, "data.tsv", format_table([("text", "label"), *rows], "\t"))


@pytest.mark.parametrize(
    "template", ["__label__{label} {text}", "{text} __label__{label}", "__label__{label} , {text}", "{label}: {text}"]
)
def test_label_is_split_from_line(tmp_path, template):
    content = "".join(template.format(label=label, text=text) + "\n" for text, label in PAIRS)
    experiment = create_session(tmp_path, "data.txt", content)
    assert experiment.session.queries.label_first
    assert get_query_blocks(experiment) == [f"Text: {text}" for text in TEXTS]
    assert get_golds(experiment) == [[label] for label in LABELS]


def test_shared_first_word_is_not_a_label(tmp_path):
    lines = [f"{word} is room {number}?" for number in range(4) for word in ("Where", "What")]
    assert get_query_blocks(create_session(tmp_path, "data.txt", "\n".join(lines))) == [
        f"Text: {line}" for line in lines
    ]


@pytest.mark.parametrize("encoding", ENCODED_TEXTS)
def test_short_text_in_code_page_is_read_correctly_or_rejected(tmp_path, encoding):
    content = f"{TABLE}{ENCODED_TEXTS[encoding]},praise\n".encode(encoding)
    with suppress(AmbiguousDataError):
        assert create_session(tmp_path, "data.csv", content).queries.rows[-1]["text"] == ENCODED_TEXTS[encoding]
    with suppress(AmbiguousDataError):
        experiment = build_manual_experiment(tmp_path, "data.csv", content, {"gold": "label"})
        assert experiment.queries.rows[-1]["text"] == ENCODED_TEXTS[encoding]


@pytest.mark.parametrize("encoding", ["mac-roman", "cp850"])
def test_macintosh_and_dos_exports_are_decoded(tmp_path, encoding):
    texts = ["La chambre était très propre", "Le petit déjeuner était déjà froid", "Où est la clé du dépôt"]
    content = TABLE + "".join(f"{text},praise\n" for text in texts)
    rows = create_session(tmp_path, "data.csv", content.encode(encoding)).queries.rows
    assert [row["text"] for row in rows[-3:]] == texts


@pytest.mark.parametrize("encoding", [*ENCODED_TEXTS, "mac-roman", "utf-16-be", "latin1"])
def test_encoding_option_is_recorded(tmp_path, encoding):
    text = ENCODED_TEXTS.get(encoding, "Café")
    data_path = write_data(tmp_path, "data.csv", f"{TABLE}{text},praise\n".encode(encoding))
    assert run_new(tmp_path, data_path, "--encoding", encoding).exit_code == 0
    assert load_session(tmp_path / "session.toml").queries.rows[-1]["text"] == text


def test_detected_utf8_overrides_recorded_code_page(tmp_path):
    content = f"{TABLE}Café,praise\n"
    experiment = create_session(tmp_path, "data.csv", content.encode("cp1252"), settings={"queries.encoding": "cp1252"})
    write_data(tmp_path, "data.csv", content)
    assert load_session(experiment.path).queries.rows[-1]["text"] == "Café"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "has no rows"),
        (TABLE, ["--gold", "label", "--gold", "text"], "--gold was given 2 times"),
        (TABLE, ["--encoding", "base64"], "'queries.encoding'"),
        (TABLE, ["--set", "queries.header=99"], "'queries.header' is 99"),
        (f"{TABLE}Café,praise\n".encode("cp1252"), ["--encoding", "utf-8"], "is not valid utf-8"),
        (format_table([range(20_000)] * 3), [], "20,000 columns"),
        (random.Random(0).randbytes(5000), [], "binary data"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_input_to_new_is_rejected_and_writes_nothing(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        run_new(tmp_path, write_data(tmp_path, "data.csv", content), *options)
    assert not (tmp_path / "session.toml").exists()


def test_header_matches_session_columns_in_any_case(tmp_path):
    experiment = build_manual_experiment(
        tmp_path, "data.csv", format_table([("TEXT", "Label"), *PAIRS]), {"gold": "label"}
    )
    assert get_query_blocks(experiment) == TEXTS


def test_empty_input_column_is_rejected(tmp_path):
    content = format_table([("id", "text", "label"), *((index, "", label) for index, label in enumerate(LABELS))])
    with pytest.raises(InputError, match="no column left to show"):
        create_session(tmp_path, "data.csv", content)
    with pytest.raises(InputError, match="is empty in every row"):
        build_manual_experiment(tmp_path, "data.csv", content, {"gold": "label"})


def test_nul_in_data_path_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains a NUL character"):
        build_manual_experiment(tmp_path, "data.csv", TABLE, {}, queries={"file": "da\0ta.csv"})


SOURCES = {
    "title.csv": f"Reviews\n{TABLE}Un café très réussi à côté,praise\n".encode("utf-16"),
    "plain.csv": format_table(PAIRS),
    "lines.txt": "".join(f"__label__{label} {text}\n" for text, label in PAIRS),
    "nested.json": {"data": [{"context": "c", "qas": [{"question": text, "label": label} for text, label in PAIRS]}]},
}


@pytest.mark.parametrize("name", SOURCES)
def test_stored_run_is_restored_with_same_queries_and_holdout(tmp_path, name):
    original_experiment = create_session(tmp_path, name, SOURCES[name])
    store = Store(tmp_path / "store.sqlite")
    with store.write_transaction():
        snapshot_key = snapshots.save_snapshot(store, original_experiment)
    (tmp_path / name).unlink()
    restore_session(snapshots.load_snapshot(store, snapshot_key), tmp_path / "restored.toml")
    restored_experiment = load_session(tmp_path / "restored.toml")
    assert get_query_blocks(restored_experiment) == get_query_blocks(original_experiment)
    assert restored_experiment.query_order == original_experiment.query_order


def test_changed_reader_setting_reads_file_again(tmp_path):
    settings = {"queries.encoding": "cp1252"}
    draft = Draft(create_session(tmp_path, "data.csv", f"{TABLE}Где,praise\n".encode("cp1251"), settings=settings).path)
    draft.set_values({"queries.encoding": "cp1251"})
    assert draft.experiment.queries.rows[-1]["text"] == "Где"


FUZZ_SEEDS = SOURCES | {
    "numbers.csv": "question;answer\nHow much?;1,5\nAnd now?;2.000\nAgain?;-\n",
    "choices.jsonl": [
        {"question": {"stem": "Q?", "choices": [{"text": text, "label": text} for text in "AB"]}, "answer": "A"}
    ],
    "chat.jsonl": [
        {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": label}]}
        for text, label in PAIRS
    ],
    "splits.json": {"data": PAIRS[:4], "other": {"0": {"text": "x"}}},
}
FUZZ_TOKENS = [*(bytes([byte]) for byte in b'"\\,;\t\r\n[]{}:. 0\x00\xff\xe9'), b"null", b'""', b"[]", b"{}", b"-1"]


def mutate_content(content, rng):
    mutated_content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(mutated_content) + 1)
        mutated_content[start : start + rng.choice([0, 1, 5, 50, 5000])] = rng.choice(FUZZ_TOKENS)
    return bytes(mutated_content)


@pytest.mark.parametrize("name", FUZZ_SEEDS)
def test_mutated_file_is_read_or_rejected_without_traceback(tmp_path, name):
    original_content = write_data(tmp_path, name, FUZZ_SEEDS[name]).read_bytes()
    rng = random.Random(0)
    for index in range(40):
        with suppress(InputError):
            experiment = create_session(tmp_path, f"{index}-{name}", mutate_content(original_content, rng))
            assert describe_session(experiment)
