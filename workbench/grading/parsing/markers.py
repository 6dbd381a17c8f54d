"""Detection of answer markers in a reply: "the answer is", a field, a tag, a box or `####`."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from workbench.data.markup import find_boxes
from workbench.grading.parsing.syntax import (
    DECORATION_CHARACTERS,
    NEGATION_PATTERN,
    SPACE_DELIMITED_ALNUM,
    get_clause_before,
)

MAX_MARKERS = 32
ANSWER_NOUNS = (
    "answer|antwort|réponse|respuesta|resposta|risposta|antwoord|ответ|jawaban(?:nya)?|cevap|odpowiedź|đáp án|उत्तर|"
    "答案|解答|回答|正解|答え|答|정답|답"
)
FINAL_NOUNS = "result|verdict|decision|choice|label|classification|prediction|conclusion"
# In a number task these nouns introduce intermediate results, so they mark only labels and options.
LABEL_NOUNS = (
    "label|verdict|sentiment|classification|prediction|(?:correct|right|best|my) (?:choice|option|one)|"
    "选项|选择|标签|类别|情感|结论|分类|判定|結論|결론"
)
AMBIGUOUS_MARKER_NOUNS = "category|class|decision|conclusion|result|output|rating|intent|topic|overall"
SELECTION_PHRASE_REGEX = (
    r"\bI(?:'d|'ll| would| will)? (?:pick|choose|select|prefer|go with|classify (?:it|this)(?: \w+)? as)\b|"
    r"(?:故|应该?|所以|因此)选择?"
)
# `####` is also a Markdown heading, so it marks an answer only on the last line, or before a lone number.
GSM8K_MARKER = r"(?<!#)####(?= ?(?:[-$]{0,2}\d[\d,./]{0,100}(?<!\.)$|\S{1,100}\Z|[^a-z#\s][^\n:]{0,100}\Z))"
COPULA_REGEX = (
    r"(?:is|(?:would|should|must|will) be|ist|lautet|est|es|é|è|adalah|là)(?!\w)|(?:应该?)?(?:是|为|為)|选|は|은|는"
)
# If this pattern follows "answer is", the sentence describes an answer without stating its value.
ANSWER_DESCRIPTION_PATTERN = re.compile(
    r"[ *]*(?:(?:based on|as follows|found|derived|obtained|supported|not)\b|"
    r"(?:correct|right|wrong|incorrect|simple|clear|obvious|easy|straightforward|below)"
    r"(?: ?(?:[.,:!\n]|$)| because| since))",
    re.IGNORECASE,
)
OTHER_ANSWER_PATTERN = re.compile(
    r"\b(?:other|another|wrong|incorrect|previous|earlier|initial|first|original|common|tempting|alternative|your|"
    r"second|next|worst|a possible)[ *-]+$|(?:错误|其他|不)的?$",
    re.IGNORECASE,
)
BOX_SEPARATOR_PATTERN = re.compile(r" ?(?:,|,? ?(?:or|and)) ?")
HEDGE_PATTERN = re.compile(
    r"\b(?:if|^had|^for an?|unless|otherwise|(?:might|may|could|people|some|many) (?:think|say|seem|assume|guess)|"
    r"at first|initially|thought)\b",
    re.IGNORECASE,
)
COUNTERFACTUAL_PATTERN = re.compile(r"(?<=would be) \S+ if\b[^.\n]{1,100}\bbut\b")


@dataclass(frozen=True)
class Marker:
    start: int
    end: int
    text: str
    """The content of a box or tag, or else the text between this marker and the next."""
    is_enclosed: bool = False
    is_final: bool = False
    is_field: bool = False
    """Whether the marker has the form `Answer: x`, and is not part of a sentence."""
    is_hedged: bool = False
    """Whether the marker's sentence is conditional or tentative, as in "At first I thought the answer is 3"."""
    has_ambiguous_noun: bool = False
    """Whether the marker's noun, such as "result", may also introduce something other than the answer."""
    repeats_cue: bool = False
    """Whether the marker is a field at the start of the reply, like the cue at the start of each demo's answer."""


