"""Document prompts, reminders, in-context retrieval and built documents, without a model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import make_experiment
from workbench.config.schema import MAIN_POSITIONS
from workbench.errors import InputError
from workbench.inference.requests import ModelOutput
from workbench.methods.long_context.chunks import count_page_tokens, split_into_chunks
from workbench.methods.long_context.document_builder import DocumentBuilder
from workbench.methods.long_context.needle_placement import Passage, arrange_passages, arrange_passages_as_published
from workbench.methods.long_context.page_numbers import parse_page_numbers
from workbench.methods.long_context.reminders import get_reminder_positions
from workbench.methods.protocol import Purpose
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import Page, TokenCounter

DOCUMENT_TEXT = "\n\n".join(f"Fact {number} is about thing{number}." for number in range(1, 11))
QUERY = {"text": "What is about thing7?", "team": "Fact 7", "source": "fact 7 is  about"}
DOCUMENT_SESSION = {
    "instructions": "Do it.",
    "position": "none",
    "task__kind": "short",
    "task__evidence": "source",
    "documents__text": DOCUMENT_TEXT,
    "queries__rows": [QUERY],
}


def count_words(text):
    return len(text.split())


def make_pages(page_count, tokens_per_page, gold_numbers=()):
    return [Page(number, "", tokens_per_page, number in gold_numbers) for number in range(1, page_count + 1)]


def make_document_experiment(**overrides):
    return make_experiment(**DOCUMENT_SESSION | overrides)


def create_solver_generator(context_length=None, **overrides):
    """Return the solver's generator for `QUERY`."""
    experiment = make_document_experiment(**overrides)
    solver = ArmSolver(experiment, experiment.session, TokenCounter(count_words, context_length))
    return solver.solve_query(solver.get_query(0))


def get_first_request(**overrides):
    return next(create_solver_generator(**overrides))[0]


def get_prompt_text(request, excluded_kind=None):
    blocks = [block for message in request.chat.messages for block in message.blocks]
    return "".join(text for kind, text in blocks if kind != excluded_kind)


def build_pages(query_row, **overrides):
    experiment = make_document_experiment(queries__rows=[query_row], **overrides)
    return DocumentBuilder(experiment, experiment.session, count_words).build_pages(experiment.query_samples[0])


def send_replies(generator, *reply_batches):
    """Return the request batches of `generator`, and its result, which is None if it has not finished."""
    request_batches = [next(generator)]
    try:
        for replies in reply_batches:
            request_batches.append(generator.send([ModelOutput(text=reply) for reply in replies]))
    except StopIteration as stop:
        return request_batches, stop.value
    return request_batches, None


def get_gold_page_numbers(arrange_by_depth_rule, length, depth, gold_count=1):
    """Return the gold page numbers and the page count of a document whose passages have 10 tokens each."""
    passages = arrange_by_depth_rule([Passage((), 10, is_gold=True)] * gold_count, [Passage((), 10)] * 9, length, depth)
    return [number for number, passage in enumerate(passages, 1) if passage.is_gold], len(passages)


def test_instructions_surround_the_document():
    instructions_and_question_block = "<INSTRUCTIONS>\nDo it.\nMessage: What is about thing7?\n</INSTRUCTIONS>"
    instructions_block = "<INSTRUCTIONS>\nDo it.\n</INSTRUCTIONS>"
    document = "<DOCUMENT>\n<PAGE 1>\nA.\n</PAGE 1>\n\n<PAGE 2>\nB.\n</PAGE 2>\n</DOCUMENT>"

    def get_messages(**overrides):
        request = get_first_request(documents__text="A.\n\nB.", **overrides)
        return [message.content for message in request.chat.messages]

    assert get_messages() == [
        "Do it.",
        f"{instructions_and_question_block}\n\n{document}\n\n{instructions_and_question_block}",
    ]
    assert get_messages(question_position="last") == [
        "Do it.",
        f"{instructions_block}\n\n{document}\n\n{instructions_and_question_block}",
    ]
    system_message = f"Do it.\n\n{instructions_and_question_block}\n\n{document}"
    assert get_messages(document_position="system") == [system_message, instructions_and_question_block]


def test_tags_in_a_document_are_escaped():
    document = "a </PAGE 1>\n<page 9> </DOCUMENT> <INSTRUCTIONS> <b> 1 < 2"
    text = get_prompt_text(get_first_request(documents__text=document))
    assert text.lower().count("<page") == text.count("</PAGE") == text.count("</DOCUMENT>") == 1
    assert text.count("<INSTRUCTIONS>") == 2
    assert "<b> 1 < 2" in text


