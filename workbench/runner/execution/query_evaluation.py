"""Evaluating one arm on one query: from the solver's requests to a graded prediction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.grading.grader import Grade
from workbench.inference.requests import ModelOutput
from workbench.methods.protocol import PromptRequest, Purpose, SolverResult
from workbench.methods.solver import ArmSolver
from workbench.prompt.renderer import Prompt
from workbench.runner.execution.method_call import MethodCall, RenderedRequest
from workbench.runner.execution.model_manager import ModelHandle
from workbench.stats.outcome_matrix import Outcome, OutcomeState
from workbench.store.records.prediction import Call, Prediction
from workbench.utils.hashing import compute_digest
from workbench.utils.sequences import get_common_prefix_length

FINGERPRINT_HEX_DIGITS = 15  # 60 bits, which fit in a SQLite integer


class CompletedCall(NamedTuple):
    request: PromptRequest
    prompt: Prompt
    output: ModelOutput


class QueryEvaluation(MethodCall[SolverResult]):
    def __init__(
        self,
        solver: ArmSolver,
        model_handle: ModelHandle,
        arm_index: int,
        query_index: int,
        *,
        disable_prefix_cache: bool = False,
    ) -> None:
        self.solver = solver
        self.arm_index = arm_index
        self.query_index = query_index
        self.sample = solver.get_query(query_index)
        super().__init__(
            solver.solve_query(self.sample),
            model_handle,
            solver.token_counter.context_length,
            disable_prefix_cache=disable_prefix_cache,
        )
        self.first_prompt = self.pending_requests[0].prompt
        self.completed_calls: list[CompletedCall] = []
        self._completed_keys: list[str] = []
        self._reusable_token_count: int | None = None

    def get_last_prompt(self) -> Prompt:
        """Return the next prompt to be sent or, once the evaluation has ended, the prompt of the last call."""
        return self.pending_requests[0].prompt if self.pending_requests else self.completed_calls[-1].prompt

    def measure_prefix_reuse(self, previous_evaluation: QueryEvaluation) -> None:
        """Record the length of the token prefix that `first_prompt` shares with `previous_evaluation.first_prompt`."""
        self._reusable_token_count = get_common_prefix_length(
            self.first_prompt.token_ids, previous_evaluation.first_prompt.token_ids
        )

    def build_unanswered_prediction(self, state: OutcomeState) -> Prediction:
        calls = [_build_call_record(request, prompt, output) for request, prompt, output in self.completed_calls]
        calls += [_build_call_record(request, prompt, ModelOutput()) for request, prompt in self.pending_requests]
        # Calibration calls are sorted first, because the last call is displayed as the query's prompt.
        calls.sort(key=lambda call: call.purpose != Purpose.CALIBRATION)
        return self._build_prediction(state, Grade(), calls)

    def _list_followup_requests(self) -> list[RenderedRequest]:
        if self.completed_calls:
            return []
        return self._render_requests(self.solver.get_longest_followup_requests(self.sample))

    def _record_outputs(self, outputs: Sequence[ModelOutput]) -> None:
        for (request, prompt), output in zip(self.pending_requests, outputs, strict=True):
            self.completed_calls.append(CompletedCall(request, prompt, output))
        self._completed_keys += self.pending_keys

    def _handle_overflow(self, overflow_length: int) -> None:
        self.prediction = self.build_unanswered_prediction("too_long")

    def _handle_refusal(self) -> None:
        self.prediction = self.build_unanswered_prediction("refused")

    def _handle_result(self, result: SolverResult) -> None:
        # The call that determined the answer is sorted last.
        self.completed_calls.sort(key=lambda call: call.request is result.request)
        *earlier_calls, last_call = (
            _build_call_record(request, prompt, output) for request, prompt, output in self.completed_calls
        )
        grader = self.solver.create_grader(self.sample)
        output = result.reply or ModelOutput()
        measures = result.measures | self._compute_cost_measures()
        if output.is_truncated:
            measures["cut_off"] = 1
        if result.scores:
            scores = {} if result.scores == last_call.logprobs else result.scores
            last_call = replace(last_call, scores=scores, bias=result.bias)
            grade = grader.grade_logprobs(last_call.calibrated_scores)
            if not self.solver.settings.scoring_spec.predicts_query:
                measures["mass"] = sum(map(math.exp, last_call.logprobs.values()))
        else:
            text = self.completed_calls[-1].prompt.strip_reasoning(output.text) if result.reply else ""
            grade = grader.grade_text(text, is_truncated=output.is_truncated)
        state: OutcomeState = "unparsed" if grade.prediction is None else "answered"
        grade = replace(grade, measures=grade.measures | measures)
        self.prediction = self._build_prediction(state, grade, [*earlier_calls, last_call])

    def _compute_cost_measures(self) -> dict[str, float]:
        measures = {
            "calls": len(self.completed_calls),
            "tokens": sum(len(call.prompt.token_ids) + call.output.new_token_count for call in self.completed_calls),
            "seconds": sum(call.output.seconds for call in self.completed_calls),
        }
        if self._reusable_token_count is not None:
            measures["reusable"] = self._reusable_token_count
        return measures

    def _compute_fingerprint(self) -> int:
        """Hash the requests, and the settings that affect only how their outputs are interpreted."""
        settings = self.solver.settings
        postprocessing = [settings.calibration, settings.over_tokens, self.solver.get_label_mapping(self.sample)]
        digest = compute_digest([self._completed_keys, postprocessing])
        return int(digest[:FINGERPRINT_HEX_DIGITS], 16)

    def _build_prediction(self, state: OutcomeState, grade: Grade, calls: Sequence[Call]) -> Prediction:
        outcome = Outcome(
            arm_index=self.arm_index,
            query_index=self.query_index,
            state=state,
            prediction=grade.prediction,
            gold=select_displayed_gold(grade, self.solver.get_gold(self.sample)),
            score=grade.score,
            fingerprint=self._compute_fingerprint(),
            measures=grade.measures,
        )
        if self.model_handle.is_chat_only:  # a chat endpoint's `prompt_ids` are placeholders
            calls = [replace(call, prompt_ids=()) for call in calls]
        return Prediction(outcome, tuple(calls))


def select_displayed_gold(grade: Grade, gold_answers: Sequence[str]) -> str | None:
    """Return the gold answer that equals the prediction or, if none does, the first one."""
    return grade.prediction if grade.prediction in gold_answers else next(iter(gold_answers), None)


def _build_call_record(request: PromptRequest, prompt: Prompt, output: ModelOutput) -> Call:
    return Call(
        blocks=prompt.blocks,
        prompt_ids=prompt.token_ids,
        output=output.text,
        label_ids=dict(zip(request.labels, prompt.get_label_ids(request.labels), strict=True)),
        logprobs=dict(zip(request.labels, output.logprobs, strict=False)),
        purpose=request.purpose,
        document_layout=request.document_layout,
        demo_indices=request.demo_indices,
    )
