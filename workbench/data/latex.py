"""The exact value of a LaTeX constant, parsed by math-verify.

math-verify's timeout uses signals, which only the main thread receives. The `MAX_*` constants bound the work instead.
"""

import logging
import re
import threading
from fractions import Fraction
from itertools import accumulate

lazy import math_verify
lazy import sympy

MAX_LENGTH = 120
MAX_DEPTH = 4
MAX_BITS = 400
MAX_ROOT_INDEX = 12
# An allowlist of LaTeX commands, because the parser evaluates functions such as `\binom` without a limit.
CONSTANT_PATTERN = re.compile(r"(?:[\d.+\-/^(){} ]|\\(?:frac|sqrt(?:\[\d\])?|pi|times|div))+")
# The parser adds adjacent numbers: `2(3)` would be 5. It also reads `2^3^2` from the left.
MISPARSED_PATTERN = re.compile(r"[\d.] +[\d.]|[)}] *(?:[\d.]|\\frac)|[\d.)] *\{|\^(?:\d+|\{[^{}]*\}) *\^")
LATEX_REWRITE_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|([\d.]+))", r"\\sqrt{\1\2}"),
        (r"\^ ?(?:\(([^()]*)\)|(-?[\d.]+))", r"^{\1\2}"),
        (r"(?<=[\d)}]) ?(?=\()|[×*·x]", r"\\times "),
        (r"(?<=\d),(?=\d{3})", ""),
        (r"÷", r"\\div "),
        (r"π", r"\\pi "),
    )
]
PARSER_LOCK = threading.Lock()  # ANTLR parsers share a cache that is not thread-safe

# math-verify logs a warning about the disabled timeout, which would be printed over the TUI.
logging.getLogger("math_verify").setLevel(logging.ERROR)


def evaluate_latex(source: str) -> Fraction | str | None:
    """A rational value as a `Fraction`, another real value as canonical LaTeX, and None for anything else."""
    if len(source) > MAX_LENGTH:
        return None
    for pattern, replacement in LATEX_REWRITE_RULES:
        source = pattern.sub(replacement, source)
    if not _is_supported(source):
        return None
    config = math_verify.LatexExtractionConfig(normalization_config=math_verify.LatexNormalizationConfig(boxed="none"))
    with PARSER_LOCK:
        expressions = math_verify.parse(f"${source}$", [config], "no_fallback", "first_match", parsing_timeout=None)
    try:
        value = _evaluate_tree(expressions[0]) if expressions else None
    except ValueError:
        return None
    if value is None:
        return None
    return Fraction(value.p, value.q) if value.is_Rational else str(sympy.latex(value))


def _is_supported(source: str) -> bool:
    if not CONSTANT_PATTERN.fullmatch(source) or MISPARSED_PATTERN.search(source):
        return False
    depths = [0, *accumulate(1 if character in "({" else -1 for character in source if character in "(){}")]
    has_fraction_arguments_only = len(re.findall(r"\} *\{", source)) == source.count("\\frac")
    return has_fraction_arguments_only and max(depths) <= MAX_DEPTH and depths[-1] == 0


def _evaluate_tree(node: sympy.Basic) -> sympy.Expr:
    """Raises `ValueError` for a node that is not real arithmetic, or whose value needs more than `MAX_BITS`."""
    if node.is_Rational or node is sympy.pi:
        return node
    if node.is_Float:
        return sympy.Rational(str(node))
    if not (node.is_Add or node.is_Mul or node.is_Pow):
        raise ValueError(f"Unsupported node: {node.func}")
    arguments = [_evaluate_tree(argument) for argument in node.args]
    if node.is_Pow:
        base, exponent = arguments
        if not exponent.is_Rational or exponent.q > MAX_ROOT_INDEX or _count_bits(base) * abs(exponent.p) > MAX_BITS:
            raise ValueError(f"The power exceeds MAX_BITS={MAX_BITS} or MAX_ROOT_INDEX={MAX_ROOT_INDEX}")
        if (base == 0 and exponent <= 0) or (exponent.q > 1 and not base.is_nonnegative):
            raise ValueError("The power is not a real number")
    return node.func(*arguments)


def _count_bits(value: sympy.Expr) -> int:
    return sum(max(abs(atom.p), atom.q).bit_length() for atom in value.atoms(sympy.Rational)) or 1
