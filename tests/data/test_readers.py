"""Reading the same table from every supported file format."""

import csv
import io
import json

import datasets
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.data import readers
from workbench.data.readers import base, read_table
from workbench.data.readers.base import ReadOptions
from workbench.data.targets import normalize_label
from workbench.errors import InputError
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import TokenCounter
from workbench.session.detection import DatasetSpec, build_session_config
from workbench.session.loader import create_session_file, load_session

TEXTS = [
    "Hello, I need help",
    '"Great" café; really',
    "It’s 5 € {# {{name}} {text}",
    '"Open quote',
    "None",
    'ends "here"',
]
ROWS = [
    [f"{text} {repetition}" if repetition else text, label]
    for repetition in range(2)
    for text, label in zip(TEXTS, ["007", "NA", "0"] * 2, strict=True)
]
TABLE = [["text", "label"], *ROWS]
ROW_OBJECTS = [{"text": text, "label": label} for text, label in ROWS]


def format_csv(rows=TABLE, **options):
    output = io.StringIO()
    csv.writer(output, **options).writerows(rows)
    return output.getvalue()


def encode_xlsx(rows, *other_sheets):
    workbook = openpyxl.Workbook()
    output = io.BytesIO()
    for index, grid in enumerate((rows, *other_sheets)):
        sheet = workbook.create_sheet() if index else workbook.active
        for row in grid:
            sheet.append([0 if cell == "0" else cell for cell in row])
    workbook.save(output)
    return output.getvalue()


def encode_parquet():
    output = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROW_OBJECTS), output)
    return output.getvalue()


FILE_CONTENTS = {
    "bom.csv": format_csv().encode("utf-8-sig"),
    "windows.csv": format_csv().encode("cp1252"),
    "unicode-text.txt": format_csv(delimiter="\t").encode("utf-16"),
    "semicolons.CSV": format_csv(delimiter=";"),
    "sep-line.csv": "sep=;\n" + format_csv(delimiter=";"),
    "old-mac.csv": format_csv(lineterminator="\r"),
    "all-quoted.csv": format_csv(quoting=csv.QUOTE_ALL),
    "no-header.csv": format_csv(ROWS),
    "title.csv": format_csv([["Tickets, March"], [], *TABLE]),
    "two-cell-title.csv": "Exported:,2024-01-01\n" + format_csv(),
    "padded-title.csv": format_csv([["Tickets", "", ""], *([*row, ""] for row in TABLE)]),
    "blank-rows.csv": format_csv([*TABLE[:3], [], ["", ""], *TABLE[3:], [" "]]),
    "joined.csv": format_csv([*TABLE[:4], TABLE[0], *TABLE[4:]]),
    "spaces.csv": format_csv(quoting=csv.QUOTE_ALL).replace('","', '" , "').replace('"label"', '" label "'),
    "case.csv": format_csv([*TABLE[:-2], [TABLE[-2][0], "na"], TABLE[-1]]),
    "literal-quotes.tsv": "".join("\t".join(row) + "\n" for row in TABLE),
    "excel.tsv": format_csv(delimiter="\t"),
    "list.json": json.dumps(ROW_OBJECTS, indent=1).replace('"0"', "0"),
    "wrapped.json": json.dumps({"version": 1, "data": ROW_OBJECTS}),
    "columns.json": json.dumps({"text": [row[0] for row in ROWS], "label": [row[1] for row in ROWS]}),
    "lines.json": "\n".join(map(json.dumps, ROW_OBJECTS)),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROW_OBJECTS)).replace('"0"', "0.0", 1),
    "table.parquet": encode_parquet(),
    "book.xlsx": encode_xlsx([["Tickets"], [], *TABLE], []),
}


def write_file(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def get_requests_and_golds(experiment):
    """The first prompt requests and the gold of each query, in every arm."""
    requests_and_golds = []
    for arm in experiment.arms:
        solver = ArmSolver(experiment, arm.settings, TokenCounter(len))
        for query in experiment.get_ordered_samples(arm.settings):
            requests_and_golds.append((next(solver.solve_query(query)), solver.get_gold(query)))
    return requests_and_golds


@pytest.mark.parametrize(
    ("spelling", "key"), [("1.0", "1"), ("10.0", "10"), ("-1.0", "-1"), ("v1.0", "v1.0"), ("Yes.", "yes")]
)
def test_normalize_label_merges_float_and_integer_codes(spelling, key):
    assert normalize_label(spelling) == key


def create_session_from_file(data_path):
    path = data_path.with_name(f"{data_path.name}.toml")
    create_session_file(path, build_session_config(DatasetSpec(str(data_path)), path))
    return path


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_every_file_format_produces_identical_prompts(tmp_path, name):
    reference_path = write_file(tmp_path / "clean.csv", format_csv())
    data_path = write_file(tmp_path / name, FILE_CONTENTS[name])
    session_path = create_session_from_file(reference_path)
    expected = get_requests_and_golds(load_session(session_path))
    first_requests, _ = expected[0]
    assert first_requests[0].labels == ("0", "007", "NA")
    assert load_session(session_path).queries.rows == ROW_OBJECTS
    assert get_requests_and_golds(load_session(create_session_from_file(data_path))) == expected
    if name == "no-header.csv":
        with pytest.raises(InputError, match="seems to have no header"):
            load_session(session_path, [f"queries.file={data_path}", "demos.holdout=3"])
    else:
        assert get_requests_and_golds(load_session(session_path, [f"queries.file={data_path}"])) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_session_with_windows_encoding_and_crlf_loads(tmp_path, encoding):
    path = create_session_from_file(write_file(tmp_path / "a.csv", format_csv()))
    text = path.read_text().replace("Give the", "Réponds à la question. Give the")
    path.write_text(text, encoding, newline="\r\n")
    assert load_session(path).session.instructions.startswith("Réponds à la question.")


def test_gbk_csv_is_decoded(tmp_path):
    rows = [["text", "label"], ["今天的股市大涨，投资者很高兴", "财经"], ["球队赢得了比赛", "体育"]]
    write_file(tmp_path / "a.csv", format_csv(rows).encode("gbk"))
    assert read_table(tmp_path, "a.csv", ReadOptions()).rows[1] == {"text": "球队赢得了比赛", "label": "体育"}


cell_texts = st.text('ab,;\t"\n |\u2028', max_size=6).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(cell_texts, cell_texts), min_size=1, max_size=5), st.sampled_from(",;"))
def test_csv_writer_output_round_trips(tmp_path_factory, rows, delimiter):
    path = write_file(
        tmp_path_factory.mktemp("csv") / "a.csv", format_csv([("text", "label"), *rows], delimiter=delimiter)
    )
    table = read_table(path.parent, path.name, ReadOptions(("text",), "label"))
    assert [tuple(row.values()) for row in table.rows] == rows