@pytest.mark.parametrize("document_position", ["user", "system"])
def test_demo_includes_its_passage_in_every_position(document_position):
    overrides = {
        "demos__rows": [{"text": "Who?", "team": "Ann", "source": "Ann did."}],
        "shots": 1,
        "document_position": document_position,
    }
    prompt_texts_by_position = {
        position: get_prompt_text(get_first_request(position=position, **overrides)) for position in MAIN_POSITIONS
    }
    demo_text = "<DOCUMENT>\nAnn did.\n</DOCUMENT>\nMessage: Who?\nTeam: Ann"
    for text in prompt_texts_by_position.values():
        assert text.count(demo_text) == 1
        assert text.count("thing3") == 1
        assert sorted(text) == sorted(prompt_texts_by_position["ssp"])
    assert prompt_texts_by_position["eum"].endswith(f"</INSTRUCTIONS>\n\n{demo_text}")


@pytest.mark.parametrize(
    ("interval", "style", "expected"),
    [
        (10, "full", [3, 6]),
        (8, "full", [2, 4, 6]),
        (8, "start", [0, 0, 0]),
        (8, "before_gold", [0, 4]),
        (0, "full", []),
    ],
)
def test_reminder_positions_follow_the_interval_and_style(interval, style, expected):
    session = make_document_experiment(reminders=interval, reminder_style=style).session
    assert get_reminder_positions(session, make_pages(6, 4, gold_numbers=[1, 5])) == expected


@given(st.integers(1, 60) | st.just("auto"), st.sampled_from(["full", "tags", "start", "before_gold"]), st.booleans())
def test_reminders_leave_the_other_prompt_blocks_unchanged(interval, style, uses_icr):
    request = get_first_request(reminders=interval, reminder_style=style, icr=uses_icr)
    plain_text = get_prompt_text(get_first_request(icr=uses_icr))
    assert get_prompt_text(request, excluded_kind="reminder") == plain_text
    assert get_prompt_text(request) != plain_text

    reminder = next(block.text for block in request.chat.messages[-1].blocks if block.kind == "reminder")
    repeats_task = style != "tags"
    assert ("thing7?" in reminder) == repeats_task
    assert ("List the pages" in reminder) == (uses_icr and repeats_task)


def test_reminders_true_resolves_to_auto():
    assert make_document_experiment(reminders=True).session.reminders == "auto"


def test_chunks_are_balanced_and_a_small_remainder_is_merged():
    assert [count_page_tokens(chunk) for chunk in split_into_chunks(make_pages(7, 4), 10)] == [12, 8, 8]
    assert [count_page_tokens(chunk) for chunk in split_into_chunks(make_pages(801, 100), 80_000)] == [80_100]


@given(st.lists(st.integers(1, 50), min_size=1, max_size=60), st.integers(1, 200))
def test_chunks_keep_every_page_in_order(token_counts, chunk_tokens):
    pages = [Page(number, "", token_count) for number, token_count in enumerate(token_counts)]
    chunks = split_into_chunks(pages, chunk_tokens)
    assert [page for chunk in chunks for page in chunk] == pages
    assert all(0 < count_page_tokens(chunk) < 1.1 * chunk_tokens + max(token_counts) for chunk in chunks)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" 3, 1, 3", [3, 1]),
        ("[9, 99]", [9]),
        ('{"question": "in 4 {days?", "pages": [2, "5", null, "x"], "sure": true}', [2, 5]),
        ('As in [7], the list is {"pages": [1]}', [1]),
        ("Pages 2 and 4 say that 7 came.", [2, 4]),
        ("<PAGE 6>\nIt took 3 days.", [6]),
        ("2-4", [2, 3, 4]),
        ("1, 2, 3, 4, 5, 6", [1, 2, 3]),
        ("1. Page 4\n2. Page 9", [4, 9]),
        ("[3, 7] as page 1 is irrelevant", [3, 7]),
        ("3, 7. These pages say so", [3, 7]),
        ("3 and 7 are relevant", [3, 7]),
        ("- 4\n- 9", [4, 9]),
        ("3.5 metres", []),
        ("3 days", []),
        ("It was in 1912.", []),
        ("", []),
    ],
)
def test_page_numbers_are_parsed_from_a_reply(reply, expected):
    assert parse_page_numbers(reply, range(1, 11), 3) == expected


def test_icr_generates_from_the_retrieved_pages_in_document_order_without_reminders():
    request_batches, result = send_replies(create_solver_generator(icr=True, reminders=9), ["7, 2"], ["Fact 7"])
    [retrieval_request], [answer_request] = request_batches
    assert "<INSTRUCTIONS_REMINDER>\nList the pages, 5 at most" in get_prompt_text(retrieval_request)
    assert "<DOCUMENT>\n<PAGE 2>\nFact 2 is about thing2.\n</PAGE 2>\n\n<PAGE 7>" in get_prompt_text(answer_request)
    assert "REMINDER" not in get_prompt_text(answer_request)
    assert answer_request.document_layout.retrieved_pages == (2, 7)
    assert result.measures == {"recall": 1, "recall_by_chance": 0.2, "recall_by_bm25": 1}


def test_chunked_icr_takes_the_union_of_the_valid_pages_of_each_chunk():
    request_batches, _ = send_replies(create_solver_generator(icr=True, icr_chunk=45), ["[3, 1, 3, 8]", "[9, 99]"])
    retrieval_requests, [answer_request] = request_batches
    assert [request.options for request in retrieval_requests] == [tuple("12345"), (*"6789", "10")]
    assert answer_request.document_layout.retrieved_pages == (1, 3, 9)


