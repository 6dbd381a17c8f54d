"""Grading imports slow libraries only when an answer needs them."""

import subprocess
import sys

import pytest


@pytest.mark.subprocess
def test_grading_plain_numbers_does_not_import_sympy():
    code = (
        "import sys; from workbench.config.schema import Task; from workbench.grading.grader import Grader; "
        "print(Grader(Task(kind='number'), ['1200']).grade_text('It costs $1,200.').score, 'sympy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1.0 False\n"
