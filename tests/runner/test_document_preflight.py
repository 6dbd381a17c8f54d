"""The preflight check of documents, which runs before any weights are loaded."""

import pytest
from typer.testing import CliRunner

from tests.data.test_pdf_documents import write_pdf
from tests.support.factories import make_experiment, write_session
from tests.support.prompts import make_model_handle
from workbench.cli import app
from workbench.errors import InputError
from workbench.prompt.renderer import Renderer
from workbench.runner.execution.query_evaluation import QueryEvaluation
from workbench.runner.in_process import InProcessRunner
from workbench.runner.jobs import preflight


class CountingTokenizer:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        self.character_count = 0

    def __getattr__(self, name):
        return getattr(self.tokenizer, name)

    def encode(self, text, **options):
        self.character_count += len(text)
        return self.tokenizer.encode(text, **options)


def make_document(paragraph_count):
    return "\n\n".join(f"Valve {number} is kept in the depot." for number in range(paragraph_count))


def run_preflight(experiment, tokenizer):
    model_handle = make_model_handle(Renderer(tokenizer))
    arms = [(arm, model_handle.create_solver(experiment, arm.settings), model_handle) for arm in experiment.arms]
    return InProcessRunner(None, "cpu", print).run_to_completion(preflight.run_preflight(arms, experiment.query_order))


def test_pdf_pages_without_text_are_reported_by_prompt_and_run(tmp_path, renderer):
    write_pdf(tmp_path / "scan.pdf", "", "Parcels take a week.", " ")
    session = write_session(tmp_path, documents__files=["scan.pdf"], compare={}, shots=0)
    expected = "2 of 3 pages of scan.pdf have no text (pages 1, 3)"
    assert expected in CliRunner().invoke(app, ["prompt", str(session)]).stderr
    (notice,) = run_preflight(
        make_experiment(documents__files=[str(tmp_path / "scan.pdf")], compare={}), renderer.tokenizer
    )
    assert notice.startswith(expected)


@pytest.mark.parametrize(("paragraph_count", "max_passes"), [(5000, 0.2), (150, 6)])
def test_oversized_document_is_not_tokenized_for_each_query(renderer, paragraph_count, max_passes):
    document = make_document(paragraph_count)
    rows = [{"text": f"Where is valve {number}?", "team": "delivery"} for number in range(200)]
    experiment = make_experiment(documents__text=document, queries__rows=rows, context=1000, compare={})
    tokenizer = CountingTokenizer(renderer.tokenizer)
    with pytest.raises(InputError, match=r"No prompt of base fits: .* the limit is 1,000\. Try chunked ICR"):
        run_preflight(experiment, tokenizer)
    assert tokenizer.character_count < max_passes * len(document)


def test_queries_near_the_limit_are_counted_exactly(renderer):
    rows = [{"text": "late " * length, "team": "delivery"} for length in (1, 2, 3, 40, 80)]
    overrides = {"documents__text": make_document(20), "queries__rows": rows, "compare": {}}
    unlimited_experiment = make_experiment(**overrides)
    model_handle = make_model_handle(renderer)
    solver = model_handle.create_solver(unlimited_experiment, unlimited_experiment.session)
    token_count = len(QueryEvaluation(solver, model_handle, 0, 2).first_prompt.token_ids)
    (notice,) = run_preflight(make_experiment(context=token_count + 1, **overrides), renderer.tokenizer)
    assert notice.startswith("2 of 5 queries are too long")
