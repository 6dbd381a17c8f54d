"""Prompts whose demos include a rationale."""

from tests.support.factories import DEMOS, make_experiment
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import TokenCounter


def test_demo_rationale_precedes_answer_and_switches_to_generation():
    experiment = make_experiment(demos__rows=[DEMOS[0] | {"why": "It is a parcel."}], shots=1, task__rationale="why")
    solver = ArmSolver(experiment, experiment.session, TokenCounter(len))
    (request,) = next(solver.solve_query(experiment.query_samples[0]))
    assert "came.\nTeam: It is a parcel.\nThe answer is delivery.\n\n" in request.chat.messages[1].content
    assert (request.labels, request.chat.assistant_prefill, request.stop) == ((), "", ("\nMessage:",))