def find_markers(text: str, cue: str, *, is_label_task: bool = False) -> list[Marker]:
    """The last `MAX_MARKERS` markers of `text`, in order."""
    markers = _find_box_markers(text)
    matches = [*_compile_marker_pattern(cue.strip(DECORATION_CHARACTERS), is_label_task).finditer(text)][-MAX_MARKERS:]
    matches = [match for match in matches if _is_assertion(match)]
    for next_index, match in enumerate(matches, 1):
        content_end = matches[next_index].start() if next_index < len(matches) else len(text)
        content = text[match.end() : content_end].lstrip(" \n:")
        if match["tag"]:
            content = re.split("</", content, maxsplit=1)[0].strip()
            markers.append(Marker(match.start(), match.end(), content, is_enclosed=True, is_final=True))
            continue
        sentence_start = re.split(r"[.!?] |\n", text[max(0, match.start() - 200) : match.start()])[-1]
        is_field = not match["copula"] and not match["selection"]
        is_hedged = HEDGE_PATTERN.search(sentence_start) or COUNTERFACTUAL_PATTERN.match(text, match.end())
        is_final = bool(match["final"] or match["hashes"] or match["final_suffix"])
        starts_reply = match.start() < 8 and not text[: match.start()].strip(" \n*#_")
        markers.append(
            Marker(
                match.start(),
                match.end(),
                content,
                is_final=is_final,
                is_field=is_field or ":" in match[0],
                is_hedged=not is_field and bool(is_hedged),
                has_ambiguous_noun=bool(match["ambiguous_noun"] or match["selection"]),
                repeats_cue=starts_reply and is_field and not is_final,
            )
        )
    return sorted(markers, key=lambda marker: marker.start)[-MAX_MARKERS:]


def _find_box_markers(text: str) -> list[Marker]:
    """Boxes in `text` that are joined by "or", "and" or a comma are merged into one `Marker`."""
    markers: list[Marker] = []
    for start, end, content in find_boxes(text)[-MAX_MARKERS:]:
        if markers and BOX_SEPARATOR_PATTERN.fullmatch(text, markers[-1].end, start) and content != markers[-1].text:
            markers[-1] = replace(markers[-1], end=end, text=f"{markers[-1].text} or {content}")
        else:
            markers.append(Marker(start, end, content, is_enclosed=True, is_final=True))
    return markers


def _is_assertion(match: re.Match[str]) -> bool:
    text = match.string
    if OTHER_ANSWER_PATTERN.search(text[max(0, match.start() - 20) : match.start()]):
        return False
    if not match["copula"]:
        return True
    return not ANSWER_DESCRIPTION_PATTERN.match(text, match.end()) and not NEGATION_PATTERN.search(
        get_clause_before(text, match.start())
    )


@lru_cache(maxsize=64)
def _compile_marker_pattern(cue: str, is_label_task: bool) -> re.Pattern[str]:
    noun_regexes = [ANSWER_NOUNS, rf"(?<=final[ _])(?:{FINAL_NOUNS})"]
    if is_label_task:
        noun_regexes.append(LABEL_NOUNS)
    if cue:
        # A cue such as `A:` is also an option's letter, so it marks only the start of the reply.
        noun_regexes.append(re.escape(cue) if len(cue) > 1 else rf"\A{re.escape(cue)}(?=:.)")
    noun_regexes.append(f"(?P<ambiguous_noun>{AMBIGUOUS_MARKER_NOUNS if is_label_task else '(?!)'})")
    noun_regex = (
        rf"(?:the )?(?:(?P<final>final[ _]|最终|最終的?な?|최종 ?)|correct |right |best |正确的?)?"
        rf"(?:{'|'.join(noun_regexes)})"
        r"(?P<final_suffix> finale?)?(?: correct[ea]| correta| corretta| choice| option| letter)?"
    )
    copula_regex = (
        rf"(?: (?:to|of|for) (?:the|this|your) \w+| here| therefore)?[*_]{{0,3}} ?(?P<copula>{COPULA_REGEX})(?: ?:)?"
    )
    # A noun that ends its line is a heading if it has Markdown markup or the prefix "final".
    heading_regex = r"(?(final)[*_]{0,3}|(?:[*_]{1,3}|(?<=# answer)))(?=\n)"
    field_regex = r"[*_\"'】]{0,3} ?(?:[:=]|[-–—](?= ))"
    selection_regex = SELECTION_PHRASE_REGEX if is_label_task else "(?!)"
    return re.compile(
        rf"(?<!{SPACE_DELIMITED_ALNUM})(?:{noun_regex}(?:{copula_regex}|{field_regex}|{heading_regex})"
        rf"|(?P<selection>{selection_regex}))"
        rf"|(?P<hashes>{GSM8K_MARKER})|(?P<tag><(?:final_)?(?:answer|label)>)",
        re.IGNORECASE | re.MULTILINE,
    )
