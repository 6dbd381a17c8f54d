"""The `task.input` template. It is rendered in one pass, so braces in the data are never expanded."""

import re

from workbench.config.schema import Row
from workbench.data.cells import get_cell
from workbench.data.table import format_cell

FIELD_PATTERN = re.compile(r"\{\{|\}\}|\{([^{}\"\n]+)\}")
ESCAPED_BRACES = {"{{": "{", "}}": "}"}


def get_template_columns(template: str) -> list[str]:
    return list(dict.fromkeys(filter(None, FIELD_PATTERN.findall(template))))


def render_template(template: str, row: Row) -> str:
    def render_field(match: re.Match[str]) -> str:
        column = match[1]
        return format_cell(get_cell(row, column)) if column else ESCAPED_BRACES[match[0]]

    return FIELD_PATTERN.sub(render_field, template).strip()


def remove_template_column(template: str, column: str) -> str:
    """Remove the field `column`, and each line that has no other field."""
    lines = (line for line in template.split("\n") if get_template_columns(line) != [column])
    return FIELD_PATTERN.sub(lambda match: "" if match[1] == column else match[0], "\n".join(lines)).strip()
