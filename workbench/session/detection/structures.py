"""Recognizes row structures that determine the input and the gold: conversations and annotation exports."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench.config.schema import Row
from workbench.data.cells import find_object, get_cell, parse_container
from workbench.data.table import format_cell, split_cell_values
from workbench.errors import AmbiguousDataError, InputError
from workbench.session.detection.column_profile import ColumnProfile

TURN_KEYS = (("role", "content"), ("from", "value"), ("role", "parts"))
SYSTEM_COLUMNS = ("system", "systemInstruction.parts.text")
SYSTEM_ROLES = ("system", "developer")
USER_ROLES = ("user", "human")
ASSISTANT_ROLES = ("assistant", "gpt", "model", "bot")
# The key under `value` that contains the answer, by the type of a Label Studio result.
RESULT_KEYS = {"choices": "choices", "textarea": "text", "rating": "rating", "number": "number"}


class Structure(NamedTuple):
    """The paths and instructions that a known structure implies. An empty field is inferred from column names."""

    gold: str = ""
    inputs: tuple[str, ...] = ()
    input_prefix: str = ""
    """Only columns whose path has this prefix can be inputs."""
    instructions: str = ""
    choices: str = ""


def recognize_structure(rows: list[Row], profile: ColumnProfile, *, needs_gold: bool) -> Structure:
    """`needs_gold` is false if the user has named the gold."""
    for column in _iter_object_paths(rows[0]):
        turn = next(iter(_get_turns(rows[0], column)), {})
        for role_key, content_key in TURN_KEYS:
            if format_cell(turn.get(role_key)) in (*SYSTEM_ROLES, *USER_ROLES) and content_key in turn:
                return _infer_conversation_structure(rows, column, role_key, content_key)
    for column in ("annotations", "completions"):
        if any(get_cell(row, f"{column}.result.from_name") for row in profile.rows):
            return Structure(_find_annotation_path(profile.rows, column) if needs_gold else "", input_prefix="data.")
    if isinstance(rows[0].get("target_scores"), dict):  # BIG-bench maps each option to its score
        return Structure("target_scores[*=1]", ("input",), choices="target_scores.*")
    if "__expected" in profile.names:  # every other column of a promptfoo test is a variable of its prompt
        return Structure("__expected", tuple(column for column in profile.names if not column.startswith("__")))
    # In Prodigy's exports, `answer` is the annotator's decision on the `accept` field, or else on `label`.
    if set(profile.get_texts("answer")) <= {"accept", "reject", "ignore"}:
        if "accept" in profile.names:
            return Structure("accept")
        if "text" in profile.names and "label" in profile.names:
            return Structure("answer", ("text", "label"))
    return Structure()


def _infer_conversation_structure(rows: list[Row], column: str, role_key: str, content_key: str) -> Structure:
    conversations = [_get_turns(row, column) for row in rows]
    role_sequences = {tuple(format_cell(turn.get(role_key)) for turn in turns) for turns in conversations}
    roles = sorted({role for sequence in role_sequences for role in sequence})

    def get_content_path(names: Sequence[str]) -> str:
        turns = (turn for turns in conversations for turn in turns if format_cell(turn.get(role_key)) in names)
        return f"{content_key}.text" if all(find_object(turn.get(content_key)) for turn in turns) else content_key

    def get_role_paths(names: tuple[str, ...]) -> list[str]:
        return [f"{column}[{role_key}={role}].{get_content_path([role])}" for role in roles if role in names]

    system_paths = get_role_paths(SYSTEM_ROLES)
    system_paths += [name for name in SYSTEM_COLUMNS if all(get_cell(row, name) is not None for row in rows)]
    system_texts = {format_cell([get_cell(row, path) for path in system_paths]) for row in rows}
    instructions = system_texts.pop() if len(system_texts) == 1 else ""
    user_paths = get_role_paths(USER_ROLES)
    assistant_paths = get_role_paths(ASSISTANT_ROLES)
    if len(user_paths) == 1 and len(assistant_paths) <= 1 and all(map(_is_single_turn, role_sequences)):
        inputs = user_paths if instructions else [*system_paths, *user_paths]
        return Structure("".join(assistant_paths), tuple(inputs), instructions=instructions)
    # Several turns: the last is the gold, and all that precede it are the input.
    content = get_content_path(roles)
    ends_with_assistant_values = {bool(sequence) and sequence[-1] in ASSISTANT_ROLES for sequence in role_sequences}
    if len(ends_with_assistant_values) > 1:
        raise InputError(
            f"Only some conversations in '{column}' end with the assistant's turn, so the gold is unclear. "
            f"Name the turns with --input and --gold, as in --input '{column}.:-1.{content}'."
        )
    has_one_system_turn = all(map(_has_one_leading_system_turn, role_sequences))
    if not set(roles).isdisjoint(SYSTEM_ROLES) and not has_one_system_turn:
        instructions = ""
    start = "1" if instructions and has_one_system_turn else ""
    if ends_with_assistant_values == {True}:
        return Structure(f"{column}.-1.{content}", (f"{column}.{start}:-1.{content}",), instructions=instructions)
    return Structure(inputs=(f"{column}.{start}:.{content}",), instructions=instructions)


def _iter_object_paths(row: Row, prefix: str = "") -> Iterator[str]:
    """The path of each field that is reached through objects alone."""
    for key, cell in row.items():
        if isinstance(cell, dict):
            yield from _iter_object_paths(cell, f"{prefix}{key}.")
        else:
            yield prefix + key


def _get_turns(row: Row, column: str) -> list[Row]:
    turns: Any = parse_container(get_cell(row, column))
    return [turn for turn in turns if isinstance(turn, dict)] if isinstance(turns, list) else []


def _has_one_leading_system_turn(roles: tuple[str, ...]) -> bool:
    return [index for index, role in enumerate(roles) if role in SYSTEM_ROLES] == [0]


def _is_single_turn(roles: tuple[str, ...]) -> bool:
    """Whether `roles` has one user turn and at most one assistant turn after it, apart from system turns."""
    dialogue_roles = [role for role in roles if role not in SYSTEM_ROLES]
    return (
        0 < len(dialogue_roles) <= 2
        and dialogue_roles[0] in USER_ROLES
        and all(role in ASSISTANT_ROLES for role in dialogue_roles[1:])
    )


def _find_annotation_path(rows: list[Row], column: str) -> str:
    """The path of the answer in a Label Studio export, without cancelled annotations."""
    can_cancel = any(split_cell_values(get_cell(row, f"{column}.was_cancelled")) for row in rows)
    results = f"{column}[was_cancelled=false].result" if can_cancel else f"{column}.result"
    paths: dict[str, None] = {}
    for result in (item for row in rows for item in get_cell(row, results) or () if isinstance(item, dict)):
        value_path = f"{results}[from_name={format_cell(result.get('from_name'))}].value"
        key = RESULT_KEYS.get(format_cell(result.get("type")))
        paths[f"{value_path}.{key}" if key else value_path] = None
    candidates = [path for path in paths if path.endswith(".choices")] or list(paths)
    if len(candidates) > 1:
        options = " or ".join(f"--gold '{path}'" for path in candidates)
        raise AmbiguousDataError(
            "The annotations answer several questions.",
            f"Name one: {options}.",
            "task.gold",
            dict.fromkeys(candidates, ""),
        )
    return "".join(candidates)
