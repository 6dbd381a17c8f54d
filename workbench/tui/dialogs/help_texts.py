"""The text of the help dialog."""

from typing import NamedTuple


class ScreenHelp(NamedTuple):
    description: str
    descriptions_by_key: dict[str, str]
    leading_sections: tuple[str, ...] = ()
    """The headings of the glossary sections that are listed first on this screen."""


POSITIONS_HEADING = "Where the demos can sit"
TERMS_HEADING = "Words"
STATISTICS_HEADING = "Figures"
DOCUMENTS_HEADING = "Long documents"
POSITION_DESCRIPTIONS: dict[str, str] = {
    "ssp": "start of the system prompt",
    "esp": "end of the system prompt",
    "sum": "start of the user message",
    "eum": "end of the user message",
    "turns": "one chat turn for each demo",
    "none": "no demos",
}
GLOSSARY_SECTIONS = {
    POSITIONS_HEADING: POSITION_DESCRIPTIONS,
    TERMS_HEADING: {
        "demo": "a worked example that the model is shown",
        "query": "an input that the model must answer",
        "gold": "its right answer",
        "arm": "one version of the prompt",
        "baseline": "the arm that the others are held against",
        "flip": "a query that an arm answers otherwise than its baseline",
        "seed": "decides which demos are drawn; several seeds show how much is luck",
        "calibration": "takes out the model's habit of favouring some labels",
        "was": "a figure from before your last edit; run again to renew it",
    },
    STATISTICS_HEADING: {
        "n": "the queries that the arm answered",
        "accuracy": "the share of right answers",
        "macro-F1": "like accuracy, but a rare label counts as much as a common one",
        "fuzzy, exact": "whether a short answer matches loosely, or word for word",
        "token F1, ROUGE": "how many words an answer shares with the right one",
        "95%": "the range in which the true figure probably lies; ~ means so far",
        "vs none": "points gained over the same prompt without demos",
        "flips": "the share of answers that differ from the baseline's",
        "divergence": "how far two summaries differ, from 0% (same) to 100%",
        "fixed": "flips from wrong to right; broken is the reverse",
        "change": "points gained over the baseline",
        "p": "how easily chance gives such a gap; ▲ and ▼ mark 0.05 or less",
        "Wilcoxon, q": "a second such test; and p, allowing for many tests",
        "unclear": "the gap could be chance, which is not to say that there is none",
        "near-tie": "a flip so close that rounding could have caused it",
        "unparsed": "replies in which no answer was found; they count as wrong",
        "sd": "how far the score typically moves from one seed to another",
        "redraw flips": "answers that change when only the demos are drawn again",
        "sensitivity": "the score gained by right demo labels over wrong ones",
        "GLER": "the share of the demos' benefit that needs right labels",
    },
    DOCUMENTS_HEADING: {
        "reminders": "the task, repeated between a document's pages",
        "ICR": "in-context retrieval: ask which pages matter, then answer from those",
        "R&R": "ICR with reminders of the retrieval task",
        "recall": "the share of the gold pages that ICR found, beside chance and BM25",
        "reusable": "the tokens that open every query's prompt alike, which a server can cache",
        "depth": "where the gold passage sits, from 0 (first) to 1 (last)",
    },
}
SCREEN_HELP = {
    "compose": ScreenHelp(
        "Edit the prompt, and see at once what the model is given and what it answers. Drag the demos by ⠿ to "
        "another place. After a run, each place shows its score over all the queries.",
        {
            "enter, a, d": "In a list: edit, add, delete",
            "shift+↑↓, K, J": "In a list: reorder",
            "c": "In the prompt: next call",
        },
        (POSITIONS_HEADING, TERMS_HEADING),
    ),
    "compare": ScreenHelp(
        "A row for each version of the prompt. Pick one to see which answers it changed, and whether that is more "
        "than chance. For other comparisons, look for Study or Find my best prompt among the commands.",
        {
            "enter": "An arm's flips; a flip's two prompts side by side",
            "f": "Filter the flips",
        },
        (STATISTICS_HEADING,),
    ),
    "depth": ScreenHelp(
        "The score by a document's length (rows) and by how deep the answer lies in it (columns).",
        {"arrows, enter": "Pick a cell, and open its queries", "g": "There: count a short answer as right"},
        (DOCUMENTS_HEADING,),
    ),
    "history": ScreenHelp(
        "Every run in the store. A run goes on when you leave the app, and can be resumed if it was cut off.",
        {"enter": "Show it in Compare"},
    ),
}
