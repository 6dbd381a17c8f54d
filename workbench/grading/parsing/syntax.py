"""Sentence and clause boundaries in a reply, and detection of negation."""

import re

from workbench.data.markup import unwrap_boxes

DECORATION_CHARACTERS = " \t\n*_`$\"'“”‘’()[]{}<>.,:;!。：「」『』【】#"
# Unlike `\w`, this excludes the scripts in which a word may be adjacent to a Latin letter or a digit.
SPACE_DELIMITED_ALNUM = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
CONTEXT_LENGTH = 100
MAX_STATEMENT_LENGTH = 400
EMPHASIS_PATTERN = re.compile(
    r"\*\*+|`+(?:[a-z]+(?=\n))?|</?(?:b|strong|em|p)>|(?<![\w*)])\*(?=\w)([^*\n]{1,40})\*(?!\w)"
)


def build_word_pattern(words: str) -> str:
    """A pattern that matches any of the alternatives in `words` as whole words."""
    return rf"(?<!{SPACE_DELIMITED_ALNUM})(?:{words})(?!{SPACE_DELIMITED_ALNUM})"


SENTENCE_END_PATTERN = re.compile(
    r"(?<=[.!?])(?<!\b(?:Mr|Ms|Dr|St|vs|Rs)\.)(?<!\b(?:Mrs|i\.e|e\.g)\.)(?<!approx\.) |[。\n]"
)
REASON_WORDS = (
    "because|since|given that|due to|whereas|although|though|even if|assuming|parce que|puisque|weil|denn|porque|"
    "ya que|perché|потому что"
)
REASON_PATTERN = re.compile(
    build_word_pattern(REASON_WORDS + "|as(?= (?:it|the|there|they|he|she)\\b)") + "|因为|由于|なぜなら|왜냐하면", re.I
)
CONCLUSION_WORDS = (
    "so|therefore|thus|hence|overall|in conclusion|on balance|ultimately|consequently|donc|also(?= (?:ist|sind)\\b)|"
    "daher|somit|por lo tanto|así que|quindi|portanto|поэтому|значит"
)
CONCLUSION_PATTERN = re.compile(
    build_word_pattern(CONCLUSION_WORDS) + "|所以|因此|故|综上|したがって|よって|따라서|그러므로", re.I
)
CONTRAST_WORDS = "but|however|yet|while|instead(?! of)|rather(?! than)|sondern|aber|mais|sino|pero|ma|но"
CLAUSE_END_PATTERN = re.compile(
    r"[,.](?!\d)|[;:!?\n。、—()]| [-–] |而是|但|所以|因此|ではなく|아니라|아니고|"
    # In "not so good" and "not yet good", no clause ends.
    + r"(?<!not )(?<!n't )(?<!nicht )"
    + build_word_pattern(f"{CONTRAST_WORDS}|{REASON_WORDS}|{CONCLUSION_WORDS}|and(?= (?:it|the|this|i|is)\\b)"),
    re.IGNORECASE,
)
# Phrases that contain a negation word but are affirmative.
AFFIRMATION_PATTERN = re.compile(
    r"\b(?:not (?:only|just)|nothing (?:but|short of)|no (?:doubt|question)|without (?:a )?(?:doubt|question)|"
    r"(?:can't|cannot) help)\b|不错|不过|不仅|不但|无疑|毫无疑问|没错",
    re.IGNORECASE,
)
# Negations whose scope extends past a clause boundary: "not, in my view, safe".
SPLIT_NEGATION_PATTERN = re.compile(
    r"anything but|(?:\bnot|n't)(?: think| say| believe)?, (?:in|on|to|I|as) [^,]{1,25},", re.I
)
# A negation in a quotation, or in the subject of "the one that is not red is B", has no scope outside it.
EMBEDDED_CLAUSE_PATTERN = re.compile(
    r"(?<!\S)([\"'])\w.*?\1(?= )|"
    r"\b(?:the|an?) \w+ (?:that|which|who|with) (?:\w+ ){0,2}(?:not?|\w+n't) (?=.* is (?:option )?\W*$)",
    re.IGNORECASE,
)
NEGATION_PATTERN = re.compile(
    build_word_pattern(
        "not|never|nor|neither|nothing|nobody|none|no|cannot|hardly|scarcely|barely|without|lacks?|lacking|far from|"
        "rather than|instead of|unlike|except|whether|unable|unclear|unsure|impossible|(?:hard|difficult) to|"
        "(?:rules?|ruled|ruling) out|eliminat(?:e|es|ed|ing)|exclud(?:e|es|ed|ing)|unlikely|opposite of|"
        "doubts?|doubtful|fail(?:s|ed)? to|devoid of|seldom|rarely|(?<!a )little|zero|(?:wrong|a mistake|refuses?) to|"
        "if|absence of|free of|avoids?|I reject|(?:is|was|does|do|ca|wo|would)nt|kaum|andere als|loin d'être|"
        "nicht|nichts|kein(?:e[mnrs]?|eswegs)?|weder|nie|pas|jamais|rien|aucune?|nunca|nada|tampoco|não|nem|non|"
        "niet|geen|inte|ikke|không|tidak|bukan|не|нет|ни|ليس|غير|لا|לא"
    )
    + r"|n't\b|\b(?:than (?:\w+ )?|over (?:option )?)\W*$|"
    r"(?:[不没沒]|[并绝]非|毫无|无法|未必|缺乏|很难|难以)[^的]{0,8}$|"
    r"[非未无無]$|\bun-$|排除|ไม่|(?<![\uac00-\ud7af])안 $",
    re.IGNORECASE,
)
TRAILING_NEGATION_PATTERN = re.compile(
    r"[ *_\"'`)\]」]{0,6}(?:的?吗|\?|-free\b|(?:[:(—–-] ?)(?:incorrect|wrong|no(?=[.,)\n]|$))|[❌✗]|"
    r"(?:is|are|was|seems?|would|does|do|can|could)(?: also| clearly| definitely| be)?"
    r"(?:n't|'t|not| not(?! only)| wrong| incorrect| false| unlikely| too| worse| ruled out| eliminated|"
    r" a (?:mistake|distractor|stretch)| (?:the|an?) (?:wrong|incorrect) (?:answer|label|choice|option))\b|"
    r"(?:ist|klingt|wirkt) (?:\w+ )?(?:nicht|falsch)|n'est pas|est (?:faux|fausse)|no es|değil|नहीं|"
    r"(?:选项|项)?(?:是)?(?:无关|不对|不正确|不符合|错|干扰)|"
    r"[\u3040-\u30ff\u4e00-\u9fff]{0,8}?(?:ではな|でな|じゃな|くな|(?<!間違い)ありません|[えわはが]ない|[えい]ません|"
    r"い難|誤り|不正解|間違(?!い[なあ]))|"
    r"[\uac00-\ud7af]{0,5}(?: [볼할] 수[는가]?| [보하]기[는가]?|(?<=적인) \w{1,4}(?: 전혀)?)? ?"
    r"(?:아니|아닙|아님|아닌|않|없|틀|못|어렵|오답))",
    re.IGNORECASE,
)
# A negation at the end of the sentence, as in "Safe it is not."
FINAL_NEGATION_PATTERN = re.compile(r",? (?:it|th\w+)(?: \w+)?(?: is|'s| was)(?: \w+ly)?(?: not|n't)(?:[.!\n]|$)", re.I)
ABSTENTION_PATTERN = re.compile(
    r"\b(?:(?:cannot|can't|can not|unable to|impossible to|not possible to)(?: be)? "
    r"(?:determin|answer|calculat|solv|tell|say|help with)|"
    r"(?:not enough|insufficient) (?:information|data)|no solution|"
    r"(?:don't|do not) (?:know|have enough))|无法(?:确定|判断|回答)",
    re.IGNORECASE,
)


