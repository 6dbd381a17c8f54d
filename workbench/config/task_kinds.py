"""The registry of task kinds. Other modules read a kind's traits and never compare its name."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TaskKindSpec:
    display_name: str
    grader: str
    """The `"module:function"` that grades a generated reply. See `grading.grader.TextGrader`."""
    has_labels: bool = False
    """The answer is a label from a set that all rows share."""
    has_options: bool = False
    """The answer is the letter of one of the options in its row."""
    is_numeric: bool = False
    is_short_text: bool = False
    """The answer is a few words on one line, matched against references."""
    is_long_text: bool = False
    """The answer is prose, scored by its overlap with references."""
    default_max_new_tokens: int = 32
    default_instructions: str = ""
    """The instructions of a new session. `{labels}` is replaced with the list of labels."""
    rationale_instructions: str | None = None
    """Replaces `default_instructions` if the task has a rationale column."""
    default_cue: str = "Answer:"
    """The `task.cue` of a new session."""
    max_default_shots: int | None = None
    """An upper limit on the `shots` of a new session."""

    @property
    def has_candidates(self) -> bool:
        """Whether the possible answers are known, so that they can be scored by likelihood."""
        return self.has_labels or self.has_options

    @property
    def is_extractive(self) -> bool:
        """Whether a page that contains the gold answer counts as a gold page."""
        return self.is_short_text or self.is_numeric


TASK_KINDS = {
    "label": TaskKindSpec(
        display_name="label",
        grader="workbench.grading.task_graders:grade_label",
        has_labels=True,
        default_instructions="Give the right label for what you are shown. The labels are: {labels}.",
        default_cue="Label:",
    ),
    "choice": TaskKindSpec(
        display_name="choice",
        grader="workbench.grading.task_graders:grade_choice",
        has_options=True,
        default_instructions="Choose the right option, and answer with its letter.",
    ),
    "short": TaskKindSpec(
        display_name="short-answer",
        grader="workbench.grading.task_graders:grade_short_answer",
        is_short_text=True,
        default_instructions="Answer in a few words.",
    ),
    "number": TaskKindSpec(
        display_name="number",
        grader="workbench.grading.task_graders:grade_number",
        is_numeric=True,
        default_instructions="Answer with the number alone.",
        rationale_instructions="Solve the problem, and end with the answer as a number.",
    ),
    "summary": TaskKindSpec(
        display_name="summary",
        grader="workbench.grading.task_graders:grade_summary",
        is_long_text=True,
        default_max_new_tokens=160,
        default_instructions="Summarise the text briefly.",
        default_cue="Summary:",
        max_default_shots=2,
    ),
}
