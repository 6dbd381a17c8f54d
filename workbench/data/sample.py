"""A data row, parsed according to a task."""

from workbench.config.schema import Row, Task
from workbench.data.cells import get_cell
from workbench.data.documents import Document, convert_cell_to_document
from workbench.data.input_template import get_template_columns, render_template
from workbench.data.table import format_cell
from workbench.data.targets import get_gold, get_options, get_passages


class Sample:
    """A query or a demo. Fields are parsed lazily and cached, so `row` and the fields are read-only.

    Arms share samples if their tasks parse rows identically. Read settings such as `cue` from the arm's task, not from
    `Sample.task`.
    """

    # There is one instance for each row. Slots need half the memory of `cached_property`.
    __slots__ = (
        "_distractors",
        "_document",
        "_document_passages",
        "_evidence",
        "_evidence_document",
        "_gold",
        "_input_text",
        "_input_values",
        "_options",
        "_rationale",
        "row",
        "task",
    )

    def __init__(self, task: Task, row: Row) -> None:
        self.task = task
        self.row = row
        self._input_text: str | None = None
        self._input_values: list[str] | None = None
        self._gold: list[str] | None = None
        self._options: list[str] | None = None
        self._rationale: str | None = None
        self._document: Document | None = None
        self._document_passages: list[str] | None = None
        self._evidence_document: Document | None = None
        self._evidence: list[str] | None = None
        self._distractors: list[str] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self.row == other.row

    def __repr__(self) -> str:
        return f"Sample(row={self.row!r})"

    @property
    def input_text(self) -> str:
        """`task.input` with its columns filled in."""
        if self._input_text is None:
            self._input_text = render_template(self.task.input, self.row)
        return self._input_text

    @property
    def input_values(self) -> list[str]:
        """The text of each column of `task.input`."""
        if self._input_values is None:
            columns = get_template_columns(self.task.input)
            self._input_values = [format_cell(get_cell(self.row, column)) for column in columns]
        return self._input_values

    @property
    def joined_inputs(self) -> str:
        """`input_values` as one string, without the template's text."""
        return " · ".join(self.input_values)

    @property
    def preview(self) -> str:
        """`input_values` for a one-line list: shortest first, so that truncation removes only the longest."""
        return " · ".join(sorted(self.input_values, key=len))

    @property
    def gold(self) -> list[str]:
        """The correct answers. Empty for an unlabelled row."""
        if self._gold is None:
            self._gold = get_gold(self.task, self.row, self.options)
        return self._gold

    @property
    def options(self) -> list[str]:
        if not self.task.choices:
            return []
        if self._options is None:
            self._options = get_options(self.task, self.row)
        return self._options

    @property
    def rationale(self) -> str:
        if self._rationale is None:
            self._rationale = format_cell(get_cell(self.row, self.task.rationale))
        return self._rationale

    @property
    def document(self) -> Document:
        if self._document is None:
            self._document = convert_cell_to_document(get_cell(self.row, self.task.document))
        return self._document

    @property
    def document_passages(self) -> list[str]:
        if not self.task.document:
            return []
        if self._document_passages is None:
            self._document_passages = get_passages(self.row, self.task.document)
        return self._document_passages

    @property
    def evidence_document(self) -> Document:
        if self._evidence_document is None:
            self._evidence_document = convert_cell_to_document(get_cell(self.row, self.task.evidence))
        return self._evidence_document

    @property
    def evidence(self) -> list[str]:
        if not self.task.evidence:
            return []
        if self._evidence is None:
            self._evidence = get_passages(self.row, self.task.evidence)
        return self._evidence

    @property
    def gold_passages(self) -> list[str]:
        """The passages of `task.evidence`, or of `task.document` if the task has no evidence column."""
        return self.evidence if self.task.evidence else self.document_passages

    @property
    def distractors(self) -> list[str]:
        if self._distractors is None:
            self._distractors = get_passages(self.row, self.task.distractors)
        return self._distractors