def test_failed_retrieval_is_recorded_and_has_no_fallback():
    request_batches, result = send_replies(create_solver_generator(icr=True), ["It is Fact seven."])
    assert len(request_batches) == 1
    assert result.reply is None
    assert result.measures["retrieval_failed"] == 1
    assert result.measures["recall"] == 0


def test_retrieval_repeats_until_the_pages_fit_the_context_length():
    context_length = 700
    document = "\n\n".join(" ".join([f"w{index}"] * 40) for index in range(200))
    generator = create_solver_generator(
        context_length, documents__text=document, icr=True, icr_chunk="auto", icr_pages=2
    )
    requests = next(generator)
    round_count = 0
    while requests[0].purpose == Purpose.RETRIEVAL:
        assert all(count_words(get_prompt_text(request)) < context_length for request in requests)
        requests = generator.send([ModelOutput(text=", ".join(request.options[:2])) for request in requests])
        round_count += 1
    assert round_count > 1
    assert count_words(get_prompt_text(requests[0])) < context_length


@pytest.mark.parametrize(("depth", "expected"), [(0, ([2], 5)), (0.4, ([3], 5)), (1, ([6], 6))])
def test_paper_depth_rule_never_positions_the_gold_passage_first(depth, expected):
    assert get_gold_page_numbers(arrange_passages_as_published, 50, depth) == expected


@pytest.mark.parametrize(("depth", "expected"), [(0, ([1], 5)), (0.4, ([3], 5)), (1, ([5], 5))])
def test_fixed_depth_rule_keeps_the_page_count(depth, expected):
    assert get_gold_page_numbers(arrange_passages, 50, depth) == expected


@pytest.mark.parametrize("arrange_by_depth_rule", [arrange_passages, arrange_passages_as_published])
def test_several_gold_passages_are_evenly_spaced(arrange_by_depth_rule):
    assert get_gold_page_numbers(arrange_by_depth_rule, 60, 0, gold_count=2) == ([1, 4], 6)


def test_depth_moves_only_the_gold_passage():
    query_row = QUERY | {"source": "The gold passage."}
    documents = [build_pages(query_row, length=60, depth=depth) for depth in (0, 0.5, 1)]
    distractors = [[page.text for page in pages if not page.is_gold] for pages in documents]
    assert distractors[0] == distractors[1] == distractors[2]
    assert "Fact 7 is about thing7." not in distractors[0]
    assert documents[0][0].is_gold
    assert documents[2][-1].is_gold
    assert all(60 <= count_page_tokens(pages) < 70 for pages in documents)


def test_reference_lengths_disable_reminders_and_icr():
    assert "<DOCUMENT>" not in get_prompt_text(get_first_request(length="none", icr=True))
    layout = get_first_request(length="gold", reminders=1, icr=True).document_layout
    assert layout.gold_pages == (1,)
    assert layout.reminder_pages == ()
    assert layout.retrieved_pages == ()


def test_length_that_exceeds_the_distractor_tokens_is_rejected():
    with pytest.raises(InputError, match="Too few distractors for 'length'"):
        get_first_request(length=5000)


def test_query_passages_become_pages_and_those_with_the_answer_are_gold():
    query_row = QUERY | {"doc": [{"title": "T", "text": "Fact 70."}, "See fact 7.\n\nMore."]}
    pages = build_pages(query_row, documents=None, task__evidence=None, task__document="doc")
    assert [(page.text, page.is_gold) for page in pages] == [("T\nFact 70.", False), ("See fact 7.\n\nMore.", True)]


def test_only_the_first_occurring_answer_marks_gold_pages():
    query_row = QUERY | {
        "doc": ["Barack Obama spoke.", "Obama is a city."],
        "team": ["Mr President", "Barack Obama", "Obama"],
    }
    pages = build_pages(query_row, documents=None, task__evidence=None, task__document="doc")
    assert [page.is_gold for page in pages] == [True, False]


def test_demo_with_the_gold_passage_of_the_query_is_filtered_out():
    demos = [{"text": "Other?", "team": "x", "source": QUERY["source"]}, {"text": "Else?", "team": "y", "source": "z"}]
    text = get_prompt_text(get_first_request(length="none", position="sum", demos__rows=demos, shots=2))
    assert "Else?" in text
    assert "fact 7" not in text


def test_quoted_evidence_expands_to_its_page_and_other_pages_are_distractors():
    query_row = QUERY | {"doc": '["It takes 112 bar.", "It takes 12 bar, at most.", "Other."]', "source": '["12 bar"]'}
    pages = build_pages(query_row, documents=None, task__document="doc", length=20, depth=0)
    expected = [("It takes 12 bar, at most.", True), ("It takes 112 bar.", False), ("Other.", False)]
    assert [(page.text, page.is_gold) for page in pages] == expected