def test_single_column_csv_keeps_commas(tmp_path):
    write_file(tmp_path / "a.csv", "text\nHello, you\nWell, well\n")
    assert read_table(tmp_path, "a.csv", ReadOptions(("text",))).rows == [
        {"text": "Hello, you"},
        {"text": "Well, well"},
    ]


def test_jsonl_is_not_split_at_unicode_line_separator(tmp_path):
    write_file(tmp_path / "a.jsonl", '{"text": "a\u2028b", "price": 1.50}\n')
    assert read_table(tmp_path, "a.jsonl", ReadOptions()).rows == [{"text": "a\u2028b", "price": "1.50"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nfine,x\nHello, you,y\n", "line 3: 3 cells under 2 columns"),
        ("a.csv", "text,label\nbroken\nline,x\n", "line 2: 1 cells under 2 columns"),
        ("a.csv", 'text,label\na,b\n"open,x\nnext,y\n', "line 3: a double quote"),
        ("a.csv", "text,label\ncafé 日本語,x\n".encode() + b"it\x92s,y\n", "line 3: a character here is not UTF-8"),
        ("a.csv", "text,text\na,b\n", "'text' twice"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"a": "\\ud83d"}', "line 1: a string has an unpaired UTF-16 surrogate"),
        ("a.jsonl", "[1]\n", "line 1: each row should be a JSON object"),
        ("a.json", '{"train": [{"a": 1}], "test": [{"a": 2}]}', r"several lists of rows \(train, test\)"),
        ("a.xlsx", encode_xlsx(TABLE, TABLE), "several sheets .* Name one: a.xlsx#Sheet"),
        ("a.xlsx", "text,label", "Cannot read"),
        ("a.parquet", "text,label", "Cannot read"),
        ("a.docx", "", "must end in"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_or_ambiguous_file_is_rejected_with_its_location(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path, write_file(tmp_path / name, content).name, ReadOptions(("text",), "label"))


def test_merged_cell_value_is_copied_to_all_its_rows(tmp_path):
    workbook = openpyxl.load_workbook(io.BytesIO(encode_xlsx(TABLE[:4])))
    workbook.active.merge_cells("B2:B4")
    workbook.save(tmp_path / "a.xlsx")
    assert [row["label"] for row in read_table(tmp_path, "a.xlsx", ReadOptions()).rows] == ["007"] * 3


def test_sheet_is_selected_by_name(tmp_path):
    write_file(tmp_path / "a.xlsx", encode_xlsx(TABLE[:2], TABLE))
    assert read_table(tmp_path, "a.xlsx#Sheet1", ReadOptions()).rows == ROW_OBJECTS


@pytest.mark.parametrize("name", ["bom.csv", "lines.jsonl", "list.json", "table.parquet", "book.xlsx"])
def test_row_count_and_file_size_limits_are_enforced(tmp_path, monkeypatch, name):
    write_file(tmp_path / name, FILE_CONTENTS[name])
    monkeypatch.setattr(base, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="over 5 rows"):
        read_table(tmp_path, name, ReadOptions())
    with (tmp_path / name).open("ab") as file:
        file.truncate(readers.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 500 MB"):
        read_table(tmp_path, name, ReadOptions())


def test_class_label_codes_are_converted_to_names(tmp_path):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["bad", "good"]))
    (tmp_path / "reviews").mkdir()
    datasets.Dataset.from_dict({"text": [*"abc"], "label": [1, 0, -1]}, features).to_parquet(
        tmp_path / "reviews/test.parquet"
    )
    for name in (f"hf:{tmp_path}/reviews#test", "reviews/test.parquet"):
        assert [row["label"] for row in read_table(tmp_path, name, ReadOptions()).rows] == ["good", "bad", ""]
    assert len(read_table(tmp_path, f"hf:{tmp_path}/reviews~2", ReadOptions()).rows) == 2
    with pytest.raises(InputError, match="Cannot load the data set"):
        read_table(tmp_path, f"hf:{tmp_path}/reviews#train", ReadOptions())
