"""Normalizes the Unicode, Markdown and LaTeX variants of a text. It is applied to gold answers and replies."""

import re
import unicodedata

MAX_BOX_LENGTH = 1000
BOX_START_PATTERN = re.compile(r"\\(?:boxed|fbox) ?\{")
BRACE_PATTERN = re.compile(r"[{}]")
VULGAR_FRACTION_PATTERN = re.compile(r"(\d?)([¼-¾⅐-⅞])")
SUPERSCRIPT_PATTERN = re.compile(r"[⁻⁰¹²³⁴-⁹]+")
PUNCTUATION = str.maketrans("−\u2010\u2012⁄’‘“”", "---/''\"\"")
# A closing `$` follows no space and precedes no digit, which distinguishes `$x$` from `$5 and $6`.
INLINE_MATH_PATTERN = re.compile(r"(?<!\\)\$(?:(?! )([^$\n]{1,200})(?<![ \\])|( [^$\n]{1,200} ))\$(?!\d)")
UNDERSCORE_BOLD_PATTERN = re.compile(r"(?<!\w)__([^_\n]{1,80})__(?!\w)")
TEXT_COMMAND = r"\\(?:text(?:bf|it|rm|tt|normal)?|math(?:rm|bf|it|sf)|mbox|emph|underline) ?\{([^{}]*)\}"
LATEX_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\\\(?![a-z])", "\n"),
        (r"\\(?:left|right|displaystyle)(?![a-z])|\\[!\[\]()]|\\(?:begin|end)\{[a-z*]+\}|&(?= ?=)", ""),
        (r"\\[,;: ]|\\q?quad", " "),
        (r"\\(?=[$%_*#&.+-])", ""),
        (r"\^ ?(?:\\circ|\{\\circ\})|\\degree", "°"),
        (rf"(?<=[a-zA-Z]){TEXT_COMMAND}", r" \1"),
        (TEXT_COMMAND, r"\1"),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\frac ?(\d)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\}|\\sqrt) ?(\d)", r"\1{\2}"),
        (r"\{,\}", ","),
    )
]
SYMBOLS = {"times": "×", "cdot": "×", "div": "÷", "approx": "≈", "pm": "±", "pi": "π", "infty": "∞"}
SYMBOLS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<", "gt": ">"}
SYMBOL_COMMAND_PATTERN = re.compile(rf"\\({'|'.join(SYMBOLS)})(?![a-zA-Z])")


def normalize_markup(text: str) -> str:
    """Preserves semantic markup: boxes, bold type, fractions, roots and powers."""
    if not text.isascii():
        # NFKC alone would turn `3½` into `31/2`, and `2³` into `23`.
        text = VULGAR_FRACTION_PATTERN.sub(lambda match: f"{match[1]} {match[2]}" if match[1] else match[2], text)
        text = SUPERSCRIPT_PATTERN.sub(r"^{\g<0>}", text)
        text = unicodedata.normalize("NFKC", text).translate(PUNCTUATION)
    if "__" in text:
        text = UNDERSCORE_BOLD_PATTERN.sub(r"**\1**", text)
    if "$" in text:
        text = INLINE_MATH_PATTERN.sub(r"\1\2", text.replace("$$", "") if text.strip("$") else text)
    if "\\" in text or "{,}" in text:
        for pattern, replacement in LATEX_REPLACEMENTS:
            text = pattern.sub(replacement, text)
        text = SYMBOL_COMMAND_PATTERN.sub(lambda match: SYMBOLS[match[1]], text)
    text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    return re.sub("\n\n\n+", "\n\n", text).strip()


def find_boxes(text: str) -> list[tuple[int, int, str]]:
    """The start, end and content of each `\\boxed{}` that is closed within `MAX_BOX_LENGTH` characters."""
    content_starts = {match.end(): match.start() for match in BOX_START_PATTERN.finditer(text)}
    if not content_starts:
        return []
    boxes: list[tuple[int, int, str]] = []
    open_braces: list[int] = []
    for brace in BRACE_PATTERN.finditer(text):
        if brace[0] == "{":
            open_braces.append(brace.end())
        elif open_braces:
            start = open_braces.pop()
            # Of nested boxes, only the innermost is returned.
            has_inner_box = bool(boxes) and boxes[-1][1] > start
            if start in content_starts and brace.start() - start <= MAX_BOX_LENGTH and not has_inner_box:
                boxes.append((content_starts[start], brace.end(), text[start : brace.start()].strip()))
    return boxes


def unwrap_boxes(text: str) -> str:
    text_segments = []
    position = 0
    for start, end, content in find_boxes(text):
        text_segments += [text[position:start], content]
        position = end
    return "".join([*text_segments, text[position:]])
