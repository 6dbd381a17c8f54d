"""Runs methods against a scripted model: a function from a request to its labels' log-probabilities."""

import zlib
from contextlib import suppress

import numpy as np

from tests.support.factories import QUERIES, make_experiment
from workbench.grading.tokenization import tokenize_words
from workbench.inference.requests import ModelOutput
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER

TEAMS = ("billing", "delivery", "login")
POOL = [{"text": f"{team} matter {index} w{index}{team}", "team": team} for index in range(12) for team in TEAMS]
EMBEDDING_SIZE = 512


def get_request_text(request):
    return "\n".join([*(message.content for message in request.chat.messages), request.chat.assistant_prefill])


def compute_hashed_logprobs(request):
    """Pseudo-random log-probabilities that are seeded by the prompt's text."""
    seed = zlib.crc32(get_request_text(request).encode())
    return np.random.default_rng(seed).uniform(-5, -1, len(request.labels))


def run_method(generator, model=compute_hashed_logprobs):
    """Return all the requests that `generator` yields, and its return value."""
    requests = []
    try:
        batch = next(generator)
        while True:
            requests += batch
            batch = generator.send([ModelOutput(tuple(model(request))) for request in batch])
    except StopIteration as stop:
        return requests, stop.value


def embed_bag_of_words(texts):
    embeddings = np.full((len(texts), EMBEDDING_SIZE), 1e-3, np.float32)
    for embedding, text in zip(embeddings, texts, strict=True):
        embedding[[zlib.crc32(word.encode()) % EMBEDDING_SIZE for word in tokenize_words(text)]] = 1
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def prepare_solver(model=compute_hashed_logprobs, **overrides):
    """Return a prepared solver, and the requests that its preparation sent."""
    experiment = make_experiment(**{"demos__rows": POOL} | overrides)
    solver = ArmSolver(experiment, experiment.session, APPROXIMATE_TOKEN_COUNTER)
    query_indices = range(len(experiment.queries.rows))
    embedding_generator = solver.embed_texts(query_indices)
    with suppress(StopIteration):
        texts = next(embedding_generator)
        embedding_generator.send(embed_bag_of_words(texts))
    requests, _ = run_method(solver.run_preparation(query_indices), model)
    return solver, requests


def get_shown_examples(query=QUERIES[0], **overrides):
    solver, _ = prepare_solver(**{"queries__rows": [query]} | overrides)
    return solver.get_candidate_examples(solver.get_query(0))[0]


def get_fixed_indices(solver):
    return [example.pool_index for example in solver.build_fixed_examples()]


def run_all_queries(**overrides):
    """Return the requests of the preparation, and a list of requests for each query."""
    solver, preparation_requests = prepare_solver(**overrides)
    queries = solver.experiment.get_query_samples(solver.settings)
    return preparation_requests, [run_method(solver.solve_query(query))[0] for query in queries]