def strip_emphasis(text: str) -> str:
    text = unwrap_boxes(text)
    if any(character in text for character in "*`<"):
        text = EMPHASIS_PATTERN.sub(r"\1", re.sub(r"(?<=\d)\*\*(?=\d)", "^", text))
    return text.strip()


def split_sentences(text: str) -> list[str]:
    return [sentence for part in SENTENCE_END_PATTERN.split(text) if (sentence := part.strip())]


def get_first_clause(text: str) -> str:
    return CLAUSE_END_PATTERN.split(text.lstrip(" \n*_\"'`:,(["), maxsplit=1)[0]


def get_clause_before(text: str, position: int) -> str:
    """The text from the start of the current clause to `position`, limited to `CONTEXT_LENGTH` characters."""
    context = text[max(0, position - CONTEXT_LENGTH) : position]
    context = SPLIT_NEGATION_PATTERN.sub("not ", AFFIRMATION_PATTERN.sub(" ", context))
    return CLAUSE_END_PATTERN.split(context.rstrip("("))[-1]


def is_negated(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` is negated, questioned or declared incorrect in its clause."""
    if TRAILING_NEGATION_PATTERN.match(text, end):
        return True
    clause = get_clause_before(text, start)
    return bool(NEGATION_PATTERN.search(clause) and NEGATION_PATTERN.search(EMBEDDED_CLAUSE_PATTERN.sub("", clause)))
